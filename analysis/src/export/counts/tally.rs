//! What ran in one image, by file offset.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{add_counts, in_order};
use crate::count::Count;

/// Instructions that ran in a row with no branch taken. One starts at a branch's target or where
/// flow begins, and stops at a taken branch or where flow is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Run {
    pub first: u64,
    /// The last instruction.
    pub last: u64,
    /// The byte after it.
    pub end: u64,
}

impl Run {
    pub fn is_sound(&self) -> bool {
        self.first.max(self.last) <= self.end
    }
}

/// A jump, call or return that was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Jump {
    pub from: u64,
    /// `None` if that is unknown, or outside the image.
    pub to: Option<u64>,
    pub is_return: bool,
}

/// Sums and sets, which merge exactly in any order.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tally {
    #[serde(serialize_with = "in_order")]
    pub runs: FxHashMap<Run, u64>,
    #[serde(serialize_with = "in_order")]
    pub jumps: FxHashMap<Jump, u64>,
    /// Conditional branches that fell through, with the instruction after each.
    #[serde(serialize_with = "in_order")]
    pub forks: FxHashMap<u64, u64>,
    /// The instructions after the calls that were made.
    #[serde(serialize_with = "in_order")]
    pub return_sites: FxHashSet<u64>,
}

impl Tally {
    pub fn merge(&mut self, other: Self) {
        if *self == Self::default() {
            *self = other;
            return;
        }
        add_counts(&mut self.runs, other.runs);
        add_counts(&mut self.jumps, other.jumps);
        self.forks.extend(other.forks);
        self.return_sites.extend(other.return_sites);
    }

    pub fn is_sound(&self) -> bool {
        self.runs.keys().all(Run::is_sound) && self.forks.iter().all(|(at, next)| at <= next)
    }

    pub fn sorted_runs(&self) -> Vec<(Run, u64)> {
        summed(self.runs.iter().map(|(&run, &count)| (run, count)))
    }

    /// The runs, cut after each branch that was not taken.
    pub fn blocks(&self) -> Vec<(Run, u64)> {
        let mut forks: Vec<_> = self.forks.iter().map(|(&at, &next)| (at, next)).collect();
        forks.sort_unstable();
        let mut blocks = Vec::new();
        for (mut rest, count) in self.sorted_runs() {
            for &(last, end) in &forks[forks.partition_point(|fork| fork.0 < rest.first)..] {
                if end > rest.last {
                    break;
                }
                if last >= rest.first {
                    blocks.push((Run { first: rest.first, last, end }, count));
                    rest.first = end;
                }
            }
            blocks.push((rest, count));
        }
        summed(blocks)
    }

    /// How often a run started at each offset, other than by one of the image's jumps that is
    /// `explained`.
    pub fn arrivals(&self, explained: impl Fn(&Jump) -> bool) -> FxHashMap<u64, u64> {
        let mut arrivals = FxHashMap::<u64, u64>::default();
        for (run, count) in &self.runs {
            arrivals.entry(run.first).or_default().grow(*count);
        }
        for (jump, &count) in self.jumps.iter().filter(|(jump, _)| explained(jump)) {
            if let Some(left) = jump.to.and_then(|to| arrivals.get_mut(&to)) {
                *left = left.saturating_sub(count);
            }
        }
        arrivals.retain(|_, count| *count > 0);
        arrivals
    }

    /// How often each instruction ran.
    pub fn heat(&self) -> Heat {
        let mut changes = BTreeMap::<u64, u64>::new();
        for (run, &count) in &self.runs {
            for (offset, change) in [(run.first, count), (run.end, count.wrapping_neg())] {
                let sum = changes.entry(offset).or_default();
                *sum = sum.wrapping_add(change);
            }
        }
        let mut level = 0_u64;
        let steps = changes.into_iter().map(|(offset, change)| {
            level = level.wrapping_add(change);
            (offset, level)
        });
        Heat(steps.collect())
    }
}

/// Rising offsets, each with the count of the instructions from there to the next.
pub(super) struct Heat(Vec<(u64, u64)>);

impl Heat {
    /// The count of the instruction in `start..end` that ran most.
    pub fn peak(&self, start: u64, end: u64) -> u64 {
        let first = self.0.partition_point(|step| step.0 <= start).saturating_sub(1);
        let steps = self.0[first..].iter().take_while(|step| step.0 < end);
        steps.map(|step| step.1).max().unwrap_or(0)
    }
}

/// Sorts `counts`, and adds up those of equal keys.
pub(super) fn summed<K: Ord>(counts: impl IntoIterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    counts.dedup_by(|later, kept| {
        let is_same = later.0 == kept.0;
        kept.1.grow(if is_same { later.1 } else { 0 });
        is_same
    });
    counts
}
