//! Where one record ends and the next begins.

use crate::RecordType;
use crate::layout::{RECORD_HEADER_SIZE, RecordHeader};
use crate::wire::Cursor;

/// A record, and the payload that follows two types of record without counting in their size.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub header: RecordHeader,
    pub bytes: &'a [u8],
    pub payload: &'a [u8],
    pub payload_is_cut: bool,
}

pub enum Unframed {
    Cut,
    BadSize(u16),
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn first_of(data: &'a [u8]) -> Result<Self, Unframed> {
        let header: RecordHeader = Cursor(data).get().ok_or(Unframed::Cut)?;
        if usize::from(header.size) < RECORD_HEADER_SIZE {
            return Err(Unframed::BadSize(header.size));
        }
        let (bytes, rest) = data.split_at_checked(header.size.into()).ok_or(Unframed::Cut)?;
        let payload_size = Self::payload_size(header.kind, Cursor(&bytes[RECORD_HEADER_SIZE..]));
        let payload = Cursor(rest).take(payload_size.ok_or(Unframed::BadSize(header.size))?);
        Ok(Self {
            header,
            bytes,
            payload: payload.unwrap_or(rest),
            payload_is_cut: payload.is_none(),
        })
    }

    /// `None` if the body is too short to say.
    #[inline]
    pub fn payload_size(kind: RecordType, mut body: Cursor<'_>) -> Option<u64> {
        match kind {
            RecordType::AUXTRACE => body.get(),
            RecordType::TRACING_DATA => body.get::<u32>().map(u64::from),
            _ => Some(0),
        }
    }

    /// The first record, if all of it is there.
    pub fn whole(data: &'a [u8]) -> Option<Self> {
        Self::first_of(data).ok().filter(|frame| !frame.payload_is_cut)
    }

    pub fn body(&self) -> &'a [u8] {
        &self.bytes[RECORD_HEADER_SIZE..]
    }

    pub fn len(&self) -> usize {
        self.bytes.len() + self.payload.len()
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.header.kind, RecordType::COMPRESSED | RecordType::COMPRESSED2)
    }
}

/// The records of the file itself, each with its offset. It stops at the first that is not one.
#[derive(Clone, Debug)]
pub struct Frames<'a> {
    /// The file, up to the end of its records.
    pub file: &'a [u8],
    pub position: usize,
}

impl<'a> Iterator for Frames<'a> {
    type Item = (u64, Frame<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let offset = self.position;
        let frame = Frame::first_of(&self.file[offset..]).ok()?;
        auxtrace_storage::touch(frame.bytes);
        self.position += frame.len();
        Some((offset as u64, frame))
    }
}
