//! A worker's half of explaining: keeps only what happened around two calls, and the frequencies
//! at which they ran.

use std::collections::BTreeMap;

use auxtrace_decode::Decoder;
use auxtrace_decode::flow::{Chunk, Event};

use crate::calls::ranking::Call;
use crate::stacks::ordered::Recorder;
use crate::stacks::{Ending, Frame, Moment, Track, Watcher};

/// The replay moves a start forward where two CPUs' clocks disagree. They never do by this much.
const SKEW: u64 = 1_000_000;

/// A stream, and the index of one of its chunks.
type Place = (usize, usize);

/// Leaves out what follows the calls. What precedes them is needed, since each is known by how many
/// of its track's instructions do.
pub(super) fn until_both_end<'d>(decoder: &Decoder<'d>, calls: [Call; 2]) -> Decoder<'d> {
    let selection = decoder.current_selection().clone();
    if selection.limits_time() || calls.iter().any(|call| call.start.time == 0) {
        return decoder.clone();
    }
    let until = |call: Call| 0..=(call.start.time + call.length.time).saturating_add(SKEW);
    decoder.clone().selection(selection.times(calls.map(until)))
}

pub(super) struct Window {
    calls: [Call; 2],
    recorder: Recorder,
    /// Which calls are of the present track.
    is_here: [bool; 2],
    place: Place,
    /// The last core-to-bus ratio that each chunk stated. A trace states only changes.
    ratios: BTreeMap<Place, u8>,
    /// How long each call ran at a ratio; `None` is the one that the chunk began with.
    ran: [BTreeMap<(Place, Option<u8>), u64>; 2],
}

impl Window {
    pub fn new(calls: [Call; 2]) -> Self {
        Self {
            calls,
            recorder: Recorder::default(),
            is_here: [false; 2],
            place: (0, 0),
            ratios: BTreeMap::new(),
            ran: Default::default(),
        }
    }

    #[inline]
    fn is_open(&self, at: Moment) -> bool {
        self.calls.iter().zip(self.is_here).any(|(Call { start, length, .. }, is_here)| {
            let times = start.time.saturating_sub(SKEW)..=start.time + length.time;
            is_here && (start.time == 0 || times.contains(&at.time))
        })
    }

    /// The mean core-to-bus ratio at which each call ran, where the trace says.
    pub fn mean_ratios(windows: &[Self]) -> [Option<f64>; 2] {
        let ratios: BTreeMap<_, _> = windows.iter().flat_map(|window| &window.ratios).collect();
        let first_in = |place: Place| {
            let earlier = ratios.range::<&Place, _>(..&place).next_back();
            earlier.filter(|(it, _)| it.0 == place.0).map(|(_, ratio)| **ratio)
        };
        [0, 1].map(|call| {
            let (mut cycles, mut time) = (0_u128, 0_u128);
            for (&(place, ratio), &elapsed) in windows.iter().flat_map(|window| &window.ran[call]) {
                cycles += u128::from(ratio.or_else(|| first_in(place))?) * u128::from(elapsed);
                time += u128::from(elapsed);
            }
            (cycles > 0).then(|| cycles as f64 / time as f64)
        })
    }
}

impl Watcher for Window {
    type Work = Recorder;

    fn begin_burst(&mut self, track: &Track, chunk: &Chunk, _: Moment) {
        self.is_here = self.calls.map(|call| call.track == *track);
        self.place = (chunk.stream, chunk.index);
    }

    #[inline]
    fn enter(&mut self, frame: &Frame) {
        if self.is_open(frame.start) {
            self.recorder.enter(frame);
        }
    }

    #[inline]
    fn exit(&mut self, frame: &Frame, at: Moment, ending: Ending) {
        if self.is_open(at) {
            self.recorder.exit(frame, at, ending);
        }
    }

    fn spend(&mut self, elapsed: u64, at: Moment) {
        for ((call, is_here), ran) in self.calls.iter().zip(self.is_here).zip(&mut self.ran) {
            let since = at.time.saturating_sub(call.start.time);
            if is_here && (1..=call.length.time).contains(&since) {
                let ratio = self.ratios.get(&self.place).copied();
                *ran.entry((self.place, ratio)).or_default() += elapsed.min(since);
            }
        }
    }

    fn event(&mut self, event: &Event, at: Moment) {
        if let Event::Frequency { ratio } = *event {
            self.ratios.insert(self.place, ratio);
        }
        if self.is_open(at) {
            self.recorder.event(event, at);
        }
    }

    fn end_segment(&mut self, at: Moment) {
        self.recorder.end_segment(at);
    }

    fn end_chunk(&mut self) -> Recorder {
        self.recorder.end_chunk()
    }
}
