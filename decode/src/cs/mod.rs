//! Arm CoreSight: from packets to flow.
//!
//! Each protocol's packets become [elements](element), and one [`Flow`] follows those on the engine
//! that Intel PT uses. Its methods are grouped by subject: `waypoints` (atoms and addresses),
//! `exceptions` (and whatever else moves control without an atom), and `state` (context, time and loss).

mod armv7;
mod element;
mod etm3;
mod etm4;
mod exceptions;
mod handover;
mod ptm;
mod read;
mod speculation;
mod state;
mod unit;
mod waypoints;

pub(crate) use self::handover::{find_sync, time_at_end, time_at_sync};
pub(crate) use self::unit::{Protocol, ThreadIds, Unit};

use self::element::{Address, CoreState, Element, Sink};
use self::handover::{Handover, REACH};
use self::waypoints::Queue;
use crate::engine::plan::Task;
use crate::engine::{Engine, Waypoint};
use crate::flow::{BeginCause, ErrorCause, Event, GapCause};
use crate::stream::Run;

/// A transfer of control whose target is still to come.
#[derive(Clone, Copy)]
enum Transfer {
    /// An indirect branch that was taken.
    Branch(Waypoint),
    /// An instruction that raised an exception, such as a system call.
    Trap(Waypoint),
    Interrupt {
        is_fault: bool,
    },
}

/// What the trace has said about time, and consumers have not yet been told.
#[derive(Clone, Copy, Default)]
struct Tick {
    timestamp: Option<u64>,
    cycles: Option<u64>,
}

/// Atoms that are gathered to be followed together.
#[derive(Clone, Copy, Default)]
struct Batch {
    /// The newest is bit 0.
    bits: u64,
    count: u32,
    position: usize,
}

struct Flow<'a, 'e> {
    engine: &'a mut Engine<'e>,
    unit: &'a Unit,
    run: &'a Run,
    task: &'a Task,
    /// The position, in the chunk, of the packet in hand.
    position: usize,
    queue: Queue,
    /// The atoms since the queue's last.
    batch: Batch,
    transfer: Option<Transfer>,
    /// `None` until the trace says.
    state: Option<CoreState>,
    /// A state that takes effect once `transfer` is complete.
    next_state: Option<CoreState>,
    /// It waits for a branch in `transfer`, which ran before it.
    tick: Option<Tick>,
    is_thumb: bool,
    /// An address at which to begin, once its state is sure to be known.
    start: Option<Address>,
    begin_cause: BeginCause,
    /// The last error, which is not repeated for each address until flow is found again.
    last_error: Option<ErrorCause>,
    handover: Handover,
    is_done: bool,
}

/// Decodes one chunk.
pub(crate) fn decode(engine: &mut Engine<'_>, task: &Task, unit: &Unit) {
    let run = &engine.settings.trace.streams()[task.chunk.stream].runs[task.run];
    engine.locator.set_rules(unit.rules());
    let mut flow = Flow {
        engine,
        unit,
        run,
        task,
        position: 0,
        queue: Queue::default(),
        batch: Batch::default(),
        transfer: None,
        state: None,
        next_state: None,
        tick: None,
        is_thumb: false,
        start: None,
        begin_cause: BeginCause::Synchronised,
        last_error: None,
        handover: Handover::default(),
        is_done: false,
    };
    flow.follow_sideband();
    if task.first {
        flow.engine.open();
    }
    let ends_run = task.range.end == run.len();
    let bytes = run.read(task.range.start..task.range.end + REACH);
    read::elements(unit, &bytes, task.range.end + REACH >= run.len(), &mut flow);
    flow.follow_queue();
    flow.engine.open();
    if ends_run {
        flow.follow_gathered(None);
        flow.position = task.range.len();
        match run.gap_after {
            Some(cause) => flow.report_gap(cause),
            None => flow.stop(),
        }
    }
}

impl Sink for Flow<'_, '_> {
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "the kind of element is then known at each call")]
    fn take(&mut self, position: usize, element: Element) {
        if self.is_done {
            return;
        }
        match element {
            Element::Atoms(atoms) => self.gather(position, atoms),
            Element::Address(to) => self.lead_to(position, to),
            Element::Cycles(_) if !self.engine.tells_time => {}
            _ => self.take_rare(position, element),
        }
        if let Some(sync) = self.handover.after(position, &element) {
            self.hand_over(sync);
        }
    }

    #[inline]
    fn is_done(&self) -> bool {
        self.is_done
    }
}

impl Flow<'_, '_> {
    #[inline(never)]
    fn take_rare(&mut self, position: usize, element: Element) {
        self.follow_gathered(None);
        self.position = position;
        match element {
            Element::Atoms(_) | Element::Address(_) => {}
            Element::Mispredicted { is_executed } => self.on_mispredicted(is_executed),
            Element::Instructions(atoms) => self.on_instructions(atoms),
            Element::ForeignCode => self.fail(ErrorCause::UnsupportedCode),
            Element::State(state) => self.on_state(state),
            Element::Sync { in_transaction } => self.set_transaction(in_transaction),
            Element::TraceOn | Element::Discard => self.stop(),
            Element::Exception { at, is_target, is_fault } => {
                self.on_exception(at, is_target, is_fault);
            }
            Element::RanThrough(last) => self.on_ran_through(last),
            Element::SourceAddress(at) => self.on_source_address(at),
            Element::Untraced { count, to } => self.on_untraced(count, to),
            Element::Transaction(change) => self.on_transaction(change),
            Element::Timestamp(time) => self.on_timestamp(time),
            Element::Cycles(cycles) => self.on_cycles(cycles),
            Element::Overflow => self.report_gap(GapCause::Overflow),
            Element::Bad => {
                self.last_error = None;
                self.fail(ErrorCause::BadPacket);
                self.state = None;
            }
        }
    }

    /// Flow can be taken up from here, by the `Sync` at `sync`.
    #[cold]
    fn hand_over(&mut self, sync: usize) {
        self.begin_at_start();
        self.engine.stack.clear();
        self.engine.limit_caches();
        self.last_error = None;
        let offset = self.run.offset_at(self.task.range.start + sync);
        self.engine.report(&Event::Sync { offset, ip: self.engine.position() });
        self.engine.open();
        self.is_done = sync >= self.task.range.len();
    }

    /// The offset in the stream of the packet in hand.
    fn offset(&self) -> u64 {
        self.run.offset_at(self.task.range.start + self.position)
    }
}
