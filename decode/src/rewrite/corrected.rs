//! A copy in which guests' TSC packets hold the host's time.
//!
//! A decoder finds the seam between two snapshots by the last PSB+ that both hold. So the later one's
//! repeated bytes are zeroed only up to that PSB+, and corrected like their twins from there on.

use std::io::{self, Seek, Write};
use std::ops::Range;

use auxtrace_perf_data::{Auxtrace, RawRecord, Record, RecordType, WriteError, Writer};
use auxtrace_pt_packets::Packet;
use auxtrace_storage::{addresses, touch};

use super::sparse::{Sparse, zeros};
use super::{RewriteError, rewrite};
use crate::pt::TSC_MASK;
use crate::stream::Run;
use crate::trace::Trace;
use crate::vm::{CORRECTED, Correction, corrected_mark};

/// A TSC packet, or a TMA and its stray byte.
const PACKET_LEN: usize = 8;

/// Writes `trace` with every guest's TSC that can be corrected on the host's clock, and returns how
/// many duplicate bytes it zeroed. Raw trace stays raw.
pub fn write_corrected(trace: &Trace, mut out: impl Write + Seek) -> Result<u64, RewriteError> {
    let mut edits = Edits::new(trace);
    if let (true, [stream]) = (trace.is_raw(), trace.streams()) {
        for (_, segment) in stream.runs.iter().flat_map(Run::segments) {
            edits.write_raw(&mut out, &segment.bytes)?;
        }
        out.flush()?;
    } else {
        let mark = corrected_mark(trace.guests());
        let edit_features =
            |features: &mut auxtrace_perf_data::Features| features.set(CORRECTED, mark);
        let out = Sparse::new(out)?;
        let writer =
            rewrite(trace, out, edit_features, |writer, record| edits.write(writer, record))?;
        writer.finish()?.flush()?;
    }
    Ok(edits.zeroed)
}

/// Bytes to change, by where they lie in memory.
struct Edit {
    addresses: Range<usize>,
    /// What they become; zeros if `None`.
    bytes: Option<[u8; PACKET_LEN]>,
}

#[derive(Default)]
struct Edits {
    /// In order, and apart.
    list: Vec<Edit>,
    zeroed: u64,
    scratch: Vec<u8>,
}

impl Edits {
    fn new(trace: &Trace) -> Self {
        let mut edits = Self::default();
        let guests = trace.guests();
        for (index, stream) in trace.streams().iter().enumerate() {
            let corrections = guests.corrections(index).iter().filter(|it| it.is_known);
            let mut packets = vec![Vec::new(); stream.runs.len()];
            corrections.for_each(|it| packets[it.place.run].extend(new_packets(it)));
            let has_guests = packets.iter().any(|packets| !packets.is_empty());
            for (run, packets) in stream.runs.iter().zip(packets) {
                for (position, segment) in run.segments() {
                    edits.correct(&segment.bytes, position + segment.bytes.len(), &packets);
                }
                for twin in &run.twins {
                    let (erased, kept) =
                        twin.bytes.split_at(if has_guests { twin.erasable } else { 0 });
                    edits.erase(erased);
                    edits.correct(kept, twin.end, &packets);
                }
            }
        }
        edits.list.sort_by_key(|edit| edit.addresses.start);
        edits
    }

    fn erase(&mut self, bytes: &[u8]) {
        touch(bytes);
        if bytes.iter().any(|&byte| byte != 0) {
            self.zeroed += bytes.len() as u64;
            self.list.push(Edit { addresses: addresses(bytes), bytes: None });
        }
    }

    /// Corrects the packets, or parts of them, in `bytes`, which end at position `end` of their run.
    fn correct(&mut self, bytes: &[u8], end: usize, packets: &[(usize, [u8; PACKET_LEN])]) {
        let start = end.saturating_sub(bytes.len());
        let address = |position: usize| addresses(bytes).end - (end - position);
        let first = packets.partition_point(|(position, _)| position + PACKET_LEN <= start);
        for &(position, mut packet) in packets[first..].iter().take_while(|(at, _)| *at < end) {
            let (from, to) = (position.max(start), end.min(position + PACKET_LEN));
            packet.rotate_left(from - position);
            self.list.push(Edit { addresses: address(from)..address(to), bytes: Some(packet) });
        }
    }

    /// How many of the first of `bytes` are erased.
    fn erased_start(&self, bytes: &[u8]) -> usize {
        let start = addresses(bytes).start;
        let found = self.list.binary_search_by_key(&start, |edit| edit.addresses.start);
        let edit = found.ok().map(|index| &self.list[index]).filter(|edit| edit.bytes.is_none());
        edit.map_or(0, |edit| edit.addresses.len().min(bytes.len()))
    }

    /// `bytes` as edited, if any edit lies in them.
    fn apply(&mut self, bytes: &[u8]) -> Option<&[u8]> {
        let Range { start, end } = addresses(bytes);
        let index = |address| self.list.partition_point(|edit| edit.addresses.start < address);
        let edits = Some(&self.list[index(start)..index(end)]).filter(|edits| !edits.is_empty())?;
        touch(bytes);
        self.scratch.clear();
        self.scratch.extend_from_slice(bytes);
        for edit in edits {
            let target = &mut self.scratch[edit.addresses.start - start..][..edit.addresses.len()];
            match edit.bytes {
                Some(bytes) => target.copy_from_slice(&bytes[..target.len()]),
                None => target.fill(0),
            }
        }
        Some(&self.scratch)
    }

    fn write_raw(&mut self, out: &mut impl Write, mut bytes: &[u8]) -> io::Result<()> {
        const STEP: usize = 1 << 20;
        while !bytes.is_empty() {
            // No piece may end inside an edit.
            let Range { start, end } = addresses(bytes);
            let cut = end.min(start + STEP);
            let before = self.list.partition_point(|edit| edit.addresses.start < cut);
            let cut = self.list[..before].last().map_or(cut, |edit| cut.max(edit.addresses.end));
            let piece = bytes.split_off(..cut - start).unwrap_or_default();
            touch(piece);
            out.write_all(self.apply(piece).unwrap_or(piece))?;
        }
        Ok(())
    }

    fn write<W: Write>(
        &mut self,
        writer: &mut Writer<W>,
        raw: &RawRecord<'_>,
    ) -> Result<(), WriteError> {
        if raw.kind() == RecordType::AUXTRACE {
            if let Ok(Record::Auxtrace(piece)) = raw.parse() {
                let (erased, kept) = piece.data.split_at(self.erased_start(piece.data));
                let edited = self.apply(kept);
                if edited.is_some() || !erased.is_empty() {
                    let parts: Vec<_> = zeros(erased.len()).chain(edited.or(Some(kept))).collect();
                    return writer.write_auxtrace(&Auxtrace { data: &[], ..piece }, &parts);
                }
            }
        } else if let Some(record) = self.apply(raw.bytes()) {
            return writer.write_encoded(record);
        }
        writer.copy(raw)
    }
}

/// The packets that replace a guest's, each with its position. What cannot be made anew is padding.
fn new_packets(correction: &Correction) -> impl Iterator<Item = (usize, [u8; PACKET_LEN])> {
    let tsc = correction.tsc.map(|tsc| (correction.place.position, Packet::Tsc(tsc & TSC_MASK)));
    let tma = correction.tma.map(|(position, fields)| {
        (
            position,
            fields.map_or(Packet::Pad, |(ctc, fast_counter)| Packet::Tma { ctc, fast_counter }),
        )
    });
    tsc.into_iter().chain(tma).filter_map(|(position, packet)| {
        let (encoded, mut bytes) = (packet.encode().ok()?, [0; PACKET_LEN]);
        bytes[..encoded.len()].copy_from_slice(&encoded);
        Some((position, bytes))
    })
}
