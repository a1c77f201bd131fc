//! Joins the snapshots of a CoreSight sink, before they are split by trace ID.
//!
//! Their offsets count every byte, and decide wherever the bytes bear them out. Old kernels' wrap
//! round the ring, and then the bytes alone decide.

use super::overlap::{Fit, SURE_MATCH, agree, joined};
use super::{Buffer, Evidence, Seam, SeamKind, lay, matching};
use crate::cs;
use crate::flow::GapCause;
use crate::stream::{Segment, Stream};

/// Makes `stream`'s runs and seams of a ring's snapshots, which are in the order of taking.
pub(crate) fn join_sink(stream: &mut Stream, reads: &[Segment]) {
    let buffers: Vec<_> = reads.iter().map(|read| Buffer::new(read.clone(), true)).collect();
    lay(stream, &buffers, |previous, buffer| {
        previous.map_or(Fit::FIRST, |previous| {
            by_offsets(previous, buffer).unwrap_or_else(|| by_bytes(previous, buffer))
        })
    });
}

/// The timestamps on either side of a gap, in a stream that was split from the sink. They are known
/// only if its gaps are exactly those of its seams.
pub(super) fn times_around(stream: &Stream, seam: &Seam) -> Option<(u64, u64)> {
    let unit = stream.unit.as_ref()?;
    let seams = || stream.seams.iter().filter(|it| it.is_gap());
    let gaps: Vec<_> = (stream.runs.windows(2))
        .filter(|pair| pair[0].gap_after == Some(GapCause::BetweenSnapshots))
        .collect();
    let nth = seams().position(|it| it == seam).filter(|_| seams().count() == gaps.len())?;
    let (before, after) = (&gaps[nth][0], &gaps[nth][1]);
    let start = cs::time_at_sync(unit, after, cs::find_sync(unit, after, 0)?)?;
    // Zero means that the time is unknown.
    Some((cs::time_at_end(unit, before).filter(|&end| end != 0)?, start))
}

fn by_offsets(earlier: &Buffer, later: &Buffer) -> Option<Fit> {
    let distance = later.segment.offset.checked_sub(earlier.segment.offset)?;
    if distance > earlier.segment.bytes.len() as u64 {
        return Some(Fit::apart(SeamKind::Gap, Evidence::Offsets));
    }
    let end = earlier.sure_bytes().len().saturating_sub(distance as usize);
    agree(earlier, later, end).then(|| joined(earlier, later, end, Evidence::Offsets))
}

fn by_bytes(earlier: &Buffer, later: &Buffer) -> Fit {
    let (old, new) = (earlier.sure_bytes(), &later.segment.bytes[..]);
    match matching::matches(old, new)[..] {
        [end, ref rivals @ ..] if end >= SURE_MATCH => {
            let is_ambiguous = !rivals.is_empty() || matching::recurs(old, new, end);
            Fit { is_ambiguous, ..joined(earlier, later, end, Evidence::Bytes) }
        }
        _ => Fit::apart(SeamKind::Gap, Evidence::Bytes),
    }
}
