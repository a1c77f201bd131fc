//! Inputs that were compressed as a whole.

use std::io::{self, BufReader, Read};
use std::path::Path;

use auxtrace_perf_data::{Bytes, spool};
use auxtrace_storage::{Limit, touch};
use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;

use super::files::{packing, recognise};
use super::{OpenError, OpenProblem, Warning, WarningKind, archive};

const UNPACKED: Limit = Limit::bytes(1 << 30, "a compressed input");
/// Four times what `xz -9` needs.
const MAX_XZ_KIB: u32 = 256 << 10;
const READ_BYTES: usize = 128 << 10;

/// Replaces compressed `bytes` with as much as can be unpacked, and says whether it did.
pub(super) fn unpack(
    path: &Path,
    bytes: &mut Bytes,
    warnings: &mut Vec<Warning>,
) -> Result<bool, OpenError> {
    let Some(format) = packing(bytes).filter(|_| !archive::is_archive(bytes)) else {
        return Ok(false);
    };
    let limit = UNPACKED.unpacking(bytes.len());
    let unpacked = expand(format, bytes, limit).map_err(|problem| problem.at(path))?;
    let Some((contents, fault)) = unpacked else { return Ok(false) };
    if let Some(why) = fault.map(|fault| fault.to_string()) {
        if recognise(&contents).is_err() {
            return Err(OpenProblem::BadCompression { format, why }.at(path));
        }
        let bytes = contents.len() as u64;
        warnings.push(WarningKind::BadCompression { format, why, bytes }.at(path));
    }
    *bytes = contents;
    Ok(true)
}

/// The contents up to the first fault, and that fault. `None` for a format that we do not unpack.
fn expand(
    format: &'static str,
    packed: &[u8],
    limit: Limit,
) -> Result<Option<(Bytes, Option<io::Error>)>, OpenProblem> {
    let packed = BufReader::with_capacity(READ_BYTES, Touched(packed));
    let decoder: Box<dyn Read> = match format {
        "gzip" => Box::new(MultiGzDecoder::new(packed)),
        "zstd" => Box::new(zstd::Decoder::with_buffer(packed).map_err(OpenProblem::Io)?),
        "xz" => Box::new(XzReader::new_mem_limit(packed, true, MAX_XZ_KIB)),
        "bzip2" => Box::new(MultiBzDecoder::new(packed)),
        _ => return Ok(None),
    };
    let mut reader = UpToFault { decoder, fault: None };
    let contents =
        spool((&mut reader).take(limit.most().saturating_add(1))).map_err(OpenProblem::Io)?;
    let checked = limit.check(contents.len() as u64);
    checked.map_err(|why| OpenProblem::BadCompression { format, why: why.to_string() })?;
    Ok(Some((contents, reader.fault)))
}

/// Reads mapped bytes without keeping them resident.
struct Touched<'a>(&'a [u8]);

impl Read for Touched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        touch(&self.0[..self.0.len().min(buffer.len())]);
        self.0.read(buffer)
    }
}

/// Ends where the decoder fails, which tells its errors from those of the temporary file.
struct UpToFault<R> {
    decoder: R,
    fault: Option<io::Error>,
}

impl<R: Read> Read for UpToFault<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        /// A read that fails loses what it had unpacked.
        const STEP: usize = 32 << 10;
        if self.fault.is_some() {
            return Ok(0);
        }
        let len = buffer.len().min(STEP);
        Ok(self.decoder.read(&mut buffer[..len]).unwrap_or_else(|fault| {
            self.fault = Some(fault);
            0
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_exact() {
        let packed = zstd::encode_all(&[7; 5000][..], 1).unwrap();
        assert_eq!(
            expand("zstd", &packed, Limit::bytes(5000, "it")).unwrap().unwrap().0,
            [7; 5000][..]
        );
        let refusal = expand("zstd", &packed, Limit::bytes(4999, "it")).unwrap_err().to_string();
        assert!(refusal.contains("4999 bytes") && refusal.contains("`zstd -d"), "{refusal}");
    }
}
