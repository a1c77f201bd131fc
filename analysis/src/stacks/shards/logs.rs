//! The logs of some shards in a row: kept as they are made, and replayed later.

use std::convert::Infallible;

use auxtrace_decode::Decoder;
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Renumbering};
use super::excerpt::{Copyist, Excerpt};
use super::packing::{Pack, Packed, Packer};
use crate::Problems;
use crate::stacks::{Functions, Log, Matcher, Observer, Replay, Track, Watcher};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Logs {
    /// Each shard's chunks.
    shards: Vec<Packed>,
    excerpt: Excerpt,
}

impl Logs {
    /// Runs `decoder` with a watcher on each worker, and keeps their logs.
    pub(super) fn record<W: Watcher<Work: Pack> + Send>(
        &mut self,
        decoder: &Decoder<'_>,
        functions: &Functions,
        new_watcher: impl Fn() -> W + Sync,
        with_absences: bool,
    ) -> (Vec<W>, Problems) {
        let sideband = decoder.trace().sideband();
        let (mut to, mut problems) = (Packer::default(), Problems::default());
        let mut copyist = Copyist::new(sideband);
        let Ok(matchers) = decoder.run(
            || Matcher::new(sideband, functions, new_watcher()),
            |chunk, log| {
                problems.merge(&log.problems);
                to.time(chunk.start_time);
                to.moves(&log.moves);
                log.work.pack(&mut to);
                to.end_item();
                copyist.join(chunk, log.moves);
                Ok::<(), Infallible>(())
            },
        );
        let excerpt = copyist.finish(with_absences.then(|| decoder.current_shard()));
        self.append(Self { shards: vec![to.finish()], excerpt });
        (matchers.into_iter().map(Matcher::into_watcher).collect(), problems)
    }

    pub(super) fn append(&mut self, next: Self) {
        self.shards.extend(next.shards);
        self.excerpt.append(next.excerpt);
    }

    pub(super) fn renumber(&mut self, ids: &Renumbering) {
        let all = self.shards.iter_mut().flat_map(|shard| &mut shard.functions);
        all.for_each(|id| *id = ids.get(*id));
    }

    pub(super) fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.shards.iter().flat_map(|shard| &shard.tracks)
    }

    pub(super) fn replay<O: Observer<Work: Pack>>(&self, functions: &Functions, observer: O) -> O {
        const SOUND: &str = "logs are checked when they are read";
        let history = self.excerpt.open().expect(SOUND);
        let mut replay = Replay::new(&history, functions, observer);
        // A chunk's horizon is the start of the next, which may be in another shard.
        let mut held = None;
        let join = |start, log| {
            if let Some(before) = held.replace(log) {
                replay.advance(before, start);
            }
        };
        self.read(join).expect(SOUND);
        if let Some(last) = held {
            replay.advance(last, u64::MAX);
        }
        replay.finish().0
    }

    pub(super) fn is_sound<Work: Pack>(&self, catalog: &Catalog) -> bool {
        self.shards.iter().flat_map(|shard| &shard.functions).all(|&id| catalog.has(id))
            && self.excerpt.open().is_some()
            && self.read::<Work>(|_, _| {}).is_some()
    }

    /// Gives `take` each chunk's start and its log.
    fn read<Work: Pack>(&self, mut take: impl FnMut(u64, Log<Work>)) -> Option<()> {
        self.shards.iter().try_for_each(|shard| {
            shard.read(|from| {
                let (start, moves) = (from.time()?, from.moves()?);
                let work = Work::unpack(from, moves.segments.len())?;
                take(start, Log { work, moves, problems: Problems::default() });
                Some(())
            })
        })
    }
}
