//! The AUXTRACE section. It is spooled, so that memory does not grow with the recording.

use std::io::{self, Seek, Write};

use bytes::Bytes;
use tempfile::SpooledTempFile;

use crate::{RecordType, input};

pub struct AuxtraceIndex {
    section: SpooledTempFile,
    count: u64,
    /// perf only decodes files that have the section, even if all their trace is in samples.
    pub is_needed: bool,
}

impl AuxtraceIndex {
    pub fn new() -> io::Result<Self> {
        let mut section = input::new_spool();
        section.write_all(&0_u64.to_le_bytes())?;
        Ok(Self { section, count: 0, is_needed: false })
    }

    pub fn note(&mut self, kind: RecordType, offset: u64, size: usize) -> io::Result<()> {
        self.is_needed |= matches!(kind, RecordType::AUXTRACE | RecordType::AUXTRACE_INFO);
        if kind == RecordType::AUXTRACE {
            self.section.write_all([offset, size as u64].map(u64::to_le_bytes).as_flattened())?;
            self.count += 1;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Bytes> {
        self.section.rewind()?;
        self.section.write_all(&self.count.to_le_bytes())?;
        input::freeze(self.section)
    }
}
