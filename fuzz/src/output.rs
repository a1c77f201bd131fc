//! Where results go.

use std::io::{self, Seek, SeekFrom, Write};

const ROOM: u64 = 128 << 10;

/// A disk that keeps nothing, and is soon full. `io::sink` would skip the formatting.
#[derive(Default)]
pub struct Output {
    position: u64,
    length: u64,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.position > ROOM {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.position += bytes.len() as u64;
        self.length = self.length.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Output {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.length.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
