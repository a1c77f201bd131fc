//! A worker's half: matches calls with their returns, and logs what it cannot match.

use auxtrace_decode::Sideband;
use auxtrace_decode::flow::{
    BeginCause, Chunk, Code, Consumer, Context, EndCause, Event, GapCause, Path, Time, Transaction,
};

use super::frame::{self, Ending, Frame, Moment, Move, Stack, Transfer};
use super::functions::{Finder, FunctionId, Functions, Place};
use super::log::{Burst, Log, Moves, Pause, Segment, Then, Track};
use super::plans::Plans;
use crate::Problems;

/// Sees, on a worker, the calls that begin there, and the ends of those that it can match.
pub(crate) trait Watcher {
    /// What it makes of one chunk.
    type Work: Send;

    /// Flow of this track follows.
    fn begin_burst(&mut self, _track: &Track, _chunk: &Chunk, _at: Moment) {}

    fn enter(&mut self, _frame: &Frame) {}

    fn exit(&mut self, _frame: &Frame, _at: Moment, _ending: Ending) {}

    /// The instructions since the last call of this took `elapsed`.
    fn spend(&mut self, _elapsed: u64, _at: Moment) {}

    /// An error, a gap, a PTWRITE, a change of frequency or a power event.
    fn event(&mut self, _event: &Event, _at: Moment) {}

    /// The frames that are still open go to the replay. Segments count from 0 in each chunk.
    fn end_segment(&mut self, _at: Moment) {}

    fn end_chunk(&mut self) -> Self::Work;
}

struct Local<W> {
    frames: Vec<Frame>,
    watcher: W,
    moves: Moves,
}

impl<W: Watcher> Stack for Local<W> {
    #[inline]
    fn frames(&self) -> &[Frame] {
        &self.frames
    }

    #[inline(always)]
    #[expect(clippy::inline_always, reason = "it runs for each call")]
    fn push(&mut self, frame: Frame) {
        if !frame.is_hidden() {
            self.watcher.enter(&frame);
        }
        self.frames.push(frame);
    }

    #[inline]
    fn pop(&mut self, at: Moment, ending: Ending) {
        if let Some(frame) = self.frames.pop().filter(|frame| !frame.is_hidden()) {
            self.watcher.exit(&frame, at, ending);
        }
    }
}

impl<W: Watcher> Local<W> {
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "a plain call or return must cost a few instructions")]
    fn transfer(&mut self, finder: &mut Finder<'_>, transfer: &Transfer) {
        if !frame::apply_plain(self, transfer) {
            self.transfer_otherwise(finder, &{ *transfer });
        }
    }

    #[inline(never)]
    fn transfer_otherwise(&mut self, finder: &mut Finder<'_>, transfer: &Transfer) {
        if let Err(by) = frame::apply(self, finder, transfer) {
            self.end_segment(Then::Transfer(Transfer { by, ..*transfer }), transfer.at);
        }
    }

    #[inline(never)]
    fn end_segment(&mut self, then: Then, at: Moment) {
        let first = self.moves.frames.len();
        self.moves.frames.append(&mut self.frames);
        self.moves.segments.push(Segment { open: first..self.moves.frames.len(), then });
        self.watcher.end_segment(at);
    }
}

/// The move of the last instruction, which waits to learn where it leads.
#[derive(Clone, Copy, Default)]
struct Pending {
    by: Move,
    /// The function that it leaves; `None` until the burst has an instruction.
    from: Option<FunctionId>,
    address: u64,
    return_to: u64,
    time: u64,
}

/// A consumer that feeds a [`Watcher`]. Another consumer may wrap it.
pub(crate) struct Matcher<'a, W> {
    sideband: &'a Sideband,
    finder: Finder<'a>,
    plans: Plans,
    local: Local<W>,
    pending: Pending,
    now: Moment,
    /// Up to where the watcher has been told how long instructions took.
    spent: Moment,
    chunk: Option<Chunk>,
    context: Context,
    burst: Option<Burst>,
    is_enabled: bool,
    /// What the next `Interrupt` or `End` is, if an event has said so.
    announced: Option<Move>,
    problems: Problems,
}

impl<'a, W: Watcher> Matcher<'a, W> {
    pub fn new(sideband: &'a Sideband, functions: &'a Functions, watcher: W) -> Self {
        Self {
            sideband,
            finder: Finder::new(functions),
            plans: Plans::default(),
            local: Local { frames: Vec::new(), watcher, moves: Moves::default() },
            pending: Pending::default(),
            now: Moment::default(),
            spent: Moment::default(),
            chunk: None,
            context: Context::default(),
            burst: None,
            is_enabled: false,
            announced: None,
            problems: Problems::default(),
        }
    }

    pub fn into_watcher(self) -> W {
        self.local.watcher
    }

    #[inline]
    pub fn watcher(&mut self) -> &mut W {
        &mut self.local.watcher
    }

    /// Tells the watcher of the last instruction's move, and opens a burst if none is open.
    pub fn catch_up(&mut self) {
        self.complete_move();
        self.begin_burst();
    }

    /// The next instruction is at `to`.
    #[inline(never)]
    fn arrive(&mut self, to: Place, address: u64) {
        let Pending { by, from, return_to, time, .. } = self.pending;
        let Some(from) = from else { return self.begin_flow(to, address) };
        if let Some(by) = by.between(from, to) {
            let at = Moment { time, ..self.now };
            self.local.transfer(&mut self.finder, &Transfer { by, to, address, return_to, at });
        }
    }

    /// Flow is at `address`, though no instruction has run there yet.
    fn expect(&mut self, address: u64) {
        (self.pending.address, self.pending.time) = (address, self.now.time);
        self.spent = self.now;
    }

    #[cold]
    fn begin_flow(&mut self, to: Place, address: u64) {
        self.begin_burst();
        let is_enabled = std::mem::take(&mut self.is_enabled);
        let at = Moment { time: self.pending.time, ..self.now };
        self.local.end_segment(Then::Arrive { to, address, at, is_enabled }, at);
    }

    /// Makes the pending move, when no path will say where it leads.
    fn complete_move(&mut self) {
        let address = self.pending.address;
        if address != 0 {
            let to = super::place_at(
                self.sideband,
                &mut self.finder,
                &self.context,
                self.now.time,
                address,
            );
            self.arrive(to, address);
            self.pending = Pending { by: Move::Direct, from: Some(to.function), ..self.pending };
        }
    }

    fn begin_burst(&mut self) {
        if let (None, Some(chunk)) = (&self.burst, &self.chunk) {
            let (track, first) =
                (Track::of(&self.context, chunk.stream), self.local.moves.segments.len());
            self.local.watcher.begin_burst(&track, chunk, self.now);
            self.burst = Some(Burst { track, start: self.now, segments: first..first });
        }
    }

    fn end_burst(&mut self, why: Pause, resumes_at: u64) {
        self.pending = Pending::default();
        let Some(mut burst) = self.burst.take() else { return };
        self.spend(self.spent.time);
        let at = self.now;
        self.local.end_segment(Then::Pause { why, resumes_at, at }, at);
        burst.segments.end = self.local.moves.segments.len();
        self.local.moves.bursts.push(burst);
    }

    /// Ends the burst where the last instruction led.
    fn pause(&mut self, why: Pause) {
        self.complete_move();
        self.end_burst(why, self.pending.address);
    }

    /// Charges the time up to `time` to the instructions that have none yet.
    #[inline]
    fn spend(&mut self, time: u64) {
        let at = Moment { time, ..self.now };
        let elapsed = if self.spent.time == 0 { 0 } else { time - self.spent.time };
        self.local.watcher.spend(elapsed, at);
        self.spent = at;
    }

    fn on_context(&mut self, context: Context) {
        let stream = self.chunk.map_or(0, |chunk| chunk.stream);
        if Track::of(&context, stream) != Track::of(&self.context, stream) {
            let Pending { by, address, return_to, .. } = self.pending;
            match (self.context.in_guest, context.in_guest) {
                (false, true) => self.end_burst(Pause::VmEntry, 0),
                (true, false) if self.burst.is_none() => self.local.moves.blame_vm_exit(),
                (true, false) if matches!(by, Move::Syscall | Move::Interrupt) => {
                    self.end_burst(Pause::VmExit, return_to);
                }
                (true, false) => self.pause(Pause::VmExit),
                _ => self.pause(Pause::Switch),
            }
            self.expect(address);
        }
        self.context = context;
    }

    fn on_end(&mut self, cause: EndCause) {
        let is_fault = self.announced.take() == Some(Move::Fault);
        match (cause, self.pending.by) {
            (EndCause::Interrupt, _) if is_fault => self.pause(Pause::Fault),
            (EndCause::Interrupt, _) => self.pause(Pause::Interrupt),
            (EndCause::Instruction, Move::Syscall) => {
                self.end_burst(Pause::Syscall, self.pending.return_to);
            }
            (EndCause::Instruction, Move::Call) => {
                self.end_burst(Pause::Untraced, self.pending.return_to);
            }
            (EndCause::Instruction, Move::Return | Move::FarReturn) => {
                self.end_burst(Pause::Left, 0);
            }
            (EndCause::Instruction, _) => self.end_burst(Pause::Untraced, 0),
            _ => self.pause(Pause::Untraced),
        }
    }

    fn on_interrupt(&mut self, from: u64, to: u64) {
        self.complete_move();
        let by = self.announced.take().unwrap_or(Move::Interrupt);
        let time = self.now.time;
        self.pending = Pending { by, address: to, return_to: from, time, ..self.pending };
    }

    fn note(&mut self, event: &Event) {
        self.catch_up();
        self.local.watcher.event(event, self.now);
    }
}

impl<W: Watcher> Consumer for Matcher<'_, W> {
    type Output = Log<W::Work>;
    const TIMED: bool = true;

    fn begin_chunk(&mut self, chunk: &Chunk) {
        (self.chunk, self.now, self.spent) = (Some(*chunk), Moment::default(), Moment::default());
        (self.is_enabled, self.announced) = (false, None);
    }

    fn path(&mut self, path: Path<'_>) {
        self.paths(std::iter::once(path));
    }

    #[inline]
    fn paths<'p>(&mut self, paths: impl DoubleEndedIterator<Item = Path<'p>> + Clone) {
        let (Some(first), Some(last)) = (paths.clone().next(), paths.clone().next_back()) else {
            return;
        };
        self.plans.warm(paths.clone());
        let to = self.plans.get(first, &mut self.finder).0.first;
        self.arrive(to, first.start());
        let (mut by, mut from, mut return_to, mut at) = (Move::Direct, to.function, 0, self.now);
        for path in paths {
            let ((plan, steps), address) = (self.plans.get(path, &mut self.finder), path.start());
            if let Some(by) = by.between(from, plan.first) {
                let transfer = Transfer { by, to: plan.first, address, return_to, at };
                self.local.transfer(&mut self.finder, &transfer);
            }
            let absolute = |offset: i32| address.wrapping_add_signed(offset.into());
            for step in steps {
                let transfer = Transfer {
                    by: step.by,
                    to: step.to,
                    address: absolute(step.address),
                    return_to: absolute(step.return_to),
                    at: Moment { instructions: at.instructions + u64::from(step.after), ..at },
                };
                self.local.transfer(&mut self.finder, &transfer);
            }
            at.instructions += u64::from(path.instructions());
            (by, from, return_to) = (plan.exit, plan.last, absolute(plan.end));
        }
        self.now = at;
        self.pending =
            Pending { by, from: Some(from), address: last.next(), return_to, time: at.time };
    }

    #[inline]
    fn time(&mut self, now: Time) {
        if now.ns > self.now.time {
            self.now.time = now.ns;
            // With no instructions, those that took this time are still to come.
            if self.now.instructions > self.spent.instructions || self.spent.time == 0 {
                self.spend(now.ns);
            }
        }
    }

    fn event(&mut self, event: &Event, now: Time) {
        self.time(now);
        self.problems.record(event, self.chunk.map_or(0, |chunk| chunk.stream));
        match *event {
            Event::Context(context) => self.on_context(context),
            Event::Deselected => self.pause(Pause::Deselected),
            Event::Begin { ip, cause } => {
                self.pause(Pause::Untraced);
                self.expect(ip);
                self.is_enabled = cause == BeginCause::Enabled;
            }
            Event::Continue { ip } => self.expect(ip),
            Event::End { cause, .. } => self.on_end(cause),
            Event::Interrupt { from, to } => self.on_interrupt(from, to),
            Event::Fault => self.announced = Some(Move::Fault),
            Event::Transaction { change, .. } => {
                self.announced = (change == Transaction::Abort).then_some(Move::Indirect);
            }
            // A chunk may end here, so no time is carried past.
            Event::Sync { .. } => {
                self.spend(self.spent.time);
                self.spent.time = self.now.time;
            }
            Event::Gap { cause, .. } => {
                self.note(event);
                let is_long = matches!(
                    cause,
                    GapCause::LostData
                        | GapCause::BetweenSnapshots
                        | GapCause::SwitchedOff
                        | GapCause::ConflictingSnapshots
                );
                self.end_burst(if is_long { Pause::Gap } else { Pause::Stumble }, 0);
            }
            Event::Error(_) => {
                // Flow that fails at its first address has told nothing of the stack.
                if self.pending.from.is_none() {
                    self.pending.address = 0;
                }
                self.note(event);
                self.end_burst(Pause::Stumble, 0);
            }
            Event::Ptwrite { .. } | Event::Frequency { .. } | Event::Power { .. } => {
                self.note(event);
            }
            _ => {}
        }
    }

    fn end_chunk(&mut self) -> Self::Output {
        self.pause(Pause::None);
        Log {
            work: self.local.watcher.end_chunk(),
            moves: std::mem::take(&mut self.local.moves),
            problems: std::mem::take(&mut self.problems),
        }
    }

    fn release(&mut self, _code: Code<'_>) {
        self.plans = Plans::default();
    }
}
