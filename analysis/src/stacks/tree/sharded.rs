//! Call trees in parts.

use std::collections::BTreeMap;

use auxtrace_decode::Decoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::build::Saplings;
use super::trie::{NO_PARENT, Trie, Twig};
use super::{CallTrees, Grove};
use crate::Problems;
use crate::stacks::shards::{Pack, Packer, Piece, Renumbering, Sums, Total, Unpacker};
use crate::stacks::{FunctionId, Track};

/// What tracks that share a tree have in common.
pub(crate) trait Label: Ord + Clone + Serialize + DeserializeOwned {}

impl<T: Ord + Clone + Serialize + DeserializeOwned> Label for T {}

/// The trees of whole recordings.
pub(crate) type TreeTotal<Group> = Total<Grove<Group>>;

/// What some shards in a row found.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct TreePiece<Group: Label> {
    piece: Piece<Grove<Group>>,
    groups: BTreeMap<Track, Group>,
}

impl<Group: Label> TreePiece<Group> {
    pub fn new(decoder: &Decoder<'_>, group: impl Fn(&Track) -> Group) -> (Self, Problems) {
        let (piece, problems) = Piece::new(decoder, |pass, functions| {
            Grove::new(pass, functions, decoder.trace().is_emulated(), &group)
        });
        let groups = piece.tracks().map(|track| (*track, group(track))).collect();
        (Self { piece, groups }, problems)
    }

    pub fn join(&mut self, next: Self) {
        self.piece.join(next.piece);
        self.groups.extend(next.groups);
    }

    pub fn fold(self) -> TreeTotal<Group> {
        let group = |track: &Track| self.groups[track].clone();
        self.piece.fold(|pass, functions| Grove::new(pass, functions, false, group))
    }

    pub fn are_sound(total: Option<&TreeTotal<Group>>, pieces: &[&Self]) -> bool {
        let is_sound = |Self { piece, groups }: &Self| {
            piece.is_sound::<Saplings>() && piece.tracks().all(|it| groups.contains_key(it))
        };
        total.is_none_or(Total::is_sound) && pieces.iter().all(|it| is_sound(it))
    }
}

impl<Group: Ord> From<TreeTotal<Group>> for CallTrees<Group> {
    fn from(Total { catalog, sums }: TreeTotal<Group>) -> Self {
        Self::from_grove(catalog.into_list(), sums)
    }
}

impl<Group: Label> Sums for Grove<Group> {
    fn add(&mut self, other: Self, ids: &Renumbering) {
        self.is_emulated |= other.is_emulated;
        for (group, more) in other.tries {
            let trie = self.tries.entry(group).or_default();
            trie.absorb_as(trie.root(), &more, |id| ids.get(id));
        }
    }

    fn functions(&self) -> impl Iterator<Item = FunctionId> {
        self.tries.values().flat_map(|trie| &trie.forest.twigs).map(|twig| twig.function)
    }
}

/// A tree that has only absorbed others has its root first, and parents before their children.
impl Serialize for Trie {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        debug_assert_eq!(self.root(), 0);
        let twigs = self.forest.twigs.iter().enumerate().skip(1);
        serializer.collect_seq(twigs.map(|(index, it)| {
            (index as u32 - it.parent, it.function, it.calls, it.cost, it.is_inferred)
        }))
    }
}

impl<'de> Deserialize<'de> for Trie {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut trie = Self::default();
        for (index, item) in (1_u32..).zip(Vec::deserialize(deserializer)?) {
            let (distance, function, calls, cost, is_inferred) = item;
            let parent = index.checked_sub(distance).filter(|&parent| parent < index);
            if parent.is_none_or(|parent| trie.forest.child(parent, function) != index) {
                return Err(serde::de::Error::custom("not a tree"));
            }
            let twig = &mut trie.forest.twigs[index as usize];
            (twig.calls, twig.cost, twig.is_inferred) = (calls, cost, is_inferred);
        }
        Ok(trie)
    }
}

impl Pack for Saplings {
    fn pack(&self, to: &mut Packer) {
        for borders in self.roots.windows(2) {
            let own = borders[0]..borders[1];
            to.put(own.len());
            for (index, twig) in own.map(|index| (index, &self.twigs[index as usize])) {
                if twig.parent != NO_PARENT {
                    to.put(index - twig.parent);
                    to.function(twig.function);
                    to.put(twig.calls);
                }
                to.measure(twig.cost);
            }
        }
    }

    fn unpack(from: &mut Unpacker<'_>, segments: usize) -> Option<Self> {
        let (mut twigs, mut roots) = (Vec::new(), vec![0]);
        for _ in 0..segments {
            let root = twigs.len() as u32;
            for nth in from.indices()? {
                let mut twig = Twig::new(NO_PARENT, FunctionId::UNKNOWN);
                if nth > 0 {
                    let parent = nth.checked_sub(from.take()?).filter(|&parent| parent < nth)?;
                    twig = Twig::new(root + parent as u32, from.function()?);
                    twig.calls = from.take()?;
                }
                twig.cost = from.measure()?;
                twigs.push(twig);
            }
            roots.push(twigs.len() as u32);
        }
        Some(Self { twigs, roots })
    }
}
