//! A small `kcore`, with only the code.

use std::io;
use std::ops::Range;
use std::path::Path;

use object::elf::{ET_CORE, PF_R, PF_X, PT_LOAD};

use super::kcore::{HEADER_SIZE, Kcore, SEGMENT_SIZE};
use super::{KernelError, KernelFiles, KernelProblem, lists, parts};
use crate::Files;

const PAGE_SIZE: u64 = 4096;

impl KernelFiles {
    /// An ELF core file with what `kcore` has of the code that `kallsyms` and `modules` place.
    #[doc(hidden)]
    pub fn copy_code(&self) -> Result<Vec<u8>, KernelError> {
        let absent = |name| KernelProblem::Io(io::ErrorKind::NotFound.into()).at(Path::new(name));
        let kallsyms = self.kallsyms.as_deref().ok_or_else(|| absent("kallsyms"))?;
        let files = Files::default();
        let mut kcore = Kcore::open(&files, self.kcore.as_deref().ok_or_else(|| absent("kcore"))?)?;
        let text = lists::read(&files, kallsyms)?;
        // Of the kernel's own symbols, which are nearly all, only the ends of its text matter.
        let is_needed =
            |line: &&str| matches!(line.as_bytes(), [.., b']'] | [.., b'e', b'x', b't']);
        let text = text.split('\n').filter(is_needed).collect::<Vec<_>>().join("\n");
        let labels = lists::labels(&text).map_err(|problem| problem.at(kallsyms))?;
        let modules = self.read_modules(&files)?;
        let mut ranges: Vec<_> = parts(&labels, &modules).into_iter().map(|it| it.1).collect();
        ranges.sort_by_key(|range| range.start);
        let (mut pieces, mut copied_until) = (Vec::new(), 0);
        for Range { start, end } in ranges {
            pieces.extend(kcore.code(&(start.max(copied_until)..end))?);
            copied_until = copied_until.max(end);
        }
        Ok(core_file(kcore.machine, &pieces))
    }
}

fn core_file(machine: u16, pieces: &[(u64, Vec<u8>)]) -> Vec<u8> {
    let count = pieces.len() as u64;
    let kind = u64::from(ET_CORE) | u64::from(machine) << 16 | 1 << 32;
    let sizes = HEADER_SIZE << 32 | SEGMENT_SIZE << 48;
    let mut words = vec![u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), 0, kind];
    words.extend([0, HEADER_SIZE, 0, sizes, count]);
    let first = (HEADER_SIZE + SEGMENT_SIZE * count).next_multiple_of(PAGE_SIZE);
    let mut offset = first;
    for (address, code) in pieces {
        let (kind, size) = (u64::from(PT_LOAD) | u64::from(PF_R | PF_X) << 32, code.len() as u64);
        words.extend([kind, offset, *address, 0, size, size, 1]);
        offset += size;
    }
    let mut file: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    file.resize(first as usize, 0);
    for (_, code) in pieces {
        file.extend_from_slice(code);
    }
    file
}

#[cfg(test)]
mod tests {
    use object::elf::EM_AARCH64;

    use super::*;

    #[test]
    fn a_copy_of_thousands_of_pieces_reads_back() {
        let pieces: Vec<_> =
            (1..=3000_u64).map(|it| (it << 12, it.to_le_bytes().to_vec())).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, core_file(EM_AARCH64, &pieces)).unwrap();
        let mut kcore = Kcore::open(&Files::default(), file.path()).unwrap();
        assert_eq!(kcore.machine, EM_AARCH64);
        assert_eq!(kcore.code(&(3000 << 12..u64::MAX)).unwrap().as_ref(), pieces.last());
    }
}
