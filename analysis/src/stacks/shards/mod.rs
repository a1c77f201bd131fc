//! Call stacks across shards.
//!
//! A shard cannot replay its logs, since repair needs the frames from before it. So it keeps them,
//! with its workers' sums, and the replay runs once all shards of the recording have met.

mod catalog;
pub(crate) mod compressed;
mod excerpt;
mod logs;
mod packing;

use auxtrace_decode::{Decoder, Shard, TimeBase};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::catalog::Likeness;
pub(crate) use self::catalog::{Catalog, DetachedImage, Renumbering};
use self::logs::Logs;
pub(crate) use self::packing::{Pack, Packer, Unpacker};
use super::{FunctionId, Functions, Observer, Track, Watcher};
use crate::Problems;

/// How much of the work to do.
pub(crate) enum Pass<'a> {
    Whole(&'a Decoder<'a>),
    /// The workers' half.
    Shard(&'a Decoder<'a>, &'a mut Logs),
    /// The other half, which has no watchers and finds no problems.
    Replay(&'a Logs),
}

impl Pass<'_> {
    /// As [`run`](super::run).
    pub fn run<W: Watcher<Work: Pack> + Send, O: Observer<Work = W::Work>>(
        self,
        functions: &Functions,
        new_watcher: impl Fn() -> W + Sync,
        observer: O,
    ) -> (Vec<W>, O, Problems) {
        match self {
            Self::Whole(decoder) => super::run(decoder, functions, new_watcher, observer),
            Self::Shard(decoder, logs) => {
                let (watchers, problems) =
                    logs.record(decoder, functions, new_watcher, O::MINDS_TIME_AWAY);
                (watchers, observer, problems)
            }
            Self::Replay(logs) => {
                (Vec::new(), logs.replay(functions, observer), Problems::default())
            }
        }
    }
}

/// What to add to a command in a message. Parts that count in different units do not merge.
pub(crate) fn unit_note(time_base: TimeBase) -> &'static str {
    if time_base == TimeBase::Nanoseconds { "" } else { " (on a trace without nanoseconds)" }
}

/// What a [`Pass`] adds up.
pub(crate) trait Sums: Default + Serialize + DeserializeOwned {
    /// Adds `other`, whose functions have the numbers `ids` here. Two may have become one.
    fn add(&mut self, other: Self, ids: &Renumbering);

    /// Every function that it mentions.
    fn functions(&self) -> impl Iterator<Item = FunctionId>;
}

/// Sums, with the functions that they are about.
#[derive(Default, Serialize, Deserialize)]
#[serde(bound = "S: Sums")]
pub(crate) struct Total<S> {
    #[serde(with = "compressed")]
    pub catalog: Catalog,
    #[serde(with = "compressed")]
    pub sums: S,
}

impl<S: Sums> Total<S> {
    fn new(functions: Functions, all: impl IntoIterator<Item = S>) -> (Self, Renumbering) {
        let ((catalog, ids), mut sums) = (Catalog::new(&functions.into_list()), S::default());
        all.into_iter().for_each(|more| sums.add(more, &ids));
        (Self { catalog, sums }, ids)
    }

    /// Adds other recordings.
    pub fn add(&mut self, other: Self) {
        if !self.catalog.is_by_build() {
            let own = std::mem::take(self);
            self.absorb(own, Likeness::Build);
        }
        self.absorb(other, Likeness::Build);
    }

    pub fn is_sound(&self) -> bool {
        self.catalog.is_sound() && self.sums.functions().all(|id| self.catalog.has(id))
    }

    fn absorb(&mut self, other: Self, likeness: Likeness) -> Renumbering {
        let ids = self.catalog.absorb(other.catalog, likeness);
        self.sums.add(other.sums, &ids);
        ids
    }
}

/// Some shards in a row.
#[derive(Serialize, Deserialize)]
#[serde(bound = "S: Sums")]
pub(crate) struct Piece<S> {
    so_far: Total<S>,
    logs: Logs,
}

impl<S: Sums> Piece<S> {
    /// Has `gather` decode the shard of `decoder`. The only shard of one needs no logs.
    pub fn new(
        decoder: &Decoder<'_>,
        gather: impl FnOnce(Pass<'_>, &Functions) -> (S, Problems),
    ) -> (Self, Problems) {
        let (functions, mut logs) = (Functions::default(), Logs::default());
        let pass = match decoder.current_shard() {
            Shard::WHOLE => Pass::Whole(decoder),
            _ => Pass::Shard(decoder, &mut logs),
        };
        let (sums, problems) = gather(pass, &functions);
        let (so_far, ids) = Total::new(functions, [sums]);
        logs.renumber(&ids);
        (Self { so_far, logs }, problems)
    }

    pub fn join(&mut self, mut next: Self) {
        next.logs.renumber(&self.so_far.absorb(next.so_far, Likeness::Image));
        self.logs.append(next.logs);
    }

    /// Has `gather` replay the logs, which must be those of a whole recording.
    pub fn fold(self, gather: impl FnOnce(Pass<'_>, &Functions) -> (S, Problems)) -> Total<S> {
        let Total { catalog, sums } = self.so_far;
        let functions = Functions::from_list(catalog.into_list());
        let (rest, _) = gather(Pass::Replay(&self.logs), &functions);
        Total::new(functions, [sums, rest]).0
    }

    pub fn sums(&self) -> &S {
        &self.so_far.sums
    }

    /// Those that the logs are about.
    pub fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.logs.tracks()
    }

    /// Whether it can be folded by an observer of `Work`.
    pub fn is_sound<Work: Pack>(&self) -> bool {
        self.so_far.is_sound() && self.logs.is_sound::<Work>(&self.so_far.catalog)
    }
}
