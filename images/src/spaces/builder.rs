//! From a recording's mmap, fork and exec records to each process's states.

use rustc_hash::FxHashMap;

use super::layers::{Layer, Owner};
use super::{AddressSpaces, Machine, Mapping, State};

#[derive(Clone, Copy, Debug)]
enum Change {
    Map(Owner),
    Fork,
    Exec,
}

#[derive(Debug)]
struct Step {
    time: u64,
    change: Change,
    /// What the process has mapped after the change.
    visible: Layer,
}

/// All that happened under one pid.
#[derive(Debug, Default)]
struct History {
    steps: Vec<Step>,
    /// After an exec: what would be mapped if exec removed nothing.
    across_execs: Option<Layer>,
}

impl History {
    fn visible(&self) -> Layer {
        self.steps.last().map_or(Layer::EMPTY, |step| step.visible)
    }

    fn push(&mut self, time: u64, change: Change, visible: Layer) {
        let time = self.steps.last().map_or(time, |last| time.max(last.time));
        self.steps.push(Step { time, change, visible });
    }
}

/// Takes the changes to address spaces in time order. A change that is dated before the previous
/// one to the same process takes effect together with that one.
#[derive(Debug, Default)]
pub struct AddressSpacesBuilder {
    spaces: AddressSpaces,
    machine: Machine,
    histories: FxHashMap<i32, History>,
}

impl AddressSpacesBuilder {
    pub(super) fn for_last_machine(spaces: AddressSpaces) -> Self {
        Self {
            machine: Machine(spaces.machines.len() - 1),
            spaces,
            histories: FxHashMap::default(),
        }
    }

    /// The machine that is being described.
    #[doc(hidden)]
    pub fn machine(&self) -> Machine {
        self.machine
    }

    /// Gives this machine the processes of one that is built, without its global mappings.
    #[doc(hidden)]
    pub fn copy_processes(&mut self, from: Machine) {
        let AddressSpaces { machines, states, .. } = &mut self.spaces;
        for (pid, range) in machines[from.0].processes.clone() {
            let first = states.len();
            states.extend_from_within(range);
            machines[self.machine.0].processes.insert(pid, first..states.len());
        }
    }

    /// Process `pid` maps something, over whatever was at those addresses.
    pub fn map(&mut self, pid: i32, time: u64, mapping: Mapping) {
        let range = mapping.start..mapping.end;
        let Some(owner) = self.add(mapping) else { return };
        let history = self.histories.entry(pid).or_default();
        let mut paint = |layer| self.spaces.layers.paint(layer, range.clone(), owner);
        history.across_execs = history.across_execs.map(&mut paint);
        history.push(time, Change::Map(owner), paint(history.visible()));
    }

    /// Maps something in every process: the kernel, or the code of a trace without processes.
    /// At time 0 it hides what was mapped so far, at all times.
    pub fn map_global(&mut self, time: u64, mapping: Mapping) {
        let range = mapping.start..mapping.end;
        let Some(owner) = self.add(mapping) else { return };
        let globals = &mut self.spaces.machines[self.machine.0].globals;
        let last = globals[globals.len() - 1];
        if time > last.time {
            globals.push(State { time, ..last });
        }
        for state in globals.iter_mut().rev().take_while(|state| state.time >= time) {
            state.visible = self.spaces.layers.paint(state.visible, range.clone(), owner);
        }
    }

    /// A new process `child` starts with its parent's mappings, and replaces any earlier process
    /// with that pid. A new thread, whose `child` equals `parent`, changes nothing.
    pub fn fork(&mut self, parent: i32, child: i32, time: u64) {
        if parent == child {
            return;
        }
        let inherited = self.histories.get(&parent).map_or(Layer::EMPTY, History::visible);
        let history = self.histories.entry(child).or_default();
        // By a coarse clock, a child may seem to run before it was made.
        let time = if history.steps.is_empty() { 0 } else { time };
        history.across_execs = None;
        history.push(time, Change::Fork, inherited);
    }

    /// Process `pid` starts another program, and loses its mappings.
    pub fn exec(&mut self, pid: i32, time: u64) {
        let history = self.histories.entry(pid).or_default();
        history.across_execs = history.across_execs.or(Some(history.visible()));
        history.push(time, Change::Exec, Layer::EMPTY);
    }

    /// Ends the feeding.
    pub fn build(self) -> AddressSpaces {
        let Self { mut spaces, machine, histories } = self;
        for (pid, history) in histories {
            let first = spaces.states.len();
            let states = states_backwards(&history, &mut spaces);
            spaces.states.extend(states.into_iter().rev());
            spaces.machines[machine.0].processes.insert(pid, first..spaces.states.len());
        }
        spaces
    }

    fn add(&mut self, mapping: Mapping) -> Option<Owner> {
        (mapping.start < mapping.end).then(|| {
            self.spaces.mappings.push(mapping);
            self.spaces.mappings.len() as Owner
        })
    }
}

/// One state for each time at which the process changed, from the last back to time zero.
/// Painting the mappings in that order leaves the first later one on top at each address.
fn states_backwards(history: &History, spaces: &mut AddressSpaces) -> Vec<State> {
    let mut states = Vec::new();
    if let Some(fallback) = history.across_execs {
        states.push(State { time: u64::MAX, visible: history.visible(), fallback });
    }
    let mut add_unless_superseded = |state: State| {
        if states.last().is_none_or(|later| later.time > state.time) {
            states.push(state);
        }
    };
    let mut later = Layer::EMPTY;
    for &Step { time, change, visible } in history.steps.iter().rev() {
        add_unless_superseded(State { time, visible, fallback: later });
        match change {
            // No state comes before time zero, where most of a recording's mappings are.
            Change::Map(owner) if time > 0 => {
                let Mapping { start, end, .. } = *spaces.mapping(owner);
                later = spaces.layers.paint(later, start..end, owner);
            }
            Change::Fork => later = Layer::EMPTY,
            Change::Map(_) | Change::Exec => {}
        }
    }
    add_unless_superseded(State { fallback: later, ..State::EMPTY });
    states
}
