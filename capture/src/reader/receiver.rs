//! The writer thread's end of the buffer.

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, mem};

use auxtrace_perf_data::RecordType;

use crate::buffer::Consumer;
use crate::entry::{self, Entry, Header};
use crate::ring;
use crate::source::Description;
use crate::trigger::Hit;

/// Stands in the buffer for [`Mark::RoundEnd`].
pub(super) const ROUND_END: RecordType = RecordType(u32::MAX);
/// Stands in the buffer for the next mark in the channel.
pub(super) const SENT_MARK: RecordType = RecordType(u32::MAX - 1);

/// What the reader delivers, in order.
#[derive(Debug)]
pub enum Item<'a> {
    /// Something to save.
    Entry(Entry<'a>),
    /// News of the reader, at its place among the entries.
    Mark(Mark),
    /// The reader has ended, and everything has been delivered.
    End,
}

/// News of the reader.
#[derive(Debug)]
pub enum Mark {
    /// What files open with, from here on. It is the first item, and comes again when it changes.
    Described(Box<Description>),
    /// Tracing runs, and the threads and mappings that existed before have been delivered.
    Started,
    /// Follows each `FINISHED_ROUND` record: a file may end here. An empty round has neither.
    RoundEnd,
    /// All from before this time has been delivered, or reported as lost.
    Complete(u64),
    /// Answers `Command::Sync`.
    Synced,
    /// The answer to `Command::Echo`.
    Echo,
    /// The snapshot that was just delivered is a trigger's, and was taken this long after it.
    Triggered(Hit, Duration),
    /// A snapshot has been delivered. It holds this much time, where that can be told.
    Snapshot(Option<Duration>),
    /// The events of this CPU could not be added or removed. The others go on.
    CpuFailed(u32, io::Error),
    /// All that was traced has exited. The reader waits for its last commands.
    SourceFinished,
}

/// Takes items from the reader. Dropping it ends the reader.
pub struct Receiver {
    consumer: Consumer,
    marks: mpsc::Receiver<Mark>,
    /// The bytes that the last item borrows from the buffer.
    lent: usize,
    /// A record that wrapped.
    scratch: Vec<u8>,
    /// An entry that came in several steps, as a snapshot larger than the buffer does.
    gathered: Vec<u8>,
}

impl Receiver {
    pub(super) fn new(consumer: Consumer, marks: mpsc::Receiver<Mark>) -> Self {
        Self { consumer, marks, lent: 0, scratch: Vec::new(), gathered: Vec::new() }
    }

    /// The next item, or `None` if there is none within `timeout`.
    pub fn receive(&mut self, timeout: Duration) -> Option<Item<'_>> {
        self.consumer.release(mem::take(&mut self.lent));
        self.gathered = Vec::new();
        if !self.wait(timeout) {
            return self.consumer.is_finished().then_some(Item::End);
        }
        let size = entry::stored_size(self.consumer.peek());
        let bytes = if size <= ring::len(self.consumer.peek()) {
            self.lent = size;
            self.consumer.peek()
        } else if self.gather(size) {
            [&self.gathered[..], &[]]
        } else {
            return Some(Item::End);
        };
        Some(match Header::of(bytes).kind {
            ROUND_END => Item::Mark(Mark::RoundEnd),
            SENT_MARK => self.marks.recv().map_or(Item::End, Item::Mark),
            _ => Item::Entry(Entry::read(bytes, &mut self.scratch)),
        })
    }

    /// Says whether there is something to read.
    fn wait(&self, timeout: Duration) -> bool {
        let mut start = None;
        while self.consumer.is_empty() {
            let left = timeout.saturating_sub(start.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() || self.consumer.is_finished() {
                return false;
            }
            self.consumer.wait(left);
        }
        true
    }

    fn gather(&mut self, size: usize) -> bool {
        self.gathered.reserve_exact(size);
        while self.gathered.len() < size && self.wait(Duration::MAX) {
            let step = entry::slice(self.consumer.peek(), 0, size - self.gathered.len());
            for part in step {
                self.gathered.extend_from_slice(part);
            }
            self.consumer.release(ring::len(step));
        }
        self.gathered.len() == size
    }
}
