//! Files and streams as shared bytes.

use std::env;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use auxtrace_storage::map;
use bytes::Bytes;
use tempfile::{SpooledData, SpooledTempFile};

const COPY_BYTES: usize = 256 << 10;

/// Gives the contents of `path`: mapped if it is a regular file, else read to its end, with
/// more than a megabyte going to a temporary file.
///
/// This waits for a FIFO's writer, so it suits paths that the user chose. A mapped file may grow,
/// but shortening it while its bytes are in use raises `SIGBUS`.
pub fn load(path: impl AsRef<Path>) -> io::Result<Bytes> {
    let file = File::open(&path)?;
    let metadata = file.metadata()?;
    // Files in /proc have contents but no length.
    if metadata.is_file() && metadata.len() > 0 { map(&file, path.as_ref()) } else { spool(file) }
}

/// Reads to the end of `reader`. More than a megabyte goes to an unlinked temporary file, which
/// is then mapped.
pub fn spool(reader: impl Read) -> io::Result<Bytes> {
    let mut spool = Spool::new();
    io::copy(&mut BufReader::with_capacity(COPY_BYTES, reader), &mut spool)?;
    spool.freeze()
}

pub(crate) fn new_spool() -> SpooledTempFile {
    SpooledTempFile::new(1 << 20)
}

pub(crate) fn freeze(spool: SpooledTempFile) -> io::Result<Bytes> {
    match spool.into_inner() {
        SpooledData::InMemory(cursor) => Ok(cursor.into_inner().into()),
        SpooledData::OnDisk(file) => map(&file, &env::temp_dir()),
    }
}

/// Collects bytes to be mapped. Its errors say where it is, and what to do.
pub(crate) struct Spool(SpooledTempFile);

impl Spool {
    pub fn new() -> Self {
        Self(new_spool())
    }

    pub fn freeze(self) -> io::Result<Bytes> {
        freeze(self.0)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| {
            let message = format!(
                "cannot write a temporary file in {}: {error}; set TMPDIR to a folder with room \
                 for the whole trace",
                env::temp_dir().display()
            );
            io::Error::new(error.kind(), message)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
