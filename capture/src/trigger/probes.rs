//! The events that watch a function, and the ring that they share on each CPU.

use std::io;
use std::path::PathBuf;

use auxtrace_perf_data::{Attr, AttrFlags, RecordType, SampleType};
use nix::errno::Errno;
use rustc_hash::FxHashMap;

use super::uprobes::Uprobe;
use crate::doctor::Fault;
use crate::entry::field;
use crate::kernel::open::{for_all_threads, is, threads};
use crate::machine::Machine;
use crate::options::Options;
use crate::plan::{Plan, Scope, TRACEPOINT, execution_breakpoint};
use crate::ring::{self, Records};
use crate::sys::{EventFd, Mapping, raise_file_limit};

const IS_X86: bool = cfg!(target_arch = "x86_64");
/// The stack pointer, in perf's numbering of registers.
const STACK_POINTER: u64 = if IS_X86 { 1 << 7 } else { 1 << 31 };
/// A ring takes 56 bytes for each sample. The small one fits in what any user may lock.
const LARGE_RING: usize = 1 << 20;
const SMALL_RING: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Entry,
    /// An instruction that leaves the function.
    Exit,
    /// The kernel's return probe, which is named by the function's entry.
    Returned,
}

/// A place to probe.
pub struct Site {
    pub trigger: usize,
    pub role: Role,
    /// Whether passing it can fire the trigger.
    pub wakes: bool,
    pub path: PathBuf,
    pub offset: u64,
    pub address: Option<u64>,
}

/// A thread has passed a site.
#[derive(Clone, Copy, Debug)]
pub struct Passage {
    pub trigger: usize,
    pub is_entry: bool,
    pub time: u64,
    pub pid: i32,
    pub tid: i32,
    pub cpu: u32,
    /// The same at a call's entry and its exit.
    pub stack: u64,
}

pub struct Probes {
    sites: Vec<Site>,
    opened: Opened,
    /// Dropped after the events.
    _uprobes: Vec<Uprobe>,
    enables_on_exec: bool,
}

#[derive(Default)]
struct Opened {
    /// Each with its tail.
    rings: Vec<(Mapping, u64)>,
    events: Vec<EventFd>,
    site_by_id: FxHashMap<u64, usize>,
}

impl Probes {
    /// Uses uprobes, or else breakpoints if the addresses are known.
    pub fn open(
        sites: Vec<Site>,
        options: &Options,
        plan: &Plan,
        command: Option<i32>,
        notes: &mut Vec<String>,
    ) -> Result<Self, Fault> {
        let has_address = |site: &Site| site.address.is_some() && site.role != Role::Returned;
        let uprobes = match Uprobe::define_all(&sites) {
            Ok(uprobes) => uprobes,
            Err(fault) if sites.iter().all(has_address) => {
                notes.push(format!("triggers use hardware breakpoints: {}", fault.problem));
                Vec::new()
            }
            Err(fault) if plan.scope == Scope::Command => {
                let fix = format!("{}, or attach with -p, which can use breakpoints", fault.fix);
                return Err(Fault::new(fault.problem, fix));
            }
            Err(fault) => return Err(fault),
        };
        let enables_on_exec = plan.scope == Scope::Command;
        let inherits =
            plan.scope != Scope::System && !options.target.no_inherit && !plan.per_thread;
        let mut flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        for (flag, is_set) in [
            (AttrFlags::INHERIT, inherits),
            (AttrFlags::ENABLE_ON_EXEC, enables_on_exec),
            // In another program the address means something else.
            (AttrFlags::REMOVE_ON_EXEC, uprobes.is_empty()),
        ] {
            flags.0 |= if is_set { flag.0 } else { 0 };
        }
        let events = sites.iter().enumerate().map(|(at, it)| event(it, uprobes.get(at), flags));
        let events: Vec<_> = events.collect();
        let mut cpus = Machine::host().online_cpus().as_slice().to_vec();
        cpus.retain(|&cpu| options.target.cpus.as_ref().is_none_or(|it| it.contains(cpu)));
        raise_file_limit();
        let size = if uprobes.is_empty() { SMALL_RING } else { LARGE_RING };
        let open = |tids: &[i32]| {
            let opened =
                Opened::new(&events, if tids.is_empty() { &[-1] } else { tids }, &cpus, size);
            opened.map_err(|error| explain(&error, uprobes.is_empty(), events.len()))
        };
        let (_, opened) = for_all_threads(inherits, || threads(&plan.scope, command), open, notes)?;
        Ok(Self { sites, opened, _uprobes: uprobes, enables_on_exec })
    }

    /// Exits come first, so that no call is seen to begin whose end is not.
    pub fn enable(&self) -> io::Result<()> {
        let mut waiting = self.opened.events.iter().rev().filter(|_| !self.enables_on_exec);
        waiting.try_for_each(EventFd::enable)
    }

    /// Every event, since each hangs up with its thread. They wake when their ring does.
    pub fn events(&self) -> &[EventFd] {
        &self.opened.events
    }

    /// Takes what is new in each ring. Gives how many passages the rings had no room for.
    pub fn drain(&mut self, passages: &mut Vec<Passage>) -> u64 {
        let mut lost = 0;
        for (mapping, tail) in &mut self.opened.rings {
            let head = mapping.head();
            for record in Records::new(mapping.span(*tail, head.wrapping_sub(*tail) as usize)) {
                let [id, thread, time, cpu, _, stack] =
                    [8, 16, 24, 32, 40, 48].map(|at| field(record, at));
                match (ring::kind(record), self.opened.site_by_id.get(&id)) {
                    (RecordType::SAMPLE, Some(&index)) => {
                        let Site { trigger, role, .. } = self.sites[index];
                        let popped = if IS_X86 && role == Role::Returned { 8 } else { 0 };
                        passages.push(Passage {
                            trigger,
                            is_entry: role == Role::Entry,
                            time,
                            pid: thread as i32,
                            tid: (thread >> 32) as i32,
                            cpu: cpu as u32,
                            stack: stack.wrapping_sub(popped),
                        });
                    }
                    (RecordType::LOST, _) => lost += field(record, 16),
                    _ => {}
                }
            }
            *tail = head;
            mapping.release(head);
        }
        lost
    }
}

impl Opened {
    fn new(events: &[Attr], tids: &[i32], cpus: &[u32], size: usize) -> io::Result<Self> {
        let mut opened = Self::default();
        for &cpu in cpus {
            let owner = opened.events.len();
            for (&tid, (index, event)) in
                tids.iter().flat_map(|tid| events.iter().enumerate().map(move |it| (tid, it)))
            {
                let fd = match EventFd::open(event, tid, cpu as i32, None) {
                    Err(error) if is(&error, Errno::ESRCH) => continue,
                    result => result?,
                };
                match opened.events.get(owner) {
                    Some(owner) => fd.set_output(owner)?,
                    None => opened.rings.push((Mapping::data(&fd, size, true)?, 0)),
                }
                opened.site_by_id.insert(fd.id()?, index);
                opened.events.push(fd);
            }
        }
        Ok(opened)
    }
}

fn event(site: &Site, uprobe: Option<&Uprobe>, flags: AttrFlags) -> Attr {
    let mut attr = match uprobe {
        Some(uprobe) => Attr { pmu_type: TRACEPOINT, config: uprobe.id, ..Attr::default() },
        None => execution_breakpoint(site.address.unwrap_or(0)),
    };
    (attr.flags, attr.sample_period, attr.wakeup) = (flags, 1, site.wakes.into());
    attr.sample_type = SampleType::IDENTIFIER
        | SampleType::TID
        | SampleType::TIME
        | SampleType::CPU
        | SampleType::REGS_USER;
    attr.sample_regs_user = STACK_POINTER;
    attr
}

fn explain(error: &io::Error, are_breakpoints: bool, count: usize) -> Fault {
    let kind = if are_breakpoints { "a hardware breakpoint" } else { "a uprobe" };
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::ENOSPC) => Fault::new(
            format!("no hardware breakpoint is free: the triggers need {count}"),
            "use fewer triggers, detach any debugger, or run as root with tracefs, for uprobes",
        ),
        Some(Errno::EACCES | Errno::EPERM) => Fault::new(
            format!("no permission to set {kind}, or to lock the memory for its ring"),
            "run as root",
        ),
        Some(Errno::EMFILE) => Fault::new(
            format!("triggers need {count} open files for each thread on each CPU"),
            "raise `ulimit -n`",
        ),
        _ => Fault::new(format!("cannot set {kind}: {error}"), "choose another function"),
    }
}
