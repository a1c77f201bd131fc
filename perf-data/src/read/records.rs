//! Iteration over records.

use std::fmt;
use std::ops::Range;

use auxtrace_storage::touch;

use super::PerfData;
use crate::frame::{Frame, Frames};
use crate::{Attr, Error, Event, Misc, Record, RecordType, Sample, SampleId};

/// The records of a recording, in the order they were written. Cloning keeps the position.
#[derive(Clone)]
pub struct Records<'a> {
    data: &'a PerfData,
    frames: Frames<'a>,
    /// The decompressed bytes that have been reached but not yet given out.
    pending: Range<usize>,
    /// The offset of the last COMPRESSED record.
    pending_offset: u64,
}

impl<'a> Records<'a> {
    pub(super) fn new(data: &'a PerfData) -> Self {
        Self { data, frames: data.frames(), pending: 0..0, pending_offset: 0 }
    }

    fn next_inflated(&mut self) -> Option<Frame<'a>> {
        let frame = Frame::whole(&self.data.inflated.bytes[self.pending.clone()])?;
        touch(frame.bytes);
        self.pending.start += frame.len();
        Some(frame)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = RawRecord<'a>;

    #[inline]
    fn next(&mut self) -> Option<RawRecord<'a>> {
        let data = self.data;
        loop {
            if !self.pending.is_empty()
                && let Some(frame) = self.next_inflated()
            {
                return Some(RawRecord { data, offset: self.pending_offset, frame });
            }
            let (offset, mut frame) = self.frames.next()?;
            if !frame.is_compressed() {
                if let Some(trace) = data.inflated_trace.piece_at(offset) {
                    frame.payload = &data.inflated_trace.bytes[trace];
                }
                return Some(RawRecord { data, offset, frame });
            }
            if let Some(piece) = data.inflated.piece_at(offset) {
                self.pending.end = piece.end;
                self.pending_offset = offset;
            }
        }
    }
}

/// A record whose contents have not been read yet.
#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    data: &'a PerfData,
    offset: u64,
    frame: Frame<'a>,
}

impl<'a> RawRecord<'a> {
    /// Its type.
    pub fn kind(&self) -> RecordType {
        self.frame.header.kind
    }

    /// Its CPU mode and flags.
    pub fn misc(&self) -> Misc {
        self.frame.header.misc
    }

    /// Its offset in the file or, if it was compressed, that of the record which held its end.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The record with its header, but without its [`payload`](Self::payload).
    pub fn bytes(&self) -> &'a [u8] {
        self.frame.bytes
    }

    /// What follows its eight-byte header.
    pub fn body(&self) -> &'a [u8] {
        self.frame.body()
    }

    /// The data that follows an `AUXTRACE` or `TRACING_DATA` record; empty for other types.
    pub fn payload(&self) -> &'a [u8] {
        self.frame.payload
    }

    /// Whether the file ends inside the payload.
    pub fn payload_is_cut(&self) -> bool {
        self.frame.payload_is_cut
    }

    /// The position of its event in [`PerfData::events`]. Only the kernel's types have one.
    pub fn event_index(&self) -> Option<usize> {
        self.data.table.index_of_record(self.kind(), self.body())
    }

    /// The event that it belongs to.
    pub fn event(&self) -> Option<&'a Event> {
        self.data.events().get(self.event_index()?)
    }

    /// Who, when and where: from the start of a sample, or the end of another kernel record.
    pub fn sample_id(&self) -> SampleId {
        let sample_id = if self.kind() == RecordType::SAMPLE {
            self.event().and_then(|event| Sample::read_id(self.body(), &event.attr))
        } else {
            self.trailer_layout().and_then(|attr| SampleId::read_trailer(self.body(), attr))
        };
        sample_id.unwrap_or_default()
    }

    /// Reads its contents.
    pub fn parse(&self) -> Result<Record<'a>, Error> {
        // It may have been kept since it was reached.
        touch(self.frame.bytes);
        let (kind, offset) = (self.kind(), self.offset);
        let record = if kind == RecordType::SAMPLE {
            let event = self.event().ok_or(Error::UnknownEvent { offset })?;
            Sample::read(self.body(), &event.attr).map(Record::Sample)
        } else {
            let trailer_size = self.trailer_layout().map_or(0, SampleId::trailer_size);
            Record::read(kind, self.misc(), self.body(), trailer_size, self.payload())
        };
        record.ok_or(Error::BadRecord { kind, offset })
    }

    /// An event opened after the file was begun, as on a new CPU, has an ID that is not listed.
    /// Its trailer is most likely the first event's.
    fn trailer_layout(&self) -> Option<&'a Attr> {
        let first = self.data.events().first().filter(|_| self.kind().is_kernel());
        self.event().or(first).map(|event| &event.attr)
    }
}

impl fmt::Debug for RawRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} record at {:#x}", self.kind(), self.offset)
    }
}
