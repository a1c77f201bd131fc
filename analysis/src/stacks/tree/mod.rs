//! The call tree: the cost of each distinct stack.
//!
//! Time is shared among instructions as in the flat profile. Time away is a child of the frame that
//! was on top, under a label, and so is nobody's own.

mod build;
mod sharded;
mod trie;

use std::collections::BTreeMap;

use auxtrace_decode::Decoder;
use serde::{Deserialize, Serialize};

use self::build::{Grafter, Grower};
pub(crate) use self::sharded::{TreePiece, TreeTotal};
use self::trie::Trie;
use super::shards::Pass;
use super::{Function, FunctionId, Functions, Track};
use crate::Problems;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Spent {
    pub instructions: u64,
    pub time: u64,
}

/// One stack, by its top frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    pub function: FunctionId,
    /// 0 for an outermost frame.
    pub depth: usize,
    pub calls: u64,
    /// Whether the frame was ever inferred rather than seen to begin.
    pub is_inferred: bool,
    pub own: Spent,
    /// With all that is above it, time away included.
    pub total: Spent,
}

/// For each group of tracks, the sum of their trees.
#[derive(Serialize, Deserialize)]
pub(crate) struct Grove<Group: Ord> {
    tries: BTreeMap<Group, Trie>,
    is_emulated: bool,
}

impl<Group: Ord> Default for Grove<Group> {
    fn default() -> Self {
        Self { tries: BTreeMap::new(), is_emulated: false }
    }
}

impl<Group: Ord> Grove<Group> {
    fn new(
        pass: Pass<'_>,
        functions: &Functions,
        is_emulated: bool,
        group: impl Fn(&Track) -> Group,
    ) -> (Self, Problems) {
        let (_, grafter, problems) = pass.run(functions, Grower::default, Grafter::default());
        let mut tries = BTreeMap::<_, Trie>::new();
        for (track, trie) in grafter.finished {
            tries.entry(group(&track)).or_default().merge(trie);
        }
        (Self { tries, is_emulated }, problems)
    }
}

pub(crate) struct CallTrees<Group> {
    /// By [`FunctionId::index`].
    pub functions: Vec<Function>,
    /// In the order of the groups. Parents are before their children, and siblings go by name.
    pub trees: Vec<(Group, Vec<Node>)>,
    pub is_emulated: bool,
}

impl<Group: Ord> CallTrees<Group> {
    /// Tracks to which `group` gives one answer share a tree.
    pub fn new(decoder: &Decoder<'_>, group: impl Fn(&Track) -> Group) -> (Self, Problems) {
        let (functions, is_emulated) = (Functions::default(), decoder.trace().is_emulated());
        let (grove, problems) = Grove::new(Pass::Whole(decoder), &functions, is_emulated, group);
        (Self::from_grove(functions.into_list(), grove), problems)
    }

    fn from_grove(functions: Vec<Function>, Grove { tries, is_emulated }: Grove<Group>) -> Self {
        let mut order: Vec<usize> = (0..functions.len()).collect();
        order.sort_by_cached_key(|&index| functions[index].sort_key());
        let mut ranks = vec![0; order.len()];
        (0..).zip(order).for_each(|(rank, index)| ranks[index] = rank);
        let trees = tries.into_iter().map(|(group, trie)| (group, trie.flatten(&ranks))).collect();
        Self { functions, trees, is_emulated }
    }
}
