//! Accounting for all of a stream's time, whether or not instructions are charged with it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Totals;
use crate::count::Count;

/// Whether the flow is being followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum State {
    On,
    Off,
    Lost,
    Deselected,
    /// Not on, for whichever reason the previous chunk ended with.
    #[default]
    Inherited,
}

/// Where time went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Elapsed {
    /// Shared among instructions.
    pub traced: u64,
    pub off: u64,
    pub lost: u64,
}

impl Elapsed {
    pub fn add(&mut self, other: Self) {
        self.traced = self.traced.saturating_add(other.traced);
        self.add_uncharged(State::Off, other.off);
        self.add_uncharged(State::Lost, other.lost);
    }

    fn add_uncharged(&mut self, state: State, time: u64) {
        match state {
            State::Lost => self.lost = self.lost.saturating_add(time),
            State::Deselected => {}
            State::On | State::Off | State::Inherited => self.off = self.off.saturating_add(time),
        }
    }
}

/// How a chunk's time was spent.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Timeline {
    pub instructions: u64,
    elapsed: Elapsed,
    /// The time in [`State::Inherited`].
    inherited: u64,
    /// The times between which all is accounted for; 0 while unknown.
    first: u64,
    pub last: u64,
    /// The state from `last` on.
    pub state: State,
}

impl Timeline {
    #[inline]
    pub fn trace_to(&mut self, now: u64) {
        self.elapsed.traced += now - self.last;
        self.last = now;
    }

    pub fn skip_to(&mut self, now: u64) {
        let time = now.saturating_sub(self.last);
        match self.state {
            _ if self.last == 0 => self.first = now,
            State::Inherited => self.inherited += time,
            state => self.elapsed.add_uncharged(state, time),
        }
        self.last += time;
    }
}

/// Where a stream's chunks so far have ended.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StreamClock {
    last: u64,
    state: State,
}

impl StreamClock {
    /// The time from the end of the previous chunk to the end of this one.
    pub fn join(&mut self, chunk: &Timeline) -> Elapsed {
        let mut elapsed = chunk.elapsed;
        if self.last != 0 {
            elapsed.add_uncharged(self.state, chunk.first.saturating_sub(self.last));
        }
        if chunk.last != 0 && self.state == State::Deselected {
            self.state = State::Off;
        }
        elapsed.add_uncharged(self.state, chunk.inherited);
        self.last = self.last.max(chunk.last);
        if chunk.state != State::Inherited {
            self.state = chunk.state;
        }
        elapsed
    }
}

/// The time of shards, whose borders can be accounted for only once all are there.
#[derive(Serialize, Deserialize)]
pub(crate) struct TimeLog {
    /// Without any counts.
    pub(super) blank: Totals,
    /// Each chunk's stream and time, in order.
    pub(super) chunks: Vec<(usize, Timeline)>,
}

impl TimeLog {
    pub(super) fn append(&mut self, next: Self) {
        self.chunks.extend(next.chunks);
    }

    pub(super) fn totals(self) -> Totals {
        let mut clocks = BTreeMap::<usize, StreamClock>::new();
        let (mut instructions, mut elapsed) = (0_u64, Elapsed::default());
        for (stream, chunk) in self.chunks {
            instructions.grow(chunk.instructions);
            elapsed.add(clocks.entry(stream).or_default().join(&chunk));
        }
        self.blank.filled(instructions, elapsed)
    }
}
