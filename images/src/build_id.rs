//! GNU build IDs.

use std::fmt;
use std::path::Path;

use object::ReadCache;

use crate::contents::open_regular;
use crate::elf::Layout;

/// perf's records have this much room for an ID, and pad a shorter one with zeros.
pub(crate) const RECORDED_LEN: usize = 20;
/// The lengths of linkers' other IDs: lld's fast hash, and MD5 or a UUID.
const SHORT_LENS: [usize; 2] = [8, 16];

/// The linker's fingerprint of a file. It displays as lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BuildId(Box<[u8]>);

impl BuildId {
    /// All zeros is how a recording says that it knows no ID.
    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        bytes.iter().any(|&byte| byte != 0).then(|| Self(bytes.into()))
    }

    /// That of the ELF file at `path`. It maps nothing, so a file that shrinks raises no `SIGBUS`.
    #[doc(hidden)]
    pub fn of_file(path: &Path) -> Option<Self> {
        // Opening a file in /proc, which claims to be empty, may have effects.
        path.metadata().ok().filter(|file| file.len() > 0)?;
        Layout::read(&ReadCache::new(open_regular(path).ok()?))?.build_id
    }

    pub(crate) fn from_hex(hex: &str) -> Option<Self> {
        let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
        Self::new(&(0..hex.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>()?)
    }

    /// The names under which a file may be kept, the likeliest first. An old recording does not
    /// say how much of an ID is padding, and old caches keep the padding.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = String> {
        let padded = self.as_recorded();
        let is_padded =
            |&len: &usize| self.0[..] == padded && padded[len..].iter().all(|&b| b == 0);
        let short = SHORT_LENS.into_iter().find(is_padded).map(|len| &padded[..len]);
        let forms = short.into_iter().chain([&self.0[..], &padded]);
        forms.map(|bytes| Self(bytes.into()).to_string()).collect::<Vec<_>>().into_iter()
    }

    /// The ID as the file holds it.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether this is the ID that a recording holds as `recorded`.
    pub fn is(&self, recorded: &[u8]) -> bool {
        Self::new(recorded).is_some_and(|it| it.as_recorded() == self.as_recorded())
    }

    /// The ID as a recording holds it: the only form in which two can be compared.
    pub(crate) fn as_recorded(&self) -> [u8; RECORDED_LEN] {
        std::array::from_fn(|index| self.0.get(index).copied().unwrap_or(0))
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
