//! A trace with everything that is known about it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use auxtrace_images::Image;
pub use auxtrace_perf_data::Losses;
use auxtrace_perf_data::{Bytes, Event, PerfData, RecordType, TimeConv};

use crate::input::{self, OpenError, OpenOptions, Warning};
use crate::instalment::Instalment;
use crate::pt::config::{Config, CpuModel};
use crate::sideband::Sideband;
use crate::stream::Stream;
use crate::trigger::Trigger;
use crate::vm::{Guests, TscOffset};

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// The streams of one or more inputs, with their sideband and code.
#[derive(Debug)]
pub struct Trace {
    pub(crate) kind: InputKind,
    pub(crate) streams: Vec<Stream>,
    pub(crate) pt: Config,
    pub(crate) clock: Option<TimeConv>,
    pub(crate) sideband: Sideband,
    pub(crate) facts: Facts,
    pub(crate) tsc_offsets: Vec<TscOffset>,
    pub(crate) guests: OnceLock<Guests>,
}

/// What inputs say about themselves, apart from what decoding needs.
#[derive(Debug, Default)]
pub(crate) struct Facts {
    pub recordings: Vec<Recording>,
    pub event: Option<Event>,
    pub span: Option<RangeInclusive<u64>>,
    pub record_counts: BTreeMap<RecordType, u64>,
    pub losses: Losses,
    pub warnings: Vec<Warning>,
    /// What CoreSight rings hold, joined but not yet split by trace ID.
    pub sinks: Vec<Stream>,
    pub is_archived: bool,
    pub is_compressed: bool,
    pub instalment: Option<Instalment>,
    pub triggers: Vec<Trigger>,
    pub images: Vec<Arc<Image>>,
}

/// The format that a trace came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputKind {
    /// A `perf.data` file, pipe or folder.
    PerfData,
    /// Intel PT packets and nothing else.
    RawPt,
    /// What LLDB's `trace save` writes.
    LldbBundle,
    /// A folder in Arm's trace and debug snapshot format.
    ArmSnapshot,
}

// Partial results store a unit by its place here, so new ones go last.
/// The unit of a trace's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum TimeBase {
    /// Nanoseconds on perf's clock.
    Nanoseconds,
    /// Ticks of the processor's time stamp counter, or CoreSight's, whose rate is unknown.
    Ticks,
}

/// One `perf.data` file among the inputs.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recording {
    /// Where it came from; `-` for standard input.
    pub path: PathBuf,
    /// Its events, features and records.
    pub data: PerfData,
}

impl Trace {
    /// Opens files or folders, or standard input for `-`, telling their kind from their content.
    ///
    /// The rotated files of one recording are joined. Other inputs must be of one kind and
    /// configuration, and if they share a process or a CPU, must follow one another in time.
    pub fn open(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        options: &OpenOptions,
    ) -> Result<Self, OpenError> {
        let paths: Vec<_> = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        input::open(&paths, options)
    }

    /// A trace of one stream of Intel PT packets. `code` gives machine code, each piece with its
    /// address; only files that `options` names can make this fail.
    pub fn from_raw(
        packets: impl Into<Bytes>,
        code: impl IntoIterator<Item = (u64, Vec<u8>)>,
        options: &OpenOptions,
    ) -> Result<Self, OpenError> {
        input::from_memory(packets.into(), code, options)
    }

    /// The format that it came in.
    pub fn kind(&self) -> InputKind {
        self.kind
    }

    /// Whether it was read from an [`Archive`](crate::Archive). Its paths are then another machine's.
    pub fn is_archived(&self) -> bool {
        self.facts.is_archived
    }

    /// Whether an input was compressed as a whole, as by gzip.
    pub fn is_compressed(&self) -> bool {
        self.facts.is_compressed
    }

    /// The time that it reports, if it is one of a [`Live`](crate::Live) series.
    #[doc(hidden)]
    pub fn instalment(&self) -> Option<&Instalment> {
        self.facts.instalment.as_ref()
    }

    /// Whether it is packets alone, with no threads or mappings.
    pub fn is_raw(&self) -> bool {
        self.kind == InputKind::RawPt
    }

    /// Its streams, by CPU and then by thread. A recording without AUX data has none.
    pub fn streams(&self) -> &[Stream] {
        &self.streams
    }

    /// Whether its streams are Arm CoreSight's rather than Intel PT's.
    pub fn is_coresight(&self) -> bool {
        self.streams.iter().any(|stream| stream.unit.is_some())
    }

    /// Whether it was recorded under an emulator: its flow is exact, and its time is a model.
    pub fn is_emulated(&self) -> bool {
        self.recordings().iter().any(|recording| recording.data.features().is_emulated())
    }

    /// Whether the streams are CPUs' rather than threads'.
    pub fn is_per_cpu(&self) -> bool {
        self.streams.iter().any(|stream| stream.cpu.is_some())
    }

    /// Its mappings, thread names and context switches.
    pub fn sideband(&self) -> &Sideband {
        &self.sideband
    }

    /// Its virtual machines. The first call reads every packet.
    pub fn guests(&self) -> &Guests {
        self.guests.get_or_init(|| Guests::learn(self))
    }

    /// Its virtual machines, if decoding or a call of [`guests`](Self::guests) has looked for them.
    #[doc(hidden)]
    pub fn guests_seen(&self) -> Option<&Guests> {
        self.guests.get()
    }

    /// The unit of its times.
    pub fn time_base(&self) -> TimeBase {
        if self.clock.is_some() { TimeBase::Nanoseconds } else { TimeBase::Ticks }
    }

    #[inline]
    pub(crate) fn time_of(&self, tsc: u64) -> u64 {
        self.clock.as_ref().map_or(tsc, |clock| clock.tsc_to_ns(tsc))
    }

    /// The times of its first and last records, if they have any.
    pub fn time_span(&self) -> Option<RangeInclusive<u64>> {
        self.facts.span.clone()
    }

    /// The processor that made it.
    pub fn cpu_model(&self) -> Option<CpuModel> {
        self.pt.cpu
    }

    /// The core-to-bus ratio at which a cycle lasts one TSC tick.
    pub fn nominal_ratio(&self) -> Option<u8> {
        self.pt.nominal_ratio
    }

    /// TSC ticks per second.
    pub fn tsc_frequency(&self) -> Option<u64> {
        self.clock.as_ref().map(tsc_frequency)
    }

    /// The `perf.data` files among the inputs, in the order given.
    pub fn recordings(&self) -> &[Recording] {
        &self.facts.recordings
    }

    /// The perf event that made the trace, such as `intel_pt//u`.
    pub fn event(&self) -> Option<&Event> {
        self.facts.event.as_ref()
    }

    /// How many records it has of each type. A type displays as its name.
    pub fn record_counts(&self) -> &BTreeMap<RecordType, u64> {
        &self.facts.record_counts
    }

    /// The moments at which a trigger took a snapshot, in the order of its files.
    pub fn triggers(&self) -> &[Trigger] {
        &self.facts.triggers
    }

    /// What was lost while it was recorded.
    pub fn losses(&self) -> Losses {
        self.facts.losses
    }

    /// What a user should know before relying on it.
    pub fn warnings(&self) -> &[Warning] {
        &self.facts.warnings
    }

    /// Whether every input could be read to its end, and none admits to a loss.
    pub fn is_whole(&self) -> bool {
        self.losses() == Losses::default() && !self.warnings().iter().any(Warning::is_damage)
    }
}

/// Whether it can turn counter values into perf's time.
pub(crate) fn tells_time(clock: &TimeConv) -> bool {
    clock.cap_user_time_zero && clock.mult != 0
}

pub(crate) fn tsc_frequency(clock: &TimeConv) -> u64 {
    clock.ns_to_tsc(clock.zero.wrapping_add(NANOSECONDS_PER_SECOND))
}

impl Facts {
    pub fn note_time(&mut self, time: u64) {
        let (first, last) = self.span.take().map_or((time, time), RangeInclusive::into_inner);
        self.span = Some(first.min(time)..=last.max(time));
    }

    pub fn count(&mut self, kind: RecordType, records: u64) {
        *self.record_counts.entry(kind).or_default() += records;
    }

    pub fn merge(&mut self, other: Self) {
        if let Some(span) = other.span {
            self.note_time(*span.start());
            self.note_time(*span.end());
        }
        other.record_counts.into_iter().for_each(|(kind, records)| self.count(kind, records));
        self.event = self.event.take().or(other.event);
        self.recordings.extend(other.recordings);
        self.warnings.extend(other.warnings);
        self.sinks.extend(other.sinks);
        self.triggers.extend(other.triggers);
        self.losses.add(other.losses);
    }
}
