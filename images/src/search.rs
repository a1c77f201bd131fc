//! From a recorded path to the file that ran.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use crate::android::{self, BuildIdList};
use crate::contents::Contents;
use crate::recorded::{Recorded, leads_to};
use crate::stores::Part;
use crate::{BuildId, Cause, Place, Stores};

/// Where to look for the files that a recording names.
///
/// The first of these that is whole and has the recorded build ID, if there is one, is used:
///
/// 1. the recorded path under `symfs`;
/// 2. with a build ID, the places that Android's tools use under `symfs`;
/// 3. the recorded path itself; with `symfs`, only if a build ID can show that it is the same file;
/// 4. the recorded path under `trace_dir`;
/// 5. the recorded file name in `trace_dir`;
/// 6. with a build ID, the `stores`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SearchPaths {
    /// The folder that stands for the traced machine's root.
    pub symfs: Option<PathBuf>,
    /// The folder that holds the trace.
    pub trace_dir: Option<PathBuf>,
    /// Where files are kept by build ID.
    pub stores: Stores,
    /// When the recording was last written. A newer file that it mapped needs a build ID.
    pub recorded_at: Option<SystemTime>,
    listed: Arc<OnceLock<BuildIdList>>,
}

impl SearchPaths {
    /// Searches the folders given, as well as the recorded paths.
    pub fn new(symfs: Option<PathBuf>, trace_dir: Option<PathBuf>) -> Self {
        Self { symfs, trace_dir, ..Self::default() }
    }

    /// On failure, gives the objection to the first candidate that exists.
    pub(crate) fn find(&self, wanted: &Recorded) -> Result<Contents, Cause> {
        let id = wanted.build_id.as_ref();
        let fileless = fileless_cause(&wanted.path.to_string_lossy());
        let paths = match fileless {
            None => self.candidates(&wanted.path, id),
            Some(Cause::Vdso) => Vec::new(),
            // A deleted or memory-backed file may have been kept under its ID.
            Some(Cause::Anonymous) if id.is_some() => Vec::new(),
            Some(cause) => return Err(cause),
        };
        let nearby = paths.into_iter().map(|(place, path)| {
            let contents = Contents::open(&path, id)?.at(place);
            if id.is_none() && place != Place::Symfs {
                self.check_unchanged(wanted, &path)?;
            }
            Ok(contents)
        });
        let stored = id.into_iter().flat_map(|id| self.stores.find(id, Part::Code));
        let mut objection = None;
        for found in nearby.chain(stored) {
            match found.and_then(Contents::runnable) {
                Ok(contents) => return Ok(contents),
                Err(cause) if cause.is_absence() => {}
                Err(cause) => objection = objection.or(Some(cause)),
            }
        }
        Err(objection.or(fileless).unwrap_or(Cause::NotFound))
    }

    /// What simpleperf's `binary_cache` lists, and the unstripped files of a platform or an app.
    pub(crate) fn android_paths(&self, path: &Path, id: &BuildId) -> Vec<PathBuf> {
        let Some(root) = &self.symfs else { return Vec::new() };
        let listed = self.listed.get_or_init(|| self.read_list(root.join("build_id_list")));
        let by_name = path.file_name().map(|name| root.join(name));
        [listed.get(id), Some(under(&root.join("symbols"), path)), by_name]
            .into_iter()
            .flatten()
            .collect()
    }

    fn read_list(&self, path: PathBuf) -> BuildIdList {
        BuildIdList::read(&path).unwrap_or_else(|error| {
            let cause = Cause::Unreadable { path, error };
            if !cause.is_absence() {
                self.stores.notices().add(format_args!("a list of files was skipped: {cause}"));
            }
            BuildIdList::default()
        })
    }

    fn candidates(&self, path: &Path, id: Option<&BuildId>) -> Vec<(Place, PathBuf)> {
        let mut paths: Vec<_> =
            self.symfs.iter().map(|it| (Place::Symfs, under(it, path))).collect();
        let android = id.into_iter().flat_map(|id| self.android_paths(path, id));
        paths.extend(android.map(|path| (Place::Symfs, path)));
        if self.symfs.is_none() || id.is_some() {
            paths.push((Place::RecordedPath, path.to_owned()));
        }
        if let Some(folder) = &self.trace_dir {
            paths.push((Place::BesideTrace, under(folder, path)));
            paths.extend(path.file_name().map(|name| (Place::BesideTrace, folder.join(name))));
        }
        paths
    }

    /// A copy is taken on trust. The file at the recorded path is not, by whatever name it is met.
    fn check_unchanged(&self, wanted: &Recorded, candidate: &Path) -> Result<(), Cause> {
        fn on_disk(path: &Path) -> &Path {
            android::split(path).map_or(path, |(apk, _)| apk)
        }
        let original = on_disk(&wanted.path).metadata().ok();
        let Some(file) = original.filter(|file| leads_to(on_disk(candidate), file)) else {
            return Ok(());
        };
        wanted.check_unchanged(&file)?;
        if wanted.other_inode(&file).is_some() {
            self.stores.notices().add(format_args!(
                "{} was used unverified: the recording has no build ID for it, and mapped it from \
                 another disk; if it is not the file that ran, give that with --symfs DIR",
                wanted.path.display()
            ));
        }
        Ok(())
    }
}

/// Where `path` is if `root` stands for `/`.
pub(crate) fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// Recognises the names that the kernel and perf give to code that no file holds as it ran.
pub(crate) fn fileless_cause(name: &str) -> Option<Cause> {
    const ANONYMOUS: [&str; 9] = [
        "//anon",
        "/anon_hugepage",
        "/dev/zero",
        "/memfd:",
        "/SYSV",
        "[anon",
        "[heap]",
        "[stack",
        "[uprobes]",
    ];
    // A module's file is of no use as it is: the kernel relocates the code as it loads it.
    const MODULE: [&str; 4] = [".ko", ".ko.gz", ".ko.xz", ".ko.zst"];

    if name.is_empty() || ANONYMOUS.iter().any(|prefix| name.starts_with(prefix)) {
        Some(Cause::Anonymous)
    } else if name.starts_with("[vdso") {
        Some(Cause::Vdso)
    } else if name.starts_with('[') || MODULE.iter().any(|suffix| name.ends_with(suffix)) {
        Some(Cause::Kernel)
    } else {
        None
    }
}
