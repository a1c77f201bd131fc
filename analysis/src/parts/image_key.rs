//! What makes two images the same in different recordings.

use auxtrace_images::Image;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// An image's identity, whatever its path and wherever it was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum ImageKey {
    /// Without the zeros at its end, with which a recording may have padded it.
    BuildId(Vec<u8>),
    /// The SHA-256 of a file that has no build ID.
    Contents([u8; 32]),
    /// The path of a file of which nothing else is known.
    Name(String),
}

impl ImageKey {
    /// This may read the whole image, so keep what it gives.
    pub fn of(image: &Image) -> Self {
        if let Some(id) = image.build_id().or(image.recorded_build_id()) {
            let length = id.as_bytes().iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1);
            return Self::BuildId(id.as_bytes()[..length].to_vec());
        }
        match image.bytes() {
            Ok(bytes) => Self::Contents(Sha256::digest(bytes).into()),
            Err(_) => Self::Name(image.name().to_owned()),
        }
    }
}
