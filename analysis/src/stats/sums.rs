//! The totals of shards and of recordings, and how they add up.

use std::collections::{BTreeMap, BTreeSet};

use auxtrace_decode::packets;
use serde::{Deserialize, Serialize};

use super::Stats;
use super::counter::Counts;
use super::digest::{self, Waiting};
use super::facts::{Facts, StreamRow};
use super::images::Rows;
use crate::Problems;
use crate::count::Count;
use crate::parts::Kind;

pub(crate) struct Sharded;

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub digest: bool,
    pub packets: bool,
}

/// What adds up over shards and recordings alike.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Found {
    pub errors: BTreeMap<String, u64>,
    pub gaps: BTreeMap<String, u64>,
    pub images: Rows,
    pub packets: Option<Packets>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Packets {
    pub by_name: BTreeMap<String, u64>,
    pub bad: u64,
    pub skipped_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    /// Orders the recordings' streams.
    pub(super) recording: u128,
    pub(super) facts: Facts,
    pub(super) streams: Vec<StreamRow>,
    /// Each by its process and its own number.
    pub(super) threads: BTreeSet<(i32, i32)>,
    pub(super) found: Found,
    /// Whether there is no flow, when that or else the records start, and the time of day then.
    pub(super) start: Option<(bool, u64, u64)>,
    pub(super) digest: Option<Waiting>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Total {
    pub(super) facts: Facts,
    /// By recording.
    pub(super) streams: BTreeMap<u128, Vec<StreamRow>>,
    pub(super) threads: u64,
    pub(super) found: Found,
    pub(super) duration: Option<u64>,
    pub(super) start_realtime: Option<u64>,
    /// Only one recording has one.
    pub(super) digest: Option<u64>,
}

impl Kind for Sharded {
    type Settings = Settings;
    type Piece = Piece;
    type Total = Total;
    type Output = Stats;

    fn command(settings: &Settings) -> String {
        let flags = [(settings.packets, " --packets"), (settings.digest, " --digest")];
        flags.iter().filter(|it| it.0).fold("stats".to_owned(), |words, it| words + it.1)
    }

    fn join(_: &Settings, piece: &mut Piece, next: Piece) {
        for (ours, theirs) in piece.streams.iter_mut().zip(next.streams) {
            ours.counts.add(theirs.counts);
        }
        piece.threads.extend(next.threads);
        piece.found.add(next.found);
        piece.start = piece.start.into_iter().chain(next.start).min();
        if let Some((ours, theirs)) = piece.digest.as_mut().zip(next.digest) {
            ours.extend(theirs);
        }
    }

    fn fold(_: &Settings, piece: Piece) -> Total {
        piece.into()
    }

    fn add(_: &Settings, total: &mut Total, other: Total) {
        total.facts.add(other.facts);
        total.streams.extend(other.streams);
        total.threads.grow(other.threads);
        total.found.add(other.found);
        let duration = total.duration.into_iter().chain(other.duration).reduce(u64::saturating_add);
        total.duration = duration.filter(|_| total.facts.time_base.is_some());
        total.start_realtime = total.start_realtime.into_iter().chain(other.start_realtime).min();
        total.digest = None;
    }

    fn finish(_: Settings, total: Total) -> Stats {
        Stats { total, problems: Problems::default() }
    }
}

impl From<Piece> for Total {
    fn from(piece: Piece) -> Self {
        let mut total = Self {
            facts: piece.facts,
            streams: BTreeMap::from([(piece.recording, piece.streams)]),
            threads: piece.threads.len() as u64,
            found: piece.found,
            duration: None,
            start_realtime: piece.start.map(|(.., realtime)| realtime),
            digest: piece.digest.map(digest::value),
        };
        total.duration = total.counts().span.map(|(first, last)| last.saturating_sub(first));
        total
    }
}

impl Total {
    pub(super) fn streams(&self) -> impl Iterator<Item = &StreamRow> {
        self.streams.values().flatten()
    }

    pub(super) fn counts(&self) -> Counts {
        let mut total = Counts::default();
        self.streams().for_each(|stream| total.add(stream.counts));
        total
    }
}

impl Found {
    fn add(&mut self, other: Self) {
        add_counts(&mut self.errors, other.errors);
        add_counts(&mut self.gaps, other.gaps);
        add_counts(&mut self.images, other.images);
        if let Some((ours, theirs)) = self.packets.as_mut().zip(other.packets) {
            add_counts(&mut ours.by_name, theirs.by_name);
            ours.bad.grow(theirs.bad);
            ours.skipped_bytes.grow(theirs.skipped_bytes);
        }
    }
}

impl From<packets::Counts> for Packets {
    fn from(counts: packets::Counts) -> Self {
        Self {
            by_name: owned(counts.by_name),
            bad: counts.bad,
            skipped_bytes: counts.skipped_bytes,
        }
    }
}

pub(super) fn owned(counts: BTreeMap<&str, u64>) -> BTreeMap<String, u64> {
    counts.into_iter().map(|(name, count)| (name.to_owned(), count)).collect()
}

fn add_counts<K: Ord>(ours: &mut BTreeMap<K, u64>, theirs: BTreeMap<K, u64>) {
    for (key, count) in theirs {
        ours.entry(key).or_default().grow(count);
    }
}
