//! Puts the text of all streams, and the records, in order.
//!
//! Lines go by time, then stream, then position; records come first among those of equal time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, PoisonError};

use auxtrace_decode::flow::Chunk;

use super::callers::{Past, Reach, Stacks};
use super::listing::{Listing, memory_of};
use super::live::Bookmark;
use super::records::{Entry, Records};

/// A time and a stream.
type Key = (u64, usize);

const END: Key = (u64::MAX, usize::MAX);
const USUAL_PAGE_BYTES: usize = 4 << 20;

/// Takes lines and records in their final order.
pub(super) trait Output {
    type Error;

    /// `bytes` are whole lines of `page`.
    fn flow(&mut self, page: &Arc<Loan>, bytes: Range<usize>) -> Result<(), Self::Error>;

    fn record(&mut self, entry: &Entry<'_>) -> Result<(), Self::Error>;

    /// Nothing more will come.
    fn end(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}

/// A chunk's lines.
#[derive(Default)]
pub(super) struct Page {
    pub bytes: Vec<u8>,
    /// The time and position of each run of lines that have the same time.
    runs: Vec<(u64, usize)>,
    /// The first frequency, and its line, which may only repeat what an earlier chunk said.
    pub first_frequency: Option<(u8, Range<usize>)>,
    pub last_frequency: Option<u8>,
    /// On Arm, the one that an exception right after this page would come from.
    pub last_instruction: Option<u64>,
    /// Empty unless the join has work to do on each line.
    pub listing: Listing,
    pub stacks: Option<Arc<Stacks>>,
}

impl Page {
    /// The lines that follow are from `time`, which is not earlier than any before.
    #[inline]
    pub fn begin_run(&mut self, time: u64) {
        if self.runs.last().is_none_or(|(last, _)| *last != time) {
            self.runs.push((time, self.bytes.len()));
        }
    }

    /// Fills in the past of the `sample`th sample, if stacks are followed.
    pub fn recall(&self, sample: usize, reach: Reach, past: &mut Past) {
        if let Some(stacks) = &self.stacks {
            stacks.recall(sample, self.listing.samples[sample].body.ip, reach, past);
        }
    }

    /// About how many bytes it takes, used or not.
    pub fn memory(&self) -> usize {
        self.bytes.capacity() + memory_of(&self.runs) + self.listing.memory()
    }

    fn start_of(&self, run: usize) -> usize {
        self.runs.get(run).map_or(self.bytes.len(), |(_, start)| *start)
    }
}

/// Pages that were written. Using them again spares the kernel from clearing fresh memory.
#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<Vec<Page>>>);

impl Pool {
    pub fn take(&self) -> Page {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default()
    }

    pub fn lend(&self, page: Page) -> Arc<Loan> {
        Arc::new(Loan(page, self.clone()))
    }

    fn give(&self, Page { mut bytes, mut runs, listing, .. }: Page) {
        // Or else every page would come to be as large as the largest.
        bytes.shrink_to(bytes.len().max(USUAL_PAGE_BYTES));
        bytes.clear();
        runs.clear();
        let page = Page { bytes, runs, listing: listing.cleared(), ..Page::default() };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(page);
    }
}

/// A page that goes back to its pool when nobody needs it any more.
pub(super) struct Loan(Page, Pool);

impl Deref for Loan {
    type Target = Page;

    fn deref(&self) -> &Page {
        &self.0
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.1.give(std::mem::take(&mut self.0));
    }
}

/// One stream's lines that are still to be written.
#[derive(Default)]
struct Queue {
    /// Each page, and the bytes to leave out of it.
    pages: VecDeque<(Arc<Loan>, Range<usize>)>,
    /// The next run of the first page.
    run: usize,
    frequency: Option<u8>,
}

impl Queue {
    fn next_time(&self) -> Option<u64> {
        self.pages.front().map(|(page, _)| page.runs[self.run].0)
    }
}

pub(super) struct Merger<'a, 'r, O> {
    out: &'a mut O,
    records: Records<'r>,
    pool: &'a Pool,
    queues: Vec<Queue>,
    /// The next line of each queue that has one.
    heads: BinaryHeap<Reverse<Key>>,
}

impl<'a, 'r, O: Output> Merger<'a, 'r, O> {
    pub fn new(out: &'a mut O, records: Records<'r>, pool: &'a Pool, streams: &[Bookmark]) -> Self {
        let queue = |it: &Bookmark| Queue { frequency: it.frequency, ..Queue::default() };
        let queues = streams.iter().map(queue).collect();
        Self { out, records, pool, queues, heads: BinaryHeap::new() }
    }

    /// Takes the next chunk in the order of joining, and writes what no later one can precede.
    pub fn push(&mut self, chunk: &Chunk, mut page: Page) -> Result<(), O::Error> {
        let queue = &mut self.queues[chunk.stream];
        let repeated = page.first_frequency.take().filter(|line| Some(line.0) == queue.frequency);
        queue.frequency = page.last_frequency.or(queue.frequency);
        if let Some(&(time, _)) = page.runs.first() {
            if queue.pages.is_empty() {
                self.heads.push(Reverse((time, chunk.stream)));
            }
            let page = self.pool.lend(page);
            queue.pages.push_back((page, repeated.map_or(0..0, |(_, line)| line)));
        } else {
            self.pool.give(page);
        }
        self.write_before(match self.queues.len() {
            1 => END,
            // Later chunks that start at the same time are of this stream or a higher one.
            _ if chunk.start_time == chunk.horizon => (chunk.horizon, chunk.stream + 1),
            _ => (chunk.horizon, 0),
        })
    }

    pub fn finish(mut self) -> Result<(), O::Error> {
        self.write_before(END)?;
        self.records.write_through(u64::MAX, self.out)?;
        self.out.end()
    }

    fn write_before(&mut self, limit: Key) -> Result<(), O::Error> {
        while let Some(&Reverse((time, stream))) = self.heads.peek().filter(|head| head.0 < limit) {
            self.heads.pop();
            self.records.write_through(time, self.out)?;
            let rival = self.heads.peek().map_or(END, |head| head.0);
            let record = self.records.next_time().map_or(END, |time| (time, 0));
            self.write_runs(stream, limit.min(rival).min(record))?;
            self.heads.extend(self.queues[stream].next_time().map(|time| Reverse((time, stream))));
        }
        Ok(())
    }

    /// Writes the next run of the stream's first page, and those after it that precede `limit`.
    fn write_runs(&mut self, stream: usize, limit: Key) -> Result<(), O::Error> {
        let queue = &mut self.queues[stream];
        let Some((page, omitted)) = queue.pages.front() else { return Ok(()) };
        let start = page.start_of(queue.run);
        queue.run += 1;
        queue.run += page.runs[queue.run..].partition_point(|(time, _)| (*time, stream) < limit);
        let end = page.start_of(queue.run);
        let kept = [start..omitted.start.clamp(start, end), omitted.end.clamp(start, end)..end];
        for bytes in kept.into_iter().filter(|bytes| !bytes.is_empty()) {
            self.out.flow(page, bytes)?;
        }
        if queue.run == page.runs.len() {
            queue.pages.pop_front();
            queue.run = 0;
        }
        Ok(())
    }
}
