//! Places that hold files by their build IDs.

mod debuginfod;
mod perf_archive;

use std::collections::BTreeSet;
use std::env;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use self::debuginfod::Debuginfod;
use self::perf_archive::PerfArchive;
use crate::contents::Contents;
use crate::missing::Printable;
use crate::{BuildId, Cause, Place};

/// Caches, archives and servers in which files are looked up by build ID. The default has none.
///
/// None is touched until a file is needed that no nearer place has.
#[derive(Clone, Debug, Default)]
pub struct Stores {
    caches: Vec<PathBuf>,
    archives: Vec<Arc<PerfArchive>>,
    servers: Option<Arc<Debuginfod>>,
    notices: Notices,
}

/// What a search met and went past: a silent server, a damaged or mismatched debug file.
/// Clones share one list.
#[derive(Clone, Debug, Default)]
pub struct Notices(Arc<Mutex<BTreeSet<String>>>);

impl Notices {
    /// Removes those so far: printable lines, in an order that does not depend on threads.
    pub fn take(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn add(&self, notice: impl Display) {
        let line = Printable(&notice.to_string()).to_string();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(line);
    }
}

/// What is wanted of the files that share a build ID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Code,
    Debug,
}

impl Part {
    /// The names of the files in an entry of perf's cache.
    fn cached_as(self) -> &'static [&'static str] {
        match self {
            Self::Code => &["elf", "vdso"],
            // What was cached may be the unstripped build.
            Self::Debug => &["debug", "elf"],
        }
    }
}

impl Stores {
    /// perf's cache, which is `cache`, or else `PERF_BUILDID_DIR` or `~/.debug`, and the servers
    /// that `DEBUGINFOD_URLS` names.
    pub fn from_environment(cache: Option<PathBuf>) -> Self {
        let usual = || Some(path_variable("HOME")?.join(".debug"));
        let cache = cache.or_else(|| path_variable("PERF_BUILDID_DIR")).or_else(usual);
        let servers = Debuginfod::from_environment().map(Arc::new);
        Self { caches: cache.into_iter().collect(), servers, ..Self::default() }
    }

    /// Adds a folder that is laid out as perf's `~/.debug`.
    pub fn add_cache(&mut self, folder: PathBuf) {
        self.caches.push(folder);
    }

    /// Adds a `.tar.bz2` file that `perf archive` wrote.
    pub fn add_perf_archive(&mut self, file: PathBuf) {
        if self.archives.iter().all(|archive| archive.path != file) {
            self.archives.push(Arc::new(PerfArchive::new(file)));
        }
    }

    /// What searches with these stores, or clones of them, have gone past.
    pub fn notices(&self) -> &Notices {
        &self.notices
    }

    /// Each store's answer, nearest first. A store is asked only when the iterator reaches it.
    pub(crate) fn find<'a>(
        &'a self,
        id: &'a BuildId,
        part: Part,
    ) -> impl Iterator<Item = Result<Contents, Cause>> + 'a {
        let cached = self.caches.iter().flat_map(move |cache| cached_files(cache, id, part));
        let cached =
            cached.map(|path| Ok(Contents::open(&path, Some(id))?.at(Place::BuildIdCache)));
        let archived = self.archives.iter().flat_map(move |it| it.find(id, part, &self.notices));
        let served = self.servers.iter().filter_map(move |it| it.find(id, part, &self.notices));
        cached.chain(archived).chain(served.map(Ok))
    }
}

/// `root/.build-id/ab/cdef…`, where both perf and distributions file things.
pub(crate) fn build_id_path(root: &Path, hex: &str) -> PathBuf {
    let (folder, name) = hex.split_at(2);
    root.join(".build-id").join(folder).join(name)
}

fn cached_files(cache: &Path, id: &BuildId, part: Part) -> Vec<PathBuf> {
    let mut entries = id.spellings().map(|hex| build_id_path(cache, &hex));
    match entries.find(|entry| entry.exists()) {
        Some(entry) if entry.is_dir() => part.cached_as().iter().map(|it| entry.join(it)).collect(),
        // Before version 4.8, perf made the entry the file itself.
        entry => entry.into_iter().collect(),
    }
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
