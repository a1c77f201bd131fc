//! An image's symbols, by file offset.
//!
//! Loading sorts numbers and reads no names. A symbol's name is chosen among its aliases and
//! demangled when it is first asked for.

mod arm_plt;
mod definitions;
mod demangle;
mod mini;
mod plt;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ffi::CStr;
use std::io;
use std::iter::successors;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use object::elf::{SHT_DYNSYM, SHT_SYMTAB};

pub(crate) use self::definitions::Binding;
use self::definitions::Definition;
pub(crate) use self::demangle::demangle;
use self::plt::Target;
use crate::contents::Contents;
use crate::elf::Layout;

const PAGE_SIZE: u64 = 4096;

/// A named range of an image.
///
/// Names come from `.symtab`, in the image or in its debug file, or else from `.dynsym` and
/// `.gnu_debugdata`. Of aliases, the one that perf prints is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its number in the image: from zero, in order of `start`.
    pub index: u32,
    /// The demangled name, without parameters; `name@plt` for a stub of the PLT.
    /// Invalid UTF-8 is replaced; control characters stay.
    pub name: &'a str,
    /// The file offset of its first byte.
    pub start: u64,
    /// Its size in bytes. A symbol that states none reaches to the next.
    pub size: u64,
}

enum Origin {
    /// The equally good aliases, as a range of `SymbolTable::aliases`.
    Defined(Range<u32>),
    Plt(Target),
}

struct Entry {
    start: u64,
    size: u64,
    /// The latest entry before this one that covers its start.
    enclosing: Option<u32>,
    origin: Origin,
    name: OnceLock<Box<str>>,
}

impl Entry {
    fn new(start: u64, size: u64, origin: Origin) -> Self {
        Self { start, size, enclosing: None, origin, name: OnceLock::new() }
    }
}

#[derive(Default)]
pub(crate) struct SymbolTable {
    /// In order of `start`, no two at the same.
    entries: Vec<Entry>,
    /// Their starts alone, which are quicker to search.
    starts: Vec<u64>,
    /// Offsets of names in the debug file if there is one, or else in the image.
    aliases: Vec<u64>,
    debug_file: Option<Contents>,
}

impl SymbolTable {
    /// A damaged `.gnu_debugdata` is passed to `report`.
    pub(crate) fn load<'a>(
        image: &[u8],
        layout: &Layout,
        debug_file: impl FnOnce() -> Option<&'a Contents>,
        report: impl FnOnce(io::Error),
    ) -> Self {
        let mut table = Self::default();
        let from_debug_file = || {
            let file = debug_file()?;
            let definitions = definitions::read(file.bytes(), SHT_SYMTAB, layout)?;
            Some((definitions, Contents::shared(file.share(), PathBuf::new())))
        };
        let from_packed = || {
            let (definitions, names) = mini::read(image, layout).map_err(report).ok()??;
            Some((definitions, Contents::from_bytes(names)))
        };
        let definitions = definitions::read(image, SHT_SYMTAB, layout)
            .or_else(|| {
                let (definitions, names) = from_debug_file().or_else(from_packed)?;
                table.debug_file = Some(names);
                Some(definitions)
            })
            .or_else(|| definitions::read(image, SHT_DYNSYM, layout))
            .unwrap_or_default();
        table.define(definitions);
        let stubs = plt::read(image, layout).into_iter();
        table.entries.extend(stubs.map(|s| Entry::new(s.start, s.size, Origin::Plt(s.target))));
        table.entries.sort_by_key(|entry| entry.start);
        table.entries.dedup_by_key(|entry| entry.start);
        table.settle_extents();
        table
    }

    /// From a list of offsets, bindings and names, which states no sizes.
    pub(crate) fn listed<'a>(symbols: impl Iterator<Item = (u64, Binding, &'a str)>) -> Self {
        Self::named(symbols.map(|(start, binding, name)| (start, 0, binding, name)))
    }

    /// From a list of offsets, sizes and names.
    pub(crate) fn sized<'a>(symbols: impl Iterator<Item = (u64, u64, &'a str)>) -> Self {
        Self::named(symbols.map(|(start, size, name)| (start, size, Binding::Global, name)))
    }

    fn named<'a>(symbols: impl Iterator<Item = (u64, u64, Binding, &'a str)>) -> Self {
        let (mut table, mut names) = (Self::default(), Vec::new());
        let definitions = symbols.map(|(start, size, binding, name)| {
            let definition = Definition { start, size, binding, name: names.len() as u64 };
            names.extend(name.bytes().chain([0]));
            definition
        });
        table.define(definitions.collect());
        table.debug_file = Some(Contents::from_bytes(names));
        table.settle_extents();
        table
    }

    pub(crate) fn index_at(&self, offset: u64) -> Option<u32> {
        let after = self.starts.partition_point(|&start| start <= offset);
        self.innermost(after, offset)
    }

    pub(crate) fn get(&self, index: u32, image: &[u8]) -> Option<Symbol<'_>> {
        let entry = self.entries.get(index as usize)?;
        let name = entry.name.get_or_init(|| self.name(&entry.origin, image).into());
        Some(Symbol { index, name, start: entry.start, size: entry.size })
    }

    /// The symbol at `offset` with its start, or else the start of the stretch that has none, and
    /// the first later offset at which the answer may differ.
    pub(crate) fn around(&self, offset: u64) -> (Option<u32>, Range<u64>) {
        let after = self.starts.partition_point(|&start| start <= offset);
        let next = self.entries.get(after).map_or(u64::MAX, |entry| entry.start);
        let entry = |index: u32| &self.entries[index as usize];
        let end = |index| entry(index).start.saturating_add(entry(index).size);
        if let Some(index) = self.innermost(after, offset) {
            return (Some(index), entry(index).start..end(index).min(next));
        }
        let before = successors((after as u32).checked_sub(1), |&index| entry(index).enclosing);
        (None, before.map(end).max().unwrap_or(0)..next)
    }

    /// Of aliases, the one whose demangled form is the symbol's name.
    pub(crate) fn linkage_name<'a>(&'a self, index: u32, image: &'a [u8]) -> Option<Cow<'a, str>> {
        let Origin::Defined(aliases) = &self.entries.get(index as usize)?.origin else {
            return Some(self.get(index, image)?.name.into());
        };
        let file = self.debug_file.as_ref().map_or(image, Contents::bytes);
        let offset = match self.aliases[aliases.start as usize..aliases.end as usize] {
            [only] => only,
            ref several => {
                let name = self.get(index, image)?.name;
                *several.iter().find(|&&offset| demangled_at(file, offset) == name)?
            }
        };
        Some(String::from_utf8_lossy(name_at(file, offset)))
    }

    fn define(&mut self, mut definitions: Vec<Definition>) {
        definitions.sort_by_key(|definition| definition.start);
        for aliases in definitions.chunk_by(|a, b| a.start == b.start) {
            self.add_aliases(aliases);
        }
    }

    /// Keeps the aliases that have a size and the strongest binding. As in perf, the last one
    /// always counts as having a size, since it is the one that is stretched to the next symbol.
    fn add_aliases(&mut self, aliases: &[Definition]) {
        let ranked = aliases.iter().enumerate().map(|(position, alias)| {
            ((alias.size > 0 || position + 1 == aliases.len(), alias.binding), alias)
        });
        let best = ranked.clone().map(|(rank, _)| rank).max();
        let first = self.aliases.len() as u32;
        let mut size = 0;
        for (_, alias) in ranked.filter(|&(rank, _)| Some(rank) == best) {
            self.aliases.push(alias.name);
            size = size.max(alias.size);
        }
        let origin = Origin::Defined(first..self.aliases.len() as u32);
        self.entries.push(Entry::new(aliases[0].start, size, origin));
    }

    /// Gives a size to entries without one, and links each entry to the one around it.
    fn settle_extents(&mut self) {
        self.starts = self.entries.iter().map(|entry| entry.start).collect();
        for index in 0..self.entries.len() {
            let Entry { start, size, .. } = self.entries[index];
            if size == 0 {
                let next = self.entries.get(index + 1);
                self.entries[index].size =
                    next.map_or(through_next_page(start), |e| e.start - start);
            }
            self.entries[index].enclosing = self.innermost(index, start);
        }
    }

    /// The last of the first `count` entries to cover `offset`, which none of them starts after.
    fn innermost(&self, count: usize, offset: u64) -> Option<u32> {
        let entry = |index: u32| &self.entries[index as usize];
        successors((count as u32).checked_sub(1), |&index| entry(index).enclosing)
            .find(|&index| offset - entry(index).start < entry(index).size)
    }

    fn name(&self, origin: &Origin, image: &[u8]) -> String {
        match *origin {
            Origin::Defined(ref aliases) => self.best_alias(aliases, image),
            Origin::Plt(Target::Import { name }) => demangled_at(image, name) + "@plt",
            Origin::Plt(Target::Indirect { resolver }) => {
                let found = self.entries.binary_search_by_key(&resolver, |entry| entry.start);
                match found.map(|index| &self.entries[index].origin) {
                    Ok(Origin::Defined(aliases)) => self.best_alias(aliases, image) + "@plt",
                    _ => format!("ifunc_{resolver:#x}@plt"),
                }
            }
        }
    }

    /// The name with the fewest leading underscores, then the longest, then the first.
    fn best_alias(&self, aliases: &Range<u32>, image: &[u8]) -> String {
        let file = self.debug_file.as_ref().map_or(image, Contents::bytes);
        self.aliases[aliases.start as usize..aliases.end as usize]
            .iter()
            .map(|&offset| demangled_at(file, offset))
            .min_by_key(|name| {
                (name.bytes().take_while(|&byte| byte == b'_').count(), Reverse(name.len()))
            })
            .unwrap_or_default()
    }
}

/// The size that a last symbol is taken to have, if it states none.
pub(crate) fn through_next_page(start: u64) -> u64 {
    PAGE_SIZE + start.wrapping_neg() % PAGE_SIZE
}

/// The offset of the symbol that `.symtab` calls `name`, whatever its aliases.
pub(crate) fn offset_of(name: &str, image: &[u8], layout: &Layout) -> Option<u64> {
    let mut definitions = definitions::read(image, SHT_SYMTAB, layout)?.into_iter();
    definitions.find(|it| name_at(image, it.name) == name.as_bytes()).map(|it| it.start)
}

fn demangled_at(file: &[u8], offset: u64) -> String {
    demangle(name_at(file, offset))
}

fn name_at(file: &[u8], offset: u64) -> &[u8] {
    let name = file.get(offset as usize..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
    name.unwrap_or_default().to_bytes()
}
