//! Counting what ran.

use std::collections::BTreeSet;

use auxtrace_decode::flow::{
    Chunk, Code, Consumer, DecodeError, ErrorCause, Event, Path, Thread, Time,
};
use serde::{Deserialize, Serialize};

use super::images::Needed;
use crate::Problems;
use crate::count::Count;

/// The totals of a chunk or a stream.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Counts {
    pub instructions: u64,
    pub taken_branches: u64,
    /// Instructions that the hardware counted without tracing their path, and the elements that did so.
    pub pathless_instructions: u64,
    pub pathless_elements: u64,
    /// The earliest and latest time of an event.
    pub span: Option<(u64, u64)>,
}

impl Counts {
    pub fn add(&mut self, other: Self) {
        self.instructions.grow(other.instructions);
        self.taken_branches.grow(other.taken_branches);
        self.pathless_instructions.grow(other.pathless_instructions);
        self.pathless_elements.grow(other.pathless_elements);
        if let Some((first, last)) = other.span {
            self.include(first);
            self.include(last);
        }
    }

    fn include(&mut self, time: u64) {
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
    }
}

#[derive(Default)]
pub(super) struct Counter {
    counts: Counts,
    stream: usize,
    /// The running thread, and the count of instructions when it began to.
    slice: Option<(Thread, u64)>,
    /// Those that ran an instruction.
    pub threads: BTreeSet<Thread>,
    pub problems: Problems,
    pub images: Needed,
}

impl Counter {
    fn switch_to(&mut self, thread: Option<Thread>) {
        let next = thread.map(|thread| (thread, self.counts.instructions));
        if let Some((previous, start)) = std::mem::replace(&mut self.slice, next)
            && start < self.counts.instructions
        {
            self.threads.insert(previous);
        }
    }
}

impl Consumer for Counter {
    type Output = Counts;

    fn begin_chunk(&mut self, chunk: &Chunk) {
        self.stream = chunk.stream;
    }

    fn path(&mut self, path: Path<'_>) {
        self.paths(std::iter::once(path));
    }

    #[inline]
    fn paths<'a>(&mut self, paths: impl Iterator<Item = Path<'a>>) {
        let (mut instructions, mut taken) = (0, 0);
        for path in paths {
            instructions += u64::from(path.instructions());
            taken += u64::from(path.taken_branches());
        }
        self.counts.instructions += instructions;
        self.counts.taken_branches += taken;
    }

    fn event(&mut self, event: &Event, now: Time) {
        if now.ns != 0 {
            self.counts.include(now.ns);
        }
        if let Event::Error(DecodeError { cause: ErrorCause::MissingCode(image), .. }) = event {
            self.images.add(image, 1);
        }
        match event {
            Event::Context(context) => self.switch_to(context.thread.filter(|it| it.tid != -1)),
            Event::WithoutPath { instructions } => {
                self.counts.pathless_instructions += u64::from(instructions.unwrap_or(0));
                self.counts.pathless_elements += 1;
            }
            _ => self.problems.record(event, self.stream),
        }
    }

    fn end_chunk(&mut self) -> Counts {
        self.switch_to(None);
        std::mem::take(&mut self.counts)
    }

    fn release(&mut self, code: Code<'_>) {
        code.images().for_each(|image| self.images.add(image, 0));
    }
}
