//! The events of one CPU or thread, which share its rings.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use auxtrace_perf_data::{Attr, AuxFlags, ReadFormat};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::open::is;
use super::rings::{Aux, Rings};
use crate::doctor::{Fault, Step, explain};
use crate::plan::{Direction, Plan};
use crate::sys::EventFd;

/// IDs of our own start here. The kernel counts its own from 1.
const FIRST_RESERVED_ID: u64 = 1 << 62;

/// What the kernel would not do for one of the plan's events.
#[derive(Debug)]
pub struct Refusal {
    pub step: Step,
    pub event: usize,
    pub error: io::Error,
}

impl Refusal {
    pub fn of(step: Step, event: usize) -> impl Fn(io::Error) -> Self {
        move |error| Self { step, event, error }
    }

    pub fn explain(&self, plan: &Plan) -> Fault {
        explain(self.step, &self.error, &plan.events[self.event])
    }
}

/// One of the plan's events, opened for one thread or for all.
pub struct Opened {
    /// Its place in the plan.
    pub index: usize,
    pub tid: i32,
    pub id: u64,
    pub fd: Arc<EventFd>,
    pub ring: Direction,
    pub is_trace: bool,
    /// Whether its thread is gone, with all that inherited from it.
    has_exited: bool,
}

/// An ID in the file's header. It stands for the event even after that is opened again.
#[derive(Clone, Copy)]
pub struct Declared {
    pub index: usize,
    pub tid: i32,
    pub id: u64,
}

pub struct Station {
    pub index: u32,
    pub cpu: i32,
    pub tid: i32,
    /// Which of its CPU's times on line the recording began in.
    pub first_boot: Option<u64>,
    pub events: Vec<Opened>,
    pub declared: Vec<Declared>,
    /// Mapped when the CPU is first on line, and then kept, so that its trace is one stream.
    pub rings: Option<Rings>,
    /// Records that the forward ring dropped, less those that LOST records have told of.
    pub untold_losses: i64,
    /// Whether the user wants no trace or samples for now.
    pub is_off: bool,
}

impl Station {
    pub fn new(index: usize, cpu: i32, tid: i32, plan: &Plan) -> Self {
        Self {
            index: index as u32,
            cpu,
            tid,
            first_boot: None,
            events: Vec::new(),
            declared: Vec::new(),
            rings: None,
            untold_losses: 0,
            is_off: plan.starts_off,
        }
    }

    /// Opens the events, disabled, for each of `tids` that still exists; with none, for all threads.
    pub fn open(&mut self, plan: &Plan, tids: &[i32]) -> Result<(), Refusal> {
        let watches_kernel = |index: usize| plan.events[index].watches_kernel();
        for &tid in if tids.is_empty() { &[-1] } else { tids } {
            let first = self.events.len();
            let mut own = self.planned(plan).filter(|&at| tid == -1 || !watches_kernel(at));
            match own.try_for_each(|index| self.open_one(plan, index, tid, first)) {
                Err(refusal) if is(&refusal.error, Errno::ESRCH) => self.events.truncate(first),
                result => result?,
            }
        }
        if !tids.is_empty()
            && !self.events.is_empty()
            && let Some(index) = self.planned(plan).find(|&at| watches_kernel(at))
        {
            match self.open_one(plan, index, -1, 0) {
                // The CPU is off line.
                Err(refusal) if is(&refusal.error, Errno::ENODEV) => {}
                result => result?,
            }
        }
        if self.declared.is_empty() {
            let declare = |it: &Opened| Declared { index: it.index, tid: it.tid, id: it.id };
            self.declared = self.events.iter().map(declare).collect();
        }
        Ok(())
    }

    /// Declares IDs for events that cannot be opened until the CPU is on line.
    pub fn reserve_ids(&mut self, plan: &Plan) {
        let first = FIRST_RESERVED_ID + u64::from(self.index) * plan.events.len() as u64;
        let reserve = |index| Declared { index, tid: -1, id: first + index as u64 };
        self.declared = self.planned(plan).map(reserve).collect();
    }

    /// Points every event at the rings, mapping them if this is the first time.
    pub fn attach(&mut self, plan: &Plan) -> Result<(), Refusal> {
        if self.rings.is_none() {
            self.rings = Rings::map(plan, &self.events)?;
        }
        let Some(rings) = &self.rings else { return Ok(()) };
        for event in &self.events {
            if let Some(owner) = rings.owner(event.ring).filter(|it| !Arc::ptr_eq(it, &event.fd)) {
                let step = Step::Open { pid: event.tid };
                event.fd.set_output(owner).map_err(Refusal::of(step, event.index))?;
            }
        }
        Ok(())
    }

    pub fn aux(&mut self) -> Option<&mut Aux> {
        self.rings.as_mut()?.aux.as_mut()
    }

    pub fn set_tracing(&self, enabled: bool) -> io::Result<()> {
        let enabled = enabled && !self.is_off;
        let mut traces = self.events.iter().filter(|event| event.is_trace && !event.has_exited);
        traces.try_for_each(|event| if enabled { event.fd.enable() } else { event.fd.disable() })
    }

    /// Restarts tracing that a full ring stopped. The kernel disables the event at some later
    /// moment and ignores ENABLE until then, so DISABLE comes first.
    pub fn revive(&mut self) -> io::Result<()> {
        let Some(Aux::Drained(_, ledger)) = self.aux() else { return Ok(()) };
        if !ledger.take_revival() {
            return Ok(());
        }
        self.set_tracing(false)?;
        self.note_interruption(AuxFlags::PARTIAL | AuxFlags::SHED);
        self.set_tracing(true)
    }

    /// Has a gap marked where the trace ends now.
    pub fn note_interruption(&mut self, flags: AuxFlags) {
        if let Some(Aux::Drained(ring, ledger)) = self.aux() {
            ledger.interrupt(ring.head(), flags);
        }
    }

    /// Enables tracing that has gone quiet, since the kernel can disable it without a record.
    pub fn nudge(&mut self) -> io::Result<()> {
        let Some(Aux::Drained(_, ledger)) = self.aux() else { return Ok(()) };
        if ledger.tick() { self.set_tracing(true) } else { Ok(()) }
    }

    /// Closes the events. The rings stay, with what they hold.
    pub fn retire(&mut self) {
        let forward = self.events.drain(..).filter(|event| event.ring == Direction::Forward);
        self.untold_losses += forward.filter_map(|event| event.fd.lost()).sum::<u64>() as i64;
    }

    pub fn probe(&mut self) {
        if let Some(Aux::Overwritten(flight)) = self.aux() {
            flight.probe();
        }
    }

    /// Whether any of the traced threads is left.
    pub fn is_alive(&self) -> bool {
        self.living().any(|event| event.tid != -1)
    }

    /// Any one event of a ring tells of new data. Exits are learnt one event at a time.
    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        let event = self.living().find(|event| event.ring == Direction::Forward);
        event.or(self.living().next()).map(|it| PollFd::new(it.fd.as_fd(), PollFlags::POLLIN))
    }

    pub fn note_exits(&mut self) -> io::Result<()> {
        if self.rings.is_none() {
            return Ok(());
        }
        let events = self.events.iter();
        let mut fds: Vec<_> =
            events.map(|it| PollFd::new(it.fd.as_fd(), PollFlags::empty())).collect();
        match poll(&mut fds, PollTimeout::ZERO) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        let exits: Vec<_> = fds.iter().map(has_hung_up).collect();
        self.events.iter_mut().zip(exits).for_each(|(event, exited)| event.has_exited |= exited);
        Ok(())
    }

    fn living(&self) -> impl Iterator<Item = &Opened> {
        self.events.iter().filter(|event| self.rings.is_some() && !event.has_exited)
    }

    fn planned<'a>(&self, plan: &'a Plan) -> impl Iterator<Item = usize> + use<'a> {
        let cpu = u32::try_from(self.cpu).ok();
        (0..plan.events.len()).filter(move |&at| cpu.is_none_or(|cpu| plan.events[at].runs_on(cpu)))
    }

    /// The thread's other events are those from `first` on.
    fn open_one(
        &mut self,
        plan: &Plan,
        index: usize,
        tid: i32,
        first: usize,
    ) -> Result<(), Refusal> {
        let planned = &plan.events[index];
        let leader = self.events[first..].iter().find(|it| Some(it.index) == planned.leader);
        let refused = Refusal::of(Step::Open { pid: tid }, index);
        let open_with = |read_format, aux_action, cgroup| {
            let attr = Attr { read_format, aux_action, ..planned.attr };
            let leader = leader.map(|it| &*it.fd);
            match cgroup {
                Some(cgroup) => EventFd::open_in_cgroup(&attr, cgroup, self.cpu, leader),
                None => EventFd::open(&attr, tid, self.cpu, leader),
            }
        };
        let cgroup = plan.cgroup.as_deref().filter(|_| !planned.is_sideband());
        let open = |read_format| open_with(read_format, planned.attr.aux_action, cgroup);
        let blame = |error| {
            let opens_in = |cgroup| open_with(ReadFormat(0), 0, cgroup).is_ok();
            if planned.attr.aux_action != 0 && opens_in(cgroup) {
                Refusal::of(Step::AuxAction, index)(error)
            } else if cgroup.is_some() && opens_in(None) {
                Refusal::of(Step::Cgroup, index)(error)
            } else {
                refused(error)
            }
        };
        // Linux counts an event's lost records since 6.0.
        let fd = open(ReadFormat::LOST).or_else(|_| open(ReadFormat(0))).map_err(blame)?;
        if let Some(filter) = &planned.filter {
            fd.set_filter(filter.as_str()).map_err(Refusal::of(Step::SetFilter, index))?;
        }
        self.events.push(Opened {
            index,
            tid,
            id: fd.id().map_err(&refused)?,
            fd: Arc::new(fd),
            ring: planned.ring,
            is_trace: index == 0 && plan.aux.is_some(),
            has_exited: false,
        });
        Ok(())
    }
}

pub fn has_hung_up(fd: &PollFd<'_>) -> bool {
    fd.revents().is_some_and(|events| events.intersects(PollFlags::POLLHUP | PollFlags::POLLERR))
}
