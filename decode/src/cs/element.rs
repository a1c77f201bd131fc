//! What every CoreSight protocol comes down to, once its packets are read and its speculation is
//! resolved.

use auxtrace_cs_packets::Atoms;

use crate::flow::Transaction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub value: u64,
    pub thumb: bool,
}

/// The state in which instructions run. An ID that is `None` is unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct CoreState {
    pub aarch64: bool,
    pub context_id: Option<u32>,
    pub vmid: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    /// The outcomes of the next waypoints.
    Atoms(Atoms),
    /// The outcome of the next waypoint, which was first traced as the opposite.
    Mispredicted {
        is_executed: bool,
    },
    /// Whether each of the next instructions passed its condition.
    Instructions(Atoms),
    /// Execution goes on in Jazelle or T32EE state, which cannot be followed.
    ForeignCode,
    /// Where execution goes on.
    Address(Address),
    State(CoreState),
    /// The address and state are about to be restated, and the return stack is empty.
    Sync {
        in_transaction: bool,
    },
    /// Tracing was off.
    TraceOn,
    /// Execution ran up to `at` if that is given, and took an exception there.
    Exception {
        at: Option<Address>,
        /// Whether `at` is also where the last waypoint went.
        is_target: bool,
        /// Whether the instruction there caused it.
        is_fault: bool,
    },
    /// Execution ran through the instruction here, taking no branch on the way.
    RanThrough(u64),
    /// The next branch that was taken is here.
    SourceAddress(Address),
    /// Instructions ran by a path that is not traced.
    Untraced {
        count: Option<u32>,
        to: Address,
    },
    Transaction(Transaction),
    Timestamp(u64),
    Cycles(u32),
    Overflow,
    /// Speculative trace was dropped, and the position with it.
    Discard,
    /// The bytes are no packet, or the packet cannot come here.
    Bad,
}

/// Takes elements, each with the position of its packet.
pub(super) trait Sink {
    fn take(&mut self, position: usize, element: Element);

    /// Whether it wants no more.
    fn is_done(&self) -> bool;
}
