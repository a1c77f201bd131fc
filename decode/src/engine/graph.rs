//! A worker's cache of disassembled code.
//!
//! Code is cut into **nodes**: instructions in a row, up to the first that may branch. Nodes lie in
//! a **region**, a mapped piece of an image, and know only their offset in it, so processes share
//! them wherever they loaded the image. A node at which the fast loop arrives gets a **table** from
//! the next few branch outcomes to the **path** that they lead along; `paths.rs` fills those in.

use std::sync::Arc;

use auxtrace_images::{Image, ImageId};
use auxtrace_isa::{DecodeError, Instruction, Instructions, Kind, Mode};
use rustc_hash::FxHashMap;

use super::rules::Rules;
use super::table::Tables;

/// How many calls a path may leave open.
pub(crate) const MAX_PUSHES: usize = 4;
/// Keeps offsets, and differences between them, within 32 bits.
pub(crate) const MAX_REGION_BYTES: u64 = 1 << 30;
/// Keeps a node's size within 16 bits.
const MAX_NODE_INSTRUCTIONS: u16 = 4096;

/// The bytes of code that share an entry of a region's index.
const STRETCH_BYTES: usize = 64;

/// No node, table or path has this id.
pub(crate) const NONE: u32 = 0;
/// The path of outcomes that only the stepping decoder can follow.
pub(crate) const UNCACHED: u32 = 1;

pub(crate) struct Region {
    pub image: Arc<Image>,
    pub file_offset: u64,
    pub mode: Mode,
    pub rules: Rules,
    code: RegionCode,
    /// For each stretch of code, the last node that was found to start there. Unlike a hash table,
    /// it keeps neighbours together, and they are mostly found together.
    stretches: Vec<u32>,
}

/// Where a region's bytes are.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum RegionCode {
    /// This many, in the image's file.
    Mapped(u32),
    /// A patch, or one instruction that spans two mappings.
    Own(Box<[u8]>),
}

impl Region {
    pub fn bytes(&self) -> &[u8] {
        match &self.code {
            RegionCode::Own(bytes) => bytes,
            RegionCode::Mapped(len) => {
                let file = self.image.bytes().unwrap_or_default();
                let rest = file.get(self.file_offset as usize..).unwrap_or_default();
                &rest[..rest.len().min(*len as usize)]
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub region: u32,
    pub offset: u32,
    pub size: u16,
    pub instructions: u16,
    pub last: Instruction,
    /// Where its instructions' lengths start in [`Graph::lengths`].
    lengths: u32,
    table: u32,
    /// The previous node of its stretch.
    neighbour: u32,
    /// The nodes after it, when it falls through and when it branches.
    successors: [u32; 2],
    /// The path from here to just before the first instruction that needs trace.
    pub lead: u32,
}

impl Node {
    /// The offset of the next instruction in memory.
    pub fn end(&self) -> i64 {
        i64::from(self.offset) + i64::from(self.size)
    }
}

/// How control left a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Fall,
    Taken,
    /// Tracing ended with the last instruction.
    Leave,
    /// The trace failed to say.
    Unknown,
}

/// A node and its exit.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Step(u32);

impl Step {
    pub fn new(node: u32, exit: Exit) -> Self {
        Self(node << 2 | exit as u32)
    }

    #[inline]
    pub fn node(self) -> u32 {
        self.0 >> 2
    }

    #[inline]
    pub fn exit(self) -> Exit {
        [Exit::Fall, Exit::Taken, Exit::Leave, Exit::Unknown][self.0 as usize & 3]
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.0
    }
}

/// How to find what follows a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum PathEnd {
    /// The fast loop cannot take this path.
    #[default]
    Unknown,
    /// At `next`, whose table is known.
    Linked,
    /// At `next`, outside the region.
    Outside,
    /// At the top of the return stack.
    Return,
    /// At the address that the trace gives.
    Indirect,
    /// As `Indirect`, and the return stack loses its top.
    IndirectReturn,
}

/// What the fast loop needs of a path, in half a cache line. Addresses count from its start.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub(crate) struct PathEntry {
    pub next: i32,
    pub instructions: u32,
    pub taken: u8,
    /// How many branch outcomes it consumes.
    pub used: u8,
    pub end: PathEnd,
    pub pushed: u8,
    /// The return addresses of the calls that it leaves open, oldest first.
    pub pushes: [i32; MAX_PUSHES],
    /// The table at the last of those, or `NONE`. For a lead, the table at `next`.
    pub return_table: u32,
}

impl PathEntry {
    #[inline]
    pub fn static_next(&self, start: u64) -> Option<u64> {
        matches!(self.end, PathEnd::Linked | PathEnd::Outside)
            .then(|| start.wrapping_add_signed(self.next.into()))
    }
}

pub(crate) struct Graph {
    /// 1 makes the plain decoder's graph.
    max_node_instructions: u16,
    pub regions: Vec<Region>,
    region_ids: FxHashMap<(ImageId, u64, RegionCode, Mode, Rules), u32>,
    pub(super) nodes: Vec<Node>,
    /// By node and number of instructions.
    prefix_ids: FxHashMap<(u32, u16), u32>,
    lengths: Vec<u8>,
    pub tables: Tables,
    pub paths: Vec<PathEntry>,
    pub(super) steps: Vec<Step>,
    /// Where each path's steps start, and after the last path, where they end.
    step_starts: Vec<u32>,
    single_step_paths: FxHashMap<Step, u32>,
}

impl Graph {
    pub fn new(plain: bool) -> Self {
        Self {
            max_node_instructions: if plain { 1 } else { MAX_NODE_INSTRUCTIONS },
            regions: Vec::new(),
            region_ids: FxHashMap::default(),
            nodes: Vec::new(),
            prefix_ids: FxHashMap::default(),
            lengths: Vec::new(),
            tables: Tables::new(),
            paths: vec![PathEntry::default(); UNCACHED as usize + 1],
            steps: Vec::new(),
            step_starts: vec![0; UNCACHED as usize + 2],
            single_step_paths: FxHashMap::default(),
        }
    }

    /// Roughly how much memory it holds.
    pub fn bytes(&self) -> usize {
        const MAP_ENTRY: usize = 24;
        self.nodes.len() * (size_of::<Node>() + size_of::<u32>())
            + (self.single_step_paths.len() + self.prefix_ids.len()) * MAP_ENTRY
            + 2 * size_of_val(&*self.regions)
            + self.tables.bytes()
            + size_of_val(&*self.paths)
            + size_of_val(&*self.steps)
            + size_of_val(&*self.step_starts)
            + self.lengths.len()
    }

    #[inline]
    pub fn node(&self, id: u32) -> &Node {
        &self.nodes[id as usize - 1]
    }

    pub(super) fn node_mut(&mut self, id: u32) -> &mut Node {
        &mut self.nodes[id as usize - 1]
    }

    pub fn region(&self, id: u32) -> &Region {
        &self.regions[id as usize]
    }

    pub fn region_of(&self, node: &Node) -> &Region {
        self.region(node.region)
    }

    #[inline]
    pub fn lengths_of(&self, node: &Node) -> &[u8] {
        &self.lengths[node.lengths as usize..][..node.instructions.into()]
    }

    #[inline]
    pub fn steps_of(&self, path: u32) -> &[Step] {
        let starts = &self.step_starts[path as usize..][..2];
        &self.steps[starts[0] as usize..starts[1] as usize]
    }

    pub fn intern_region(
        &mut self,
        image: &Arc<Image>,
        file_offset: u64,
        code: RegionCode,
        mode: Mode,
        rules: Rules,
    ) -> u32 {
        *self.region_ids.entry((image.id(), file_offset, code.clone(), mode, rules)).or_insert_with(
            || {
                self.regions.push(Region {
                    image: Arc::clone(image),
                    file_offset,
                    mode,
                    rules,
                    code,
                    stretches: Vec::new(),
                });
                self.regions.len() as u32 - 1
            },
        )
    }

    /// The node that starts at `offset`. It stops short of bytes that are no instruction.
    pub fn node_at(&mut self, region: u32, offset: u32) -> Result<u32, DecodeError> {
        let (code, stretch) = (&self.regions[region as usize], offset as usize / STRETCH_BYTES);
        let neighbour = code.stretches.get(stretch).copied().unwrap_or(NONE);
        let mut id = neighbour;
        while id != NONE {
            if self.node(id).offset == offset {
                return Ok(id);
            }
            id = self.node(id).neighbour;
        }
        let bytes = code.bytes().get(offset as usize..).ok_or(DecodeError::Truncated)?;
        let mut reader = Instructions::new(code.mode, bytes);
        let mut node = Node {
            region,
            offset,
            size: 0,
            instructions: 0,
            last: reader.next_instruction()?,
            lengths: self.lengths.len() as u32,
            table: NONE,
            neighbour,
            successors: [NONE; 2],
            lead: NONE,
        };
        loop {
            self.lengths.push(node.last.len);
            node.size += u16::from(node.last.len);
            node.instructions += 1;
            if node.last.kind != Kind::Other || node.instructions == self.max_node_instructions {
                break;
            }
            let Ok(next) = reader.next_instruction() else { break };
            node.last = next;
        }
        self.nodes.push(node);
        let code = &mut self.regions[region as usize];
        if code.stretches.is_empty() {
            // Zeros cost no memory until they are written.
            code.stretches = vec![NONE; code.bytes().len().div_ceil(STRETCH_BYTES)];
        }
        code.stretches[stretch] = self.nodes.len() as u32;
        Ok(self.nodes.len() as u32)
    }

    /// The first `count` instructions of a node: at least one, and not all.
    pub fn prefix(&mut self, id: u32, count: u16) -> u32 {
        if let Some(&prefix) = self.prefix_ids.get(&(id, count)) {
            return prefix;
        }
        let mut node = Node { instructions: count, ..*self.node(id) };
        let lengths = self.lengths_of(&node);
        node.size = lengths.iter().map(|&len| u16::from(len)).sum();
        node.last.len = lengths[lengths.len() - 1];
        node.last.kind = Kind::Other;
        node.last.conditional = false;
        node.last.displacement = None;
        node.last.switches_mode = false;
        self.nodes.push(node);
        self.prefix_ids.insert((id, count), self.nodes.len() as u32);
        self.nodes.len() as u32
    }

    /// The node at `offset`, which follows node `id`, if the region has an instruction there.
    pub(super) fn successor(&mut self, id: u32, taken: bool, offset: i64) -> Option<u32> {
        let node = self.node(id);
        let known = node.successors[usize::from(taken)];
        if known != NONE {
            return Some(known);
        }
        let next = self.node_at(node.region, offset.try_into().ok()?).ok()?;
        self.node_mut(id).successors[usize::from(taken)] = next;
        Some(next)
    }

    pub fn table_of(&mut self, id: u32) -> u32 {
        if self.node(id).table == NONE {
            self.node_mut(id).table = self.tables.add(id);
        }
        self.node(id).table
    }

    /// Makes a path of the steps pushed since the last one.
    pub(super) fn seal_path(&mut self, entry: PathEntry) -> u32 {
        self.paths.push(entry);
        self.step_starts.push(self.steps.len() as u32);
        self.paths.len() as u32 - 1
    }

    /// The path of one step, by which the stepping decoder reports it.
    pub fn single_step_path(&mut self, step: Step) -> u32 {
        if let Some(&path) = self.single_step_paths.get(&step) {
            return path;
        }
        let node = self.node(step.node());
        let next = match step.exit() {
            Exit::Fall => Some(node.size.into()),
            Exit::Taken => node.last.displacement.and_then(|by| by.checked_add(node.size.into())),
            Exit::Leave | Exit::Unknown => None,
        };
        let entry = PathEntry {
            instructions: node.instructions.into(),
            taken: (step.exit() == Exit::Taken).into(),
            next: next.unwrap_or(0),
            end: if next.is_some() { PathEnd::Outside } else { PathEnd::Unknown },
            ..PathEntry::default()
        };
        self.steps.push(step);
        let path = self.seal_path(entry);
        self.single_step_paths.insert(step, path);
        path
    }
}
