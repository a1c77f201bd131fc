//! The lines of a flow's events: transfers that no instruction made, errors and the like.

use auxtrace_decode::flow::{BeginCause, EndCause, Event, GapCause, Time, Transaction};

use super::Printer;
use crate::script::flags::Flags;
use crate::script::line::Body;
use crate::script::synth::{Synth, error_fault, gap_fault};

impl Printer<'_> {
    /// A transfer of control that no instruction made.
    fn transfer(&mut self, ip: u64, addr: u64, mut flags: Flags) {
        let aborts = std::mem::take(&mut self.aborting);
        if aborts {
            flags = Flags::ABORT | Flags::END.only_if(flags.has(Flags::END));
        }
        let flags = flags | self.interrupt_flags();
        let body = Body { ip, addr, period: 1, flags, ..Body::default() };
        self.sighting(&body);
        if aborts {
            self.transaction(&body);
        }
        self.put_branch(&body, 1);
        self.sampler.lose_exactness();
        if !flags.has(Flags::END) {
            self.sighting(&Body { ip: addr, period: 1, ..Body::default() });
        }
    }

    /// Quick decoding takes every address that the trace gives for an instruction.
    fn sighting(&mut self, body: &Body<'_>) {
        let itrace = &self.plan.options.itrace;
        if itrace.quickness != 0 && itrace.instructions.is_some() && body.ip != 0 && self.writes() {
            self.pen.put(&self.plan.layouts.instructions, body);
        }
    }

    fn transaction(&mut self, body: &Body<'_>) {
        if self.plan.options.itrace.transactions && self.writes() {
            self.pen.put(&self.plan.layouts.transactions, body);
        }
    }

    #[inline]
    pub(super) fn release_interrupt(&mut self, flags: Flags) {
        if let Some((from, to)) = self.held.take() {
            self.transfer(from, to, flags);
        }
    }

    /// Writes an interrupt that turned out to stay in its guest, and says whether there was one.
    #[inline]
    pub fn end_interrupt(&mut self) -> bool {
        let was_held = self.held.is_some();
        self.release_interrupt(Flags::HARDWARE_INTERRUPT);
        was_held
    }

    /// Follows the events that move control or change whose it is.
    pub(super) fn follow(&mut self, event: &Event, now: Time) {
        match *event {
            Event::Context(context) => {
                (self.context, self.toggling) = (context, false);
                self.pen.set_context(context, now.ns);
            }
            Event::InterruptsToggle => self.toggling = true,
            Event::Continue { ip } => {
                let is_resuming = std::mem::take(&mut self.is_resuming);
                (self.position, self.last) = (ip, self.last.filter(|_| is_resuming));
            }
            // As in perf, PT's flow has no start if it was already running.
            Event::Begin { ip, cause: BeginCause::Synchronised } if !self.plan.is_arm => {
                self.sighting(&Body { ip, period: 1, ..Body::default() });
                self.position = ip;
            }
            Event::Begin { ip, .. } => {
                (self.aborting, self.last, self.is_resuming) = (false, None, false);
                self.transfer(0, ip, Flags::TRACE_START | self.context_flags());
                self.position = ip;
            }
            Event::Fault => self.faulting = true,
            Event::Interrupt { from, to } => {
                (self.held, self.position) = (Some((self.last.take().unwrap_or(from), to)), to);
                if std::mem::take(&mut self.faulting) {
                    self.release_interrupt(Flags::INT);
                } else if !self.context.in_guest {
                    self.release_interrupt(Flags::HARDWARE_INTERRUPT);
                }
            }
            Event::End { from, to, cause } => {
                let is_fault = std::mem::take(&mut self.faulting);
                let kind = match (cause, to) {
                    (EndCause::Interrupt, _) if is_fault => Some(Flags::INT),
                    (EndCause::Interrupt, None) if !self.plan.is_arm => Some(Flags::ASYNC),
                    (EndCause::Interrupt, _) => Some(Flags::HARDWARE_INTERRUPT),
                    (EndCause::Unknown, Some(_)) => Some(Flags::JUMP),
                    _ => None,
                };
                if let Some(kind) = kind {
                    self.transfer(self.last.unwrap_or(from), to.unwrap_or(0), kind | Flags::END);
                }
                self.position = 0;
            }
            Event::Transaction { change: Transaction::Abort, .. } => self.aborting = true,
            Event::Transaction { ip, .. } => {
                let flags = self.context_flags();
                self.transaction(&Body { ip, period: 1, flags, ..Body::default() });
            }
            Event::Sighting { ip } => self.sighting(&Body { ip, period: 1, ..Body::default() }),
            Event::Sync { ip, .. } => {
                (self.position, self.last) = (ip.unwrap_or(0), None);
                self.sampler.lose_exactness();
            }
            Event::Gap { .. } | Event::Error(_) => {
                (self.position, self.aborting) = (0, false);
                let missing = self.lists_branches.then_some((0, 0, Flags::NONE));
                self.pen.page.listing.branches.extend(missing);
            }
            _ => {}
        }
    }

    /// Writes the events that have lines of their own.
    pub(super) fn announce(&mut self, event: &Event) {
        let itrace = &self.plan.options.itrace;
        match *event {
            Event::Sync { offset, ip } if itrace.power && !self.plan.is_arm => {
                self.synth(ip, Synth::Sync { offset });
            }
            Event::Frequency { ratio } if itrace.power => self.frequency(ratio),
            Event::Power { ip, event } if itrace.power => {
                self.synth(ip, Synth::Power { event, has_ip: ip.is_some() });
            }
            Event::Ptwrite { ip, payload, exact_ip, .. } if itrace.ptwrites => {
                self.synth(ip, Synth::Ptwrite { payload, exact_ip });
            }
            Event::Gap { cause: GapCause::Overflow, .. } if itrace.hide_overflows => {}
            Event::Gap { cause: GapCause::LostData | GapCause::BetweenSnapshots, .. }
                if itrace.hide_losses => {}
            Event::Gap { cause: GapCause::BetweenSnapshots, ip, length, .. } if itrace.errors => {
                self.pen.put_gap(ip, length, "between snapshots");
            }
            Event::Gap { cause: GapCause::SwitchedOff, ip, length, .. } if itrace.errors => {
                self.pen.put_gap(ip, length, "switched off");
            }
            Event::Gap { cause, ip, .. } if itrace.errors => {
                self.pen.put_fault(ip, gap_fault(cause));
            }
            Event::Error(ref error) if itrace.errors => {
                self.pen.put_fault(error.ip, error_fault(&error.cause));
            }
            _ => {}
        }
    }

    fn synth(&mut self, ip: Option<u64>, synth: Synth) {
        let body = Body { ip: ip.unwrap_or(0), period: 1, synth: Some(synth), ..Body::default() };
        self.pen.put(&self.plan.layouts.synth, &body);
    }

    fn frequency(&mut self, ratio: u8) {
        if self.pen.page.last_frequency.replace(ratio) != Some(ratio) {
            let start = self.pen.page.bytes.len();
            self.synth(Some(self.position), Synth::Frequency { ratio, nominal: self.plan.nominal });
            let page = &mut self.pen.page;
            page.first_frequency.get_or_insert((ratio, start..page.bytes.len()));
        }
    }
}
