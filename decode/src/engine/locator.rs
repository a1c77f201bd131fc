//! Finds the node at an address, in the address space that is current.

use std::ops::Range;
use std::sync::Arc;

use auxtrace_images::{AddressSpaces, Image, View};
use auxtrace_isa::{DecodeError, MAX_INSTRUCTION_LEN, Mode};

use super::graph::{Graph, MAX_REGION_BYTES, RegionCode};
use super::rules::Rules;
use crate::flow::ErrorCause;

const TARGET_BITS: u32 = 15;
const RECENT_PLACEMENTS: usize = 16;

/// A region at an address.
#[derive(Clone, Copy)]
struct Placement {
    start: u64,
    len: u32,
    region: u32,
}

/// An address, its space's tag, and its table. Zeros match nothing.
type Target = (u64, u32, u32);

pub(crate) struct Locator<'a> {
    spaces: &'a AddressSpaces,
    view: View,
    /// Whether `view` is of a guest's own code.
    is_guest: bool,
    /// `None` until the trace states it; the image's own class decides meanwhile.
    mode: Option<Mode>,
    rules: Rules,
    /// Stands for `view` and `mode`, and is never 0.
    tag: u32,
    recent: Vec<Placement>,
    /// A direct-mapped cache of where indirect branches and returns went.
    targets: Box<[Target; 1 << TARGET_BITS]>,
}

impl<'a> Locator<'a> {
    pub fn new(spaces: &'a AddressSpaces) -> Self {
        let targets = vec![(0, 0, 0); 1 << TARGET_BITS].try_into().expect("the lengths are equal");
        let view = spaces.view(-1, 0);
        Self {
            spaces,
            view,
            is_guest: false,
            mode: None,
            rules: Rules::Pt,
            tag: tag(view, None),
            recent: Vec::new(),
            targets,
        }
    }

    /// Forgets every id of a graph that was replaced.
    pub fn clear(&mut self) {
        self.recent.clear();
        self.targets.fill((0, 0, 0));
    }

    pub fn mode(&self) -> Option<Mode> {
        self.mode
    }

    pub fn rules(&self) -> Rules {
        self.rules
    }

    pub fn set_rules(&mut self, rules: Rules) {
        if std::mem::replace(&mut self.rules, rules) != rules {
            self.clear();
        }
    }

    /// Stands for the address space and the mode.
    #[inline]
    pub fn tag(&self) -> u32 {
        self.tag
    }

    /// Equal keys have the same table, as long as the rules stay. None is 0.
    #[inline]
    pub fn key(&self, ip: u64) -> u128 {
        u128::from(ip) | u128::from(self.tag) << 64
    }

    pub fn set_mode(&mut self, mode: Option<Mode>) {
        self.switch(self.view, mode);
    }

    pub fn set_view(&mut self, view: View, is_guest: bool) {
        self.is_guest = is_guest;
        self.switch(view, self.mode);
    }

    fn switch(&mut self, view: View, mode: Option<Mode>) {
        (self.view, self.mode) = (view, mode);
        if std::mem::replace(&mut self.tag, tag(view, mode)) != self.tag {
            self.recent.clear();
        }
    }

    /// The table of the node at `ip`, if there is an instruction there.
    #[inline]
    pub fn table(&mut self, graph: &mut Graph, ip: u64) -> Option<u32> {
        self.known_table(ip).or_else(|| self.find_table(graph, ip))
    }

    /// The same, if it is in the cache.
    #[inline]
    pub fn known_table(&self, ip: u64) -> Option<u32> {
        let (address, tag, table) = self.targets[slot_of(ip)];
        (address == ip && tag == self.tag).then_some(table)
    }

    #[cold]
    fn find_table(&mut self, graph: &mut Graph, ip: u64) -> Option<u32> {
        let node = self.node(graph, ip).ok()?;
        let table = graph.table_of(node);
        self.targets[slot_of(ip)] = (ip, self.tag, table);
        Some(table)
    }

    pub fn node(&mut self, graph: &mut Graph, ip: u64) -> Result<u32, ErrorCause> {
        let (region, offset) = self.region(graph, ip)?;
        match graph.node_at(region, offset) {
            Ok(node) => Ok(node),
            Err(DecodeError::Invalid) => Err(ErrorCause::BadInstruction),
            Err(DecodeError::Truncated) => self.splice(graph, ip),
        }
    }

    /// The image that is mapped at `ip`, and the offset in its file.
    pub fn file_position(&self, ip: u64) -> Option<(Arc<Image>, u64)> {
        let mapping = self.spaces.find(self.view, ip)?;
        Some((mapping.image, mapping.file_offset.wrapping_add(ip - mapping.start)))
    }

    /// The mapping that holds `ip`, if its file is missing.
    pub fn codeless_around(&self, ip: u64) -> Option<Range<u64>> {
        let mapping = self.spaces.find(self.view, ip)?;
        mapping.image.bytes().is_err().then_some(mapping.start..mapping.end)
    }

    /// The region that holds `ip`, and the offset in it.
    fn region(&mut self, graph: &mut Graph, ip: u64) -> Result<(u32, u32), ErrorCause> {
        let holds = |place: &&Placement| ip.wrapping_sub(place.start) < place.len.into();
        let place = match self.recent.iter().rev().find(holds) {
            Some(place) => *place,
            None => self.place(graph, ip)?,
        };
        Ok((place.region, (ip - place.start) as u32))
    }

    fn place(&mut self, graph: &mut Graph, ip: u64) -> Result<Placement, ErrorCause> {
        let unmapped = if self.is_guest { ErrorCause::NoGuestCode } else { ErrorCause::Unmapped };
        let mapping = self.spaces.find(self.view, ip).ok_or(unmapped)?;
        let skipped = (ip - mapping.start) / MAX_REGION_BYTES * MAX_REGION_BYTES;
        let start = mapping.start + skipped;
        let len = (mapping.end - start).min(MAX_REGION_BYTES) as u32;
        let native = match mapping.image.is_32_bit() {
            Some(true) => Mode::X86_32,
            _ => Mode::X86_64,
        };
        let file_offset = mapping.file_offset.saturating_add(skipped);
        let mode = self.mode.unwrap_or(native);
        let code = mapping.patch().map_or(RegionCode::Mapped(len), |it| RegionCode::Own(it.into()));
        let region = graph.intern_region(&mapping.image, file_offset, code, mode, self.rules);
        if self.recent.len() == RECENT_PLACEMENTS {
            self.recent.remove(0);
        }
        let place = Placement { start, len, region };
        self.recent.push(place);
        Ok(place)
    }

    /// The node of an instruction that runs past the end of its mapping.
    fn splice(&mut self, graph: &mut Graph, ip: u64) -> Result<u32, ErrorCause> {
        let (first, offset) = self.region(graph, ip)?;
        let mode = graph.region(first).mode;
        let mut bytes = Vec::new();
        while auxtrace_isa::decode(mode, &bytes) == Err(DecodeError::Truncated) {
            if bytes.len() == MAX_INSTRUCTION_LEN {
                return Err(ErrorCause::BadInstruction);
            }
            let (region, at) = self.region(graph, ip.wrapping_add(bytes.len() as u64))?;
            let region = graph.region(region);
            let missing = || ErrorCause::MissingCode(Arc::clone(&region.image));
            bytes.push(*region.bytes().get(at as usize).ok_or_else(missing)?);
        }
        let first = graph.region(first);
        let (image, file_offset) =
            (Arc::clone(&first.image), first.file_offset.wrapping_add(offset.into()));
        let code = RegionCode::Own(bytes.into());
        let region = graph.intern_region(&image, file_offset, code, mode, self.rules);
        graph.node_at(region, 0).map_err(|_| ErrorCause::BadInstruction)
    }
}

#[inline]
fn slot_of(ip: u64) -> usize {
    ((ip as u32).wrapping_mul(0x9e37_79b9) >> (32 - TARGET_BITS)) as usize
}

fn tag(view: View, mode: Option<Mode>) -> u32 {
    view.id() << 3 | mode.map_or(1, |mode| mode as u32 + 2)
}
