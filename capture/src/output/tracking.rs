//! What must be repeated from records that are in an earlier file, or have left the history.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use auxtrace_images::jitdump::{self, Load};
use auxtrace_perf_data::{
    Attr, Aux, AuxFlags, Bytes, Event, EventTable, Misc, Mmap, Origin, PerfData, RawRecord, Record,
    RecordType, SampleId, SavedCode, Task, WriteError, Writer,
};

use super::tasks::Tasks;
use super::turns::Turns;
use crate::entry::{HEADER_SIZE, Header};
use crate::ring::word;

#[derive(Default)]
pub struct Tracking {
    events: EventTable,
    first_attr: Attr,
    tasks: Tasks,
    pub turns: Turns,
    /// Each CPU's `AUX_OUTPUT_HW_ID` record, which the kernel sends only once.
    trace_ids: BTreeMap<u32, Bytes>,
    /// The KSYMBOL records of the kernel code that exists, by address.
    kernel_symbols: BTreeMap<u64, Bytes>,
    /// The last changes to the kernel's code by start and end, each before those inside it.
    text_pokes: BTreeMap<(u64, Reverse<u64>), Bytes>,
}

impl Tracking {
    pub fn set_events(&mut self, events: &[Event]) {
        self.events = EventTable::new(events);
        self.first_attr = events.first().map(|event| event.attr).unwrap_or_default();
    }

    pub fn sample_id(&self, record: &[u8]) -> SampleId {
        let kind = Header::of([record, &[]]).kind;
        self.events.sample_id(kind, &record[HEADER_SIZE..]).unwrap_or_default()
    }

    /// Takes note of any record. If it `has_expired`, so has the trace before it.
    pub fn note(&mut self, record: &[u8], has_expired: bool) {
        match Header::of([record, &[]]).kind {
            RecordType::MMAP
            | RecordType::MMAP2
            | RecordType::COMM
            | RecordType::FORK
            | RecordType::EXIT
            | RecordType::EVENT_UPDATE
            | RecordType::KSYMBOL
            | RecordType::TEXT_POKE => {
                let bytes = Bytes::copy_from_slice(record);
                with_parsed(&bytes, |raw, record| self.note_code(raw, &record, &bytes));
            }
            RecordType::ITRACE_START | RecordType::SWITCH | RecordType::SWITCH_CPU_WIDE => {
                self.turns.note(self.cpu_of(record), record, None);
            }
            RecordType::AUX => {
                let [offset, size, flags] =
                    [8, 16, 24].map(|at| word([record, &[]], at).unwrap_or(0));
                let cpu = self.cpu_of(record);
                if has_expired {
                    self.turns.saved(cpu, offset);
                }
                self.turns.note(cpu, record, Some(Aux { offset, size, flags: AuxFlags(flags) }));
            }
            RecordType::AUX_OUTPUT_HW_ID => {
                self.trace_ids.insert(self.cpu_of(record), Bytes::copy_from_slice(record));
            }
            _ => {}
        }
    }

    /// Writes it all, with names and code dated `time`. `on_mapping` gets each mapping.
    pub fn repeat<W: Write>(
        &mut self,
        time: u64,
        writer: &mut Writer<W>,
        mut on_mapping: impl FnMut(&Mmap<'_>, &mut Writer<W>) -> Result<(), WriteError>,
    ) -> Result<(), WriteError> {
        let origin = |misc, pid| Origin {
            attr: &self.first_attr,
            misc,
            sample_id: SampleId { pid, tid: pid, time: Some(time), ..SampleId::default() },
        };
        for name in self.tasks.names() {
            writer.write_from(&origin(Misc(0), Some(name.pid)), &Record::Comm(name))?;
        }
        let kernel_code = self.kernel_symbols.values().chain(self.text_pokes.values());
        for (pid, bytes) in self.tasks.mappings().chain(kernel_code.map(|bytes| (-1, bytes))) {
            let written = with_parsed(bytes, |raw, mut record| {
                if let Some(load) = saved_code(&record) {
                    let jitdump = &Load { time, pid, ..load }.to_bytes();
                    return writer.write(&Record::SavedCode(SavedCode::new(jitdump)));
                }
                if let Record::Mmap(mmap) = &mut record {
                    // It may be inherited.
                    (mmap.pid, mmap.tid) = (pid, pid.max(0));
                    on_mapping(mmap, writer)?;
                }
                writer.write_from(&origin(raw.misc().cpu_mode().into(), Some(pid)), &record)
            });
            written.transpose()?;
        }
        self.tasks.forget_exited(0);
        let trace_ids = self.trace_ids.values().map(|record| &record[..]);
        trace_ids.chain(self.turns.records()).try_for_each(|record| writer.write_encoded(record))
    }

    fn cpu_of(&self, record: &[u8]) -> u32 {
        self.sample_id(record).cpu.unwrap_or(u32::MAX)
    }

    fn note_code(&mut self, raw: &RawRecord<'_>, record: &Record<'_>, bytes: &Bytes) {
        if let Some(Load { pid, address: start, code, .. }) = saved_code(record) {
            let place = Mmap { pid, start, len: code.len() as u64, ..Mmap::default() };
            self.tasks.map(&place, bytes.clone());
        }
        match record {
            Record::Mmap(mmap) => self.tasks.map(mmap, bytes.clone()),
            Record::Comm(comm) => self.tasks.name(comm),
            // The flag marks one made up for a thread that existed, which inherits nothing now.
            Record::Fork(fork) if !raw.misc().contains(Misc::FORK_EXEC) => self.tasks.fork(fork),
            Record::Exit(exit) => self.tasks.exit(Task { pid: exit.pid, tid: exit.tid }),
            Record::Ksymbol(symbol) if symbol.is_removal() => {
                self.kernel_symbols.remove(&symbol.addr);
                self.forget_pokes(symbol.addr, symbol.addr.saturating_add(symbol.len.into()));
            }
            Record::Ksymbol(symbol) => drop(self.kernel_symbols.insert(symbol.addr, bytes.clone())),
            Record::TextPoke(poke) => {
                let end = poke.addr.saturating_add(poke.new.len().max(poke.old.len()) as u64);
                self.forget_pokes(poke.addr, end);
                self.text_pokes.insert((poke.addr, Reverse(end)), bytes.clone());
            }
            _ => {}
        }
    }

    fn forget_pokes(&mut self, start: u64, end: u64) {
        let starts = (start, Reverse(u64::MAX))..(end, Reverse(u64::MAX));
        self.text_pokes.extract_if(starts, |(_, last), _| last.0 <= end).for_each(drop);
    }
}

/// Sources put one load in each record.
fn saved_code<'a>(record: &Record<'a>) -> Option<Load<'a>> {
    let Record::SavedCode(code) = record else { return None };
    match jitdump::Records::new(code.jitdump).next()? {
        Ok(jitdump::Record::Load(load)) => Some(load),
        _ => None,
    }
}

/// Calls `job` with the one record in `bytes`, unless it is damaged.
pub fn with_parsed<T>(
    bytes: &Bytes,
    job: impl FnOnce(&RawRecord<'_>, Record<'_>) -> T,
) -> Option<T> {
    let data = PerfData::from_records(bytes.clone(), &[]).ok()?;
    let raw = data.records().next()?;
    Some(job(&raw, raw.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use auxtrace_perf_data::{AttrFlags, Features, Preamble, SampleType};

    use super::*;

    #[test]
    fn each_cpus_last_trace_id_is_repeated_once() {
        let (sample_type, flags) = (SampleType::CPU, AttrFlags::SAMPLE_ID_ALL);
        let attr = Attr { sample_type, flags, ..Attr::default() };
        let (events, mut tracking) = ([Event::new("cs_etm", attr, vec![1])], Tracking::default());
        tracking.set_events(&events);
        for (cpu, id) in [(0, 0x10), (1, 0x12), (0, 0x14)] {
            let sample_id = SampleId { cpu: Some(cpu), ..SampleId::default() };
            let (origin, mut bytes) = (Origin { attr: &attr, misc: Misc(0), sample_id }, vec![]);
            Record::AuxOutputHwId(id).encode(&origin, &mut bytes).unwrap();
            tracking.note(&bytes, false);
        }
        let features = Features::default();
        let preamble = Preamble::new(&events, &features);
        let mut writer = Writer::file(Cursor::new(Vec::new()), &preamble).unwrap();
        tracking.repeat(0, &mut writer, |_, _| Ok(())).unwrap();
        let data = PerfData::parse(writer.finish().unwrap().into_inner().into()).unwrap();
        let records: Vec<_> = data.records().map(|record| record.parse().unwrap()).collect();
        assert_eq!(records, [0x14, 0x12].map(Record::AuxOutputHwId));
    }
}
