//! An allocator for the large tables that decoding grows and then reads at random.
//!
//! Each gets a mapping of its own, which grows without being copied and asks for huge pages. The C
//! library does neither for tables that are aligned to cache lines.

#![expect(unsafe_code, reason = "an allocator has no safe form")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const HUGE_PAGE: usize = 2 << 20;
const SMALLEST_PAGE: usize = 4 << 10;
const LARGE: usize = 512 << 10;
/// A smaller block would waste most of its huge pages, which many threads' blocks cannot afford.
const FILLS_HUGE_PAGES: usize = 2 * HUGE_PAGE;

/// How many more of the smaller blocks may have huge pages all the same.
static FAVOURS: AtomicUsize = AtomicUsize::new(24);

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// The length of a block's own mapping, if it has one.
#[inline]
fn mapped_len(size: usize, layout: Layout) -> Option<usize> {
    (size >= LARGE && layout.align() <= SMALLEST_PAGE).then(|| size.next_multiple_of(HUGE_PAGE))
}

fn checked(address: *mut libc::c_void) -> *mut u8 {
    if address == libc::MAP_FAILED { ptr::null_mut() } else { address.cast() }
}

fn map(len: usize) -> *mut u8 {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses the address, so no memory in use is touched.
    checked(unsafe { libc::mmap(ptr::null_mut(), len, access, kind, -1, 0) })
}

// SAFETY: `mapped_len` depends on a block's layout alone, so each block goes back to where it came
// from. Mappings are aligned to pages, which suffices for the layouts that get one, and start as zeros.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        mapped_len(layout.size(), layout).map_or_else(|| unsafe { System.alloc(layout) }, map)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same.
        mapped_len(layout.size(), layout)
            .map_or_else(|| unsafe { System.alloc_zeroed(layout) }, map)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match mapped_len(layout.size(), layout) {
            // SAFETY: the block is a mapping of this length, and the caller is done with it.
            Some(len) => _ = unsafe { libc::munmap(block.cast(), len) },
            // SAFETY: the block came from `System`, with this layout.
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let (old, new) = (mapped_len(layout.size(), layout), mapped_len(size, layout));
        let moved = match (old, new) {
            // SAFETY: the block came from `System`, with this layout.
            (None, None) => return unsafe { System.realloc(block, layout, size) },
            (Some(old), Some(new)) => {
                // SAFETY: the block is a mapping of the old length, and the caller lets it move.
                checked(unsafe { libc::mremap(block.cast(), old, new, libc::MREMAP_MAYMOVE) })
            }
            // SAFETY: the caller promises that the size is valid for this alignment. The two blocks
            // are apart, and each has at least the bytes that are copied.
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !moved.is_null() {
                    advise(moved, new.filter(|_| size >= FILLS_HUGE_PAGES || take_favour()));
                    ptr::copy_nonoverlapping(block, moved, size.min(layout.size()));
                    self.dealloc(block, layout);
                }
                return moved;
            },
        };
        advise(moved, new.filter(|_| size >= FILLS_HUGE_PAGES));
        moved
    }
}

fn take_favour() -> bool {
    FAVOURS.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
}

/// Only blocks that grow get huge pages, since they are filled from the start. Others may be sparse.
fn advise(block: *mut u8, len: Option<usize>) {
    if let Some(len) = len.filter(|_| !block.is_null()) {
        // SAFETY: this advice changes no contents.
        unsafe { libc::madvise(block.cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contents_survive_each_kind_of_move() {
        let mut table: Vec<u32> = Vec::new();
        for len in [100, LARGE / 4, LARGE, 3 * HUGE_PAGE, LARGE / 4, 100, 10] {
            let kept = table.len().min(len);
            table.truncate(len);
            table.extend(kept as u32..len as u32);
            table.shrink_to_fit();
            assert!(table.iter().copied().eq(0..len as u32), "{len}");
        }
        assert!(vec![0_u8; LARGE].iter().all(|&byte| byte == 0));
    }
}
