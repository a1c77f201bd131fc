//! Tracepoints' samples: their fields, their text, and what they say of the scheduler.

mod evaluate;
mod format;
mod parse;
mod printf;
pub(crate) mod scheduler;

use std::collections::BTreeMap;
use std::sync::Arc;

use auxtrace_decode::Trace;
use auxtrace_perf_data::{Event, PerfData, Record, RecordType, Sample};

use self::evaluate::Scope;
use self::format::Format;
use crate::text::escape;

const PMU_TYPE: u32 = 2;

/// What one recording says about its tracepoints.
#[derive(Default)]
struct Catalogue {
    formats: BTreeMap<u64, Format>,
    /// The kernel's constant strings, by address.
    strings: BTreeMap<u64, Vec<u8>>,
    long_size: usize,
    is_damaged: bool,
}

impl Catalogue {
    /// One for each file. In a folder, files of records have no features, and follow their header.
    fn of_each_file(trace: &Trace) -> Vec<Arc<Self>> {
        let mut latest = Arc::default();
        let catalogues = trace.recordings().iter().map(|recording| {
            if recording.data.features().iter().next().is_some() {
                latest = Arc::new(Self::new(&recording.data));
            }
            Arc::clone(&latest)
        });
        catalogues.collect()
    }

    fn new(file: &PerfData) -> Self {
        let Some(data) = file.features().tracing_data() else { return Self::default() };
        let string = |line: &str| {
            let (address, text) = line.strip_prefix("0x")?.split_once(" : \"")?;
            let text = text.strip_suffix('"')?;
            let text = text.strip_suffix("\\n").unwrap_or(text);
            Some((u64::from_str_radix(address, 16).ok()?, text.into()))
        };
        Self {
            formats: data.formats.iter().filter_map(|(_, text)| Format::parse(text)).collect(),
            strings: String::from_utf8_lossy(data.strings).lines().filter_map(string).collect(),
            long_size: if data.long_size == 4 { 4 } else { 8 },
            is_damaged: data.is_damaged,
        }
    }

    fn complaint(&self, event: &Event) -> Option<String> {
        let name = escape(event.name.as_bytes());
        let Some(format) = self.formats.get(&event.attr.config) else {
            let why = if self.is_damaged { "is cut or corrupt, and " } else { "" };
            return Some(format!(
                "the recording's tracing data {why}has no format for {name}, so its fields are \
                 not shown"
            ));
        };
        let why = escape(format.print.as_ref().err()?.as_bytes());
        Some(format!("the format of {name} {why}, so its fields are shown as name=value"))
    }
}

/// The tracepoints whose samples cannot be printed as their formats ask, a line each.
pub fn warnings(trace: &Trace) -> Vec<String> {
    let mut all = Vec::new();
    for (recording, catalogue) in trace.recordings().iter().zip(Catalogue::of_each_file(trace)) {
        let events = recording.data.events().iter().filter(|event| is_tracepoint(event));
        all.extend(events.filter_map(|event| catalogue.complaint(event)));
    }
    all.sort();
    all.dedup();
    all
}

fn is_tracepoint(event: &Event) -> bool {
    event.attr.pmu_type == PMU_TYPE
}

/// The tracepoints of all a trace's recordings.
pub(crate) struct Tracepoints<'a> {
    trace: &'a Trace,
    catalogues: Vec<Arc<Catalogue>>,
}

/// One sample of a tracepoint.
pub(crate) struct Hit<'a> {
    /// Such as `sched:sched_switch`, perhaps with modifiers. It is not escaped.
    pub name: &'a str,
    pub time: u64,
    pub cpu: Option<u32>,
    pub tid: Option<i32>,
    scope: Scope<'a>,
}

impl<'a> Tracepoints<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self { trace, catalogues: Catalogue::of_each_file(trace) }
    }

    /// `None` unless `event`, of the `file`th recording, is a tracepoint with a format.
    pub fn hit<'h>(
        &'h self,
        file: usize,
        event: &'h Event,
        sample: &Sample<'h>,
    ) -> Option<Hit<'h>> {
        let catalogue = self.catalogues.get(file).filter(|_| is_tracepoint(event))?;
        let format = catalogue.formats.get(&event.attr.config)?;
        let (id, spaces) = (sample.sample_id, self.trace.sideband().address_spaces());
        let time = id.time.unwrap_or(0);
        let code = (spaces, spaces.view(id.pid.unwrap_or(-1), time));
        let scope = Scope { catalogue, format, raw: sample.raw, code };
        Some(Hit { name: &event.name, time, cpu: id.cpu, tid: id.tid, scope })
    }

    /// In the order of the files, which is not that of time.
    pub fn hits(&self) -> impl Iterator<Item = Hit<'_>> {
        let files = self.trace.recordings().iter().enumerate();
        let files = files.filter(|(file, _)| !self.catalogues[*file].formats.is_empty());
        files.flat_map(move |(file, recording)| {
            let samples = recording.data.records().filter(|it| it.kind() == RecordType::SAMPLE);
            samples.filter_map(move |raw| match raw.parse() {
                Ok(Record::Sample(sample)) => self.hit(file, raw.event()?, &sample),
                _ => None,
            })
        })
    }
}

impl<'a> Hit<'a> {
    /// The tracepoint's own name, without its system.
    pub fn kind(&self) -> &'a str {
        &self.scope.format.name
    }

    pub fn number(&self, field: &str) -> Option<u64> {
        self.scope.format.field(field)?.number(self.scope.raw)
    }

    pub fn string(&self, field: &str) -> Option<&'a [u8]> {
        self.scope.format.field(field)?.bytes(self.scope.raw).map(format::until_nul)
    }

    /// Its fields as its format prints them, escaped.
    pub fn text(&self) -> String {
        let print = self.scope.format.print.as_ref().ok();
        let text = print.and_then(|print| printf::print(print, &self.scope));
        let text = text.unwrap_or_else(|| self.scope.format.list_fields(self.scope.raw));
        escape(text.strip_suffix(b"\n").unwrap_or(&text)).into_owned()
    }
}
