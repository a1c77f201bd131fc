//! Takes a chunk one PSB period at a time.
//!
//! A PSB+ ends one period and starts the next. The period before it runs on to the PSB+'s address
//! and reports it; the one after it needs nothing but what the PSB+ says.

use auxtrace_pt_packets::{PSB, Packet, ParseError, find_psb};

use super::reader::Reader;
use super::recovery::Damage;
use super::sync::{Header, mode_of};
use super::{Flow, Idle, Pending};
use crate::decoder::Detail;
use crate::engine::plan::Task;
use crate::flow::{BeginCause, Context, ErrorCause, Event};

impl Flow<'_, '_> {
    pub(super) fn decode_chunk(&mut self, task: &Task) {
        let (bytes, errata) = (self.reader.bytes, self.reader.errata);
        let chunk_end = task.range.len();
        let ends_run = task.range.end == self.run.len();
        if task.first {
            self.enter(self.engine.slice.context, true);
            self.engine.open();
        }
        let mut start = 0;
        let mut header = Header::read(bytes, 0, errata);
        while start < chunk_end {
            let body = chunk_end.min(start + PSB.len());
            let end = find_psb(&bytes[body..chunk_end]).map_or(chunk_end, |at| body + at);
            let next = Header::read(bytes, end, errata);
            let next_tsc = next.host_tsc(self.engine.settings.trace, task.chunk.stream, self.base);
            self.synchronise(start, &header, next_tsc);
            self.engine.open();
            self.reader = Reader::new(bytes, header.end.min(end), end, errata);
            self.decode_period(ends_run && end == chunk_end);
            (start, header) = (end, next);
        }
        if !ends_run {
            self.synchronise(start, &header, None);
        } else if let Some(cause) = self.run.gap_after {
            self.packet_start = chunk_end;
            self.report_gap(cause, task.resumes_at());
        }
    }

    /// Acts on the PSB+ at `start`.
    fn synchronise(&mut self, start: usize, header: &Header, next_tsc: Option<u64>) {
        let (bytes, errata) = (self.reader.bytes, self.reader.errata);
        self.packet_start = start;
        self.flush_notices();
        self.reader = Reader::new(bytes, header.end, bytes.len(), errata);
        let ip = header.ip.filter(|_| header.complete && !self.is_enabled_next());
        self.run_to_sync(header, ip);
        let modes = header.mode.zip(self.engine.locator.mode());
        if self.engine.following && modes.is_some_and(|(stated, known)| stated != known) {
            self.fail(ErrorCause::UnexpectedPacket);
        }

        self.engine.stack.clear();
        // A chunk that began here would know no earlier mode.
        self.engine.locator.set_mode(header.mode);
        self.engine.limit_caches();
        self.last_ip = header.ip.unwrap_or(0);
        self.pending = Pending::default();
        self.damage = Damage::default();
        let ratio = self.clock.ratio;
        self.clock.begin_period(next_tsc);
        (self.vmcs, self.may_be_guest) = (header.vmcs.or(self.vmcs), header.may_be_guest());
        let mut status = Reader::new(bytes, start, header.end, errata);
        while let Some(Ok(packet)) = status.next() {
            self.keep_time(packet, status.position);
        }
        if !self.engine.slice.open {
            // The previous chunk has counted these.
            self.meter.counted = 0;
        }
        self.update_time();
        let in_transaction = header.in_transaction;
        let interrupts_off = header.interrupts_off && self.config.event_trace;
        let context = Context { in_transaction, interrupts_off, ..self.engine.slice.context };
        self.enter(self.in_guest(context, header.in_guest == Some(true)), true);

        self.engine.report(&Event::Sync { offset: self.offset(), ip });
        self.report_new_ratio(ratio);
        match ip {
            Some(_) if self.engine.following => {}
            Some(ip) if self.follows_code() => self.begin(ip, BeginCause::Synchronised),
            Some(ip) => self.recover_at(ip),
            None if header.complete => self.idle = Idle::Disabled,
            None => self.idle = Idle::Lost,
        }
    }

    /// Finishes the period before a PSB+, whose address is `ip`.
    fn run_to_sync(&mut self, header: &Header, ip: Option<u64>) {
        if !self.engine.following {
            return;
        }
        match ip {
            Some(ip) => {
                if let Err(cause) = self.engine.walk_to_address(ip) {
                    self.fail(cause);
                }
            }
            None if header.complete => self.stop_unannounced(),
            // What cut the PSB+ short is reported next, unless it is the end of the trace.
            None => self.engine.following = false,
        }
    }

    fn decode_period(&mut self, is_last: bool) {
        let settings = self.engine.settings;
        if settings.detail == Detail::Syncs {
            return;
        }
        loop {
            if !settings.plain && self.can_run_fast() {
                self.run_fast();
            }
            self.packet_start = self.reader.position;
            match self.reader.next() {
                Some(Ok(packet)) => self.handle(packet),
                Some(Err(ParseError::Truncated)) if is_last => {}
                Some(Err(_)) => self.fail(ErrorCause::BadPacket),
                None => return self.flush_notices(),
            }
        }
    }

    fn handle(&mut self, packet: Packet) {
        let ratio = self.clock.ratio;
        self.keep_time(packet, self.reader.position);
        match packet {
            Packet::Tsc(_) => {
                let context = self.engine.slice.context;
                self.engine.set_context(self.in_guest(context, context.in_guest));
                self.check_deadline();
            }
            Packet::Mtc(_) => self.check_deadline(),
            Packet::Vmcs(address) => self.vmcs = Some(address >> 12),
            Packet::Cbr(_) => self.report_new_ratio(ratio),
            Packet::ShortTnt(tnt) | Packet::LongTnt(tnt) => self.on_tnt(tnt),
            Packet::Tip(_) if self.reader.position <= self.deferred_until => {}
            Packet::Tip(ip) => self.with_address(ip, Self::on_tip),
            Packet::TipPge(ip) => self.with_address(ip, Self::on_enable),
            Packet::TipPgd(ip) => self.with_address(ip, Self::on_disable),
            Packet::Fup(ip) => self.with_address(ip, Self::on_fup),
            Packet::ModeExec { cs_l, cs_d, interrupts } => {
                self.pending.mode =
                    Some((mode_of(cs_l, cs_d), self.config.event_trace && !interrupts));
            }
            Packet::Pip { non_root, .. } => self.on_pip(non_root),
            Packet::Ovf => self.on_overflow(),
            _ => self.on_notice(packet),
        }
    }

    /// The offset in the stream of the packet in hand.
    pub(super) fn offset(&self) -> u64 {
        self.run.offset_at(self.base.position + self.packet_start)
    }
}
