//! What the trace itself does not say: who ran where, under what name, and with what code.

mod guests;
mod names;
mod switches;

use std::ops::Range;
use std::sync::Arc;

use auxtrace_images::{AddressSpaces, AddressSpacesBuilder, Image, KernelChange, Mapping};

pub(crate) use self::guests::GuestHistory;
use rustc_hash::FxHashMap;

use self::guests::Guests;
pub use self::guests::Scene;
use self::names::Names;
use self::switches::Switches;
use crate::flow::Thread;

/// Something that happened to a process, a thread or a CPU.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Map {
        pid: i32,
        mapping: Mapping,
    },
    /// The kernel's code changes, for every process.
    MapKernel(Mapping),
    /// A new thread, which takes its parent's name. A new process takes its mappings too, if
    /// `inherits_code`.
    Fork {
        parent: Thread,
        child: Thread,
        inherits_code: bool,
    },
    Exec {
        pid: i32,
    },
    Rename {
        tid: i32,
        name: Box<[u8]>,
    },
    Enter {
        cpu: u32,
        thread: Thread,
    },
    Leave {
        cpu: u32,
        thread: Thread,
    },
}

/// A kernel symbol and its address, which show where the kernel was loaded.
pub(crate) type Anchor = (String, u64);

/// The image of each file that a recording holds, by its path, device and inode.
pub(crate) type KeptImages = FxHashMap<(Box<[u8]>, u64, u64), Option<Arc<Image>>>;

/// Everything that a [`Sideband`] is made from.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// Changes with their times. Those of equal time apply in this order.
    pub changes: Vec<(u64, Change)>,
    /// Code that every process sees at all times: the kernel and its modules.
    pub kernel: Vec<Mapping>,
    /// What the kernel did to its own code, until that is turned into `changes`.
    pub kernel_changes: Vec<(u64, KernelChange)>,
    pub anchor: Option<Anchor>,
    /// That of the guests' kernel, which `perf kvm record` notes.
    pub guest_anchor: Option<Anchor>,
    /// The process of each thread.
    pub processes: FxHashMap<i32, i32>,
    pub kept_images: KeptImages,
    /// Whether the trace can be placed among the changes.
    pub timed: bool,
}

/// Timelines of mappings, thread names and context switches.
#[derive(Debug, Default)]
pub struct Sideband {
    timed: bool,
    has_mappings: bool,
    address_spaces: AddressSpaces,
    names: Names,
    switches: Switches,
    /// Each `exec`'s process and time, in order.
    execs: Vec<(i32, u64)>,
    processes: FxHashMap<i32, i32>,
    guests: Guests,
}

impl Sideband {
    /// `supplied` is the user's code, which hides whatever was recorded at its addresses.
    pub(crate) fn new(history: History, supplied: Vec<Mapping>) -> Self {
        let History { changes, kernel, timed, processes, .. } = history;
        let has_mappings = !(kernel.is_empty() && supplied.is_empty())
            || changes.iter().any(|(_, change)| matches!(change, Change::Map { .. }));
        let exec = |(time, change): &(u64, Change)| match change {
            Change::Exec { pid } if timed => Some((*pid, *time)),
            _ => None,
        };
        let mut execs: Vec<_> = changes.iter().filter_map(exec).collect();
        execs.sort_unstable();
        let mut spaces = AddressSpaces::builder();
        for mapping in kernel {
            spaces.map_global(0, mapping);
        }
        let (names, switches) = replay(changes, &mut spaces);
        for mapping in supplied {
            spaces.map_global(0, mapping);
        }
        Self {
            timed,
            has_mappings,
            address_spaces: spaces.build(),
            names,
            switches,
            execs,
            processes,
            guests: Guests::default(),
        }
    }

    /// Whether the trace's times can be looked up here. If not, ask about time `u64::MAX`.
    pub fn is_timed(&self) -> bool {
        self.timed
    }

    /// Whether any code is known at all.
    pub fn has_mappings(&self) -> bool {
        self.has_mappings
    }

    /// The code that each process had mapped.
    pub fn address_spaces(&self) -> &AddressSpaces {
        &self.address_spaces
    }

    /// The name of `thread` at `time`.
    pub fn comm(&self, thread: Thread, time: u64) -> Option<&[u8]> {
        self.names.at(thread.tid, time).0
    }

    /// The parts of `time` in which context switches show that `thread` had no CPU, in order.
    pub fn switched_out(
        &self,
        thread: Thread,
        time: Range<u64>,
    ) -> impl Iterator<Item = Range<u64>> {
        self.switches.absences(thread.tid, if self.timed { time } else { 0..0 })
    }

    /// Whether the process of `thread` is known to have started a program within `time`.
    #[doc(hidden)]
    pub fn has_exec(&self, thread: Thread, time: Range<u64>) -> bool {
        let next = self.execs.partition_point(|&exec| exec < (thread.pid, time.start));
        self.execs.get(next).is_some_and(|&exec| exec < (thread.pid, time.end))
    }

    /// The process and time of each `exec` that [`has_exec`](Self::has_exec) knows of.
    #[doc(hidden)]
    pub fn execs(&self) -> impl Iterator<Item = (i32, u64)> {
        self.execs.iter().copied()
    }

    /// The id of each thread that was ever [`switched_out`](Self::switched_out), in no order.
    #[doc(hidden)]
    pub fn switched_threads(&self) -> impl Iterator<Item = i32> {
        self.switches.threads()
    }

    pub(crate) fn process_of(&self, tid: i32) -> Option<i32> {
        self.processes.get(&tid).copied()
    }

    /// The thread on `cpu` at `time`, and the first later time at which it is another.
    pub(crate) fn thread_on(&self, cpu: u32, time: u64) -> (Option<Thread>, u64) {
        self.switches.thread_on(cpu, time)
    }
}

/// Feeds one machine's changes to `spaces`, and makes its other timelines.
fn replay(mut changes: Vec<(u64, Change)>, spaces: &mut AddressSpacesBuilder) -> (Names, Switches) {
    let (mut names, mut switches) = (Names::default(), Switches::default());
    changes.sort_by_key(|&(time, _)| time);
    for (time, change) in changes {
        match change {
            Change::Map { pid, mapping } => spaces.map(pid, time, mapping),
            Change::MapKernel(mapping) => spaces.map_global(time, mapping),
            Change::Fork { parent, child, inherits_code } => {
                names.fork(parent.tid, child.tid, time);
                if inherits_code {
                    spaces.fork(parent.pid, child.pid, time);
                }
            }
            Change::Exec { pid } => spaces.exec(pid, time),
            Change::Rename { tid, name } => names.rename(tid, time, &name),
            Change::Enter { cpu, thread } => switches.enter(cpu, time, thread),
            Change::Leave { cpu, thread } => switches.leave(cpu, time, thread),
        }
    }
    (names, switches)
}

/// The entry that holds at `time`, and when the next begins. The first has always held.
fn in_force<T>(timeline: &[(u64, T)], time: u64) -> (Option<&T>, u64) {
    let next = timeline.partition_point(|(start, _)| *start <= time).max(1);
    let until = timeline.get(next).map_or(u64::MAX, |(start, _)| *start);
    (timeline.get(next - 1).map(|(_, value)| value), until)
}
