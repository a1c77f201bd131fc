//! The lengths of calls, in parts.

use std::collections::BTreeMap;

use auxtrace_decode::{Decoder, TimeBase};
use serde::{Deserialize, Serialize};

use super::ranking::{Call, Length};
use super::spans::Sightings;
use super::tally::Gathered;
use super::{Calls, Error, Facts, Mark, Options, Subject};
use crate::parts::{Kind, Part};
use crate::stacks::FunctionId;
use crate::stacks::shards::{Pack, Packer, Piece, Renumbering, Sums, Total, Unpacker, unit_note};

impl Calls {
    /// Runs `decoder` on its shard, for a result that is merged later. The merge refuses a name or
    /// a value that no shard has.
    pub fn part(decoder: &Decoder<'_>, options: &Options) -> Result<Part, Error> {
        if options.explain {
            return Err(Error::PartialExplanation);
        }
        let (piece, problems) =
            Piece::new(decoder, |pass, functions| options.gather(pass, functions));
        let (subject, slowest) = (options.subject.clone(), options.slowest);
        let settings = Settings { subject, slowest, time_base: decoder.trace().time_base() };
        let piece = (piece, Facts::of(decoder), decoder.trace().fingerprint());
        Ok(Part::new::<Sharded>(decoder, &problems, settings, piece))
    }
}

pub(crate) struct Sharded;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    subject: Subject,
    slowest: usize,
    /// Ticks cannot be added to nanoseconds.
    time_base: TimeBase,
}

impl Settings {
    fn options(&self) -> Options {
        Options { subject: self.subject.clone(), slowest: self.slowest, explain: false }
    }
}

impl Kind for Sharded {
    type Settings = Settings;
    /// With its recording's fingerprint.
    type Piece = (Piece<Gathered>, Facts, u128);
    /// With that of each of the slowest calls.
    type Total = (Total<Gathered>, Facts, Vec<u128>);
    type Output = Result<Calls, Error>;

    fn command(Settings { subject, slowest, time_base }: &Settings) -> String {
        let word = |mark: &Mark| match mark {
            Mark::Function(name) => name.clone(),
            Mark::Ptwrite(value) => format!("{value:#x}"),
        };
        let mut words = vec!["calls".to_owned()];
        match subject {
            Subject::Everything => {}
            Subject::Functions(names) => {
                words.extend(names.iter().map(|name| format!("--function {name}")));
            }
            Subject::Spans(from, to) => {
                words.push(format!("--from {} --to {}", word(from), word(to)));
            }
        }
        words.extend((*slowest > 0).then(|| format!("--slowest {slowest}")));
        words.join(" ") + unit_note(*time_base)
    }

    fn join(_: &Settings, piece: &mut Self::Piece, next: Self::Piece) {
        piece.0.join(next.0);
    }

    fn fold(settings: &Settings, (piece, facts, origin): Self::Piece) -> Self::Total {
        let total = piece.fold(|pass, functions| settings.options().gather(pass, functions));
        let origins = vec![origin; total.sums.ranked.last().map_or(0, Vec::len)];
        (total, facts, origins)
    }

    fn add(settings: &Settings, (total, facts, origins): &mut Self::Total, other: Self::Total) {
        total.add(other.0);
        if let Some(calls) = total.sums.ranked.last_mut() {
            let mut all: Vec<_> = calls.drain(..).zip(origins.drain(..).chain(other.2)).collect();
            all.sort_by_key(|(it, origin)| {
                (it.slowness(), total.catalog.sort_key(it.function), *origin)
            });
            (*calls, *origins) = all.into_iter().take(settings.slowest).unzip();
        }
        facts.is_emulated |= other.1.is_emulated;
        facts.triggers.extend(other.1.triggers);
        facts.triggers.sort_by(|a, b| {
            let [a, b] =
                [a, b].map(|it| (it.time, it.thread, it.cpu, &it.name, it.duration, it.reach));
            a.cmp(&b)
        });
    }

    fn finish(settings: Settings, (total, facts, _): Self::Total) -> Self::Output {
        let functions = total.catalog.into_list();
        Calls::rank(settings.options(), functions, total.sums, settings.time_base, facts)
    }

    fn finish_several(
        settings: Settings,
        total: Self::Total,
        names: &BTreeMap<u128, String>,
    ) -> Self::Output {
        let origins = total.2.iter().map(|it| names.get(it).cloned().unwrap_or_default()).collect();
        Self::finish(settings, total).map(|calls| Calls { origins, ..calls })
    }

    fn is_sound(settings: &Settings, total: Option<&Self::Total>, pieces: &[&Self::Piece]) -> bool {
        let is_sound = |piece: &Piece<Gathered>| {
            piece.sums().is_sound()
                && match settings.subject {
                    Subject::Spans(..) => piece.is_sound::<Sightings>(),
                    _ => piece.is_sound::<Vec<Vec<Call>>>(),
                }
        };
        total.is_none_or(|(total, ..)| total.is_sound() && total.sums.is_sound())
            && pieces.iter().all(|(piece, ..)| is_sound(piece))
    }
}

impl Gathered {
    fn is_sound(&self) -> bool {
        let histograms = self.tallies.values().flat_map(|it| [&it.time, &it.instructions]);
        histograms.chain([&self.steps]).all(super::Histogram::is_sound)
    }
}

impl Sums for Gathered {
    fn add(&mut self, other: Self, ids: &Renumbering) {
        for (id, tally) in other.tallies {
            self.tallies.entry(ids.get(id)).or_default().merge(tally);
        }
        self.ranked.resize(self.ranked.len().max(other.ranked.len()), Vec::new());
        for (calls, more) in self.ranked.iter_mut().zip(other.ranked) {
            calls.extend(more.into_iter().map(|it| Call { function: ids.get(it.function), ..it }));
        }
        self.steps.merge(other.steps);
        self.was_passed = [0, 1].map(|mark| self.was_passed[mark] || other.was_passed[mark]);
    }

    fn functions(&self) -> impl Iterator<Item = FunctionId> {
        let ranked = self.ranked.iter().flatten().map(|call| call.function);
        self.tallies.keys().copied().chain(ranked)
    }
}

impl Pack for Vec<Vec<Call>> {
    fn pack(&self, to: &mut Packer) {
        to.put(self.len());
        for calls in self {
            to.put(calls.len());
            for call in calls {
                to.function(call.function);
                to.track(call.track);
                to.moment(call.start);
                to.measure((call.length, call.segment));
            }
        }
    }

    fn unpack(from: &mut Unpacker<'_>, _: usize) -> Option<Self> {
        let call = |from: &mut Unpacker<'_>| {
            let (function, track, start) = (from.function()?, from.track()?, from.moment()?);
            let (length, segment) = from.measure::<(Length, usize)>()?;
            Some(Call { function, track, start, length, segment })
        };
        from.indices()?.map(|_| from.indices()?.map(|_| call(from)).collect()).collect()
    }
}
