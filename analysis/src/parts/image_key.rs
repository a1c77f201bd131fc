//! What makes two images the same in different recordings.

use std::fmt;

use auxtrace_images::Image;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A kernel's memory is too large to read through.
const MOST_HASHED: usize = 256 << 20;

/// An image's identity, whatever its path and wherever it was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum ImageKey {
    /// Without the zeros at its end, with which a recording may have padded it.
    BuildId(Vec<u8>),
    /// The SHA-256 of a file that has no build ID; of a large one, of its start and its length.
    Contents([u8; 32]),
    /// The path of a file of which nothing else is known.
    Name(String),
}

impl ImageKey {
    /// This may read much of the image, so keep what it gives.
    pub fn of(image: &Image) -> Self {
        let id = image.build_id().or(image.recorded_build_id());
        id.map_or_else(|| Self::of_file(image), |id| Self::built(id.as_bytes()))
    }

    /// The same where file offsets must agree. A kernel's memory is not laid out as the file whose
    /// build ID the recording gives for it.
    pub fn of_file(image: &Image) -> Self {
        match (image.build_id(), image.bytes()) {
            (Some(id), _) => Self::built(id.as_bytes()),
            (None, Ok(bytes)) => Self::hashed(bytes, MOST_HASHED),
            (None, Err(_)) => Self::Name(image.name().to_owned()),
        }
    }

    fn built(id: &[u8]) -> Self {
        let length = id.iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1);
        Self::BuildId(id[..length].to_vec())
    }

    fn hashed(bytes: &[u8], most: usize) -> Self {
        let mut hash = Sha256::new();
        hash.update(&bytes[..bytes.len().min(most)]);
        if bytes.len() > most {
            hash.update((bytes.len() as u64).to_le_bytes());
        }
        Self::Contents(hash.finalize().into())
    }
}

impl fmt::Display for ImageKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bytes, length) = match self {
            // Linkers make IDs of whole words, so this restores a last byte of zero.
            Self::BuildId(id) => (&id[..], id.len().next_multiple_of(4)),
            Self::Contents(hash) => {
                f.write_str("hash ")?;
                (&hash[..], 8)
            }
            Self::Name(name) => return f.write_str(name),
        };
        bytes.iter().chain(&[0; 3]).take(length).try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

#[cfg(test)]
mod tests {
    use super::ImageKey;

    #[test]
    fn a_large_file_is_known_by_its_start_and_its_length() {
        let key = |bytes: &[u8]| ImageKey::hashed(bytes, 3);
        // The example of FIPS 180.
        assert_eq!(key(b"abc").to_string(), "hash ba7816bf8f01cfea");
        assert_eq!(key(b"abcd"), key(b"abce"));
        for other in [&b"abc"[..], b"abcde", b"abdd"] {
            assert_ne!(key(b"abcd"), key(other));
        }
    }

    #[test]
    fn a_build_id_loses_its_padding_but_not_its_last_digits() {
        assert_eq!(ImageKey::built(&[1, 2, 3, 0, 0, 0, 0, 0]).to_string(), "01020300");
    }
}
