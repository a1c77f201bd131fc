//! Logs as compressed bytes.
//!
//! A program repeats its moves far more exactly than their times. So times go in a column of their
//! own, and nothing in the other column grows from one round of a loop to the next.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::compressed::{LEVEL, unpack};
use crate::stacks::frame::{Move, Transfer};
use crate::stacks::functions::Place;
use crate::stacks::log::{Burst, Moves, Segment, Then};
use crate::stacks::{Frame, FunctionId, Moment, Pause, Track};

/// A block is compressed once it has this much.
const BLOCK_BYTES: usize = 1 << 20;

/// What a watcher makes of a chunk.
pub(crate) trait Pack: Sized {
    fn pack(&self, to: &mut Packer);

    /// `None` unless it is whole, and about this many segments.
    fn unpack(from: &mut Unpacker<'_>, segments: usize) -> Option<Self>;
}

/// Items that are read in order, and the tables that they refer to.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Packed {
    pub functions: Vec<FunctionId>,
    pub tracks: Vec<Track>,
    /// Each holds whole items, as its shapes and its times.
    blocks: Vec<[Vec<u8>; 2]>,
}

impl Packed {
    /// Calls `read` until all is read, or it fails.
    pub fn read(&self, mut read: impl FnMut(&mut Unpacker<'_>) -> Option<()>) -> Option<()> {
        let mut last = Moment::default();
        for block in &self.blocks {
            let [shapes, times] = block.each_ref().map(|bytes| unpack(bytes));
            let mut from = Unpacker { tables: self, shapes: &shapes?, times: &times?, last };
            while !from.shapes.is_empty() {
                read(&mut from)?;
            }
            last = from.last;
        }
        Some(())
    }
}

#[derive(Default)]
pub(crate) struct Packer {
    packed: Packed,
    functions: FxHashMap<FunctionId, usize>,
    tracks: FxHashMap<Track, usize>,
    shapes: Vec<u8>,
    times: Vec<u8>,
    last: Moment,
}

impl Packer {
    /// For what tends to repeat.
    pub fn put(&mut self, value: impl Serialize) {
        append(&mut self.shapes, &value);
    }

    /// For what does not.
    pub fn measure(&mut self, value: impl Serialize) {
        append(&mut self.times, &value);
    }

    pub fn time(&mut self, time: u64) {
        self.measure(time.wrapping_sub(self.last.time) as i64);
        self.last.time = time;
    }

    pub fn moment(&mut self, at: Moment) {
        self.time(at.time);
        self.put(at.instructions.wrapping_sub(self.last.instructions) as i64);
        self.last = at;
    }

    pub fn function(&mut self, id: FunctionId) {
        let number = number(&mut self.functions, &mut self.packed.functions, id);
        self.put(number);
    }

    pub fn track(&mut self, track: Track) {
        let number = number(&mut self.tracks, &mut self.packed.tracks, track);
        self.put(number);
    }

    pub(super) fn moves(&mut self, moves: &Moves) {
        self.put(moves.bursts.len());
        for burst in &moves.bursts {
            self.track(burst.track);
            self.moment(burst.start);
            self.put(burst.segments.len());
            for Segment { open, then } in &moves.segments[burst.segments.clone()] {
                self.put(open.len());
                for frame in &moves.frames[open.clone()] {
                    self.function(frame.function);
                    self.put((frame.link, frame.return_to));
                    self.moment(frame.start);
                }
                self.then(then);
            }
        }
    }

    pub(super) fn end_item(&mut self) {
        if self.shapes.len() + self.times.len() >= BLOCK_BYTES {
            self.end_block();
        }
    }

    pub(super) fn finish(mut self) -> Packed {
        if !self.shapes.is_empty() {
            self.end_block();
        }
        self.packed
    }

    fn end_block(&mut self) {
        self.packed.blocks.push([&mut self.shapes, &mut self.times].map(|column| {
            let mut bytes = zstd::bulk::compress(column, LEVEL).expect("there is room for any");
            bytes.shrink_to_fit();
            column.clear();
            bytes
        }));
    }

    fn then(&mut self, then: &Then) {
        let (shape, to, at) = match *then {
            Then::Transfer(Transfer { by, to, address, return_to, at }) => {
                (Shape::Transfer { by, address, return_to }, Some(to), at)
            }
            Then::Arrive { to, address, at, is_enabled } => {
                (Shape::Arrive { address, is_enabled }, Some(to), at)
            }
            Then::Pause { why, resumes_at, at } => (Shape::Pause { why, resumes_at }, None, at),
        };
        self.put(shape);
        self.moment(at);
        if let Some(Place { function, offset, role }) = to {
            self.function(function);
            self.put((offset, role));
        }
    }
}

/// A [`Then`] without its moment and its place.
#[derive(Serialize, Deserialize)]
enum Shape {
    Transfer { by: Move, address: u64, return_to: u64 },
    Arrive { address: u64, is_enabled: bool },
    Pause { why: Pause, resumes_at: u64 },
}

fn append(column: &mut Vec<u8>, value: &impl Serialize) {
    postcard::to_io(value, column).expect("a vector takes any number of bytes");
}

/// Numbers go by first appearance, which does not depend on the workers.
fn number<T: Copy + Eq + Hash>(known: &mut FxHashMap<T, usize>, list: &mut Vec<T>, it: T) -> usize {
    *known.entry(it).or_insert_with(|| {
        list.push(it);
        list.len() - 1
    })
}

/// Each method reads what that of the [`Packer`] wrote, or gives `None`.
pub(crate) struct Unpacker<'a> {
    tables: &'a Packed,
    shapes: &'a [u8],
    times: &'a [u8],
    last: Moment,
}

impl Unpacker<'_> {
    pub fn take<T: DeserializeOwned>(&mut self) -> Option<T> {
        take_from(&mut self.shapes)
    }

    /// The indices of a list, whose length was put.
    pub fn indices(&mut self) -> Option<std::ops::Range<usize>> {
        Some(0..self.take()?)
    }

    pub fn measure<T: DeserializeOwned>(&mut self) -> Option<T> {
        take_from(&mut self.times)
    }

    pub fn time(&mut self) -> Option<u64> {
        self.last.time = self.last.time.wrapping_add_signed(self.measure()?);
        Some(self.last.time)
    }

    pub fn moment(&mut self) -> Option<Moment> {
        self.time()?;
        self.last.instructions = self.last.instructions.wrapping_add_signed(self.take()?);
        Some(self.last)
    }

    pub fn function(&mut self) -> Option<FunctionId> {
        self.tables.functions.get(self.take::<usize>()?).copied()
    }

    pub fn track(&mut self) -> Option<Track> {
        self.tables.tracks.get(self.take::<usize>()?).copied()
    }

    pub(super) fn moves(&mut self) -> Option<Moves> {
        let mut moves = Moves::default();
        for _ in self.indices()? {
            let (track, start, first) = (self.track()?, self.moment()?, moves.segments.len());
            for _ in self.indices()? {
                let first = moves.frames.len();
                for _ in self.indices()? {
                    let (function, (link, return_to)) = (self.function()?, self.take()?);
                    moves.frames.push(Frame::new(function, link, return_to, self.moment()?));
                }
                let (open, then) = (first..moves.frames.len(), self.then()?);
                moves.segments.push(Segment { open, then });
            }
            moves.bursts.push(Burst { track, start, segments: first..moves.segments.len() });
        }
        Some(moves)
    }

    fn then(&mut self) -> Option<Then> {
        let (shape, at) = (self.take()?, self.moment()?);
        Some(match shape {
            Shape::Transfer { by, address, return_to } => {
                Then::Transfer(Transfer { by, to: self.place()?, address, return_to, at })
            }
            Shape::Arrive { address, is_enabled } => {
                Then::Arrive { to: self.place()?, address, at, is_enabled }
            }
            Shape::Pause { why, resumes_at } => Then::Pause { why, resumes_at, at },
        })
    }

    fn place(&mut self) -> Option<Place> {
        let (function, (offset, role)) = (self.function()?, self.take()?);
        Some(Place { function, offset, role })
    }
}

fn take_from<T: DeserializeOwned>(column: &mut &[u8]) -> Option<T> {
    let value;
    (value, *column) = postcard::take_from_bytes(column).ok()?;
    Some(value)
}
