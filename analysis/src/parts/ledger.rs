//! Which shards of which recordings a part holds.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use auxtrace_decode::Decoder;
use serde::{Deserialize, Serialize};

use super::{Kind, PartError, Remarks};
use crate::Problems;

/// How many gaps, and how many recordings with gaps, a message lists.
const MOST_LISTED: usize = 8;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Ledger<K: Kind> {
    settings: K::Settings,
    /// By fingerprint.
    recordings: BTreeMap<u128, Recording<K::Piece>>,
    /// Of the recordings that are complete.
    total: Option<K::Total>,
}

#[derive(Serialize, Deserialize)]
struct Recording<Piece> {
    shards: u32,
    /// The decoder's fingerprint.
    cut: u128,
    remarks: Remarks,
    /// Shards in a row, by the first, each with the last. Empty once the recording is complete.
    rows: BTreeMap<u32, (u32, Piece)>,
}

/// What a ledger can do whatever its kind.
pub(super) trait Book {
    fn command(&self) -> String;
    fn rename(&mut self, name: &str);
    fn remarks(&self) -> Vec<Remarks>;
    fn is_sound(&self) -> bool;
}

impl<K: Kind> Ledger<K> {
    pub(super) fn new(
        decoder: &Decoder<'_>,
        problems: &Problems,
        settings: K::Settings,
        piece: K::Piece,
    ) -> Self {
        let (trace, shard) = (decoder.trace(), decoder.current_shard());
        let mut recording = Recording {
            shards: shard.count(),
            cut: decoder.fingerprint(),
            remarks: Remarks::new(decoder, problems),
            rows: BTreeMap::from([(shard.number(), (shard.number(), piece))]),
        };
        let total = recording.take_whole().map(|piece| K::fold(&settings, piece));
        Self { settings, recordings: BTreeMap::from([(trace.fingerprint(), recording)]), total }
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.settings == other.settings
    }

    pub(super) fn merge(&mut self, other: Self) -> Result<(), PartError> {
        for (id, theirs) in &other.recordings {
            self.recordings.get(id).map_or(Ok(()), |ours| ours.admit(theirs))?;
        }
        self.add(other.total);
        for (id, theirs) in other.recordings {
            match self.recordings.entry(id) {
                Entry::Vacant(place) => drop(place.insert(theirs)),
                Entry::Occupied(ours) => {
                    let ours = ours.into_mut();
                    ours.merge(theirs, |piece, next| K::join(&self.settings, piece, next));
                    let whole = ours.take_whole().map(|piece| K::fold(&self.settings, piece));
                    self.add(whole);
                }
            }
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<K::Output, PartError> {
        let mut lacking: Vec<_> = self.recordings.values().filter_map(Recording::lack).collect();
        lacking.sort();
        match self.total {
            Some(total) if lacking.is_empty() && self.recordings.len() > 1 => {
                let names = self.recordings.into_iter().map(|(id, it)| (id, it.remarks.name));
                Ok(K::finish_several(self.settings, total, &names.collect()))
            }
            Some(total) if lacking.is_empty() => Ok(K::finish(self.settings, total)),
            _ => Err(PartError::Missing(listed(lacking, "; ", "recordings"))),
        }
    }

    fn add(&mut self, other: Option<K::Total>) {
        match (&mut self.total, other) {
            (Some(total), Some(other)) => K::add(&self.settings, total, other),
            (total @ None, other) => *total = other,
            (Some(_), None) => {}
        }
    }
}

impl<K: Kind> Book for Ledger<K> {
    fn command(&self) -> String {
        K::command(&self.settings)
    }

    fn rename(&mut self, name: &str) {
        self.recordings.values_mut().for_each(|recording| recording.remarks.name = name.into());
    }

    fn remarks(&self) -> Vec<Remarks> {
        let mut all: Vec<_> = self.recordings.values().map(Recording::remarks_so_far).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    fn is_sound(&self) -> bool {
        let recordings = || self.recordings.values();
        let pieces: Vec<_> = recordings().flat_map(|it| it.rows.values()).map(|it| &it.1).collect();
        !self.recordings.is_empty()
            && recordings().all(Recording::is_sound)
            && recordings().any(|it| it.rows.is_empty()) == self.total.is_some()
            && K::is_sound(&self.settings, self.total.as_ref(), &pieces)
    }
}

impl<Piece> Recording<Piece> {
    /// The first and last of each row of shards that it has.
    fn held(&self) -> impl Iterator<Item = (u32, u32)> {
        let all = self.rows.is_empty().then_some((1, self.shards));
        self.rows.iter().map(|(&first, &(last, _))| (first, last)).chain(all)
    }

    fn remarks_so_far(&self) -> Remarks {
        let mut remarks = self.remarks.clone();
        // The selection may yet match in a shard that is missing.
        remarks.is_nothing_selected &= self.rows.is_empty();
        remarks
    }

    fn admit(&self, other: &Self) -> Result<(), PartError> {
        let (recording, shards) = (other.remarks.name.clone(), self.shards);
        if shards != other.shards {
            return Err(PartError::OtherCount { recording, ours: shards, theirs: other.shards });
        }
        let shared = |(first, last): (u32, u32)| match self.rows.range(..=last).next_back() {
            Some((&start, &(end, _))) => (end >= first).then(|| start.max(first)),
            None => self.rows.is_empty().then_some(first),
        };
        if let Some(shard) = other.held().find_map(shared) {
            return Err(PartError::Repeated { recording, shard, shards });
        }
        if self.cut == other.cut { Ok(()) } else { Err(PartError::OtherCut { recording }) }
    }

    fn merge(&mut self, mut other: Self, join: impl Fn(&mut Piece, Piece)) {
        // The first shard's remarks lead, so that the order of merging does not show.
        if other.held().next() < self.held().next() {
            std::mem::swap(&mut self.remarks, &mut other.remarks);
        }
        self.remarks.merge(other.remarks);
        for (first, (mut last, mut piece)) in other.rows {
            if let Some((end, next)) = last.checked_add(1).and_then(|it| self.rows.remove(&it)) {
                join(&mut piece, next);
                last = end;
            }
            match self.rows.range_mut(..first).next_back() {
                Some((_, (end, before))) if *end + 1 == first => {
                    join(before, piece);
                    *end = last;
                }
                _ => drop(self.rows.insert(first, (last, piece))),
            }
        }
    }

    fn take_whole(&mut self) -> Option<Piece> {
        let row = self.rows.first_entry().filter(|it| (*it.key(), it.get().0) == (1, self.shards));
        Some(row?.remove().1)
    }

    /// The missing shards in words, if there are any.
    fn lack(&self) -> Option<String> {
        let (shards, mut next, mut gaps) = (u64::from(self.shards), 1, Vec::new());
        let held = self.held().map(|(first, last)| (u64::from(first), u64::from(last)));
        for (first, last) in held.chain([(shards + 1, 0)]) {
            match first - next {
                0 => {}
                few @ 1..=3 => gaps.extend((next..next + few).map(|it| format!("{it}/{shards}"))),
                _ => gaps.push(format!("{next}/{shards} to {}/{shards}", first - 1)),
            }
            next = last + 1;
        }
        (!gaps.is_empty())
            .then(|| format!("{} of {}", listed(gaps, ", ", "gaps"), self.remarks.name))
    }

    /// Whether its rows are in range, apart, and not yet the whole.
    fn is_sound(&self) -> bool {
        let mut next = 1;
        let are_apart = self.held().all(|(first, last)| {
            let fits = next <= u64::from(first) && first <= last && last <= self.shards;
            next = u64::from(last) + 2;
            fits
        });
        are_apart && self.rows.is_empty() == self.lack().is_none()
    }
}

fn listed(mut items: Vec<String>, separator: &str, noun: &str) -> String {
    if items.len() > MOST_LISTED + 1 {
        let more = items.split_off(MOST_LISTED).len();
        items.push(format!("and {more} more {noun}"));
    }
    items.join(separator)
}
