//! One snapshot or AUX sample.

use crate::pt::{self, Landmark, config::Config};
use crate::stream::Segment;

/// Records are padded with zeros to a multiple of this, and their true length is lost.
const ALIGNMENT: usize = 8;

pub(crate) struct Buffer {
    pub segment: Segment,
    /// Whether its offset is a position in a ring or a stream. An AUX sample has none.
    pub has_offset: bool,
    /// Its last whole PSB+, and the last that has a TSC.
    pub(super) last_sync: Option<Landmark>,
    pub(super) last_stamp: Option<Landmark>,
    pub(super) out_of_order: bool,
}

impl Buffer {
    pub fn new(segment: Segment, has_offset: bool) -> Self {
        Self { segment, has_offset, last_sync: None, last_stamp: None, out_of_order: false }
    }

    /// Says that it is being read, so that its pages are given back later.
    pub(super) fn touch(&self) {
        auxtrace_storage::touch(&self.segment.bytes);
    }

    pub(super) fn find_landmarks(&mut self, config: &Config) {
        self.touch();
        let (bytes, is_stamp) = (&self.segment.bytes, |it: &Landmark| it.tsc.is_some());
        self.last_sync = pt::landmarks_backwards(bytes, config).next();
        // If that has no TSC, most likely none has, and searching forwards is faster.
        let last_stamp = || pt::landmarks(bytes, config).filter(is_stamp).last();
        self.last_stamp = self.last_sync.filter(is_stamp).or_else(last_stamp);
    }

    pub(super) fn has_guest(&self, config: &Config) -> bool {
        self.touch();
        pt::landmarks(&self.segment.bytes, config).any(|landmark| landmark.may_be_guest)
    }

    pub(super) fn has_sync(&self) -> bool {
        self.last_sync.is_some()
    }

    pub(super) fn is_blank(&self) -> bool {
        self.blank_start() == self.segment.bytes.len()
    }

    /// How many zeros it starts with: a ring that never filled, or duplicates that were erased.
    pub(super) fn blank_start(&self) -> usize {
        self.segment.bytes.iter().take_while(|&&byte| byte == 0).count()
    }

    /// Its bytes, without the last zeros, which may be padding.
    pub(super) fn sure_bytes(&self) -> &[u8] {
        let bytes = &self.segment.bytes[..];
        let zeros = bytes.iter().rev().take(ALIGNMENT - 1).take_while(|&&byte| byte == 0).count();
        &bytes[..bytes.len() - zeros]
    }
}
