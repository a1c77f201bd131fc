//! Measures calls: on the workers where they can match them, and in the replay otherwise.

use auxtrace_decode::flow::Chunk;

use super::histogram::Histogram;
use super::ranking::{Call, Goal, Length, Ranking};
use super::tally::{Gathered, Tally, rankings};
use crate::Problems;
use crate::crew::{Crew, ROWS_PER_JOB};
use crate::stacks::shards::Pass;
use crate::stacks::{Ending, Frame, FunctionId, Functions, Link, Moment, Observer, Track, Watcher};

pub(super) type Filter<'a> = &'a (dyn Fn(FunctionId) -> bool + Sync);

pub(super) fn calls(
    pass: Pass<'_>,
    functions: &Functions,
    is_wanted: Filter<'_>,
    goals: &[Goal],
) -> (Gathered, Problems) {
    let new = || Meter {
        is_wanted,
        slots: Vec::new(),
        rankings: rankings(goals),
        steps: Histogram::default(),
        track: Track::default(),
        segment: 0,
    };
    let (mut workers, mut all, problems) = pass.run(functions, new, new());
    all.take_sums(&mut workers);
    let gathered = Gathered {
        tallies: tallies(all.slots).collect(),
        ranked: all.rankings.iter_mut().map(Ranking::take).collect(),
        steps: all.steps,
        was_passed: [false; 2],
    };
    (gathered, problems)
}

struct Slot {
    is_wanted: bool,
    tally: Tally,
}

fn tallies(slots: Vec<Slot>) -> impl Iterator<Item = (FunctionId, Tally)> {
    let all = slots.into_iter().zip(0..).map(|(slot, id)| (FunctionId(id), slot.tally));
    all.filter(|(_, tally)| tally.cut > 0 || tally.instructions.max().is_some())
}

struct Meter<'a> {
    is_wanted: Filter<'a>,
    /// By function.
    slots: Vec<Slot>,
    /// A worker's are of one chunk, so that they do not depend on which chunks it had before.
    rankings: Vec<Ranking>,
    steps: Histogram,
    track: Track,
    segment: usize,
}

impl Meter<'_> {
    #[inline]
    fn slot(&mut self, function: FunctionId) -> &mut Slot {
        if function.index() >= self.slots.len() {
            self.add_slots(function);
        }
        &mut self.slots[function.index()]
    }

    #[cold]
    fn add_slots(&mut self, last: FunctionId) {
        for id in (self.slots.len() as u32..=last.0).map(FunctionId) {
            self.slots.push(Slot { is_wanted: (self.is_wanted)(id), tally: Tally::default() });
        }
    }

    /// Each job adds up a few functions, so the time does not grow with the number of workers.
    fn take_sums(&mut self, workers: &mut [Self]) {
        let crew = Crew::new(workers.len());
        if let Some(last) = workers.iter().filter_map(|it| it.slots.len().checked_sub(1)).max() {
            self.add_slots(FunctionId(last as u32));
        }
        let mut jobs: Vec<_> = self.slots.chunks_mut(ROWS_PER_JOB).map(|it| (it, vec![])).collect();
        for worker in workers {
            self.steps.merge(std::mem::take(&mut worker.steps));
            for ((_, parts), part) in jobs.iter_mut().zip(worker.slots.chunks_mut(ROWS_PER_JOB)) {
                parts.push(part);
            }
        }
        crew.map(jobs, |(sums, parts)| {
            for part in parts {
                for (sum, slot) in sums.iter_mut().zip(part) {
                    sum.tally.merge(std::mem::take(&mut slot.tally));
                }
            }
        });
    }

    /// `start` is where the frame was entered. The frame's own leaves out what other stacks ran.
    #[inline]
    fn measure(&mut self, frame: &Frame, start: Moment, at: Moment, ending: Ending) {
        let Slot { is_wanted: true, tally } = self.slot(frame.function) else { return };
        if frame.is_whole(ending) {
            let length = Length::between(frame.start, at);
            tally.record(start, length);
            for ranking in &mut self.rankings {
                let (function, segment) = (frame.function, self.segment);
                ranking.offer(length, || Call {
                    function,
                    track: self.track,
                    start,
                    length,
                    segment,
                });
            }
        } else if frame.link != Link::Visit {
            tally.cut += 1;
        }
    }
}

impl Watcher for Meter<'_> {
    /// For each goal, the chunk's best calls, by segment.
    type Work = Vec<Vec<Call>>;

    fn begin_burst(&mut self, track: &Track, _: &Chunk, _: Moment) {
        self.track = *track;
    }

    #[inline]
    fn exit(&mut self, frame: &Frame, at: Moment, ending: Ending) {
        self.measure(frame, frame.start, at, ending);
    }

    #[inline]
    fn spend(&mut self, elapsed: u64, _: Moment) {
        if elapsed > 0 {
            self.steps.record(elapsed);
        }
    }

    fn end_segment(&mut self, _: Moment) {
        self.segment += 1;
    }

    fn end_chunk(&mut self) -> Self::Work {
        self.segment = 0;
        let mut work: Self::Work = self.rankings.iter_mut().map(Ranking::take).collect();
        for calls in &mut work {
            calls.sort_by_key(|call| call.segment);
        }
        work
    }
}

impl Observer for Meter<'_> {
    type Work = Vec<Vec<Call>>;
    /// Where each frame was entered.
    type Stack = Vec<Moment>;
    const MINDS_TIME_AWAY: bool = false;

    fn turn_to(&mut self, track: &Track) {
        self.track = *track;
    }

    fn segment(&mut self, _: &mut Self::Stack, work: &Self::Work, index: usize, offset: u64) {
        for (ranking, calls) in self.rankings.iter_mut().zip(work) {
            let first = calls.partition_point(|call| call.segment < index);
            for mut call in calls[first..].iter().copied().take_while(|it| it.segment == index) {
                call.start.instructions = call.start.instructions.wrapping_add(offset);
                ranking.offer(call.length, || call);
            }
        }
    }

    fn carry(&mut self, stack: &mut Self::Stack, frame: &Frame) {
        stack.push(frame.start);
    }

    fn enter(&mut self, stack: &mut Self::Stack, frame: &Frame) {
        self.carry(stack, frame);
    }

    fn infer(&mut self, stack: &mut Self::Stack, frame: &Frame) {
        self.carry(stack, frame);
    }

    fn exit(&mut self, stack: &mut Self::Stack, frame: &Frame, at: Moment, ending: Ending) {
        self.measure(frame, stack.pop().unwrap_or(frame.start), at, ending);
    }
}
