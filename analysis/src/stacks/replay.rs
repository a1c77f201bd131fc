//! The serial half: replays each track's unmatched moves in order of time.

use std::collections::BTreeMap;
use std::ops::Range;

use auxtrace_decode::flow::Chunk;

use super::fibers::{DEPTH, Fibers, Observed};
use super::frame::{self, Ending, Frame, Link, Moment, Move, Stack, Transfer};
use super::functions::{Finder, FunctionId, Functions};
use super::history::History;
use super::log::{Burst, Log, Pause, Then, Track};
use super::observer::{Away, Observer};
use super::turns::Turns;
use crate::Problems;

#[derive(Default)]
struct TrackState<S> {
    fibers: Fibers<S>,
    /// Where its flow has come to.
    now: Moment,
    pause: Pause,
    resumes_at: u64,
    has_run: bool,
}

pub(crate) struct Replay<'a, O: Observer> {
    history: &'a dyn History,
    finder: Finder<'a>,
    turns: Turns<O::Work>,
    tracks: BTreeMap<Track, TrackState<O::Stack>>,
    problems: Problems,
    pub observer: O,
}

impl<'a, O: Observer> Replay<'a, O> {
    pub fn new(history: &'a dyn History, functions: &'a Functions, observer: O) -> Self {
        Self {
            history,
            finder: Finder::new(functions),
            turns: Turns::default(),
            tracks: BTreeMap::new(),
            problems: Problems::default(),
            observer,
        }
    }

    /// Takes the next chunk, and replays every burst that starts by its horizon.
    pub fn join(&mut self, chunk: &Chunk, log: Log<O::Work>) {
        self.advance(log, chunk.horizon);
    }

    /// The same, with no more of the chunk at hand than its horizon.
    pub(super) fn advance(&mut self, log: Log<O::Work>, horizon: u64) {
        self.problems.merge(&log.problems);
        let mut turns = std::mem::take(&mut self.turns);
        turns.join(log, horizon, |log, burst| self.replay(log, burst));
        self.turns = turns;
    }

    /// Cuts the frames that are still open.
    pub fn finish(mut self) -> (O, Problems) {
        for (track, mut state) in self.tracks {
            self.observer.turn_to(&track);
            Observed { fibers: &mut state.fibers, observer: &mut self.observer }.cut_all(state.now);
        }
        (self.observer, self.problems)
    }

    fn replay(&mut self, log: &Log<O::Work>, burst: &Burst) {
        let state = self.tracks.entry(burst.track).or_default();
        self.observer.turn_to(&burst.track);
        let offset = state.now.instructions.wrapping_sub(burst.start.instructions);
        // Two CPUs' coarse clocks may disagree a little.
        let floor = state.now.time;
        let rebase = |at: Moment| Moment {
            time: at.time.max(floor),
            instructions: at.instructions.wrapping_add(offset),
        };
        let mut has_flow = false;
        for index in burst.segments.clone() {
            let (segment, current) = (&log.moves.segments[index], &mut state.fibers.current);
            self.observer.segment(&mut current.state, &log.work, index, offset);
            for open in &log.moves.frames[segment.open.clone()] {
                let frame = Frame { start: rebase(open.start), ..*open };
                if !frame.is_hidden() {
                    self.observer.carry(&mut current.state, &frame);
                }
                current.frames.push(frame);
            }
            match segment.then {
                Then::Transfer(transfer) => {
                    let transfer = Transfer { at: rebase(transfer.at), ..transfer };
                    let mut stack =
                        Observed { fibers: &mut state.fibers, observer: &mut self.observer };
                    if ends_exec(self.history, &burst.track, stack.frames(), &transfer) {
                        stack.cut_all(transfer.at);
                        stack.turn_up(
                            &mut self.finder,
                            &Transfer { return_to: 0, ..transfer },
                            true,
                        );
                    } else if let Err(by) = frame::apply(&mut stack, &mut self.finder, &transfer) {
                        stack.repair(&mut self.finder, &Transfer { by, ..transfer });
                    }
                }
                Then::Arrive { to, address, at, is_enabled } => {
                    let (return_to, at) = (state.resumes_at, rebase(at));
                    let arrival = Transfer { to, address, return_to, at, ..Transfer::default() };
                    let mut setting = Setting {
                        history: self.history,
                        finder: &mut self.finder,
                        track: &burst.track,
                    };
                    if state.fibers.current.frames.len() as u64 > DEPTH.most() {
                        let (fibers, observer) = (&mut state.fibers, &mut self.observer);
                        Observed { fibers, observer }.cut_all(state.now);
                        self.problems.note_cut_stack();
                    }
                    state.arrive(&mut self.observer, &mut setting, &arrival, is_enabled);
                    has_flow = true;
                }
                Then::Pause { why, resumes_at, at } => {
                    if has_flow || matches!(why, Pause::Gap | Pause::Stumble) {
                        let at = if has_flow { rebase(at) } else { state.now };
                        state.pause(&mut self.observer, why, resumes_at, at);
                    }
                }
            }
        }
    }
}

fn has_exec(history: &dyn History, track: &Track, time: Range<u64>) -> bool {
    let thread = track.thread.filter(|_| !track.in_guest && time.start != 0);
    thread.is_some_and(|thread| history.has_exec(thread, time))
}

/// Whether a traced kernel returns from an `exec`.
fn ends_exec(history: &dyn History, track: &Track, frames: &[Frame], transfer: &Transfer) -> bool {
    transfer.by == Move::FarReturn
        && frames.iter().rfind(|frame| frame.is_handler()).is_some_and(|handler| {
            handler.link == Link::Syscall
                && has_exec(history, track, handler.start.time..transfer.at.time)
        })
}

struct Setting<'s, 'a> {
    history: &'a dyn History,
    finder: &'s mut Finder<'a>,
    track: &'s Track,
}

impl<S: Default> TrackState<S> {
    fn pause(
        &mut self,
        observer: &mut impl Observer<Stack = S>,
        why: Pause,
        resumes_at: u64,
        at: Moment,
    ) {
        let mut stack = Observed { fibers: &mut self.fibers, observer };
        if let (Pause::Left, Some((index, _))) = (why, stack.owner()) {
            stack.pop_to(index, at, Ending::Returned);
        }
        // Several losses in a row count as the worst.
        let is_worse = self.now != at || self.pause != Pause::Gap;
        (self.now, self.resumes_at) = (at, resumes_at);
        self.pause = if is_worse { why } else { self.pause };
    }

    fn arrive<O: Observer<Stack = S>>(
        &mut self,
        observer: &mut O,
        setting: &mut Setting<'_, '_>,
        arrival: &Transfer,
        is_enabled: bool,
    ) {
        let (left, why) = (self.now, std::mem::take(&mut self.pause));
        let mut stack = Observed { fibers: &mut self.fibers, observer };
        if matches!(why, Pause::Gap | Pause::Deselected) {
            stack.cut_all(left);
        }
        if std::mem::replace(&mut self.has_run, true) && O::MINDS_TIME_AWAY {
            for away in setting.absences(why, left.time, arrival.at.time) {
                stack.observer.away(&mut stack.fibers.current.state, &away);
            }
        }
        if why == Pause::Stumble {
            stack.break_off(arrival.at);
        } else if arrival.address == self.resumes_at && !stack.frames().is_empty() {
            return;
        } else if setting.is_another_program(self.resumes_at, left.time, arrival.at.time) {
            stack.cut_all(arrival.at);
        }
        if stack.frames().is_empty() && why != Pause::Left {
            stack.fibers.current.since = arrival.at;
        }
        let may_enter = is_enabled || matches!(why, Pause::VmExit);
        stack.turn_up(setting.finder, arrival, may_enter);
    }
}

impl Setting<'_, '_> {
    /// Whether the code at which flow should have gone on is gone, as after an `exec`.
    fn is_another_program(&self, address: u64, before: u64, after: u64) -> bool {
        // A program that starts itself again may be at the same addresses.
        has_exec(self.history, self.track, before..after)
            || (address != 0 && self.history.is_remapped(self.track, address, before..after))
    }

    /// The parts of the time from `start` to `end`, by whether the thread had a CPU.
    fn absences(&self, why: Pause, mut start: u64, end: u64) -> Vec<Away> {
        if start == 0 || why == Pause::Deselected || (why == Pause::None && start == end) {
            return Vec::new();
        }
        let on_cpu = match why {
            Pause::Gap | Pause::Stumble => FunctionId::LOST,
            Pause::Switch => FunctionId::SWITCHED_OUT,
            _ => FunctionId::NOT_TRACED,
        };
        let mut parts = Vec::new();
        let thread = self.track.thread.filter(|_| self.track.stream.is_none());
        for out in thread.map(|it| self.history.switched_out(it, start..end)).into_iter().flatten()
        {
            parts.push(Away { why, label: on_cpu, time: start..out.start });
            start = out.end;
            parts.push(Away { why, label: FunctionId::SWITCHED_OUT, time: out });
        }
        parts.retain(|part| !part.time.is_empty());
        if start < end || parts.is_empty() {
            parts.push(Away { why, label: on_cpu, time: start..end });
        }
        parts
    }
}
