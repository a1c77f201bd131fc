//! Only the last lines of each thread.
//!
//! Only the end of each thread's flow is printed, and more of it if that gave too few lines. Where
//! the sideband says who ran when, nothing else is decoded ([`Ends`]). Otherwise, and where lines
//! depend on all that went before, a quick pass finds where each thread's flow lies ([`Extents`]).

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, Write};

use auxtrace_decode::Decoder;
use auxtrace_decode::flow::{Chunk, Consumer, Context, Event, Path, Thread, Time};
use rustc_hash::FxHashMap;

use super::finish::Sheet;
use crate::stacks::Track;

/// A guess at the bytes of trace for each line, and the factor by which one that fell short grows.
const BYTES_PER_LINE: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Flow(Track),
    Records(Thread),
}

/// Keeps each owner's last lines, with their numbers in the whole output.
pub(super) struct Tails {
    limit: usize,
    kept: FxHashMap<Owner, VecDeque<(u64, Vec<u8>)>>,
    line: Vec<u8>,
    count: u64,
}

impl Tails {
    pub fn new(limit: usize) -> Self {
        Self { limit, kept: FxHashMap::default(), line: Vec::new(), count: 0 }
    }

    /// Whether printing from earlier than `starts` would change nothing.
    pub fn is_full(&self, starts: &Starts) -> bool {
        self.short(starts).next().is_none()
    }

    /// The tracks that lack lines, and may have more before `starts`.
    fn short(&self, starts: &Starts) -> impl Iterator<Item = Track> {
        let lines = |track: &Track| self.kept.get(&Owner::Flow(*track)).map_or(0, VecDeque::len);
        starts.0.keys().copied().filter(move |track| lines(track) < self.limit)
    }

    pub fn has_guests(&self) -> bool {
        self.kept.keys().any(|owner| matches!(owner, Owner::Flow(track) if track.in_guest))
    }

    pub fn write_to(self, out: &mut impl Write) -> io::Result<()> {
        let mut lines: Vec<_> = self.kept.into_values().flatten().collect();
        lines.sort_unstable_by_key(|(number, _)| *number);
        lines.iter().try_for_each(|(_, line)| out.write_all(line))
    }
}

impl Write for Tails {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.line.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sheet for Tails {
    fn end_line(&mut self, owner: impl FnOnce() -> Owner) {
        if !self.line.is_empty() {
            let kept = self.kept.entry(owner()).or_default();
            let oldest = if kept.len() == self.limit { kept.pop_front() } else { None };
            let mut spare = oldest.map(|(_, line)| line).unwrap_or_default();
            spare.clear();
            kept.push_back((self.count, std::mem::replace(&mut self.line, spare)));
            self.count += 1;
        }
    }
}

/// For each track that is not printed whole, the chunk before whose start its lines are left out.
#[derive(Default)]
pub(super) struct Starts(FxHashMap<Track, Chunk>);

impl Starts {
    /// The time from which `track`'s lines in `chunk` are wanted. Those of equal time go by chunk.
    pub fn time(&self, track: &Track, chunk: &Chunk) -> u64 {
        self.0.get(track).map_or(0, |first| {
            let precedes = (chunk.stream, chunk.index) < (first.stream, first.index);
            first.start_time.saturating_add(precedes.into())
        })
    }
}

/// How many bytes to decode from the end of each thread.
pub(super) struct Ends {
    guess: u64,
    grown: FxHashMap<Option<Thread>, u64>,
}

impl Ends {
    pub fn new(lines: usize) -> Self {
        Self { guess: BYTES_PER_LINE.saturating_mul(lines as u64), grown: FxHashMap::default() }
    }

    /// A decoder of those bytes, and from where it has all of each track.
    pub fn of<'d>(&self, decoder: &Decoder<'d>) -> Option<(Decoder<'d>, Starts)> {
        let (ends, mut cuts) = decoder.ends(|thread| self.bytes(thread))?;
        // Of a track's cuts in several streams, the latest is kept.
        cuts.sort_unstable_by_key(|(_, chunk)| chunk.index);
        let start = |(thread, chunk): (_, Chunk)| {
            let mut context = Context::default();
            context.thread = thread;
            (Track::of(&context, chunk.stream), chunk)
        };
        Some((ends, Starts(cuts.into_iter().map(start).collect())))
    }

    /// Reaches further back for the threads that `tails` has too little of.
    pub fn grow(&mut self, tails: &Tails, starts: &Starts) {
        let more = |track: Track| {
            let bytes = self.bytes(track.thread).max(starts.0[&track].bytes);
            (track.thread, bytes.saturating_mul(BYTES_PER_LINE))
        };
        let grown: Vec<_> = tails.short(starts).map(more).collect();
        self.grown.extend(grown);
    }

    fn bytes(&self, thread: Option<Thread>) -> u64 {
        self.grown.get(&thread).copied().unwrap_or(self.guess)
    }
}

/// How many instructions and events each track has in each chunk.
pub(super) struct Extents {
    chunks: Vec<Chunk>,
    tracks: FxHashMap<Track, Vec<(usize, u64)>>,
}

impl Extents {
    pub fn new(decoder: &Decoder<'_>) -> Self {
        let mut extents = Self { chunks: Vec::new(), tracks: FxHashMap::default() };
        let Ok(_) = decoder.run(Weigher::default, |chunk, slices| {
            for (track, weight) in slices {
                let parts = extents.tracks.entry(track).or_default();
                match parts.last_mut().filter(|(index, _)| *index == chunk.index) {
                    Some((_, sum)) => *sum += weight,
                    None => parts.push((chunk.index, weight)),
                }
            }
            extents.chunks.push(*chunk);
            Ok::<(), Infallible>(())
        });
        extents
    }

    /// Where the last `weight` instructions and events of each track start.
    pub fn last(&self, weight: u64) -> Starts {
        let start = |(track, parts): (&Track, &Vec<(usize, u64)>)| {
            let mut sum = 0;
            let (index, _) = parts.iter().rfind(|(_, part)| {
                sum += part;
                sum >= weight
            })?;
            Some((*track, self.chunks[*index]))
        };
        Starts(self.tracks.iter().filter_map(start).collect())
    }
}

#[derive(Default)]
struct Weigher {
    stream: usize,
    slices: Vec<(Track, u64)>,
    weight: u64,
}

impl Weigher {
    fn end_slice(&mut self) {
        if let Some((_, weight)) = self.slices.last_mut() {
            *weight = std::mem::take(&mut self.weight);
        }
    }
}

impl Consumer for Weigher {
    type Output = Vec<(Track, u64)>;

    fn begin_chunk(&mut self, chunk: &Chunk) {
        self.stream = chunk.stream;
    }

    #[inline]
    fn path(&mut self, path: Path<'_>) {
        self.weight += u64::from(path.instructions());
    }

    fn event(&mut self, event: &Event, _: Time) {
        if let Event::Context(context) = event {
            self.end_slice();
            self.slices.push((Track::of(context, self.stream), 0));
        }
        self.weight += 1;
    }

    fn end_chunk(&mut self) -> Self::Output {
        self.end_slice();
        std::mem::take(&mut self.slices)
    }
}
