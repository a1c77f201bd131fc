//! A stream's packets, without following the code.
//!
//! Reading starts at the first synchronisation point after each gap, and after a bad packet
//! resumes at the next.

mod cs;
mod pt;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use auxtrace_cs_packets::{etm3, etm4};
use auxtrace_pt_packets::Packet as PtPacket;
use rayon::prelude::*;

use crate::engine::plan;
use crate::flow::GapCause;
use crate::stream::{Run, Stream};

/// Listing and counting cut a run alike, so that they agree on a packet that runs into the next piece.
const PIECE_BYTES: usize = 256 << 10;

/// A packet of any trace protocol. It prints as its name and payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packet {
    /// Intel PT.
    Pt(PtPacket),
    /// Arm's ETMv4 or ETE.
    Etm4(etm4::Packet),
    /// Arm's ETMv3 or PTM.
    Armv7(etm3::Packet),
    /// One of the zeros that fill space after Arm trace.
    Zero,
}

impl Packet {
    /// Whether a guest runs from here on, if it says.
    #[doc(hidden)]
    pub fn in_guest(self) -> Option<bool> {
        match self {
            Self::Pt(PtPacket::Pip { non_root, .. }) => Some(non_root),
            _ => None,
        }
    }

    /// The [`Vcpu::vmcs`](crate::vm::Vcpu::vmcs) that it names.
    #[doc(hidden)]
    pub fn vmcs(self) -> Option<u64> {
        match self {
            Self::Pt(PtPacket::Vmcs(address)) => Some(address >> 12),
            _ => None,
        }
    }

    /// Whether it only fills space.
    pub fn is_padding(&self) -> bool {
        matches!(self, Self::Pt(PtPacket::Pad) | Self::Zero)
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pt(packet) => packet.fmt(f),
            Self::Etm4(packet) => packet.fmt(f),
            Self::Armv7(packet) => packet.fmt(f),
            Self::Zero => f.write_str(cs::ZERO_NAME),
        }
    }
}

/// A stretch of a stream.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The offset of its first byte, as decode errors give it.
    pub offset: u64,
    /// Its bytes; none for a gap.
    pub bytes: &'a [u8],
    /// What they are.
    pub item: Item,
}

/// What a stretch of a stream holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Item {
    /// A packet.
    Packet(Packet),
    /// Bytes before the first synchronisation point.
    Unsynchronised,
    /// Bytes that are no packet, and what follows them up to the next synchronisation point.
    Bad,
    /// The start of a packet, cut off by a gap or by the stream's end.
    Cut,
    /// Trace is missing here.
    Gap(GapCause),
}

/// Gives `visit` every byte of `stream`, in order, until it fails.
pub fn walk<E>(
    stream: &Stream,
    mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
) -> Result<(), E> {
    for run in &stream.runs {
        let mut visit = |position, bytes: &[u8], item| {
            visit(Entry { offset: run.offset_at(position), bytes, item })
        };
        let pieces = pieces(stream, run);
        let first_sync = pieces.first().map_or(run.len(), |piece| piece.start);
        if first_sync > 0 {
            visit(0, &run.read(0..first_sync), Item::Unsynchronised)?;
        }
        // An A-Sync, unlike a PSB, does not restate what later packets leave out.
        let mut arm = stream.unit.as_ref().map(cs::Reader::new);
        for piece in pieces {
            let ends_run = piece.end >= run.len();
            let mut intel = pt::Reader::new(ends_run);
            let bytes = run.read(piece.clone());
            let mut at = 0;
            while at < bytes.len() {
                let (item, len) = match &mut arm {
                    Some(arm) => arm.next(&bytes[at..], ends_run),
                    None => intel.next(&bytes[at..]),
                };
                visit(piece.start + at, &bytes[at..at + len], item)?;
                at += len;
            }
        }
        if let Some(cause) = run.gap_after {
            visit(run.len(), &[], Item::Gap(cause))?;
        }
    }
    Ok(())
}

fn pieces(stream: &Stream, run: &Run) -> Vec<Range<usize>> {
    match &stream.unit {
        Some(unit) => {
            plan::pieces_at(run, PIECE_BYTES, |from| run.find(from, |bytes| unit.find_async(bytes)))
        }
        None => plan::pieces(run, PIECE_BYTES),
    }
}

/// How many packets of each kind some streams hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// By name, leaving out those that never occur. PT's names are `ptdump`'s.
    pub by_name: BTreeMap<&'static str, u64>,
    /// How often the bytes were no packet.
    pub bad: u64,
    /// The bytes that are in no packet.
    pub skipped_bytes: u64,
}

impl Counts {
    fn new(by_name: impl Iterator<Item = (&'static str, u64)>, bad: u64, skipped: usize) -> Self {
        let by_name = by_name.filter(|&(_, count)| count > 0).collect();
        Self { by_name, bad, skipped_bytes: skipped as u64 }
    }

    fn plus(mut self, other: Self) -> Self {
        for (name, count) in other.by_name {
            *self.by_name.entry(name).or_default() += count;
        }
        self.bad += other.bad;
        self.skipped_bytes += other.skipped_bytes;
        self
    }
}

/// Counts what [`walk`] would list, on up to `jobs` threads.
pub fn count<'a>(streams: impl IntoIterator<Item = &'a Stream>, jobs: usize) -> Counts {
    let (mut work, mut unsynchronised) = (Vec::new(), Counts::default());
    for stream in streams {
        for run in &stream.runs {
            let pieces = pieces(stream, run);
            let first_sync = pieces.first().map_or(run.len(), |piece| piece.start);
            unsynchronised.skipped_bytes += first_sync as u64;
            work.extend(pieces.into_iter().map(|piece| (stream, run, piece)));
        }
    }
    let count_piece = |(stream, run, piece): &(&Stream, &Run, Range<usize>)| {
        let (bytes, ends_run) = (run.read(piece.clone()), piece.end >= run.len());
        match &stream.unit {
            Some(unit) => cs::count(unit, &bytes, ends_run),
            None => pt::count(&bytes, ends_run),
        }
    };
    let threads = jobs.min(work.len());
    let pool = (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
    unsynchronised.plus(match pool {
        Some(Ok(pool)) => {
            pool.install(|| work.par_iter().map(count_piece).reduce(Counts::default, Counts::plus))
        }
        _ => work.iter().map(count_piece).fold(Counts::default(), Counts::plus),
    })
}
