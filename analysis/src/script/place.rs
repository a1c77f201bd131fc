//! An address's names and code.

use std::borrow::Cow;
use std::fmt::Write;

use auxtrace_images::{Mapping, Symbol};
use auxtrace_isa::{Kind, Mode};

use super::fields::Columns;
use crate::stacks::file_name;
use crate::text::escape;

const UNKNOWN: &str = "[unknown]";

/// An address, and what is mapped there.
pub(super) struct Place {
    pub address: u64,
    pub mapping: Option<Mapping>,
}

impl Place {
    /// The symbol, and the distance from its start.
    pub fn symbol(&self) -> Option<(Symbol<'_>, u64)> {
        let mapping = self.mapping.as_ref()?;
        let offset = mapping.offset_of(self.address);
        mapping.image.symbol_at(offset).map(|symbol| (symbol, offset - symbol.start))
    }

    pub fn image_name(&self) -> Cow<'_, str> {
        escape(self.mapping.as_ref().map_or(UNKNOWN, |mapping| mapping.image.name()).as_bytes())
    }

    /// The instruction here, if the image alone tells its mode, as it does not for 32-bit Arm.
    pub fn instruction(&self, is_arm: bool) -> Option<(Mode, &[u8])> {
        let mode = match (is_arm, self.mapping.as_ref()?.image.is_32_bit()) {
            (true, Some(false)) => Mode::A64,
            (true, _) => return None,
            (false, Some(true)) => Mode::X86_32,
            (false, _) => Mode::X86_64,
        };
        let code = self.code_from(0)?;
        Some((mode, &code[..auxtrace_isa::decode(mode, code).ok()?.len.into()]))
    }

    /// Whether the Arm instruction before this one is an `svc`.
    pub fn follows_system_call(&self) -> bool {
        let is_svc = |&(mode, len): &(Mode, u8)| {
            let found = self.code_from(len.into()).map(|code| auxtrace_isa::decode(mode, code));
            matches!(found, Some(Ok(it)) if it.kind == Kind::Syscall && it.len == len)
        };
        let candidates = [(Mode::A64, 4), (Mode::A32, 4), (Mode::T32, 2)];
        match self.mapping.as_ref().and_then(|mapping| mapping.image.is_32_bit()) {
            Some(true) => candidates[1..].iter().any(is_svc),
            _ => is_svc(&candidates[0]),
        }
    }

    /// The image's bytes, starting `back` bytes before this address.
    fn code_from(&self, back: u64) -> Option<&[u8]> {
        let mapping = self.mapping.as_ref()?;
        if let Some(patch) = mapping.patch() {
            return patch.get((self.address - mapping.start).checked_sub(back)? as usize..);
        }
        let offset = usize::try_from(mapping.offset_of(self.address).checked_sub(back)?).ok()?;
        mapping.image.bytes().ok()?.get(offset..)
    }

    pub fn put_symbol(&self, out: &mut String, with_offset: bool) {
        let Some((symbol, offset)) = self.symbol() else { return out.push_str(UNKNOWN) };
        out.push_str(&escape(symbol.name.as_bytes()));
        if with_offset {
            put!(out, "+{offset:#x}");
        }
    }

    /// On a line of its own. Without DWARF it is the address in the image.
    pub fn put_source_line(&self, out: &mut String, columns: Columns) {
        let Some(mapping) = self.mapping.as_ref().filter(|_| columns.has(Columns::SRCLINE)) else {
            return;
        };
        let (image, offset) = (&mapping.image, mapping.offset_of(self.address));
        if let Some(at) = image.line_at(offset) {
            put!(out, "\n  {}:{}", escape(file_name(&at.file).as_bytes()), at.line);
        } else {
            let address = image.offset_to_address(offset).unwrap_or(offset);
            put!(out, "\n  {}[{address:x}]", escape(file_name(image.name()).as_bytes()));
        }
    }

    pub fn put_names(&self, out: &mut String, columns: Columns) {
        if columns.has(Columns::SYM) {
            out.push(' ');
            self.put_symbol(out, columns.has(Columns::SYMOFF));
        }
        if columns.has(Columns::DSO) {
            put!(out, " ({})", self.image_name());
        }
    }
}
