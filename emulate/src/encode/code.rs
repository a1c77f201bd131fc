//! The code that a reader of the recording will find in a process. What differs must be saved.
//!
//! Files are read, not mapped: the program may shorten one, and `SIGBUS` would end the recording.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use crate::step::Mapping;

const PAGE_SIZE: u64 = 4096;

type Page = [Option<u8>; PAGE_SIZE as usize];

#[derive(Clone, Default)]
pub(super) struct KnownCode {
    /// Oldest first.
    files: Vec<MappedFile>,
    /// What was saved, by page number. It hides the files.
    saved: BTreeMap<u64, Arc<Page>>,
}

#[derive(Clone)]
struct MappedFile {
    addresses: Range<u64>,
    offset: u64,
    path: Arc<Path>,
}

impl KnownCode {
    pub fn map(&mut self, mapping: Mapping<'_>) {
        let (start, end) = (mapping.address, mapping.address.saturating_add(mapping.length));
        self.files.retain(|old| old.addresses.start < start || old.addresses.end > end);
        self.files.push(MappedFile {
            addresses: start..end,
            offset: mapping.offset,
            path: mapping.path.into(),
        });
        let pages = start / PAGE_SIZE..end.div_ceil(PAGE_SIZE);
        self.saved.retain(|page, _| !pages.contains(page));
    }

    pub fn has(&self, address: u64, bytes: &[u8]) -> bool {
        self.known(address, bytes.len()).zip(bytes).all(|(known, &byte)| known == Some(byte))
    }

    /// Says whether this replaces other code.
    pub fn save(&mut self, address: u64, bytes: &[u8]) -> bool {
        let differs = |(old, new): (Option<u8>, &u8)| old.is_some_and(|old| old != *new);
        let replaces = self.known(address, bytes.len()).zip(bytes).any(differs);
        for (address, &byte) in (address..).zip(bytes) {
            let page = self.saved.entry(address / PAGE_SIZE);
            let page = page.or_insert_with(|| Arc::new([None; _]));
            Arc::make_mut(page)[(address % PAGE_SIZE) as usize] = Some(byte);
        }
        replaces
    }

    fn known(&self, start: u64, len: usize) -> impl Iterator<Item = Option<u8>> {
        (start..).zip(self.in_files(start, len)).map(|(address, in_file)| {
            let page = self.saved.get(&(address / PAGE_SIZE));
            page.and_then(|page| page[(address % PAGE_SIZE) as usize]).or(in_file)
        })
    }

    /// Mappings are whole pages, so each page comes from one.
    fn in_files(&self, start: u64, len: usize) -> Vec<Option<u8>> {
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            let address = start + bytes.len() as u64;
            let end = len.min(bytes.len() + (PAGE_SIZE - address % PAGE_SIZE) as usize);
            let file = self.files.iter().rfind(|file| file.addresses.contains(&address));
            let part = file.and_then(|file| file.read(address, end - bytes.len()));
            bytes.extend(part.into_iter().flatten().map(Some));
            bytes.resize(end, None);
        }
        bytes
    }
}

impl MappedFile {
    /// Up to `len` bytes. The file is not kept open, since processes may map thousands.
    fn read(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::options().read(true).custom_flags(flags).open(&self.path).ok()?;
        let mut bytes = vec![0; len];
        let offset = self.offset.checked_add(address - self.addresses.start)?;
        let len = file.read_at(&mut bytes, offset).ok()?;
        bytes.truncate(len);
        Some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_a_file_has_lost_must_be_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().write_all_at(b"across", 2 * PAGE_SIZE - 3).unwrap();
        let (mut code, at) = (KnownCode::default(), 0x1_1000 - 3);
        code.map(Mapping { address: 0x1_0000, length: 0x2000, offset: 0x1000, path: file.path() });
        assert!(code.has(at, b"across") && !code.has(at, b"acrosS"));

        file.as_file().set_len(0).unwrap();
        assert!(!code.has(at, b"across"));
        assert!(!code.save(at, b"across") && code.has(at, b"across"));
        assert!(code.save(at + 1, b"b") && code.has(at, b"abross"));
    }
}
