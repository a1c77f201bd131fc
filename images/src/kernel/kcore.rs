//! The kernel's memory, from `/proc/kcore` or a copy of it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::mem::offset_of;
use std::ops::Range;
use std::path::{Path, PathBuf};

use auxtrace_storage::Limit;

use super::{KernelError, KernelProblem};
use crate::Files;
use crate::elf::{Elf64, Layout, Segment};

/// Room for the headers of the live file.
const LEAST_HEADER_BYTES: u64 = 64 << 10;
pub(super) const HEADER_SIZE: u64 = 64;
pub(super) const SEGMENT_SIZE: u64 = 56;
/// More than a kernel and its modules hold. The live file claims to hold terabytes.
const CODE: Limit = Limit::bytes(2 << 30, "the kernel's code");

/// It is read in pieces, because the live file cannot be mapped.
pub(super) struct Kcore {
    path: PathBuf,
    file: File,
    segments: Vec<Segment>,
    bytes_read: u64,
    /// The ELF header's `e_machine`.
    pub machine: u16,
}

impl Kcore {
    pub fn open(files: &Files, path: &Path) -> Result<Self, KernelError> {
        let file = files.open(path).map_err(|error| KernelProblem::Io(error).at(path))?;
        let mut kcore =
            Self { path: path.to_owned(), file, segments: Vec::new(), bytes_read: 0, machine: 0 };
        let start = kcore.read(0, HEADER_SIZE)?;
        let half =
            |at: usize| start.as_chunks().0.get(at / 2).copied().map_or(0, u16::from_le_bytes);
        kcore.machine = half(offset_of!(Elf64, e_machine));
        let table = SEGMENT_SIZE * u64::from(half(offset_of!(Elf64, e_phnum)));
        let header = kcore.read(0, LEAST_HEADER_BYTES.max(HEADER_SIZE + table))?;
        let layout = Layout::parse(&header);
        kcore.segments = layout.map(|layout| layout.segments).unwrap_or_default();
        if kcore.segments.is_empty() { Err(KernelProblem::NotElf.at(path)) } else { Ok(kcore) }
    }

    /// The longest part of `range` that one segment holds: its address and its bytes.
    pub fn code(&mut self, range: &Range<u64>) -> Result<Option<(u64, Vec<u8>)>, KernelError> {
        let shared = |segment: &Segment| {
            let start = range.start.max(segment.address);
            let end = range.end.min(segment.address.saturating_add(segment.size));
            let offset = segment.file_offset.checked_add(start - segment.address)?;
            (start < end).then(|| (end - start, start, offset))
        };
        let Some((len, start, offset)) = self.segments.iter().filter_map(shared).max() else {
            return Ok(None);
        };
        let bytes = self.read(offset, len)?;
        if (bytes.len() as u64) < len {
            return Err(KernelProblem::CutShort.at(&self.path));
        }
        Ok(Some((start, bytes)))
    }

    fn read(&mut self, offset: u64, len: u64) -> Result<Vec<u8>, KernelError> {
        let failed = |error| KernelProblem::Io(error).at(&self.path);
        self.bytes_read = self.bytes_read.saturating_add(len);
        CODE.check(self.bytes_read).map_err(failed)?;
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(offset)).map_err(failed)?;
        (&self.file).take(len).read_to_end(&mut bytes).map_err(failed)?;
        Ok(bytes)
    }
}
