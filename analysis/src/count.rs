//! Sums of counts. A partial result may claim any count, so they stop at the greatest.

pub(crate) trait Count {
    fn grow(&mut self, more: Self);
}

impl Count for u64 {
    #[inline]
    fn grow(&mut self, more: Self) {
        *self = self.saturating_add(more);
    }
}

pub(crate) fn sum_of(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}
