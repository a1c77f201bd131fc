//! Workers grow a small tree for each segment, and the replay grafts it onto the real stack.

use std::collections::BTreeMap;

use super::trie::{Forest, NO_PARENT, Trie, Twig};
use crate::cost::Cost;
use crate::count::Count;
use crate::stacks::{Away, Ending, Frame, FunctionId, Moment, Observer, Track, Watcher};

pub(super) struct Grower {
    forest: Forest,
    /// Each segment's root, which its other twigs follow.
    roots: Vec<u32>,
    top: u32,
    /// The twigs with instructions that have no time yet.
    open: Vec<u32>,
    /// Instructions up to here are counted, and up to `timed` have their time.
    counted: u64,
    timed: u64,
}

impl Default for Grower {
    fn default() -> Self {
        let mut forest = Forest::default();
        let top = forest.sprout(NO_PARENT, FunctionId::UNKNOWN);
        Self { forest, roots: vec![top], top, open: Vec::new(), counted: 0, timed: 0 }
    }
}

impl Grower {
    #[inline]
    fn count_to(&mut self, at: Moment) {
        let (cost, ran) =
            (&mut self.forest.twigs[self.top as usize].cost, at.instructions - self.counted);
        if cost.open == 0 {
            self.open.push(self.top);
        }
        cost.open += ran;
        self.counted = at.instructions;
    }
}

pub(super) struct Saplings {
    pub twigs: Vec<Twig>,
    pub roots: Vec<u32>,
}

impl Watcher for Grower {
    type Work = Saplings;

    #[inline]
    fn enter(&mut self, frame: &Frame) {
        self.count_to(frame.start);
        self.top = self.forest.child(self.top, frame.function);
        self.forest.twigs[self.top as usize].calls += u64::from(frame.is_call());
    }

    #[inline]
    fn exit(&mut self, _: &Frame, at: Moment, _: Ending) {
        self.count_to(at);
        self.top = self.forest.twigs[self.top as usize].parent;
    }

    #[inline]
    fn spend(&mut self, elapsed: u64, at: Moment) {
        self.count_to(at);
        let share = Cost::share(elapsed, at.instructions - self.timed);
        for twig in self.open.drain(..) {
            self.forest.twigs[twig as usize].cost.settle(share);
        }
        self.timed = at.instructions;
    }

    fn end_segment(&mut self, at: Moment) {
        self.count_to(at);
        self.top = self.forest.sprout(NO_PARENT, FunctionId::UNKNOWN);
        self.roots.push(self.top);
    }

    fn end_chunk(&mut self) -> Saplings {
        let twigs = self.forest.take();
        self.open.clear();
        (self.counted, self.timed) = (0, 0);
        self.top = self.forest.sprout(NO_PARENT, FunctionId::UNKNOWN);
        Saplings { twigs, roots: std::mem::replace(&mut self.roots, vec![self.top]) }
    }
}

#[derive(Default)]
pub(super) struct Grafter {
    track: Track,
    pub finished: BTreeMap<Track, Trie>,
    /// For each twig of the segment in hand, the one that it is grafted onto.
    grafts: Vec<u32>,
}

/// What ran on one stack. It is kept apart while its callers may yet be inferred.
pub(super) struct Growth {
    trie: Trie,
    top: u32,
}

impl Default for Growth {
    fn default() -> Self {
        let trie = Trie::default();
        Self { top: trie.root(), trie }
    }
}

impl Observer for Grafter {
    type Work = Saplings;
    type Stack = Growth;

    fn turn_to(&mut self, track: &Track) {
        self.track = *track;
    }

    fn segment(&mut self, stack: &mut Growth, work: &Saplings, index: usize, _: u64) {
        let (root, forest) = (work.roots[index], &mut stack.trie.forest);
        self.grafts.clear();
        for twig in &work.twigs[root as usize..work.roots[index + 1] as usize] {
            let graft = match twig.parent {
                NO_PARENT => stack.top,
                parent => forest.child(self.grafts[(parent - root) as usize], twig.function),
            };
            forest.twigs[graft as usize].add(twig);
            self.grafts.push(graft);
        }
    }

    fn carry(&mut self, stack: &mut Growth, frame: &Frame) {
        stack.top = stack.trie.forest.child(stack.top, frame.function);
    }

    fn enter(&mut self, stack: &mut Growth, frame: &Frame) {
        self.carry(stack, frame);
        stack.trie.forest.twigs[stack.top as usize].calls.grow(frame.is_call().into());
    }

    fn exit(&mut self, stack: &mut Growth, _: &Frame, _: Moment, _: Ending) {
        stack.top = stack.trie.forest.twigs[stack.top as usize].parent;
    }

    fn infer(&mut self, stack: &mut Growth, frame: &Frame) {
        stack.top = stack.trie.wrap(frame.function);
    }

    fn away(&mut self, stack: &mut Growth, away: &Away) {
        if away.time.is_empty() {
            return;
        }
        let idle = Cost::idle(away.time.end - away.time.start);
        // With no frame to hold it, it stays outside whatever callers are inferred later.
        let (trie, top) = if stack.top == stack.trie.root() {
            let trie = self.finished.entry(self.track).or_default();
            let root = trie.root();
            (trie, root)
        } else {
            (&mut stack.trie, stack.top)
        };
        let twig = trie.forest.child(top, away.label);
        trie.forest.twigs[twig as usize].cost.add(idle, 1);
    }

    fn adopt(&mut self, stack: &mut Growth, inner: Growth) {
        stack.trie.absorb(stack.top, &inner.trie);
    }

    fn retire(&mut self, stack: Growth) {
        if !stack.trie.is_empty() {
            self.finished.entry(self.track).or_default().merge(stack.trie);
        }
    }
}
