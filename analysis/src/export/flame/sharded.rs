//! Flame graphs in parts.

use auxtrace_decode::{Decoder, TimeBase};
use serde::{Deserialize, Serialize};

use super::{Flames, Weight};
use crate::export::tracks::track_name;
use crate::parts::{Kind, Part};
use crate::stacks::shards::unit_note;
use crate::stacks::tree::{TreePiece, TreeTotal};

/// How [`Flames`] are to be written after a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Form {
    /// By [`Flames::write_folded`].
    Folded,
    /// By [`Flames::write_svg`].
    Svg,
}

impl Flames {
    /// As [`new`](Self::new) for the shard of `decoder`, for a result that is merged later.
    pub fn part(decoder: &Decoder<'_>, weight: Weight, max_stack: usize, form: Form) -> Part {
        let trace = decoder.trace();
        let (piece, problems) = TreePiece::new(decoder, |track| track_name(trace, track));
        let time_base = (weight == Weight::Time).then(|| trace.time_base());
        Part::new::<Sharded>(decoder, &problems, Settings { form, max_stack, time_base }, piece)
    }
}

pub(crate) struct Sharded;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    form: Form,
    max_stack: usize,
    /// `None` if the weights are instructions.
    time_base: Option<TimeBase>,
}

impl Kind for Sharded {
    type Settings = Settings;
    type Piece = TreePiece<String>;
    type Total = TreeTotal<String>;
    type Output = (Flames, Form);

    fn command(Settings { form, max_stack, time_base }: &Settings) -> String {
        let format = if *form == Form::Svg { "flamegraph" } else { "folded" };
        let weight = time_base.map(|base| format!(" --weight time{}", unit_note(base)));
        format!("export --format {format} --max-stack {max_stack}{}", weight.unwrap_or_default())
    }

    fn join(_: &Settings, piece: &mut Self::Piece, next: Self::Piece) {
        piece.join(next);
    }

    fn fold(_: &Settings, piece: Self::Piece) -> Self::Total {
        piece.fold()
    }

    fn add(_: &Settings, total: &mut Self::Total, other: Self::Total) {
        total.add(other);
    }

    fn finish(
        Settings { form, max_stack, time_base }: Settings,
        total: Self::Total,
    ) -> Self::Output {
        let weight = time_base.map_or(Weight::Instructions, |_| Weight::Time);
        let time_base = time_base.unwrap_or(TimeBase::Nanoseconds);
        (Flames::from_trees(total.into(), weight, max_stack, time_base), form)
    }

    fn is_sound(_: &Settings, total: Option<&Self::Total>, pieces: &[&Self::Piece]) -> bool {
        TreePiece::are_sound(total, pieces)
    }
}
