//! Single calls, and the few of them that are worth keeping.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use crate::stacks::{FunctionId, Moment, Track};
use crate::text::seconds;

/// How long something took. Time decides the order, so a trace without time goes by instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Length {
    pub time: u64,
    pub instructions: u64,
}

impl Length {
    /// What began before the clock's first reading took no time that is known.
    #[inline]
    pub fn between(start: Moment, end: Moment) -> Self {
        Self {
            time: if start.time == 0 { 0 } else { end.time.saturating_sub(start.time) },
            instructions: end.instructions.wrapping_sub(start.instructions),
        }
    }
}

/// One call, or one span.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Call {
    pub function: FunctionId,
    pub track: Track,
    pub start: Moment,
    pub length: Length,
    /// On a worker, the segment of its chunk that holds it.
    pub segment: usize,
}

impl Call {
    /// Its place among the slowest.
    pub fn slowness(self) -> impl Ord {
        Entry { score: self.length, call: self }.key()
    }

    pub fn tid(&self) -> Option<i32> {
        self.track.thread.map(|thread| thread.tid).filter(|&tid| tid != -1)
    }

    /// The value of `--time` that selects it.
    pub fn time_range(&self) -> Option<String> {
        let start = self.start.time;
        let end = start.saturating_add(self.length.time);
        (start != 0).then(|| format!("{},{}", seconds(start), seconds(end)))
    }
}

/// Which calls to keep.
#[derive(Clone, Copy, Debug)]
pub(super) enum Goal {
    /// So many of the longest.
    Slowest(usize),
    /// The one nearest to this length.
    Nearest(Length),
}

#[derive(Debug)]
struct Entry {
    score: Length,
    call: Call,
}

impl Entry {
    /// The best is least. Of equals, the earliest wins.
    fn key(&self) -> impl Ord + use<> {
        (Reverse(self.score), self.call.start.time, self.call.track, self.call.start.instructions)
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry {}

/// The calls that best meet a goal.
#[derive(Debug)]
pub(super) struct Ranking {
    goal: Goal,
    /// The worst is on top.
    kept: BinaryHeap<Entry>,
    /// No lower score can get in.
    floor: Length,
}

impl Ranking {
    pub fn new(goal: Goal) -> Self {
        Self { goal, kept: BinaryHeap::new(), floor: Length::default() }
    }

    #[inline]
    pub fn offer(&mut self, length: Length, call: impl FnOnce() -> Call) {
        let (score, limit) = match self.goal {
            Goal::Slowest(limit) => (length, limit),
            Goal::Nearest(aim) => {
                let time = !aim.time.abs_diff(length.time);
                (Length { time, instructions: !aim.instructions.abs_diff(length.instructions) }, 1)
            }
        };
        if score >= self.floor {
            self.insert(Entry { score, call: call() }, limit);
        }
    }

    #[inline(never)]
    fn insert(&mut self, entry: Entry, limit: usize) {
        if self.kept.len() < limit {
            self.kept.push(entry);
        } else if let Some(mut worst) = self.kept.peek_mut().filter(|worst| entry < **worst) {
            *worst = entry;
        }
        if let Some(worst) = self.kept.peek().filter(|_| self.kept.len() == limit) {
            self.floor = worst.score;
        }
    }

    /// Gives the calls, the best first, and starts again.
    pub fn take(&mut self) -> Vec<Call> {
        let kept = std::mem::replace(self, Self::new(self.goal)).kept;
        kept.into_sorted_vec().into_iter().map(|entry| entry.call).collect()
    }
}
