//! Searches against the full plan, and the full plan against how each trace was made.

use auxtrace_perf_data::Bytes;
use auxtrace_pt_packets::Packet;
use proptest::prelude::*;

use super::{Task, tasks};
use crate::flow::{GapCause, Thread};
use crate::sideband::{Change, History, Sideband};
use crate::stream::{Run, Segment, Stream};
use crate::{Decoder, OpenOptions, Selection, Shard, Trace};

/// A PSB period.
#[derive(Clone, Copy, Debug)]
struct Period {
    tsc: Option<u64>,
    bytes: usize,
    /// How many gaps follow.
    gaps: usize,
}

fn stream(cpu: usize, periods: &[Period]) -> Stream {
    let (mut runs, mut bytes) = (Vec::new(), Vec::new());
    let mut end_run = |bytes: &mut Vec<u8>, gap_after| {
        let mut run = Run::default();
        run.push(Segment { bytes: Bytes::from(std::mem::take(bytes)), offset: 0, reference: None });
        run.gap_after = gap_after;
        runs.push(run);
    };
    for period in periods {
        let end = bytes.len() + period.bytes;
        let header = [Some(Packet::Psb), period.tsc.map(Packet::Tsc), Some(Packet::PsbEnd)];
        header.into_iter().flatten().for_each(|it| bytes.extend(&*it.encode().unwrap()));
        bytes.resize(end, 0);
        (0..period.gaps).for_each(|_| end_run(&mut bytes, Some(GapCause::Overflow)));
    }
    end_run(&mut bytes, None);
    Stream { cpu: Some(cpu as u32), runs, ..Stream::default() }
}

fn trace(streams: &[Vec<Period>]) -> Trace {
    let mut trace = Trace::from_raw(Vec::new(), [], &OpenOptions::default()).unwrap();
    trace.streams = streams.iter().enumerate().map(|(cpu, it)| stream(cpu, it)).collect();
    trace
}

/// Streams of periods with 64 bytes and 10 ticks each, from time 10 on.
fn even(streams: usize, periods: u64, has_clock: bool) -> Trace {
    let period = |nth| Period { tsc: has_clock.then_some(10 * nth), bytes: 64, gaps: 0 };
    trace(&vec![(1..=periods).map(period).collect(); streams])
}

/// In the periods of `faults` per thousand, the timestamp is missing or wrong, or the clock restarts.
fn periods(faults: u32) -> impl Strategy<Value = Vec<Period>> {
    let period = (0..40_u64, 26..120_usize, 0..100_usize, 0..1000_u32, any::<u64>());
    prop::collection::vec(period, 0..400).prop_map(move |periods| {
        let mut now = 1;
        let period = |(step, bytes, gaps, luck, noise): (u64, usize, usize, u32, u64)| {
            now += step;
            let tsc = match noise % 16 {
                _ if luck >= faults => Some(now),
                0 => Some(std::mem::replace(&mut now, 1 + (noise >> 54))),
                1..6 => None,
                6..11 => Some(noise >> 51),
                _ => Some(noise >> 8),
            };
            Period { tsc, bytes, gaps: 2_usize.saturating_sub(gaps) }
        };
        periods.into_iter().map(period).collect()
    })
}

fn any_streams() -> impl Strategy<Value = Vec<Vec<Period>>> {
    let timeless =
        periods(0).prop_map(|it| it.iter().map(|&it| Period { tsc: None, ..it }).collect());
    prop::collection::vec(prop_oneof![periods(0), periods(30), periods(700), timeless], 1..4)
}

fn plan(decoder: &Decoder<'_>) -> Vec<Task> {
    tasks(decoder).collect()
}

/// Checks the order and the horizons, and forgets them.
fn unnumbered(mut tasks: Vec<Task>) -> Vec<Task> {
    let key = |it: &Task| (it.chunk.start_time, it.chunk.stream, it.run, it.range.start);
    assert!(tasks.is_sorted_by_key(key));
    let mut horizon = u64::MAX;
    for (index, Task { chunk, .. }) in tasks.iter_mut().enumerate().rev() {
        assert_eq!((chunk.index, chunk.horizon), (index, horizon));
        (chunk.index, chunk.horizon, horizon) = (0, 0, chunk.start_time);
    }
    tasks
}

/// How many tasks there are, and how many searches for a PSB found them.
fn effort(decoder: &Decoder<'_>, most_tasks: usize) -> (usize, usize) {
    let mut tasks = tasks(decoder);
    let count = tasks.by_ref().take(most_tasks).count();
    (count, tasks.cutters.iter().map(|cutter| cutter.searches.get()).sum())
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(100) })]

    #[test]
    fn chunks_tile_each_run_and_its_times(streams in any_streams(), size in 1..300_usize) {
        let trace = trace(&streams);
        let all = unnumbered(plan(&Decoder::new(&trace).chunk_bytes(size)));
        for (index, stream) in trace.streams().iter().enumerate() {
            let own: Vec<_> = all.iter().filter(|task| task.chunk.stream == index).collect();
            let mut expected = Vec::new();
            for (nth, run) in stream.runs.iter().enumerate() {
                let mut pieces = super::pieces(run, size);
                pieces.extend((pieces.is_empty() && run.gap_after.is_some()).then_some(0..0));
                expected.extend(pieces.into_iter().map(|piece| (nth, piece.start == 0, piece)));
            }
            let found: Vec<_> = own.iter().map(|it| (it.run, it.first, it.range.clone())).collect();
            prop_assert_eq!(found, expected);
            prop_assert!(own.windows(2).all(|pair| pair[0].ceiling == pair[1].floor));
            prop_assert!(own.last().is_none_or(|last| last.ceiling == u64::MAX));
        }
    }

    #[test]
    fn a_wrong_timestamp_costs_only_its_neighbours_theirs(
        mut periods in periods(0),
        place: prop::sample::Index,
        wrong in prop::option::of(prop_oneof![0..9000_u64, 0..1_u64 << 54]),
    ) {
        prop_assume!(!periods.is_empty());
        let place = place.index(periods.len());
        periods[place].tsc = wrong;
        let trace = trace(&[periods.clone()]);
        let all = plan(&Decoder::new(&trace).chunk_bytes(1));
        let floors = all.iter().filter(|task| !task.range.is_empty()).map(|task| task.floor);
        for (nth, (floor, period)) in floors.zip(periods).enumerate() {
            prop_assert!(nth.abs_diff(place) <= 3 || Some(floor) == period.tsc, "{}", nth);
        }
    }

    #[test]
    fn windows_and_shards_are_parts_of_the_full_plan(
        streams in any_streams(),
        size in 1..300_usize,
        windows in prop::collection::vec((0..9000_u64, 0..2000_u64), 0..3),
        count in 1..12_u32,
        ignores_time in prop::bool::weighted(0.1),
    ) {
        let trace = trace(&streams);
        let decoder = Decoder::new(&trace).chunk_bytes(size).ignore_time(ignores_time);
        let selection = Selection::default().times(windows.iter().map(|it| it.0..=it.0 + it.1));
        let mut expected = unnumbered(plan(&decoder));
        expected.retain(|task| ignores_time || selection.overlaps(task.floor..=task.ceiling));
        let decoder = decoder.selection(selection);
        prop_assert_eq!(&unnumbered(plan(&decoder)), &expected);

        let shard = |nth| unnumbered(plan(&decoder.clone().shard(Shard::new(nth, count).unwrap())));
        let shards: Vec<_> = (1..=count).map(shard).collect();
        prop_assert_eq!(&shards.concat(), &expected);
        let bytes = |tasks: &[Task]| tasks.iter().map(|task| task.chunk.bytes).sum::<u64>();
        let largest = expected.iter().map(|task| task.chunk.bytes).max().unwrap_or(0);
        for shard in shards {
            prop_assert!(bytes(&shard).abs_diff(bytes(&expected) / u64::from(count)) <= largest + 1);
        }
    }
}

const PERIODS: u64 = 20_000;

#[test]
fn a_window_or_a_first_chunk_is_found_without_reading_the_rest() {
    let trace = even(4, PERIODS, true);
    let decoder = Decoder::new(&trace).chunk_bytes(64);
    let window = Selection::default().times([123_455..=123_485]);
    for (decoder, most_tasks, expected) in [
        (decoder.clone(), 1, 1),
        (decoder.clone().selection(window.clone()), usize::MAX, 16),
        (decoder.selection(window.cpus([2..=2])), usize::MAX, 4),
    ] {
        let (tasks, searches) = effort(&decoder, most_tasks);
        assert_eq!(tasks, expected);
        assert!(searches < 4 * PERIODS as usize / 100, "{searches}");
    }
}

#[test]
fn a_shard_is_found_without_reading_the_rest() {
    for (streams, has_clock) in [(4, true), (1, true), (4, false), (1, false)] {
        let trace = even(streams, PERIODS, has_clock);
        let decoder = Decoder::new(&trace).chunk_bytes(64).shard(Shard::new(637, 1000).unwrap());
        let (tasks, searches) = effort(&decoder, usize::MAX);
        assert_eq!(tasks, streams * PERIODS as usize / 1000);
        assert!(searches < streams * PERIODS as usize / 25, "{searches}");
    }
}

fn thread(tid: i32) -> Thread {
    Thread { pid: 1, tid }
}

/// Thread 1 has both CPUs, except that thread 2 has the second from 5,005 to 5,105.
fn with_switches() -> Trace {
    let mut trace = even(2, PERIODS, true);
    let enter = |(time, cpu, tid)| (time, Change::Enter { cpu, thread: thread(tid) });
    let changes = [(1, 0, 1), (1, 1, 1), (5005, 1, 2), (5105, 1, 1)].map(enter).into();
    let history = History { changes, timed: true, ..History::default() };
    trace.sideband = Sideband::new(history, Vec::new());
    trace
}

fn starts(decoder: &Decoder<'_>) -> Vec<(usize, u64)> {
    tasks(decoder).map(|task| (task.chunk.stream, task.floor)).collect()
}

#[test]
fn a_thread_is_sought_only_where_it_had_a_cpu() {
    let trace = with_switches();
    let decoder = Decoder::new(&trace).chunk_bytes(64).selection(Selection::default().tids([2]));
    let expected: Vec<_> = (5000..=5100).step_by(10).map(|time| (1, time)).collect();
    assert_eq!(starts(&decoder), expected);
    assert!(effort(&decoder, usize::MAX).1 < 200);
}

#[test]
fn a_thread_is_sought_only_in_its_own_stream() {
    let mut trace = even(3, 2, true);
    for (stream, tid) in trace.streams.iter_mut().zip(1..) {
        (stream.cpu, stream.thread) = (None, Some(thread(tid)));
    }
    let decoder = Decoder::new(&trace).chunk_bytes(64).selection(Selection::default().tids([2]));
    assert_eq!(starts(&decoder), [(1, 10), (1, 20)]);
}

#[test]
fn the_ends_are_where_each_thread_last_ran_on_each_cpu() {
    let trace = with_switches();
    let (ends, cuts) = Decoder::new(&trace).chunk_bytes(64).ends(|_| 100).unwrap();
    let (last, before) = (10 * PERIODS, 10 * PERIODS - 10);
    assert_eq!(
        starts(&ends),
        [(1, 5090), (1, 5100), (0, before), (1, before), (0, last), (1, last)]
    );
    let cuts: Vec<_> = cuts.iter().map(|(thread, it)| (thread.unwrap().tid, it.index)).collect();
    assert_eq!(cuts, [(1, 2), (1, 3), (2, 0)]);
}
