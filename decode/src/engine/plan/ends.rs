//! Finds the chunks in which each thread last ran, going back from the end of each stream.

use std::collections::BTreeMap;

use super::borders::Cutter;
use super::span::Span;
use super::wanted::{are_threads_known, in_time, threads_in};
use crate::decoder::Decoder;
use crate::flow::{Chunk, Thread};
use crate::vm::number_in_name;

/// How far back one thread has been followed in one stream.
struct Reach {
    /// The bytes that it is still owed.
    owed: u64,
    earliest: Span,
    is_cut: bool,
}

/// The first chunk of each thread that also ran earlier in that chunk's stream.
pub(crate) type Cuts = Vec<(Option<Thread>, Chunk)>;

/// As [`Decoder::ends`], with the chunks in the order of joining.
pub(crate) fn ends(
    settings: &Decoder<'_>,
    bytes: impl Fn(Option<Thread>) -> u64,
) -> Option<(Vec<Span>, Cuts)> {
    let cutters = Cutter::all(settings);
    if !(0..cutters.len()).all(|stream| are_threads_known(settings, stream)) {
        return None;
    }
    let mut reaches = BTreeMap::<_, Reach>::new();
    let (mut pending, mut chunks) = (in_time(settings, &cutters), Vec::new());
    while let Some(span) = pending.pop() {
        let threads =
            || threads_in(settings, &span).filter(|&it| settings.selection.has_thread(it));
        let is_owed = |it| reaches.get(&(span.stream, it)).is_none_or(|reach| reach.owed > 0);
        let is_wanted = threads().any(is_owed);
        if is_wanted && !span.is_chunk {
            pending.extend(span.split(&cutters[span.stream]));
            continue;
        }
        let mut threads: Vec<_> = threads().collect();
        threads.sort_unstable();
        threads.dedup();
        for thread in threads {
            let new = || Reach { owed: bytes(thread).max(1), earliest: span, is_cut: false };
            let reach = reaches.entry((span.stream, thread)).or_insert_with(new);
            if reach.owed > 0 {
                (reach.owed, reach.earliest) = (reach.owed.saturating_sub(span.bytes()), span);
            } else {
                reach.is_cut = true;
            }
        }
        chunks.extend(is_wanted.then_some(span));
    }
    let sideband = settings.trace.sideband();
    let is_vcpu = |it: Thread| sideband.comm(it, u64::MAX).and_then(number_in_name).is_some();
    if reaches.keys().any(|(_, thread)| thread.is_some_and(is_vcpu)) {
        return None;
    }
    chunks.sort_unstable_by_key(Span::first_key);
    let chunk = |span: Span| {
        let index = chunks.partition_point(|it| it.first_key() < span.first_key());
        let horizon = chunks.get(index + 1).map_or(u64::MAX, Span::start_time);
        span.task(cutters[span.stream].stream, index, horizon).chunk
    };
    let cuts = reaches.into_iter().filter(|(_, reach)| reach.is_cut);
    let cuts = cuts.map(|((_, thread), reach)| (thread, chunk(reach.earliest))).collect();
    Some((chunks, cuts))
}
