//! The DWARF sections of an ELF file, decompressed.

use std::io::{self, Read};
use std::sync::Arc;

use auxtrace_storage::Limit;
use gimli::{EndianArcSlice, RunTimeEndian, SectionId};
use object::{CompressedData, CompressionFormat, File, Object, ObjectSection};

use super::LinesProblem;

pub(super) type Reader = EndianArcSlice<RunTimeEndian>;
pub(super) type Dwarf = gimli::Dwarf<Reader>;

const UNPACKED: Limit = Limit::bytes(256 << 20, "a compressed section");

/// These describe variables, types and macros, and are often the largest.
const UNUSED: [SectionId; 5] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugTypes,
];

pub(super) fn read(elf: &[u8]) -> Result<Dwarf, LinesProblem> {
    let elf = File::parse(elf).map_err(LinesProblem::damaged)?;
    let endian = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let find = |id: SectionId| {
        let old_compressed_name = || elf.section_by_name(&id.name().replacen('.', ".z", 1));
        elf.section_by_name(id.name()).or_else(old_compressed_name)
    };
    if find(SectionId::DebugLine).and_then(|it| it.file_range()).is_none_or(|(_, size)| size == 0) {
        return Err(LinesProblem::NoDwarf);
    }
    Dwarf::load(|id| {
        let bytes = match find(id).filter(|_| !UNUSED.contains(&id)) {
            Some(section) => (section.compressed_data().map_err(io::Error::other))
                .and_then(decompress)
                .map_err(|error| LinesProblem::damaged(format_args!("{}: {error}", id.name())))?,
            None => Arc::default(),
        };
        Ok(Reader::new(bytes, endian))
    })
}

fn decompress(section: CompressedData<'_>) -> io::Result<Arc<[u8]>> {
    let stream: Box<dyn Read> = match section.format {
        CompressionFormat::None => return Ok(section.data.into()),
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(section.data)),
        CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(section.data)?),
        _ => return Err(io::Error::other("unknown compression")),
    };
    UNPACKED.unpacking(section.data.len()).check(section.uncompressed_size)?;
    // The stated size may be wrong, so it is a limit and reserves nothing.
    let mut bytes = Vec::new();
    stream.take(section.uncompressed_size.saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() as u64 != section.uncompressed_size {
        return Err(io::Error::other("it decompresses to another size than it states"));
    }
    Ok(bytes.into())
}
