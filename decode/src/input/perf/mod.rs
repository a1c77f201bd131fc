//! `perf.data` recordings.

mod changes;
mod config;
mod folder;
mod jit;
mod kept;
mod parts;
mod rings;
mod series;

use std::num::NonZeroUsize;

use auxtrace_images::Images;
use auxtrace_perf_data::{
    AttrFlags, AuxFlags, AuxtraceInfo, AuxtraceKind, CoreSightInfo, FeatureId, Misc, PerfData,
    RawRecord, Record, RecordType, Shed, TimeConv, Warning,
};
use auxtrace_storage::Limit;
use rustc_hash::FxHashSet;

use self::changes::Changes;
pub(super) use self::changes::switch_changes;
pub(super) use self::folder::parse_files;
use self::jit::{Clocks, Jit};
pub(super) use self::parts::Parts;
pub(super) use self::rings::Rings;
pub(super) use self::series::{gather, gather_headless};
use super::coresight::{Recorded, splitting_on};
use super::error::{OpenError, OpenProblem};
use super::{Input, WarningKind};
use crate::cs::ThreadIds;
use crate::stream::Stream;
use crate::trace::{Facts, InputKind, Losses, Recording, tells_time};

const RINGS: Limit = Limit::count(1 << 18, "traced CPUs or threads");
/// Keeps the nodes of the address spaces, of which a mapping makes up to 200, within 32 bits.
const MAPPINGS: Limit = Limit::count(1 << 24, "mappings");

/// Reads the files of one recording.
pub(super) fn read(
    recordings: Vec<Recording>,
    threads: Option<NonZeroUsize>,
    images: &mut Images,
) -> Result<Input, OpenError> {
    let mut input = Input::new(&recordings[0].path, InputKind::PerfData);
    if let Some(number) = folder::first_missing(&recordings) {
        input.warn(WarningKind::MissingRecordFile(number));
    }
    let initial = initial_records(&recordings[0])?;
    let mut scan = Scan::new(&recordings[0].data);
    for Recording { path, data } in initial.iter().chain(&recordings) {
        scan.begin_file(data);
        let warnings = file_warnings(data).cloned();
        input.facts.warnings.extend(warnings.map(|warning| WarningKind::File(warning).at(path)));
        if data.compressed_records() > 0 {
            input.facts.count(RecordType::COMPRESSED, data.compressed_records() as u64);
        }
        data.records().for_each(|record| scan.visit(data, &record, &mut input.facts));
    }
    scan.finish(&mut input, threads, images).map_err(|problem| problem.at(&input.path))?;
    input.facts.recordings = recordings;
    Ok(input)
}

/// simpleperf lists the mappings of a whole system while it records, and keeps them in a feature.
fn initial_records(Recording { path, data }: &Recording) -> Result<Option<Recording>, OpenError> {
    let Some(section) = data.features().get(FeatureId::SIMPLEPERF_INIT_MAP) else {
        return Ok(None);
    };
    let data = PerfData::from_records(data.share(section), data.events())
        .map_err(|error| OpenProblem::PerfData(error).at(path))?;
    Ok(Some(Recording { path: path.clone(), data }))
}

/// Features follow the records, so that a cut takes them too is no news.
fn file_warnings(data: &PerfData) -> impl Iterator<Item = &Warning> {
    let is_cut = data.warnings().iter().any(|it| matches!(it, Warning::Cut { .. }));
    data.warnings().iter().filter(move |it| !(is_cut && matches!(it, Warning::MissingFeatures(_))))
}

/// An AUX record's event ID, time and offset.
type Told = (Option<u64>, Option<u64>, u64);

/// One pass over a recording's records.
struct Scan<'a> {
    header: &'a PerfData,
    info: Option<AuxtraceInfo<'a>>,
    time_conv: Option<TimeConv>,
    changes: Changes<'a>,
    rings: Rings,
    /// The AUX records that told of a loss, in this file and in earlier ones, which it may repeat.
    told: Vec<Told>,
    told_earlier: FxHashSet<Told>,
    unreadable: u64,
    first_unreadable: Option<String>,
}

impl<'a> Scan<'a> {
    fn new(header: &'a PerfData) -> Self {
        Self {
            header,
            info: None,
            time_conv: None,
            changes: Changes::default(),
            rings: Rings::default(),
            told: Vec::new(),
            told_earlier: FxHashSet::default(),
            unreadable: 0,
            first_unreadable: None,
        }
    }

    fn begin_file(&mut self, data: &'a PerfData) {
        self.changes.note_build_ids(data.features());
        self.changes.note_bpf_programs(data.features());
        self.rings.begin_file();
        self.told_earlier.extend(self.told.drain(..));
    }

    fn visit(&mut self, data: &PerfData, raw: &RawRecord<'a>, facts: &mut Facts) {
        facts.count(raw.kind(), 1);
        let record = match raw.parse() {
            Ok(record) => record,
            Err(error) => return self.skip(&error),
        };
        let id = raw.sample_id();
        if let Some(time) = id.time.filter(|&time| time != 0 && time != u64::MAX) {
            facts.note_time(time);
        }
        let losses = losses(&record, raw.misc());
        if let Record::Aux(aux) = record
            && losses != Losses::default()
        {
            let told = (id.id, id.time, aux.offset);
            if self.told_earlier.contains(&told) {
                return;
            }
            self.told.push(told);
        }
        facts.losses.add(losses);
        self.changes.visit(raw, &record, id);
        self.rings.visit(data, &record, id);
        match record {
            Record::AuxtraceInfo(info) => self.info = self.info.or(Some(info)),
            Record::TimeConv(time_conv) => self.time_conv = Some(time_conv),
            Record::Trigger(mark) => facts.triggers.push(mark.into()),
            Record::SavedCode(code) => {
                self.changes.load(code.jitdump).unwrap_or_else(|error| self.skip(&error));
            }
            _ => {}
        }
    }

    fn skip(&mut self, error: &dyn std::error::Error) {
        self.unreadable += 1;
        self.first_unreadable.get_or_insert_with(|| error.to_string());
    }

    fn finish(
        self,
        input: &mut Input,
        threads: Option<NonZeroUsize>,
        images: &mut Images,
    ) -> Result<(), OpenProblem> {
        let count = |kind| input.facts.record_counts.get(&kind).copied().unwrap_or(0);
        let mappings = count(RecordType::MMAP) + count(RecordType::MMAP2);
        MAPPINGS.check(mappings).and(RINGS.check(self.rings.count())).map_err(OpenProblem::Io)?;
        if let Some(first) = self.first_unreadable {
            input.warn(WarningKind::BadRecords { count: self.unreadable, first });
        }
        let mut timed = input.facts.span.is_some();
        input.pt.cpu = config::cpu_model(self.header.features());
        // simpleperf leaves the thread of every ring at 0.
        let is_simpleperf = self.header.features().get(FeatureId::SIMPLEPERF_META_INFO).is_some();
        let owners = if is_simpleperf { Vec::new() } else { self.rings.owners() };
        let thread = |tid| self.changes.thread(tid);
        match self.info {
            Some(AuxtraceInfo::Other { kind: AuxtraceKind::CS_ETM, words }) => {
                let info = CoreSightInfo::from_words(words).map_err(OpenProblem::CoreSight)?;
                if self.rings.is_empty() {
                    input.warn(WarningKind::NoAuxData);
                }
                let recorded = Recorded {
                    header: self.header,
                    time_conv: self.time_conv,
                    announcements: self.rings.announcements(),
                    unread_bytes: if info.snapshot { 0 } else { self.rings.unread_bytes() },
                    rings: self.rings.finish(info.snapshot, thread, None),
                    info,
                };
                timed &=
                    splitting_on(threads, || recorded.apply(input))? || input.streams.is_empty();
            }
            _ if self.rings.is_empty() => input.warn(WarningKind::NoAuxData),
            Some(AuxtraceInfo::IntelPt(info)) => {
                timed &= config::apply(&info, self.time_conv, self.header, input);
                input.rings = self.rings.finish(info.snapshot, thread, input.clock);
            }
            Some(other) => input.warn(WarningKind::UnsupportedAux(other.kind())),
            None => input.warn(WarningKind::UndescribedAux),
        }
        if !timed && self.changes.has_switches() && input.all_streams().any(needs_switches) {
            input.warn(WarningKind::UntimedSwitches);
        }
        let has_clock =
            |event: &auxtrace_perf_data::Event| event.attr.flags.contains(AttrFlags::USE_CLOCKID);
        let mut jit = Jit::new(Clocks {
            counter: input.clock.or(self.time_conv).filter(tells_time),
            is_chosen: self.header.events().iter().any(has_clock),
            is_emulated: self.header.features().is_emulated(),
        });
        input.history = self.changes.finish(&owners, &mut jit, images);
        input.facts.warnings.append(&mut jit.warnings);
        input.history.timed = timed;
        Ok(())
    }
}

fn needs_switches(stream: &Stream) -> bool {
    stream.cpu.is_some() && stream.unit.is_none_or(|unit| unit.thread_ids == ThreadIds::None)
}

fn losses(record: &Record<'_>, misc: Misc) -> Losses {
    let mut losses = Losses::default();
    match record {
        Record::Lost(lost) if lost.id != Shed::LOST_ID => losses.kernel_records = lost.count,
        Record::Shed(shed) => {
            losses.other_records = shed.other_records;
            losses.cut_stacks = shed.cut_stacks;
            losses.aux_bytes = shed.aux_bytes;
        }
        // With the flag, they are samples that the user's BPF filter rejected.
        Record::LostSamples(count) if !misc.contains(Misc::LOST_SAMPLES_BPF) => {
            losses.samples = *count;
        }
        Record::Mmap(_) => losses.map_timeouts = misc.contains(Misc::PROC_MAP_PARSE_TIMEOUT).into(),
        Record::Aux(aux) if !aux.flags.contains(AuxFlags::SHED) => {
            losses.aux_truncations = aux.flags.has_stopped().into();
            losses.aux_partials = aux.flags.contains(AuxFlags::PARTIAL).into();
        }
        _ => {}
    }
    losses
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use auxtrace_perf_data::Bytes;

    use super::*;

    /// A file with so many would take a gigabyte.
    #[test]
    fn mappings_past_the_limit_are_refused() {
        let data = PerfData::from_records(Bytes::new(), &[]).unwrap();
        let finish = |count: u64| {
            let mut input = Input::new(Path::new(""), InputKind::PerfData);
            input.facts.count(RecordType::MMAP, 1);
            input.facts.count(RecordType::MMAP2, count - 1);
            Scan::new(&data)
                .finish(&mut input, None, &mut Images::default())
                .map_err(|it| it.to_string())
        };
        assert_eq!(finish(1 << 24), Ok(()));
        assert_eq!(finish((1 << 24) + 1).unwrap_err(), "it is over the limit of 16777216 mappings");
    }
}
