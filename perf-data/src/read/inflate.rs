//! Decompression, done once so that every record can be borrowed afterwards.
//!
//! The COMPRESSED records of a file hold one zstd stream, cut anywhere. It need not end its frame.

use std::io::Write;
use std::ops::Range;

use auxtrace_storage::{Limit, touch};
use bytes::Bytes;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::frame::{Frame, Unframed};
use crate::input::Spool;
use crate::wire::Cursor;
use crate::{Error, RecordType, Warning};

const EXPANDED: Limit = Limit::bytes(256 << 20, "compressed records");

/// What a series of compressed pieces expanded to.
#[derive(Clone, Debug, Default)]
pub struct Inflated {
    pub bytes: Bytes,
    /// Each piece's offset in the file, and its part of `bytes`.
    pub pieces: Vec<(u64, Range<usize>)>,
}

impl Inflated {
    pub fn piece_at(&self, offset: u64) -> Option<Range<usize>> {
        let index = self.pieces.binary_search_by_key(&offset, |(at, _)| *at).ok()?;
        Some(self.pieces[index].1.clone())
    }

    /// Says what is wrong if the bytes are not whole records.
    pub fn check_records(&self) -> Option<Warning> {
        let mut position = 0;
        while position < self.bytes.len() {
            let reason = match Frame::first_of(&self.bytes[position..]) {
                Ok(frame) if !frame.payload_is_cut => {
                    touch(frame.bytes);
                    position += frame.len();
                    continue;
                }
                Ok(_) | Err(Unframed::Cut) => "it ends inside a record".to_owned(),
                Err(Unframed::BadSize(size)) => format!("a record in it has size {size}"),
            };
            let (offset, _) = *self.pieces.iter().find(|(_, range)| range.contains(&position))?;
            return Some(Warning::BadCompression { offset, reason });
        }
        None
    }
}

pub struct Inflater {
    decoder: Decoder<'static>,
    buffer: Vec<u8>,
    spool: Spool,
    len: usize,
    /// The size of the records that were pushed.
    packed: usize,
    pieces: Vec<(u64, Range<usize>)>,
}

impl Inflater {
    pub fn new() -> Result<Self, Error> {
        Ok(Self {
            decoder: Decoder::new().map_err(Error::Spool)?,
            buffer: vec![0; 1 << 17],
            spool: Spool::new(),
            len: 0,
            packed: 0,
            pieces: Vec::new(),
        })
    }

    /// Makes the next piece the start of a stream.
    pub fn restart(&mut self) -> Result<(), Error> {
        self.decoder.reinit().map_err(Error::Spool)
    }

    /// Expands the compressed part of a record, as far as it is sound.
    pub fn push(&mut self, offset: u64, frame: &Frame<'_>) -> Result<Option<Warning>, Error> {
        let mut body = Cursor(frame.body());
        let data = match frame.header.kind {
            RecordType::AUXTRACE => Some(frame.payload),
            RecordType::COMPRESSED2 => body.get().and_then(|size| body.take(size)),
            _ => Some(body.0),
        };
        let start = self.len;
        self.packed += frame.len();
        let fault = match data {
            Some(data) => self.expand(data)?,
            None => Some("it is larger than its record".to_owned()),
        };
        self.pieces.push((offset, start..self.len));
        Ok(fault.map(|reason| Warning::BadCompression { offset, reason }))
    }

    fn expand(&mut self, data: &[u8]) -> Result<Option<String>, Error> {
        let limit = EXPANDED.unpacking(self.packed);
        touch(data);
        let mut input = InBuffer::around(data);
        while self.len as u64 <= limit.most() {
            let mut output = OutBuffer::around(&mut self.buffer[..]);
            if let Err(error) = self.decoder.run(&mut input, &mut output) {
                return Ok(Some(error.to_string()));
            }
            self.spool.write_all(output.as_slice()).map_err(Error::Spool)?;
            self.len += output.pos();
            if input.pos() == data.len() && output.pos() < output.capacity() {
                return Ok(None);
            }
        }
        Ok(Some(format!("it expands past {limit}")))
    }

    pub fn finish(self) -> Result<Inflated, Error> {
        Ok(Inflated { bytes: self.spool.freeze().map_err(Error::Spool)?, pieces: self.pieces })
    }
}
