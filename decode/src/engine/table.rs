//! The tables that lead from a node and a few branch outcomes to a path.
//!
//! Following paths is a chain of dependent loads, so it is as fast as the tables are small and the
//! paths are long. Most nodes see few different outcomes. Their tables are **narrow**: one cache line,
//! with room for a few paths. One that outgrows its line becomes **wide**, with a slot for each key.
//! One that proves hot gets longer keys, which elsewhere would only multiply the paths to be built.
//!
//! A **key** is the next few symbols, oldest first, then a 1, then zeros to fill it.

use std::ops::Range;

use super::graph::{NONE, PathEnd, PathEntry};

const KEY_SYMBOLS: u32 = 4;
const HOT_KEY_SYMBOLS: u32 = 8;
/// How often a table is sampled before it counts as hot. About one lookup in fifty is.
const HOT_SAMPLES: u8 = 100;

const WAYS: usize = 5;

/// The key for the first `symbols` of a [`Symbols::window`](super::spend::Symbols::window).
#[inline]
fn key_of(window: u64, symbols: u32) -> usize {
    (window >> (63 - symbols)) as usize | usize::from(window << (symbols + 1) != 0)
}

/// A path, with what the next lookup needs of it. That then waits for one load, not two.
///
/// From the top: the path, the next table, whether it leaves calls open, its end, and the symbols used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot(u64);

impl Slot {
    pub const EMPTY: Self = Self(0);
    const PUSHES: u64 = 1 << 9;
    const TABLE_BITS: u32 = 26;

    pub fn new(path: u32, entry: &PathEntry, next_table: u32) -> Self {
        let pushes = if entry.pushed > 0 { Self::PUSHES } else { 0 };
        let links = (u64::from(path) << Self::TABLE_BITS | u64::from(next_table)) << 10;
        Self(links | pushes | (entry.end as u64) << 6 | u64::from(entry.used))
    }

    #[inline]
    pub fn path(self) -> u32 {
        (self.0 >> (Self::TABLE_BITS + 10)) as u32
    }

    #[inline]
    pub fn next_table(self) -> u32 {
        (self.0 >> 10) as u32 & ((1 << Self::TABLE_BITS) - 1)
    }

    #[inline]
    pub fn used(self) -> u32 {
        self.0 as u32 & 63
    }

    #[inline]
    pub fn ends(self, end: PathEnd) -> bool {
        self.0 & 7 << 6 == (end as u64) << 6
    }

    #[inline]
    pub fn pushes(self) -> bool {
        self.0 & Self::PUSHES != 0
    }
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line {
    /// Four bits for each key: 0, or one more than the way that holds its slot.
    index: [u64; 2],
    ways: [Slot; WAYS],
    /// Where its wide slots start; 0 while it is narrow.
    wide: u32,
    symbols: u8,
    samples: u8,
}

impl Line {
    const EMPTY: Self = Self {
        index: [0; _],
        ways: [Slot::EMPTY; _],
        wide: 0,
        symbols: KEY_SYMBOLS as u8,
        samples: 0,
    };

    #[inline]
    fn narrow(&self, key: usize) -> Option<Slot> {
        let way = (self.index[key / 16 % 2] >> (key % 16 * 4)) as usize & 15;
        self.ways.get(way.wrapping_sub(1)).copied()
    }
}

/// Table `NONE` has no paths.
pub(crate) struct Tables {
    lines: Vec<Line>,
    nodes: Vec<u32>,
    wide: Vec<Slot>,
}

impl Tables {
    pub fn new() -> Self {
        Self { lines: vec![Line::EMPTY], nodes: vec![NONE], wide: vec![Slot::EMPTY] }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.lines) + size_of_val(&*self.nodes) + size_of_val(&*self.wide)
    }

    pub fn add(&mut self, node: u32) -> u32 {
        self.lines.push(Line::EMPTY);
        self.nodes.push(node);
        self.lines.len() as u32 - 1
    }

    #[inline]
    pub fn node(&self, table: u32) -> u32 {
        self.nodes[table as usize]
    }

    /// How many symbols its keys hold.
    pub fn symbols(&self, table: u32) -> u32 {
        self.lines[table as usize].symbols.into()
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        View { lines: &self.lines, wide: &self.wide }
    }

    /// Notes that `table` was in use when flow was looked at.
    #[inline]
    pub fn sample(&mut self, table: u32) {
        let line = &mut self.lines[table as usize];
        line.samples = line.samples.saturating_add(1);
        if line.samples == HOT_SAMPLES && table != NONE {
            (line.wide, line.symbols) = (self.wide.len() as u32, HOT_KEY_SYMBOLS as u8);
            self.wide.resize(self.wide.len() + (2 << HOT_KEY_SYMBOLS), Slot::EMPTY);
        }
    }

    /// Enters the path for `window`, which has none yet.
    pub fn set(&mut self, table: u32, window: u64, slot: Slot) {
        let line = &mut self.lines[table as usize];
        let keys = keys_of(window, line.symbols.into(), slot);
        if line.wide == 0 {
            if let Some(way) = line.ways.iter().position(|&way| way == Slot::EMPTY) {
                line.ways[way] = slot;
                for key in keys {
                    let (word, shift) = (&mut line.index[key / 16], key % 16 * 4);
                    *word = *word & !(15 << shift) | (way as u64 + 1) << shift;
                }
                return;
            }
            line.wide = self.wide.len() as u32;
            let slots = (0..2 << KEY_SYMBOLS).map(|key| line.narrow(key).unwrap_or(Slot::EMPTY));
            self.wide.extend(slots);
        }
        self.wide[line.wide as usize..][keys].fill(slot);
    }
}

/// The keys that lead to `slot`, if `window` does. After a return, any symbols may follow.
fn keys_of(window: u64, symbols: u32, slot: Slot) -> Range<usize> {
    let key = key_of(window, symbols);
    if !slot.ends(PathEnd::Return) {
        return key..key + 1;
    }
    let span = 2 << (symbols - slot.used());
    let first = key & !(span - 1);
    first + 1..first + span
}

/// The tables, as a loop keeps them in registers.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    lines: &'a [Line],
    wide: &'a [Slot],
}

impl View<'_> {
    /// Starts to load a table that will soon be needed.
    #[inline]
    pub fn prefetch(self, table: u32) {
        crate::prefetch::prefetch(self.lines.as_ptr().wrapping_add(table as usize));
    }

    #[inline]
    pub fn get(self, table: u32, window: u64) -> Option<Slot> {
        let line = &self.lines[table as usize];
        if line.wide == 0 {
            line.narrow(key_of(window, KEY_SYMBOLS))
        } else {
            let slot = self.wide[line.wide as usize + key_of(window, line.symbols.into())];
            (slot != Slot::EMPTY).then_some(slot)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_table_keeps_its_paths_as_it_widens_and_forgets_them_when_its_keys_grow(
            keys in prop::collection::vec(1..2_u64 << KEY_SYMBOLS, 0..20),
        ) {
            let (mut tables, mut expected) = (Tables::new(), HashMap::new());
            let (table, other) = (tables.add(7), tables.add(8));
            let window = |key: u64| key << (63 - KEY_SYMBOLS);
            for (key, path) in keys.into_iter().zip(1..) {
                expected.entry(key).or_insert_with(|| {
                    tables.set(table, window(key), Slot::new(path, &PathEntry::default(), other));
                    path
                });
            }
            for key in 1..2 << KEY_SYMBOLS {
                let found = tables.view().get(table, window(key)).map(Slot::path);
                prop_assert_eq!(found, expected.get(&key).copied());
                prop_assert!(tables.view().get(other, window(key)).is_none());
            }
            (0..HOT_SAMPLES).for_each(|_| tables.sample(table));
            prop_assert_eq!(tables.symbols(table), HOT_KEY_SYMBOLS);
            prop_assert!(expected.keys().all(|&key| tables.view().get(table, window(key)).is_none()));
        }
    }
}
