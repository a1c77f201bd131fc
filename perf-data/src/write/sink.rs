//! The output: its position, and the compression of the kernel's records.

use std::io::{self, Write};

use zstd::bulk::Compressor;

use super::put::{Put, build};
use crate::layout::{RECORD_HEADER_SIZE, RecordHeader};
use crate::{Misc, RecordType};

/// Even incompressible, this much fits in one record. perf fails on one that expands to nothing,
/// as the first part of a larger block would.
const BATCH_SIZE: usize = 63 << 10;

pub struct Sink<W> {
    pub out: W,
    pub position: u64,
    batch: Option<Batch>,
}

struct Batch {
    compressor: Compressor<'static>,
    plain: Vec<u8>,
    packed: Vec<u8>,
    header: Vec<u8>,
}

/// The COMPRESSED section: version, zstd, level, an unknown ratio, and the room a reader needs.
pub fn compression_feature(level: i32) -> Vec<u8> {
    build(|section| {
        section.all([0, 1, level, 0, 256 << 10]);
    })
}

impl<W: Write> Sink<W> {
    pub fn new(out: W, level: Option<i32>) -> io::Result<Self> {
        let batch = level.map(Compressor::new).transpose()?.map(|compressor| Batch {
            compressor,
            plain: Vec::with_capacity(BATCH_SIZE),
            packed: Vec::with_capacity(zstd::zstd_safe::compress_bound(BATCH_SIZE)),
            header: Vec::with_capacity(RECORD_HEADER_SIZE),
        });
        Ok(Self { out, position: 0, batch })
    }

    /// Writes bytes that stay as they are, after all that came before.
    pub fn write_plain(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.end_batch()?;
        auxtrace_storage::pieces(bytes).try_for_each(|piece| self.out.write_all(piece))?;
        self.position += bytes.len() as u64;
        Ok(())
    }

    pub fn write_compressible(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while let Some(batch) = &mut self.batch {
            let (now, later) = bytes.split_at(bytes.len().min(BATCH_SIZE - batch.plain.len()));
            batch.plain.extend_from_slice(now);
            if later.is_empty() {
                return Ok(());
            }
            self.end_batch()?;
            bytes = later;
        }
        self.write_plain(bytes)
    }

    pub fn end_batch(&mut self) -> io::Result<()> {
        let Some(batch) = self.batch.as_mut().filter(|batch| !batch.plain.is_empty()) else {
            return Ok(());
        };
        let size = RECORD_HEADER_SIZE
            + batch.compressor.compress_to_buffer(&batch.plain, &mut batch.packed)?;
        batch.plain.clear();
        batch.header.clear();
        Put::new(&mut batch.header).put(RecordHeader {
            kind: RecordType::COMPRESSED,
            misc: Misc(0),
            size: size as u16,
        });
        self.out.write_all(&batch.header)?;
        self.out.write_all(&batch.packed)?;
        self.position += size as u64;
        Ok(())
    }
}
