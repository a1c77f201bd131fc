//! `MiniDebugInfo`: an ELF file, compressed in `.gnu_debugdata`, with the symbols that `.dynsym` lacks.

use std::io;

use auxtrace_storage::Limit;
use lzma_rust2::XzReader;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};
use object::{Object, ObjectSection};

use super::definitions::{self, Definition};
use super::name_at;
use crate::elf::Layout;

const UNPACKED: Limit = Limit::bytes(256 << 20, "MiniDebugInfo");

/// The symbols of both tables, and the text in which their names lie.
pub(super) fn read(
    image: &[u8],
    layout: &Layout,
) -> io::Result<Option<(Vec<Definition>, Vec<u8>)>> {
    let elf = object::File::parse(image).ok();
    let Some(section) = elf.as_ref().and_then(|elf| elf.section_by_name(".gnu_debugdata")) else {
        return Ok(None);
    };
    let (packed, kilobytes) = (section.data().map_err(io::Error::other)?, UNPACKED.most() >> 10);
    let mut file = UNPACKED.read(XzReader::new_mem_limit(packed, false, kilobytes as u32))?;
    if Layout::parse(&file).is_none() {
        return Err(io::Error::other("it holds no whole ELF file"));
    }
    let mut symbols = definitions::read(&file, SHT_SYMTAB, layout).unwrap_or_default();
    for mut symbol in definitions::read(image, SHT_DYNSYM, layout).unwrap_or_default() {
        let name = name_at(image, symbol.name);
        UNPACKED.check((file.len() + name.len()) as u64)?;
        symbol.name = file.len() as u64;
        file.extend(name.iter().chain(&[0]));
        symbols.push(symbol);
    }
    Ok(Some((symbols, file)))
}
