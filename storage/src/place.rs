//! What is at an output's path. Root often writes to folders that others can write to as well.

use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// Where an output's path leads.
#[derive(Debug)]
#[non_exhaustive]
pub struct Place {
    /// The name to replace, or the device or FIFO to open.
    pub path: PathBuf,
    /// What is there now.
    pub existing: Option<Metadata>,
}

impl Place {
    /// Follows symbolic links. It refuses one, or a FIFO at `path` itself, that
    /// [`is_foreign`](Self::is_foreign). The folders on the way are trusted.
    pub fn find(path: &Path) -> io::Result<Self> {
        let mut place = Self::at(path.to_owned())?;
        if place.is_foreign() && place.existing.as_ref().is_some_and(|it| it.file_type().is_fifo())
        {
            return Err(io::Error::other("it is another user's FIFO; name another output"));
        }
        for _ in 0..MOST_LINKS {
            if !place.existing.as_ref().is_some_and(Metadata::is_symlink) {
                return Ok(place);
            }
            if place.is_foreign() {
                let problem = "is another user's symbolic link; remove it, or name its target";
                return Err(io::Error::other(format!("{} {problem}", place.path.display())));
            }
            let next = Self::at(place.folder().join(fs::read_link(&place.path)?))?;
            if next.existing.is_none() {
                // It dangles, or is one in `/proc` whose pipe has no name.
                return Ok(Self { existing: fs::metadata(&place.path).ok(), ..place });
            }
            place = next;
        }
        Err(io::Error::from_raw_os_error(libc::ELOOP))
    }

    /// The folder that holds it.
    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."))
    }

    /// Whether what is there belongs to none of root, this user, the one who ran `sudo`, and the
    /// folder's owner.
    pub fn is_foreign(&self) -> bool {
        let invoker = env::var("SUDO_UID").ok().and_then(|id| id.parse().ok());
        let host = fs::metadata(self.folder()).ok().map(|folder| folder.uid());
        let trusted = [Some(0), Some(own_id()), invoker, host];
        self.existing.as_ref().is_some_and(|it| !trusted.contains(&Some(it.uid())))
    }

    fn at(path: PathBuf) -> io::Result<Self> {
        match fs::symlink_metadata(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            found => Ok(Self { path, existing: found.ok() }),
        }
    }
}

#[expect(unsafe_code, reason = "the standard library does not give the user's ID")]
fn own_id() -> u32 {
    // SAFETY: the call has no arguments, and cannot fail.
    unsafe { libc::geteuid() }
}
