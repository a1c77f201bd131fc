//! Everything about a machine that bears on recording.

use std::io;

use auxtrace_perf_data::{Attr, AttrFlags};

use super::explain::{Step, cause};
use super::{Fault, faults};
use crate::machine::Machine;
use crate::plan::{DUMMY, Hardware, Pmu, SOFTWARE, Units, default_ring_bytes};
use crate::sys::EventFd;

/// What a machine can record, for the user who asks.
///
/// ```
/// let diagnosis = auxtrace_capture::Diagnosis::of_this_machine();
/// for fault in &diagnosis.faults {
///     println!("{}: {}", fault.problem, fault.fix);
/// }
/// assert!(diagnosis.tracer.is_some() || !diagnosis.can_trace());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Diagnosis {
    /// The names of all PMUs.
    pub pmus: Vec<String>,
    /// The PMU that traces.
    pub tracer: Option<Tracer>,
    /// `kernel.perf_event_paranoid`; `None` if the kernel has no perf events.
    pub paranoid: Option<i32>,
    /// Whether this process has a capability that lifts that setting.
    pub is_privileged: bool,
    /// How many bytes of rings may be mapped; `None` if there is no limit.
    pub lockable_bytes: Option<u64>,
    /// Whether the machine is a virtual one.
    pub is_virtual: bool,
    /// Whether its processor is AMD's.
    pub is_amd: bool,
    /// Whether it can trace its KVM guests.
    pub can_trace_guests: bool,
    /// What keeps it from tracing at all.
    pub faults: Vec<Fault>,
    /// What rules out only some recordings.
    pub limits: Vec<Fault>,
}

/// A PMU that traces.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tracer {
    /// `intel_pt` or `cs_etm`.
    pub name: String,
    /// What may go between the slashes of its events.
    pub terms: Vec<String>,
    /// For Intel PT, the files of `caps/`, in hexadecimal. For CoreSight, each optional term with
    /// the CPUs that support it.
    pub capabilities: Vec<(String, String)>,
    /// CoreSight's sinks.
    pub sinks: Vec<String>,
    /// How many address filters it takes.
    pub address_filters: usize,
}

impl Diagnosis {
    /// Reads `/sys` and `/proc`, and tries to open an event that counts nothing.
    pub fn of_this_machine() -> Self {
        let flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        let attr = Attr { pmu_type: SOFTWARE, config: DUMMY, flags, ..Attr::default() };
        let opened = EventFd::open(&attr, 0, -1, None);
        Self::of(&Machine::host(), opened.err().as_ref())
    }

    /// `refusal` is the kernel's answer to the most harmless event.
    pub(crate) fn of(machine: &Machine, refusal: Option<&io::Error>) -> Self {
        let refused = || Some(cause(machine, Step::Open { pid: 0 }, refusal?, false));
        let mut faults = Vec::from_iter(faults::no_perf_events(machine).or_else(refused));
        let mut guest_faults = Vec::from_iter(faults::kernel_forbidden(machine));
        let found = Hardware::find(machine);
        match &found {
            Ok((Hardware::IntelPt, pmu)) => {
                guest_faults.extend(faults::guests_hidden(machine, pmu));
            }
            Ok((Hardware::CoreSight, pmu)) => {
                faults.extend(faults::coresight_incomplete(pmu));
                guest_faults.push(faults::coresight_guests());
            }
            Err(fault) => faults.push(fault.clone()),
        }
        guest_faults.extend(faults::no_kvm(machine).filter(|_| found.is_ok()));
        let can_trace_guests = faults.is_empty() && guest_faults.is_empty();

        let lockable_bytes = machine.lockable();
        let too_little = lockable_bytes.filter(|&bytes| bytes < default_ring_bytes(machine));
        let mut limits = Vec::from_iter(too_little.map(faults::little_lockable_memory));
        limits.extend(faults::system_wide_forbidden(machine));
        limits.extend(guest_faults);
        Self {
            pmus: Pmu::names(machine),
            tracer: found.ok().map(|(hardware, pmu)| Tracer::of(hardware, &pmu)),
            paranoid: machine.paranoid(),
            is_privileged: machine.is_privileged(),
            lockable_bytes,
            is_virtual: machine.is_virtual(),
            is_amd: machine.is_amd(),
            can_trace_guests,
            faults,
            limits,
        }
    }

    /// Whether this user can trace a program of their own.
    pub fn can_trace(&self) -> bool {
        self.faults.is_empty()
    }
}

impl Tracer {
    fn of(hardware: Hardware, pmu: &Pmu) -> Self {
        let capabilities = match hardware {
            Hardware::IntelPt => (pmu.folder.names("caps").into_iter())
                .map(|name| (name.clone(), format!("{:#x}", pmu.capability(&name))))
                .collect(),
            Hardware::CoreSight => (Units::read(pmu, None).support())
                .filter(|(_, cpus)| !cpus.as_slice().is_empty())
                .map(|(term, cpus)| (term.to_owned(), cpus.to_string()))
                .collect(),
        };
        Self {
            name: pmu.name.clone(),
            terms: pmu.terms(),
            capabilities,
            sinks: pmu.folder.names("sinks"),
            address_filters: pmu.address_filters(),
        }
    }
}
