//! Reads a pipe while it is written, in parts that end at its [`ProgressMark`]s.

use std::io::{self, ErrorKind, Read, Write};

use bytes::Bytes;

use super::PerfData;
use crate::frame::{Frame, Unframed};
use crate::wire::Cursor;
use crate::{Error, ProgressMark, Record, RecordType, Warning, input};

const PIPE_HEADER: &[u8; 16] = b"PERFILE2\x10\0\0\0\0\0\0\0";
const READ_BYTES: usize = 1 << 20;

/// An input that may be a recording in the pipe format, with or without marks.
pub struct Pipe<R> {
    reader: R,
    room: Box<[u8]>,
    /// What has been read and is in no part yet.
    unspooled: Vec<u8>,
    /// How many bytes precede those.
    spooled: u64,
    /// The offset of the next record: 0 before the header, and `None` where records cannot be found.
    next_record: Option<u64>,
    has_trace: bool,
    is_finished: bool,
}

/// Whole records, unless the input ends inside one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PipePart {
    /// Where it starts in the input.
    pub offset: u64,
    /// Its contents.
    pub bytes: Bytes,
    /// Its last record; `None` if the input ends with this part.
    pub mark: Option<ProgressMark>,
}

impl<R: Read> Pipe<R> {
    /// Reads nothing yet.
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            room: vec![0; READ_BYTES].into(),
            unspooled: Vec::new(),
            spooled: 0,
            next_record: Some(0),
            has_trace: false,
            is_finished: false,
        }
    }

    /// Waits for a mark that follows some trace, and gives all up to the last one that has come.
    /// So a reader that falls behind gets fewer and larger parts. They are [spooled](crate::spool).
    pub fn next_part(&mut self) -> io::Result<PipePart> {
        let (offset, mut spool) = (self.spooled, input::Spool::new());
        loop {
            let len = match self.reader.read(&mut self.room) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            };
            self.unspooled.extend_from_slice(&self.room[..len]);
            let found = self.find_last_mark();
            let end = found.map(|(end, _)| end).or(self.next_record).filter(|_| len > 0);
            let count = end.map_or(u64::MAX, |end| end - self.spooled);
            let count = count.min(self.unspooled.len() as u64);
            spool.write_all(&self.unspooled[..count as usize])?;
            self.unspooled.drain(..count as usize);
            self.spooled += count;
            if found.is_some() || len == 0 {
                let mark = found.map(|(_, mark)| mark);
                return Ok(PipePart { offset, bytes: spool.freeze()?, mark });
            }
        }
    }

    /// Waits for the end, and gives the whole input. `first` is the only part so far.
    pub fn into_whole(self, first: PipePart) -> io::Result<Bytes> {
        if first.mark.is_none() {
            return Ok(first.bytes);
        }
        input::spool((&*first.bytes).chain(&*self.unspooled).chain(self.reader))
    }

    /// Whether [`ProgressMark::END`] has come.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Passes the records that have come. Gives the last mark among them, and where it ends.
    fn find_last_mark(&mut self) -> Option<(u64, ProgressMark)> {
        if self.next_record == Some(0) {
            let is_pipe = self.unspooled.first_chunk()? == PIPE_HEADER;
            self.next_record = is_pipe.then_some(PIPE_HEADER.len() as u64);
        }
        let mut found = None;
        while let Some(start) = self.next_record {
            let rest = self.unspooled.get((start - self.spooled) as usize..).unwrap_or_default();
            let frame = match Frame::first_of(rest) {
                Ok(frame) => frame,
                Err(Unframed::Cut) => break,
                Err(Unframed::BadSize(_)) => {
                    self.next_record = None;
                    break;
                }
            };
            let end = (start + frame.bytes.len() as u64).saturating_add(payload_size(&frame));
            self.next_record = Some(end);
            self.has_trace |= frame.header.kind == RecordType::AUXTRACE;
            match mark_in(&frame) {
                Some(ProgressMark::END) => self.is_finished = true,
                Some(mark) if self.has_trace => found = Some((end, mark)),
                _ => {}
            }
        }
        found
    }
}

/// By the record's own account: the payload need not have come yet.
fn payload_size(frame: &Frame<'_>) -> u64 {
    Frame::payload_size(frame.header.kind, Cursor(frame.body())).unwrap_or(0)
}

fn mark_in(frame: &Frame<'_>) -> Option<ProgressMark> {
    let kind = Some(frame.header.kind).filter(|&kind| kind == RecordType::EVENT_UPDATE)?;
    match Record::read(kind, frame.header.misc, frame.body(), 0, &[])? {
        Record::Progress(mark) => Some(mark),
        _ => None,
    }
}

impl PerfData {
    /// Opens the part of a pipe that follows this one, whose events and features it takes over.
    pub fn parse_next_part(&self, part: &PipePart) -> Result<Self, Error> {
        let (table, features) = (self.table.clone(), self.features.clone());
        let mut data = Self { table, features, ..Self::unread(part.bytes.clone()) };
        data.scan(false)?;
        for warning in &mut data.warnings {
            if let Warning::Cut { offset }
            | Warning::BadRecordSize { offset, .. }
            | Warning::BadCompression { offset, .. }
            | Warning::BadEvent { offset } = warning
            {
                *offset += part.offset;
            }
        }
        Ok(data)
    }
}
