//! Follows each of the log's CPUs from block to block.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::qemu::code::Code;
use crate::qemu::core_file::Crash;
use crate::qemu::flow::{Flow, Signal};
use crate::step::{Steps, Thread};

#[derive(Clone, Copy)]
struct Traced {
    host: u64,
    address: u64,
    number: u32,
    signal: Option<Signal>,
}

struct Cpu {
    thread: Thread,
    /// Held until the CPU's next line, since the log may yet take it back.
    held: Option<Traced>,
}

#[derive(Default)]
pub struct Threads {
    cpus: BTreeMap<u32, Cpu>,
    /// Listed, and not yet run, by address.
    listed: FxHashMap<u64, Code>,
    /// By address and size.
    numbers: FxHashMap<(u64, usize), u32>,
    by_host: FxHashMap<u64, (u64, u32)>,
    by_address: FxHashMap<u64, u32>,
    /// The translations that some CPU did not run after all.
    stopped: Vec<u64>,
    /// Delivered to some thread, whose handler has yet to show.
    signals: Vec<Signal>,
}

impl Threads {
    pub fn knows(&self, cpu: u32) -> bool {
        self.cpus.contains_key(&cpu)
    }

    pub fn has_tid(&self, tid: u32) -> bool {
        self.cpus.values().any(|cpu| cpu.thread.tid == tid)
    }

    pub fn start(&mut self, cpu: u32, thread: Thread) {
        self.cpus.insert(cpu, Cpu { thread, held: None });
    }

    pub fn list(&mut self, code: Code) {
        self.listed.insert(code.address, code);
    }

    pub fn stop(&mut self, host: u64) {
        self.stopped.push(host);
    }

    pub fn signal(&mut self, signal: Signal) {
        self.signals.push(signal);
    }

    pub fn has_unhandled_signal(&self) -> bool {
        !self.signals.is_empty()
    }

    /// None if the block was never listed.
    pub fn trace(
        &mut self,
        cpu: u32,
        host: u64,
        address: u64,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> Option<()> {
        let is_alone = self.cpus.len() == 1;
        let state = self.cpus.get_mut(&cpu)?;
        let thread = state.thread;
        let mut signal = None;
        if let Some(held) = state.held.take() {
            let may_be_ours = is_alone || held.address == address || !self.signals.is_empty();
            if may_be_ours && self.take_stop(held.host) {
                signal = held.signal;
            } else {
                flow.enter(thread, held.number, held.signal, steps)?;
            }
        }
        let signal = signal.or_else(|| self.arrive(thread, address, is_alone, flow, steps));
        let number = self.number(thread.pid, host, address, flow)?;
        self.cpus.get_mut(&cpu)?.held = Some(Traced { host, address, number, signal });
        Some(())
    }

    fn take_stop(&mut self, host: u64) -> bool {
        let index = self.stopped.iter().position(|&stopped| stopped == host);
        index.map(|index| self.stopped.swap_remove(index)).is_some()
    }

    /// Explains how the thread got from its block to `address`.
    fn arrive(
        &mut self,
        thread: Thread,
        address: u64,
        is_alone: bool,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> Option<Signal> {
        let last = flow.current(thread);
        let calls_system = last.is_some_and(Code::calls_system);
        let follows = last.and_then(|last| last.leads_to(address));
        let restarts_at = last.filter(|_| follows == Some(false) || calls_system);
        let restarts_at = restarts_at.and_then(|last| last.index_of(address));
        let is_astray = follows == Some(false)
            || last.is_some_and(|last| {
                calls_system
                    && !last.returns_from_signal()
                    && last.address_of(last.count()) != address
            });

        let is_ours = !self.signals.is_empty()
            && (is_alone || is_astray || flow.is_handler(thread.pid, address));
        let signal = is_ours.then(|| self.signals.remove(0));
        if signal.is_some() {
            flow.add_handler(thread.pid, address);
        }
        if calls_system && signal != Some(Signal::SomewhereInBlock) {
            flow.system_call(thread, steps);
        } else if signal.is_none() && follows == Some(false) {
            // QEMU starts again in mid-block after a write to the block's page, and for some atomics.
            let Some(index) = restarts_at else { return Some(Signal::BetweenBlocks) };
            flow.leave_at_index(thread, index, steps);
        }
        signal
    }

    fn number(&mut self, pid: u32, host: u64, address: u64, flow: &mut Flow) -> Option<u32> {
        if let Some(code) = self.listed.remove(&address) {
            let next = self.numbers.len() as u32;
            let number = *self.numbers.entry((address, code.block().bytes.len())).or_insert(next);
            flow.define(pid, number, code);
            self.by_host.insert(host, (address, number));
            self.by_address.insert(address, number);
        }
        match self.by_host.get(&host) {
            Some(&(known, number)) if known == address => Some(number),
            _ => self.by_address.get(&address).copied(),
        }
    }

    /// Tells the blocks that are held, and ends the threads of one CPU or of all.
    pub fn end(
        &mut self,
        only: Option<u32>,
        mut crash: Option<Crash>,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) {
        let ended: Vec<_> =
            self.cpus.extract_if(.., |&cpu, _| only.is_none_or(|only| only == cpu)).collect();
        for (_, Cpu { thread, held }) in ended.into_iter().rev() {
            if let Some(held) = held.filter(|held| !self.take_stop(held.host)) {
                flow.enter(thread, held.number, held.signal, steps);
            }
            let last = flow.current(thread);
            let is_fault = self.signals.contains(&Signal::SomewhereInBlock);
            if let Some(index) =
                last.zip(crash).and_then(|(last, crash)| last.index_of(crash.address))
                && is_fault
            {
                flow.leave_at_index(thread, index, steps);
                crash = None;
            } else if last.is_some_and(Code::calls_system) {
                flow.system_call(thread, steps);
            } else if let Some(crash) = crash {
                flow.crash_after_block(thread, crash, steps);
            }
            flow.exit(thread, steps);
        }
    }
}
