//! The set of images that a trace refers to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::android::{self, Library};
use crate::build_id::RECORDED_LEN;
use crate::image::Source;
use crate::missing::NamedBy;
use crate::recorded::Recorded;
use crate::{BuildId, Cause, Files, Image, ImageId, Inode, Missing, SearchPaths};

/// Makes images and numbers them in order. It opens none but the APKs that are mapped.
#[derive(Debug, Default)]
pub struct Images {
    search: Arc<SearchPaths>,
    files: Files,
    named_by: NamedBy,
    all: Vec<Arc<Image>>,
    recorded: FxHashMap<Key, ImageId>,
    /// What each mapped APK holds.
    libraries: FxHashMap<ImageId, Vec<Library>>,
}

/// A path with its build ID or, for want of one, its inode.
type Key = (PathBuf, Option<[u8; RECORDED_LEN]>, Option<Inode>);

impl Images {
    /// An empty set, whose recorded files will be looked for as `search` says.
    pub fn new(search: SearchPaths) -> Self {
        Self { search: Arc::new(search), ..Self::default() }
    }

    /// Takes its files from `files` rather than straight from this machine.
    #[doc(hidden)]
    #[must_use]
    pub fn with_files(self, files: Files) -> Self {
        Self { files, ..self }
    }

    /// The way to every file that goes with the trace. What is read otherwise, an archive lacks.
    #[doc(hidden)]
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Makes the images that follow a virtual machine's, whose paths name other files than those
    /// so far. They will be looked for as `search` says.
    #[doc(hidden)]
    pub fn enter_guest(&mut self, mut search: SearchPaths) {
        search.stores = self.search.stores.clone();
        (self.search, self.named_by) = (Arc::new(search), NamedBy::Guest);
        self.recorded.clear();
    }

    /// The one image for a path and build ID that a recording names.
    pub fn intern(&mut self, path: impl AsRef<Path>, build_id: Option<&[u8]>) -> Arc<Image> {
        let (path, build_id) = (path.as_ref().to_owned(), build_id.and_then(BuildId::new));
        self.intern_recorded(Recorded { path, build_id, ..Recorded::default() })
    }

    /// The image that a process mapped from `file_offset` of `path`, and the offset in that image:
    /// another if it is a library in an APK. Without a build ID, the file at `path` is refused if
    /// it is known not to be `inode`, or is newer than the recording.
    pub fn intern_mapped(
        &mut self,
        path: impl AsRef<Path>,
        build_id: Option<&[u8]>,
        inode: Option<Inode>,
        file_offset: u64,
    ) -> (Arc<Image>, u64) {
        let (path, build_id) = (path.as_ref().to_owned(), build_id.and_then(BuildId::new));
        let inode = inode.filter(|_| build_id.is_none());
        let mut wanted = Recorded { path, build_id, inode, ended: self.search.recorded_at };
        if !android::is_apk(&wanted.path) {
            return (self.intern_recorded(wanted), file_offset);
        }
        let apk = self.intern_recorded(Recorded { build_id: None, ..wanted.clone() });
        let read = || android::libraries(apk.bytes().unwrap_or_default()).unwrap_or_default();
        let libraries = self.libraries.entry(apk.id()).or_insert_with(read);
        let Some(library) = libraries.iter().find(|it| it.bytes.contains(&(file_offset as usize)))
        else {
            return (apk, file_offset);
        };
        let within = file_offset - library.bytes.start as u64;
        wanted.path = library.path_in(&wanted.path);
        (self.intern_recorded(wanted), within)
    }

    fn intern_recorded(&mut self, wanted: Recorded) -> Arc<Image> {
        let build_id = wanted.build_id.as_ref().map(BuildId::as_recorded);
        let key = (wanted.path.clone(), build_id, wanted.inode);
        if let Some(id) = self.recorded.get(&key) {
            return Arc::clone(&self.all[id.index()]);
        }
        let source = Source::Recorded { wanted, named_by: self.named_by };
        let image = self.add(&key.0.to_string_lossy(), source);
        self.recorded.insert(key, image.id());
        image
    }

    /// A new image for the file at exactly this path: ELF or raw code.
    pub fn add_file(&mut self, path: impl AsRef<Path>) -> Arc<Image> {
        let path = path.as_ref();
        self.add(&path.to_string_lossy(), Source::File(path.to_owned()))
    }

    /// A new image for bytes in memory: ELF or raw code.
    pub fn add_bytes(&mut self, name: &str, bytes: impl Into<Vec<u8>>) -> Arc<Image> {
        self.add(name, Source::memory(bytes.into()))
    }

    /// A new image without bytes, for a file that is known not to be the one at its path; `None`
    /// if a `symfs` may hold it.
    #[doc(hidden)]
    pub fn add_foreign(&mut self, name: &str) -> Option<Arc<Image>> {
        self.search.symfs.is_none().then(|| self.add_absent(name, Cause::NotKept))
    }

    /// Reads, now, a file that describes code. It is looked for as code is.
    #[doc(hidden)]
    pub fn read_companion(&self, path: &Path) -> Result<Vec<u8>, Cause> {
        let need = crate::Need::Code(crate::RecordedName::new(path, None, None));
        let wanted = Recorded { path: path.to_owned(), ..Recorded::default() };
        Ok(self.files.find(need, || self.search.find(&wanted))?.bytes().to_vec())
    }

    /// Every image, each at the [`index`](ImageId::index) of its ID.
    pub fn all(&self) -> &[Arc<Image>] {
        &self.all
    }

    pub(crate) fn add_absent(&mut self, name: &str, cause: Cause) -> Arc<Image> {
        self.add(
            name,
            Source::Absent(Missing { name: name.into(), cause, named_by: self.named_by }),
        )
    }

    pub(crate) fn add(&mut self, name: &str, source: Source) -> Arc<Image> {
        let id = ImageId(self.all.len() as u32);
        let (search, files) = (Arc::clone(&self.search), self.files.clone());
        let image = Arc::new(Image::new(id, name, source, search, files));
        self.all.push(Arc::clone(&image));
        image
    }
}
