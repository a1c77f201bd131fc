//! One CPU's or thread's trace bytes, with gaps marked.

use std::borrow::Cow;
use std::ops::Range;

use auxtrace_perf_data::Bytes;

use crate::cs::Unit;
use crate::flow::{GapCause, Thread};
use crate::stitch::Seam;

/// The trace of one CPU or one thread.
#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub(crate) cpu: Option<u32>,
    pub(crate) thread: Option<Thread>,
    /// The CoreSight unit that made it; `None` for Intel PT.
    pub(crate) unit: Option<Unit>,
    pub(crate) buffer: Option<String>,
    pub(crate) runs: Vec<Run>,
    pub(crate) seams: Vec<Seam>,
    /// Whether it was stitched from snapshots or AUX samples.
    pub(crate) is_stitched: bool,
    pub(crate) has_unordered_tsc: bool,
    /// The `idx` and `tid` of its AUXTRACE records.
    pub(crate) ring: (u32, i32),
}

impl Stream {
    /// Whether its snapshots were stitched without taking TSC values to be in order.
    #[doc(hidden)]
    pub fn has_unordered_tsc(&self) -> bool {
        self.has_unordered_tsc
    }

    /// The CPU, if the stream is one CPU's.
    pub fn cpu(&self) -> Option<u32> {
        self.cpu
    }

    /// The thread, if the stream is one thread's.
    pub fn thread(&self) -> Option<Thread> {
        self.thread
    }

    /// The trace ID, if the stream is from CoreSight.
    pub fn trace_id(&self) -> Option<u8> {
        self.unit.map(|unit| unit.trace_id)
    }

    /// The name of its buffer, if the stream is from an Arm snapshot.
    pub fn buffer(&self) -> Option<&str> {
        self.buffer.as_deref()
    }

    /// Whether `other`, in another [`Instalment`](crate::Instalment), is the same stream.
    #[doc(hidden)]
    pub fn is_same_source(&self, other: &Self) -> bool {
        let source = |it: &Self| (it.cpu, it.thread.map(|thread| thread.tid), it.trace_id());
        source(self) == source(other)
    }

    /// Where its snapshots, AUX samples or files meet.
    pub fn seams(&self) -> &[Seam] {
        &self.seams
    }

    /// How many bytes of trace it holds, each counted once.
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.len() as u64).sum()
    }
}

/// A place in a stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub run: usize,
    pub position: usize,
}

/// Bytes borrowed from an input.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub bytes: Bytes,
    /// The offset by which messages name the first byte.
    pub offset: u64,
    /// The host's TSC when the bytes were copied, which is later than any time in them.
    pub reference: Option<u64>,
}

impl Segment {
    pub fn after(&self, skipped: usize) -> Self {
        let offset = self.offset.wrapping_add(skipped as u64);
        Self { bytes: self.bytes.slice(skipped..), offset, reference: self.reference }
    }
}

/// Bytes of an input that repeat part of a run.
#[derive(Clone, Debug)]
pub(crate) struct Twin {
    pub bytes: Bytes,
    /// The position in the run at which they end.
    pub end: usize,
    /// How many of the first a decoder can do without, and still find the seam.
    pub erasable: usize,
}

/// Trace with nothing missing inside. Positions count from its first byte.
#[derive(Clone, Debug, Default)]
pub(crate) struct Run {
    /// Each segment with its position.
    segments: Vec<(usize, Segment)>,
    pub twins: Vec<Twin>,
    /// Why trace is missing after this run. A run may be empty, to mark a loss before any trace.
    pub gap_after: Option<GapCause>,
}

impl Run {
    pub fn push(&mut self, segment: Segment) {
        if !segment.bytes.is_empty() {
            self.segments.push((self.len(), segment));
        }
    }

    /// Drops the last bytes, which were padding.
    pub fn drop_last(&mut self, mut count: usize) {
        while count > 0
            && let Some((_, last)) = self.segments.last_mut()
        {
            let kept = last.bytes.len().saturating_sub(count);
            count -= last.bytes.len() - kept;
            last.bytes.truncate(kept);
            if kept == 0 {
                self.segments.pop();
            }
        }
    }

    /// Puts bytes before all that it has.
    pub fn prepend(&mut self, segment: Segment) {
        let len = segment.bytes.len();
        self.segments.iter_mut().for_each(|(position, _)| *position += len);
        self.twins.iter_mut().for_each(|twin| twin.end += len);
        self.segments.insert(0, (0, segment));
    }

    /// Its segments, each with its position.
    pub fn segments(&self) -> &[(usize, Segment)] {
        &self.segments
    }

    pub fn len(&self) -> usize {
        self.segments.last().map_or(0, |(position, segment)| position + segment.bytes.len())
    }

    /// The segments from the one that holds `position` on; past the end, the last one.
    pub fn segments_from(&self, position: usize) -> &[(usize, Segment)] {
        let after = self.segments.partition_point(|(start, _)| *start <= position);
        &self.segments[after.saturating_sub(1)..]
    }

    pub fn offset_at(&self, position: usize) -> u64 {
        self.segments_from(position)
            .first()
            .map_or(0, |(start, segment)| segment.offset.wrapping_add((position - start) as u64))
    }

    pub fn reference_at(&self, position: usize) -> Option<u64> {
        self.segments_from(position).first().and_then(|(_, segment)| segment.reference)
    }

    /// The first position at or after `from` of a short pattern, which `search` finds in a slice.
    pub fn find(&self, from: usize, search: impl Fn(&[u8]) -> Option<usize>) -> Option<usize> {
        const WINDOW: usize = 16 << 10;
        // Enough to see the whole of a pattern that starts in the window, and what follows it.
        const OVERLAP: usize = 64;
        (from..self.len()).step_by(WINDOW).find_map(|start| {
            let found = search(&self.read(start..start + WINDOW + OVERLAP))?;
            (found < WINDOW).then_some(start + found)
        })
    }

    /// Whether at least `count` of its first `len` bytes are not `padding`. It copies none.
    pub fn has_content(&self, len: usize, padding: &[u8], count: usize) -> bool {
        let pieces = self.segments.iter().flat_map(|(_, it)| auxtrace_storage::pieces(&it.bytes));
        let content = pieces.flatten().take(len).filter(|byte| !padding.contains(byte));
        content.take(count).count() == count
    }

    /// The bytes in `range`, cut to the run. They are copied only if they span segments. All of
    /// them become resident, so the range should be short.
    pub fn read(&self, range: Range<usize>) -> Cow<'_, [u8]> {
        let mut bytes = Cow::Borrowed(&[][..]);
        let segments = self.segments_from(range.start).iter();
        for (start, segment) in segments.take_while(|(start, _)| *start < range.end) {
            let to = segment.bytes.len().min(range.end - start);
            let piece = &segment.bytes[range.start.saturating_sub(*start).min(to)..to];
            auxtrace_storage::touch(piece);
            if bytes.is_empty() {
                bytes = Cow::Borrowed(piece);
            } else {
                bytes.to_mut().extend_from_slice(piece);
            }
        }
        bytes
    }
}
