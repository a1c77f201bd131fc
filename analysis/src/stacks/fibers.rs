//! A track's stacks: the one in use, and those that may be taken up again.

use std::collections::VecDeque;

use auxtrace_storage::Limit;

use super::frame::{Ending, Frame, Moment, Stack};
use super::observer::Observer;
use crate::count::Count;

/// Eight times what fits on a stack of 8 MiB. Calls that never return would grow one without end.
pub(crate) const DEPTH: Limit = Limit::count(1 << 22, "frames");
/// Past this many parked stacks in a track, the oldest is cut.
const MAX_PARKED: usize = 256;
/// The same, for those from before gaps.
const MAX_BROKEN: usize = 8;

#[derive(Default)]
pub(super) struct Fiber<S> {
    pub frames: Vec<Frame>,
    pub state: S,
    /// When it was first seen.
    pub since: Moment,
    /// When it was parked.
    left: Moment,
}

#[derive(Default)]
pub(super) struct Fibers<S> {
    pub current: Fiber<S>,
    /// Those that control left on purpose, oldest first.
    pub parked: VecDeque<Fiber<S>>,
    /// Those that a gap interrupted, oldest first.
    pub broken: VecDeque<Fiber<S>>,
}

/// A track's stacks, with the observer of their changes.
pub(super) struct Observed<'a, O: Observer> {
    pub fibers: &'a mut Fibers<O::Stack>,
    pub observer: &'a mut O,
}

impl<O: Observer> Stack for Observed<'_, O> {
    fn frames(&self) -> &[Frame] {
        &self.fibers.current.frames
    }

    fn push(&mut self, frame: Frame) {
        let current = &mut self.fibers.current;
        if !frame.is_hidden() {
            self.observer.enter(&mut current.state, &frame);
        }
        current.frames.push(frame);
    }

    fn pop(&mut self, at: Moment, ending: Ending) {
        self.fibers.current.pop(self.observer, at, ending);
    }
}

impl<S> Fiber<S> {
    fn pop(&mut self, observer: &mut impl Observer<Stack = S>, at: Moment, ending: Ending) {
        if let Some(frame) = self.frames.pop().filter(|frame| !frame.is_hidden()) {
            observer.exit(&mut self.state, &frame, at, ending);
        }
    }

    fn cut(mut self, observer: &mut impl Observer<Stack = S>) {
        while !self.frames.is_empty() {
            self.pop(observer, self.left, Ending::Cut);
        }
        observer.retire(self.state);
    }
}

impl<O: Observer> Observed<'_, O> {
    /// Leaves the stack for a new one, of which nothing is known.
    pub fn park(&mut self, at: Moment) {
        if let Some(fiber) = self.set_aside(at) {
            keep(&mut self.fibers.parked, fiber, MAX_PARKED, self.observer);
        }
    }

    /// The same, because flow was lost.
    pub fn break_off(&mut self, at: Moment) {
        if let Some(mut fiber) = self.set_aside(at) {
            // Those beneath a frame with a gap have one already.
            for frame in fiber.frames.iter_mut().rev().take_while(|frame| !frame.has_gap) {
                frame.has_gap = true;
            }
            keep(&mut self.fibers.broken, fiber, MAX_BROKEN, self.observer);
        }
    }

    /// Forgets every stack.
    pub fn cut_all(&mut self, at: Moment) {
        self.take_current(at).cut(self.observer);
        for fiber in self.fibers.parked.drain(..).chain(self.fibers.broken.drain(..)) {
            fiber.cut(self.observer);
        }
    }

    /// Takes up the `index`th parked stack.
    pub fn switch_to(&mut self, index: usize, at: Moment) {
        let Some(mut fiber) = self.fibers.parked.remove(index) else { return };
        // What other stacks ran meanwhile is no part of its calls.
        let skipped = at.instructions.saturating_sub(fiber.left.instructions);
        fiber.frames.iter_mut().for_each(|frame| frame.start.instructions.grow(skipped));
        self.park(at);
        self.observer.resume(&mut fiber.state, at);
        self.fibers.current = fiber;
    }

    /// Takes the current stack to be the top of the `index`th broken one, over `depth` of its frames.
    pub fn mend(&mut self, index: usize, depth: usize, at: Moment) {
        let Some(mut fiber) = self.fibers.broken.remove(index) else { return };
        self.pop_to(0, at, Ending::Unwound);
        while fiber.frames.len() > depth {
            fiber.pop(self.observer, fiber.left, Ending::Cut);
        }
        let inner = self.take_current(at);
        self.observer.resume(&mut fiber.state, at);
        self.observer.adopt(&mut fiber.state, inner.state);
        self.fibers.current = fiber;
    }

    fn take_current(&mut self, at: Moment) -> Fiber<O::Stack> {
        let fresh = Fiber { since: at, ..Fiber::default() };
        Fiber { left: at, ..std::mem::replace(&mut self.fibers.current, fresh) }
    }

    fn set_aside(&mut self, at: Moment) -> Option<Fiber<O::Stack>> {
        let mut fiber = self.take_current(at);
        if fiber.frames.is_empty() {
            self.observer.retire(fiber.state);
            return None;
        }
        self.observer.park(&mut fiber.state, at);
        Some(fiber)
    }
}

fn keep<O: Observer>(
    list: &mut VecDeque<Fiber<O::Stack>>,
    fiber: Fiber<O::Stack>,
    limit: usize,
    observer: &mut O,
) {
    list.push_back(fiber);
    if list.len() > limit
        && let Some(oldest) = list.pop_front()
    {
        oldest.cut(observer);
    }
}
