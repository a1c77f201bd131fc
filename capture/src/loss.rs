//! Counting what is lost, and making the records that say so. See `docs/formats.md`.

pub use auxtrace_perf_data::Losses;
use auxtrace_perf_data::{
    Attr, Aux, AuxFlags, Event, Lost, Misc, Origin, PerfData, Record, RecordType, SampleId, Shed,
};
use rustc_hash::FxHashMap;

use crate::entry::{Header, field};
use crate::source::{Description, Piece, Wrapped};

/// The losses so far, and those that the recording does not yet admit to.
#[derive(Default)]
pub struct Ledger {
    total: Losses,
    /// The recorder's own losses since the last report. `Shed` lacks samples, which perf counts.
    shed: Shed,
    shed_samples: u64,
    /// The time of the newest record that concerns a loss.
    time: u64,
    /// For each ring, where its last hole ends.
    hole_ends: FxHashMap<u32, u64>,
    first_attr: Attr,
    /// For each ring, an event that was opened on it.
    ring_events: FxHashMap<u32, (u64, Attr)>,
    encoded: Vec<u8>,
}

impl Ledger {
    pub fn describe(&mut self, description: &Description) {
        let events = &description.events;
        self.first_attr = events.first().map(|event| event.attr).unwrap_or_default();
        self.ring_events = ring_events(description);
    }

    pub fn total(&self) -> Losses {
        self.total
    }

    /// Counts the loss that a source's record tells of, and says whether there is one.
    #[inline]
    pub fn count_told(&mut self, header: Header, record: Wrapped<'_>) -> bool {
        let add = |total: &mut u64, count: u64| {
            *total = total.saturating_add(count);
            count > 0
        };
        let total = &mut self.total;
        match header.kind {
            RecordType::LOST => add(&mut total.kernel_records, field(record, 16)),
            RecordType::LOST_SAMPLES => add(&mut total.samples, field(record, 8)),
            RecordType::AUX => {
                let flags = AuxFlags(field(record, 24));
                // The pause that revives tracing belongs to a truncation that has been counted.
                flags.contains(AuxFlags::SHED)
                    || add(&mut total.aux_truncations, flags.has_stopped().into())
                        | add(&mut total.aux_partials, flags.contains(AuxFlags::PARTIAL).into())
            }
            RecordType::MMAP | RecordType::MMAP2 => {
                let timed_out = Misc(header.misc).contains(Misc::PROC_MAP_PARSE_TIMEOUT);
                add(&mut total.map_timeouts, timed_out.into())
            }
            _ => false,
        }
    }

    pub fn note_time(&mut self, time: u64) {
        self.time = self.time.max(time);
    }

    pub fn drop_record(&mut self, kind: RecordType) {
        if kind == RecordType::SAMPLE {
            self.total.samples = self.total.samples.saturating_add(1);
            self.shed_samples += 1;
        } else {
            self.total.other_records += 1;
            self.shed.other_records += 1;
        }
    }

    pub fn cut_stack(&mut self) {
        self.total.cut_stacks += 1;
        self.shed.cut_stacks += 1;
    }

    /// Counts `len` bytes from `piece.offset` on. Gives the record that marks the hole, or nothing
    /// if they only lengthen one.
    pub fn drop_trace(&mut self, piece: Piece, len: u64) -> &[u8] {
        self.total.aux_bytes += len;
        self.shed.aux_bytes += len;
        self.encoded.clear();
        if self.hole_ends.insert(piece.ring, piece.offset + len) != Some(piece.offset) {
            let (id, attr) =
                self.ring_events.get(&piece.ring).copied().unwrap_or((0, self.first_attr));
            let sample_id = SampleId {
                tid: Some(piece.tid),
                id: Some(id),
                cpu: Some(piece.cpu as u32),
                ..self.sample_id()
            };
            let flags = AuxFlags::TRUNCATED | AuxFlags::SHED;
            self.encode(
                &Record::Aux(Aux { offset: piece.offset, size: 0, flags }),
                attr,
                sample_id,
            );
        }
        &self.encoded
    }

    pub fn has_unreported(&self) -> bool {
        self.shed != Shed::default() || self.shed_samples > 0
    }

    /// Offers `write` the records for what is unreported. If it refuses, that stays unreported.
    pub fn report(&mut self, write: impl FnOnce(&[u8]) -> bool) {
        let (shed, samples) = (self.shed, self.shed_samples);
        let lost = Lost { id: Shed::LOST_ID, count: shed.other_records };
        let records = [
            (samples > 0).then_some(Record::LostSamples(samples)),
            (lost.count > 0).then_some(Record::Lost(lost)),
            (shed != Shed::default()).then_some(Record::Shed(shed)),
        ];
        self.encoded.clear();
        for record in records.iter().flatten() {
            self.encode(record, self.first_attr, self.sample_id());
        }
        if write(&self.encoded) {
            self.shed = Shed::default();
            self.shed_samples = 0;
        }
    }

    fn sample_id(&self) -> SampleId {
        SampleId { pid: Some(-1), tid: Some(-1), time: Some(self.time), ..SampleId::default() }
    }

    fn encode(&mut self, record: &Record<'_>, attr: Attr, sample_id: SampleId) {
        let origin = Origin { attr: &attr, misc: Misc(0), sample_id };
        record.encode(&origin, &mut self.encoded).expect("records of losses are short");
    }
}

fn ring_events(description: &Description) -> FxHashMap<u32, (u64, Attr)> {
    let ids = |event: &Event| event.ids.iter().map(|&id| (id, event.attr)).collect::<Vec<_>>();
    let attrs: FxHashMap<_, _> = description.events.iter().flat_map(ids).collect();
    let mut rings = FxHashMap::default();
    let data = PerfData::from_records(description.records.clone().into(), &description.events);
    for record in data.iter().flat_map(PerfData::records) {
        let Ok(Record::IdIndex(index)) = record.parse() else { continue };
        for entry in index.entries.iter() {
            if let Some(&attr) = attrs.get(&entry.id) {
                rings.entry(entry.idx as u32).or_insert((entry.id, attr));
            }
        }
    }
    rings
}
