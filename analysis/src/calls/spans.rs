//! Measures spans: workers note where marks are passed, and the replay pairs them in each track.

use auxtrace_decode::flow::Event;
use rustc_hash::FxHashMap;

use super::histogram::Histogram;
use super::ranking::{Call, Goal, Length, Ranking};
use super::subject::{Mark, Sensor};
use super::tally::{Gathered, Tally, rankings};
use crate::Problems;
use crate::stacks::shards::{Pack, Packer, Pass, Unpacker};
use crate::stacks::{Ending, Frame, FunctionId, Functions, Moment, Observer, Track, Watcher};

pub(super) fn spans(
    pass: Pass<'_>,
    functions: &Functions,
    marks: [&Mark; 2],
    goals: &[Goal],
) -> (Gathered, Problems) {
    let sensors = || marks.map(|mark| Sensor::new(mark, functions));
    let spotter =
        || Spotter { sensors: sensors(), seen: Sightings::default(), steps: Histogram::default() };
    let pairer = Pairer {
        sensors: sensors(),
        track: Track::default(),
        open: FxHashMap::default(),
        tally: Tally::default(),
        rankings: rankings(goals),
        was_passed: [false; 2],
    };
    let (spotters, mut pairer, problems) = pass.run(functions, spotter, pairer);
    let mut steps = Histogram::default();
    for spotter in spotters {
        steps.merge(spotter.steps);
    }
    pairer.tally.cut += pairer.open.len() as u64;
    let ranked = pairer.rankings.iter_mut().map(Ranking::take).collect();
    let tallies = [(FunctionId::UNKNOWN, pairer.tally)].into();
    (Gathered { tallies, ranked, steps, was_passed: pairer.was_passed }, problems)
}

#[derive(Clone, Copy)]
enum Sighting {
    /// Which of the two marks were passed.
    Marks([bool; 2], Moment),
    Gap,
}

#[derive(Default)]
pub(super) struct Sightings {
    list: Vec<Sighting>,
    /// Where each segment's end.
    ends: Vec<usize>,
}

impl Sightings {
    fn of(&self, segment: usize) -> &[Sighting] {
        let first = segment.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.list[first..self.ends[segment]]
    }
}

impl Pack for Sightings {
    fn pack(&self, to: &mut Packer) {
        for own in (0..self.ends.len()).map(|segment| self.of(segment)) {
            to.put(own.len());
            for sighting in own {
                match *sighting {
                    Sighting::Marks(passed, at) => {
                        to.put(Some(passed));
                        to.moment(at);
                    }
                    Sighting::Gap => to.put(None::<[bool; 2]>),
                }
            }
        }
    }

    fn unpack(from: &mut Unpacker<'_>, segments: usize) -> Option<Self> {
        let mut all = Self::default();
        for _ in 0..segments {
            for _ in from.indices()? {
                all.list.push(match from.take()? {
                    Some(passed) => Sighting::Marks(passed, from.moment()?),
                    None => Sighting::Gap,
                });
            }
            all.ends.push(all.list.len());
        }
        Some(all)
    }
}

struct Spotter<'a> {
    sensors: [Sensor<'a>; 2],
    seen: Sightings,
    steps: Histogram,
}

impl Spotter<'_> {
    #[inline]
    fn note(&mut self, passed: [bool; 2], at: Moment) {
        if passed != [false; 2] {
            self.seen.list.push(Sighting::Marks(passed, at));
        }
    }
}

impl Watcher for Spotter<'_> {
    type Work = Sightings;

    #[inline]
    fn enter(&mut self, frame: &Frame) {
        let passed = self.sensors.each_mut().map(|sensor| sensor.is_entry(frame));
        self.note(passed, frame.start);
    }

    fn spend(&mut self, elapsed: u64, _: Moment) {
        if elapsed > 0 {
            self.steps.record(elapsed);
        }
    }

    fn event(&mut self, event: &Event, at: Moment) {
        if matches!(event, Event::Gap { .. } | Event::Error(_)) {
            self.seen.list.push(Sighting::Gap);
        }
        self.note(self.sensors.each_ref().map(|sensor| sensor.is_event(event)), at);
    }

    fn end_segment(&mut self, _: Moment) {
        self.seen.ends.push(self.seen.list.len());
    }

    fn end_chunk(&mut self) -> Sightings {
        std::mem::take(&mut self.seen)
    }
}

struct Pairer<'a> {
    sensors: [Sensor<'a>; 2],
    track: Track,
    /// Where each track's open span began.
    open: FxHashMap<Track, Moment>,
    tally: Tally,
    rankings: Vec<Ranking>,
    was_passed: [bool; 2],
}

impl Pairer<'_> {
    fn pass(&mut self, [is_from, is_to]: [bool; 2], at: Moment) {
        self.was_passed = [self.was_passed[0] || is_from, self.was_passed[1] || is_to];
        if is_to && let Some(start) = self.open.remove(&self.track) {
            let (function, length) = (FunctionId::UNKNOWN, Length::between(start, at));
            self.tally.record(start, length);
            for ranking in &mut self.rankings {
                ranking.offer(length, || Call {
                    function,
                    track: self.track,
                    start,
                    length,
                    segment: 0,
                });
            }
        }
        if is_from {
            self.cut();
            self.open.insert(self.track, at);
        }
    }

    fn cut(&mut self) {
        self.tally.cut += u64::from(self.open.remove(&self.track).is_some());
    }
}

impl Observer for Pairer<'_> {
    type Work = Sightings;
    type Stack = ();
    const MINDS_TIME_AWAY: bool = false;

    fn turn_to(&mut self, track: &Track) {
        self.track = *track;
    }

    fn segment(&mut self, (): &mut (), work: &Sightings, index: usize, offset: u64) {
        for sighting in work.of(index) {
            match *sighting {
                Sighting::Marks(passed, at) => {
                    let instructions = at.instructions.wrapping_add(offset);
                    self.pass(passed, Moment { instructions, ..at });
                }
                Sighting::Gap => self.cut(),
            }
        }
    }

    fn enter(&mut self, (): &mut (), frame: &Frame) {
        let passed = self.sensors.each_mut().map(|sensor| sensor.is_entry(frame));
        self.pass(passed, frame.start);
    }

    /// A selection and an `exec` cut frames with no event. Frames from before a gap are cut late.
    fn exit(&mut self, (): &mut (), frame: &Frame, _: Moment, ending: Ending) {
        if ending == Ending::Cut && !frame.has_gap {
            self.cut();
        }
    }
}
