//! From AUXTRACE records and AUX samples to streams.

mod growing;

use std::collections::{BTreeMap, BTreeSet};

use auxtrace_perf_data::{
    Aux, AuxFlags, AuxtraceInfo, Bytes, IdIndexEntry, PerfData, Record, SampleId, TimeConv,
};
use rustc_hash::FxHashMap;

use crate::flow::Thread;
use crate::input::ring::RingKind;
use crate::input::{self, coresight::Announcement};
use crate::stream::{Segment, Stream};

/// Whose trace a ring holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Cpu(u32),
    Thread(i32),
    Unknown,
}

impl Source {
    fn new(cpu: i64, tid: i64) -> Self {
        match (cpu as i32, tid as i32) {
            (cpu @ 0.., _) => Self::Cpu(cpu as u32),
            (_, tid @ 0..) => Self::Thread(tid),
            _ => Self::Unknown,
        }
    }

    fn stream(self, thread: impl Fn(i32) -> Thread) -> Stream {
        match self {
            Self::Cpu(cpu) => Stream { cpu: Some(cpu), ..Stream::default() },
            Self::Thread(tid) => Stream { thread: Some(thread(tid)), ..Stream::default() },
            Self::Unknown => Stream::default(),
        }
    }
}

#[derive(Clone)]
struct Ring {
    source: Source,
    tid: i32,
    /// The reads of each file.
    files: Vec<Vec<Segment>>,
}

#[derive(Clone, Default)]
pub(in crate::input) struct Rings {
    by_index: BTreeMap<u32, Ring>,
    by_source: BTreeSet<(Source, u32)>,
    /// How many files have been begun.
    files: usize,
    is_pt: bool,
    samples: Vec<(SampleId, Bytes)>,
    aux_records: Vec<(SampleId, Aux)>,
    hardware_ids: Vec<(SampleId, u64)>,
    /// Where each event ID was opened.
    opened: FxHashMap<u64, IdIndexEntry>,
}

impl Rings {
    pub fn begin_file(&mut self) {
        self.files += 1;
    }

    pub fn count(&self) -> u64 {
        self.by_index.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        let mut reads = self.by_index.values().flat_map(|ring| &ring.files).flatten();
        reads.all(|read| read.bytes.is_empty()) && self.samples.is_empty()
    }

    /// The CPUs whose rings were opened for one thread, each with that thread's id.
    pub fn owners(&self) -> Vec<(u32, i32)> {
        let owner = |ring: &Ring| match ring.source {
            Source::Cpu(cpu) if ring.tid >= 0 => Some((cpu, ring.tid)),
            _ => None,
        };
        self.by_index.values().filter_map(owner).collect()
    }

    pub fn visit(&mut self, data: &PerfData, record: &Record<'_>, id: SampleId) {
        match record {
            Record::Auxtrace(piece) => {
                let source = Source::new(piece.cpu.into(), piece.tid.into());
                let ring = || {
                    self.by_source.insert((source, piece.idx));
                    Ring { source, tid: piece.tid, files: Vec::new() }
                };
                let files = &mut self.by_index.entry(piece.idx).or_insert_with(ring).files;
                files.resize_with(self.files, Vec::new);
                files[self.files - 1].push(Segment {
                    bytes: data.share(piece.data),
                    offset: piece.offset,
                    reference: Some(piece.reference).filter(|&tsc| tsc != 0),
                });
            }
            Record::Sample(sample) if !sample.aux.is_empty() => {
                self.samples.push((id, data.share(sample.aux)));
            }
            Record::AuxtraceInfo(AuxtraceInfo::IntelPt(_)) => self.is_pt = true,
            // There is one for each context switch, and PT needs only those that tell of a loss.
            Record::Aux(aux) if self.is_pt && aux.flags == AuxFlags::default() => {}
            Record::Aux(aux) => self.aux_records.push((id, *aux)),
            Record::AuxOutputHwId(value) => self.hardware_ids.push((id, *value)),
            Record::IdIndex(index) => {
                self.opened.extend(index.entries.iter().map(|entry| (entry.id, entry)));
            }
            _ => {}
        }
    }

    /// The CoreSight trace IDs that the kernel gave out, each once.
    pub fn announcements(&self) -> Vec<Announcement> {
        let announcement = |&(id, value): &(SampleId, u64)| {
            let cpu = id.cpu.or_else(|| self.opened_at(id)?.cpu.try_into().ok());
            Announcement { cpu, value }
        };
        self.hardware_ids.iter().map(announcement).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// How many bytes the kernel wrote to rings of which the file has nothing.
    pub fn unread_bytes(&self) -> u64 {
        let unread = self.aux_records.iter().filter(|(id, _)| self.ring_of(*id).is_none());
        unread.map(|(_, aux)| aux.size).fold(0, u64::saturating_add)
    }

    /// `clock` dates AUX samples.
    pub fn finish(
        mut self,
        snapshot: bool,
        thread: impl Fn(i32) -> Thread,
        clock: Option<TimeConv>,
    ) -> Vec<input::Ring> {
        let mut rings = Vec::new();
        let ring = |source: Source, id, kind, files, aux_records| input::Ring {
            stream: Stream { ring: id, ..source.stream(&thread) },
            kind,
            files,
            aux_records,
        };
        for (source, (id, reads)) in self.take_samples(clock) {
            rings.push(ring(source, id, RingKind::Samples, vec![reads], Vec::new()));
        }
        let mut aux_records: FxHashMap<u32, Vec<_>> = FxHashMap::default();
        for &(id, aux) in &self.aux_records {
            if let Some(index) = self.ring_of(id) {
                aux_records.entry(index).or_default().push((id, aux));
            }
        }
        let kind = if snapshot { RingKind::Snapshots } else { RingKind::Continuous };
        for (index, Ring { source, tid, mut files }) in self.by_index {
            for reads in files.iter_mut().filter(|_| !snapshot) {
                reads.retain(|read| !read.bytes.is_empty());
            }
            let aux_records = aux_records.remove(&index).unwrap_or_default();
            rings.push(ring(source, (index, tid), kind, files, aux_records));
        }
        rings
    }

    /// Each source's ring, and its samples in time order, with offsets as if they lay end to end.
    fn take_samples(
        &mut self,
        clock: Option<TimeConv>,
    ) -> BTreeMap<Source, ((u32, i32), Vec<Segment>)> {
        self.samples.sort_by_key(|(id, _)| id.time);
        let mut sources = BTreeMap::new();
        for (id, bytes) in std::mem::take(&mut self.samples) {
            let source = match self.opened_at(id) {
                Some(entry) => Source::new(entry.cpu, entry.tid),
                None => Source::new(id.cpu.map_or(-1, i64::from), id.tid.map_or(-1, i64::from)),
            };
            let ring = match self.opened_at(id) {
                Some(entry) => (entry.idx as u32, entry.tid as i32),
                None => (sources.len() as u32, id.tid.unwrap_or(-1)),
            };
            let (_, buffers): &mut (_, Vec<Segment>) =
                sources.entry(source).or_insert((ring, Vec::new()));
            let offset = buffers.last().map_or(0, |last| last.offset + last.bytes.len() as u64);
            let reference = clock.zip(id.time).map(|(clock, time)| clock.ns_to_tsc(time));
            buffers.push(Segment { bytes, offset, reference });
        }
        sources
    }

    /// The index of the ring that a kernel record speaks of.
    fn ring_of(&self, id: SampleId) -> Option<u32> {
        if let Some(entry) = self.opened_at(id) {
            return entry.idx.try_into().ok().filter(|index| self.by_index.contains_key(index));
        }
        let cpus = [id.cpu.unwrap_or(0), id.cpu.unwrap_or(u32::MAX)].map(Source::Cpu);
        let threads = [id.tid.unwrap_or(0), id.tid.unwrap_or(i32::MAX)].map(Source::Thread);
        let between =
            |[first, last]: [Source; 2]| self.by_source.range((first, 0)..=(last, u32::MAX));
        let mut candidates = [cpus, threads, [Source::Unknown; 2]].into_iter().flat_map(between);
        candidates.next().filter(|_| candidates.next().is_none()).map(|&(_, index)| index)
    }

    fn opened_at(&self, id: SampleId) -> Option<&IdIndexEntry> {
        self.opened.get(&id.id?)
    }
}
