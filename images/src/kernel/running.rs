//! The kernel that this process runs on.

use std::fs;
use std::path::Path;

use object::Endianness;
use object::read::elf::NoteIterator;

use super::{KernelFiles, lists};
use crate::elf::{Elf64, find_build_id};
use crate::{BuildId, Files};

impl KernelFiles {
    /// The files in `/proc`, whether or not they may be read.
    pub fn running() -> Self {
        let mut files = Self::default();
        files.complete_from(&Files::default(), Path::new("/proc"));
        files
    }

    /// The build ID of the running kernel.
    pub fn running_build_id() -> Option<BuildId> {
        let notes = fs::read("/sys/kernel/notes").ok()?;
        let endian = Endianness::default();
        find_build_id(NoteIterator::<Elf64>::new(endian, 4, &notes).ok()?, endian)
    }

    /// Whether `kallsyms` can be read, and has the anchor where the recording has it.
    #[doc(hidden)]
    pub fn has_anchor_in_place(&self) -> bool {
        let text =
            self.kallsyms.as_deref().and_then(|path| lists::read(&Files::default(), path).ok());
        let labels = text.as_deref().and_then(|text| lists::labels(text).ok());
        labels.and_then(|labels| self.distance_moved(&labels)) == Some(0)
    }
}
