//! Inputs that are files.

use std::fs;
use std::path::PathBuf;

use auxtrace_decode::{OpenOptions, Trace};
use tempfile::TempDir;

use crate::{accepted, pieces};

/// The code that the seeds ran.
const PROGRAMS: [(&str, &[u8]); 3] = [
    ("demo", include_bytes!("../../testdata/demo/demo")),
    ("demo-arm64", include_bytes!("../../testdata/demo/demo-arm64")),
    ("threads", include_bytes!("../../testdata/threads/threads")),
];

/// Pieces that each have a line with a name, and then contents.
pub fn files(input: &[u8]) -> impl Iterator<Item = (&str, &[u8])> {
    pieces(input).filter_map(|piece| {
        let end = memchr::memchr(b'\n', piece)?;
        Some((str::from_utf8(&piece[..end]).ok()?, &piece[end + 1..]))
    })
}

/// A temporary folder.
pub struct Folder(TempDir);

impl Default for Folder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Folder {
    pub fn with_programs() -> Self {
        let folder = Self::default();
        for (name, bytes) in PROGRAMS {
            folder.write(name, bytes);
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Skips a name that would lead out of the folder, or that no file can have.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        if name.split('/').all(|part| !matches!(part, "" | "." | "..")) && name.len() < 200 {
            let path = self.path(name);
            if name.contains('/') {
                fs::create_dir_all(path.parent().unwrap()).ok();
            }
            fs::write(path, bytes).ok();
        }
    }

    /// The options have no caches and no servers.
    pub fn open(&self, name: &str) -> Option<Trace> {
        accepted(Trace::open([self.path(name)], &OpenOptions::default()))
    }
}
