//! Turns [`Options`] into the events and rings to ask the kernel for. It opens nothing.

mod aux_action;
mod breakpoint;
mod build;
mod cgroup;
mod checks;
mod coresight;
mod filter;
mod intel_pt;
mod modifiers;
mod pmu;
mod sampling;
mod sizes;
mod spec;
#[cfg(test)]
mod tests;
mod trace;
mod tracepoints;

use std::fs::File;
use std::sync::Arc;

use auxtrace_perf_data::{Attr, AttrFlags, TimeConv};

pub(crate) use self::breakpoint::execution_breakpoint;
pub(crate) use self::coresight::Units;
pub(crate) use self::filter::{file_symbols, suggestions};
pub(crate) use self::pmu::Pmu;
pub(crate) use self::sampling::{DUMMY, SOFTWARE, TRACEPOINT};
pub(crate) use self::sizes::default_ring_bytes;
pub(crate) use self::trace::Hardware;
use crate::doctor::Fault;
use crate::machine::Machine;
use crate::options::{CpuList, Options};

/// All that is needed to open a recording's events.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    /// In the order to open them. The trace event, if any, is first, and its descriptors map the
    /// AUX rings. At least one event writes to the forward ring.
    pub events: Vec<PlannedEvent>,
    pub scope: Scope,
    /// The folder of the control group to which trace and samples are limited.
    pub cgroup: Option<Arc<File>>,
    /// Whether trace and samples wait to be switched on.
    pub starts_off: bool,
    /// Whether each thread has its rings (`cpu` is -1), rather than each CPU.
    pub per_thread: bool,
    /// The bytes of each data ring, without its first page: a power of two.
    pub data_size: usize,
    pub aux: Option<AuxPlan>,
    /// The `TRACING_DATA` section, if there are tracepoints.
    pub tracing_data: Option<Vec<u8>>,
    /// What was chosen for the user, a line each.
    pub notes: Vec<String>,
}

/// Whose execution the events count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// The command. Its events enable themselves at `exec`; those of other scopes start disabled.
    Command,
    /// Every thread of `pids`, and `tids`.
    Tasks { pids: Vec<i32>, tids: Vec<i32> },
    /// Whatever runs (`pid` is -1).
    System,
}

/// An event, to be opened for each thread and CPU.
#[derive(Clone, Debug)]
pub(crate) struct PlannedEvent {
    pub name: String,
    /// Complete but for `size` and `aux_watermark`, which is [`AuxPlan::watermark`].
    pub attr: Attr,
    /// For `PERF_EVENT_IOC_SET_FILTER`.
    pub filter: Option<String>,
    /// The index of the earlier event that leads its group.
    pub leader: Option<usize>,
    pub ring: Direction,
    /// The CPUs to open it on while they are on line; `None` for all.
    pub cpus: Option<CpuList>,
}

impl PlannedEvent {
    fn new(name: &str, attr: Attr) -> Self {
        let (name, ring) = (name.to_owned(), Direction::Forward);
        Self { name, attr, filter: None, leader: None, ring, cpus: None }
    }

    fn restrict_to(&mut self, cpus: &CpuList) {
        self.cpus =
            Some(cpus.as_slice().iter().copied().filter(|&cpu| self.runs_on(cpu)).collect());
    }

    /// Whether it is opened for all of a CPU's threads, whatever the scope: any of them may change
    /// the kernel's code.
    pub fn watches_kernel(&self) -> bool {
        self.attr.flags.contains(AttrFlags::TEXT_POKE)
    }

    /// Whether it only describes processes, and so runs whatever the bounds.
    pub fn is_sideband(&self) -> bool {
        (self.attr.pmu_type, self.attr.config) == (SOFTWARE, DUMMY)
    }

    /// Whether bounds switch it off and on. The members of a group follow their leader.
    pub fn is_switched(&self) -> bool {
        self.leader.is_none() && !self.is_sideband()
    }

    pub fn is_tracepoint(&self) -> bool {
        self.attr.pmu_type == TRACEPOINT
    }

    pub fn runs_on(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }
}

/// Which of a CPU's or thread's two data rings an event writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// Drained all the time.
    Forward,
    /// Overwritten, and read for snapshots. The event has `write_backward`.
    Backward,
}

/// The AUX rings.
#[derive(Clone, Debug)]
pub(crate) struct AuxPlan {
    /// The bytes of each: a power of two.
    pub size: usize,
    pub mode: AuxMode,
    pub head: Head,
    /// The most that a snapshot takes from each.
    pub snapshot_size: usize,
    info: trace::Info,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AuxMode {
    /// Mapped writable, and drained all the time.
    Full,
    /// Mapped read-only, and read for snapshots.
    Snapshot,
    /// Mapped read-only and never read: the kernel copies from it into samples.
    Sampled,
}

/// What `aux_head` means in a ring that is overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Head {
    /// An offset within the ring, as with Intel PT.
    Offset,
    /// A count of all bytes ever written, as with CoreSight.
    Monotonic,
}

impl AuxPlan {
    /// The trace event's `aux_watermark` for rings of `size` bytes.
    pub fn watermark(&self, size: usize) -> u32 {
        if self.mode == AuxMode::Full { u32::try_from(size / 4).unwrap_or(1 << 31) } else { 0 }
    }

    /// The encoded `AUXTRACE_INFO` record, given the clock in a ring's first page.
    pub fn info_record(&self, clock: TimeConv) -> Vec<u8> {
        self.info.encode(clock)
    }
}

impl Plan {
    /// The address filter to set again so that AUX heads move, where that changes nothing else.
    pub fn restarting_filter(&self) -> Option<&str> {
        let (aux, trace) = (self.aux.as_ref()?, &self.events[0]);
        let filter = trace.filter.as_deref().unwrap_or("");
        let is_harmless = aux.mode == AuxMode::Full
            // A sink that Arm's CPUs share gives nothing up while any of them traces.
            && matches!(aux.info, trace::Info::IntelPt { .. })
            && !trace.attr.flags.contains(AttrFlags::USE_CLOCKID)
            // The kernel would look the file up again, and its path may lead to another by now.
            && !filter.contains('@')
            // A restart would resume tracing that this filter has stopped.
            && !filter.contains("stop");
        is_harmless.then_some(filter)
    }

    /// Checks `options` against this machine.
    pub fn new(options: &Options) -> Result<Self, Fault> {
        build::plan(options, &Machine::host())
    }

    /// Whether the trace includes the host's kernel.
    pub fn traces_kernel(&self) -> bool {
        let excludes = |flag| self.events[0].attr.flags.contains(flag);
        self.aux.is_some()
            && !excludes(AttrFlags::EXCLUDE_KERNEL)
            && !excludes(AttrFlags::EXCLUDE_HOST)
    }
}

/// Checks `options` against the machine whose `sys` and `proc` are under `root`.
pub fn check_on(root: &std::path::Path, options: &Options) -> Result<(), Fault> {
    build::plan(options, &Machine::at(root)).map(drop)
}

/// What each step of planning reads, and the notes that it adds to.
struct Context<'a> {
    options: &'a Options,
    machine: &'a Machine,
    scope: Scope,
    notes: Vec<String>,
}

impl Context<'_> {
    fn aux_mode(&self) -> AuxMode {
        let options = self.options;
        if options.aux_sample.is_some() {
            AuxMode::Sampled
        } else if options.history.is_none() && (options.snapshot.is_some() || options.overwrite) {
            AuxMode::Snapshot
        } else {
            AuxMode::Full
        }
    }
}
