//! What the join must know of each line, to finish it or to leave it out.

use std::ops::Range;

use auxtrace_images::View;
use auxtrace_isa::Mode;

use super::flags::Flags;
use super::line::{Body, Origin};
use super::synth::Fault;
use crate::stacks::Track;

const LONGEST_INSTRUCTION: usize = 15;

/// How a branch is indented, beside the function that makes it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Level {
    Same,
    Call,
    Return,
}

impl Level {
    pub fn of(body: &Body<'_>) -> Self {
        // Such a call only fetches its own address.
        let is_to_next = body.code.is_some_and(|(_, code)| {
            body.ip.wrapping_add(code.len() as u64) == body.addr && !body.flags.has(Flags::END)
        });
        if body.flags.has(Flags::CALLS) && !is_to_next {
            Self::Call
        } else if body.flags.has(Flags::RETURNS) {
            Self::Return
        } else {
            Self::Same
        }
    }

    /// A return stands where its call did, even if that was not seen.
    #[inline]
    pub fn over(self, depth: usize) -> usize {
        match self {
            Self::Same => depth,
            Self::Call => depth + 1,
            Self::Return => depth.max(1),
        }
    }
}

/// What a line still lacks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Form {
    #[default]
    Whole,
    /// An error or a gap, which is shown wherever it happens.
    Notice,
    /// Spaces around a name, which starts `tail` bytes before the line's end.
    Indented { tail: u32, name: u32, level: Level },
    /// All but the head. This is its place in [`Listing::samples`].
    Sample(u32),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shape {
    pub form: Form,
    /// Whether the line is known to belong to the graph of a chosen function.
    pub is_in_graph: bool,
}

impl From<Form> for Shape {
    fn from(form: Form) -> Self {
        Self { form, is_in_graph: false }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    /// In the page's bytes.
    pub end: usize,
    pub shape: Shape,
    /// How many of the chunk's instructions precede it.
    pub after: u64,
    /// Its segment of the stack engine, and how many calls are open within that.
    pub segment: u32,
    pub depth: u32,
}

/// The events whose samples are made from the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Instructions,
    Branches,
    Transactions,
}

#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Event(Kind),
    Fault(Fault<'static>),
    /// The moment of a recorded sample, by its place in [`Probes`](super::probes::Probes).
    Probe(usize),
}

/// A sample that waits for its callers and its last branches.
pub(crate) struct Made {
    pub subject: Subject,
    pub origin: Origin,
    pub(super) view: View,
    pub body: Body<'static>,
    code: Option<(Mode, [u8; LONGEST_INSTRUCTION], u8)>,
    /// How many of the chunk's branches precede it.
    pub(super) branches: usize,
}

impl Made {
    pub(super) fn body(&self) -> Body<'_> {
        let code = self.code.as_ref().map(|(mode, bytes, len)| (*mode, &bytes[..(*len).into()]));
        Body { code, ..self.body }
    }
}

/// The lines of a page.
#[derive(Default)]
pub(super) struct Listing {
    pub lines: Vec<Line>,
    pub samples: Vec<Made>,
    /// The taken branches. One from 0 to 0 stands where some are missing.
    pub branches: Vec<(u64, u64, Flags)>,
    /// Where in the page's bytes each track takes over.
    pub owners: Vec<(usize, Track)>,
}

impl Listing {
    #[inline]
    pub fn add_line(&mut self, end: usize, shape: Shape, after: u64) {
        self.lines.push(Line { end, shape, after, segment: 0, depth: 0 });
    }

    pub fn add_sample(
        &mut self,
        subject: Subject,
        origin: Origin,
        view: View,
        body: &Body,
    ) -> Form {
        let Body { ip, addr, beyond, period, flags, code, ipc, .. } = *body;
        let code = code.and_then(|(mode, code)| {
            let mut bytes = [0; LONGEST_INSTRUCTION];
            bytes.get_mut(..code.len())?.copy_from_slice(code);
            Some((mode, bytes, code.len() as u8))
        });
        let body = Body { ip, addr, beyond, period, flags, ipc, ..Body::default() };
        let branches = self.branches.len();
        self.samples.push(Made { subject, origin, view, body, code, branches });
        Form::Sample(self.samples.len() as u32 - 1)
    }

    /// The places of the lines that make up `bytes` of the page.
    pub fn lines_in(&self, bytes: Range<usize>) -> Range<usize> {
        // Another core wrote them, so each step of a search would miss the cache.
        if bytes.start == 0 && self.lines.last().is_some_and(|last| last.end <= bytes.end) {
            return 0..self.lines.len();
        }
        let first = self.lines.partition_point(|line| line.end <= bytes.start);
        first..first + self.lines[first..].partition_point(|line| line.end <= bytes.end)
    }

    /// Those lines, each with its start in the page's bytes.
    #[inline]
    pub fn lines_with_starts(&self, lines: Range<usize>) -> impl Iterator<Item = (usize, &Line)> {
        let mut start = self.lines[..lines.start].last().map_or(0, |line| line.end);
        self.lines[lines].iter().map(move |line| (std::mem::replace(&mut start, line.end), line))
    }

    /// The track of the line that starts at `position`.
    pub fn owner_at(&self, position: usize) -> Track {
        let later = self.owners.partition_point(|(start, _)| *start <= position);
        self.owners[..later].last().map(|(_, track)| *track).unwrap_or_default()
    }

    pub fn memory(&self) -> usize {
        memory_of(&self.lines) + memory_of(&self.samples) + memory_of(&self.branches)
    }

    pub fn cleared(mut self) -> Self {
        self.lines.clear();
        self.samples.clear();
        self.branches.clear();
        self.owners.clear();
        self
    }
}

pub(super) fn memory_of<T>(items: &Vec<T>) -> usize {
    items.capacity() * size_of::<T>()
}
