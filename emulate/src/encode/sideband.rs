//! The records that a kernel would have written beside the trace.

use std::os::unix::ffi::OsStrExt;

use auxtrace_capture::internals::{Description, Sink};
use auxtrace_images::BuildId;
use auxtrace_images::jitdump::Load;
use auxtrace_perf_data::{
    Attr, AttrFlags, Aux, Comm, CpuCounts, CpuMode, Event, FeatureId, Features, FileId, IdIndex,
    IdIndexEntry, Inode, Misc, Mmap, MmapDetails, Origin, Record, SampleId, SampleType, SavedCode,
    Switch, Task, TaskChange, TimeConv,
};

use crate::step::{Mapping, Thread};

pub(super) const PMU_TYPE: u32 = 8;
const EVENT_ID: u64 = 1;

/// A tick is a nanosecond.
pub(super) const CLOCK: TimeConv = TimeConv {
    shift: 0,
    mult: 1,
    zero: 0,
    cycles: 0,
    mask: 0,
    cap_user_time_zero: true,
    cap_user_time_short: false,
};

const MAX_NAME: usize = 15;
const MAX_BUILD_ID: usize = 20;

/// How a kind of trace hardware describes itself.
pub(crate) struct Unit {
    pub pmu: &'static str,
    pub terms: &'static str,
    pub config: u64,
    pub arch: &'static str,
    pub cpuid: &'static str,
    /// The `AUXTRACE_INFO` record.
    pub info: Vec<u8>,
}

pub(super) struct Sideband {
    unit: Unit,
    attr: Attr,
    /// The program's first thread.
    first: Thread,
    /// The encoded reading of the clocks at the start, from which the model's time runs on.
    reading: Vec<u8>,
    has_started: bool,
    loads: u64,
    /// They wait for the trace that they describe, so that a file may end after any piece.
    pending: Vec<Vec<u8>>,
}

impl Sideband {
    pub fn new(unit: Unit, pid: u32) -> Self {
        let attr = Attr {
            pmu_type: PMU_TYPE,
            config: unit.config,
            sample_period: 1,
            sample_type: SampleType::IP
                | SampleType::TID
                | SampleType::TIME
                | SampleType::CPU
                | SampleType::IDENTIFIER,
            flags: AttrFlags::INHERIT
                | AttrFlags::EXCLUDE_KERNEL
                | AttrFlags::EXCLUDE_HV
                | AttrFlags::SAMPLE_ID_ALL
                | AttrFlags::MMAP
                | AttrFlags::MMAP2
                | AttrFlags::COMM
                | AttrFlags::COMM_EXEC
                | AttrFlags::TASK
                | AttrFlags::CONTEXT_SWITCH,
            ..Attr::default()
        };
        let first = Thread { pid, tid: pid };
        let reading = auxtrace_capture::internals::reading_at(super::START_TIME).encoded();
        Self { unit, attr, first, reading, has_started: false, loads: 0, pending: Vec::new() }
    }

    pub fn description(&self) -> Description {
        let Unit { pmu, terms, arch, cpuid, ref info, .. } = self.unit;
        let mut features = Features::default();
        features.set_emulated("one core, on which each instruction takes a nanosecond");
        features.set_text(FeatureId::ARCH, arch);
        features.set_text(FeatureId::CPUID, cpuid);
        features.set_cpu_counts(CpuCounts { available: 1, online: 1 });
        features.set_pmu_mappings(&[(PMU_TYPE, pmu.to_owned())]);
        let entries = [IdIndexEntry { id: EVENT_ID, idx: 0, cpu: 0, tid: self.first.tid.into() }];
        let index = IdIndex { entries: entries[..].into(), ..IdIndex::default() };
        let records = [Record::TimeConv(CLOCK), Record::IdIndex(index)];
        Description {
            events: vec![Event::new(format!("{pmu}/{terms}/u"), self.attr, vec![EVENT_ID])],
            features,
            records: records
                .iter()
                .flat_map(encoded)
                .chain(info.iter().chain(&self.reading).copied())
                .collect(),
        }
    }

    pub fn program(&mut self, thread: Thread, name: &[u8], time: u64) {
        let (Task { pid, tid }, name) = (task(thread), &name[..name.len().min(MAX_NAME)]);
        self.put(&Record::Comm(Comm { pid, tid, is_exec: true, name }), thread, time);
    }

    pub fn fork(&mut self, parent: Thread, child: Thread, time: u64) {
        self.put(&Record::Fork(change(parent, child, time)), parent, time);
    }

    pub fn exit(&mut self, thread: Thread, time: u64) {
        self.put(&Record::Exit(change(thread, thread, time)), thread, time);
    }

    pub fn switch(&mut self, leaving: Option<Thread>, entering: Thread, time: u64) {
        if let Some(leaving) = leaving {
            self.put(&Record::Switch(Switch { is_out: true, ..Switch::default() }), leaving, time);
        }
        self.put(&Record::Switch(Switch::default()), entering, time + 1);
        if !std::mem::replace(&mut self.has_started, true) {
            self.put(&Record::ItraceStart(task(entering)), entering, time + 2);
        }
    }

    pub fn map(&mut self, thread: Thread, mapping: Mapping<'_>, time: u64) {
        let build_id = BuildId::of_file(mapping.path);
        let file = match build_id.as_ref().map(BuildId::as_bytes) {
            None => FileId::Inode(Inode::default()),
            Some(id) => FileId::BuildId(&id[..id.len().min(MAX_BUILD_ID)]),
        };
        let (prot, flags) = ((libc::PROT_READ | libc::PROT_EXEC) as u32, libc::MAP_PRIVATE as u32);
        let Task { pid, tid } = task(thread);
        let mmap = Mmap {
            pid,
            tid,
            start: mapping.address,
            len: mapping.length,
            pgoff: mapping.offset,
            is_data: false,
            details: Some(MmapDetails { file, prot, flags }),
            path: mapping.path.as_os_str().as_bytes(),
        };
        self.put(&Record::Mmap(mmap), thread, time);
    }

    pub fn code(&mut self, thread: Thread, address: u64, code: &[u8], time: u64) {
        let Task { pid, tid } = task(thread);
        let load = Load { time, pid, tid, address, index: self.loads, name: b"", code };
        self.loads += 1;
        self.put(&Record::SavedCode(SavedCode::new(&load.to_bytes())), thread, time);
    }

    pub fn aux(&mut self, aux: Aux, time: u64) {
        self.put(&Record::Aux(aux), self.first, time);
    }

    pub fn flush(&mut self, sink: &mut dyn Sink) {
        self.pending.drain(..).for_each(|record| sink.record([&record, &[]]));
    }

    fn put(&mut self, record: &Record<'_>, thread: Thread, time: u64) {
        let Task { pid, tid } = task(thread);
        let sample_id = SampleId {
            pid: Some(pid),
            tid: Some(tid),
            time: Some(time),
            id: Some(EVENT_ID),
            stream_id: None,
            cpu: Some(0),
        };
        let misc = if matches!(record, Record::Mmap(_)) { CpuMode::USER.into() } else { Misc(0) };
        self.pending.push(encoded_from(record, &Origin { attr: &self.attr, misc, sample_id }));
    }
}

/// The bytes of a record that belongs to no event.
pub(super) fn encoded(record: &Record<'_>) -> Vec<u8> {
    let attr = &Attr::default();
    encoded_from(record, &Origin { attr, misc: Misc(0), sample_id: SampleId::default() })
}

fn encoded_from(record: &Record<'_>, origin: &Origin<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    record.encode(origin, &mut bytes).expect("paths and blocks are far shorter than a record");
    bytes
}

fn task(thread: Thread) -> Task {
    Task { pid: thread.pid as i32, tid: thread.tid as i32 }
}

fn change(parent: Thread, thread: Thread, time: u64) -> TaskChange {
    let (Task { pid, tid }, parent) = (task(thread), task(parent));
    TaskChange { pid, ppid: parent.pid, tid, ptid: parent.tid, time }
}
