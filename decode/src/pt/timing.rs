//! Feeds the clock, and passes its readings on to the consumer and the sideband.

use auxtrace_pt_packets::Packet;

use super::sync::{HostTsc, TSC_LEN};
use super::{Flow, Idle};
use crate::flow::{Context, Event, Time};
use crate::stream::Place;

/// What an instruction is guessed to take where the trace has no finer clock than TSC packets.
const CYCLES_PER_INSTRUCTION: f64 = 2.0;
const KERNEL_START: u64 = 1 << 63;

/// Counts the cycles that were traced.
#[derive(Default)]
pub(super) struct CycleMeter {
    pub counted: u64,
    /// From elapsed time, for traces without CYC packets.
    estimated: f64,
    /// The TSC up to which time has been estimated.
    estimated_until: u64,
    /// The instruction count at the last TSC packet.
    instructions_at_tsc: u64,
}

impl Flow<'_, '_> {
    /// Shows the clock a packet that ends at `position`.
    pub(super) fn keep_time(&mut self, packet: Packet, position: usize) {
        match packet {
            Packet::Tsc(tsc) => {
                let (trace, stream) = (self.engine.settings.trace, self.engine.slice.stream);
                let place =
                    Place { position: self.base.position + position - TSC_LEN, ..self.base };
                let reading = HostTsc::of(trace, stream, place, tsc, self.may_be_guest);
                self.is_uncorrected = !reading.is_known;
                if let Some(tsc) = reading.tsc {
                    self.clock.take(Packet::Tsc(tsc), position);
                    self.meter.instructions_at_tsc = self.engine.instructions;
                }
            }
            Packet::Cyc(cycles) => {
                self.count_cycles(cycles);
                self.clock.after_cyc = true;
            }
            _ => self.clock.take(packet, position),
        }
    }

    #[inline]
    pub(super) fn count_cycles(&mut self, cycles: u64) {
        self.clock.add_cycles(cycles);
        if self.engine.tells_time && self.is_tracing() {
            self.meter.counted = self.meter.counted.wrapping_add(cycles);
        }
    }

    #[inline]
    fn is_tracing(&self) -> bool {
        self.engine.following || self.idle != Idle::Disabled
    }

    /// Brings flow's time up to the packet in hand.
    #[inline]
    pub(super) fn update_time(&mut self) {
        let tsc = self.clock.now(&self.reader);
        let mut now = Time { ns: self.engine.settings.time_of(tsc), ..Time::default() };
        if self.engine.tells_time {
            now.cycle_accurate = self.clock.has_cyc;
            now.cycles =
                if now.cycle_accurate { self.meter.counted } else { self.estimate_cycles(tsc) };
        }
        self.engine.set_time(now);
    }

    /// As [`update_time`](Self::update_time), for the consumers that time each branch.
    #[inline]
    pub(super) fn update_branch_time(&mut self) {
        if self.engine.is_timed() {
            self.update_time();
        }
    }

    fn estimate_cycles(&mut self, tsc: u64) -> u64 {
        let since = std::mem::replace(&mut self.meter.estimated_until, tsc);
        if since != 0
            && self.is_tracing()
            && let Some(rate) = self.clock.nominal_rate()
        {
            self.meter.estimated += (tsc - since) as f64 / rate;
        }
        self.meter.estimated as u64
    }

    pub(super) fn report_new_ratio(&mut self, before: Option<u8>) {
        if let Some(ratio) = self.clock.ratio.filter(|&ratio| before != Some(ratio)) {
            self.update_time();
            self.engine.report(&Event::Frequency { ratio });
        }
    }

    /// Whether the sideband has news by now.
    #[inline]
    pub(super) fn is_past_deadline(&self) -> bool {
        self.engine.settings.time_of(self.clock.settled()) >= self.engine.slice.deadline
    }

    #[inline]
    pub(super) fn check_deadline(&mut self) {
        if self.is_past_deadline() {
            let may_switch = self.engine.position().is_none_or(|ip| ip >= KERNEL_START);
            self.enter(self.engine.slice.context, may_switch);
        }
    }

    /// Goes on in `context`, with the thread and code that the sideband has for now. A coarse clock
    /// would miss a fresh mapping or switch, so it is helped on by the instructions that have run
    /// since it last moved, though never past its next reading.
    pub(super) fn enter(&mut self, context: Context, may_switch: bool) {
        let mut tsc = self.clock.now(&self.reader);
        if !self.clock.is_fine && tsc != 0 {
            let instructions = self.engine.instructions - self.meter.instructions_at_tsc;
            let rate = self.clock.nominal_rate().unwrap_or(1.0);
            let guess = (instructions as f64 * CYCLES_PER_INSTRUCTION * rate) as u64;
            tsc = tsc.saturating_add(guess).min(self.clock.limit());
        }
        let time = self.engine.settings.time_of(tsc);
        let context = self.engine.follow_sideband(context, time, may_switch);
        if context != self.engine.slice.context {
            self.update_time();
            self.engine.set_context(context);
        }
    }
}
