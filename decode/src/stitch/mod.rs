//! Joins snapshots and AUX samples, which overlap, into runs in which each byte occurs once.
//!
//! Each buffer is set against the one before it. A PSB+ that both hold, known by its TSC, aligns
//! them; failing that, the end of one is matched to the start of the other. Either way the bytes
//! must agree. Where they agree in more than one way, the seam is reported as ambiguous.

mod buffer;
mod matching;
mod order;
mod overlap;
mod seam;
mod sink;

pub use self::seam::{Evidence, Seam, SeamKind};

pub(crate) use self::buffer::Buffer;
use self::overlap::{Fit, Judge};
pub(crate) use self::sink::join_sink;
use crate::flow::GapCause;
use crate::pt::{self, config::Config};
use crate::stream::{Place, Run, Segment, Stream, Twin};
use crate::trace::Trace;

/// Makes `stream`'s runs and seams of its snapshots. With `unordered_tsc`, TSC values identify
/// places in the trace but do not order them.
pub(crate) fn join(
    stream: &mut Stream,
    buffers: Vec<Buffer>,
    config: &Config,
    unordered_tsc: bool,
) {
    // A guest's TSC is on a clock of its own.
    stream.has_unordered_tsc = unordered_tsc || buffers.iter().any(|it| it.has_guest(config));
    let buffers = order::by_time(buffers, config, !stream.has_unordered_tsc);
    let judge = Judge::new(config, &buffers);
    lay(stream, &buffers, |previous, buffer| {
        let fit = previous.map_or(Fit::FIRST, |previous| judge.fit(previous, buffer));
        let is_adrift = fit.kind == SeamKind::Gap && !buffer.has_sync();
        if is_adrift { Fit { kind: SeamKind::NoSync, ..fit } } else { fit }
    });
}

/// Makes `stream`'s runs and seams of `buffers`, each by its `fit` to the last that added trace.
fn lay(stream: &mut Stream, buffers: &[Buffer], fit: impl Fn(Option<&Buffer>, &Buffer) -> Fit) {
    stream.is_stitched = true;
    let mut previous: Option<&Buffer> = None;
    for buffer in buffers {
        buffer.touch();
        let fit = if buffer.is_blank() { Fit::BLANK } else { fit(previous, buffer) };
        let kind = fit.kind;
        let is_usable = !matches!(kind, SeamKind::Empty | SeamKind::NoSync);
        let mut seam =
            Seam::new(kind, fit.evidence, previous.map(|it| &it.segment), &buffer.segment);
        (seam.is_ambiguous, seam.out_of_order) = (fit.is_ambiguous, buffer.out_of_order);
        seam.run = stream.runs.len().saturating_sub(1);
        if is_usable {
            seam.duplicate_bytes = append(&mut stream.runs, &buffer.segment, &fit) as u64;
        } else {
            seam.unusable_bytes = buffer.segment.bytes.len() as u64;
        }
        if previous.is_some() || !is_usable || seam.out_of_order {
            stream.seams.push(seam);
        }
        if is_usable && !matches!(kind, SeamKind::Identical | SeamKind::Contained) {
            previous = Some(buffer);
        }
    }
}

/// The time that is missing at a seam of `trace`'s stream number `stream`, if it has a clock and the
/// seam is a gap. It runs from the last time before to the first synchronisation point after.
pub fn gap_length(trace: &Trace, stream: usize, seam: &Seam) -> Option<u64> {
    let found = trace.streams().get(stream).filter(|_| seam.is_gap())?;
    let (end, start) = if found.unit.is_some() {
        sink::times_around(found, seam)?
    } else {
        let after = found.runs.get(seam.run + 1)?;
        let end = pt::time_at_end(trace, stream, seam.run)?;
        let place = Place { run: seam.run + 1, position: pt::find_sync(after, 0)? };
        (end, pt::time_at_sync(trace, stream, place, Some(end))?)
    };
    trace.time_of(start).checked_sub(trace.time_of(end))
}

/// Adds what is new in `segment`, and returns how many bytes that saved.
fn append(runs: &mut Vec<Run>, segment: &Segment, fit: &Fit) -> usize {
    let len = segment.bytes.len();
    let known = fit.end.min(len);
    let gap = match fit.kind {
        SeamKind::Gap => Some(GapCause::BetweenSnapshots),
        SeamKind::Conflict => Some(GapCause::ConflictingSnapshots),
        _ => None,
    };
    if let (None, Some(run)) = (gap, runs.last_mut()) {
        run.drop_last(fit.padding);
        // The later buffer may reach further back than all that it continues.
        let older = fit.end.saturating_sub(run.len()).min(known);
        if older > 0 {
            run.prepend(Segment { bytes: segment.bytes.slice(..older), ..segment.clone() });
        }
        let end = run.len().saturating_sub(fit.end - known);
        let erasable = if older == 0 { fit.erasable.min(known) } else { 0 };
        run.twins.push(Twin { bytes: segment.bytes.slice(older..known), end, erasable });
        run.push(segment.after(known));
        return fit.padding + known - older;
    }
    if let Some(run) = runs.last_mut() {
        run.gap_after = gap;
    }
    let mut run = Run::default();
    run.push(segment.clone());
    runs.push(run);
    0
}
