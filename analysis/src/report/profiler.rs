//! Counting each path's runs, and sharing out the time between clock steps.

use std::convert::Infallible;

use auxtrace_decode::flow::{Chunk, Code, Consumer, Context, Event, Path, Time};
use auxtrace_decode::{Decoder, Sideband};
use rustc_hash::FxHashMap;

use super::rows::Owner;
use super::sites::{Grain, Sites};
use super::timeline::{Elapsed, State, StreamClock, TimeLog, Timeline};
use super::{Options, Totals};
use crate::cost::Cost;
use crate::stacks::entries::{Ends, Entries};
use crate::stacks::{Function, Functions};
use crate::{Problems, by_path};

/// What ran, without its call stacks.
pub(super) struct Profile {
    /// By [`FunctionId::index`](crate::stacks::FunctionId::index).
    pub functions: Vec<Function>,
    pub sites: Sites,
    pub totals: Totals,
    pub problems: Problems,
    /// How many decoded it.
    pub threads: usize,
}

impl Profile {
    pub fn new(decoder: &Decoder<'_>, options: &Options, grain: Grain) -> Self {
        Self::watched(decoder, options, grain, |_, _| {})
    }

    /// Of a shard, whose totals only the log can give.
    pub fn logged(decoder: &Decoder<'_>, options: &Options, grain: Grain) -> (Self, TimeLog) {
        let mut chunks = Vec::new();
        let profile =
            Self::watched(decoder, options, grain, |stream, it| chunks.push((stream, *it)));
        (profile, TimeLog { blank: Totals::blank(decoder.trace()), chunks })
    }

    /// Shows `watch` each chunk's stream and time, in order.
    fn watched(
        decoder: &Decoder<'_>,
        options: &Options,
        grain: Grain,
        mut watch: impl FnMut(usize, &Timeline),
    ) -> Self {
        let (trace, functions) = (decoder.trace(), Functions::default());
        let (mut instructions, mut elapsed) = (0, Elapsed::default());
        let mut problems = Problems::default();
        let mut clocks = vec![StreamClock::default(); trace.streams().len()];
        let Ok(profilers) = decoder.run(
            || Profiler::new(trace.sideband(), &functions, options, grain),
            |chunk, (timeline, found): (Timeline, Problems)| {
                instructions += timeline.instructions;
                elapsed.add(clocks[chunk.stream].join(&timeline));
                problems.merge(&found);
                watch(chunk.stream, &timeline);
                Ok::<(), Infallible>(())
            },
        );
        let (mut sites, threads) = (Sites::new(grain), profilers.len());
        for profiler in profilers {
            sites.merge(profiler.sites);
        }
        let totals = Totals::new(instructions, elapsed, trace);
        Self { functions: functions.into_list(), sites, totals, problems, threads }
    }
}

/// What is known of one path. It fills one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Slot {
    cost: Cost,
    calls: u64,
    ends: Ends,
    path: u32,
    owner: u32,
}

struct Profiler<'a> {
    sideband: &'a Sideband,
    options: &'a Options,
    slots: Vec<Slot>,
    /// The slot of each owner's paths, if there may be several owners. Or else a path's is its index.
    slot_numbers: Option<FxHashMap<(u32, u32), u32>>,
    /// The first `open_slots` are the slots with open runs. It is longer than `slots`.
    open: Vec<u32>,
    open_slots: usize,
    open_instructions: u64,
    entries: Entries<'a>,
    timeline: Timeline,
    now: u64,
    stream: usize,
    problems: Problems,
    context: Context,
    /// `None` while the thread does not count.
    owner: Option<u32>,
    owner_until: u64,
    sites: Sites,
}

impl<'a> Profiler<'a> {
    fn new(
        sideband: &'a Sideband,
        functions: &'a Functions,
        options: &'a Options,
        grain: Grain,
    ) -> Self {
        let mut sites = Sites::new(grain);
        Self {
            sideband,
            options,
            slots: Vec::new(),
            slot_numbers: options.sorts_by_thread().then(FxHashMap::default),
            open: Vec::new(),
            open_slots: 0,
            open_instructions: 0,
            entries: Entries::new(sideband, functions),
            timeline: Timeline::default(),
            now: 0,
            stream: 0,
            problems: Problems::default(),
            context: Context::default(),
            owner: Some(sites.number(Owner::default())),
            owner_until: u64::MAX,
            sites,
        }
    }

    #[cold]
    fn prepare(&mut self, index: usize, owner: u32, path: &Path<'_>) {
        let (ends, path) = (self.entries.ends(path), path.id().index() as u32);
        *by_path::entry(&mut self.slots, index) = Slot { ends, path, owner, ..Slot::default() };
        self.open.resize(self.slots.len() + 1, 0);
    }

    /// Spreads `ns` over the instructions that have no time yet.
    #[inline]
    fn settle(&mut self, ns: u64) {
        let instructions = std::mem::take(&mut self.open_instructions);
        let share = Cost::share(ns, instructions);
        for &index in &self.open[..std::mem::take(&mut self.open_slots)] {
            self.slots[index as usize].cost.settle(share);
        }
        self.sites.settle(share);
        self.timeline.instructions += instructions;
    }

    #[inline]
    fn step_to(&mut self, now: u64) {
        let Timeline { last, state, .. } = self.timeline;
        if last == 0 || state != State::On {
            self.skip_to(now);
        } else if self.open_instructions > 0 {
            // With none, the instructions that took this time are still to come.
            self.settle(now - last);
            self.timeline.trace_to(now);
        }
    }

    /// Charges the time up to `now` to no instruction.
    fn skip_to(&mut self, now: u64) {
        self.settle(0);
        self.timeline.skip_to(now);
    }

    /// Finds out whose the flow of `context` is, and until when.
    fn enter(&mut self, context: Context) {
        self.context = context;
        if self.options.comms.is_empty() && self.slot_numbers.is_none() {
            return;
        }
        self.take_calls();
        let time = if self.sideband.is_timed() { self.now } else { u64::MAX };
        let scene = self.sideband.scene(&context, time);
        self.owner = Owner::of(&scene, self.options).map(|owner| self.sites.number(owner));
        self.owner_until = scene.valid_until;
    }

    fn take_calls(&mut self) {
        for (spot, calls) in self.entries.between_paths.drain(..) {
            if let Some(owner) = self.owner {
                self.sites.add_calls(owner, spot, calls);
            }
        }
    }
}

#[inline(never)]
fn slot_number(numbers: &mut FxHashMap<(u32, u32), u32>, owner: u32, path: usize) -> usize {
    let next = numbers.len() as u32;
    *numbers.entry((owner, path as u32)).or_insert(next) as usize
}

impl Consumer for Profiler<'_> {
    type Output = (Timeline, Problems);
    const TIMED: bool = true;

    fn begin_chunk(&mut self, chunk: &Chunk) {
        (self.stream, self.now) = (chunk.stream, 0);
    }

    fn path(&mut self, path: Path<'_>) {
        self.paths(std::iter::once(path));
    }

    #[inline]
    fn paths<'p>(&mut self, paths: impl Iterator<Item = Path<'p>> + Clone) {
        let instructions = paths.clone().map(|path| u64::from(path.instructions()));
        self.open_instructions += instructions.sum::<u64>();
        let Some(owner) = self.owner else { return self.entries.forget() };
        if self.slot_numbers.is_none() {
            by_path::warm(&self.slots, paths.clone(), |slot| slot.path);
        }
        let mut open_slots = self.open_slots;
        for path in paths {
            let id = path.id().index();
            let index = self.slot_numbers.as_mut().map_or(id, |it| slot_number(it, owner, id));
            if !self.slots.get(index).is_some_and(|slot| slot.ends.is_known()) {
                self.prepare(index, owner, &{ path });
            }
            // No branch: whether a path has run since the clock stepped cannot be predicted.
            let slot = &mut self.slots[index];
            self.open[open_slots] = index as u32;
            open_slots += usize::from(slot.cost.open == 0);
            slot.cost.open += 1;
            slot.calls += u64::from(self.entries.follow(slot.ends, path.next(), self.now));
        }
        self.open_slots = open_slots;
    }

    #[inline]
    fn time(&mut self, now: Time) {
        self.now = now.ns;
        if now.ns > self.timeline.last {
            self.step_to(now.ns);
        }
        if now.ns >= self.owner_until {
            self.enter(self.context);
        }
    }

    fn event(&mut self, event: &Event, now: Time) {
        self.time(now);
        self.problems.record(event, self.stream);
        self.entries.event(event, now.ns);
        self.take_calls();
        match event {
            Event::Context(context) => {
                self.enter(*context);
                if self.timeline.state == State::Deselected {
                    self.timeline.state = State::Off;
                }
            }
            // A chunk may end here, so nothing is carried past.
            Event::Sync { .. } => self.skip_to(now.ns),
            Event::Deselected => self.timeline.state = State::Deselected,
            Event::Begin { .. } | Event::Continue { .. } => self.timeline.state = State::On,
            Event::End { .. } => self.timeline.state = State::Off,
            Event::Gap { .. } | Event::Error(_) => self.timeline.state = State::Lost,
            _ => {}
        }
    }

    fn end_chunk(&mut self) -> Self::Output {
        self.settle(0);
        self.entries.pause(self.now);
        self.take_calls();
        (std::mem::take(&mut self.timeline), std::mem::take(&mut self.problems))
    }

    fn release(&mut self, code: Code<'_>) {
        for slot in self.slots.drain(..).filter(|slot| slot.ends.is_known()) {
            let path = code.path(slot.path as usize, 0);
            let pieces = self.entries.pieces(&path);
            self.sites.charge(slot.owner, &path, pieces, slot.cost, slot.calls);
        }
        self.entries.release();
        self.slot_numbers.iter_mut().for_each(FxHashMap::clear);
        self.open_slots = 0;
    }
}
