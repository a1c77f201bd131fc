//! For `#[serde(with)]` on sums: most of a histogram is zeros, and names have much in common.

use std::io::Read;

use auxtrace_storage::Limit;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(super) const LEVEL: i32 = 3;
pub(crate) const UNPACKED: Limit = Limit::bytes(1 << 30, "a block of a partial result");

/// Each block states its size, so one that is too large is refused unread.
pub(super) fn unpack(block: &[u8]) -> Option<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(block).ok()??;
    UNPACKED.unpacking(block.len()).check(size).ok()?;
    // zstd holds the first frame to that size, but would go on to others.
    let (mut frame, mut bytes) =
        (zstd::Decoder::with_buffer(block).ok()?.single_frame(), Vec::new());
    frame.read_to_end(&mut bytes).ok().map(|_| bytes)
}

pub(super) fn serialize<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
    let bytes = postcard::to_stdvec(value).map_err(S::Error::custom)?;
    zstd::bulk::compress(&bytes, LEVEL).map_err(S::Error::custom)?.serialize(to)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<T, D::Error> {
    let bytes = unpack(&Vec::deserialize(from)?).ok_or_else(|| D::Error::custom("a bad block"))?;
    postcard::from_bytes(&bytes).map_err(D::Error::custom)
}
