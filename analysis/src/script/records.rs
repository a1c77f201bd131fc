//! The lines of ordinary samples and of sideband records.

use std::fmt::Write as _;
use std::iter::Peekable;
use std::vec;

use auxtrace_decode::Selection;
use auxtrace_decode::flow::Thread;
use auxtrace_perf_data::{FileId, Mmap, RawRecord, Record, RecordType, Sample, Switch};

use super::callers::Reach;
use super::fields::Columns;
use super::layout::Layout;
use super::line::{Body, NOBODY, Origin, Renderer, put_fault};
use super::merge::Output;
use super::probes::Probes;
use super::synth::hex;
use super::{Options, Plan};
use crate::dump::has_machine_of;
use crate::text::escape;
use crate::tracepoints::Tracepoints;

const MAP_SHARED: u32 = 1;

pub(super) struct Entry<'a> {
    /// Its place among the flow.
    time: u64,
    pub record: RawRecord<'a>,
    /// Its place among the trace's recordings.
    pub file: usize,
    layout: Option<&'a Layout>,
}

/// The records that are still to be written, in time order.
pub(super) struct Records<'a> {
    entries: Peekable<vec::IntoIter<Entry<'a>>>,
}

impl<'a> Records<'a> {
    pub fn new(plan: &'a Plan<'a>, is_wanted: impl Fn(RecordType) -> bool) -> Self {
        let mut entries = Vec::new();
        let files = plan.trace.recordings().iter().zip(&plan.layouts.recorded);
        // A pass over the records of a large file takes as long as listing a short window of it.
        let has_any = plan.trace.instalment().is_some()
            || plan.trace.record_counts().keys().any(|&kind| is_wanted(kind));
        for (file, (recording, layouts)) in files.enumerate().filter(|_| has_any) {
            let shown = recording.data.records().filter(|it| is_wanted(it.kind()));
            entries.extend(shown.map(|record| Entry {
                time: time_of(&record),
                record,
                file,
                layout: layouts.get(record.event_index().unwrap_or(0)),
            }));
        }
        if let Some(instalment) = plan.trace.instalment() {
            // Only the newest part has records that no instalment has seen.
            let newest = plan.trace.recordings().len() - 1;
            entries.retain(|it| {
                (it.file == newest || it.time >= instalment.from) && !instalment.defers(it.time)
            });
        }
        entries.sort_by_key(|entry| entry.time);
        if !plan.follows_sideband {
            // Flow without a clock goes before the first thread ends.
            let exit = entries.iter().position(|entry| entry.record.kind() == RecordType::EXIT);
            for (index, entry) in entries.iter_mut().enumerate() {
                entry.time = if exit.is_some_and(|exit| index >= exit) { u64::MAX } else { 0 };
            }
        }
        Self { entries: entries.into_iter().peekable() }
    }

    pub fn next_time(&mut self) -> Option<u64> {
        self.entries.peek().map(|entry| entry.time)
    }

    /// Writes those up to and including `time`.
    pub fn write_through<O: Output>(&mut self, time: u64, out: &mut O) -> Result<(), O::Error> {
        while let Some(entry) = self.entries.next_if(|entry| entry.time <= time) {
            out.record(&entry)?;
        }
        Ok(())
    }
}

pub(super) struct RecordText<'a> {
    renderer: Renderer<'a>,
    selection: &'a Selection,
    probes: &'a Probes,
    tracepoints: Tracepoints<'a>,
    line: String,
}

impl<'a> RecordText<'a> {
    pub fn new(plan: &'a Plan<'a>, selection: &'a Selection) -> Self {
        let tracepoints = Tracepoints::new(plan.trace);
        Self {
            renderer: plan.renderer(),
            selection,
            probes: &plan.probes,
            tracepoints,
            line: String::new(),
        }
    }

    /// `None` if the record is not wanted, or is damaged, which opening the trace has reported.
    pub fn render(&mut self, entry: &Entry<'_>) -> Option<(Thread, &str)> {
        let Entry { record: raw, layout, .. } = *entry;
        self.line.clear();
        let record = raw.parse().ok()?;
        let origin = origin_of(&raw, &record);
        let is_selected = (origin.cpu.is_none() || self.selection.has_cpu(origin.cpu))
            && self.selection.has_thread(Some(subject(&record).unwrap_or(origin.thread)))
            && has_machine_of(self.selection, &raw)
            && self.selection.has_time(time_of(&raw));
        match record {
            _ if !is_selected => return None,
            Record::Sample(sample) => self.put_sample(entry, &sample, layout?, origin)?,
            Record::Trigger(mark) => {
                let comm = self.renderer.comm(origin.thread, origin.time);
                self.renderer.put_head(&mut self.line, layout?, &comm, origin);
                put!(self.line, "trigger: {}\n", crate::triggers::describe(&mark.into()));
            }
            _ if raw.kind() == RecordType::EVENT_UPDATE => return None,
            Record::AuxtraceError(error) => {
                put_fault(&mut self.line, origin, error.ip, (error.code, &escape(error.message)));
            }
            _ => {
                let comm = match record {
                    Record::Comm(comm) => escape(comm.name),
                    _ => self.renderer.comm(subject(&record).unwrap_or(origin.thread), origin.time),
                };
                self.renderer.put_head(&mut self.line, layout?, &comm, origin);
                put!(self.line, "PERF_RECORD_{}", raw.kind());
                put_details(&mut self.line, &record);
                self.line.push('\n');
            }
        }
        Some((origin.thread, &self.line))
    }

    fn put_sample(
        &mut self,
        Entry { record: raw, file, .. }: &Entry<'_>,
        sample: &Sample<'_>,
        layout: &Layout,
        origin: Origin,
    ) -> Option<()> {
        let renderer = self.renderer;
        let comm = renderer.comm(origin.thread, origin.time);
        let view = renderer.sideband.address_spaces().view(origin.thread.pid, origin.time);
        let past = self.probes.take(sample).unwrap_or_default();
        let hit = self.tracepoints.hit(*file, raw.event()?, sample);
        let fields = hit.filter(|_| layout.columns.has(Columns::TRACE)).map(|hit| hit.text());
        let mut body = Body {
            fields: fields.as_deref().unwrap_or_default(),
            ip: sample.ip.unwrap_or(0),
            addr: sample.addr.unwrap_or(0),
            period: sample.period.unwrap_or(raw.event()?.attr.sample_period),
            callchain: sample.callchain,
            branch_stack: sample.branch_stack.entries,
            ..Body::default()
        };
        let Reach { callers, branches } = renderer.options.itrace.recorded;
        let alone = [body.ip];
        if body.callchain.is_empty() && callers != 0 {
            let chain = if past.chain.is_empty() { &alone[..] } else { &past.chain };
            body.callchain = chain[..callers.min(chain.len())].into();
        }
        if body.branch_stack.is_empty() {
            body.branch_stack = past.branches[..branches.min(past.branches.len())].into();
        }
        renderer.put_head(&mut self.line, layout, &comm, origin);
        renderer.put_body(&mut self.line, layout, view, &body)?;
        renderer.admits_comm(&comm).then_some(())
    }
}

pub(super) fn is_shown(kind: RecordType, options: &Options) -> bool {
    match kind {
        RecordType::SAMPLE | RecordType::EVENT_UPDATE => true,
        RecordType::AUXTRACE_ERROR => options.itrace.errors,
        RecordType::COMM | RecordType::FORK | RecordType::EXIT => options.show_task_events,
        RecordType::MMAP | RecordType::MMAP2 => options.show_mmap_events,
        RecordType::SWITCH | RecordType::SWITCH_CPU_WIDE => options.show_switch_events,
        RecordType::LOST => options.show_lost_events,
        _ => false,
    }
}

/// 0 if it has none.
fn time_of(raw: &RawRecord<'_>) -> u64 {
    raw.sample_id().time.unwrap_or_else(|| match raw.parse() {
        Ok(Record::AuxtraceError(error)) => error.time,
        Ok(Record::Trigger(mark)) => mark.time,
        _ => 0,
    })
}

fn origin_of(raw: &RawRecord<'_>, record: &Record<'_>) -> Origin {
    if let Record::AuxtraceError(error) = record {
        let thread = Thread { pid: error.pid, tid: error.tid };
        return Origin::on_host(thread, error.cpu.try_into().ok(), error.time);
    }
    if let Record::Trigger(mark) = record {
        return Origin::on_host(Thread { pid: mark.pid, tid: mark.tid }, Some(mark.cpu), mark.time);
    }
    let id = raw.sample_id();
    let writer = id.pid.zip(id.tid).map(|(pid, tid)| Thread { pid, tid });
    let thread = writer.or(subject(record)).unwrap_or(NOBODY);
    Origin::on_host(thread, id.cpu, id.time.unwrap_or(u64::MAX))
}

/// The thread that a record is about, which need not be the one that was running.
fn subject(record: &Record<'_>) -> Option<Thread> {
    let (pid, tid) = match record {
        Record::Comm(comm) => (comm.pid, comm.tid),
        Record::Mmap(mmap) => (mmap.pid, mmap.tid),
        Record::Fork(task) | Record::Exit(task) => (task.pid, task.tid),
        _ => return None,
    };
    Some(Thread { pid, tid })
}

fn put_details(out: &mut String, record: &Record<'_>) {
    match record {
        Record::Comm(comm) => {
            let exec = if comm.is_exec { " exec" } else { "" };
            put!(out, "{exec}: {}:{}/{}", escape(comm.name), comm.pid, comm.tid);
        }
        Record::Fork(task) | Record::Exit(task) => {
            put!(out, "({}:{}):({}:{})", task.pid, task.tid, task.ppid, task.ptid);
        }
        Record::Lost(lost) => put!(out, " lost {}", lost.count),
        Record::Mmap(mmap) => put_mmap(out, mmap),
        Record::Switch(switch) => put_switch(out, switch),
        _ => {}
    }
}

fn put_mmap(out: &mut String, mmap: &Mmap<'_>) {
    let Mmap { pid, tid, start, len, pgoff, .. } = *mmap;
    put!(out, " {pid}/{tid}: [{}({}) @ {}", hex(start), hex(len), hex(pgoff));
    if let Some(details) = mmap.details {
        match details.file {
            FileId::Inode(at) => {
                put!(out, " {:02x}:{:02x} {} {}]: ", at.major, at.minor, at.number, at.generation);
            }
            FileId::BuildId(bytes) => {
                out.push_str(" <");
                for byte in bytes {
                    put!(out, "{byte:02x}");
                }
                out.push_str(">]: ");
            }
        }
        let right = |(bit, letter)| if details.prot >> bit & 1 == 0 { '-' } else { letter };
        out.extend("rwx".char_indices().map(right));
        out.push(if details.flags & MAP_SHARED == 0 { 'p' } else { 's' });
    } else {
        out.push_str(if mmap.is_data { "]: r" } else { "]: x" });
    }
    put!(out, " {}", escape(mmap.path));
}

fn put_switch(out: &mut String, switch: &Switch) {
    let (way, which) = match (switch.is_out, switch.is_preempted) {
        (false, _) => ("IN", "prev"),
        (true, false) => ("OUT", "next"),
        (true, true) => ("OUT preempt", "next"),
    };
    put!(out, " {way:<11}");
    if let Some(other) = switch.other {
        put!(out, "  {which} pid/tid: {:5}/{:<5}", other.pid, other.tid);
    }
}
