//! Why an input cannot be opened.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// An input, or a file that goes with it, that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", name(path))]
#[non_exhaustive]
pub struct OpenError {
    /// The file; `-` for standard input.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: OpenProblem,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenProblem {
    /// No input was named.
    #[error("no input was given")]
    NoInput,
    /// The system refused to read it.
    #[error("{0}")]
    Io(io::Error),
    /// It is a device or, where a trace names it, anything but a regular file.
    #[error("not a regular file")]
    NotAFile,
    /// It has no bytes.
    #[error("the file is empty")]
    Empty,
    /// Its content is of no known kind.
    #[error(
        "not a trace: it is no perf.data, LLDB bundle or Arm snapshot, and holds no Intel PT PSB packet"
    )]
    NotATrace,
    /// It is a program.
    #[error("not a trace but an ELF file; give it with --elf to supply a trace's code")]
    Elf,
    /// It is what a shard wrote.
    #[error("not a trace but a partial result; read it with `auxtrace merge`")]
    Part,
    /// It is packed in a way that is not read.
    #[error("not a trace but a {0} file; unpack it first, with `{command}`", command = unpacker(.0))]
    Packed(&'static str),
    /// It is compressed, and fails before any trace or holds too much.
    #[error(
        "a {format} file that cannot be unpacked: {why}; try `{}`, or copy it again",
        unpacker(format)
    )]
    BadCompression {
        /// The compression's name.
        format: &'static str,
        /// What went wrong.
        why: String,
    },
    /// It is an archive whose manifest is damaged in this way.
    #[error("the archive is damaged or cut short: {0}")]
    DamagedArchive(String),
    /// It is an archive of this version of the format.
    #[error(
        "the archive has format version {0}, and this auxtrace reads up to {known}; use a newer one",
        known = super::archive::VERSION
    )]
    NewerArchive(u64),
    /// It is an archive whose members found no room.
    #[error("cannot unpack the archive: {0}")]
    Unpacking(io::Error),
    /// It is an archive whose trace cannot be opened.
    #[error("{0}")]
    InArchive(Box<OpenError>),
    /// A trace cannot do without it, and it may not go into an archive.
    #[error(
        "the trace needs this file, which is outside its folder and so is not packed; copy it there"
    )]
    NotPackable,
    /// It is a folder without a trace.
    #[error(
        "not a trace: the folder has neither perf's `data`, LLDB's `trace.json` nor Arm's `snapshot.ini`"
    )]
    Folder,
    /// It is a `perf.data` that cannot be read.
    #[error("{0}")]
    PerfData(auxtrace_perf_data::Error),
    /// It is a CoreSight recording whose set-up cannot be read.
    #[error("{0}")]
    CoreSight(auxtrace_perf_data::CoreSightInfoError),
    /// It is JSON, but does not describe a bundle.
    #[error("not an LLDB trace bundle: {0}")]
    Bundle(String),
    /// It is an `.ini` file of an Arm snapshot, with this fault.
    #[error("{0}")]
    Snapshot(String),
    /// It describes trace with this feature, which cannot be followed.
    #[error("{0} is not supported")]
    UnsupportedTrace(String),
    /// A buffer was asked for, and it is no Arm snapshot.
    #[error("--buffer needs an Arm snapshot, and this is not one")]
    NoBuffers,
    /// It lacks the buffer that was asked for.
    #[error("the snapshot has no buffer {name:?}; its buffers are {found:?}")]
    NoSuchBuffer {
        /// The buffer that was named.
        name: String,
        /// Those that it has.
        found: Vec<String>,
    },
    /// It has no instruction trace with the ID that was asked for.
    #[error("no instruction trace has the ID {id:#x}; other IDs: {}", trace_ids(found))]
    NoSuchTraceId {
        /// The ID that was named.
        id: u8,
        /// Those that it has.
        found: Vec<u8>,
    },
    /// It does not go with another input.
    #[error("cannot be read together with {}: {reason}; read them one at a time", name(other))]
    Incompatible {
        /// The other input.
        other: PathBuf,
        /// What sets them apart.
        reason: &'static str,
    },
    /// It should hold code, and cannot be read.
    #[error("cannot load the code: {0}")]
    UnreadableCode(String),
    /// It should be an ELF file with code.
    #[error("not an ELF file with executable segments; give plain code with --raw FILE:BASE")]
    NoElfCode,
    /// It should describe a kernel.
    #[error("{0}")]
    Kernel(auxtrace_images::KernelProblem),
    /// It should be a recording that was made inside a guest.
    #[error("not a perf.data; --guest-data takes one that was recorded inside the guest")]
    NotGuestData,
    /// It is the second recording that was given for this hypervisor process.
    #[error("the guest of process {0} already has a recording")]
    SecondGuestData(i32),
    /// It was given for a process that the trace does not show running a guest.
    #[error("the trace shows no guest of process {pid}; the processes with guests are {found:?}")]
    NoSuchGuest {
        /// The process that was named.
        pid: i32,
        /// Those that did run a guest.
        found: Vec<i32>,
    },
    /// It was recorded in a guest whose clock is unknown.
    #[error("its times cannot be put on the host's clock: {0}")]
    GuestTime(&'static str),
    /// Code was to be loaded from beyond its end.
    #[error("cannot load code from offset {offset:#x}: the file ends at {size:#x}")]
    OffsetPastEnd {
        /// The first byte that was asked for.
        offset: u64,
        /// The file's length.
        size: u64,
    },
}

impl OpenProblem {
    pub(super) fn at(self, path: &Path) -> OpenError {
        OpenError { path: path.to_owned(), problem: self }
    }
}

/// The first few of `ids`, for a message.
pub(super) fn trace_ids(ids: &[u8]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<_> = ids.iter().take(SHOWN).map(|id| format!("{id:#x}")).collect();
    match ids.len() {
        0 => "none".into(),
        1..=SHOWN => shown.join(", "),
        all => format!("{} and {} more", shown.join(", "), all - SHOWN),
    }
}

/// How messages refer to an input.
pub(super) fn name(path: &Path) -> impl fmt::Display {
    if path == Path::new(super::STDIN) { Path::new("standard input") } else { path }.display()
}

/// The command that unpacks a file of this format.
fn unpacker(format: &str) -> String {
    match format {
        "tar" => "tar -xf".into(),
        "zip" => "unzip".into(),
        "zstd" => "zstd -d --long=31".into(),
        _ => format!("{format} -d"),
    }
}
