//! Executed instructions, as views into a worker's cache.

use std::sync::Arc;

use auxtrace_images::Image;
use auxtrace_isa::{Kind, Mode};

use crate::engine::graph::{Exit, Graph, Node, PathEntry, Step};

/// Names a path within one worker, until [`Consumer::release`](super::Consumer::release).
///
/// Equal ids are the same instructions of the same image, but it may be loaded elsewhere, and a
/// final indirect branch may go elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// A whole word, so that a copy of a `Path` never reads more than was just written, which stalls.
pub struct PathId(pub(crate) usize);

impl PathId {
    /// A small number, for indexing a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0
    }
}

/// Names a range and the way it was left, on the same terms as [`PathId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RangeId(u32);

impl RangeId {
    /// A small number, for indexing a table.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The paths that a worker has seen.
#[derive(Clone, Copy)]
pub struct Code<'a>(pub(crate) &'a Graph);

impl<'a> Code<'a> {
    /// The path whose [`PathId::index`] is `index`, as if it had started at `start`.
    /// A final target that only the trace knew reads as 0.
    ///
    /// # Panics
    /// If no path that this worker reported since the last release has that index.
    pub fn path(self, index: usize, start: u64) -> Path<'a> {
        let entry = &self.0.paths[index];
        let next = entry.static_next(start).unwrap_or(0);
        Path { graph: self.0, entry, id: PathId(index), start, next }
    }

    /// The images in which the worker looked for code, found or not. One may come several times.
    pub fn images(self) -> impl Iterator<Item = &'a Arc<Image>> {
        self.0.regions.iter().map(|region| &region.image)
    }
}

/// One or more ranges of instructions that ran in a row, all in one image.
///
/// Where one path ends and the next begins is the decoder's business: no result may depend on it.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) entry: &'a PathEntry,
    pub(crate) id: PathId,
    pub(crate) start: u64,
    pub(crate) next: u64,
}

impl<'a> Path<'a> {
    /// The key under which to count this path, or cache what was worked out for it.
    #[inline]
    pub fn id(&self) -> PathId {
        self.id
    }

    /// The address of the first instruction.
    #[inline]
    pub fn start(&self) -> u64 {
        self.start
    }

    /// Where control went afterwards; 0 if tracing ended and the trace does not say.
    #[inline]
    pub fn next(&self) -> u64 {
        self.next
    }

    /// How many instructions ran; at least one.
    #[inline]
    pub fn instructions(&self) -> u32 {
        self.entry.instructions
    }

    /// How many of them branched, not counting one that ended tracing.
    #[inline]
    pub fn taken_branches(&self) -> u32 {
        self.entry.taken.into()
    }

    /// Its ranges, in order.
    #[inline]
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<'a>> + use<'a> {
        let Self { graph, start, next, .. } = *self;
        let steps = graph.steps_of(self.id.0 as u32);
        let base = start.wrapping_sub(graph.node(steps[0].node()).offset.into());
        let address = move |step: &Step| base.wrapping_add(graph.node(step.node()).offset.into());
        steps.iter().enumerate().map(move |(at, step)| Range {
            graph,
            node: graph.node(step.node()),
            step: *step,
            start: address(step),
            next: steps.get(at + 1).map_or(next, address),
        })
    }
}

/// Instructions that lie and ran one after another. Only the last can be a branch.
#[derive(Clone, Copy)]
pub struct Range<'a> {
    graph: &'a Graph,
    node: &'a Node,
    step: Step,
    start: u64,
    next: u64,
}

/// A branch instruction that ran, taken or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Branch {
    /// Its address.
    pub from: u64,
    /// Where control went; 0 if tracing ended and the trace does not say.
    pub to: u64,
    /// What kind of instruction it is. One that ends tracing may be of any kind.
    pub kind: Kind,
    /// Whether it has a condition.
    pub conditional: bool,
    /// Whether the instruction itself holds its target.
    pub direct: bool,
    /// False only if its condition failed.
    pub taken: bool,
    /// Whether tracing stopped with it. [`Event::End`](super::Event::End) follows.
    pub ends_trace: bool,
}

impl<'a> Range<'a> {
    /// The key under which to cache what was worked out for this range.
    #[inline]
    pub fn id(&self) -> RangeId {
        RangeId(self.step.bits())
    }

    /// The address of the first instruction.
    #[inline]
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The address of the last instruction.
    #[inline]
    pub fn last(&self) -> u64 {
        self.end().wrapping_sub(self.node.last.len.into())
    }

    /// The address after the last instruction.
    #[inline]
    pub fn end(&self) -> u64 {
        self.start.wrapping_add(self.node.size.into())
    }

    /// How many instructions it has; at least one.
    #[inline]
    pub fn instructions(&self) -> u32 {
        self.node.instructions.into()
    }

    /// The length of each instruction, in bytes.
    #[inline]
    pub fn lengths(&self) -> &'a [u8] {
        self.graph.lengths_of(self.node)
    }

    /// The address of each instruction.
    #[inline]
    pub fn addresses(&self) -> impl Iterator<Item = u64> + use<'a> {
        self.lengths().iter().scan(self.start, |next, &len| {
            Some(std::mem::replace(next, next.wrapping_add(len.into())))
        })
    }

    /// The last instruction, if it is a branch or ended tracing.
    #[inline]
    pub fn branch(&self) -> Option<Branch> {
        let (last, exit) = (self.node.last, self.step.exit());
        let branched = matches!(exit, Exit::Taken | Exit::Leave);
        (branched || (exit == Exit::Fall && last.conditional)).then(|| Branch {
            from: self.last(),
            to: self.next,
            kind: last.kind,
            conditional: last.conditional,
            direct: last.displacement.is_some(),
            taken: branched,
            ends_trace: exit == Exit::Leave,
        })
    }

    /// The image that holds it.
    pub fn image(&self) -> &'a Arc<Image> {
        &self.graph.region_of(self.node).image
    }

    /// Where the first instruction is in the image's file.
    pub fn file_offset(&self) -> u64 {
        self.graph.region_of(self.node).file_offset.wrapping_add(self.node.offset.into())
    }

    /// The machine code.
    pub fn bytes(&self) -> &'a [u8] {
        &self.graph.region_of(self.node).bytes()[self.node.offset as usize..]
            [..self.node.size.into()]
    }

    /// The instruction set.
    pub fn mode(&self) -> Mode {
        self.graph.region_of(self.node).mode
    }
}
