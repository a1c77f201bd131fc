//! Which spans a selection can do without.

use std::iter::successors;

use super::borders::Cutter;
use super::span::Span;
use crate::cs::ThreadIds;
use crate::decoder::Decoder;
use crate::flow::Thread;

/// Spans that hold exactly the chunks of the selected times, in the selected streams. Each
/// stream's are in order.
pub(super) fn in_time(settings: &Decoder<'_>, cutters: &[Cutter<'_>]) -> Vec<Span> {
    let selection = &settings.selection;
    let is_selected = |cutter: &&Cutter<'_>| {
        let stream = cutter.stream;
        let is_one_thread = stream.cpu().is_none() && are_threads_known(settings, cutter.index);
        selection.has_cpu(stream.cpu()) && (!is_one_thread || selection.has_thread(stream.thread()))
    };
    let mut pending: Vec<_> = match &settings.ends {
        Some(chunks) => {
            chunks.iter().filter(|it| is_selected(&&cutters[it.stream])).copied().collect()
        }
        None => cutters.iter().filter(is_selected).filter_map(Span::root).collect(),
    };
    let mut spans = Vec::new();
    while let Some(span) = pending.pop() {
        if !selection.overlaps(span.start_time()..=span.end_time()) {
            continue;
        }
        let edge = selection.next_edge(span.start_time());
        if span.is_chunk || edge == u64::MAX || edge > span.end_time() {
            spans.push(span);
        } else {
            pending.extend(span.split(&cutters[span.stream]));
        }
    }
    spans.reverse();
    spans
}

/// Whether a selected thread may have run in `span`.
pub(super) fn may_hold_selected(settings: &Decoder<'_>, span: &Span) -> bool {
    !are_threads_known(settings, span.stream)
        || threads_in(settings, span).any(|thread| settings.selection.has_thread(thread))
}

/// Whether the sideband alone says who runs in a stream. Context IDs overrule it, and a guest's own
/// threads are found only by decoding.
pub(super) fn are_threads_known(settings: &Decoder<'_>, stream: usize) -> bool {
    let unit = settings.trace.streams()[stream].unit;
    unit.is_none_or(|unit| unit.thread_ids == ThreadIds::None)
        && !settings.trace.sideband().has_guest_threads()
}

/// The threads that the sideband has for `span`, each perhaps more than once.
pub(super) fn threads_in<'a>(
    settings: &Decoder<'a>,
    span: &Span,
) -> impl Iterator<Item = Option<Thread>> + use<'a> {
    let (sideband, stream) = (settings.trace.sideband(), &settings.trace.streams()[span.stream]);
    let start = if settings.uses_sideband_time() { span.start_time() } else { u64::MAX };
    // The last chunk of a stream without a clock may come upon one all the same.
    let end = if span.end_time() == 0 { u64::MAX } else { span.end_time() }.min(u64::MAX - 1);
    let turn = move |time| stream.cpu().map_or((None, u64::MAX), |it| sideband.thread_on(it, time));
    successors(Some(turn(start)), move |&(_, until)| (until <= end).then(|| turn(until)))
        .map(move |(thread, _)| thread.or(stream.thread()))
}
