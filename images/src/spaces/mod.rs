//! What each process had mapped at each time.

mod builder;
mod layers;

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

pub use self::builder::AddressSpacesBuilder;
use self::layers::{GAP, Layer, Layers, Owner, Piece};
use crate::Mapping;

/// The mappings of one process, or the global ones, from `time` until the next state.
#[derive(Clone, Copy, Debug)]
struct State {
    time: u64,
    visible: Layer,
    /// Consulted where nothing is visible.
    fallback: Layer,
}

impl State {
    const EMPTY: Self = Self { time: 0, visible: Layer::EMPTY, fallback: Layer::EMPTY };
}

/// One process's address space over a span of time in which it does not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View {
    id: u32,
    valid_until: u64,
    own: Layer,
    global: Layer,
    fallback: Layer,
}

impl View {
    /// A key for caches: views with equal IDs get equal answers from [`AddressSpaces::find`].
    /// The numbers themselves may differ from run to run.
    pub fn id(self) -> u32 {
        self.id
    }

    /// The time of the next change, or `u64::MAX` if there is none.
    pub fn valid_until(self) -> u64 {
        self.valid_until
    }
}

/// A set of processes with global mappings of its own: the host, or a virtual machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Machine(usize);

impl Machine {
    /// The one that [`AddressSpaces::builder`] describes.
    pub const HOST: Self = Self(0);
}

#[derive(Debug)]
struct Timelines {
    /// In time order, from time zero.
    globals: Vec<State>,
    /// Parts of [`AddressSpaces::states`].
    processes: FxHashMap<i32, Range<usize>>,
    /// The index of the state of unknown processes.
    unknown: usize,
}

impl Timelines {
    fn new(unknown: usize) -> Self {
        Self { globals: vec![State::EMPTY], processes: FxHashMap::default(), unknown }
    }
}

/// The address spaces of all processes, throughout a recording. The default has no mappings.
#[derive(Debug)]
pub struct AddressSpaces {
    mappings: Vec<Mapping>,
    layers: Layers,
    machines: Vec<Timelines>,
    /// Each process's in time order, from time zero. No two machines share one.
    states: Vec<State>,
    /// IDs for the pairs of a process's state and a global state that began during it. There are
    /// quadratically many such pairs and few are ever viewed, so they are numbered on demand.
    pair_ids: Mutex<FxHashMap<(usize, usize), usize>>,
}

impl Default for AddressSpaces {
    fn default() -> Self {
        Self {
            mappings: Vec::new(),
            layers: Layers::default(),
            machines: vec![Timelines::new(0)],
            states: vec![State::EMPTY],
            pair_ids: Mutex::default(),
        }
    }
}

impl AddressSpaces {
    /// Starts with no mappings.
    pub fn builder() -> AddressSpacesBuilder {
        AddressSpacesBuilder::default()
    }

    /// Goes on to describe another machine. Views that were taken so far become void.
    #[doc(hidden)]
    pub fn add_machine(mut self) -> AddressSpacesBuilder {
        self.machines.push(Timelines::new(self.states.len()));
        self.states.push(State::EMPTY);
        self.pair_ids = Mutex::default();
        AddressSpacesBuilder::for_last_machine(self)
    }

    /// What the host's process `pid` sees at `time`, changes at that very time included. A recording without
    /// time asks for `u64::MAX`. An unknown process sees the global mappings only.
    pub fn view(&self, pid: i32, time: u64) -> View {
        self.view_on(Machine::HOST, pid, time)
    }

    /// As [`view`](Self::view), for a process of one of the machines that were built here.
    #[doc(hidden)]
    pub fn view_on(&self, machine: Machine, pid: i32, time: u64) -> View {
        let Timelines { globals, processes, unknown } = &self.machines[machine.0];
        let process = processes.get(&pid).cloned().unwrap_or(*unknown..unknown + 1);
        let (own_index, own_until) = state_at(&self.states[process.clone()], time);
        let own_index = process.start + own_index;
        let (global_index, global_until) = state_at(globals, time);
        let (own, global) = (self.states[own_index], globals[global_index]);
        let id =
            if global.time <= own.time { own_index } else { self.pair_id(own_index, global_index) };
        View {
            id: id as u32,
            valid_until: own_until.min(global_until),
            own: own.visible,
            global: global.visible,
            fallback: own.fallback,
        }
    }

    /// The newest mapping that covers `address`, clipped to the part around it that no newer one
    /// hides. Every address in the result gives the same result.
    ///
    /// A trace's clock is coarse, so where nothing is mapped this gives the process's first later
    /// mapping, and at time `u64::MAX` its last one from before an exec. Those are clipped so that
    /// they overlap nothing that is visible.
    pub fn find(&self, view: View, address: u64) -> Option<Mapping> {
        let own = self.layers.piece_at(view.own, address);
        let global = self.layers.piece_at(view.global, address);
        let piece = if own.owner > global.owner {
            self.unhidden(&own, view.global, address)
        } else if global.owner != GAP {
            self.unhidden(&global, view.own, address)
        } else {
            let Piece { range, owner } = self.layers.piece_at(view.fallback, address);
            let start = range.start.max(own.range.start).max(global.range.start);
            let end = range.end.min(own.range.end).min(global.range.end);
            Piece { range: start..end, owner }
        };
        (piece.owner != GAP).then(|| self.mapping(piece.owner).clipped(piece.range))
    }

    /// The part of `piece` around `address` that nothing newer in `other` hides.
    fn unhidden(&self, piece: &Piece, other: Layer, address: u64) -> Piece {
        let older_at = |address| {
            let rival = self.layers.piece_at(other, address);
            (rival.owner < piece.owner).then_some(rival.range)
        };
        let (mut start, mut end) = (address, address);
        while start > piece.range.start
            && let Some(older) = older_at(start - 1)
        {
            start = older.start;
        }
        while end < piece.range.end
            && let Some(older) = older_at(end)
        {
            end = older.end;
        }
        Piece { range: start.max(piece.range.start)..end.min(piece.range.end), ..*piece }
    }

    fn mapping(&self, owner: Owner) -> &Mapping {
        &self.mappings[owner as usize - 1]
    }

    fn pair_id(&self, own: usize, global: usize) -> usize {
        let mut ids = self.pair_ids.lock().unwrap_or_else(PoisonError::into_inner);
        let unused = self.states.len() + ids.len();
        *ids.entry((own, global)).or_insert(unused)
    }
}

/// The index of the state in force at `time`, and when it ends.
fn state_at(states: &[State], time: u64) -> (usize, u64) {
    let next = states.partition_point(|state| state.time <= time);
    (next - 1, states.get(next).map_or(u64::MAX, |state| state.time))
}
