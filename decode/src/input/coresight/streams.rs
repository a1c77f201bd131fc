//! Deals the fragments of all rings out to the streams of CPUs or threads.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::deformat::{Sources, bytes_in};
use super::fragments::{self, Content, Fragment, Start};
use super::units::{Source, Units, read_alike};
use crate::cs;
use crate::flow::GapCause;
use crate::input::ring::{Ring, RingKind};
use crate::input::warning::any;
use crate::input::{Input, OpenProblem, WarningKind};
use crate::stream::{Run, Stream};

/// Fewer bytes than this before an A-Sync are the last packets that a unit flushed.
const LEAST_DAMAGE: usize = 32;

/// Adds the streams to `input`, and returns how many bytes of the rings the file lacks.
pub(super) fn gather(rings: &[Ring], units: &Units, input: &mut Input) -> Result<u64, OpenProblem> {
    let (fragments, missing): (Vec<_>, Vec<_>) = rings.iter().map(fragments::cut).unzip();
    let missing = missing.into_iter().fold(0, u64::saturating_add);
    let mut fragments: Vec<_> = fragments.into_iter().flatten().collect();
    // Whichever CPU stops last gets all that a shared sink holds, so one CPU's trace is in many rings.
    fragments.sort_by_key(|fragment| fragment.time);
    let contents: Vec<_> = fragments.par_iter().map(Fragment::unpack).collect();

    let mut dealer = Dealer::new(units);
    for (fragment, content) in fragments.iter().zip(contents) {
        dealer.deal(fragment, content);
    }
    for ring in rings {
        dealer.add_seams(ring);
    }
    let mut used = dealer.streams.iter().filter_map(|stream| stream.unit);
    if let Some(feature) = used.find_map(|unit| unit.protocol.unsupported()) {
        return Err(OpenProblem::UnsupportedTrace(feature.into()));
    }
    dealer.warnings().for_each(|kind| input.warn(kind));
    input.streams.extend(dealer.streams);
    Ok(missing)
}

struct Dealer<'a> {
    units: &'a Units,
    streams: Vec<Stream>,
    /// The streams that each ring has added to.
    fed: BTreeMap<u32, BTreeSet<usize>>,
    /// How many bytes each trace ID without a source has.
    strays: BTreeMap<u8, u64>,
    unframed: u64,
    undecodable: u64,
}

impl<'a> Dealer<'a> {
    fn new(units: &'a Units) -> Self {
        let (fed, strays) = Default::default();
        Self { units, streams: Vec::new(), fed, strays, unframed: 0, undecodable: 0 }
    }

    fn deal(&mut self, fragment: &Fragment<'_>, content: Content) {
        match content {
            Content::Raw(run) => match self.units.on(fragment.cpu) {
                Some(source) => self.append(fragment, source, vec![run], false),
                None => self.unframed += run.len() as u64,
            },
            Content::Frames(sources) => self.deal_frames(fragment, sources),
        }
        if let Some(cause) = fragment.gap_after {
            for index in self.fed_by(fragment.ring) {
                mark(&mut self.streams[index], cause);
            }
        }
    }

    fn deal_frames(&mut self, fragment: &Fragment<'_>, sources: Sources) {
        self.unframed += sources.unframed_bytes;
        let mut by_offset: Vec<_> = sources.runs.into_iter().collect();
        by_offset.sort_by_key(|(_, runs)| runs.first().map(|run| run.offset_at(0)));
        for (id, runs) in by_offset {
            match self.units.with_id(id, fragment.cpu) {
                Some(source) => self.append(fragment, source, runs, sources.follows_loss),
                None => *self.strays.entry(id).or_default() += bytes_in(&runs),
            }
        }
    }

    fn append(&mut self, from: &Fragment<'_>, source: Source, runs: Vec<Run>, has_barrier: bool) {
        let index = self.stream_of(from.ring, source);
        let stream = &mut self.streams[index];
        let skipped = runs.first().map_or(0, |run| damaged_start(&source.unit, run));
        let follows_loss =
            has_barrier || from.start == Start::Missing || from.has_wrapped && skipped > 0;
        match from.ring.kind {
            RingKind::Continuous if follows_loss => mark(stream, GapCause::LostData),
            _ if follows_loss && !stream.runs.is_empty() => {
                mark(stream, GapCause::BetweenSnapshots);
            }
            _ => {}
        }
        let follows_gap = stream.runs.last().is_some_and(|run| run.gap_after.is_some());
        if from.start == Start::Whole && !follows_loss && !follows_gap {
            self.undecodable += skipped;
        }
        stream.runs.extend(runs);
    }

    /// A thread keeps its stream as it moves between CPUs, so that its flow stays in order.
    fn stream_of(&mut self, ring: &Ring, source: Source) -> usize {
        let Stream { cpu, thread, ring: id, is_stitched, .. } = ring.stream;
        let cpu = cpu.map(|_| source.cpu);
        let fits = |it: &Stream| {
            (it.cpu, it.thread) == (cpu, thread)
                && it.unit.is_some_and(|unit| read_alike(&unit, &source.unit))
        };
        let index = self.streams.iter().position(fits).unwrap_or_else(|| {
            let unit = Some(source.unit);
            self.streams.push(Stream {
                cpu,
                thread,
                unit,
                ring: id,
                is_stitched,
                ..Stream::default()
            });
            self.streams.len() - 1
        });
        self.fed.entry(id.0).or_default().insert(index);
        index
    }

    /// The streams that a loss in `ring` may be missing from: at the least, that of its owner.
    fn fed_by(&mut self, ring: &Ring) -> Vec<usize> {
        if let Some(fed) = self.fed.get(&ring.stream.ring.0) {
            return fed.iter().copied().collect();
        }
        let owner = self.units.on(ring.stream.cpu);
        owner.map(|source| self.stream_of(ring, source)).into_iter().collect()
    }

    /// Seams are the ring's, so they are listed with only one of its streams.
    fn add_seams(&mut self, ring: &Ring) {
        if ring.stream.seams.is_empty() {
            return;
        }
        let fed = self.fed_by(ring).into_iter();
        if let Some(index) = fed.min_by_key(|&index| self.streams[index].cpu != ring.stream.cpu) {
            self.streams[index].seams.extend_from_slice(&ring.stream.seams);
        }
    }

    fn warnings(&self) -> impl Iterator<Item = WarningKind> {
        (WarningKind::for_strays(&self.strays).into_iter())
            .chain(any(self.unframed).map(WarningKind::UnframedBytes))
            .chain(any(self.undecodable).map(WarningKind::DamagedFragments))
    }
}

fn mark(stream: &mut Stream, cause: GapCause) {
    if stream.runs.is_empty() {
        stream.runs.push(Run::default());
    }
    if let Some(last) = stream.runs.last_mut() {
        last.gap_after.get_or_insert(cause);
    }
}

/// How many bytes precede the A-Sync with which a unit starts, if they show that it is missing.
fn damaged_start(unit: &cs::Unit, run: &Run) -> u64 {
    let skipped = cs::find_sync(unit, run, 0).unwrap_or(run.len());
    if run.has_content(skipped, &fragments::PADDING, LEAST_DAMAGE) { skipped as u64 } else { 0 }
}
