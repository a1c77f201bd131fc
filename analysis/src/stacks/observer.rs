//! What the replay tells those who build on call stacks.

use std::ops::Range;

use super::frame::{Ending, Frame, Moment};
use super::functions::FunctionId;
use super::log::{Pause, Track};

/// Time in which a track ran no traced instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Away {
    pub why: Pause,
    /// [`FunctionId::NOT_TRACED`], [`FunctionId::SWITCHED_OUT`] or [`FunctionId::LOST`].
    pub label: FunctionId,
    pub time: Range<u64>,
}

/// Sees, on one thread and in each track's own order, what [`Watcher`](super::Watcher)s could not.
///
/// A track has one stack in use, and parks others: those of coroutines, and the one from before a
/// gap. Every call names the stack that it is about.
pub(crate) trait Observer {
    type Work;
    /// Its own state for each stack.
    type Stack: Default;
    /// Whether to call [`away`](Self::away), which takes a search of the context switches.
    const MINDS_TIME_AWAY: bool = true;

    /// What follows, up to the next call of this, is about `track`.
    fn turn_to(&mut self, _track: &Track) {}

    /// The `index`th segment of `work` ran on top of the stack. Adding `offset`, with wrapping, to
    /// its watcher's instruction counts gives the track's.
    fn segment(
        &mut self,
        _stack: &mut Self::Stack,
        _work: &Self::Work,
        _index: usize,
        _offset: u64,
    ) {
    }

    /// That segment left this frame open. Its watcher saw it enter.
    fn carry(&mut self, _stack: &mut Self::Stack, _frame: &Frame) {}

    /// A frame that no watcher saw.
    fn enter(&mut self, _stack: &mut Self::Stack, _frame: &Frame) {}

    /// The top frame ended. The stack may be a parked one, if the ending is [`Ending::Cut`].
    fn exit(&mut self, _stack: &mut Self::Stack, _frame: &Frame, _at: Moment, _ending: Ending) {}

    /// The stack is empty, and all that ran on it turns out to have run inside `frame`, which is
    /// now its only one.
    fn infer(&mut self, _stack: &mut Self::Stack, _frame: &Frame) {}

    fn away(&mut self, _stack: &mut Self::Stack, _away: &Away) {}

    fn park(&mut self, _stack: &mut Self::Stack, _at: Moment) {}

    /// A parked stack is in use again.
    fn resume(&mut self, _stack: &mut Self::Stack, _at: Moment) {}

    /// All that ran on `inner`, which is empty, turns out to have run on top of the stack.
    fn adopt(&mut self, _stack: &mut Self::Stack, _inner: Self::Stack) {}

    /// The stack is empty, and will not be used again.
    fn retire(&mut self, _stack: Self::Stack) {}
}
