//! Cuts streams into chunks, and puts the chunks in the order of joining.

use std::ops::Range;

use crate::decoder::Decoder;
use crate::flow::Chunk;
use crate::stream::{Place, Run, Stream};
use crate::{cs, pt};

/// A chunk, and where its bytes are.
pub(crate) struct Task {
    pub chunk: Chunk,
    pub run: usize,
    pub range: Range<usize>,
    /// Whether it starts its run. Otherwise its predecessor reports its first synchronisation point.
    pub first: bool,
    /// Its times are held within these values of the counter, so that they are in order with its neighbours'.
    pub floor: u64,
    pub ceiling: u64,
}

impl Task {
    /// The counter's value at the start of the stream's next chunk.
    pub fn resumes_at(&self) -> Option<u64> {
        Some(self.ceiling).filter(|&time| time != u64::MAX && time != 0)
    }
}

/// Cuts a run of PT at its first synchronisation point, and at the first after each multiple of `size`.
pub(crate) fn pieces(run: &Run, size: usize) -> Vec<Range<usize>> {
    pieces_at(run, size, |from| pt::find_sync(run, from))
}

/// As [`pieces`], at the points that `find_sync` finds at or after a position.
pub(crate) fn pieces_at(
    run: &Run,
    size: usize,
    find_sync: impl Fn(usize) -> Option<usize>,
) -> Vec<Range<usize>> {
    let size = size.max(1);
    let mut pieces = Vec::new();
    let mut next = find_sync(0);
    while let Some(start) = next {
        next = find_sync((start / size + 1).saturating_mul(size));
        pieces.push(start..next.unwrap_or(run.len()));
    }
    pieces
}

pub(crate) fn tasks(settings: &Decoder<'_>) -> Vec<Task> {
    let streams = settings.trace.streams().iter().enumerate();
    let mut tasks: Vec<Task> = streams
        .filter(|(_, stream)| settings.selection.has_cpu(stream.cpu()))
        .flat_map(|(index, stream)| stream_tasks(settings, index, stream))
        .filter(|task| {
            let end = (task.ceiling != u64::MAX).then(|| settings.time_of(task.ceiling));
            settings.selection.overlaps(task.chunk.start_time..=end.unwrap_or(u64::MAX))
        })
        .collect();
    tasks.sort_by_key(|task| task.chunk.start_time);
    let total = tasks.iter().map(|task| task.chunk.bytes).sum();
    let mut before = 0;
    tasks.retain(|task| {
        before += task.chunk.bytes;
        settings.shard.holds(before - task.chunk.bytes, total)
    });
    let mut horizon = u64::MAX;
    for (index, task) in tasks.iter_mut().enumerate().rev() {
        (task.chunk.index, task.chunk.horizon) = (index, horizon);
        horizon = task.chunk.start_time;
    }
    tasks
}

fn stream_tasks(settings: &Decoder<'_>, index: usize, stream: &Stream) -> Vec<Task> {
    let mut tasks = Vec::new();
    let mut starts = Vec::new();
    let mut latest = None;
    for (run_index, run) in stream.runs.iter().enumerate() {
        let mut ranges = match &stream.unit {
            Some(unit) => {
                pieces_at(run, settings.chunk_bytes, |from| cs::find_sync(unit, run, from))
            }
            None => pieces(run, settings.chunk_bytes),
        };
        if ranges.is_empty() && run.gap_after.is_some() {
            ranges.push(run.len()..run.len());
        }
        for (nth, range) in ranges.into_iter().enumerate() {
            let place = Place { run: run_index, position: range.start };
            let start = match &stream.unit {
                Some(unit) => cs::time_at_sync(unit, run, range.start),
                None => pt::time_at_sync(settings.trace, index, place, latest),
            };
            latest = start.or(latest);
            starts.push(start);
            let bytes = range.len() as u64;
            let chunk = Chunk { index: 0, stream: index, bytes, start_time: 0, horizon: 0 };
            tasks.push(Task {
                chunk,
                run: run_index,
                range,
                first: nth == 0,
                floor: 0,
                ceiling: 0,
            });
        }
    }
    let mut ceiling = u64::MAX;
    for (task, floor) in tasks.iter_mut().zip(in_order(&starts)).rev() {
        (task.floor, task.ceiling) = (floor, ceiling);
        task.chunk.start_time = settings.time_of(floor);
        ceiling = floor;
    }
    tasks
}

/// Start times that never decrease. One that is missing, or that its neighbours show to be
/// damaged, becomes its successor's, which leaves its predecessor's times free.
fn in_order(starts: &[Option<u64>]) -> Vec<u64> {
    let mut trusted = starts.to_vec();
    let mut latest = 0;
    for at in 0..starts.len() {
        let next = starts.get(at + 1).copied().flatten().filter(|&next| next >= latest);
        trusted[at] =
            starts[at].filter(|&start| start >= latest && next.is_none_or(|n| start <= n));
        latest = trusted[at].unwrap_or(latest);
    }
    let mut ordered = vec![0; starts.len()];
    for at in (0..starts.len()).rev() {
        latest = trusted[at].unwrap_or(latest);
        ordered[at] = latest;
    }
    ordered
}
