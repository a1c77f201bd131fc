//! For `#[serde(with)]` on sums: most of a histogram is zeros, and names have much in common.

use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(super) const LEVEL: i32 = 3;

pub(super) fn serialize<S: Serializer>(value: &impl Serialize, to: S) -> Result<S::Ok, S::Error> {
    let bytes = postcard::to_stdvec(value).map_err(S::Error::custom)?;
    zstd::bulk::compress(&bytes, LEVEL).map_err(S::Error::custom)?.serialize(to)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<T, D::Error> {
    let bytes = zstd::decode_all(&Vec::deserialize(from)?[..]).map_err(D::Error::custom)?;
    postcard::from_bytes(&bytes).map_err(D::Error::custom)
}
