//! The one way to the files that go with a trace, so that an archive can pack them and later
//! stand in for them.
//!
//! Whatever is read by its path goes through [`Files::read`] or [`Files::open`], and whatever is
//! tested for through [`Files::exists`] or [`Files::is_dir`]. Code and debug files that are
//! searched for are kept by what was asked, not by where they turned up, so a search may use the
//! file system as it likes.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use auxtrace_storage::Limit;
use bytes::Bytes;

use crate::contents::{Contents, map_regular_file, open_regular};
use crate::{BuildId, Cause, Place};

/// Those in `/proc` are such files.
const UNSIZED: Limit = Limit::bytes(256 << 20, "a file that states no length");

/// What a file was needed as.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Need {
    /// The file at this path.
    File(PathBuf),
    /// That there is a folder at this path.
    Folder(PathBuf),
    /// The code that a recording names.
    Code(RecordedName),
    /// The symbols and lines that were split off the image with this build ID, or else this name.
    Debug(String),
}

/// How a recording names an image.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordedName {
    /// The path.
    pub path: PathBuf,
    /// The build ID, in hex.
    pub build_id: Option<String>,
    /// The root of the guest that it belongs to, if it is not the host's.
    pub guest: Option<PathBuf>,
}

/// A file that met a [`Need`].
#[derive(Clone, Debug)]
pub struct Held {
    /// Where it was found.
    pub origin: PathBuf,
    /// Its contents, or why they cannot be had.
    pub bytes: Result<Bytes, String>,
}

/// Where a trace's files come from. By default, this machine.
#[derive(Clone, Default)]
pub struct Files {
    packed: Option<Arc<Packed>>,
    noted: Option<Arc<Mutex<BTreeMap<Need, Held>>>>,
}

struct Packed {
    held: BTreeMap<Need, Held>,
    given: Vec<PathBuf>,
    searches: bool,
}

impl Files {
    /// This machine's, keeping all that are read for [`noted`](Self::noted).
    pub fn noting() -> Self {
        Self { packed: None, noted: Some(Arc::default()) }
    }

    /// Those that are `held`. This machine supplies only what they lack: the files at or under
    /// the `given` paths and, if it `searches`, code. If these are noting, those note afresh.
    #[must_use]
    pub fn packed(&self, held: BTreeMap<Need, Held>, given: Vec<PathBuf>, searches: bool) -> Self {
        let noted = self.noted.as_ref().map(|_| Arc::default());
        Self { packed: Some(Arc::new(Packed { held, given, searches })), noted }
    }

    /// What has been read so far, if these are [`noting`](Self::noting).
    pub fn noted(&self) -> BTreeMap<Need, Held> {
        let noted = self.noted.as_ref();
        noted
            .map(|it| it.lock().unwrap_or_else(PoisonError::into_inner).clone())
            .unwrap_or_default()
    }

    /// Whether they are an archive's.
    pub fn is_packed(&self) -> bool {
        self.packed.is_some()
    }

    /// Whether they are an archive's, and it meets `need`.
    pub fn holds(&self, need: &Need) -> bool {
        self.held(need).is_some_and(|held| held.bytes.is_ok())
    }

    /// The contents of a regular file. It never blocks, and takes a file without a length for empty.
    pub fn read(&self, path: &Path) -> io::Result<Bytes> {
        self.read_with(path, || match fs::metadata(path)? {
            metadata if metadata.is_file() && metadata.len() == 0 => Ok(Bytes::new()),
            _ => map_regular_file(path),
        })
    }

    /// The contents of `path`, which on this machine `read` gives.
    pub fn read_with(
        &self,
        path: &Path,
        read: impl FnOnce() -> io::Result<Bytes>,
    ) -> io::Result<Bytes> {
        let bytes = self.packed_file(path).unwrap_or_else(read)?;
        self.note(|| (Need::File(plain(path)), Held::new(path, Ok(bytes.clone()))));
        Ok(bytes)
    }

    /// A regular file that may be one in `/proc`, which cannot be mapped. It never blocks.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        if self.packed_file(path).is_some() {
            let mut copy = tempfile::tempfile()?;
            copy.write_all(&self.read(path)?)?;
            copy.rewind()?;
            return Ok(copy);
        }
        let file = open_regular(path)?;
        self.note(|| (Need::File(plain(path)), Held::new(path, whole(path))));
        Ok(file)
    }

    /// Whether anything is at `path`.
    pub fn exists(&self, path: &Path) -> bool {
        self.is_dir(path) || self.packed_file(path).map_or_else(|| path.exists(), is_there)
    }

    /// Whether a folder is at `path`.
    pub fn is_dir(&self, path: &Path) -> bool {
        let need = Need::Folder(plain(path));
        let is_dir = self.holds(&need) || self.reaches(path) && path.is_dir();
        if is_dir {
            self.note(|| (need, Held::new(path, Ok(Bytes::new()))));
        }
        is_dir
    }

    /// The names in a folder, in no order.
    pub fn names_in(&self, folder: &Path) -> Vec<PathBuf> {
        let mut names = Vec::new();
        if let Some(Packed { held, .. }) = self.packed.as_deref() {
            let folder = plain(folder);
            names.extend(held.keys().filter_map(|need| match need {
                Need::File(path) => Some(path.strip_prefix(&folder).ok()?.iter().next()?.into()),
                _ => None,
            }));
        }
        if self.reaches(folder) {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            names.extend(entries.map(|entry| entry.file_name().into()));
        }
        names
    }

    /// The file at exactly `path`, as code.
    pub(crate) fn code_at(&self, path: &Path) -> Result<Contents, Cause> {
        let unreadable = |error| Cause::Unreadable { path: path.to_owned(), error };
        let bytes = self.read(path).map_err(unreadable)?;
        if bytes.is_empty() {
            return Err(unreadable(io::Error::other("the file is empty")));
        }
        let place =
            if self.holds(&Need::File(plain(path))) { Place::Archive } else { Place::Given };
        Ok(Contents::shared(bytes, path.to_owned()).at(place))
    }

    /// The file that meets `need`, which on this machine `search` finds.
    pub(crate) fn find(
        &self,
        need: Need,
        search: impl FnOnce() -> Result<Contents, Cause>,
    ) -> Result<Contents, Cause> {
        let found = match self.held(&need) {
            Some(Held { origin, bytes: Ok(bytes) }) => {
                Ok(Contents::shared(bytes.clone(), origin.clone()).at(Place::Archive))
            }
            _ if self.packed.as_ref().is_none_or(|packed| packed.searches) => search(),
            Some(Held { bytes: Err(why), .. }) => Err(Cause::NotPacked(why.clone())),
            None => Err(Cause::NotFound),
        };
        self.note(|| {
            let (origin, bytes) = match &found {
                Ok(contents) => (contents.path(), Ok(contents.share())),
                Err(Cause::NotPacked(why)) => (None, Err(why.clone())),
                Err(cause) => (None, Err(cause.to_string())),
            };
            (need, Held::new(origin.unwrap_or(Path::new("")), bytes))
        });
        found
    }

    fn held(&self, need: &Need) -> Option<&Held> {
        self.packed.as_ref()?.held.get(need)
    }

    /// `None` if this machine is to answer.
    fn packed_file(&self, path: &Path) -> Option<io::Result<Bytes>> {
        self.packed.as_ref()?;
        match self.held(&Need::File(plain(path))).map(|held| &held.bytes) {
            Some(Ok(bytes)) => Some(Ok(bytes.clone())),
            _ if self.reaches(path) => None,
            Some(Err(why)) => Some(Err(io::Error::other(Cause::NotPacked(why.clone())))),
            None => Some(Err(io::Error::new(io::ErrorKind::NotFound, "the archive lacks it"))),
        }
    }

    /// Whether `path` may be read from this machine.
    fn reaches(&self, path: &Path) -> bool {
        let is_under = |root: &PathBuf| {
            let path = plain(path);
            let rest = path.strip_prefix(plain(root));
            rest.is_ok_and(|rest| rest.components().all(|it| matches!(it, Component::Normal(_))))
        };
        self.packed.as_ref().is_none_or(|packed| packed.given.iter().any(is_under))
    }

    fn note(&self, entry: impl FnOnce() -> (Need, Held)) {
        if let Some(noted) = &self.noted {
            let (need, held) = entry();
            noted.lock().unwrap_or_else(PoisonError::into_inner).insert(need, held);
        }
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files").field("is_packed", &self.is_packed()).finish_non_exhaustive()
    }
}

impl Held {
    fn new(origin: &Path, bytes: Result<Bytes, String>) -> Self {
        Self { origin: origin.to_owned(), bytes }
    }
}

impl RecordedName {
    pub(crate) fn new(path: &Path, build_id: Option<&BuildId>, guest: Option<&Path>) -> Self {
        let build_id = build_id.map(BuildId::to_string);
        Self { path: path.to_owned(), build_id, guest: guest.map(plain) }
    }
}

fn is_there(answer: io::Result<Bytes>) -> bool {
    answer.err().is_none_or(|error| error.kind() != io::ErrorKind::NotFound)
}

/// `./a` and `a` are one file.
fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

fn whole(path: &Path) -> Result<Bytes, String> {
    let read = || {
        let file = open_regular(path)?;
        if file.metadata()?.len() > 0 {
            return map_regular_file(path);
        }
        Ok(UNSIZED.read(file)?.into())
    };
    read().map_err(|error: io::Error| format!("it cannot be copied: {error}"))
}
