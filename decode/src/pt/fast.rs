//! The fast loop: TNT, TIP and timing packets, followed along cached paths.
//!
//! It gathers batches of symbols up to the next other packet, and then looks paths up until
//! they are spent. It reports a path only once it knows that the path fits the trace. At
//! anything else it puts the unspent packets back, and the stepping decoder takes over.

use std::ops::Range;

use auxtrace_pt_packets::{Packet, Tnt};

use super::Flow;
use super::gather::{MTC, PAD, cyc};
use super::reader::Reader;
use crate::engine::graph::{NONE, UNCACHED};
use crate::engine::paths::NO_LEAD;

impl Flow<'_, '_> {
    pub(super) fn can_run_fast(&self) -> bool {
        self.pending.is_empty()
            && !self.reader.in_block()
            && self.reader.position >= self.deferred_until
    }

    /// Decodes for as long as it can. It may leave the very next packet.
    pub(super) fn run_fast(&mut self) {
        if !self.engine.following {
            self.pass_time();
            return self.skip_codeless();
        }
        let engine = &mut *self.engine;
        let Some(mut table) = engine.locator.table(&mut engine.graph, engine.ip) else { return };
        let timed = engine.is_timed();
        let mut position = self.reader.position;
        let mut after_cyc = self.clock.after_cyc;
        let mut clock_moved = timed;
        let mut unspent = Tnt { bits: 0, count: 0 };
        let mut is_due = false;
        loop {
            self.gather(position, after_cyc, timed);
            let batches = self.gathered.batches().len();
            if batches > 0 {
                let (batch, left) = if !clock_moved || self.run_lead(&mut table) {
                    clock_moved = false;
                    self.spend(&mut table)
                } else {
                    (0, self.gathered.batches()[0].count())
                };
                if left > 0 {
                    let (whole, rest) = self.gathered.batches().split_at(batch);
                    let last_target = whole.iter().rev().map(|it| it.target).find(|&it| it != 0);
                    self.last_ip = last_target.unwrap_or(self.last_ip);
                    let spent = rest[0].count() - left;
                    // The first batch's start may have moved on past padding and CYCs.
                    let start = if batch == 0 { position } else { self.gathered.starts[batch] };
                    let first = position;
                    (position, unspent) = self.put_back(start, spent);
                    if self.gathered.cycles.is_some() {
                        self.count_cycles_in(first..position);
                    }
                    after_cyc &= batch == 0 && spent == 0;
                    break;
                }
            }
            (position, after_cyc) = (self.gathered.starts[batches], self.gathered.after_cyc);
            self.last_ip = self.gathered.last_ip;
            if let Some(cycles) = self.gathered.cycles {
                self.clock.add_cycles(cycles);
            }
            if table == NONE {
                break;
            }
            let rest = &self.reader.bytes[position..self.reader.end];
            if let [MTC, mtc, ..] = *rest {
                position += 2;
                self.clock.after_cyc = std::mem::take(&mut after_cyc);
                self.clock.set_mtc(mtc, position);
                is_due = self.is_past_deadline();
                if is_due {
                    break;
                }
            } else if timed && let Some((cycles, len)) = cyc(rest) {
                (position, after_cyc) = (position + len, true);
                self.count_cycles(cycles);
            } else if batches > 0 {
                continue;
            } else {
                break;
            }
            clock_moved = timed;
        }
        self.reader.position = position;
        self.clock.after_cyc = after_cyc;
        if is_due {
            self.check_deadline();
        }
        if unspent.count > 0 {
            self.on_tnt(unspent);
        }
    }

    /// Takes timing packets, which hardware goes on writing while flow is not traced.
    fn pass_time(&mut self) {
        loop {
            if let Some(cycles) = self.reader.take_cyc() {
                self.count_cycles(cycles);
                self.clock.after_cyc = true;
            }
            match self.reader.bytes.get(self.reader.position..self.reader.end) {
                Some(&[MTC, mtc, ..]) => {
                    self.reader.position += 2;
                    self.clock.set_mtc(mtc, self.reader.position);
                    self.clock.after_cyc = false;
                    self.check_deadline();
                }
                Some([PAD, ..]) => self.reader.position += 1,
                _ => return,
            }
        }
    }

    /// Passes over branches for as long as they stay where there is no code.
    fn skip_codeless(&mut self) {
        let Some(codeless) = self.codeless() else { return };
        if !self.clock.has_cyc && !self.clock.after_cyc {
            self.last_ip = self.reader.skip_branches_to(&codeless, self.last_ip);
        }
        loop {
            self.gather(self.reader.position, false, true);
            for (batch, &end) in self.gathered.batches().iter().zip(&self.gathered.starts[1..]) {
                if batch.target != 0 && !codeless.contains(&batch.target) {
                    return;
                }
                self.last_ip = if batch.target == 0 { self.last_ip } else { batch.target };
                (self.reader.position, self.clock.after_cyc) = (end, false);
            }
            if self.gathered.batches().is_empty() {
                return;
            }
        }
    }

    #[inline]
    fn gather(&mut self, position: usize, after_cyc: bool, stops_at_cyc: bool) {
        self.gathered.restart(position, self.last_ip, after_cyc);
        // CYCs come between most packets, which leaves no runs to take at once.
        if !self.clock.has_cyc {
            super::simd::add_by_words(&mut self.gathered, &self.reader);
        }
        if self.gathered.batches().is_empty() {
            self.gathered.add_by_packets(&self.reader, stops_at_cyc);
        }
    }

    #[inline(never)]
    fn spend(&mut self, table: &mut u32) -> (usize, u32) {
        self.engine.spend::<false>(table, self.gathered.batches())
    }

    /// Runs up to the instruction at which the new time takes effect, and tells the time.
    #[inline]
    fn run_lead(&mut self, table: &mut u32) -> bool {
        let engine = &mut *self.engine;
        match engine.graph.lead(*table) {
            UNCACHED => return false,
            NO_LEAD => {}
            path => {
                let (start, entry) = (engine.ip, &engine.graph.paths[path as usize]);
                engine.ip = start.wrapping_add_signed(entry.next.into());
                *table = entry.return_table;
                engine.stack.push_path(start, entry, NONE);
                engine.report_path(path, start, engine.ip);
            }
        }
        self.update_time();
        true
    }

    /// Where reading goes on if only `spent` symbols of the batch at `start` were followed, and
    /// what is left of the TNT before that.
    #[cold]
    fn put_back(&mut self, start: usize, mut spent: u32) -> (usize, Tnt) {
        let mut reader = self.reader.at(start);
        while spent > 0 {
            self.packet_start = reader.position;
            match reader.next() {
                Some(Ok(Packet::ShortTnt(tnt) | Packet::LongTnt(tnt))) => {
                    if spent < tnt.count.into() {
                        let count = tnt.count - spent as u8;
                        return (
                            reader.position,
                            Tnt { bits: tnt.bits & ((1 << count) - 1), count },
                        );
                    }
                    spent -= u32::from(tnt.count);
                }
                Some(_) => {}
                None => break,
            }
        }
        (reader.position, Tnt { bits: 0, count: 0 })
    }

    #[cold]
    fn count_cycles_in(&mut self, bytes: Range<usize>) {
        let reader = Reader::new(self.reader.bytes, bytes.start, bytes.end, self.reader.errata);
        for packet in reader.whole_packets() {
            if let Packet::Cyc(cycles) = packet {
                self.clock.add_cycles(cycles);
            }
        }
    }
}
