//! A part as a file: magic, version, length, checksum, and the contents in postcard's encoding.

use std::io::{self, Read, Write};

use auxtrace_decode::PART_MAGIC;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::PartError;

/// It rises with any change to what an existing kind holds, and the old form must still be read.
pub(super) const VERSION: u32 = 1;

pub(super) fn write(mut out: impl Write, contents: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(contents).map_err(io::Error::other)?;
    out.write_all(PART_MAGIC)?;
    out.write_all(&VERSION.to_le_bytes())?;
    out.write_all(&(bytes.len() as u64).to_le_bytes())?;
    out.write_all(&crc32fast::hash(&bytes).to_le_bytes())?;
    out.write_all(&bytes)?;
    out.flush()
}

pub(super) fn read<T: DeserializeOwned>(mut input: impl Read) -> Result<T, PartError> {
    // A magic that is only cut short shows as such at the next field.
    if !PART_MAGIC.starts_with(&up_to(&mut input, PART_MAGIC.len() as u64)?) {
        return Err(PartError::NotAPart);
    }
    let version = u32::from_le_bytes(field(&mut input)?);
    if version != VERSION {
        return Err(PartError::Version(version));
    }
    let length = u64::from_le_bytes(field(&mut input)?);
    let checksum = u32::from_le_bytes(field(&mut input)?);
    // One byte more shows whether anything follows, such as a second part.
    let bytes = up_to(&mut input, length.saturating_add(1))?;
    if (bytes.len() as u64) < length {
        return Err(PartError::Cut);
    }
    if bytes.len() as u64 > length || crc32fast::hash(&bytes) != checksum {
        return Err(PartError::Damaged);
    }
    match postcard::take_from_bytes(&bytes) {
        Ok((contents, [])) => Ok(contents),
        _ => Err(PartError::Unsound),
    }
}

/// Memory grows with what is there, not with `length`.
fn up_to(input: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn field<const N: usize>(input: &mut impl Read) -> Result<[u8; N], PartError> {
    up_to(input, N as u64)?.try_into().or(Err(PartError::Cut))
}
