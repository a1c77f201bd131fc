//! Where chunks start: at a run's first synchronisation point, and at the first after each multiple
//! of their size. Any of them can be found without knowing the others.

use std::cell::OnceCell;
use std::iter::successors;
use std::ops::Range;

use crate::decoder::Decoder;
use crate::stream::{Place, Run, Stream};
use crate::{cs, pt};

/// How many places must lack a timestamp for a stream to count as having no clock.
const CLOCK_SAMPLES: u64 = 32;
/// How many of a stream's first chunks are asked for the counter's top bits.
const EPOCH_SAMPLES: usize = 8;

/// Cuts a whole run of PT.
pub(crate) fn pieces(run: &Run, size: usize) -> Vec<Range<usize>> {
    pieces_at(run, size, |from| pt::find_sync(run, from))
}

/// As [`pieces`], at the points that `find_sync` finds at or after a position.
pub(crate) fn pieces_at(
    run: &Run,
    size: usize,
    find_sync: impl Fn(usize) -> Option<usize>,
) -> Vec<Range<usize>> {
    let mut pieces = Vec::new();
    let mut next = find_sync(0);
    while let Some(start) = next {
        next = find_sync(next_multiple(start, size));
        pieces.push(start..next.unwrap_or(run.len()));
    }
    pieces
}

fn next_multiple(position: usize, size: usize) -> usize {
    let size = size.max(1);
    (position / size + 1).saturating_mul(size)
}

/// Where a chunk starts, or its stream ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Border {
    pub place: Place,
    /// How many of the stream's bytes precede it.
    pub offset: u64,
    pub starts_run: bool,
}

/// Finds the borders in one stream, and reads the clock there.
pub(super) struct Cutter<'a> {
    pub settings: &'a Decoder<'a>,
    pub index: usize,
    pub stream: &'a Stream,
    /// The offset of each run, and of the end.
    offsets: Vec<u64>,
    /// Where each run's first chunk starts.
    firsts: Vec<OnceCell<Option<usize>>>,
    /// An early value of the counter, for the top bits that packets lack.
    epoch: OnceCell<Option<u64>>,
    #[cfg(test)]
    pub searches: std::cell::Cell<usize>,
}

impl<'a> Cutter<'a> {
    /// One for each stream. They read nothing yet.
    pub fn all(settings: &'a Decoder<'a>) -> Vec<Self> {
        let new = |(index, stream): (usize, &'a Stream)| {
            let ends = stream.runs.iter().scan(0, |end, run| {
                *end += run.len() as u64;
                Some(*end)
            });
            Self {
                settings,
                index,
                stream,
                offsets: std::iter::once(0).chain(ends).collect(),
                firsts: vec![OnceCell::new(); stream.runs.len()],
                epoch: OnceCell::new(),
                #[cfg(test)]
                searches: 0.into(),
            }
        };
        settings.trace.streams().iter().enumerate().map(new).collect()
    }

    pub fn first(&self) -> Option<Border> {
        self.first_from_run(0)
    }

    pub fn end(&self) -> Border {
        self.border(self.stream.runs.len(), 0, true)
    }

    /// `first`, and the borders after it up to the stream's last chunk.
    pub fn onwards(&self, first: Option<Border>) -> impl Iterator<Item = Border> {
        // `successors` would search for one more than is taken.
        let mut last = None::<Border>;
        std::iter::from_fn(move || {
            last = Some(last.map_or(first, |last| self.after(last.place))?);
            last
        })
    }

    /// A border that lies soon after `offset`.
    pub fn after_offset(&self, offset: u64) -> Option<Border> {
        let run = self.offsets.partition_point(|&start| start <= offset) - 1;
        self.after(Place { run, position: (offset - self.offsets[run]) as usize })
    }

    /// The counter's value at `border`.
    pub fn counter_at(&self, border: Border) -> Option<u64> {
        let Place { run, position } = border.place;
        if let Some(unit) = &self.stream.unit {
            return cs::time_at_sync(unit, &self.stream.runs[run], position);
        }
        let read = |border: Border, epoch| {
            pt::time_at_sync(self.settings.trace, self.index, border.place, epoch)
        };
        let epoch = || self.onwards(self.first()).take(EPOCH_SAMPLES).find_map(|it| read(it, None));
        read(border, *self.epoch.get_or_init(epoch))
    }

    pub fn has_clock(&self) -> bool {
        if let Some(unit) = &self.stream.unit {
            return unit.has_timestamps();
        }
        let step = self.end().offset / CLOCK_SAMPLES;
        successors(self.first(), |last| self.after_offset(last.offset + step))
            .any(|border| pt::has_time_at_sync(self.settings.trace, self.index, border.place))
    }

    fn after(&self, Place { run, position }: Place) -> Option<Border> {
        let found = match self.first_in(run) {
            Some(first) if first > position => return Some(self.border(run, first, true)),
            Some(_) => self.find_sync(run, next_multiple(position, self.settings.chunk_bytes)),
            None => None,
        };
        found.map(|found| self.border(run, found, false)).or_else(|| self.first_from_run(run + 1))
    }

    fn first_from_run(&self, run: usize) -> Option<Border> {
        (run..self.firsts.len()).find_map(|run| Some(self.border(run, self.first_in(run)?, true)))
    }

    /// A run with nothing to decode has an empty chunk, if there is a gap to report.
    fn first_in(&self, run: usize) -> Option<usize> {
        let bytes = self.stream.runs.get(run)?;
        let find = || self.find_sync(run, 0).or(bytes.gap_after.map(|_| bytes.len()));
        *self.firsts[run].get_or_init(find)
    }

    fn find_sync(&self, run: usize, from: usize) -> Option<usize> {
        #[cfg(test)]
        self.searches.set(self.searches.get() + 1);
        let run = &self.stream.runs[run];
        match &self.stream.unit {
            Some(unit) => cs::find_sync(unit, run, from),
            None => pt::find_sync(run, from),
        }
    }

    fn border(&self, run: usize, position: usize, starts_run: bool) -> Border {
        let offset = self.offsets[run] + position as u64;
        Border { place: Place { run, position }, offset, starts_run }
    }
}
