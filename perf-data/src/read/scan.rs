//! The passes that opening a recording makes over its records.

use super::PerfData;
use super::header::MIN_ATTR_SIZE;
use super::inflate::Inflater;
use super::names::name_events;
use crate::frame::{Frame, Unframed};
use crate::wire::{Cursor, until_nul};
use crate::{Error, Event, EventUpdateKind, FeatureId, Record, RecordType, Warning};

/// From this length on, trace is worth leaving on the disk until it is needed.
const LONG_PAYLOAD: usize = 128 << 10;
const RECORDS_AFTER_PAYLOAD: usize = 8 << 10;

/// The records that `collect_descriptions` reads. Without them, a pass is saved.
const DESCRIPTIONS: [RecordType; 5] = [
    RecordType::ATTR,
    RecordType::FEATURE,
    RecordType::TRACING_DATA,
    RecordType::BUILD_ID,
    RecordType::EVENT_UPDATE,
];

impl PerfData {
    /// Finds where the records end, expands them, and collects what they say about the recording.
    pub(super) fn scan(&mut self, is_cut: bool) -> Result<(), Error> {
        let (mut is_compressed, mut has_descriptions) = (false, false);
        let warning = self.find_end(is_cut, |frame| {
            is_compressed |= frame.is_compressed();
            has_descriptions |= DESCRIPTIONS.contains(&frame.header.kind);
        });
        self.warnings.extend(warning);
        if is_compressed {
            self.inflate_records()?;
            let has = |id| self.features.get(id).is_some();
            if has(FeatureId::SIMPLEPERF_META_INFO) && !has(FeatureId::COMPRESSED) {
                self.inflate_trace()?;
            }
        }
        if is_compressed || has_descriptions {
            self.collect_descriptions();
        }
        name_events(&mut self.table.events, &self.features);
        Ok(())
    }

    fn find_end(&self, is_cut: bool, mut visit: impl FnMut(&Frame<'_>)) -> Option<Warning> {
        let mut frames = self.frames();
        let mut cut_payload = None;
        while let Some((offset, frame)) = frames.next() {
            visit(&frame);
            if frame.payload.len() >= LONG_PAYLOAD {
                let rest = &frames.file[frames.position..];
                auxtrace_storage::fetch(&rest[..rest.len().min(RECORDS_AFTER_PAYLOAD)]);
            }
            cut_payload = frame.payload_is_cut.then_some(offset);
        }
        let rest = &frames.file[frames.position..];
        let offset = cut_payload.unwrap_or(frames.position as u64);
        match Frame::first_of(rest) {
            Err(Unframed::BadSize(size)) => Some(Warning::BadRecordSize { offset, size }),
            _ => (is_cut || cut_payload.is_some() || !rest.is_empty())
                .then_some(Warning::Cut { offset }),
        }
    }

    fn inflate_records(&mut self) -> Result<(), Error> {
        let mut inflater = Inflater::new()?;
        let mut warning = None;
        for (offset, frame) in self.frames().filter(|(_, frame)| frame.is_compressed()) {
            warning = inflater.push(offset, &frame)?;
            if warning.is_some() {
                break;
            }
        }
        self.inflated = inflater.finish()?;
        self.warnings.extend(warning.or_else(|| self.inflated.check_records()));
        Ok(())
    }

    /// When simpleperf compresses records, it also compresses each piece of trace by itself.
    fn inflate_trace(&mut self) -> Result<(), Error> {
        let mut inflater = Inflater::new()?;
        let mut warnings = Vec::new();
        for (offset, frame) in self.frames() {
            if frame.header.kind == RecordType::AUXTRACE {
                inflater.restart()?;
                warnings.extend(inflater.push(offset, &frame)?);
            }
        }
        self.inflated_trace = inflater.finish()?;
        self.warnings.extend(warnings);
        Ok(())
    }

    /// The pipe format has records where the file format has sections.
    fn collect_descriptions(&mut self) {
        let (mut table, mut features) = (self.table.clone(), self.features.clone());
        let mut build_ids = Vec::new();
        let mut bad_event = None;
        for record in self.records() {
            match record.kind() {
                RecordType::ATTR => match read_event(record.body()) {
                    Some(event) => table.push(event),
                    None => bad_event = bad_event.or(Some(record.offset())),
                },
                RecordType::FEATURE => {
                    if let Some((id, section)) = read_feature(record.body()) {
                        features.set(id, self.share(section));
                    }
                }
                RecordType::TRACING_DATA => {
                    features.set(FeatureId::TRACING_DATA, self.share(record.payload()));
                }
                RecordType::BUILD_ID => build_ids.extend_from_slice(record.bytes()),
                RecordType::EVENT_UPDATE => {
                    if let Ok(Record::EventUpdate(update)) = record.parse()
                        && update.kind == EventUpdateKind::NAME
                        && let Some(index) = table.index_of_id(update.id)
                    {
                        table.events[index].name =
                            String::from_utf8_lossy(until_nul(update.data)).into_owned();
                    }
                }
                _ => {}
            }
        }
        if !build_ids.is_empty() {
            let listed = features.get(FeatureId::BUILD_ID).unwrap_or_default();
            features.set(FeatureId::BUILD_ID, [listed, &build_ids].concat());
        }
        self.warnings.extend(bad_event.map(|offset| Warning::BadEvent { offset }));
        (self.table, self.features) = (table, features);
    }
}

fn read_event(body: &[u8]) -> Option<Event> {
    let size: u32 = Cursor(body.get(4..)?).get()?;
    let (attr, ids) = body.split_at_checked(MIN_ATTR_SIZE.max(size as usize))?;
    let ids = Cursor(ids).list(ids.len() as u64 / 8)?.iter().collect();
    Some(Event { ids, ..Event::from_attr_bytes(attr) })
}

fn read_feature(body: &[u8]) -> Option<(FeatureId, &[u8])> {
    let mut body = Cursor(body);
    let id = FeatureId(body.get::<u64>()?.try_into().ok()?);
    // perf ends the series with an empty section, numbered one past the last that it knows.
    let is_end_mark = body.0.is_empty() && !matches!(id, FeatureId::BRANCH_STACK | FeatureId::STAT);
    (!is_end_mark).then_some((id, body.0))
}
