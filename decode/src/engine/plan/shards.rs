//! Finds where a shard starts and ends in the order of joining.

use std::ops::Bound;

use super::borders::Cutter;
use super::span::{Key, Span};
use crate::shard::Shard;

/// The keys of the chunks that `shard` takes out of `spans`.
pub(super) fn keys(
    shard: Shard,
    cutters: &[Cutter<'_>],
    spans: &[Span],
) -> (Bound<Key>, Bound<Key>) {
    let total: u64 = spans.iter().map(Span::bytes).sum();
    let last_of = |number: u32| {
        let byte = u128::from(total) * u128::from(number) / u128::from(shard.count());
        let is_inner = (1..shard.count()).contains(&number);
        is_inner.then(|| chunk_with(byte as u64, cutters, spans.to_vec())).flatten()
    };
    let after = match last_of(shard.number() - 1) {
        Some(key) => Bound::Excluded(key),
        None if shard.number() == 1 => Bound::Unbounded,
        // There are only gaps, and the first shard has them.
        None => Bound::Excluded(Key::MAX),
    };
    (after, last_of(shard.number()).map_or(Bound::Unbounded, Bound::Included))
}

/// The chunk that holds the `byte`th byte, counting in the order of joining.
///
/// It is no earlier than if each span's bytes all lay at its start, and no later than if they lay
/// at its end. Only spans that reach between those two are split, so a few are left in each stream.
fn chunk_with(mut byte: u64, cutters: &[Cutter<'_>], mut spans: Vec<Span>) -> Option<Key> {
    loop {
        let mut reaching = |key: fn(&Span) -> Key| {
            spans.sort_unstable_by_key(key);
            let mut sum = 0;
            let is_reached = |span: &&Span| {
                sum += span.bytes();
                sum > byte
            };
            spans.iter().find(is_reached).map(key)
        };
        let (earliest, latest) = (reaching(Span::first_key)?, reaching(Span::last_key)?);
        if earliest == latest {
            return Some(earliest);
        }
        let before = spans.iter().filter(|span| span.last_key() < earliest);
        byte -= before.map(Span::bytes).sum::<u64>();
        spans.retain(|span| span.last_key() >= earliest && span.first_key() <= latest);
        spans = spans.into_iter().flat_map(|span| span.split(&cutters[span.stream])).collect();
    }
}
