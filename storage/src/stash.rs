//! Bytes that were made from a trace, and may be as many: the first stay in memory, and the rest go
//! to unlinked temporary files.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

const MEMORY_BYTES: usize = 48 << 20;
const SHELF_BYTES: usize = 256 << 20;

static IN_MEMORY: AtomicUsize = AtomicUsize::new(0);
static SHELF: Mutex<Option<Shelf>> = Mutex::new(None);

/// A sparse file that is being filled.
struct Shelf {
    file: Arc<File>,
    /// The part of its mapping that nobody has been given.
    free: Bytes,
    used: u64,
}

impl Shelf {
    fn new(len: usize) -> io::Result<Self> {
        let file = tempfile::tempfile()?;
        file.set_len(len as u64)?;
        let free = crate::map(&file, &std::env::temp_dir())?;
        Ok(Self { file: file.into(), free, used: 0 })
    }
}

struct Counted(Vec<u8>);

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        IN_MEMORY.fetch_sub(self.0.len(), Relaxed);
    }
}

/// Keeps `bytes`, in a mapped temporary file if the process has stashed many already. They stay in
/// memory if that file cannot be written.
pub fn stash(bytes: Vec<u8>) -> Bytes {
    let held = IN_MEMORY.fetch_add(bytes.len(), Relaxed) + bytes.len();
    let mut bytes = Counted(bytes);
    let shelved = (held > MEMORY_BYTES).then(|| shelve(&bytes.0).ok()).flatten();
    shelved.unwrap_or_else(|| {
        bytes.0.shrink_to_fit();
        Bytes::from_owner(bytes)
    })
}

fn shelve(bytes: &[u8]) -> io::Result<Bytes> {
    let mut current = SHELF.lock().unwrap_or_else(PoisonError::into_inner);
    let shelf = match current.take().filter(|shelf| shelf.free.len() >= bytes.len()) {
        Some(shelf) => current.insert(shelf),
        None => current.insert(Shelf::new(SHELF_BYTES.max(bytes.len()))?),
    };
    let (file, offset, place) = (shelf.file.clone(), shelf.used, shelf.free.split_to(bytes.len()));
    shelf.used += bytes.len() as u64;
    drop(current);
    file.write_all_at(bytes, offset)?;
    Ok(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_exceeds_the_allowance_goes_to_a_file_and_reads_back() {
        let is_mapped = |bytes: &Bytes| crate::file_at(bytes.as_ptr().addr()).is_some();
        let first = stash(vec![0; MEMORY_BYTES]);
        let later = [&b"one"[..], b"another"].map(|bytes| stash(bytes.to_vec()));
        assert_eq!(later, ["one", "another"]);
        assert!(!is_mapped(&first) && later.iter().all(is_mapped));
        drop(first);
        assert!(!is_mapped(&stash(b"room again".to_vec())));
    }
}
