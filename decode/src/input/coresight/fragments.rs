//! Cuts a ring's trace where its sink was restarted, which AUX records tell.

use std::ops::Range;

use auxtrace_cs_packets::frames::{FRAME_LEN, Framing};
use auxtrace_perf_data::{Aux, AuxFlags, SampleId};

use super::deformat::{self, Sources};
use crate::flow::GapCause;
use crate::input::ring::{Ring, RingKind};
use crate::stream::{Run, Segment};

/// What recorders and the TRBE driver pad with: zeros, and ETE's Ignore packet.
pub(super) const PADDING: [u8; 2] = [0, 0x70];

/// What an AUX record says.
#[derive(Clone, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent flags")]
struct Filling {
    offsets: Range<u64>,
    is_raw: bool,
    ends_in_loss: bool,
    has_wrapped: bool,
    is_pause: bool,
    lacks_start: bool,
    cpu: Option<u32>,
    time: u64,
}

impl Filling {
    fn new(&(id, aux): &(SampleId, Aux)) -> Self {
        let has = |flag| aux.flags.contains(flag);
        Self {
            // The drivers have moved an overwritten ring's head before the kernel notes it.
            offsets: if has(AuxFlags::OVERWRITE) {
                aux.offset.saturating_sub(aux.size)..aux.offset
            } else {
                aux.offset..aux.offset.saturating_add(aux.size)
            },
            is_raw: has(AuxFlags::CORESIGHT_FORMAT_RAW),
            ends_in_loss: aux.flags.has_stopped() || has(AuxFlags::SHED),
            has_wrapped: has(AuxFlags::TRUNCATED) && !has(AuxFlags::SHED),
            is_pause: has(AuxFlags::SWITCHED_OFF),
            lacks_start: has(AuxFlags::START_CUT),
            cpu: id.cpu,
            time: id.time.unwrap_or(0),
        }
    }
}

/// Trace that a sink collected without a stop. It is empty if it only marks a loss.
pub(super) struct Fragment<'a> {
    pub ring: &'a Ring,
    bytes: Run,
    is_raw: bool,
    pub start: Start,
    /// Whether the sink may have overwritten its oldest trace, which not all mark with a barrier.
    pub has_wrapped: bool,
    pub gap_after: Option<GapCause>,
    /// The CPU that emptied the sink.
    pub cpu: Option<u32>,
    /// When it did, or 0. It never decreases within a ring.
    pub time: u64,
}

/// Whether a fragment has the first byte that the sink wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Whole,
    Missing,
    Unknown,
}

pub(super) enum Content {
    Raw(Run),
    Frames(Sources),
}

impl Fragment<'_> {
    pub fn unpack(&self) -> Content {
        if self.is_raw {
            return Content::Raw(self.bytes.clone());
        }
        let frames = self.bytes.read(0..self.bytes.len());
        // The recorder's padding is no part of a frame.
        let (whole, rest) = frames.split_at(frames.len() / FRAME_LEN * FRAME_LEN);
        let frames = if rest.iter().all(|&byte| byte == 0) { whole } else { &frames };
        Content::Frames(deformat::split(frames, self.bytes.offset_at(0), Framing::Memory))
    }
}

/// The fragments of a ring whose reads are joined, and how many bytes the file lacks.
pub(super) fn cut(ring: &Ring) -> (Vec<Fragment<'_>>, u64) {
    let mut fillings: Vec<_> = ring.aux_records.iter().map(Filling::new).collect();
    fillings.sort_by_key(|it| (it.offsets.start, it.offsets.end));
    let is_raw = fillings.iter().any(|it| it.is_raw);
    let mut cutter = Cutter { ring, is_raw, fragments: Vec::new(), reached: None, missing: 0 };
    if !has_stream_offsets(&ring.stream.runs) {
        fillings.clear();
    }
    let mut rest = &fillings[..];
    for run in &ring.stream.runs {
        rest = cutter.cut_run(run, rest);
    }
    for filling in rest {
        cutter.pass(filling);
    }
    (cutter.fragments, cutter.missing)
}

/// Whether offsets count without wrapping, so that those of AUX records name one place each.
fn has_stream_offsets(runs: &[Run]) -> bool {
    let is_contiguous = |run: &Run| {
        let start = run.offset_at(0);
        run.segments().iter().all(|(at, it)| start.checked_add(*at as u64) == Some(it.offset))
    };
    runs.iter().all(is_contiguous) && runs.is_sorted_by_key(|run| run.offset_at(0))
}

struct Cutter<'a> {
    ring: &'a Ring,
    /// The format of trace whose AUX record was lost.
    is_raw: bool,
    fragments: Vec<Fragment<'a>>,
    /// The offset before which every byte is in a fragment, or counted as missing.
    reached: Option<u64>,
    missing: u64,
}

impl<'a> Cutter<'a> {
    /// Returns the fillings that reach past the run.
    fn cut_run<'f>(&mut self, run: &Run, mut fillings: &'f [Filling]) -> &'f [Filling] {
        let start = run.offset_at(0);
        let end = start.saturating_add(run.len() as u64);
        while let [filling, rest @ ..] = fillings
            && filling.offsets.end <= start
        {
            self.pass(filling);
            fillings = rest;
        }
        let straddler = fillings.first().filter(|it| it.offsets.start < start);
        self.skip(straddler.map_or(start, |it| it.offsets.start)..start);
        let mut at = start;
        while let [filling, rest @ ..] = fillings
            && filling.offsets.start <= end
        {
            let Range { start: from, end: to } = filling.offsets;
            let (from, to) = (from.max(at), to.clamp(at, end));
            self.push_undescribed(run, at..from);
            self.push(run, from..to, filling, from == filling.offsets.start);
            at = to;
            if filling.offsets.end > end {
                break;
            }
            if filling.ends_in_loss {
                self.mark(GapCause::LostData);
            } else if filling.is_pause && start < at && at < end {
                self.mark(GapCause::SwitchedOff);
            }
            fillings = rest;
        }
        self.push_undescribed(run, at..end);
        self.reached = Some(end);
        if let Some(cause) = run.gap_after {
            self.mark(cause);
        }
        fillings
    }

    /// Goes past a filling of which no more is in the file.
    fn pass(&mut self, filling: &Filling) {
        self.skip(filling.offsets.clone());
        if filling.ends_in_loss && self.ring.kind == RingKind::Continuous {
            self.mark(GapCause::LostData);
        }
    }

    /// Counts the bytes up to the end of `offsets`, which the file lacks. Snapshots are meant to.
    fn skip(&mut self, offsets: Range<u64>) {
        let from = self.reached.unwrap_or(offsets.start);
        if self.ring.kind == RingKind::Continuous && from < offsets.end {
            self.missing = self.missing.saturating_add(offsets.end - from);
            self.reached = Some(offsets.end);
            self.mark(GapCause::LostData);
        }
    }

    fn push_undescribed(&mut self, run: &Run, offsets: Range<u64>) {
        let bytes = part(run, offsets.clone());
        if bytes.has_content(bytes.len(), &PADDING, 1) {
            let aligned = offsets.start - offsets.start % FRAME_LEN as u64..offsets.end;
            let filling = Filling { offsets: aligned, is_raw: self.is_raw, ..Filling::default() };
            self.push(run, offsets, &filling, false);
        }
    }

    fn push(&mut self, run: &Run, mut offsets: Range<u64>, filling: &Filling, has_start: bool) {
        let lacking = offsets.start - filling.offsets.start;
        if !filling.is_raw {
            offsets.start = offsets.start.saturating_add(lacking.wrapping_neg() % FRAME_LEN as u64);
        }
        if !offsets.is_empty() {
            let fragment = self.fragment(part(run, offsets), filling);
            let follows_gap = self.fragments.last().is_some_and(|it| it.gap_after.is_some());
            let start = if filling.lacks_start {
                Start::Missing
            } else if has_start {
                Start::Whole
            } else if lacking >= FRAME_LEN as u64 || follows_gap {
                Start::Missing
            } else {
                Start::Unknown
            };
            self.fragments.push(Fragment { start, ..fragment });
        }
    }

    fn mark(&mut self, cause: GapCause) {
        if self.fragments.is_empty() {
            self.fragments.push(self.fragment(Run::default(), &Filling::default()));
        }
        if let Some(last) = self.fragments.last_mut() {
            last.gap_after.get_or_insert(cause);
        }
    }

    fn fragment(&self, bytes: Run, filling: &Filling) -> Fragment<'a> {
        Fragment {
            ring: self.ring,
            bytes,
            is_raw: filling.is_raw,
            start: Start::Unknown,
            has_wrapped: filling.has_wrapped,
            gap_after: None,
            cpu: self.ring.stream.cpu.or(filling.cpu),
            time: filling.time.max(self.fragments.last().map_or(0, |it| it.time)),
        }
    }
}

/// The bytes of `run` between two offsets, without a copy.
fn part(run: &Run, offsets: Range<u64>) -> Run {
    let [from, to] = [offsets.start, offsets.end].map(|at| (at - run.offset_at(0)) as usize);
    let mut part = Run::default();
    for (start, segment) in run.segments_from(from).iter().take_while(|(start, _)| *start < to) {
        let bytes = segment.bytes.slice(..segment.bytes.len().min(to - start));
        let skipped = from.saturating_sub(*start).min(bytes.len());
        part.push(Segment { bytes, reference: None, ..*segment }.after(skipped));
    }
    part
}
