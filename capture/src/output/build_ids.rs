//! The build IDs of mapped files, read when they are mapped, before a rebuild can replace them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use auxtrace_perf_data::{BuildId, CpuMode, FileId, Mmap};

/// Bounds memory on a machine that runs new programs for ever. Further files get no ID.
const MAX_FILES: usize = 20_000;

/// The room that a record has for an ID.
const MAX_ID_SIZE: usize = 20;

struct Known {
    cpu_mode: CpuMode,
    /// Empty if the file has none, or cannot be read.
    id: Box<[u8]>,
    /// Whether the file is not the one at its path here, which then may take its place.
    is_foreign: bool,
}

#[derive(Default)]
pub struct BuildIds(BTreeMap<Box<[u8]>, Known>);

impl BuildIds {
    /// Gives the ID of a file that has one and was not mapped before. `foreign` is its ID if it is
    /// not the file at its path here.
    pub fn note<'a>(
        &'a mut self,
        mmap: &Mmap<'a>,
        cpu_mode: CpuMode,
        foreign: Option<&[u8]>,
    ) -> Option<BuildId<'a>> {
        let is_file = mmap.path.starts_with(b"/") && !mmap.path.starts_with(b"//");
        let is_foreign = foreign.is_some();
        let is_known = self.0.get(mmap.path).is_some_and(|known| is_foreign || !known.is_foreign);
        if !is_file || mmap.is_data || self.0.len() >= MAX_FILES || is_known {
            return None;
        }
        let id = foreign.map(Box::from).or_else(|| read_id(mmap)).unwrap_or_default();
        self.0.insert(mmap.path.into(), Known { cpu_mode, id, is_foreign });
        self.0[mmap.path].as_record(mmap.path)
    }

    /// Moves here what an earlier file knew of `path`.
    pub fn take_from(&mut self, earlier: &mut Self, path: &[u8]) {
        self.0.extend(earlier.0.remove_entry(path));
    }

    pub fn iter(&self) -> impl Iterator<Item = BuildId<'_>> {
        self.0.iter().filter_map(|(path, known)| known.as_record(path))
    }
}

impl Known {
    fn as_record<'a>(&'a self, path: &'a [u8]) -> Option<BuildId<'a>> {
        let id = &self.id[..self.id.len().min(MAX_ID_SIZE)];
        (!id.is_empty()).then_some(BuildId { cpu_mode: self.cpu_mode, pid: -1, id, path })
    }
}

fn read_id(mmap: &Mmap<'_>) -> Option<Box<[u8]>> {
    let path = OsStr::from_bytes(mmap.path);
    match mmap.details.map(|details| details.file) {
        Some(FileId::BuildId(id)) => Some(id.into()),
        // The path names another file here: it was replaced, or is a container's.
        Some(FileId::Inode(inode)) if fs::metadata(path).ok()?.ino() != inode.number => None,
        _ => Some(auxtrace_images::BuildId::of_file(path.as_ref())?.as_bytes().into()),
    }
}
