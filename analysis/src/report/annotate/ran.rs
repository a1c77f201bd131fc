//! What ran of one function, with enough of its code to list it without its image.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use auxtrace_images::Image;
use auxtrace_isa::{Disassembler, Mode};
use serde::{Deserialize, Serialize};

use super::{Line, Listing};
use crate::cost::Cost;
use crate::report::rows::Source;
use crate::stacks::entries::Calls;

/// A part names a mode by its place here.
const MODES: [Mode; 6] =
    [Mode::X86_16, Mode::X86_32, Mode::X86_64, Mode::A64, Mode::A32, Mode::T32];
const LONGEST_INSTRUCTION: usize = 15;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ran {
    /// By file offset. They count only where an instruction ran.
    calls: BTreeMap<u64, Calls>,
    /// The mode and cost of each instruction that ran, by file offset.
    instructions: BTreeMap<u64, (usize, Cost)>,
    /// Where the function ends, if that is known.
    end: Option<u64>,
    /// For each offset that may be listed.
    places: BTreeMap<u64, Place>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    /// As the ELF file has it, or else the file offset.
    pub address: u64,
    code: Vec<u8>,
    pub line: Option<(String, u32)>,
    /// The innermost function, if it was inlined.
    pub inlined: Option<String>,
}

impl Ran {
    pub fn count(&mut self, offset: u64, mode: Option<Mode>, cost: Cost, calls: Calls) {
        if calls != Calls::default() {
            self.calls.entry(offset).or_default().add(calls);
        }
        let Some(mode) = mode else { return };
        let mode = MODES.iter().position(|&it| it == mode).unwrap_or(usize::MAX);
        self.instructions.entry(offset).or_insert((mode, Cost::default())).1.add(cost, 1);
    }

    /// Copies what the listing needs. With more instructions counted it would need no more than
    /// the copies made for them, because each stretch that it reads only gets shorter.
    pub fn copy_code(&mut self, image: &Image, start: u64) {
        let extent = image.extent_at(start);
        self.end = extent.is_function.then_some(extent.end);
        let bytes = image.bytes().unwrap_or_default();
        let code = |offset: u64| {
            let rest = bytes.get(offset as usize..).unwrap_or_default();
            &rest[..rest.len().min(LONGEST_INSTRUCTION)]
        };
        let places = self.listed(start, code).into_keys().map(|offset| {
            let Source { line, inlined } = Source::at(image, offset, true);
            let line = line.map(|it| (it.file.to_string(), it.line));
            let address = image.offset_to_address(offset).unwrap_or(offset);
            (offset, Place { address, code: code(offset).to_vec(), line, inlined })
        });
        self.places = places.collect();
    }

    pub fn add(&mut self, other: Self) {
        other
            .calls
            .into_iter()
            .for_each(|(at, calls)| self.calls.entry(at).or_default().add(calls));
        for (offset, (mode, cost)) in other.instructions {
            self.instructions.entry(offset).or_insert((mode, Cost::default())).1.add(cost, 1);
        }
        self.end = self.end.max(other.end);
        for (offset, place) in other.places {
            match self.places.entry(offset) {
                Entry::Occupied(ours) if ours.get().line.is_some() => {}
                entry => drop(entry.insert_entry(place)),
            }
        }
    }

    pub fn list(&self, image: String, start: u64) -> Listing {
        let code = |offset| self.places.get(&offset).map_or(&[][..], |place| &place.code);
        let (mut own, mut disassembler) = (Cost::default(), Disassembler::new());
        let lines = self.listed(start, code).into_iter().filter_map(|(offset, (mode, cost))| {
            own.add(cost, 1);
            let (place, mut text) = (self.places.get(&offset)?.clone(), String::new());
            let append =
                |&mode| disassembler.append(mode, &place.code, place.address, &mut text).ok();
            if MODES.get(mode).and_then(append).is_none() {
                text.push_str("(bad)");
            }
            Some(Line { own: cost.into(), text, place })
        });
        let lines = lines.collect();
        let mut calls = Calls::default();
        let counted =
            self.calls.iter().filter(|(offset, _)| self.instructions.contains_key(offset));
        counted.for_each(|(_, &more)| calls.add(more));
        Listing { image, own: own.into(), calls: calls.count(), lines }
    }

    /// Reads on from each instruction that ran up to the next, if the function's borders are known.
    /// So data amid the code can upset no more than its own stretch.
    fn listed<'a>(
        &self,
        start: u64,
        code: impl Fn(u64) -> &'a [u8],
    ) -> BTreeMap<u64, (usize, Cost)> {
        let mut all = self.instructions.clone();
        let ran = || self.instructions.iter().map(|(&at, &(mode, _))| (at, mode));
        let Some(((_, first_mode), end)) = ran().next().zip(self.end) else { return all };
        let stops = ran().map(|(at, _)| at).chain([end]);
        for ((mut offset, mode), stop) in [(start, first_mode)].into_iter().chain(ran()).zip(stops)
        {
            while let Some(Ok(found)) =
                MODES.get(mode).map(|&it| auxtrace_isa::decode(it, code(offset)))
                && u64::from(found.len) <= stop.saturating_sub(offset)
            {
                all.entry(offset).or_insert((mode, Cost::default()));
                offset += u64::from(found.len);
            }
        }
        all
    }
}
