//! The return addresses that compressed returns go to.

use super::graph::{MAX_PUSHES, NONE, PathEntry};

/// Hardware remembers 64 calls. Remembering more changes nothing, since it compresses no return
/// whose call it forgot, and lets us drop old entries in bulk instead of one by one.
const CAPACITY: usize = 512;
const KEPT: usize = 128;

#[derive(Clone)]
pub(crate) struct ReturnStack {
    /// Below `CAPACITY` between calls.
    depth: usize,
    entries: [u64; CAPACITY + MAX_PUSHES],
    /// The table at each address, where it is known. That spares a return its lookup.
    tables: [u32; CAPACITY + MAX_PUSHES],
    /// The address space and mode in which the tables hold.
    tag: u32,
}

impl ReturnStack {
    pub fn new() -> Self {
        Self { depth: 0, entries: [0; _], tables: [NONE; _], tag: 0 }
    }

    pub fn clear(&mut self) {
        self.depth = 0;
    }

    #[inline]
    pub fn pop(&mut self) -> Option<u64> {
        self.depth = self.depth.checked_sub(1)?;
        Some(self.entries[self.depth % CAPACITY])
    }

    /// The table at the address that was popped last, or `NONE`.
    #[inline]
    pub fn popped_table(&self) -> u32 {
        self.tables[self.depth % CAPACITY]
    }

    /// Forgets the tables, unless they were found under `tag`.
    #[inline]
    pub fn keep_tables_of(&mut self, tag: u32) {
        if std::mem::replace(&mut self.tag, tag) != tag {
            self.tables[..self.depth].fill(NONE);
        }
    }

    pub fn top(&self) -> Option<u64> {
        Some(self.entries[self.depth.checked_sub(1)?])
    }

    pub fn push(&mut self, address: u64) {
        (self.entries[self.depth], self.tables[self.depth]) = (address, NONE);
        self.grow(1);
    }

    /// Pushes what a path from `start` leaves open. It writes every slot, so as not to loop.
    #[inline]
    pub fn push_path(&mut self, start: u64, path: &PathEntry, last_table: u32) {
        let slots = &mut self.entries[self.depth % CAPACITY..][..MAX_PUSHES];
        for (slot, &by) in slots.iter_mut().zip(&path.pushes) {
            *slot = start.wrapping_add_signed(by.into());
        }
        let tables = &mut self.tables[self.depth % CAPACITY..][..MAX_PUSHES];
        tables.fill(NONE);
        tables[usize::from(path.pushed).wrapping_sub(1) % MAX_PUSHES] = last_table;
        self.grow(path.pushed.into());
    }

    #[inline]
    fn grow(&mut self, by: usize) {
        self.depth += by;
        if self.depth >= CAPACITY {
            self.drop_oldest();
        }
    }

    #[cold]
    fn drop_oldest(&mut self) {
        self.entries.copy_within(self.depth - KEPT..self.depth, 0);
        self.tables.copy_within(self.depth - KEPT..self.depth, 0);
        self.depth = KEPT;
    }
}
