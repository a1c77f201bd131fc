//! A model processor: runs a random program at random, and traces it by the SDM's rules.

use std::collections::VecDeque;

use auxtrace_pt_packets::{Ip, Packet, Tnt};

use crate::builder::{BASE, opcode};

const NAMES: [&str; 14] = [
    "nop", "mov", "mov", "jcc", "jcc", "jcc", "jmp", "call", "call", "ret", "ret", "jmp*", "call*",
    "syscall",
];

struct Instruction {
    name: &'static str,
    address: u64,
    /// An index. Unconditional branches go forward, so that no loop runs without trace.
    target: usize,
}

pub struct Run {
    pub code: Vec<u8>,
    pub packets: Vec<u8>,
    pub addresses: Vec<u64>,
    /// At each PSB, the length of `packets` and of `addresses`.
    pub syncs: Vec<(usize, usize)>,
}

#[derive(Default)]
struct Processor {
    random: u64,
    compresses_returns: bool,
    defers_tips: bool,
    tnt_capacity: u8,
    packets: Vec<u8>,
    last_ip: u64,
    tnt: (u64, u8),
    deferred: Vec<u64>,
    returns: VecDeque<usize>,
    crystal: u64,
}

impl Processor {
    fn below(&mut self, limit: usize) -> usize {
        self.random =
            self.random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(0x1405_7b7e_f767_814f);
        (self.random >> 33) as usize % limit
    }

    fn put(&mut self, packet: Packet) {
        self.packets.extend_from_slice(&packet.encode().unwrap());
    }

    fn put_address(&mut self, packet: fn(Ip) -> Packet, address: u64) {
        let ip = Ip::shortest(address, std::mem::replace(&mut self.last_ip, address));
        self.put(packet(ip));
    }

    fn tick(&mut self) {
        let cycles = 1 << self.below(20);
        match self.below(12) {
            0 => self.put(Packet::Pad),
            1..4 => self.put(Packet::Cyc(cycles)),
            _ => {}
        }
        if self.below(12) == 0 {
            self.crystal += 1;
            self.put(Packet::Mtc(self.crystal as u8));
        }
    }

    fn flush(&mut self) {
        if let (bits, count @ 1..) = std::mem::take(&mut self.tnt) {
            let tnt = Tnt { bits, count };
            self.put(if count > 6 { Packet::LongTnt(tnt) } else { Packet::ShortTnt(tnt) });
        }
        for target in std::mem::take(&mut self.deferred) {
            self.tick();
            self.put_address(Packet::Tip, target);
        }
        self.tick();
    }

    fn outcome(&mut self, taken: bool) {
        self.tnt = (self.tnt.0 << 1 | u64::from(taken), self.tnt.1 + 1);
        if self.tnt.1 == self.tnt_capacity {
            self.flush();
        }
    }

    fn tip(&mut self, target: u64, may_defer: bool) {
        if may_defer && self.defers_tips && self.tnt.1 > 0 {
            self.deferred.push(target);
        } else {
            self.flush();
            self.put_address(Packet::Tip, target);
        }
    }

    /// Gives its offset.
    fn psb(&mut self, ip: u64) -> usize {
        self.flush();
        let offset = self.packets.len();
        self.returns.clear();
        self.last_ip = 0;
        self.crystal += 1;
        self.put(Packet::Psb);
        self.put(Packet::Tsc(1000 + self.crystal * 100));
        self.put(Packet::Tma { ctc: self.crystal as u16, fast_counter: 0 });
        self.put(Packet::Cbr(30));
        self.put(Packet::ModeExec { cs_l: true, cs_d: false, interrupts: false });
        self.put_address(Packet::Fup, ip);
        self.put(Packet::PsbEnd);
        offset
    }

    fn program(&mut self) -> (Vec<Instruction>, Vec<u8>) {
        let len = 2 + self.below(60);
        let (mut program, mut address) = (Vec::new(), BASE);
        let is_direct = |name| matches!(name, "jcc" | "jmp" | "call");
        for at in 0..len {
            let name = if at + 1 == len { "jmp*" } else { NAMES[self.below(NAMES.len())] };
            let first = if matches!(name, "jmp" | "call") { at + 1 } else { 0 };
            program.push(Instruction { name, address, target: first + self.below(len - first) });
            address += opcode(name).len() as u64 + if is_direct(name) { 4 } else { 0 };
        }
        let mut code = Vec::new();
        for Instruction { name, target, .. } in &program {
            code.extend(opcode(name));
            if is_direct(name) {
                let by = program[*target].address.wrapping_sub(BASE + code.len() as u64 + 4);
                code.extend((by as i32).to_le_bytes());
            }
        }
        (program, code)
    }

    /// Runs instruction `at`, and returns the next.
    fn step(&mut self, program: &[Instruction], at: usize) -> usize {
        let Instruction { name, target, .. } = program[at];
        let anywhere = self.below(program.len());
        if name == "call*" || (name == "call" && target != at + 1) {
            self.returns.push_front(at + 1);
            self.returns.truncate(64);
        }
        match name {
            "jmp" | "call" => return target,
            "jcc" => {
                let taken = self.below(3) > 0;
                self.outcome(taken);
                return if taken { target } else { at + 1 };
            }
            "jmp*" | "call*" => self.tip(program[anywhere].address, true),
            "ret" => match self.returns.pop_front() {
                Some(caller) if self.compresses_returns && self.below(10) > 0 => {
                    self.outcome(true);
                    return caller;
                }
                _ => self.tip(program[anywhere].address, false),
            },
            "syscall" => {
                self.flush();
                self.put(Packet::TipPgd(Ip::Suppressed));
                (0..self.below(30)).for_each(|_| self.tick());
                self.put_address(Packet::TipPge, program[anywhere].address);
            }
            _ => return at + 1,
        }
        anywhere
    }
}

pub fn run(seed: u64) -> Run {
    let mut cpu = Processor { random: seed, ..Processor::default() };
    cpu.compresses_returns = cpu.below(4) > 0;
    cpu.defers_tips = cpu.below(3) == 0;
    cpu.tnt_capacity = if cpu.below(4) == 0 { 47 } else { 6 };
    let (program, code) = cpu.program();
    let (mut at, mut addresses) = (0, Vec::new());
    let mut syncs = vec![(0, 0)];
    cpu.psb(BASE);
    for _ in 0..1500 {
        match cpu.below(200) {
            0 => syncs.push((cpu.psb(program[at].address), addresses.len())),
            1 => {
                cpu.flush();
                cpu.put_address(Packet::Fup, program[at].address);
                at = cpu.below(program.len());
                cpu.tip(program[at].address, false);
            }
            _ => {}
        }
        addresses.push(program[at].address);
        at = cpu.step(&program, at);
    }
    syncs.push((cpu.psb(program[at].address), addresses.len()));
    Run { code, packets: cpu.packets, addresses, syncs }
}
