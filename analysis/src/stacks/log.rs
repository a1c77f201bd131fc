//! What a worker leaves for the replay.

use std::ops::Range;

use auxtrace_decode::flow::{Context, Thread};
use serde::{Deserialize, Serialize};

use super::frame::{Frame, Moment, Transfer};
use super::functions::Place;
use crate::Problems;

/// Whatever has a stack of its own: a thread, a thread in a guest, or a stream that names none.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub(crate) struct Track {
    /// The host's thread.
    pub thread: Option<Thread>,
    pub in_guest: bool,
    pub vmcs: Option<u64>,
    pub guest_thread: Option<Thread>,
    /// The stream, where the thread is unknown or is each CPU's idle task.
    pub stream: Option<usize>,
}

impl Track {
    pub fn of(context: &Context, stream: usize) -> Self {
        let Context { thread, guest_thread, in_guest, vmcs, .. } = *context;
        let stream = thread.is_none_or(|thread| thread.tid <= 0).then_some(stream);
        Self { thread, in_guest, vmcs, guest_thread, stream }
    }

    /// For looking up its name and its code.
    pub fn context(&self) -> Context {
        let mut context = Context::default();
        (context.thread, context.guest_thread) = (self.thread, self.guest_thread);
        (context.in_guest, context.vmcs) = (self.in_guest, self.vmcs);
        context
    }
}

/// Why a track's flow stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Pause {
    /// It did not: only its chunk ended.
    #[default]
    None,
    Syscall,
    /// An interrupt or a fault.
    Interrupt,
    /// The same, where the trace says that it is a fault.
    Fault,
    /// It called or jumped to code that is not traced, or tracing was turned off.
    Untraced,
    /// It returned to code that is not traced.
    Left,
    /// Another thread took the CPU.
    Switch,
    /// The host's thread entered its guest.
    VmEntry,
    /// The guest left for the host.
    VmExit,
    /// An error or an overflow, which is over soon.
    Stumble,
    /// Trace is missing, for any length of time.
    Gap,
    Deselected,
}

/// Flow that a worker could match on its own, over a stack that it does not know.
pub(super) struct Segment {
    /// The calls that it leaves open, in [`Log::frames`].
    pub open: Range<usize>,
    pub then: Then,
}

pub(super) enum Then {
    /// A move that needs the rest of the stack.
    Transfer(Transfer),
    /// The burst's first instruction is next.
    Arrive { to: Place, address: u64, at: Moment, is_enabled: bool },
    /// `resumes_at` is 0 if unknown.
    Pause { why: Pause, resumes_at: u64, at: Moment },
}

/// A stretch in which one track ran on one stream without a break.
pub(super) struct Burst {
    pub track: Track,
    pub start: Moment,
    pub segments: Range<usize>,
}

/// One chunk's unmatched moves, and what its [`Watcher`](super::Watcher) made of the rest.
pub(crate) struct Log<W> {
    pub work: W,
    pub(super) moves: Moves,
    pub problems: Problems,
}

#[derive(Default)]
pub(super) struct Moves {
    pub bursts: Vec<Burst>,
    pub segments: Vec<Segment>,
    pub frames: Vec<Frame>,
}

impl Moves {
    /// With the host not traced, tracing ends first, and only then shows that the guest left.
    pub fn blame_vm_exit(&mut self) {
        if self.bursts.last().is_some_and(|burst| burst.track.in_guest)
            && let Some(Segment { then: Then::Pause { why, .. }, .. }) = self.segments.last_mut()
            && matches!(why, Pause::Interrupt | Pause::Syscall)
        {
            *why = Pause::VmExit;
        }
    }
}
