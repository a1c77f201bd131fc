//! Why an image has no bytes.

use std::fmt::{self, Write};
use std::io;
use std::path::{Path, PathBuf};

use crate::BuildId;

/// An image whose code cannot be had. Its message is one line, with the remedy if there is one.
#[derive(Debug, thiserror::Error)]
#[error("no code for {}: {cause}{}", Printable(name), self.remedy())]
#[non_exhaustive]
pub struct Missing {
    /// The image's name.
    pub name: String,
    /// What stood in the way.
    pub cause: Cause,
    pub(crate) named_by: NamedBy,
}

/// Where an image's name came from.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum NamedBy {
    User,
    #[default]
    Host,
    Guest,
}

/// What kept an image from being read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// No file is in any of the places searched.
    #[error("the file was not found")]
    NotFound,
    /// A path names something other than a readable, regular file with bytes in it.
    #[error("cannot read {}: {error}", shown(path))]
    Unreadable {
        /// The path that was tried.
        path: PathBuf,
        /// What was wrong with it.
        error: io::Error,
    },
    /// The file is not the one that ran.
    #[error(
        "build ID {recorded} was recorded, but {} has {}",
        shown(path),
        found.as_ref().map_or("none".to_owned(), BuildId::to_string)
    )]
    WrongBuildId {
        /// The file that was refused.
        path: PathBuf,
        /// The ID in the recording.
        recorded: BuildId,
        /// The ID in the file.
        found: Option<BuildId>,
    },
    /// A debug file is not the one that `.gnu_debuglink` names.
    #[error("its link has the checksum {linked:08x}, but {} has {found:08x}", shown(path))]
    WrongChecksum {
        /// The file that was refused.
        path: PathBuf,
        /// The CRC in the link.
        linked: u32,
        /// The CRC of the file.
        found: u32,
    },
    /// No build ID was recorded, and another file has taken the path.
    #[error("inode {recorded} was recorded, and no build ID, but {} is inode {found}", shown(path))]
    Replaced {
        /// The file that was refused.
        path: PathBuf,
        /// The inode's number in the recording.
        recorded: u64,
        /// That of the file.
        found: u64,
    },
    /// No build ID was recorded, and the file has been written since.
    #[error("{} is newer than the recording, which has no build ID for it", shown(path))]
    Newer {
        /// The file that was refused.
        path: PathBuf,
    },
    /// An ELF file whose headers cannot be read.
    #[error("{} is a cut or corrupt ELF file", shown(path))]
    Damaged {
        /// The file that was refused.
        path: PathBuf,
    },
    /// The file has the symbols, but not the code.
    #[error("{} holds only debug information", shown(path))]
    OnlyDebugInfo {
        /// The file that was refused.
        path: PathBuf,
    },
    /// The trace is in an archive that lacks it, for this reason.
    #[error("the archive lacks it: {}", Printable(.0))]
    NotPacked(String),
    /// The kernel or one of its modules.
    #[error("kernel code cannot be loaded")]
    Kernel,
    /// A BPF program or a trampoline, outside the kernel's files.
    #[error("the kernel made this code as it ran, and its bytes were not saved")]
    KernelMade,
    /// The library that the kernel maps into every process.
    #[error("the kernel supplies the vDSO at run time, and there is no file to read it from")]
    Vdso,
    /// The recorder saw that the path led to another file than the one that ran, and has no copy.
    #[error("it was a container's or was replaced, and the recorder could not keep a copy")]
    NotKept,
    /// Memory with no file behind it, such as a JIT compiler's.
    #[error("this memory had no file behind it, so its bytes were not kept")]
    Anonymous,
}

impl Cause {
    /// A stable name, such as `wrong_build_id`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::NotFound => "not_found",
            Self::Unreadable { .. } => "unreadable",
            Self::WrongBuildId { .. } => "wrong_build_id",
            Self::WrongChecksum { .. } => "wrong_checksum",
            Self::Replaced { .. } => "replaced",
            Self::Newer { .. } => "newer",
            Self::Damaged { .. } => "damaged",
            Self::OnlyDebugInfo { .. } => "only_debug_info",
            Self::NotPacked(_) => "not_archived",
            Self::NotKept => "not_kept",
            Self::Kernel => "kernel",
            Self::KernelMade => "kernel_made",
            Self::Vdso => "vdso",
            Self::Anonymous => "anonymous",
        }
    }

    /// Whether there was simply nothing at a path that was tried.
    pub(crate) fn is_absence(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self, Self::Unreadable { error, .. } if matches!(error.kind(), NotFound | NotADirectory))
    }
}

fn shown(path: &Path) -> String {
    Printable(&path.to_string_lossy()).to_string()
}

impl Missing {
    /// What stood in the way, for a message that names the file itself.
    #[doc(hidden)]
    pub fn reason(&self) -> String {
        match &self.cause {
            Cause::Unreadable { error, .. } => error.to_string(),
            cause => cause.to_string(),
        }
    }

    fn remedy(&self) -> &'static str {
        let is_file = matches!(
            self.cause,
            Cause::NotFound
                | Cause::NotKept
                | Cause::Unreadable { .. }
                | Cause::WrongBuildId { .. }
                | Cause::Damaged { .. }
                | Cause::OnlyDebugInfo { .. }
        );
        match (&self.cause, self.named_by) {
            (Cause::Kernel, NamedBy::Host) => {
                "; record with --kcore, or with the `u` modifier to trace user code only, or give \
                 --vmlinux FILE"
            }
            (Cause::Kernel, NamedBy::Guest) => {
                "; give --guestkallsyms FILE with the guest's kcore beside it, or for the kernel \
                 itself --guestvmlinux FILE"
            }
            (Cause::Replaced { .. } | Cause::Newer { .. }, _) => {
                "; give --symfs DIR, where DIR holds the file that ran under its recorded path, \
                 or --symfs / if this is that file"
            }
            (_, NamedBy::Host) if is_file => {
                "; give --symfs DIR, where DIR holds the file that ran under its recorded path"
            }
            (_, NamedBy::Guest) if is_file => {
                "; give --guestmount DIR, where DIR/PID holds the guest's files"
            }
            _ => "",
        }
    }
}

/// Shows text from a recording with its control characters escaped.
pub(crate) struct Printable<'a>(pub(crate) &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}
