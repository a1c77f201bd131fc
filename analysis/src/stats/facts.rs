//! What a trace says of itself, before any decoding.

use auxtrace_decode::{CpuModel, InputKind, Stream, TimeBase, Trace, WarningKind};
use serde::{Deserialize, Serialize};

use super::counter::Counts;
use crate::report::table::plain;
use crate::text::{known_tid, stream_name};

/// Stands for what differs between recordings.
const VARIOUS: &str = "various";

pub(super) const LOSSES: [&str; 8] = [
    "kernel_records",
    "samples",
    "other_records",
    "cut_stacks",
    "aux_bytes",
    "aux_truncations",
    "aux_partials",
    "map_timeouts",
];

/// Its text is escaped.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Facts {
    pub format: String,
    pub event: Option<String>,
    pub cpu_model: Option<String>,
    pub is_emulated: bool,
    pub is_coresight: bool,
    /// `None` if recordings differ in it.
    pub time_base: Option<TimeBase>,
    /// Each type's number, name and count, in order.
    pub records: Vec<(u32, String, u64)>,
    /// As [`LOSSES`] names them.
    pub losses: [u64; 8],
    /// The trace ID, the protocol if known, and the bytes of each source that is no stream.
    pub skipped: Vec<(u8, Option<String>, u64)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StreamRow {
    pub name: String,
    pub bytes: u64,
    pub cpu: Option<u32>,
    pub tid: Option<i32>,
    pub buffer: Option<String>,
    pub trace_id: Option<u8>,
    pub counts: Counts,
}

impl Facts {
    pub fn of(trace: &Trace) -> Self {
        let (records, losses) = (trace.record_counts().iter(), trace.losses());
        Self {
            format: format_name(trace.kind()).to_owned(),
            event: trace.event().map(|event| plain(&event.name)),
            cpu_model: trace.cpu_model().map(cpu_name),
            is_emulated: trace.is_emulated(),
            is_coresight: trace.is_coresight(),
            time_base: Some(trace.time_base()),
            records: records.map(|(kind, &count)| (kind.0, kind.to_string(), count)).collect(),
            losses: [
                losses.kernel_records,
                losses.samples,
                losses.other_records,
                losses.cut_stacks,
                losses.aux_bytes,
                losses.aux_truncations,
                losses.aux_partials,
                losses.map_timeouts,
            ],
            skipped: skipped_sources(trace).collect(),
        }
    }

    /// Adds another recording's.
    pub fn add(&mut self, other: Self) {
        if self.format != other.format {
            VARIOUS.clone_into(&mut self.format);
        }
        for (ours, theirs) in
            [(&mut self.event, other.event), (&mut self.cpu_model, other.cpu_model)]
        {
            if *ours != theirs {
                *ours = Some(VARIOUS.to_owned());
            }
        }
        self.is_emulated |= other.is_emulated;
        self.is_coresight |= other.is_coresight;
        self.time_base = self.time_base.filter(|_| self.time_base == other.time_base);
        add_counts(&mut self.records, other.records);
        add_counts(&mut self.skipped, other.skipped);
        for (ours, theirs) in self.losses.iter_mut().zip(other.losses) {
            *ours = ours.saturating_add(theirs);
        }
    }
}

impl StreamRow {
    pub fn of(index: usize, stream: &Stream, counts: Counts) -> Self {
        Self {
            name: stream_name(index, stream),
            bytes: stream.bytes(),
            cpu: stream.cpu(),
            tid: known_tid(stream),
            buffer: stream.buffer().map(plain),
            trace_id: stream.trace_id(),
            counts,
        }
    }
}

fn add_counts<A: Ord, B: Ord>(ours: &mut Vec<(A, B, u64)>, theirs: Vec<(A, B, u64)>) {
    ours.extend(theirs);
    ours.sort();
    ours.dedup_by(|next, kept| {
        let is_same = (&next.0, &next.1) == (&kept.0, &kept.1);
        if is_same {
            kept.2 = kept.2.saturating_add(next.2);
        }
        is_same
    });
}

fn skipped_sources(trace: &Trace) -> impl Iterator<Item = (u8, Option<String>, u64)> {
    trace.warnings().iter().flat_map(|warning| match warning.kind {
        WarningKind::SkippedSource { ref protocol, id, bytes } => {
            vec![(id, Some(plain(protocol)), bytes)]
        }
        WarningKind::UnknownTraceIds(ref ids) => {
            ids.iter().map(|(&id, &bytes)| (id, None, bytes)).collect()
        }
        _ => Vec::new(),
    })
}

fn format_name(kind: InputKind) -> &'static str {
    match kind {
        InputKind::PerfData => "perf.data",
        InputKind::RawPt => "raw",
        InputKind::LldbBundle => "lldb",
        InputKind::ArmSnapshot => "snapshot",
        _ => "other",
    }
}

/// As `--cpu-model` takes it.
fn cpu_name(cpu: CpuModel) -> String {
    format!("{}/{}/{}", cpu.family, cpu.model, cpu.stepping)
}
