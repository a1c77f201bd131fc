//! What is wrong with an input that can still be read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use auxtrace_perf_data::AuxtraceKind;

use super::error::{name, trace_ids};
use crate::stitch::{Seam, SeamKind};
use crate::trace::Losses;

/// Something that a user should know about an input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {kind}", name(path))]
#[non_exhaustive]
pub struct Warning {
    /// The file; `-` for standard input.
    pub path: PathBuf,
    /// What is wrong with it.
    pub kind: WarningKind,
}

/// What is wrong with an input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WarningKind {
    /// The file is cut short or damaged.
    #[error("{0}")]
    File(auxtrace_perf_data::Warning),
    /// The file is compressed, and cut short or damaged.
    #[error(
        "unpacking it as {format} failed after {bytes} bytes ({why}); those are read, and may be \
         damaged too; copy the file again"
    )]
    BadCompression {
        /// The compression's name.
        format: &'static str,
        /// What its decoder says.
        why: String,
        /// How much was unpacked.
        bytes: u64,
    },
    /// This member of an archive cannot be read.
    #[error("its member {0} is damaged or cut off, and is skipped; copy the archive again")]
    DamagedMember(String),
    /// A folder from `perf record --threads` lacks the file of records with this number.
    #[error("data.{0} should be beside it, so records are missing; copy the whole folder")]
    MissingRecordFile(u32),
    /// Some records were skipped.
    #[error("unreadable records were skipped ({count} in all): {first}")]
    BadRecords {
        /// How many.
        count: u64,
        /// What was wrong with the first.
        first: String,
    },
    /// There is no hardware trace.
    #[error(
        "the recording has no AUX data, so no control flow; record with -e intel_pt// or cs_etm//"
    )]
    NoAuxData,
    /// The trace is from other hardware.
    #[error("its AUX data is {0}, and only Intel PT and CoreSight are decoded")]
    UnsupportedAux(AuxtraceKind),
    /// Nothing says what hardware the trace is from.
    #[error("its AUX data cannot be decoded, because no AUXTRACE_INFO record describes it")]
    UndescribedAux,
    /// Repetitive trace leaves this many seams between snapshots in doubt.
    #[error(
        "the trace repeats itself where snapshots meet, so some seams ({0} in all) are ambiguous and \
         repetitions may be missing; `auxtrace stitch` lists them"
    )]
    AmbiguousSeams(u64),
    /// This many snapshots follow no synchronisation point.
    #[error("some snapshots ({0} in all) hold no PSB, so they cannot be decoded; take larger ones")]
    UnusableSnapshots(u64),
    /// A ring's first PSB is damaged, so this many bytes cannot be decoded.
    #[error(
        "a stream is damaged at offset 0, where a PSB should be, so its first {0} bytes cannot be \
         decoded"
    )]
    DamagedStart(u64),
    /// Threads shared the CPUs, and the trace cannot be placed among their switches.
    #[error(
        "the trace is per CPU but has no usable time, so all of a CPU's flow is given to its last \
         thread; record with tsc=1 (on Arm, contextid=1), or with --per-thread"
    )]
    UntimedSwitches,
    /// The kernel's code is that of its file.
    #[error(
        "a kernel patches itself as it boots, so flow through a vmlinux may be wrong; record \
         with --kcore"
    )]
    LinkedKernel,
    /// There is a better source for the kernel's code than the file that was given.
    #[error("--vmlinux is not used, since a kcore holds the code that ran")]
    UnusedVmlinux,
    /// The kernel's code is that of now.
    #[error(
        "kernel code is read from the running kernel, which may have patched it since; record \
         with --kcore"
    )]
    RunningKernel,
    /// The kernel changed its code, and the trace cannot be placed among the changes.
    #[error(
        "the kernel changed its code, but the trace has no usable time, so only the last version \
         is used; record with tsc=1 (on Arm, timestamp=1)"
    )]
    UntimedPatches,
    /// The folder of guests' roots has none for this hypervisor process.
    #[error("it has no folder {0}, for the guest of the process with that id")]
    NoGuestRoot(i32),
    /// Nothing says which of a guest's CPUs a host thread runs.
    #[error(
        "its threads cannot be followed: it needs --switch-events, and the vCPUs' threads need \
         their numbers; start QEMU with -name NAME,debug-threads=on"
    )]
    UnnumberedVcpus,
    /// Frames hold this many bytes for each of these trace IDs, which nothing describes.
    #[error("{}", strays(.0))]
    UnknownTraceIds(BTreeMap<u8, u64>),
    /// This many bytes of a recording's CoreSight trace are where an A-Sync should be.
    #[error("the trace is damaged where an A-Sync should be, so {0} bytes cannot be decoded")]
    DamagedFragments(u64),
    /// Nothing relates a CoreSight recording's timestamps to its records' times.
    #[error(
        "its timestamps are not known to be on the kernel's clock, so times are ticks of \
         CoreSight's counter, and each process is given the code that it had last"
    )]
    ForeignTimestamps,
    /// This many bytes of a buffer are in no whole frame.
    #[error("some bytes ({0} in all) are in no whole CoreSight frame, so they cannot be decoded")]
    UnframedBytes(u64),
    /// Part of a snapshot cannot be decoded, for this reason.
    #[error("{0}; that trace is left out")]
    LeftOut(String),
    /// A snapshot's buffers hold no instruction trace.
    #[error("the snapshot has no instruction trace, so no control flow")]
    NoInstructionTrace,
    /// A source makes messages, not instruction trace.
    #[error("skipped {bytes} bytes with the trace ID {id:#x}: {} is not instruction trace", protocol.escape_debug())]
    SkippedSource {
        /// Such as STM or ITM.
        protocol: String,
        /// Its trace ID.
        id: u8,
        /// How much it wrote.
        bytes: u64,
    },
    /// A snapshot's memory dump cannot be read, for this reason.
    #[error("the memory dump cannot be read, so flow through its code is missing: {0}")]
    MissingDump(String),
    /// A memory dump is shorter than its snapshot says.
    #[error("the memory dump ends too soon: it has {held} bytes from offset {offset:#x} on")]
    ShortDump {
        /// Where in the file it starts.
        offset: u64,
        /// How much is there.
        held: u64,
    },
    /// Two of a core's memory dumps differ from this address on.
    #[error(
        "two memory dumps overlap from {0:#x} and differ; address spaces are not told apart, so \
         the first is used"
    )]
    ClashingDumps(u64),
    /// A snapshot names a core or a type of core that is not known.
    #[error("the core {0:?} is unknown, and is taken to be a Cortex-A")]
    UnknownCore(String),
    /// A snapshot does not say which core a source traces.
    #[error("no core has this source in [core_trace_sources]; it is taken to trace a Cortex-A")]
    NoCore,
    /// A jitdump is missing or damaged, in this way.
    #[error("generated code is missing: {0}")]
    Jitdump(String),
    /// A jitdump replaces code, and its clock is not the recording's.
    #[error(
        "code was replaced, at times that are only estimated, since the file is on another clock \
         than the trace; have the runtime use the processor's counter (JITDUMP_USE_ARCH_TIMESTAMP=1)"
    )]
    JitClock,
    /// A perf map is unreadable or damaged, in this way.
    #[error("names of generated code are missing: {0}")]
    PerfMap(String),
    /// Trace came after a mark which said that its time was complete.
    #[error(
        "some trace came after its time had been printed, and is left out; save the pipe to a file, \
         and read that"
    )]
    LateTrace,
    /// The kernel dropped this many records.
    #[error(
        "the kernel lost records ({0} in all), so code or threads may be wrong; record with a \
         larger buffer (-m)"
    )]
    LostRecords(u64),
    /// The kernel or the recorder dropped this many samples.
    #[error("the recording lost samples ({0} in all)")]
    LostSamples(u64),
    /// The recorder dropped this many other records.
    #[error(
        "the recorder dropped records ({0} in all), so code or threads may be wrong; record with \
         a larger --user-buffer-size"
    )]
    DroppedRecords(u64),
    /// The recorder cut this many stacks.
    #[error(
        "the recorder cut stacks ({0} in all); record with a larger --user-buffer-size, or with \
         --no-cut-samples"
    )]
    CutStacks(u64),
    /// This many pieces of trace have gaps inside.
    #[error(
        "pieces of the trace ({0} in all) have unmarked gaps; unless a CPU came on line, \
         load kvm_intel with its parameter vmm_exclusive=0"
    )]
    PartialAux(u64),
    /// The recorder gave up listing the mappings of this many processes.
    #[error(
        "the mappings of some processes ({0} in all) are incomplete; record with a longer \
         --proc-map-timeout"
    )]
    MapTimeouts(u64),
}

impl Warning {
    /// Whether part of the input could not be read.
    pub(crate) fn is_damage(&self) -> bool {
        use WarningKind::{BadRecords, DamagedStart, File, UndescribedAux, UnsupportedAux};
        matches!(
            self.kind,
            WarningKind::AmbiguousSeams(_)
                | WarningKind::UnusableSnapshots(_)
                | WarningKind::LeftOut(_)
                | WarningKind::DamagedMember(_)
                | WarningKind::MissingRecordFile(_)
                | WarningKind::BadCompression { .. }
                | WarningKind::UnknownTraceIds(_)
                | WarningKind::UnframedBytes(_)
                | WarningKind::DamagedFragments(_)
                | WarningKind::ClashingDumps(_)
                | WarningKind::Jitdump(_)
                | WarningKind::LateTrace
                | File(_)
                | BadRecords { .. }
                | DamagedStart(_)
                | UnsupportedAux(_)
                | UndescribedAux
        )
    }
}

impl WarningKind {
    pub(super) fn at(self, path: &Path) -> Warning {
        Warning { path: path.to_owned(), kind: self }
    }

    /// One warning for all the trace IDs that have no source: damaged frames seem to have dozens.
    pub(super) fn for_strays(strays: &BTreeMap<u8, u64>) -> Option<Self> {
        (!strays.is_empty()).then(|| Self::UnknownTraceIds(strays.clone()))
    }

    /// The faults of seams that do not show as gaps in the flow.
    pub(super) fn for_seams<'a>(
        seams: impl Iterator<Item = &'a Seam> + Clone,
    ) -> impl Iterator<Item = Self> {
        let ambiguous = seams.clone().filter(|seam| seam.is_ambiguous).count() as u64;
        let unusable = seams.filter(|seam| seam.kind == SeamKind::NoSync).count() as u64;
        let kinds =
            [any(ambiguous).map(Self::AmbiguousSeams), any(unusable).map(Self::UnusableSnapshots)];
        kinds.into_iter().flatten()
    }

    /// The losses that do not show as gaps in the flow.
    pub(super) fn for_losses(losses: Losses) -> impl Iterator<Item = Self> {
        let kinds = [
            any(losses.kernel_records).map(Self::LostRecords),
            any(losses.samples).map(Self::LostSamples),
            any(losses.other_records).map(Self::DroppedRecords),
            any(losses.cut_stacks).map(Self::CutStacks),
            any(losses.aux_partials).map(Self::PartialAux),
            any(losses.map_timeouts).map(Self::MapTimeouts),
        ];
        kinds.into_iter().flatten()
    }
}

pub(super) fn any(count: u64) -> Option<u64> {
    (count > 0).then_some(count)
}

fn strays(bytes: &BTreeMap<u8, u64>) -> String {
    let (ids, total): (Vec<_>, u64) = (bytes.keys().copied().collect(), bytes.values().sum());
    let (noun, whose) = if ids.len() == 1 { ("ID", "its") } else { ("IDs", "their") };
    let ids = trace_ids(&ids);
    format!("no source has the trace {noun} {ids}, so {whose} {total} bytes cannot be decoded")
}
