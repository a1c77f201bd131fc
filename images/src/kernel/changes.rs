//! A kernel changes its own code: static keys, ftrace, kprobes and BPF.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::symbols::SymbolTable;
use crate::{AddressSpaces, Cause, Images, Mapping};

/// Something that a running kernel did to its code.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KernelChange {
    /// It replaced bytes. Either side is empty where code was made or removed.
    Poke {
        /// Where.
        address: u64,
        /// The bytes before.
        old: Box<[u8]>,
        /// The bytes after.
        new: Box<[u8]>,
    },
    /// It made a function outside its files, such as a BPF program. Pokes give the bytes.
    Function {
        /// Where.
        range: Range<u64>,
        /// Its symbol.
        name: String,
    },
}

impl KernelChange {
    /// What to map over `kernel` at each time, in order, for each version of its code to show.
    ///
    /// It does not matter when `kernel` was copied, since the first poke at each place says what
    /// was there before. So all versions are cut at the same places, and share all that is between.
    pub fn versions(
        mut changes: Vec<(u64, Self)>,
        kernel: &[Mapping],
        images: &mut Images,
    ) -> Vec<(u64, Mapping)> {
        let mut spaces = AddressSpaces::builder();
        for mapping in kernel {
            spaces.map_global(0, mapping.clone());
        }
        let spaces = spaces.build();
        let copied = |address| spaces.find(spaces.view(-1, 0), address);
        // Functions that are not in the copy, by start. They never overlap.
        let mut made = BTreeMap::<u64, Mapping>::new();
        let (mut originals, mut versions) = (Vec::new(), Vec::new());
        changes.sort_by_key(|&(time, _)| time);
        for (time, change) in changes {
            match change {
                Self::Poke { address, old, new } => {
                    let nearest = made.range(..=address).next_back().map(|(_, it)| it);
                    if let Some(function) = nearest.filter(|it| address < it.end) {
                        versions.push((time, function.patched(address, new)));
                    } else if let Some(mapping) = copied(address) {
                        originals.push((0, mapping.patched(address, old)));
                        versions.push((time, mapping.patched(address, new)));
                    }
                }
                Self::Function { range, .. } if range.is_empty() => {}
                Self::Function { range, name } => {
                    made.extract_if(range.clone(), |_, _| true).for_each(drop);
                    if let Some((_, before)) = made.range_mut(..range.start).next_back() {
                        before.end = before.end.min(range.start);
                    }
                    let name_to_match = (time > 0).then_some(&*name);
                    match copied(range.start).filter(|it| holds(it, range.start, name_to_match)) {
                        Some(_) if time == 0 => {}
                        Some(it) => {
                            versions.push((time, it.clipped(range.start..range.end.min(it.end))));
                        }
                        None => {
                            let mapping = without_code(&name, range, images);
                            made.insert(mapping.start, mapping.clone());
                            versions.push((time, mapping));
                        }
                    }
                }
            }
        }
        originals.into_iter().rev().chain(versions).collect()
    }
}

/// Whether the copy has the code of a function that starts at `address`.
fn holds(mapping: &Mapping, address: u64, name: Option<&str>) -> bool {
    let offset = mapping.offset_of(address);
    let symbol = mapping.image.symbol_at(offset).filter(|symbol| symbol.start == offset);
    mapping.image.bytes().is_ok()
        && symbol.is_some_and(|it| name.is_none_or(|name| it.name == name))
}

fn without_code(name: &str, range: Range<u64>, images: &mut Images) -> Mapping {
    let image = images.add_absent(name, Cause::KernelMade);
    image.set_symbols(SymbolTable::sized([(0, range.end - range.start, name)].into_iter()));
    Mapping::new(range.start, range.end, 0, image)
}
