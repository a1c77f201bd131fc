//! Counts of values in buckets that widen with the value.
//!
//! Each power of two has 64 buckets, so a bucket's middle is within 1/128 of all that it holds.
//! Only the buckets from the least value to the greatest are stored. Merging is a plain sum.

use serde::{Deserialize, Serialize};

use crate::count::{Count, sum_of};

const PRECISION: u32 = 6;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Histogram {
    /// The bucket that `counts` starts with.
    first: usize,
    counts: Vec<u64>,
    max: u64,
    total: u64,
}

#[inline]
fn bucket_of(value: u64) -> usize {
    let shift = (value | 1 << PRECISION).ilog2() - PRECISION;
    ((shift as usize) << PRECISION) + (value >> shift) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    let least = ((bucket - (shift << PRECISION)) as u64) << shift;
    least + ((1 << shift) >> 1)
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, value: u64) {
        let bucket = bucket_of(value);
        match self.counts.get_mut(bucket.wrapping_sub(self.first)) {
            Some(count) => *count += 1,
            None => self.widen(bucket, 1)[0] = 1,
        }
        self.max = self.max.max(value);
        self.total = self.total.saturating_add(value);
    }

    pub fn merge(&mut self, mut other: Self) {
        if self.counts.len() < other.counts.len() {
            std::mem::swap(self, &mut other);
        }
        if !other.counts.is_empty() {
            let counts = self.widen(other.first, other.counts.len());
            counts.iter_mut().zip(&other.counts).for_each(|(count, more)| count.grow(*more));
        }
        self.max = self.max.max(other.max);
        self.total = self.total.saturating_add(other.total);
    }

    /// The counts of `len` buckets from `first` on, which it stores from now on.
    #[cold]
    fn widen(&mut self, first: usize, len: usize) -> &mut [u64] {
        if self.counts.is_empty() {
            self.first = first;
        }
        let before = self.first.saturating_sub(first);
        self.counts.splice(..0, std::iter::repeat_n(0, before));
        self.first -= before;
        let start = first - self.first;
        self.counts.resize(self.counts.len().max(start + len), 0);
        &mut self.counts[start..start + len]
    }

    /// Whether its buckets are some that values fall into.
    pub fn is_sound(&self) -> bool {
        self.first.saturating_add(self.counts.len()) <= bucket_of(u64::MAX) + 1
    }

    pub fn count(&self) -> u64 {
        sum_of(self.counts.iter().copied())
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn max(&self) -> Option<u64> {
        (!self.counts.is_empty()).then_some(self.max)
    }

    /// The least value that `percent` of all values do not exceed, within 1%.
    pub fn percentile(&self, percent: u8) -> Option<u64> {
        let count = self.count();
        let rank = (u128::from(count) * u128::from(percent)).div_ceil(100) as u64;
        if rank == count {
            return self.max();
        }
        let mut seen = 0_u64;
        self.buckets().find_map(|(value, count)| {
            seen.grow(count);
            (seen >= rank).then_some(value)
        })
    }

    /// What is reported of it, by name.
    pub fn figures(&self) -> [(&'static str, Option<u64>); 4] {
        let (max, total) = (self.max(), self.max().map(|_| self.total));
        [("p50", self.percentile(50)), ("p99", self.percentile(99)), ("max", max), ("total", total)]
    }

    /// Each power of two with the count of values from it up to the next, where there are any.
    /// Zeros come first, on their own.
    pub fn octaves(&self) -> Vec<(u64, u64)> {
        let mut octaves: Vec<(u64, u64)> = Vec::new();
        for (value, count) in self.buckets() {
            let least = value.checked_ilog2().map_or(0, |power| 1 << power);
            match octaves.last_mut() {
                Some(octave) if octave.0 == least => octave.1.grow(count),
                _ => octaves.push((least, count)),
            }
        }
        octaves
    }

    fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let used = (self.first..).zip(&self.counts).filter(|&(_, &count)| count > 0);
        used.map(|(bucket, &count)| (middle_of(bucket).min(self.max), count))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::Histogram;

    /// Of every magnitude.
    fn values() -> impl Strategy<Value = Vec<u64>> {
        vec((any::<u64>(), 0..64).prop_map(|(value, shift)| value >> shift), 0..300)
    }

    fn of(values: &[u64]) -> Histogram {
        let mut histogram = Histogram::default();
        for &value in values {
            histogram.record(value);
        }
        histogram
    }

    proptest! {
        #[test]
        fn percentiles_are_near_and_the_rest_is_exact(mut values in values(), percent in 1..=100_u8) {
            let histogram = of(&values);
            values.sort_unstable();
            prop_assert_eq!(histogram.count(), values.len() as u64);
            prop_assert_eq!(histogram.max(), values.last().copied());
            let rank = (values.len() * usize::from(percent)).div_ceil(100);
            let (exact, found) = (values[..rank].last().copied(), histogram.percentile(percent));
            prop_assert_eq!(exact.is_some(), found.is_some());
            if let Some((exact, found)) = exact.zip(found) {
                prop_assert!(exact.abs_diff(found) <= exact / 100, "{found} for {exact}");
            }
        }

        #[test]
        fn octaves_are_exact(values in values()) {
            let octaves = of(&values).octaves();
            prop_assert_eq!(octaves.iter().map(|it| it.1).sum::<u64>(), values.len() as u64);
            for (least, count) in octaves {
                let inside = values.iter().filter(|it| it.checked_ilog2() == least.checked_ilog2());
                prop_assert_eq!(inside.count() as u64, count);
            }
        }

        #[test]
        fn merging_equals_recording_all(first in values(), second in values()) {
            let mut merged = of(&first);
            merged.merge(of(&second));
            prop_assert_eq!(merged, of(&[second, first].concat()));
        }
    }
}
