//! The vocabulary of control flow: what a [`Consumer`] is told, whatever hardware made the trace.

mod event;
mod path;

pub use event::{
    BeginCause, Context, DecodeError, EndCause, ErrorCause, Event, GapCause, Power, Transaction,
};
pub use path::{Branch, Code, Path, PathId, Range, RangeId};

/// A process and one of its threads.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Thread {
    /// The process id.
    pub pid: i32,
    /// The thread id.
    pub tid: i32,
}

/// A reading of the trace's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Time {
    /// In the unit that [`Trace::time_base`](crate::Trace::time_base) names; 0 while unknown.
    /// It never decreases within a stream.
    pub ns: u64,
    /// Core cycles spent with tracing on since the chunk began, counted or else estimated from the
    /// core's frequency. Only kept for [timed](Consumer::TIMED) consumers.
    pub cycles: u64,
    /// Whether the hardware counted `cycles`.
    pub cycle_accurate: bool,
}

/// A piece of one stream that decodes on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Chunk {
    /// The chunk's place in the order of joining: by start time, stream and position.
    pub index: usize,
    /// Its stream, as an index into [`Trace::streams`](crate::Trace::streams).
    pub stream: usize,
    /// How many bytes of trace it covers.
    pub bytes: u64,
    /// Nothing in this chunk is earlier.
    pub start_time: u64,
    /// Nothing in a chunk that is joined later is earlier; `u64::MAX` for the last.
    pub horizon: u64,
}

/// Receives the flow of the chunks that one worker decodes.
///
/// A chunk opens with [`Event::Context`], then [`Event::Continue`] if flow runs on from the
/// previous chunk. Each later `Context` starts a new slice.
pub trait Consumer {
    /// What a chunk yields, to be joined in order.
    type Output: Send;

    /// Whether to call [`time`](Self::time). Paths are then cut where the clock steps.
    const TIMED: bool = false;

    /// A chunk begins.
    fn begin_chunk(&mut self, _chunk: &Chunk) {}

    /// These instructions ran.
    fn path(&mut self, path: Path<'_>);

    /// These ran one after another, each starting where the one before led. A consumer that can
    /// keep its sums in locals meanwhile gains by taking them all at once.
    #[inline]
    fn paths<'a>(&mut self, paths: impl DoubleEndedIterator<Item = Path<'a>> + Clone) {
        paths.for_each(|path| self.path(path));
    }

    /// The clock stepped: what follows happened at `now`. The first instruction to get a new time
    /// is the branch that the next packet reports.
    fn time(&mut self, _now: Time) {}

    /// Something other than an instruction happened.
    fn event(&mut self, _event: &Event, _now: Time) {}

    /// The chunk is complete.
    fn end_chunk(&mut self) -> Self::Output;

    /// Every [`PathId`] and [`RangeId`] is about to lose its meaning, because the worker's cache is
    /// full or its work is done. Expand what was counted by id, and forget what was cached by id.
    fn release(&mut self, _code: Code<'_>) {}
}
