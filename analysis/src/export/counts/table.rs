//! A table of counters, made for one increment for each path that runs.

use auxtrace_decode::flow::Path;

use crate::by_path;

/// Odd and without pattern, so that a product's top bits depend on every bit of the other factor.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
const FIRST_BITS: u32 = 10;

#[derive(Clone, Copy)]
struct Slot<const N: usize> {
    key: [u64; N],
    count: u64,
}

impl<const N: usize> Default for Slot<N> {
    fn default() -> Self {
        Self { key: [0; N], count: 0 }
    }
}

impl<const N: usize> Slot<N> {
    #[inline]
    fn has(&self, key: [u64; N]) -> bool {
        self.key.iter().zip(key).fold(0, |odd, (ours, theirs)| odd | (ours ^ theirs)) == 0
    }
}

/// Counters by a key, in which the low half of the first word is a path. No key may be all zeros.
///
/// Most paths come with one key only, and paths that run together have neighbouring numbers. So
/// each path's first key is kept by that number, and only the others are scattered by a hash.
#[derive(Default)]
pub(super) struct Table<const N: usize> {
    firsts: Vec<Slot<N>>,
    others: Scattered<N>,
}

impl<const N: usize> Table<N> {
    #[inline]
    pub fn warm<'p>(&self, paths: impl Iterator<Item = Path<'p>>) {
        by_path::warm(&self.firsts, paths, |slot| slot.count as u32);
    }

    /// Counts `key` if it is known, and says whether it was.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "it runs for each path")]
    pub fn hit(&mut self, key: [u64; N]) -> bool {
        match self.firsts.get_mut(path_of(key)) {
            Some(slot) if slot.has(key) => {
                slot.count += 1;
                true
            }
            Some(slot) if slot.count > 0 => self.others.hit(key),
            _ => false,
        }
    }

    /// Counts a `key` that is not known yet.
    pub fn insert(&mut self, key: [u64; N]) {
        match by_path::entry(&mut self.firsts, path_of(key)) {
            free @ Slot { count: 0, .. } => *free = Slot { key, count: 1 },
            _ => self.others.insert(key),
        }
    }

    /// The counts, in two series by path. Paths that were built together lie together, as do their
    /// code and their totals.
    pub fn into_counts(self) -> impl Iterator<Item = ([u64; N], u64)> {
        let mut others = self.others.slots;
        others.retain(|slot| slot.count > 0);
        others.sort_unstable_by_key(|slot| path_of(slot.key));
        let firsts = self.firsts.into_iter().filter(|slot| slot.count > 0);
        firsts.chain(others).map(|slot| (slot.key, slot.count))
    }
}

#[inline]
fn path_of<const N: usize>(key: [u64; N]) -> usize {
    key[0] as u32 as usize
}

/// Open addressing with the count beside its key, so a hit touches one place. It is kept sparse,
/// since a second probe is a mispredicted branch.
struct Scattered<const N: usize> {
    slots: Vec<Slot<N>>,
    shift: u32,
    used: usize,
}

impl<const N: usize> Default for Scattered<N> {
    fn default() -> Self {
        Self::with_bits(FIRST_BITS)
    }
}

impl<const N: usize> Scattered<N> {
    fn with_bits(bits: u32) -> Self {
        Self { slots: vec![Slot::default(); 1 << bits], shift: 64 - bits, used: 0 }
    }

    #[inline(always)]
    #[expect(clippy::inline_always, reason = "it runs for each path")]
    fn hit(&mut self, key: [u64; N]) -> bool {
        let mut index = self.home(key);
        loop {
            let slot = &mut self.slots[index];
            if slot.has(key) {
                slot.count += 1;
                return true;
            }
            if slot.count == 0 {
                return false;
            }
            index = (index + 1) & (self.slots.len() - 1);
        }
    }

    fn insert(&mut self, key: [u64; N]) {
        if self.used * 2 >= self.slots.len() {
            let old = std::mem::replace(self, Self::with_bits(64 - self.shift + 1));
            old.slots.into_iter().filter(|slot| slot.count > 0).for_each(|slot| self.place(slot));
        }
        self.place(Slot { key, count: 1 });
    }

    #[inline]
    fn home(&self, key: [u64; N]) -> usize {
        let folded = key.into_iter().fold(0_u64, |sum, word| sum.rotate_left(21) ^ word);
        (folded.wrapping_mul(SCATTER) >> self.shift) as usize
    }

    fn place(&mut self, slot: Slot<N>) {
        let mut index = self.home(slot.key);
        while self.slots[index].count > 0 {
            index = (index + 1) & (self.slots.len() - 1);
        }
        self.slots[index] = slot;
        self.used += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_survive_growth() {
        let mut table = Table::default();
        for round in 0..3 {
            for key in (1..=5000).filter(|key| key % 3 >= round).map(|key| [key % 100, key]) {
                if !table.hit(key) {
                    table.insert(key);
                }
            }
        }
        let mut counts: Vec<_> =
            table.into_counts().map(|([_, key], count)| (key, count)).collect();
        counts.sort_unstable();
        assert_eq!(counts, (1..=5000).map(|key| (key, key % 3 + 1)).collect::<Vec<_>>());
    }
}
