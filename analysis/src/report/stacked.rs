//! Reports that need call stacks, in parts.

use auxtrace_decode::{Decoder, TimeBase};

use super::{Options, Owner, Report, children};
use crate::parts::{Kind, Part};
use crate::stacks::shards::unit_note;
use crate::stacks::tree::{TreePiece, TreeTotal};

pub(super) fn part(decoder: &Decoder<'_>, options: &Options) -> Part {
    let trace = decoder.trace();
    let (piece, problems) = TreePiece::new(decoder, |track| children::owner(trace, options, track));
    Part::new::<Sharded>(decoder, &problems, (options.clone(), trace.time_base()), piece)
}

pub(crate) struct Sharded;

impl Kind for Sharded {
    type Settings = (Options, TimeBase);
    type Piece = TreePiece<Option<Owner>>;
    type Total = TreeTotal<Option<Owner>>;
    type Output = Report;

    fn command((options, time_base): &Self::Settings) -> String {
        options.command() + unit_note(*time_base)
    }

    fn join(_: &Self::Settings, piece: &mut Self::Piece, next: Self::Piece) {
        piece.join(next);
    }

    fn fold(_: &Self::Settings, piece: Self::Piece) -> Self::Total {
        piece.fold()
    }

    fn add(_: &Self::Settings, total: &mut Self::Total, other: Self::Total) {
        total.add(other);
    }

    fn finish((options, time_base): Self::Settings, total: Self::Total) -> Report {
        Report::from_trees(total.into(), &options, time_base).ranked()
    }

    fn is_sound(_: &Self::Settings, total: Option<&Self::Total>, pieces: &[&Self::Piece]) -> bool {
        TreePiece::are_sound(total, pieces)
    }
}
