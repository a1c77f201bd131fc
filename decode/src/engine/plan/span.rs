//! Consecutive chunks of a stream, with the times between which they all lie.
//!
//! ```text
//!   0 ................................................... never    the stream
//!   0 ....................... 500 ....................... never    halves
//!                             500 ......... 740 ......... never
//!                             500 560 . 690 740                    chunks
//! ```
//! A span is halved at a timestamp that its neighbours vouch for, and its halves believe only
//! timestamps within their own bounds. So a search by time is exact whatever the damage: a chunk's
//! times follow from the spans above it alone, and every plan splits those alike.

use super::Task;
use super::borders::{Border, Cutter};
use crate::flow::Chunk;
use crate::stream::{Place, Stream};

/// A span with room for no more chunks than this is cut into them at once.
const LEAF_CHUNKS: u64 = 16;
/// A span is halved at the median of this many timestamps in a row, so two may be damaged.
const VOTERS: usize = 5;

/// The order of joining.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub time: u64,
    pub stream: usize,
    place: Place,
}

impl Key {
    pub const MAX: Self =
        Self { time: u64::MAX, stream: usize::MAX, place: Place { run: 0, position: 0 } };
}

/// A value of the counter, and the time that consumers are told for it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Stamp {
    counter: u64,
    time: u64,
}

impl Stamp {
    const UNKNOWN: Self = Self { counter: 0, time: 0 };
    const NEVER: Self = Self { counter: u64::MAX, time: u64::MAX };

    /// Both parts count, because a damaged counter's time can wrap around.
    fn is_at_most(self, other: Self) -> bool {
        self.counter <= other.counter && self.time <= other.time
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(super) stream: usize,
    from: (Border, Stamp),
    to: (Border, Stamp),
    pub(super) is_chunk: bool,
}

impl Span {
    /// The whole stream, if it has a chunk.
    pub(super) fn root(cutter: &Cutter<'_>) -> Option<Self> {
        let from = (cutter.first()?, Stamp::UNKNOWN);
        let to = (cutter.end(), if cutter.has_clock() { Stamp::NEVER } else { Stamp::UNKNOWN });
        Some(Self { stream: cutter.index, from, to, is_chunk: false })
    }

    /// With those that precede a run's first synchronisation point, so that parts add up.
    pub(super) fn bytes(&self) -> u64 {
        self.to.0.offset - self.from.0.offset
    }

    /// Nothing in it is earlier.
    pub(super) fn start_time(&self) -> u64 {
        self.from.1.time
    }

    /// Nothing in it is later, unless the stream has no clock.
    pub(super) fn end_time(&self) -> u64 {
        self.to.1.time
    }

    /// None of its chunks has a lower key.
    pub(super) fn first_key(&self) -> Key {
        Key { time: self.start_time(), stream: self.stream, place: self.from.0.place }
    }

    /// None of its chunks has a higher key.
    pub(super) fn last_key(&self) -> Key {
        let end = Key { time: self.end_time(), stream: self.stream, place: self.to.0.place };
        if self.is_chunk { self.first_key() } else { end }
    }

    /// Its halves, or else its chunks, in order.
    pub(super) fn split(self, cutter: &Cutter<'_>) -> Vec<Self> {
        if self.is_chunk {
            return vec![self];
        }
        match self.middle(cutter) {
            Some(middle) => vec![Self { to: middle, ..self }, Self { from: middle, ..self }],
            None => self.chunks(cutter),
        }
    }

    pub(super) fn task(&self, stream: &Stream, index: usize, horizon: u64) -> Task {
        let ((from, floor), (to, ceiling)) = (self.from, self.to);
        let run = from.place.run;
        let end = if to.starts_run { stream.runs[run].len() } else { to.place.position };
        let range = from.place.position..end;
        let (bytes, start_time) = (range.len() as u64, floor.time);
        Task {
            chunk: Chunk { index, stream: self.stream, bytes, start_time, horizon },
            run,
            range,
            first: from.starts_run,
            floor: floor.counter,
            ceiling: if to.place.run == stream.runs.len() { u64::MAX } else { ceiling.counter },
        }
    }

    fn middle(&self, cutter: &Cutter<'_>) -> Option<(Border, Stamp)> {
        let chunk_bytes = cutter.settings.chunk_bytes.max(1) as u64;
        if self.bytes() <= chunk_bytes.saturating_mul(LEAF_CHUNKS) {
            return None;
        }
        let first = cutter.after_offset(self.from.0.offset + self.bytes() / 2);
        let mut votes: Vec<_> = (self.borders(cutter, first))
            .filter_map(|border| Some((border, self.stamp_at(cutter, border)?)))
            .take(VOTERS)
            .collect();
        votes.sort_by_key(|(_, stamp)| stamp.counter);
        (votes.len() == VOTERS).then(|| votes[VOTERS / 2])
    }

    fn chunks(&self, cutter: &Cutter<'_>) -> Vec<Self> {
        let borders: Vec<_> = self.borders(cutter, Some(self.from.0)).collect();
        let mut stamps: Vec<_> = borders.iter().map(|&it| self.stamp_at(cutter, it)).collect();
        distrust(&mut stamps, self.from.1);
        // One that is missing becomes its successor's, which leaves its predecessor's times free.
        let last = stamps.iter().flatten().next_back().copied().unwrap_or(self.from.1);
        let mut later = if self.to.1 == Stamp::NEVER { last } else { self.to.1 };
        let mut to = self.to;
        let chunk = |(border, stamp): (Border, Option<Stamp>)| {
            later = stamp.unwrap_or(later);
            let to = std::mem::replace(&mut to, (border, later));
            Self { stream: self.stream, from: (border, later), to, is_chunk: true }
        };
        let mut chunks: Vec<_> = borders.into_iter().zip(stamps).rev().map(chunk).collect();
        chunks.reverse();
        chunks
    }

    fn borders(&self, cutter: &Cutter<'_>, first: Option<Border>) -> impl Iterator<Item = Border> {
        cutter.onwards(first).take_while(|border| border.place < self.to.0.place)
    }

    /// The timestamp at `border`, if it is within bounds.
    fn stamp_at(&self, cutter: &Cutter<'_>, border: Border) -> Option<Stamp> {
        let (low, high) = (self.from.1, self.to.1);
        if low == high {
            return Some(low);
        }
        let counter = cutter.counter_at(border)?;
        let stamp = Stamp { counter, time: cutter.settings.time_of(counter) };
        (low.is_at_most(stamp) && stamp.is_at_most(high)).then_some(stamp)
    }
}

/// Drops the stamps that their neighbours show to be damaged. None is below `latest`.
fn distrust(stamps: &mut [Option<Stamp>], mut latest: Stamp) {
    for at in 0..stamps.len() {
        let fits = |stamp: Stamp| {
            let next = stamps[at + 1..].iter().flatten().next();
            let next = next.copied().filter(|&next| latest.is_at_most(next));
            latest.is_at_most(stamp) && next.is_none_or(|next| stamp.is_at_most(next))
        };
        stamps[at] = stamps[at].filter(|&stamp| fits(stamp));
        latest = stamps[at].unwrap_or(latest);
    }
}
