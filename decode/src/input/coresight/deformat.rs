//! From a buffer of formatter frames to each source's runs.
//!
//! A run's offsets start at the place of its first byte in the buffer, and from there count the
//! source's own bytes. So they rise through a stream, and cost no table.

use std::collections::BTreeMap;

use auxtrace_cs_packets::frames::{self, BARRIER, Deformatter, FRAME_LEN, Framing, Piece};
use auxtrace_perf_data::Bytes;
use auxtrace_storage::{pieces, stash, touch};
use rayon::prelude::*;

use crate::flow::GapCause;
use crate::stream::{Run, Segment};

/// How many bytes of frames one worker takes at a time.
const SLICE_LEN: usize = 1 << 20;
const TRACE_IDS: usize = 128;

type Frame = [u8; FRAME_LEN];

/// What a buffer holds, without its padding and triggers.
#[derive(Debug, Default)]
pub(in crate::input) struct Sources {
    /// The runs of each trace ID. A barrier or a stretch without frames is a gap between two.
    pub runs: BTreeMap<u8, Vec<Run>>,
    /// Whether it starts with a barrier, by which Linux says that older trace was overwritten.
    pub follows_loss: bool,
    /// Bytes that are in no whole frame.
    pub unframed_bytes: u64,
}

/// How many bytes of trace `runs` hold.
pub(in crate::input) fn bytes_in(runs: &[Run]) -> u64 {
    runs.iter().map(|run| run.len() as u64).sum()
}

/// Splits `buffer`, whose first byte messages call `offset`.
pub(in crate::input) fn split(buffer: &[u8], offset: u64, framing: Framing) -> Sources {
    // A trace port's frames can only be found from the start.
    let slice_len = if framing == Framing::Memory { SLICE_LEN } else { usize::MAX };
    split_in_slices(buffer, offset, framing, slice_len)
}

fn split_in_slices(buffer: &[u8], offset: u64, framing: Framing, slice_len: usize) -> Sources {
    let mut last_named = None;
    let slices: Vec<_> = (buffer.chunks(slice_len).enumerate())
        .map(|(index, bytes)| {
            touch(bytes);
            let lead = last_named;
            last_named = bytes.as_chunks().0.iter().rfind(|it| names_id(it)).or(lead);
            (lead, bytes, offset.wrapping_add((index * slice_len) as u64))
        })
        .collect();
    let unpack = |&(lead, bytes, offset): &_| Slice::unpack(lead, bytes, offset, framing);
    let slices = match &slices[..] {
        [only] => vec![unpack(only)],
        _ => slices.par_iter().map(unpack).collect(),
    };
    let mut sources = Sources { follows_loss: buffer.starts_with(&BARRIER), ..Sources::default() };
    let mut breaks = 0;
    let mut breaks_seen = [0; TRACE_IDS];
    for slice in slices {
        for (part, bytes) in slice.parts {
            let own = breaks + part.breaks_before;
            let is_broken = std::mem::replace(&mut breaks_seen[usize::from(part.id)], own) != own;
            let segment = Segment { bytes, offset: part.offset, reference: None };
            append(sources.runs.entry(part.id).or_default(), segment, is_broken);
        }
        breaks += slice.breaks;
        sources.unframed_bytes += slice.unframed_bytes;
    }
    sources
}

/// Whether the frame decides whose bytes follow it. A barrier does too.
fn names_id(frame: &Frame) -> bool {
    frame.iter().step_by(2).any(|byte| byte & 1 != 0)
}

fn append(runs: &mut Vec<Run>, mut segment: Segment, is_broken: bool) {
    match runs.last_mut() {
        Some(run) if !is_broken => {
            segment.offset = run.offset_at(run.len());
            return run.push(segment);
        }
        Some(run) => run.gap_after = Some(GapCause::LostData),
        None => {}
    }
    let mut run = Run::default();
    run.push(segment);
    runs.push(run);
}

/// Where some of one source's bytes lie in a slice. There is no break among them.
struct Part {
    id: u8,
    breaks_before: u64,
    offset: u64,
}

#[derive(Default)]
struct Slice {
    parts: Vec<(Part, Bytes)>,
    breaks: u64,
    unframed_bytes: u64,
}

impl Slice {
    /// `lead` is the last frame before `bytes` that names an ID.
    fn unpack(lead: Option<&Frame>, bytes: &[u8], mut offset: u64, framing: Framing) -> Self {
        let mut deformatter = Deformatter::new(framing);
        if let Some(lead) = lead {
            deformatter.push(lead, |_| {});
            offset = offset.wrapping_sub(FRAME_LEN as u64);
        }
        let slice = Self::default();
        let mut unpacker = Unpacker { slice, offset, growing: Vec::new(), open: [None; _] };
        for frames in pieces(bytes) {
            deformatter.push(frames, |piece| unpacker.take(&piece));
            unpacker.put_away();
        }
        deformatter.finish(|piece| unpacker.take(&piece));
        unpacker.put_away();
        unpacker.slice
    }
}

struct Unpacker {
    slice: Slice,
    offset: u64,
    growing: Vec<(Part, Vec<u8>)>,
    /// For each ID, the index of the part that its next bytes join.
    open: [Option<usize>; TRACE_IDS],
}

impl Unpacker {
    #[inline]
    fn take(&mut self, piece: &Piece<'_>) {
        match piece {
            Piece::Data(data) if frames::is_source_id(data.id) => {
                let index = *self.open[usize::from(data.id)].get_or_insert_with(|| {
                    let offset = self.offset.wrapping_add(data.offset_of(0));
                    let part = Part { id: data.id, breaks_before: self.slice.breaks, offset };
                    self.growing.push((part, Vec::new()));
                    self.growing.len() - 1
                });
                self.growing[index].1.extend_from_slice(data.bytes);
            }
            Piece::Barrier { .. } | Piece::Unframed { .. } => {
                if let Piece::Unframed { len, .. } = piece {
                    self.slice.unframed_bytes += len;
                }
                self.slice.breaks += 1;
                self.open = [None; _];
            }
            _ => {}
        }
    }

    fn put_away(&mut self) {
        self.slice.parts.extend(self.growing.drain(..).map(|(part, bytes)| (part, stash(bytes))));
        self.open = [None; _];
    }
}

#[cfg(test)]
mod tests {
    use auxtrace_cs_packets::frames::Formatter;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// A write without bytes stands for a barrier.
        #[test]
        fn each_source_gets_its_bytes_however_the_buffer_is_sliced(
            writes in prop::collection::vec((1..4_u8, prop::collection::vec(any::<u8>(), 0..40)), 0..30),
            frames_per_slice in 1..9_usize,
        ) {
            let (mut buffer, mut formatter) = (Vec::new(), Formatter::default());
            let mut expected = BTreeMap::<u8, Vec<Vec<u8>>>::new();
            for (id, bytes) in &writes {
                if bytes.is_empty() {
                    formatter.flush(&mut buffer);
                    buffer.extend(BARRIER);
                    for runs in expected.values_mut() {
                        runs.push(Vec::new());
                    }
                } else {
                    formatter.push(*id, bytes, &mut buffer);
                    let runs = expected.entry(*id).or_insert_with(|| vec![Vec::new()]);
                    runs.last_mut().unwrap().extend(bytes);
                }
            }
            formatter.flush(&mut buffer);
            for runs in expected.values_mut() {
                runs.retain(|run| !run.is_empty());
            }

            let sliced = split_in_slices(&buffer, 64, Framing::Memory, frames_per_slice * FRAME_LEN);
            let bytes = |run: &Run| run.read(0..run.len()).into_owned();
            let found = sliced.runs.iter().map(|(id, runs)| (*id, runs.iter().map(bytes).collect()));
            prop_assert_eq!(found.collect::<BTreeMap<_, Vec<_>>>(), expected);
            let ends = |sources: &Sources| -> Vec<_> {
                sources.runs.values().flatten().map(|run| run.offset_at(run.len())).collect()
            };
            prop_assert_eq!(ends(&sliced), ends(&split(&buffer, 64, Framing::Memory)));
        }
    }
}
