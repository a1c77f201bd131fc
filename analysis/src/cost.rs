//! Instructions, and the time that is shared among them.

use serde::{Deserialize, Serialize};

use crate::count::Count;

/// What one instruction cost over all its runs, or the sum of that over many.
///
/// The arithmetic is exact, so no sum depends on how instructions were grouped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cost {
    /// Runs while the clock has not yet stepped, whose time is still unknown.
    pub open: u64,
    /// The other runs.
    pub runs: u64,
    /// Their time, in fixed point.
    weight: u128,
}

impl Cost {
    const FRACTION_BITS: u32 = 32;

    /// The weight of each of `instructions` that together took `ns`.
    #[inline]
    pub fn share(ns: u64, instructions: u64) -> u128 {
        (u128::from(ns) << Self::FRACTION_BITS).checked_div(instructions.into()).unwrap_or(0)
    }

    /// Gives each open run a time of `share`.
    #[inline]
    pub fn settle(&mut self, share: u128) {
        let open = std::mem::take(&mut self.open);
        self.runs += open;
        self.weight += u128::from(open) * share;
    }

    /// Time in which no instruction ran.
    pub fn idle(ns: u64) -> Self {
        Self { weight: Self::share(ns, 1), ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, other: Self, times: u32) {
        self.open.grow(other.open * u64::from(times));
        self.runs.grow(other.runs * u64::from(times));
        self.weight = self.weight.saturating_add(other.weight * u128::from(times));
    }

    /// The time, to the nearest nanosecond.
    pub fn ns(self) -> u64 {
        let half = 1 << (Self::FRACTION_BITS - 1);
        u64::try_from(self.weight.saturating_add(half) >> Self::FRACTION_BITS).unwrap_or(u64::MAX)
    }
}
