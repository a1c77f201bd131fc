//! auxtrace's own record, for code that no file holds. See `docs/formats.md`.

use crate::EventUpdateKind;
use crate::wire::Cursor;

const VERSION: u32 = 1;

/// Code that is saved with the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedCode<'a> {
    /// Records of the jitdump format, with no file header. Their times are on perf's clock.
    pub jitdump: &'a [u8],
}

impl<'a> SavedCode<'a> {
    pub(crate) const UPDATE_KIND: EventUpdateKind =
        EventUpdateKind(u64::from_le_bytes(*b"auxtcode"));

    /// The code in these records.
    pub fn new(jitdump: &'a [u8]) -> Self {
        Self { jitdump }
    }

    /// Later versions only add fields at the end.
    pub(super) fn read(data: &'a [u8]) -> Option<Self> {
        let mut fields = Cursor(data);
        fields.get::<u32>().filter(|&version| version >= VERSION)?;
        let len: u32 = fields.get()?;
        Some(Self { jitdump: fields.take(len.into())? })
    }

    pub(crate) fn header(self) -> [u32; 2] {
        [VERSION, self.jitdump.len() as u32]
    }
}
