//! The call tree as it is shown: pruned, and costliest first. Nothing here recurses.

use std::sync::Arc;

use super::rows::{Keys, Source};
use super::{Amount, Options, Owner, Totals};
use crate::count::Count;
use crate::stacks::tree::Node;

/// Stands for all frames past the limit.
const DEEPER: &str = "[deeper]";

/// One distinct stack, by its top frame.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Branch {
    pub depth: usize,
    pub name: Arc<str>,
    /// Empty for a label.
    pub image: Arc<str>,
    pub is_inferred: bool,
    pub calls: u64,
    pub own: Amount,
    pub total: Amount,
}

/// One owner's stacks, each before those on top of it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Graph {
    pub owner: Owner,
    pub total: Amount,
    pub branches: Vec<Branch>,
}

pub(super) struct Pruner<'a> {
    pub options: &'a Options,
    pub totals: &'a Totals,
    pub max_stack: usize,
}

impl Pruner<'_> {
    pub fn graph(&self, owner: Owner, nodes: &[Node], keys: &mut Keys<'_>) -> Graph {
        let (ends, chosen) = (subtree_ends(nodes), chosen(&owner, nodes, keys));
        let mut graph = Graph { owner, total: Amount::default(), branches: Vec::new() };
        for root in siblings(&ends, 0, nodes.len()) {
            graph.total.add(nodes[root].total.into());
        }
        let queue = |todo: &mut Vec<usize>, first, end| {
            let before = todo.len();
            let shown = |&it: &usize| chosen[it] && self.is_large(nodes[it].total.into());
            todo.extend(siblings(&ends, first, end).filter(shown));
            todo[before..].sort_by_key(|&it| Amount::from(nodes[it].total).rank(self.options));
            todo[before..].reverse();
        };
        let mut todo = Vec::new();
        queue(&mut todo, 0, nodes.len());
        while let Some(index) = todo.pop() {
            let Node { function, depth, calls, is_inferred, own, total } = nodes[index];
            let ((name, image), own, total) =
                (keys.names(function.index()), own.into(), total.into());
            graph.branches.push(Branch { depth, name, image, is_inferred, calls, own, total });
            if depth + 1 < self.max_stack {
                queue(&mut todo, index + 1, ends[index]);
            } else {
                graph.branches.extend(self.deeper(&nodes[index + 1..ends[index]]));
            }
        }
        graph
    }

    /// Time away has no instructions, so either measure will do.
    fn is_large(&self, total: Amount) -> bool {
        let whole = self.totals.whole();
        self.options.is_over_limit(total.instructions, whole.instructions)
            || self.options.is_over_limit(total.time, whole.time)
    }

    fn deeper(&self, nodes: &[Node]) -> Option<Branch> {
        let (depth, mut own, mut calls) = (nodes.first()?.depth, Amount::default(), 0_u64);
        for node in nodes {
            own.add(node.own.into());
            calls.grow(node.calls);
        }
        let (name, image) = (DEEPER.into(), Arc::default());
        self.is_large(own).then_some(Branch {
            depth,
            name,
            image,
            is_inferred: false,
            calls,
            own,
            total: own,
        })
    }
}

/// For each node, the index after its last descendant.
fn subtree_ends(nodes: &[Node]) -> Vec<usize> {
    let (mut ends, mut stack) = (vec![nodes.len(); nodes.len()], Vec::new());
    for (index, node) in nodes.iter().enumerate() {
        for left in stack.drain(node.depth..) {
            ends[left] = index;
        }
        stack.push(index);
    }
    ends
}

fn siblings(ends: &[usize], first: usize, end: usize) -> impl Iterator<Item = usize> {
    let within = move |index: usize| (index < end).then_some(index);
    std::iter::successors(within(first), move |&index| within(ends[index]))
}

/// For each node, whether a stack through it holds a function that the options admit.
fn chosen(owner: &Owner, nodes: &[Node], keys: &mut Keys<'_>) -> Vec<bool> {
    let mut chosen = vec![false; nodes.len()];
    // Each frame, and whether it or one of its callers is admitted.
    let mut stack: Vec<(usize, bool)> = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        stack.truncate(node.depth);
        let is_inside = stack.last().is_some_and(|&(_, is_inside)| is_inside)
            || keys.key(owner, node.function.index(), &Source::default()).is_some();
        stack.push((index, is_inside));
        if is_inside {
            for &(frame, _) in stack.iter().rev() {
                if std::mem::replace(&mut chosen[frame], true) {
                    break;
                }
            }
        }
    }
    chosen
}
