//! What a recording lost, as its recorder counts it and as a reader finds it.

/// What a recording admits to having lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Losses {
    /// Records for which the kernel's ring had no room.
    pub kernel_records: u64,
    /// Samples that the kernel or the recorder dropped.
    pub samples: u64,
    /// Other records that the recorder dropped.
    pub other_records: u64,
    /// Samples of whose stack the recorder kept only the top.
    pub cut_stacks: u64,
    /// Bytes of trace that the kernel wrote and the file lacks.
    pub aux_bytes: u64,
    /// Times that tracing stopped because an AUX ring was full.
    pub aux_truncations: u64,
    /// Pieces of trace with gaps inside, at unknown places.
    pub aux_partials: u64,
    /// Processes whose mappings the recorder gave up listing.
    pub map_timeouts: u64,
}

impl Losses {
    /// Adds `other`'s counts. They may come from a file, so the sums saturate.
    pub fn add(&mut self, other: Self) {
        *self = Self {
            kernel_records: self.kernel_records.saturating_add(other.kernel_records),
            samples: self.samples.saturating_add(other.samples),
            other_records: self.other_records.saturating_add(other.other_records),
            cut_stacks: self.cut_stacks.saturating_add(other.cut_stacks),
            aux_bytes: self.aux_bytes.saturating_add(other.aux_bytes),
            aux_truncations: self.aux_truncations.saturating_add(other.aux_truncations),
            aux_partials: self.aux_partials.saturating_add(other.aux_partials),
            map_timeouts: self.map_timeouts.saturating_add(other.map_timeouts),
        };
    }
}
