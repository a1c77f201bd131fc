//! The share of a recording that one of a series of traces reports.

/// A stretch of time. Each trace of a [`Live`](crate::Live) recording repeats the end of the one
/// before, to pick the flow up, but consumers hear only of what falls in its instalment. To them,
/// its borders are like those of chunks.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Instalment {
    /// Where the one before ended; 0 for the first.
    pub from: u64,
    /// The first time that is left to the next; `None` for the last.
    pub until: Option<u64>,
    /// The stream and offset of each gap that no earlier one knew of, whatever its time.
    pub(crate) fresh_gaps: Vec<(usize, u64)>,
}

impl Instalment {
    /// Whether `time` is left to a later one.
    pub fn defers(&self, time: u64) -> bool {
        self.until.is_some_and(|until| time >= until)
    }
}
