//! The reader's end of the buffer, which decides what to keep.

use std::mem;
use std::sync::mpsc;

use auxtrace_perf_data::{EventTable, RecordType, SampleId, SampleType};

use super::receiver::{ROUND_END, SENT_MARK};
use super::{Config, Mark};
use crate::buffer::Producer;
use crate::entry::{self, HEADER_SIZE, Header, TRACE_HEADER_SIZE, padding};
use crate::loss::{Ledger, Losses};
use crate::pressure::{Levels, Trimmed};
use crate::ring;
use crate::source::{Description, Piece, Sink, Wrapped};

/// The most that is written within a round before the receiver is woken.
const MAX_BATCH: usize = 1 << 20;

pub struct Intake {
    outlet: Outlet,
    marks: mpsc::Sender<Mark>,
    config: Config,
    levels: Levels,
    ledger: Ledger,
    events: EventTable,
    has_stacks: bool,
    /// A record that wrapped.
    scratch: Vec<u8>,
}

/// Writes to the buffer, and wakes the receiver now and then.
struct Outlet {
    producer: Producer,
    /// Whether to wait for room, rather than refuse.
    is_patient: bool,
    is_round_open: bool,
    unannounced: usize,
}

impl Outlet {
    /// Says whether the parts were written, which must leave `spare` bytes free.
    #[inline]
    fn offer<const N: usize>(&mut self, parts: [&[u8]; N], spare: usize) -> bool {
        if self.is_patient {
            self.producer.write(parts);
        } else if !self.producer.try_write(&parts, spare) {
            self.announce();
            return false;
        }
        self.is_round_open = true;
        self.unannounced += parts.iter().map(|part| part.len()).sum::<usize>();
        if self.unannounced >= MAX_BATCH.min(self.producer.capacity() / 8) {
            self.announce();
        }
        true
    }

    /// Writes what must not be lost. It waits only once the last level is used up.
    fn insist<const N: usize>(&mut self, parts: [&[u8]; N]) {
        let was_patient = mem::replace(&mut self.is_patient, true);
        self.offer(parts, 0);
        self.is_patient = was_patient;
    }

    #[inline]
    fn free(&self) -> usize {
        if self.is_patient { usize::MAX } else { self.producer.free() }
    }

    fn announce(&mut self) {
        if mem::take(&mut self.unannounced) > 0 {
            self.producer.wake();
        }
    }
}

impl Intake {
    pub fn new(producer: Producer, marks: mpsc::Sender<Mark>, config: Config) -> Self {
        Self {
            levels: Levels::new(producer.capacity()),
            outlet: Outlet { producer, is_patient: false, is_round_open: false, unannounced: 0 },
            marks,
            config,
            ledger: Ledger::default(),
            events: EventTable::default(),
            has_stacks: false,
            scratch: Vec::new(),
        }
    }

    pub fn describe(&mut self, description: &Description) {
        let mut layouts = description.events.iter().map(|event| event.attr.sample_type);
        self.has_stacks = layouts.any(|fields| fields.contains(SampleType::STACK_USER));
        self.events = EventTable::new(&description.events);
        self.ledger.describe(description);
    }

    pub fn losses(&self) -> Losses {
        self.ledger.total()
    }

    pub fn is_abandoned(&self) -> bool {
        self.outlet.producer.is_abandoned()
    }

    /// Whether every loss has been reported, and there is room to spare.
    pub fn is_at_ease(&self) -> bool {
        !self.ledger.has_unreported() && self.outlet.free() >= self.levels.low
    }

    /// Runs `job` with a sink that waits for room.
    pub fn without_loss<T>(&mut self, job: impl FnOnce(&mut Self) -> T) -> T {
        let was_patient = mem::replace(&mut self.outlet.is_patient, true);
        let result = job(self);
        self.outlet.is_patient = was_patient;
        result
    }

    /// From now on, waits for room for everything.
    pub fn never_lose(&mut self) {
        self.outlet.is_patient = true;
    }

    /// Reports the losses and closes the round. Without room for that, the round goes on.
    pub fn end_round(&mut self) {
        // A report for each round that kept nothing would use up the room that is left.
        let may_report = self.outlet.is_round_open || self.outlet.free() >= self.levels.low;
        if self.outlet.is_round_open || may_report && self.ledger.has_unreported() {
            let finished = Header::alone(RecordType::FINISHED_ROUND);
            let end = Header::alone(ROUND_END);
            self.ledger.report(|report| {
                let is_written = self.outlet.offer([report, &finished, &end], self.levels.last);
                self.outlet.is_round_open &= !is_written;
                is_written
            });
        }
        self.outlet.announce();
    }

    pub fn mark(&mut self, mark: Mark) {
        if self.marks.send(mark).is_ok() {
            self.outlet.producer.write([&Header::alone(SENT_MARK)]);
            self.outlet.producer.wake();
        }
    }

    /// Says whether the sample was kept, or left out on purpose.
    fn sample(&mut self, record: Wrapped<'_>) -> bool {
        let kind = RecordType::SAMPLE;
        if self.config.excluded_pid.is_some()
            && self.sample_id(kind, record).pid == self.config.excluded_pid
        {
            return true;
        }
        let free = self.outlet.free();
        if free < self.levels.critical {
            return false;
        }
        if self.has_stacks {
            let whole = entry::joined(record, &mut self.scratch);
            let cut = self.config.cut_stacks && free < self.levels.low;
            let sample = self.events.sample(&whole[HEADER_SIZE..]);
            if let Some(trimmed) = sample.and_then(|it| Trimmed::new(whole, it.stack_user, cut)) {
                let is_kept = self.outlet.offer(trimmed.parts(), self.levels.last);
                if is_kept && trimmed.is_cut {
                    self.ledger.cut_stack();
                }
                return is_kept;
            }
        }
        self.outlet.offer(record, self.levels.last)
    }

    fn sample_id(&mut self, kind: RecordType, record: Wrapped<'_>) -> SampleId {
        let body = entry::joined(record, &mut self.scratch).get(HEADER_SIZE..);
        body.and_then(|body| self.events.sample_id(kind, body)).unwrap_or_default()
    }
}

/// Whether the receiver could find the record's end, and would take it for a record.
fn is_well_formed(header: Header, len: usize) -> bool {
    header.size == len
        && len >= HEADER_SIZE
        && len.is_multiple_of(8)
        && !matches!(header.kind, RecordType::AUXTRACE | ROUND_END | SENT_MARK)
}

impl Sink for Intake {
    fn record(&mut self, record: Wrapped<'_>) {
        let header = Header::of(record);
        let is_kept = if !is_well_formed(header, ring::len(record)) {
            false
        } else if header.kind == RecordType::SAMPLE {
            self.sample(record)
        } else if self.ledger.count_told(header, record) {
            self.outlet.insist(record);
            true
        } else {
            self.outlet.offer(record, self.levels.last)
        };
        if !is_kept {
            self.ledger.drop_record(header.kind);
        }
        // An AUX record dates the trace that follows, should that be dropped.
        if !is_kept || header.kind == RecordType::AUX {
            let time = self.sample_id(header.kind, record).time;
            self.ledger.note_time(time.unwrap_or(0));
        }
    }

    fn trace(&mut self, piece: Piece, bytes: Wrapped<'_>) {
        let len = ring::len(bytes);
        let room = self.outlet.free().saturating_sub(self.levels.critical + TRACE_HEADER_SIZE);
        let kept = len.min(room & !7);
        if kept > 0 {
            let [first, second] = entry::slice(bytes, 0, kept);
            self.outlet.insist([&entry::trace_header(piece, kept), first, second, padding(kept)]);
        }
        if kept < len {
            let hole = Piece { offset: piece.offset + kept as u64, ..piece };
            let mark = self.ledger.drop_trace(hole, (len - kept) as u64);
            if !mark.is_empty() {
                self.outlet.insist([mark]);
            }
        }
    }
}
