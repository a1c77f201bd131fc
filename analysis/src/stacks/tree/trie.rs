//! Distinct stacks, each with its cost. Nothing here recurses, so depth is no danger.

use rustc_hash::FxHashMap;

use super::{Node, Spent};
use crate::cost::Cost;
use crate::count::Count;
use crate::stacks::FunctionId;

pub(super) const NO_PARENT: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct Twig {
    pub cost: Cost,
    pub calls: u64,
    pub parent: u32,
    pub function: FunctionId,
    /// The child that was last asked for, which is most often the next.
    last_child: (FunctionId, u32),
    pub is_inferred: bool,
}

impl Twig {
    #[inline]
    pub fn new(parent: u32, function: FunctionId) -> Self {
        let last_child = (FunctionId(u32::MAX), 0);
        Self { cost: Cost::default(), calls: 0, parent, function, last_child, is_inferred: false }
    }

    pub fn add(&mut self, other: &Self) {
        self.cost.add(other.cost, 1);
        self.calls.grow(other.calls);
        self.is_inferred |= other.is_inferred;
    }
}

/// Any number of trees.
#[derive(Default)]
pub(super) struct Forest {
    pub twigs: Vec<Twig>,
    children: FxHashMap<(u32, FunctionId), u32>,
}

impl Forest {
    pub fn sprout(&mut self, parent: u32, function: FunctionId) -> u32 {
        self.twigs.push(Twig::new(parent, function));
        self.twigs.len() as u32 - 1
    }

    #[inline]
    pub fn child(&mut self, parent: u32, function: FunctionId) -> u32 {
        let (last, known) = self.twigs[parent as usize].last_child;
        if last == function {
            return known;
        }
        let next = self.twigs.len() as u32;
        let child = *self.children.entry((parent, function)).or_insert(next);
        if child == next {
            self.sprout(parent, function);
        }
        self.twigs[parent as usize].last_child = (function, child);
        child
    }

    /// Gives up its twigs, and keeps the room of its index.
    pub fn take(&mut self) -> Vec<Twig> {
        self.children.clear();
        let room = Vec::with_capacity(self.twigs.len());
        std::mem::replace(&mut self.twigs, room)
    }
}

/// One tree. Its root is no frame.
pub(super) struct Trie {
    pub forest: Forest,
    root: u32,
}

impl Default for Trie {
    fn default() -> Self {
        let mut forest = Forest::default();
        Self { root: forest.sprout(NO_PARENT, FunctionId::UNKNOWN), forest }
    }
}

impl Trie {
    pub fn root(&self) -> u32 {
        self.root
    }

    pub fn is_empty(&self) -> bool {
        self.forest.twigs.len() == 1
    }

    /// Adds all of `other`, and copies nothing if it is the first.
    pub fn merge(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
        } else {
            self.absorb(self.root, &other);
        }
    }

    /// Puts all that it holds inside a frame of `function`, and gives that.
    pub fn wrap(&mut self, function: FunctionId) -> u32 {
        let (frame, root) = (self.root, self.forest.sprout(NO_PARENT, FunctionId::UNKNOWN));
        let twig = &mut self.forest.twigs[frame as usize];
        (twig.parent, twig.function, twig.is_inferred, self.root) = (root, function, true, root);
        self.forest.children.insert((root, function), frame);
        frame
    }

    /// Adds all of `other` on top of the stack `onto`.
    pub fn absorb(&mut self, onto: u32, other: &Self) {
        self.absorb_as(onto, other, |id| id);
    }

    /// The same, where `id` gives the number here of each function there.
    pub fn absorb_as(&mut self, onto: u32, other: &Self, id: impl Fn(FunctionId) -> FunctionId) {
        let twigs = &other.forest.twigs;
        let mut grafts = vec![NO_PARENT; twigs.len()];
        grafts[other.root as usize] = onto;
        // Wrapping leaves parents that are younger than their children.
        let mut unplaced = Vec::new();
        for (index, twig) in twigs.iter().enumerate() {
            let mut next = index;
            while grafts[next] == NO_PARENT {
                unplaced.push(next);
                next = twigs[next].parent as usize;
            }
            while let Some(next) = unplaced.pop() {
                let Twig { parent, function, .. } = twigs[next];
                grafts[next] = self.forest.child(grafts[parent as usize], id(function));
            }
            self.forest.twigs[grafts[index] as usize].add(twig);
        }
    }

    /// Its stacks depth first, siblings by the `ranks` of their functions.
    pub fn flatten(&self, ranks: &[u32]) -> Vec<Node> {
        let twigs = &self.forest.twigs;
        let mut firsts = vec![0_u32; twigs.len() + 1];
        let below_root = || (0..).zip(twigs).filter(|(_, twig)| twig.parent != NO_PARENT);
        below_root().for_each(|(_, twig)| firsts[twig.parent as usize] += 1);
        (1..firsts.len()).for_each(|index| firsts[index] += firsts[index - 1]);
        let mut children = vec![(0, 0); twigs.len() - 1];
        for (index, twig) in below_root() {
            firsts[twig.parent as usize] -= 1;
            children[firsts[twig.parent as usize] as usize] = (ranks[twig.function.index()], index);
        }
        let (mut nodes, mut todo) = (Vec::with_capacity(children.len()), vec![(self.root, 0)]);
        while let Some((index, height)) = todo.pop() {
            let Twig { cost, calls, function, is_inferred, .. } = twigs[index as usize];
            if let Some(depth) = usize::checked_sub(height, 1) {
                let own = Spent { instructions: cost.runs, time: cost.ns() };
                nodes.push(Node { function, depth, calls, is_inferred, own, total: own });
            }
            let own = firsts[index as usize] as usize..firsts[index as usize + 1] as usize;
            children[own.clone()].sort_unstable();
            todo.extend(children[own].iter().rev().map(|&(_, child)| (child, height + 1)));
        }
        add_totals(&mut nodes);
        nodes
    }
}

fn add_totals(nodes: &mut [Node]) {
    // By depth: the sum of the siblings seen so far, going backwards.
    let mut sums: Vec<Spent> = Vec::new();
    let add = |to: &mut Spent, more: Spent| {
        to.instructions.grow(more.instructions);
        to.time = to.time.saturating_add(more.time);
    };
    for node in nodes.iter_mut().rev() {
        sums.resize(sums.len().max(node.depth + 2), Spent::default());
        add(&mut node.total, std::mem::take(&mut sums[node.depth + 1]));
        add(&mut sums[node.depth], node.total);
    }
}
