//! Reading files, and telling what they hold.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use auxtrace_images::Files;
use auxtrace_perf_data::{Bytes, is_perf_data, load, spool};
use auxtrace_pt_packets::{PSB, find_psb};

use super::error::{OpenError, OpenProblem};
use super::{lldb, snapshot};
use crate::shard::PART_MAGIC;
use crate::trace::InputKind;

/// The files that make a folder a trace: perf's, LLDB's and Arm's.
const FOLDER_ENTRIES: [&str; 3] = ["data", "trace.json", snapshot::ENTRY];

/// Containers, each with the offset and bytes of its magic number. Some keep their contents as
/// they are, so a PSB inside them does not make them a raw trace.
const PACKED: [(&str, usize, &[u8]); 9] = [
    ("tar", 257, b"ustar"),
    ("zip", 0, b"PK\x03\x04"),
    ("gzip", 0, b"\x1f\x8b\x08"),
    ("zstd", 0, b"\x28\xb5\x2f\xfd"),
    // `pzstd` starts with a skippable frame.
    ("zstd", 0, b"\x50\x2a\x4d\x18"),
    ("lz4", 0, b"\x04\x22\x4d\x18"),
    ("lz4", 0, b"\x02\x21\x4c\x18"),
    ("xz", 0, b"\xfd7zXZ\0"),
    ("bzip2", 4, b"1AY&SY"),
];

/// Reads an input that the user named, which may be a pipe, and says which file that was.
pub(super) fn load_input(files: &Files, path: &Path) -> Result<(PathBuf, Bytes), OpenError> {
    let is_stdin = path == Path::new(super::STDIN);
    if !is_stdin && files.is_dir(path) {
        let mut entries = FOLDER_ENTRIES.iter().map(|name| path.join(name));
        let entry = entries.find(|it| files.exists(it));
        let entry = entry.ok_or_else(|| OpenProblem::Folder.at(path))?;
        return load_companion(files, &entry).map(|bytes| (entry, bytes));
    }
    let read = || {
        // An archive may name anything.
        if files.is_packed() {
            return Files::default().read(path);
        }
        if is_stdin {
            return load_stdin();
        }
        let kind = fs::metadata(path)?.file_type();
        if kind.is_char_device() || kind.is_block_device() {
            return Err(io::Error::other(OpenProblem::NotAFile));
        }
        load(path)
    };
    let bytes = files.read_with(path, read).map_err(|error| {
        error.downcast::<OpenProblem>().unwrap_or_else(OpenProblem::Io).at(path)
    })?;
    Ok((path.to_owned(), bytes))
}

/// A file that the shell has opened needs no copy.
fn load_stdin() -> io::Result<Bytes> {
    let mut file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.len() > 0 && file.stream_position()? == 0 {
        return auxtrace_storage::map(&file, Path::new("standard input"));
    }
    spool(io::stdin().lock())
}

/// Reads a file that the user did not name, and which must therefore not block.
pub(super) fn load_companion(files: &Files, path: &Path) -> Result<Bytes, OpenError> {
    files.read(path).map_err(|error| OpenProblem::Io(error).at(path))
}

/// The name of the container or compression that `bytes` are in.
pub(super) fn packing(bytes: &[u8]) -> Option<&'static str> {
    let has_at = |at, magic| bytes.get(at..).is_some_and(|rest: &[u8]| rest.starts_with(magic));
    PACKED.iter().find(|(_, at, magic)| has_at(*at, magic)).map(|(name, ..)| *name)
}

pub(super) fn recognise(bytes: &[u8]) -> Result<InputKind, OpenProblem> {
    if bytes.is_empty() {
        Err(OpenProblem::Empty)
    } else if is_perf_data(bytes) {
        Ok(InputKind::PerfData)
    } else if bytes.starts_with(b"\x7fELF") {
        Err(OpenProblem::Elf)
    } else if bytes.starts_with(PART_MAGIC) {
        Err(OpenProblem::Part)
    } else if let Some(name) = packing(bytes) {
        Err(OpenProblem::Packed(name))
    } else if has_psb(bytes) {
        Ok(InputKind::RawPt)
    } else if snapshot::resembles_snapshot(bytes) {
        Ok(InputKind::ArmSnapshot)
    } else if lldb::resembles_bundle(bytes) {
        Ok(InputKind::LldbBundle)
    } else {
        Err(OpenProblem::NotATrace)
    }
}

/// Searches a step at a time, so that a large file of another kind does not become resident.
fn has_psb(bytes: &[u8]) -> bool {
    const STEP: usize = 1 << 20;
    let steps = (0..bytes.len()).step_by(STEP);
    let steps = steps.map(|start| &bytes[start..bytes.len().min(start + STEP + PSB.len())]);
    steps.inspect(|step| auxtrace_storage::touch(step)).any(|step| find_psb(step).is_some())
}
