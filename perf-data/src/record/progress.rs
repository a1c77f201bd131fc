//! auxtrace's own record, for how far a pipe is complete. See `docs/formats.md`.

use crate::EventUpdateKind;
use crate::wire::Cursor;

const VERSION: u64 = 1;

/// All trace and all records from before a time, and the code that they need, precede this mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProgressMark {
    /// On perf's clock.
    pub time: u64,
}

impl ProgressMark {
    /// The last mark of a recording that was finished.
    pub const END: Self = Self { time: u64::MAX };

    pub(crate) const UPDATE_KIND: EventUpdateKind =
        EventUpdateKind(u64::from_le_bytes(*b"auxtprog"));

    /// The mark for `time`.
    pub fn new(time: u64) -> Self {
        Self { time }
    }

    /// Later versions only add words at the end.
    pub(super) fn read(data: &[u8]) -> Option<Self> {
        let mut words = Cursor(data);
        words.get::<u64>().filter(|&version| version >= VERSION)?;
        Some(Self { time: words.get()? })
    }

    pub(crate) fn words(self) -> [u64; 2] {
        [VERSION, self.time]
    }
}
