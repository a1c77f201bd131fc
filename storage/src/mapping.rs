//! Read-only mappings of files, and the list of all that exist.

#![expect(unsafe_code, reason = "mapping a file and dropping its pages have no safe form")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use bytes::Bytes;
use memmap2::{Advice, Mmap, UncheckedAdvice};

/// By the address of their first byte.
static MAPPINGS: RwLock<BTreeMap<usize, Arc<Mapping>>> = RwLock::new(BTreeMap::new());
/// The device and inode of each file with a name that was ever mapped.
static FILES: Mutex<BTreeSet<(u64, u64)>> = Mutex::new(BTreeSet::new());

struct Mapping {
    map: Mmap,
    name: PathBuf,
    /// Whether it is read through the window. Code is not, and keeps its pages.
    is_streamed: AtomicBool,
}

impl Mapping {
    fn addresses(&self) -> Range<usize> {
        addresses(&self.map)
    }

    /// Gives back the pages at those of `range` that are its own.
    fn release(&self, range: &Range<usize>) {
        let own = self.addresses();
        let part = range.start.max(own.start)..range.end.min(own.end);
        // SAFETY: the range lies in a shared, read-only mapping of a file, so whoever reads these
        // pages again gets the same bytes. Failure only leaves them resident.
        let _ = unsafe {
            let advice = UncheckedAdvice::DontNeed;
            self.map.unchecked_advise_range(advice, part.start - own.start, part.len())
        };
    }
}

/// Keeps a mapping in the list for as long as its bytes are in use.
struct Listed(Arc<Mapping>);

impl AsRef<[u8]> for Listed {
    fn as_ref(&self) -> &[u8] {
        &self.0.map
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        MAPPINGS.write().unwrap_or_else(PoisonError::into_inner).remove(&self.0.addresses().start);
    }
}

/// Maps all of `file`, which [`file_at`] will call `name`.
///
/// The file may grow. If it is shortened, reading what it has lost raises `SIGBUS`.
pub fn map(file: &File, name: &Path) -> io::Result<Bytes> {
    // SAFETY: the mapping is read-only, and lives as long as any slice of it. Like a dynamic loader,
    // we rely on others appending to a file or replacing it, rather than rewriting it in use.
    let map = unsafe { Mmap::map(file) }?;
    if let Some(named) = file.metadata().ok().filter(|it| it.nlink() > 0) {
        FILES.lock().unwrap_or_else(PoisonError::into_inner).insert((named.dev(), named.ino()));
    }
    let mapping = Arc::new(Mapping { map, name: name.to_owned(), is_streamed: false.into() });
    let mut all = MAPPINGS.write().unwrap_or_else(PoisonError::into_inner);
    all.insert(mapping.addresses().start, Arc::clone(&mapping));
    drop(all);
    Ok(Bytes::from_owner(Listed(mapping)))
}

/// Whether this process has mapped `file`, which no output should then replace.
pub fn was_mapped(file: &Metadata) -> bool {
    FILES.lock().unwrap_or_else(PoisonError::into_inner).contains(&(file.dev(), file.ino()))
}

/// The name of the file that is mapped at `address`, to explain a `SIGBUS`.
pub fn file_at(address: usize) -> Option<PathBuf> {
    let range = address..address.saturating_add(1);
    overlapping(&mappings(), &range).next().map(|mapping| mapping.name.clone())
}

/// Has just `bytes` read from the disk. Otherwise touching them would read megabytes around them too.
pub fn fetch(bytes: &[u8]) {
    let range = addresses(bytes);
    for mapping in overlapping(&mappings(), &range) {
        let offset = range.start.saturating_sub(mapping.addresses().start);
        // It is only a hint.
        let _ = mapping.map.advise_range(Advice::WillNeed, offset, bytes.len());
    }
}

/// Where `bytes` lie in memory.
#[inline]
pub fn addresses(bytes: &[u8]) -> Range<usize> {
    let Range { start, end } = bytes.as_ptr_range();
    start.addr()..end.addr()
}

/// Gives back the pages of files in `range`. Other memory there is left alone.
pub(crate) fn release(range: &Range<usize>) {
    for mapping in overlapping(&mappings(), range) {
        mapping.release(range);
    }
}

/// Notes that the file that holds `address`, if any, is read through the window.
pub(crate) fn mark_streamed(address: usize) {
    overlapping(&mappings(), &(address..address + 1))
        .for_each(|mapping| mapping.is_streamed.store(true, Relaxed));
}

/// Gives back every page of the files that are read through the window, and returns their size.
pub(crate) fn release_streamed() -> usize {
    let all = mappings();
    let mut size = 0;
    for mapping in all.values().filter(|mapping| mapping.is_streamed.load(Relaxed)) {
        mapping.release(&mapping.addresses());
        size += mapping.map.len();
    }
    size
}

fn mappings() -> RwLockReadGuard<'static, BTreeMap<usize, Arc<Mapping>>> {
    MAPPINGS.read().unwrap_or_else(PoisonError::into_inner)
}

fn overlapping<'a>(
    all: &'a BTreeMap<usize, Arc<Mapping>>,
    range: &Range<usize>,
) -> impl Iterator<Item = &'a Mapping> {
    let earlier = all.range(..range.end).rev().map(|(_, mapping)| &**mapping);
    earlier.take_while(|mapping| mapping.addresses().end > range.start)
}
