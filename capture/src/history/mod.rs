//! `--history`: an overwrite ring of our own, which needs no locked memory.
//!
//! ```text
//!     head - capacity                                        head
//!     ──────┼╌╌ cut ╌╌┬─ entry ─┬ size ┬─── entry ───┬ size ┼──►  positions, which never wrap
//!                     ◄────────────────┴◄───────────────────┘
//! ```
//!
//! Each entry ends with eight bytes that give its size, themselves included. So the oldest whole
//! entry is found by walking back from the head.

#[cfg(test)]
mod tests;

use std::io;

use crate::buffer::Memory;
use crate::entry::{self, Entry, HEADER_SIZE, TRACE_HEADER_SIZE};
use crate::ring;
use crate::source::{Piece, Wrapped};

const TRAILER_SIZE: usize = 8;

/// Room for two of the largest records.
const MIN_CAPACITY: usize = 128 << 10;

/// Trace is stored in parts of at most this share of the ring, so that little goes at a time.
const PARTS: usize = 16;

/// What is left of a piece of CoreSight trace must start with a frame.
const FRAME_SIZE: usize = 16;

/// Why the walk back could not go on. The entries after the damage are whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Corruption {
    /// A size is not a multiple of eight.
    #[error("the history is corrupt at byte {end}: a record's size, {size}, is unaligned")]
    UnalignedSize {
        /// Where the record ends.
        end: u64,
        /// The size found there.
        size: u64,
    },
    /// A size is zero, away from the start.
    #[error("the history is corrupt at byte {end}: a record's size is zero")]
    ZeroSize {
        /// Where the record ends.
        end: u64,
    },
    /// A record would start before the first byte ever written.
    #[error("the history is corrupt at byte {end}: a record's size, {size}, exceeds the head")]
    SizeBeyondHead {
        /// Where the record ends.
        end: u64,
        /// The size found there.
        size: u64,
    },
    /// A record's two sizes differ.
    #[error(
        "the history is corrupt at byte {end}: a record's size, {size}, differs from its \
         header's, {header_size}"
    )]
    SizeMismatch {
        /// Where the record ends.
        end: u64,
        /// The size found there.
        size: u64,
        /// What the header implies.
        header_size: u64,
    },
}

/// Keeps the newest entries that fit. Its memory is touched only as it fills.
pub struct History {
    memory: Memory,
    head: u64,
    /// The start of the oldest entry that has not been given up.
    tail: u64,
    scratch: Vec<u8>,
}

impl History {
    /// A ring of `size` bytes, raised to at least 128 KiB.
    pub fn new(size: usize) -> io::Result<Self> {
        let memory = Memory::new(size.max(MIN_CAPACITY) & !7)?;
        Ok(Self { memory, head: 0, tail: 0, scratch: Vec::new() })
    }

    /// Adds an entry. Each that this overwrites is first shown to `expired`, oldest first,
    /// so that the caller can keep the mappings and names that the rest depends on.
    pub fn push(&mut self, entry: Entry<'_>, mut expired: impl FnMut(Entry<'_>)) {
        match entry {
            Entry::Record(record) => self.append(record, [&[], &[]], &mut expired),
            Entry::Trace(piece, bytes) => {
                let most = self.memory.capacity() / PARTS / FRAME_SIZE * FRAME_SIZE;
                for start in (0..ring::len(bytes)).step_by(most) {
                    let part = entry::slice(bytes, start, most);
                    let piece = Piece { offset: piece.offset + start as u64, ..piece };
                    self.append(&entry::trace_header(piece, ring::len(part)), part, &mut expired);
                }
            }
        }
    }

    /// Gives `save` every whole entry, oldest first, and empties the ring. If the ring is corrupt,
    /// that is those newer than the damage, and the damage is returned.
    ///
    /// The parts of a piece of trace are joined again: perf decodes a CoreSight AUX record only if
    /// one AUXTRACE record holds all of its bytes.
    pub fn drain<E>(
        &mut self,
        mut save: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<Option<Corruption>, E> {
        let (mut position, corruption) = self.walk_back();
        let (mut first, mut joined) = (None::<Piece>, Vec::new());
        while position < self.head {
            let bytes = self.memory.read(position, (self.head - position) as usize);
            position += span(bytes);
            let entry = Entry::read(bytes, &mut self.scratch);
            let goes_on = |first: &Piece| {
                let next = Piece { offset: first.offset + joined.len() as u64, ..*first };
                matches!(entry, Entry::Trace(piece, _) if piece == next)
            };
            if let Some(piece) = first.take_if(|first| !goes_on(first)) {
                save(Entry::Trace(piece, [&joined, &[]]))?;
                joined.clear();
            }
            match entry {
                Entry::Record(_) => save(entry)?,
                Entry::Trace(piece, [part, wrapped]) => {
                    first.get_or_insert(piece);
                    joined.extend_from_slice(part);
                    joined.extend_from_slice(wrapped);
                }
            }
        }
        if let Some(piece) = first {
            save(Entry::Trace(piece, [&joined, &[]]))?;
        }
        (self.head, self.tail) = (0, 0);
        Ok(corruption)
    }

    fn append(&mut self, header: &[u8], payload: Wrapped<'_>, expired: &mut impl FnMut(Entry<'_>)) {
        let len = header.len() + ring::len(payload);
        let size = (len.next_multiple_of(8) + TRAILER_SIZE) as u64;
        while self.head + size - self.tail > self.memory.capacity() as u64 {
            let oldest = self.memory.read(self.tail, (self.head - self.tail) as usize);
            expired(Entry::read(oldest, &mut self.scratch));
            self.tail = self.tail.saturating_add(span(oldest)).min(self.head);
        }
        for part in [header, payload[0], payload[1], entry::padding(len), &size.to_le_bytes()] {
            self.memory.write(self.head, part);
            self.head += part.len() as u64;
        }
    }

    /// Where the oldest whole entry starts.
    fn walk_back(&self) -> (u64, Option<Corruption>) {
        let mut start = self.head;
        loop {
            match self.entry_before(start) {
                Ok(Some(previous)) => start = previous,
                Ok(None) => return (start, None),
                Err(corruption) => return (start, Some(corruption)),
            }
        }
    }

    /// The start of the entry that ends at `end`, unless some of it is overwritten.
    fn entry_before(&self, end: u64) -> Result<Option<u64>, Corruption> {
        let oldest_byte = self.head.saturating_sub(self.memory.capacity() as u64);
        if end < oldest_byte + (HEADER_SIZE + TRAILER_SIZE) as u64 {
            return Ok(None);
        }
        let size = entry::field(self.memory.read(end - TRAILER_SIZE as u64, TRAILER_SIZE), 0);
        if !size.is_multiple_of(8) {
            return Err(Corruption::UnalignedSize { end, size });
        }
        if size == 0 {
            return Err(Corruption::ZeroSize { end });
        }
        let start = end.checked_sub(size).ok_or(Corruption::SizeBeyondHead { end, size })?;
        if start < oldest_byte && end <= self.tail {
            return Ok(None);
        }
        // If a size leads out of the ring from an entry that never expired, no header agrees.
        let header_size =
            if start < oldest_byte { 0 } else { span(self.memory.read(start, TRACE_HEADER_SIZE)) };
        if header_size != size || size == TRAILER_SIZE as u64 {
            return Err(Corruption::SizeMismatch { end, size, header_size });
        }
        Ok(Some(start))
    }
}

/// The size that should end the entry which `bytes` starts with.
fn span(bytes: Wrapped<'_>) -> u64 {
    (entry::stored_size(bytes) as u64).saturating_add(TRAILER_SIZE as u64)
}
