//! From the successive reads of one AUX ring to its runs.

use auxtrace_pt_packets::PSB;
use auxtrace_storage::pieces;

use crate::flow::GapCause;
use crate::pt::find_sync;
use crate::stream::{Run, Segment};

/// perf pads each read with zeros to a multiple of this.
const ALIGNMENT: u64 = 8;

/// Makes runs of `reads`, whose offsets count from the start of the recording, and says how many
/// bytes are missing between them. The ring was full at each offset in `truncations`.
pub(super) fn join(reads: &[Segment], mut truncations: Vec<u64>) -> (Vec<Run>, u64) {
    truncations.sort_unstable();
    let mut truncations = truncations.into_iter().peekable();
    let mut runs = Runs::default();
    let mut missing = 0u64;
    for (index, read) in reads.iter().enumerate() {
        let next = reads.get(index + 1).map(|next| next.offset);
        let mut end = next.filter(|&next| ends_at(read, next)).unwrap_or(padded_end(read));
        let mut start = read.offset;
        while let Some(full) = truncations.next_if(|&full| full <= end) {
            let full = full.max(start);
            runs.push(read, start, full);
            runs.mark_loss();
            start = full;
            if next != Some(end) && ends_at(read, full) {
                end = full;
            }
        }
        runs.push(read, start, end);
        if let Some(next) = next.filter(|&next| next != end) {
            missing = missing.saturating_add(next.saturating_sub(end));
            runs.mark_loss();
        }
    }
    if truncations.next().is_some() {
        runs.mark_loss();
    }
    (runs.0, missing)
}

/// How many bytes precede the first PSB, if they can have held one. Tracing starts with a PSB, so
/// at the start of a ring they are damage.
pub(super) fn damaged_start(runs: &[Run]) -> Option<u64> {
    let run = runs.first().filter(|run| run.offset_at(0) == 0)?;
    let skipped = find_sync(run, 0).unwrap_or(run.len());
    run.has_content(skipped, &[0], PSB.len()).then_some(skipped as u64)
}

fn padded_end(read: &Segment) -> u64 {
    read.offset.saturating_add(read.bytes.len() as u64)
}

/// Whether all that `read` holds from `offset` on can be padding.
fn ends_at(read: &Segment, offset: u64) -> bool {
    let is_zeros = |tail| pieces(tail).flatten().all(|&byte| byte == 0);
    (read.offset..=padded_end(read)).contains(&offset)
        && padded_end(read) - offset < ALIGNMENT
        && is_zeros(&read.bytes[(offset - read.offset) as usize..])
}

#[derive(Default)]
struct Runs(Vec<Run>);

impl Runs {
    /// Appends the part of `read` between two offsets.
    fn push(&mut self, read: &Segment, start: u64, end: u64) {
        if start == end {
            return;
        }
        let bytes = read.bytes.slice((start - read.offset) as usize..(end - read.offset) as usize);
        let segment = Segment { bytes, offset: start, reference: read.reference };
        if self.0.last().is_none_or(|run| run.gap_after.is_some()) {
            self.0.push(Run::default());
        }
        self.last().push(segment);
    }

    fn mark_loss(&mut self) {
        self.last().gap_after = Some(GapCause::LostData);
    }

    fn last(&mut self) -> &mut Run {
        if self.0.is_empty() {
            self.0.push(Run::default());
        }
        let last = self.0.len() - 1;
        &mut self.0[last]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The runs as text, with `|` for each loss, and the count of missing bytes.
    fn joined(reads: &[(u64, &str)], truncations: &[u64]) -> (String, u64) {
        let segment = |&(offset, text): &(u64, &str)| Segment {
            bytes: text.as_bytes().to_vec().into(),
            offset,
            reference: None,
        };
        let (runs, missing) =
            join(&reads.iter().map(segment).collect::<Vec<_>>(), truncations.into());
        let show = |run: &Run| {
            String::from_utf8_lossy(&run.read(0..run.len())).into_owned()
                + run.gap_after.map_or("", |_| "|")
        };
        (runs.iter().map(show).collect(), missing)
    }

    #[test]
    fn padding_between_reads_is_dropped_but_trace_is_not() {
        let reads = [(100, "abc\0\0\0\0\0"), (104, "defghijk"), (112, "l\0\0\0\0\0\0\0")];
        assert_eq!(joined(&reads, &[]), ("abc\0defghijkl\0\0\0\0\0\0\0".into(), 0));
    }

    #[test]
    fn a_hole_or_a_step_back_is_a_loss() {
        assert_eq!(
            joined(&[(0, "abcdefgh"), (20, "ijklmnop")], &[]),
            ("abcdefgh|ijklmnop".into(), 12)
        );
        assert_eq!(
            joined(&[(0, "abcdefgh"), (4, "ijklmnop")], &[]),
            ("abcdefgh|ijklmnop".into(), 0)
        );
    }

    #[test]
    fn a_full_ring_is_a_loss_wherever_it_falls() {
        let reads = [(8, "abcdef\0\0"), (14, "ghijk\0\0\0")];
        assert_eq!(joined(&reads, &[19, 14, 14, 10, 0]).0, "|ab|cdef|ghijk|");
        assert_eq!(joined(&reads, &[99]).0, "abcdefghijk\0\0\0|");
        assert_eq!(joined(&[(0, "abc\0\0\0\0\0"), (10, "d")], &[3]), ("abc|d".into(), 7));
    }

    #[test]
    fn offsets_at_the_limit_do_not_overflow() {
        assert_eq!(joined(&[(u64::MAX - 1, "ab"), (0, "c")], &[u64::MAX]).0, "a|c");
    }
}
