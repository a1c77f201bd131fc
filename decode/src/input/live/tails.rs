//! The end of each stream, from which the next instalment picks its flow up.

use std::iter;
use std::ops::Range;

use crate::flow::Thread;
use crate::input::perf::Rings;
use crate::stream::{Place, Run, Stream};
use crate::trace::Trace;
use crate::{cs, pt};

/// The zeros at a stream's end that its next read may overwrite.
const MOST_PADDING: u64 = 7;

/// One for each stream so far, in the streams' order.
#[derive(Default)]
pub(super) struct Tails(Vec<Tail>);

struct Tail {
    /// Whose it is. It has no runs.
    stream: Stream,
    /// The time at which it starts.
    since: u64,
    /// A time after all of its flow, while no more comes.
    quiet_since: Option<u64>,
    /// The offset of its end, and those of its gaps.
    end: u64,
    gaps: Vec<u64>,
}

impl Tails {
    /// Adds the streams that have no trace left. Gives the gaps that are new, as streams and offsets.
    pub fn align(&mut self, streams: &mut Vec<Stream>) -> Vec<(usize, u64)> {
        let mut earlier = std::mem::take(&mut self.0);
        for tail in &earlier {
            if !streams.iter().any(|stream| stream.is_same_source(&tail.stream)) {
                streams.push(tail.stream.clone());
            }
        }
        streams.sort_by_key(|stream| (stream.cpu, stream.thread.map(|thread| thread.tid)));
        let mut fresh = Vec::new();
        for (index, stream) in streams.iter().enumerate() {
            let known = earlier.iter().position(|tail| tail.stream.is_same_source(stream));
            let mut tail = known.map_or_else(|| Tail::new(stream), |at| earlier.remove(at));
            let gaps = stream.runs.iter().filter(|run| run.gap_after.is_some()).map(end_of);
            let told = std::mem::replace(&mut tail.gaps, gaps.collect());
            fresh.extend(tail.gaps.iter().filter(|it| !told.contains(it)).map(|&it| (index, it)));
            self.0.push(tail);
        }
        fresh
    }

    /// Drops from `rings` what no instalment after that of `trace` needs. Says whether trace has
    /// come that belongs to an earlier one.
    pub fn advance(&mut self, trace: &Trace, time: Range<u64>, rings: &mut Rings) -> bool {
        let mut is_late = false;
        for (index, (tail, stream)) in self.0.iter_mut().zip(trace.streams()).enumerate() {
            let mut syncs = syncs(trace, index);
            let is_new = |offset: u64| offset >= tail.end.saturating_sub(MOST_PADDING);
            is_late |= syncs.iter().any(|&(offset, at)| is_new(offset) && at < time.start);
            syncs.retain(|&(_, at)| at < time.end);
            // One period more than is reported from, for the cycles since the last MTC.
            if let [.., (offset, at), _] = syncs[..] {
                tail.since = at;
                if stream.unit.is_none() {
                    rings.forget_before(stream.ring.0, offset);
                }
            }
            let end = stream.runs.iter().map(end_of).fold(tail.end, u64::max);
            tail.quiet_since = tail.quiet_since.or(Some(time.end)).filter(|_| end == tail.end);
            tail.end = end;
        }
        if trace.is_coresight() {
            rings.forget_fillings_before(time.end);
        }
        is_late
    }

    /// Whether flow that is decoded again may ask who ran on `cpu` at `time`.
    pub fn covers(&self, cpu: u32, time: u64) -> bool {
        self.0
            .iter()
            .filter(|tail| tail.stream.cpu == Some(cpu))
            .any(|tail| time >= tail.since && tail.quiet_since.is_none_or(|quiet| time <= quiet))
    }

    pub fn threads(&self) -> impl Iterator<Item = Thread> {
        self.0.iter().filter_map(|tail| tail.stream.thread)
    }
}

impl Tail {
    fn new(stream: &Stream) -> Self {
        let Stream { cpu, thread, unit, ring, .. } = *stream;
        let stream = Stream { cpu, thread, unit, ring, ..Stream::default() };
        Self { stream, since: 0, quiet_since: None, end: 0, gaps: Vec::new() }
    }
}

fn end_of(run: &Run) -> u64 {
    run.offset_at(run.len())
}

/// The offset and time of each point at which the stream can be cut. On Arm, those start its runs.
fn syncs(trace: &Trace, index: usize) -> Vec<(u64, u64)> {
    let (stream, mut found, mut latest) = (&trace.streams()[index], Vec::new(), None);
    for (nth, run) in stream.runs.iter().enumerate() {
        let mut note = |position, ticks: Option<u64>| {
            found.extend(ticks.map(|ticks| (run.offset_at(position), trace.time_of(ticks))));
        };
        if let Some(unit) = &stream.unit {
            let first = cs::find_sync(unit, run, 0);
            note(0, first.and_then(|position| cs::time_at_sync(unit, run, position)));
            continue;
        }
        for position in iter::successors(pt::find_sync(run, 0), |at| pt::find_sync(run, at + 1)) {
            let ticks = pt::time_at_sync(trace, index, Place { run: nth, position }, latest);
            latest = ticks.or(latest);
            note(position, ticks);
        }
    }
    found
}
