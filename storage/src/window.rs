//! The few stretches of mapped files that stay resident: those that were touched last.
//!
//! Reading one byte maps its neighbours too, but none outside its page table. So stretches are
//! whole blocks of that size.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::mapping::{self, addresses};

const BLOCK: usize = 2 << 20;
const WINDOW_BYTES: usize = 8 * BLOCK;
/// Pages that were read untouched, or after they had left the window, wait for a sweep of whole files.
const LEAST_BYTES_PER_SWEEP: usize = 32 * BLOCK;
/// A sweep walks page tables, so its cost grows with the files.
const MOST_SWEEPS_PER_PASS: usize = 64;

static WINDOW: Mutex<Window> = Mutex::new(Window::new());
/// Changes whenever a stretch leaves the window.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The stretch that this thread touched last, and the generation in which it was in the window.
    static LAST: Cell<(usize, usize, usize)> = const { Cell::new((0, 0, 0)) };
}

struct Window {
    /// The oldest first.
    stretches: VecDeque<Range<usize>>,
    bytes_until_sweep: usize,
}

impl Window {
    const fn new() -> Self {
        Self { stretches: VecDeque::new(), bytes_until_sweep: LEAST_BYTES_PER_SWEEP }
    }

    /// Makes `stretch` the newest, which stays whatever its size, and returns those that leave.
    fn admit(&mut self, stretch: Range<usize>) -> Vec<Range<usize>> {
        self.stretches.retain(|old| old.start < stretch.start || old.end > stretch.end);
        let mut held = stretch.len() + self.stretches.iter().map(Range::len).sum::<usize>();
        let mut leaving = Vec::new();
        while held > WINDOW_BYTES
            && let Some(oldest) = self.stretches.pop_front()
        {
            held -= oldest.len();
            self.bytes_until_sweep = self.bytes_until_sweep.saturating_sub(oldest.len());
            leaving.push(oldest);
        }
        self.stretches.push_back(stretch);
        leaving
    }
}

/// Says that `bytes` are being read. If they are a mapped file's, their pages are given back once
/// some megabytes of others have been touched. For bytes of any length, see [`pieces`].
#[inline]
pub fn touch(bytes: &[u8]) {
    let (range, (start, end, generation)) = (addresses(bytes), LAST.get());
    let is_held =
        start <= range.start && range.end <= end && generation == GENERATION.load(Relaxed);
    if !is_held && !bytes.is_empty() {
        enter(range);
    }
}

/// `bytes` in order, as pieces that are each touched when their turn comes.
pub fn pieces(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.chunks(BLOCK).inspect(|piece| touch(piece))
}

#[cold]
fn enter(range: Range<usize>) {
    mapping::mark_streamed(range.start);
    let stretch = range.start / BLOCK * BLOCK..range.end.next_multiple_of(BLOCK);
    let mut window = WINDOW.lock().unwrap_or_else(PoisonError::into_inner);
    let leaving = window.admit(stretch.clone());
    let step = usize::from(!leaving.is_empty());
    LAST.set((stretch.start, stretch.end, GENERATION.fetch_add(step, Relaxed) + step));
    if window.bytes_until_sweep == 0 {
        let size = mapping::release_streamed();
        window.bytes_until_sweep = LEAST_BYTES_PER_SWEEP.max(size / MOST_SWEEPS_PER_PASS);
    } else {
        drop(window);
        leaving.iter().for_each(mapping::release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stretch_that_was_touched_longest_ago_leaves() {
        let block = |number: usize| number * BLOCK..(number + 1) * BLOCK;
        let mut window = Window::new();
        for number in [0, 1, 2, 3, 4, 5, 6, 7, 0] {
            assert_eq!(window.admit(block(number)), []);
        }
        assert_eq!(window.admit(block(8)), [block(1)]);
        let long = 20 * BLOCK..40 * BLOCK;
        assert_eq!(window.admit(long.clone()), [2, 3, 4, 5, 6, 7, 0, 8].map(block));
        assert_eq!(window.admit(block(0)), [long]);
    }

    #[test]
    fn memory_that_is_no_files_keeps_its_contents() {
        let heap = vec![7; LEAST_BYTES_PER_SWEEP + 2 * WINDOW_BYTES];
        pieces(&heap).for_each(drop);
        assert!(heap.iter().step_by(4096).all(|&byte| byte == 7));
    }
}
