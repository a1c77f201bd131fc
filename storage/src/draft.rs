//! Files that get their name once they are whole.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The paths of all drafts. It is locked while one is made, renamed or removed.
static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A file under a temporary name, which is removed unless it is kept.
#[derive(Debug)]
pub struct Draft {
    file: File,
    path: PathBuf,
}

impl Draft {
    /// An empty file in `folder`, with `mode` less the umask.
    pub fn new(folder: &Path, mode: u32) -> io::Result<Self> {
        let mut drafts = drafts();
        // Opened here, its errors do not carry a name that the user never gave.
        let create = |path: &Path| {
            File::options().read(true).write(true).create_new(true).mode(mode).open(path)
        };
        let (file, path) =
            tempfile::Builder::new().prefix(".auxtrace-").make_in(folder, create)?.keep()?;
        drafts.push(path.clone());
        Ok(Self { file, path })
    }

    /// The open file.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Its temporary name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Renames it to `target`, in place of any file there.
    pub fn keep_as(self, target: &Path) -> io::Result<()> {
        let mut drafts = drafts();
        fs::rename(&self.path, target)?;
        drafts.retain(|path| *path != self.path);
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        drafts().extract_if(.., |path| *path == self.path).for_each(remove);
    }
}

/// Removes every draft, for a process that is about to end without unwinding. From then on, a
/// thread that makes, keeps or drops one waits for ever.
pub fn abandon_drafts() {
    let mut drafts = drafts();
    drafts.drain(..).for_each(remove);
    std::mem::forget(drafts);
}

fn remove(path: PathBuf) {
    // Nothing more can be done about a file that will not go.
    let _ = fs::remove_file(path);
}

fn drafts() -> MutexGuard<'static, Vec<PathBuf>> {
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}
