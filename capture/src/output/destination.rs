//! Where a recording goes. The recorder is often root, so it writes only to files that it made
//! itself, to pipes and to character devices, and never to someone else's symbolic link or FIFO.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use auxtrace_storage::Place;

use super::kcore;

/// An output that has been checked, with no earlier recording touched yet.
pub enum Destination {
    /// A regular file, yet to be made.
    File,
    /// Takes the pipe format.
    Stream { out: File, is_stdout: bool },
}

impl Destination {
    /// Opening a FIFO waits for its reader.
    pub fn open(path: &Path) -> io::Result<Self> {
        let stdout = || io::stdout().as_fd().try_clone_to_owned().map(File::from);
        if path == Path::new("-") {
            return Self::stream(stdout()?, true);
        }
        let entry = match fs::symlink_metadata(path) {
            Ok(entry) if !entry.is_file() && !kcore::is_folder(path) => entry,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => return Ok(Self::File),
        };
        let target = Place::find(path)?.existing;
        if !entry.is_symlink() {
            let checked = target.ok_or(ErrorKind::NotFound)?;
            return Self::stream(open_stream(path, &checked, libc::O_NOFOLLOW)?, false);
        }
        // `/dev/stdout` and a shell's `/dev/fd/63` are links.
        let is_trusted = [0, nix::unistd::geteuid().as_raw()].contains(&entry.uid());
        match target.filter(|_| is_trusted) {
            Some(target) if is_same(&target, &stdout()?.metadata()?) => {
                Self::stream(stdout()?, true)
            }
            Some(target) if is_stream(&target) => {
                Self::stream(open_stream(path, &target, 0)?, false)
            }
            _ => Err(io::Error::other("it is a symbolic link; remove it, or give -o its target")),
        }
    }

    fn stream(out: File, is_stdout: bool) -> io::Result<Self> {
        if out.is_terminal() {
            return Err(io::Error::other("it is a terminal; redirect it, or give -o a file"));
        }
        Ok(Self::Stream { out, is_stdout })
    }
}

fn is_stream(metadata: &Metadata) -> bool {
    metadata.file_type().is_fifo() || metadata.file_type().is_char_device()
}

fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino(), one.file_type()) == (other.dev(), other.ino(), other.file_type())
}

fn open_stream(path: &Path, expected: &Metadata, flags: i32) -> io::Result<File> {
    if !is_stream(expected) {
        return Err(io::Error::other("it is not a file, a FIFO or a character device"));
    }
    let out = File::options().write(true).custom_flags(flags | libc::O_NOCTTY).open(path)?;
    if !is_same(&out.metadata()?, expected) {
        return Err(io::Error::other("it was replaced while it was being opened"));
    }
    Ok(out)
}

/// Makes a file that only its owner can read. Whatever has the name already makes this fail.
pub fn create(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".");
    name.push(suffix);
    name.into()
}

/// An earlier recording that has been moved to `.old`. Dropping this puts everything back.
pub struct SetAside {
    /// Each file's own name and its present one, in the order of moving.
    moves: Vec<(PathBuf, PathBuf)>,
}

impl SetAside {
    /// Frees the name `path`.
    pub fn new(path: &Path) -> io::Result<Option<Self>> {
        match fs::symlink_metadata(path) {
            // An empty file, as from `mktemp`, is not worth the `.old` that it would replace.
            Ok(entry) if entry.is_file() && entry.len() == 0 => {
                return fs::remove_file(path).map(|()| None);
            }
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(error),
        }
        let (mut set_aside, old) = (Self { moves: Vec::new() }, with_suffix(path, "old"));
        if fs::symlink_metadata(&old).is_ok_and(|entry| !entry.is_dir()) || kcore::is_folder(&old) {
            set_aside.rename(&old, with_suffix(&old, &std::process::id().to_string()))?;
        }
        set_aside.rename(path, old)?;
        Ok(Some(set_aside))
    }

    /// Gives up the `.old` that it replaces.
    pub fn confirm(mut self) {
        self.moves.pop();
        if let Some((_, older)) = self.moves.pop() {
            let _ = kcore::remove(&older);
        }
    }

    fn rename(&mut self, from: &Path, to: PathBuf) -> io::Result<()> {
        fs::rename(from, &to).map(|()| self.moves.push((from.to_owned(), to)))
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        // After a failure, the next move would overwrite the file that stayed.
        let _ = self.moves.iter().rev().try_for_each(|(own, present)| fs::rename(present, own));
    }
}
