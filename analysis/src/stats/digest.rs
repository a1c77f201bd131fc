//! A digest of the executed addresses: `h = h * M + address` for each, modulo 2^64.

use auxtrace_decode::flow::{Chunk, Code, Consumer, Event, Path, Time};
use serde::{Deserialize, Serialize};

use super::counter::{Counter, Counts};

const M: u64 = 0x100_0000_01b3;

/// The digest of some addresses, in a form that can be joined to others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digest {
    pub value: u64,
    /// `M` to the power of their number.
    scale: u64,
}

impl Digest {
    const EMPTY: Self = Self { value: 0, scale: 1 };

    fn of(address: u64) -> Self {
        Self { value: address, scale: M }
    }

    #[inline]
    fn then(self, next: Self) -> Self {
        Self {
            value: self.value.wrapping_mul(next.scale).wrapping_add(next.value),
            scale: self.scale.wrapping_mul(next.scale),
        }
    }
}

/// A path's digest wherever it is loaded. The digest is linear in the addresses, so it is that of
/// their offsets from the path's start, plus the start times that of as many ones.
#[derive(Clone, Copy, Default)]
struct PathDigest {
    offsets: u64,
    ones: u64,
    /// Odd, or 0 until the path is seen.
    scale: u64,
}

impl PathDigest {
    fn of(path: Path<'_>) -> Self {
        let (mut offsets, mut ones) = (Digest::EMPTY, Digest::EMPTY);
        for address in path.ranges().flat_map(|range| range.addresses()) {
            offsets = offsets.then(Digest::of(address.wrapping_sub(path.start())));
            ones = ones.then(Digest::of(1));
        }
        Self { offsets: offsets.value, ones: ones.value, scale: offsets.scale }
    }

    #[inline]
    fn at(self, start: u64) -> Digest {
        Digest {
            value: self.ones.wrapping_mul(start).wrapping_add(self.offsets),
            scale: self.scale,
        }
    }
}

/// What ran in a chunk at each time, in order.
pub(super) type Pieces = Vec<(u64, Digest)>;

/// Counts and digests. It is `TIMED` when streams must be merged; if not, a chunk is one piece.
#[derive(Default)]
pub(super) struct Digester<const TIMED: bool> {
    pub counter: Counter,
    paths: Vec<PathDigest>,
    pieces: Pieces,
    now: u64,
    open: Digest,
}

impl Default for Digest {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<const TIMED: bool> Digester<TIMED> {
    #[cold]
    fn learn(&mut self, path: Path<'_>) -> PathDigest {
        let index = path.id().index();
        if index >= self.paths.len() {
            self.paths.resize(index + 1, PathDigest::default());
        }
        self.paths[index] = PathDigest::of(path);
        self.paths[index]
    }

    fn close_piece(&mut self) {
        if self.open != Digest::EMPTY {
            self.pieces.push((self.now, std::mem::take(&mut self.open)));
        }
    }
}

impl<const TIMED: bool> Consumer for Digester<TIMED> {
    type Output = (Counts, Pieces);
    const TIMED: bool = TIMED;

    fn begin_chunk(&mut self, chunk: &Chunk) {
        self.counter.begin_chunk(chunk);
        self.now = chunk.start_time;
    }

    #[inline]
    fn path(&mut self, path: Path<'_>) {
        self.counter.path(path);
        let digest = match self.paths.get(path.id().index()) {
            Some(&known) if known.scale != 0 => known,
            _ => self.learn(path),
        };
        self.open = self.open.then(digest.at(path.start()));
    }

    fn time(&mut self, now: Time) {
        if TIMED && now.ns != self.now {
            self.close_piece();
            self.now = now.ns;
        }
    }

    fn event(&mut self, event: &Event, now: Time) {
        self.time(now);
        self.counter.event(event, now);
    }

    fn end_chunk(&mut self) -> Self::Output {
        self.close_piece();
        (self.counter.end_chunk(), std::mem::take(&mut self.pieces))
    }

    fn release(&mut self, code: Code<'_>) {
        self.counter.release(code);
        self.paths.clear();
    }
}

/// Pieces with their times and streams, before which a later chunk may yet put one.
pub(super) type Waiting = Vec<((u64, usize), Digest)>;

/// Joins pieces by time, stream and position.
pub(super) struct Merge {
    keeps_all: bool,
    joined: Digest,
    waiting: Waiting,
}

impl Merge {
    pub fn new(keeps_all: bool) -> Self {
        Self { keeps_all, joined: Digest::EMPTY, waiting: Vec::new() }
    }

    pub fn add(&mut self, chunk: &Chunk, pieces: Pieces) {
        self.waiting.extend(pieces.into_iter().map(|(time, piece)| ((time, chunk.stream), piece)));
        if !self.keeps_all {
            self.waiting.sort_by_key(|&(order, _)| order);
            self.join(self.waiting.partition_point(|&((time, _), _)| time < chunk.horizon));
        }
    }

    /// All the pieces, or else one that stands for them.
    pub fn finish(mut self) -> Waiting {
        if self.keeps_all {
            return self.waiting;
        }
        self.join(self.waiting.len());
        vec![((0, 0), self.joined)]
    }

    fn join(&mut self, count: usize) {
        let ready = self.waiting.drain(..count).map(|(_, piece)| piece);
        self.joined = ready.fold(self.joined, Digest::then);
    }
}

/// The digest of the pieces of all shards, which are given one shard after another.
pub(super) fn value(mut pieces: Waiting) -> u64 {
    pieces.sort_by_key(|&(order, _)| order);
    pieces.into_iter().map(|(_, piece)| piece).fold(Digest::EMPTY, Digest::then).value
}
