//! Cuts streams into chunks, and gives out those that are wanted in the order of joining.
//!
//! Each stream is a tree of [spans](span), which is unfolded only where a chunk may be wanted and
//! only when its turn comes. So a plan reads little of a trace before its first task, and holds a
//! few tasks for each stream however long they are.

mod borders;
mod ends;
mod shards;
mod span;
#[cfg(test)]
mod tests;
mod wanted;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{Bound, Range, RangeBounds};

use self::borders::Cutter;
pub(crate) use self::borders::{pieces, pieces_at};
pub(crate) use self::ends::{Cuts, ends};
use self::span::Key;
pub(crate) use self::span::Span;
use crate::decoder::Decoder;
use crate::flow::Chunk;

/// A chunk, and where its bytes are.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Task {
    pub chunk: Chunk,
    pub run: usize,
    pub range: Range<usize>,
    /// Whether it starts its run. Otherwise its predecessor reports its first synchronisation point.
    pub first: bool,
    /// Its times are held within these values of the counter, so that they are in order with its neighbours'.
    pub floor: u64,
    pub ceiling: u64,
}

impl Task {
    /// The counter's value at the start of the stream's next chunk.
    pub fn resumes_at(&self) -> Option<u64> {
        Some(self.ceiling).filter(|&time| time != u64::MAX && time != 0)
    }
}

/// A decoder's tasks, merged from its streams'.
pub(crate) struct Tasks<'a> {
    cutters: Vec<Cutter<'a>>,
    /// What is left of each stream, the earliest last.
    pending: Vec<Vec<Span>>,
    /// The streams whose last pending span is a chunk that is wanted.
    heads: BinaryHeap<Reverse<Key>>,
    shard: (Bound<Key>, Bound<Key>),
    given: usize,
}

pub(crate) fn tasks<'a>(settings: &'a Decoder<'a>) -> Tasks<'a> {
    let cutters = Cutter::all(settings);
    let spans = wanted::in_time(settings, &cutters);
    let shard = shards::keys(settings.shard, &cutters, &spans);
    let mut pending = vec![Vec::new(); cutters.len()];
    spans.into_iter().rev().for_each(|span| pending[span.stream].push(span));
    let mut tasks = Tasks { cutters, pending, heads: BinaryHeap::new(), shard, given: 0 };
    (0..tasks.pending.len()).for_each(|stream| tasks.advance(stream));
    tasks
}

impl Tasks<'_> {
    /// Unfolds a stream as far as its next chunk.
    fn advance(&mut self, stream: usize) {
        let (cutter, pending) = (&self.cutters[stream], &mut self.pending[stream]);
        while let Some(span) = pending.pop() {
            let is_in_shard = (self.shard.0, Bound::Unbounded).contains(&span.last_key())
                && (Bound::Unbounded, self.shard.1).contains(&span.first_key());
            if !is_in_shard || !wanted::may_hold_selected(cutter.settings, &span) {
                continue;
            }
            if span.is_chunk {
                pending.push(span);
                return self.heads.push(Reverse(span.first_key()));
            }
            pending.extend(span.split(cutter).into_iter().rev());
        }
    }
}

impl Iterator for Tasks<'_> {
    type Item = Task;

    fn next(&mut self) -> Option<Task> {
        let Reverse(Key { stream, .. }) = self.heads.pop()?;
        let span = self.pending[stream].pop()?;
        self.advance(stream);
        let horizon = self.heads.peek().map_or(u64::MAX, |next| next.0.time);
        self.given += 1;
        Some(span.task(self.cutters[stream].stream, self.given - 1, horizon))
    }
}
