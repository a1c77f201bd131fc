//! Atoms and addresses: the ordinary course of flow.

use auxtrace_cs_packets::Atoms;
use auxtrace_isa::Kind;

use super::element::Address;
use super::{Batch, Flow, Transfer};
use crate::engine::Waypoint;
use crate::engine::graph::Exit;
use crate::engine::spend::Symbols;
use crate::flow::{ErrorCause, Event, GapCause};

/// With the 24 atoms of the longest packet and the end mark, it fills a word.
const BATCH_ATOMS: u32 = 39;
const QUEUED_BATCHES: usize = 32;

/// Batches that each end with an address, and wait to be followed together.
pub(super) struct Queue {
    batches: [Symbols; QUEUED_BATCHES],
    /// Where each one's first atoms and its address are.
    positions: [(usize, usize); QUEUED_BATCHES],
    len: usize,
}

impl Default for Queue {
    fn default() -> Self {
        Self { batches: [Symbols::default(); _], positions: [(0, 0); _], len: 0 }
    }
}

impl Flow<'_, '_> {
    /// Follows the gathered atoms to an address, now or later.
    #[inline]
    pub(super) fn lead_to(&mut self, position: usize, to: Address) {
        let Batch { bits, count, position: first } = self.batch;
        // An address in the queue is in no other instruction set, and is not one to hand over at.
        if count == 0 || to.value == 0 || to.thumb != self.is_thumb || self.handover.is_due() {
            self.follow_gathered(Some(to));
            self.position = position;
            return self.on_address(to);
        }
        let at = self.queue.len % QUEUED_BATCHES;
        self.queue.batches[at] = Symbols::new(bits, count, to.value);
        self.queue.positions[at] = (first, position);
        (self.queue.len, self.batch) = (at + 1, Batch::default());
        if self.queue.len == QUEUED_BATCHES {
            self.follow_queue();
        }
    }

    #[inline(never)]
    pub(super) fn follow_queue(&mut self) {
        let (len, thumb, mut at) = (std::mem::take(&mut self.queue.len), self.is_thumb, 0);
        let address = |batch: Symbols| Address { value: batch.target, thumb };
        while at < len {
            let mut left = self.queue.batches[at].count();
            let is_ordinary = self.transfer.is_none() && self.is_thumb == thumb;
            if is_ordinary && self.engine.following && !self.engine.settings.plain {
                let whole;
                (whole, left) = self.engine.spend_atoms(&self.queue.batches[at..len]);
                at += whole;
                if whole > 0 && (at == len || left == self.queue.batches[at].count()) {
                    self.position = self.queue.positions[at - 1].1;
                    self.on_address(address(self.queue.batches[at - 1]));
                    continue;
                }
            }
            let (batch, (first, last)) = (self.queue.batches[at], self.queue.positions[at]);
            let bits = batch.window >> 1 >> (63 - batch.count());
            self.follow_batch(Batch { bits, count: left, position: first }, Some(address(batch)));
            self.position = last;
            self.on_address(address(batch));
            at += 1;
        }
    }

    #[inline]
    pub(super) fn gather(&mut self, position: usize, atoms: Atoms) {
        if self.batch.count > BATCH_ATOMS {
            self.follow_gathered(None);
        }
        let Batch { bits, count, position: first } = self.batch;
        self.batch = Batch {
            bits: bits << atoms.count | u64::from(atoms.bits),
            count: count + u32::from(atoms.count),
            position: if count == 0 { position } else { first },
        };
    }

    /// Follows the gathered atoms. `next` is the address that comes after them, if one does.
    #[inline(never)]
    pub(super) fn follow_gathered(&mut self, next: Option<Address>) {
        self.follow_queue();
        let batch = std::mem::take(&mut self.batch);
        self.follow_batch(batch, next);
    }

    fn follow_batch(&mut self, Batch { bits, mut count, position }: Batch, next: Option<Address>) {
        while count > 0 {
            self.position = position;
            if self.transfer.is_some() || !self.engine.following {
                self.skip_handler();
                self.resume();
                if !self.engine.following {
                    return;
                }
            }
            if !self.engine.settings.plain {
                let target =
                    next.filter(|next| next.thumb == self.is_thumb).map_or(0, |next| next.value);
                count = self.engine.spend_atoms(&[Symbols::new(bits, count, target)]).1;
            }
            if count > 0 {
                count -= 1;
                self.step(bits >> count & 1 == 1);
            }
        }
    }

    /// Finds the position for something that is about to run, though no address has just come.
    #[cold]
    pub(super) fn resume(&mut self) {
        match self.transfer {
            Some(Transfer::Branch(_)) if self.engine.locator.rules().has_return_stack() => {
                match self.engine.stack.pop() {
                    Some(to) => self.on_address(Address { value: to & !1, thumb: to & 1 == 1 }),
                    None => self.report_gap(GapCause::UnknownReturn),
                }
            }
            Some(_) => self.fail(ErrorCause::Mismatch),
            None => self.begin_at_start(),
        }
    }

    /// Runs through the next waypoint.
    #[inline(never)]
    fn step(&mut self, is_executed: bool) {
        match self.engine.walk_to_waypoint(|_, _| false) {
            Ok(waypoint) => self.run_waypoint(waypoint, is_executed),
            Err(cause) => self.fail(cause),
        }
    }

    /// A trace unit pushes a call's return address by what its atom said at first.
    pub(super) fn on_mispredicted(&mut self, is_executed: bool) {
        self.skip_handler();
        self.resume();
        if !self.engine.following {
            return;
        }
        let mut waypoint = match self.engine.walk_to_waypoint(|_, _| false) {
            Ok(waypoint) => waypoint,
            Err(cause) => return self.fail(cause),
        };
        if waypoint.instruction.kind == Kind::Call {
            if is_executed {
                // Consumers take the kind from the code, so this only prevents the push.
                waypoint.instruction.kind = Kind::Jump;
            } else {
                self.engine.stack.push(waypoint.after | u64::from(self.is_thumb));
            }
        }
        self.run_waypoint(waypoint, is_executed);
    }

    /// Runs one instruction for each atom, a node at a time.
    pub(super) fn on_instructions(&mut self, atoms: Atoms) {
        let mut left = u16::from(atoms.count);
        while left > 0 {
            self.resume();
            if !self.engine.following {
                return;
            }
            let (last, count) = match self.engine.walk_in_node(left) {
                Ok(found) => found,
                Err(cause) => return self.fail(cause),
            };
            left -= count;
            let is_executed = atoms.bits >> left & 1 == 1;
            if !(is_executed && self.raises_exception(last)) {
                self.run_waypoint(last, is_executed);
            }
        }
    }

    pub(super) fn run_waypoint(&mut self, waypoint: Waypoint, is_executed: bool) {
        match waypoint.target {
            _ if !is_executed || !waypoint.instruction.kind.is_branch() => {
                self.engine.execute(waypoint, Exit::Fall, waypoint.after);
            }
            Some(target) => {
                self.engine.execute(waypoint, Exit::Taken, target);
                self.set_thumb(self.is_thumb != waypoint.instruction.switches_mode);
            }
            None => self.transfer = Some(Transfer::Branch(waypoint)),
        }
    }

    #[inline]
    pub(super) fn on_address(&mut self, to: Address) {
        let is_known = self.engine.position() == Some(to.value) && self.is_thumb == to.thumb;
        if !is_known || self.transfer.is_some() {
            self.move_to(to);
        }
    }

    #[inline(never)]
    fn move_to(&mut self, to: Address) {
        match self.transfer.take() {
            Some(Transfer::Branch(last) | Transfer::Trap(last)) => {
                self.engine.execute(last, Exit::Taken, to.value);
                self.advance_time();
            }
            Some(Transfer::Interrupt { is_fault }) => {
                if is_fault {
                    self.engine.report(&Event::Fault);
                }
                self.engine.report(&Event::Interrupt { from: self.engine.ip, to: to.value });
                self.engine.ip = to.value;
            }
            None => {
                if self.engine.following {
                    self.fail(ErrorCause::Mismatch);
                }
                self.start = Some(to);
            }
        }
        self.set_thumb(to.thumb);
        self.enter_next_state();
    }
}
