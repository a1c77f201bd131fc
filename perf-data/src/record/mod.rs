//! Typed records. Names and paths are bytes, without their padding: they need not be UTF-8.

mod auxtrace;
mod bpf;
mod code;
mod coresight;
mod kept;
mod kernel;
mod progress;
mod sample;
mod shed;
mod tool;
mod trigger;

pub use auxtrace::*;
pub use bpf::*;
pub use code::*;
pub use coresight::*;
pub use kept::*;
pub use kernel::*;
pub use progress::*;
pub use sample::*;
pub use shed::*;
pub use tool::*;
pub use trigger::*;

use crate::TimeConv;
use crate::wire::{Cursor, flags, named};

named! {
    /// The type of a record.
    RecordType(u32), "PERF_RECORD_":
    MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, THROTTLE = 5, UNTHROTTLE = 6, FORK = 7, READ = 8,
    SAMPLE = 9, MMAP2 = 10, AUX = 11, ITRACE_START = 12, LOST_SAMPLES = 13, SWITCH = 14,
    SWITCH_CPU_WIDE = 15, NAMESPACES = 16, KSYMBOL = 17, BPF_EVENT = 18, CGROUP = 19,
    TEXT_POKE = 20, AUX_OUTPUT_HW_ID = 21, CALLCHAIN_DEFERRED = 22,
    ATTR = 64, EVENT_TYPE = 65, TRACING_DATA = 66, BUILD_ID = 67, FINISHED_ROUND = 68,
    ID_INDEX = 69, AUXTRACE_INFO = 70, AUXTRACE = 71, AUXTRACE_ERROR = 72, THREAD_MAP = 73,
    CPU_MAP = 74, STAT_CONFIG = 75, STAT = 76, STAT_ROUND = 77, EVENT_UPDATE = 78, TIME_CONV = 79,
    FEATURE = 80, COMPRESSED = 81, FINISHED_INIT = 82, COMPRESSED2 = 83, BPF_METADATA = 84,
}

impl RecordType {
    /// Whether the kernel defines this type. Only such records have an event and a [`SampleId`].
    pub const fn is_kernel(self) -> bool {
        self.0 < Self::ATTR.0
    }
}

flags! {
    /// A record's CPU mode, and flags whose meaning depends on its type.
    Misc(u16), "PERF_RECORD_MISC_":
    PROC_MAP_PARSE_TIMEOUT = 12, MMAP_DATA = 13, COMM_EXEC = 13, FORK_EXEC = 13, SWITCH_OUT = 13,
    EXACT_IP = 14, SWITCH_OUT_PREEMPT = 14, MMAP_BUILD_ID = 14, BUILD_ID_SIZE = 15,
    LOST_SAMPLES_BPF = 15,
}

impl Misc {
    /// Whose code or address space the record is about.
    pub const fn cpu_mode(self) -> CpuMode {
        CpuMode(self.0 as u8 & 7)
    }
}

named! {
    /// A privilege level, in the host or in a guest.
    CpuMode(u8), "PERF_RECORD_MISC_":
    KERNEL = 1, USER = 2, HYPERVISOR = 3, GUEST_KERNEL = 4, GUEST_USER = 5,
}

impl From<CpuMode> for Misc {
    fn from(mode: CpuMode) -> Self {
        Self(mode.0.into())
    }
}

/// The contents of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "boxing would allocate for every sample")]
pub enum Record<'a> {
    /// MMAP or MMAP2.
    Mmap(Mmap<'a>),
    /// A thread got a name.
    Comm(Comm<'a>),
    /// A thread began.
    Fork(TaskChange),
    /// A thread ended.
    Exit(TaskChange),
    /// An event was sampled.
    Sample(Sample<'a>),
    /// A full ring dropped records.
    Lost(Lost),
    /// This many samples were dropped.
    LostSamples(u64),
    /// The kernel put trace in an AUX ring.
    Aux(Aux),
    /// Tracing began in this thread.
    ItraceStart(Task),
    /// SWITCH or `SWITCH_CPU_WIDE`.
    Switch(Switch),
    /// Kernel code was made or removed.
    Ksymbol(Ksymbol<'a>),
    /// A BPF program was loaded or unloaded.
    BpfEvent(BpfEvent),
    /// Kernel code was changed.
    TextPoke(TextPoke<'a>),
    /// The hardware's number for the event: on Arm, its trace ID and sink.
    AuxOutputHwId(u64),
    /// A file's build ID.
    BuildId(BuildId<'a>),
    /// Every ring has been read once more.
    FinishedRound,
    /// The records that describe the initial state are over.
    FinishedInit,
    /// Where each event ID was opened.
    IdIndex(IdIndex<'a>),
    /// How the trace was set up.
    AuxtraceInfo(AuxtraceInfo<'a>),
    /// A piece of trace.
    Auxtrace(Auxtrace<'a>),
    /// A fault that a decoder or recorder noted.
    AuxtraceError(AuxtraceError<'a>),
    /// The threads that were measured.
    ThreadMap(crate::List<'a, ThreadMapEntry>),
    /// The CPUs that were measured; -1 stands for any.
    CpuMap(Vec<i32>),
    /// More about an event.
    EventUpdate(EventUpdate<'a>),
    /// What auxtrace's recorder dropped. It is written as an `EVENT_UPDATE`.
    Shed(Shed),
    /// Code that no file holds. It is written as an `EVENT_UPDATE`.
    SavedCode(SavedCode<'a>),
    /// A piece of a file that a reader would not find. It is written as an `EVENT_UPDATE`.
    KeptFile(KeptFile<'a>),
    /// The moment that caused a snapshot. It is written as an `EVENT_UPDATE`.
    Trigger(TriggerMark<'a>),
    /// How far a pipe is complete. It is written as an `EVENT_UPDATE`.
    Progress(ProgressMark),
    /// The relation of the processor's counter to perf's clock.
    TimeConv(TimeConv),
    /// Any other record.
    Other {
        /// Its type.
        kind: RecordType,
        /// What lies between its header and its [`SampleId`].
        body: &'a [u8],
    },
}

impl<'a> Record<'a> {
    /// Reads any record but a sample. The last `trailer_size` bytes of `body` are its [`SampleId`].
    pub(crate) fn read(
        kind: RecordType,
        misc: Misc,
        body: &'a [u8],
        trailer_size: usize,
        payload: &'a [u8],
    ) -> Option<Self> {
        let fields = &mut Cursor(body);
        Some(match kind {
            RecordType::MMAP | RecordType::MMAP2 => Self::Mmap(Mmap::read(fields, kind, misc)?),
            RecordType::COMM => Self::Comm(Comm::read(fields, misc)?),
            RecordType::FORK => Self::Fork(fields.get()?),
            RecordType::EXIT => Self::Exit(fields.get()?),
            RecordType::LOST => Self::Lost(fields.get()?),
            RecordType::LOST_SAMPLES => Self::LostSamples(fields.get()?),
            RecordType::AUX => Self::Aux(fields.get()?),
            RecordType::ITRACE_START => Self::ItraceStart(fields.get()?),
            RecordType::SWITCH => Self::Switch(Switch::new(misc, None)),
            RecordType::SWITCH_CPU_WIDE => Self::Switch(Switch::new(misc, Some(fields.get()?))),
            RecordType::KSYMBOL => Self::Ksymbol(Ksymbol::read(fields)?),
            RecordType::BPF_EVENT => Self::BpfEvent(fields.get()?),
            RecordType::TEXT_POKE => Self::TextPoke(TextPoke::read(fields)?),
            RecordType::AUX_OUTPUT_HW_ID => Self::AuxOutputHwId(fields.get()?),
            RecordType::BUILD_ID => Self::BuildId(BuildId::read(fields, misc)?),
            RecordType::FINISHED_ROUND => Self::FinishedRound,
            RecordType::FINISHED_INIT => Self::FinishedInit,
            RecordType::ID_INDEX => Self::IdIndex(IdIndex::read(fields)?),
            RecordType::AUXTRACE_INFO => Self::AuxtraceInfo(AuxtraceInfo::read(fields)?),
            RecordType::AUXTRACE => Self::Auxtrace(Auxtrace::read(fields, payload)?),
            RecordType::AUXTRACE_ERROR => Self::AuxtraceError(AuxtraceError::read(fields)?),
            RecordType::THREAD_MAP => Self::ThreadMap(fields.counted_list()?),
            RecordType::CPU_MAP => Self::CpuMap(tool::read_cpu_map(fields)?),
            RecordType::EVENT_UPDATE => match EventUpdate::read(fields)? {
                update if update.kind == Shed::UPDATE_KIND => Self::Shed(Shed::read(update.data)?),
                update if update.kind == SavedCode::UPDATE_KIND => {
                    Self::SavedCode(SavedCode::read(update.data)?)
                }
                update if update.kind == KeptFile::UPDATE_KIND => {
                    Self::KeptFile(KeptFile::read(update.data)?)
                }
                update if update.kind == TriggerMark::UPDATE_KIND => {
                    Self::Trigger(TriggerMark::read(update.data)?)
                }
                update if update.kind == ProgressMark::UPDATE_KIND => {
                    Self::Progress(ProgressMark::read(update.data)?)
                }
                update => Self::EventUpdate(update),
            },
            RecordType::TIME_CONV => Self::TimeConv(TimeConv::read(fields)?),
            _ => Self::Other { kind, body: &body[..body.len().checked_sub(trailer_size)?] },
        })
    }
}
