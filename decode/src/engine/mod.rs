//! The part of decoding that no protocol owns: code, position, context and the consumer.
//!
//! A protocol drives an [`Engine`] in two ways. Its fast loop follows cached paths through ordinary
//! branches. Whatever is rare or doubtful, it leaves to the stepping methods of `walk.rs`, which
//! define the result: the plain decoder uses nothing else.

pub(crate) mod graph;
mod locator;
mod outbox;
pub(crate) mod paths;
pub(crate) mod plan;
pub(crate) mod rules;
pub(crate) mod schedule;
mod slices;
pub(crate) mod spend;
mod stack;
pub(crate) mod table;
mod walk;

use graph::Graph;
use locator::Locator;
use outbox::{Listener, Outbox};
use slices::Slice;
use stack::ReturnStack;
pub(crate) use walk::Waypoint;

use crate::decoder::Decoder;
use crate::flow::{Code, Consumer};

/// One worker's state. Only its caches outlast a chunk.
///
/// It is made with its consumer, and then used as one with a [`Listener`] of any type, so that the
/// decoders are compiled once.
pub(crate) struct Engine<'a, C: ?Sized = dyn Listener + 'a> {
    pub settings: &'a Decoder<'a>,
    pub graph: Graph,
    pub locator: Locator<'a>,
    pub stack: ReturnStack,
    pub slice: Slice,
    /// The next instruction, while `following`.
    pub ip: u64,
    /// Whether tracing is on and the position is known.
    pub following: bool,
    /// Instructions run in this chunk.
    pub instructions: u64,
    /// Whether the consumer is [timed](Consumer::TIMED).
    pub tells_time: bool,
    /// Where the last atoms led, as a [`Locator::key`], and the table there.
    resting: (u128, u32),
    cache_cap: usize,
    outbox: Outbox,
    pub consumer: C,
}

impl<'a, C: Consumer> Engine<'a, C> {
    pub fn new(settings: &'a Decoder<'a>, consumer: C) -> Self {
        Self {
            settings,
            graph: Graph::new(settings.plain),
            locator: Locator::new(settings.trace.sideband().address_spaces()),
            stack: ReturnStack::new(),
            slice: Slice::default(),
            ip: 0,
            following: false,
            instructions: 0,
            tells_time: C::TIMED,
            resting: (0, graph::NONE),
            cache_cap: settings.cache_cap(),
            outbox: Outbox::default(),
            consumer,
        }
    }

    pub fn finish(mut self) -> C {
        self.consumer.release(Code(&self.graph));
        self.consumer
    }
}

impl Engine<'_> {
    pub fn position(&self) -> Option<u64> {
        self.following.then_some(self.ip)
    }

    /// Reports that `path` ran from `start`, and went on to `next`.
    #[inline]
    pub fn report_path(&mut self, path: u32, start: u64, next: u64) {
        self.instructions += u64::from(self.graph.paths[path as usize].instructions);
        if self.slice.selected {
            self.make_room(start);
            self.outbox.push(path, start, next);
        }
    }

    /// Prepares the outbox for a batch's worth of paths from `start`.
    #[inline]
    fn make_room(&mut self, start: u64) {
        if !self.outbox.can_go_on(start) {
            self.flush();
        }
    }

    /// Hands over the paths that wait, and gives the consumer for whatever follows them.
    #[inline]
    pub fn flush(&mut self) -> &mut dyn Listener {
        if self.outbox.len > 0 {
            self.consumer.on_paths(Code(&self.graph), &self.outbox);
            self.outbox.len = 0;
        }
        &mut self.consumer
    }

    /// Starts the caches afresh if they have outgrown their cap.
    pub fn limit_caches(&mut self) {
        if self.graph.bytes() > self.cache_cap {
            self.flush();
            self.consumer.on_release(Code(&self.graph));
            self.graph = Graph::new(self.settings.plain);
            self.locator.clear();
            self.resting = (0, graph::NONE);
        }
    }
}
