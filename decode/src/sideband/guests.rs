//! Virtual machines: their code, and who ran in them.

use auxtrace_images::{Machine, Mapping, View};
use rustc_hash::FxHashMap;

use super::names::Names;
use super::switches::Switches;
use super::{Change, Sideband, replay};
use crate::flow::{Context, Thread};
use crate::vm::number_in_name;

/// What is known of the inside of one virtual machine.
#[derive(Debug, Default)]
pub(crate) struct GuestHistory {
    /// Code that all its processes see. Later mappings hide earlier ones.
    pub kernel: Vec<Mapping>,
    /// From a recording made inside it, with times on the host's clock.
    pub changes: Option<Vec<(u64, Change)>>,
    /// Whether it sees what its hypervisor process has mapped.
    pub sees_hypervisor: bool,
}

#[derive(Debug)]
struct Guest {
    machine: Machine,
    /// Only a recording made inside it gives these.
    threads: Option<(Names, Switches)>,
}

/// By the pid of the hypervisor process; `None` for all others.
#[derive(Debug, Default)]
pub(super) struct Guests(FxHashMap<Option<i32>, Guest>);

/// Who runs in a [`Context`] at some time, and the code that they see.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Scene<'a> {
    /// The guest's own thread if that is known, or else the host's.
    pub thread: Option<Thread>,
    /// That thread's name.
    pub comm: Option<&'a [u8]>,
    /// What to pass to [`Sideband::address_spaces`] to find its code.
    pub view: View,
    /// When the name or the view next changes; `u64::MAX` if neither does.
    pub valid_until: u64,
}

impl Sideband {
    /// The thread, name and code of `context` at `time`, in the host or in a guest.
    pub fn scene(&self, context: &Context, time: u64) -> Scene<'_> {
        let inside = context.guest_thread.and_then(|_| self.guest(context)?.threads.as_ref());
        let names = inside.map_or(&self.names, |(names, _)| names);
        let thread = context.guest_thread.or(context.thread);
        let (comm, named_until) = thread.map_or((None, u64::MAX), |it| names.at(it.tid, time));
        let view = self.view(context, time);
        Scene { thread, comm, view, valid_until: view.valid_until().min(named_until) }
    }

    /// Only the [`Scene::view`].
    #[inline]
    pub fn view(&self, context: &Context, time: u64) -> View {
        let (machine, thread) = match self.guest(context) {
            None => (Machine::HOST, context.thread),
            Some(Guest { machine, threads: None }) => (*machine, context.thread),
            Some(Guest { machine, .. }) => (*machine, context.guest_thread),
        };
        self.address_spaces.view_on(machine, thread.map_or(-1, |thread| thread.pid), time)
    }

    /// Whether `context` has code apart from the host's. In a raw trace, no guest has.
    pub(crate) fn is_apart(&self, context: &Context) -> bool {
        context.in_guest && !self.guests.0.is_empty()
    }

    /// Whether any guest's own threads are known.
    pub(crate) fn has_guest_threads(&self) -> bool {
        self.guests.0.values().any(|guest| guest.threads.is_some())
    }

    /// The guest's own thread on the vCPU of `context`, and when another takes over.
    pub(crate) fn guest_thread(&self, context: &Context, time: u64) -> (Option<Thread>, u64) {
        let running = || {
            let (_, switches) = self.guest(context)?.threads.as_ref()?;
            Some(switches.thread_on(self.guest_cpu(context.thread?)?, time))
        };
        running().unwrap_or((None, u64::MAX))
    }

    /// The guest's number for the CPU that the host's `thread` runs.
    pub(crate) fn guest_cpu(&self, thread: Thread) -> Option<u32> {
        let (_, switches) = self.guests.0.get(&Some(thread.pid))?.threads.as_ref()?;
        self.comm(thread, u64::MAX).and_then(number_in_name).or_else(|| switches.sole_cpu())
    }

    /// Describes the guest of the hypervisor process `pid`, or with `None` all others.
    pub(crate) fn add_guest(&mut self, pid: Option<i32>, history: GuestHistory) {
        let mut spaces = std::mem::take(&mut self.address_spaces).add_machine();
        if history.sees_hypervisor {
            spaces.copy_processes(Machine::HOST);
        }
        history.kernel.into_iter().for_each(|mapping| spaces.map_global(0, mapping));
        let threads = history.changes.map(|changes| replay(changes, &mut spaces));
        self.guests.0.insert(pid, Guest { machine: spaces.machine(), threads });
        self.address_spaces = spaces.build();
    }

    #[inline]
    fn guest(&self, context: &Context) -> Option<&Guest> {
        if !context.in_guest {
            return None;
        }
        let guests = &self.guests.0;
        guests.get(&context.thread.map(|thread| thread.pid)).or_else(|| guests.get(&None))
    }
}
