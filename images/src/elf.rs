//! What an ELF file's headers say about loading it.

use object::elf::{
    ELF_NOTE_GNU, EM_X86_64, NT_GNU_BUILD_ID, PF_X, PT_LOAD, SHF_EXECINSTR, SHT_NOBITS,
};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{Endianness, ReadRef};

use crate::BuildId;

pub(crate) type Elf32 = object::elf::FileHeader32<Endianness>;
pub(crate) type Elf64 = object::elf::FileHeader64<Endianness>;

/// The part of a loadable segment that comes from the file.
#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) address: u64,
    pub(crate) file_offset: u64,
    pub(crate) size: u64,
    pub(crate) executable: bool,
}

#[derive(Clone)]
pub(crate) struct Layout {
    pub(crate) is_32_bit: bool,
    pub(crate) build_id: Option<BuildId>,
    pub(crate) segments: Vec<Segment>,
    /// Whether both header tables can be read. Linkers put one last, so a cut file fails this.
    pub(crate) is_whole: bool,
    /// Whether the code was left out, as it is from a debug file.
    pub(crate) lacks_code: bool,
}

impl Layout {
    pub(crate) fn parse(file: &[u8]) -> Option<Self> {
        Self::read(file)
    }

    pub(crate) fn read<'a>(file: impl ReadRef<'a>) -> Option<Self> {
        Self::parse_as::<Elf64>(file).or_else(|| Self::parse_as::<Elf32>(file))
    }

    fn parse_as<'a, Elf: FileHeader>(file: impl ReadRef<'a>) -> Option<Self> {
        let header = Elf::parse(file).ok()?;
        let endian = header.endian().ok()?;
        let (program, sections) =
            (header.program_headers(endian, file), header.section_headers(endian, file));
        let is_whole = program.is_ok() && sections.is_ok();
        let (program, sections) = (program.unwrap_or_default(), sections.unwrap_or_default());
        let is_code =
            |it: &&Elf::SectionHeader| it.sh_flags(endian).into() & u64::from(SHF_EXECINSTR) != 0;
        let mut code = sections.iter().filter(is_code).peekable();
        let lacks_code = code.peek().is_some() && code.all(|it| it.sh_type(endian) == SHT_NOBITS);
        let segments = program
            .iter()
            .filter(|segment| segment.p_type(endian) == PT_LOAD)
            .map(|segment| Segment {
                address: segment.p_vaddr(endian).into(),
                file_offset: segment.p_offset(endian).into(),
                size: segment.p_filesz(endian).into(),
                executable: segment.p_flags(endian) & PF_X != 0,
            })
            .collect();
        let build_id = (program.iter().map(|segment| segment.notes(endian, file)))
            .chain(sections.iter().map(|section| section.notes(endian, file)))
            .find_map(|notes| find_build_id::<Elf>(notes.ok()??, endian));
        // The x32 ABI puts 64-bit code in a 32-bit file.
        let is_32_bit = !header.is_type_64() && header.e_machine(endian) != EM_X86_64;
        Some(Self { is_32_bit, build_id, segments, is_whole, lacks_code })
    }

    pub(crate) fn address_to_offset(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|s| translate(address, s.address, s.file_offset, s.size))
    }

    pub(crate) fn offset_to_address(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|s| translate(offset, s.file_offset, s.address, s.size))
    }
}

/// Moves `value` from the `size` bytes at `from` to the same place in those at `to`.
fn translate(value: u64, from: u64, to: u64, size: u64) -> Option<u64> {
    value.checked_sub(from).filter(|&within| within < size)?.checked_add(to)
}

pub(crate) fn find_build_id<Elf: FileHeader>(
    notes: NoteIterator<'_, Elf>,
    endian: Elf::Endian,
) -> Option<BuildId> {
    notes
        .map_while(Result::ok)
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID)
        .and_then(|note| BuildId::new(note.desc()))
}
