//! Runs a consumer over a trace.

use std::num::NonZero;
use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::plan::{self, Cuts, Span, Task};
use crate::engine::schedule::{self, Worker};
use crate::flow::{Chunk, Consumer, Thread};
use crate::progress::{self, Progress};
use crate::selection::Selection;
use crate::shard::Shard;
use crate::trace::Trace;

const DEFAULT_CHUNK_BYTES: usize = 128 << 10;
/// Each worker's cache may take this much, and its share of what follows.
const OWN_CACHE_BYTES: usize = 40 << 20;
const SHARED_CACHE_BYTES: usize = 56 << 20;

/// How much of the flow to recover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// Every instruction.
    #[default]
    Instructions,
    /// Only the addresses that the trace spells out, as [`Event::Sighting`](crate::Event::Sighting).
    /// It needs no code.
    Targets,
    /// Only the address at each synchronisation point.
    Syncs,
}

/// Decodes a [`Trace`], on as many threads as it is given.
#[derive(Clone)]
pub struct Decoder<'a> {
    pub(crate) trace: &'a Trace,
    jobs: Option<usize>,
    pub(crate) selection: Selection,
    pub(crate) selects_by_time: bool,
    pub(crate) shard: Shard,
    /// The only chunks to decode, in order.
    pub(crate) ends: Option<Arc<[Span]>>,
    pub(crate) chunk_bytes: usize,
    cache_bytes: Option<usize>,
    pub(crate) detail: Detail,
    pub(crate) ignore_time: bool,
    pub(crate) plain: bool,
    progress: &'a (dyn Fn(Progress) + Sync),
}

impl<'a> Decoder<'a> {
    /// A decoder of every instruction in `trace`, on all cores.
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            jobs: None,
            selection: Selection::default(),
            selects_by_time: false,
            shard: Shard::WHOLE,
            ends: None,
            chunk_bytes: DEFAULT_CHUNK_BYTES,
            cache_bytes: None,
            detail: Detail::default(),
            ignore_time: false,
            plain: false,
            progress: &|_| {},
        }
    }

    /// The trace that it decodes.
    pub fn trace(&self) -> &'a Trace {
        self.trace
    }

    /// The shard that it decodes.
    #[doc(hidden)]
    pub fn current_shard(&self) -> Shard {
        self.shard
    }

    /// What it selects.
    #[doc(hidden)]
    pub fn current_selection(&self) -> &Selection {
        &self.selection
    }

    /// Uses this many threads. The flow is the same for any number.
    #[must_use]
    pub fn jobs(self, jobs: usize) -> Self {
        Self { jobs: Some(jobs), ..self }
    }

    /// Reports only the flow of these CPUs, threads and times.
    #[must_use]
    pub fn selection(self, selection: Selection) -> Self {
        let selects_by_time = selection.limits_time();
        Self { selection, selects_by_time, ..self }
    }

    /// Decodes only this shard of what is selected. Its chunks are numbered from 0.
    #[must_use]
    pub fn shard(self, shard: Shard) -> Self {
        Self { shard, ..self }
    }

    /// A decoder of only the chunks in which each selected thread last ran: in every stream, as
    /// many as hold `bytes(thread)`. Wherever that leaves out some of a thread, it is listed with
    /// the chunk from which that stream has all of it.
    ///
    /// `None` if only decoding shows who runs, as with context IDs and the threads of QEMU's vCPUs.
    #[doc(hidden)]
    pub fn ends(&self, bytes: impl Fn(Option<Thread>) -> u64) -> Option<(Self, Cuts)> {
        let (chunks, cuts) = plan::ends(self, bytes)?;
        Some((Self { ends: Some(chunks.into()), ..self.clone() }, cuts))
    }

    /// Cuts chunks at the first synchronisation point after each multiple of `bytes`. Smaller
    /// chunks hold less output at a time.
    #[must_use]
    pub fn chunk_bytes(self, bytes: usize) -> Self {
        Self { chunk_bytes: bytes, ..self }
    }

    /// Caps each worker's cache of code and paths. The flow is the same for any size.
    #[must_use]
    pub fn cache_bytes(self, bytes: usize) -> Self {
        Self { cache_bytes: Some(bytes.min(1 << 30)), ..self }
    }

    /// Recovers less than every instruction, in less time.
    #[must_use]
    pub fn detail(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    /// Disregards the trace's clock, and decodes against the mappings that each process ended with.
    #[must_use]
    pub fn ignore_time(self, ignore: bool) -> Self {
        Self { ignore_time: ignore, ..self }
    }

    /// Steps one instruction at a time and follows no cached path. The flow is the same, and many
    /// times slower: this is the reference against which the fast decoder is checked.
    #[must_use]
    pub fn plain(self, plain: bool) -> Self {
        Self { plain, ..self }
    }

    /// Tells `hook` how far each run has come, on the thread that called it.
    #[must_use]
    pub fn progress(self, hook: &'a (dyn Fn(Progress) + Sync)) -> Self {
        Self { progress: hook, ..self }
    }

    /// Gives each worker a consumer from `new_consumer`, and calls `join` on this thread with each
    /// chunk's output, in the order of [`Chunk::index`]. Returns the consumers, or the first error
    /// from `join`. Damage in the trace is no error here: consumers get it as events.
    pub fn run<C: Consumer + Send, E>(
        &self,
        new_consumer: impl Fn() -> C + Sync,
        mut join: impl FnMut(&Chunk, C::Output) -> Result<(), E>,
    ) -> Result<Vec<C>, E> {
        (self.progress)(Progress::Begun { bytes: progress::expected_bytes(self) });
        let consumers = schedule::run(
            plan::tasks(self),
            self.threads(),
            || ChunkWorker { engine: Engine::new(self, new_consumer()) },
            |(chunk, output)| {
                (self.progress)(Progress::Joined { bytes: chunk.bytes });
                join(&chunk, output)
            },
        );
        (self.progress)(Progress::Ended);
        consumers
    }

    /// How many threads it uses.
    pub fn threads(&self) -> usize {
        self.jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get))
    }

    /// The time that consumers are told for `tsc`, where 0 stands for none.
    #[inline]
    pub(crate) fn time_of(&self, tsc: u64) -> u64 {
        if tsc == 0 || self.ignore_time { 0 } else { self.trace.time_of(tsc) }
    }

    /// What each worker's cache may take.
    #[doc(hidden)]
    pub fn cache_cap(&self) -> usize {
        let usual = || OWN_CACHE_BYTES + SHARED_CACHE_BYTES / self.threads().max(1);
        self.cache_bytes.unwrap_or_else(usual)
    }

    pub(crate) fn uses_sideband_time(&self) -> bool {
        !self.ignore_time && self.trace.sideband().is_timed()
    }
}

struct ChunkWorker<'a, C> {
    engine: Engine<'a, C>,
}

impl<'a, C: Consumer + Send + 'a> Worker for ChunkWorker<'a, C> {
    type Job = Task;
    type Output = (Chunk, C::Output);
    type Summary = C;

    fn work(&mut self, task: Task) -> Self::Output {
        decode(&mut self.engine, &task);
        (task.chunk, self.engine.consumer.end_chunk())
    }

    fn finish(self) -> C {
        self.engine.finish()
    }
}

fn decode(engine: &mut Engine<'_>, task: &Task) {
    engine.begin_chunk(&task.chunk);
    match &engine.settings.trace.streams()[task.chunk.stream].unit {
        Some(unit) => crate::cs::decode(engine, task, unit),
        None => crate::pt::decode(engine, task),
    }
    engine.flush();
}
