//! What a pass over the trace adds up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::histogram::Histogram;
use super::ranking::{Call, Goal, Length, Ranking};
use crate::count::Count;
use crate::stacks::{FunctionId, Moment};

/// The calls of one function, or all spans.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    /// Of the whole calls that began with the clock known.
    pub time: Histogram,
    /// Of all whole calls.
    pub instructions: Histogram,
    pub cut: u64,
}

impl Tally {
    #[inline]
    pub fn record(&mut self, start: Moment, length: Length) {
        if start.time != 0 {
            self.time.record(length.time);
        }
        self.instructions.record(length.instructions);
    }

    pub fn merge(&mut self, other: Self) {
        self.time.merge(other.time);
        self.instructions.merge(other.instructions);
        self.cut.grow(other.cut);
    }

    pub fn calls(&self) -> u64 {
        self.instructions.count()
    }

    /// How far the longest is above the median.
    pub fn spread(&self) -> Length {
        let (median, max) = (self.median(), |histogram: &Histogram| histogram.max().unwrap_or(0));
        Length {
            time: max(&self.time) - median.time,
            instructions: max(&self.instructions) - median.instructions,
        }
    }

    pub fn median(&self) -> Length {
        let median = |histogram: &Histogram| histogram.percentile(50).unwrap_or(0);
        Length { time: median(&self.time), instructions: median(&self.instructions) }
    }
}

/// The result of one pass.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Gathered {
    /// Spans are under [`FunctionId::UNKNOWN`].
    pub(super) tallies: BTreeMap<FunctionId, Tally>,
    /// For each goal, its calls, the best first.
    pub(super) ranked: Vec<Vec<Call>>,
    /// How far the clock moved at a time, while instructions ran.
    pub(super) steps: Histogram,
    /// Which of the two marks of spans were ever passed.
    pub(super) was_passed: [bool; 2],
}

pub(super) fn rankings(goals: &[Goal]) -> Vec<Ranking> {
    goals.iter().copied().map(Ranking::new).collect()
}
