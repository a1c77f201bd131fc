//! The bytes of an image, and the one place where files are opened.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::elf::Layout;
use crate::{BuildId, Cause, Place, android};

enum Storage {
    Mapped { map: Bytes, path: PathBuf },
    Owned(Vec<u8>),
}

pub(crate) struct Contents {
    storage: Storage,
    /// `None` for raw code.
    pub(crate) layout: Option<Layout>,
    pub(crate) place: Place,
}

impl Contents {
    pub(crate) fn from_bytes(bytes: Vec<u8>) -> Self {
        Self { layout: Layout::parse(&bytes), storage: Storage::Owned(bytes), place: Place::Input }
    }

    pub(crate) fn shared(map: Bytes, path: PathBuf) -> Self {
        Self {
            layout: Layout::parse(&map),
            storage: Storage::Mapped { map, path },
            place: Place::Given,
        }
    }

    pub(crate) fn share(&self) -> Bytes {
        match &self.storage {
            Storage::Mapped { map, .. } => map.clone(),
            Storage::Owned(bytes) => Bytes::copy_from_slice(bytes),
        }
    }

    /// Maps the file at `path`, which may lead into an APK, provided that it has the `recorded`
    /// build ID.
    pub(crate) fn open(path: &Path, recorded: Option<&BuildId>) -> Result<Self, Cause> {
        let path = path.to_owned();
        let contents = match map_file_or_library(&path) {
            Ok(map) => Self::shared(map, path.clone()),
            Err(error) => return Err(Cause::Unreadable { path, error }),
        };
        match (recorded, contents.build_id()) {
            (Some(_), None) if contents.is_damaged() => Err(Cause::Damaged { path }),
            (Some(id), found) if !contents.has_build_id(id) => {
                Err(Cause::WrongBuildId { path, recorded: id.clone(), found: found.cloned() })
            }
            _ => Ok(contents),
        }
    }

    pub(crate) fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    /// Refuses a cut or corrupt ELF file.
    pub(crate) fn whole(self) -> Result<Self, Cause> {
        if self.is_damaged() {
            return Err(Cause::Damaged { path: self.path().unwrap_or(Path::new("")).into() });
        }
        Ok(self)
    }

    /// Refuses that, and a file that has only debug information.
    pub(crate) fn runnable(self) -> Result<Self, Cause> {
        if self.layout.as_ref().is_some_and(|layout| layout.lacks_code) {
            return Err(Cause::OnlyDebugInfo { path: self.path().unwrap_or(Path::new("")).into() });
        }
        self.whole()
    }

    pub(crate) fn build_id(&self) -> Option<&BuildId> {
        self.layout.as_ref()?.build_id.as_ref()
    }

    pub(crate) fn has_build_id(&self, id: &BuildId) -> bool {
        self.build_id().is_some_and(|own| own.as_recorded() == id.as_recorded())
    }

    fn is_damaged(&self) -> bool {
        self.bytes().starts_with(&object::elf::ELFMAG)
            && self.layout.as_ref().is_none_or(|layout| !layout.is_whole)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Mapped { map, .. } => map,
            Storage::Owned(bytes) => bytes,
        }
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.storage {
            Storage::Mapped { path, .. } => Some(path),
            Storage::Owned(_) => None,
        }
    }
}

/// simpleperf's cache has folders named `x.apk!`, so the path is first taken as it stands.
fn map_file_or_library(path: &Path) -> io::Result<Bytes> {
    let Some((apk, name)) = android::split(path).filter(|_| !path.exists()) else {
        return map_regular_file(path);
    };
    let apk = map_regular_file(apk)?;
    let library = android::libraries(&apk)?.into_iter().find(|library| library.name == name);
    let absent = || io::Error::other("the APK stores no such library uncompressed");
    Ok(apk.slice(library.ok_or_else(absent)?.bytes))
}

pub(crate) fn map_regular_file(path: &Path) -> io::Result<Bytes> {
    // Opening a file in /proc, which claims to be empty, may have effects too.
    if fs::metadata(path).is_ok_and(|it| it.is_file() && it.len() == 0) {
        return Err(io::Error::other("the file is empty"));
    }
    auxtrace_storage::map(&open_regular(path)?, path)
}

pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    // Merely opening a device can have effects, so look first. The flags and the second look
    // cover a path that is replaced in between.
    check_regular(&fs::metadata(path)?)?;
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    check_regular(&file.metadata()?)?;
    Ok(file)
}

fn check_regular(metadata: &Metadata) -> io::Result<()> {
    if metadata.is_file() { Ok(()) } else { Err(io::Error::other("not a regular file")) }
}
