//! Turns the kernel's error numbers into causes.

use std::io;

use auxtrace_perf_data::AttrFlags;

use super::{Fault, faults};
use crate::machine::Machine;
use crate::plan::PlannedEvent;

/// What the kernel was asked to do for an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// `perf_event_open`, with its `pid` argument.
    Open {
        pid: i32,
    },
    /// `perf_event_open`, which succeeds without the `aux-action`.
    AuxAction,
    /// `perf_event_open`, which succeeds without the control group.
    Cgroup,
    SetFilter,
    MapData,
    MapAux,
}

/// Why the kernel refused a step, in the words of `doctor`.
pub(crate) fn explain(step: Step, error: &io::Error, event: &PlannedEvent) -> Fault {
    if let (Step::SetFilter, Some(filter), true) = (step, &event.filter, event.is_tracepoint()) {
        let problem = format!("{} cannot have the filter `{filter}`: {error}", event.name);
        return Fault::new(
            problem,
            "compare the fields in its tracefs `format` file, as in 'pid == 1'",
        );
    }
    let action = match step {
        Step::Open { .. } => "open",
        Step::AuxAction => "pause or resume the trace with",
        Step::Cgroup => "follow the cgroup with",
        Step::SetFilter => "set the address filter of",
        Step::MapData | Step::MapAux => "map a ring for",
    };
    let has_kernel = !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
    let Fault { problem, fix } = cause(&Machine::host(), step, error, has_kernel);
    Fault::new(format!("cannot {action} {}: {problem}", event.name), fix)
}

/// `has_kernel` is whether the event covers the kernel.
pub(super) fn cause(machine: &Machine, step: Step, error: &io::Error, has_kernel: bool) -> Fault {
    let errno = error.raw_os_error().unwrap_or(0);
    let known = match (step, errno) {
        (Step::Open { pid }, libc::EACCES | libc::EPERM) => Some(denied(machine, pid, has_kernel)),
        (Step::Open { pid }, libc::ESRCH) => Some(faults::no_such_task(pid)),
        (Step::MapData | Step::MapAux, libc::EPERM) => {
            machine.lockable().map(faults::little_lockable_memory)
        }
        _ => None,
    };
    known.unwrap_or_else(|| other(step, errno, error))
}

fn denied(machine: &Machine, pid: i32, has_kernel: bool) -> Fault {
    let owner = |process: &str| machine.root.value(&format!("proc/{process}/status"), "Uid");
    let is_foreign =
        pid > 0 && !machine.is_privileged() && owner(&pid.to_string()) != owner("self");
    let foreign = || {
        Fault::new(format!("thread {pid} belongs to another user"), "run as that user, or as root")
    };
    (faults::system_wide_forbidden(machine).filter(|_| pid == -1))
        .or_else(|| faults::kernel_forbidden(machine).filter(|_| has_kernel))
        .or_else(|| is_foreign.then(foreign))
        .unwrap_or_else(|| faults::all_forbidden(machine))
}

fn other(step: Step, errno: i32, error: &io::Error) -> Fault {
    let fix = match (step, errno) {
        (_, libc::EBUSY) => {
            "trace hardware serves one recording at a time: end the other, or the hypervisor \
             that holds it"
        }
        (_, libc::EMFILE | libc::ENFILE) => "raise `ulimit -n`, or record fewer threads or CPUs",
        (_, libc::ENOSYS) => "use a kernel built with CONFIG_PERF_EVENTS, outside any emulator",
        (Step::Open { .. }, libc::ENOSPC) => {
            "no hardware breakpoint is free: use fewer mem: events, or detach any debugger"
        }
        (Step::Open { .. }, libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP) => {
            "this machine cannot sample that event, or not so precisely: use -e cpu-clock"
        }
        (Step::Open { .. }, _) => {
            "the kernel or the PMU lacks something that was asked for: leave out terms, \
             modifiers or --aux-sample"
        }
        (Step::AuxAction, _) => {
            "this kernel or its trace driver lacks aux-action, which came with Linux 6.13: leave \
             it out, and use --filter or --control"
        }
        (Step::Cgroup, _) => {
            "the group lacks the perf_event controller: enable any controller in the root's \
             cgroup.subtree_control, on a kernel with CONFIG_CGROUP_PERF"
        }
        (Step::SetFilter, _) => "give addresses that lie in the kernel or in the named file",
        (Step::MapAux, _) => "ask for less with -m; with cs_etm, name a @SINK that the CPU reaches",
        (Step::MapData, _) => "ask for less with -m",
    };
    Fault::new(error.to_string(), fix)
}
