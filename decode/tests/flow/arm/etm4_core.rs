//! A core that runs a random program, and writes what an ETMv4 would.

use auxtrace_cs_packets::etm4::{
    Address, Atoms, Config, Context, Encoder, Packet, Registers, TraceInfo, split_atoms,
};
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::Step;
use super::program::{Op, Program, below};

const CALL: u16 = 2;
const DATA_FAULT: u16 = 12;
const IRQ: u16 = 14;

#[derive(Clone, Copy, Debug, Default)]
pub struct Unit {
    pub has_return_stack: bool,
    pub speculates: bool,
    /// Whether a speculative address may be followed by the right one.
    pub corrects_addresses: bool,
}

impl Unit {
    /// With timestamps and cycle counts.
    pub fn registers(self) -> Registers {
        Registers {
            trcconfigr: 0x811 | u32::from(self.has_return_stack) << 12,
            trcidr0: 0x2800_0ea1,
            trcidr1: 0x4100_f403,
            trcidr2: 0x488,
            trcidr8: if self.speculates { 32 } else { 0 },
            ..Registers::default()
        }
    }
}

pub struct Core {
    pub program: Program,
    pub packets: Vec<u8>,
    pub steps: Vec<Step>,
    pub cycles: u64,
    /// At each A-Sync, the length of `packets` and of `steps`.
    pub syncs: Vec<(usize, usize)>,
    unit: Unit,
    encoder: Encoder,
    rng: TestRng,
    /// The index of the next instruction.
    next: usize,
    /// Whether instructions have run since the last P0 element.
    is_ahead: bool,
    /// Whether the last P0 element's target is left to the return stack.
    is_implied: bool,
    /// Whether the last atom was E before any correction.
    was_first_executed: bool,
    atoms: Atoms,
    uncommitted: u32,
    returns: Vec<usize>,
    time: u64,
}

pub fn run(unit: Unit, seed: u64) -> Core {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut core = Core {
        program: Program::new(&mut rng),
        packets: Vec::new(),
        steps: Vec::new(),
        cycles: 0,
        syncs: Vec::new(),
        unit,
        encoder: Encoder::new(Config::new(unit.registers())),
        rng,
        next: 0,
        is_ahead: false,
        is_implied: false,
        was_first_executed: false,
        atoms: Atoms::NONE,
        uncommitted: 0,
        returns: Vec::new(),
        time: 1000,
    };
    core.sync();
    while core.steps.len() < 500 || core.syncs.len() < 3 || core.is_ahead {
        core.execute();
        core.disturb();
    }
    core.commit();
    core
}

impl Core {
    fn anywhere(&mut self) -> usize {
        below(&mut self.rng, self.program.instructions.len())
    }

    fn one_in(&mut self, chances: usize) -> bool {
        below(&mut self.rng, chances) == 0
    }

    fn address(&self, index: usize) -> Address {
        let instruction = &self.program.instructions[index];
        Address { value: instruction.address.into(), thumb: instruction.thumb }
    }

    fn execute(&mut self) {
        let (at, op) = (self.next, self.program.instructions[self.next].op);
        self.steps.push(Step::Ran { ip: self.address(at).value, time: self.time });
        (self.next, self.is_ahead) = (at + 1, true);
        match op {
            Op::Nop | Op::Other | Op::Dmb => {}
            Op::Isb => self.atom(true),
            Op::Svc => self.exception(CALL),
            Op::BranchIf(_) if self.one_in(2) => self.atom(false),
            // An IT instruction can make any T32 call conditional.
            Op::Call(_) if self.unit.speculates && self.address(at).thumb && self.one_in(3) => {
                self.atom(false);
            }
            Op::BranchIf(to) | Op::Call(to) => {
                self.atom(true);
                self.next = to;
            }
            Op::CallRegister | Op::Return => self.branch_to_register(),
        }
        if matches!(op, Op::Call(_) | Op::CallRegister) && self.was_first_executed {
            self.returns.drain(..self.returns.len().saturating_sub(8));
            self.returns.push(at + 1);
        }
    }

    fn branch_to_register(&mut self) {
        // OpenCSD pushes before it pops, so a call never has its target from the return stack.
        let is_return = self.program.instructions[self.next - 1].op == Op::Return;
        let predicted = self.returns.pop_if(|_| is_return && below(&mut self.rng, 4) > 0);
        self.next = predicted.unwrap_or_else(|| self.anywhere());
        self.atom(true);
        if self.one_in(8) {
            self.timestamp();
        }
        self.is_implied = self.unit.has_return_stack && predicted.is_some();
        if !self.is_implied {
            if self.unit.speculates && self.unit.corrects_addresses && self.one_in(4) {
                let wrong = self.anywhere();
                self.put(Packet::Address(self.address(wrong)));
            }
            self.put(Packet::Address(self.address(self.next)));
        }
    }

    fn disturb(&mut self) {
        match below(&mut self.rng, 100) {
            0..2 => self.interrupt(IRQ),
            2..4 => self.interrupt(DATA_FAULT),
            _ if self.is_ahead => {}
            4..10 if !self.is_implied => self.sync(),
            10..16 => self.timestamp(),
            16..22 => {
                self.commit();
                self.put(Packet::CycleCount { cycles: Some(300), commit: 0 });
                self.cycles += 300;
            }
            22..32 if self.unit.speculates => {
                self.put(Packet::Atoms(Atoms { bits: 0b101, count: 3 }));
                let atoms = Atoms::NONE;
                self.put(Packet::Cancel { atoms, count: 3, mispredict: false });
            }
            _ => {}
        }
        if self.uncommitted > 16 {
            self.commit();
        }
    }

    fn interrupt(&mut self, number: u16) {
        let from = self.address(self.next).value;
        self.exception(number);
        self.steps.extend((number == DATA_FAULT).then_some(Step::Fault));
        self.steps.push(Step::Interrupt { from, to: self.address(self.next).value });
    }

    fn exception(&mut self, number: u16) {
        self.put(Packet::Exception { number, at_target: false, fault_pending: false });
        self.put(Packet::Address(self.address(self.next)));
        self.count_p0();
        self.next = self.anywhere();
        self.put(Packet::Address(self.address(self.next)));
    }

    fn sync(&mut self) {
        self.commit();
        self.syncs.push((self.packets.len(), self.steps.len()));
        self.returns.clear();
        self.put(Packet::Async);
        self.put(Packet::TraceInfo(TraceInfo {
            info: 1,
            cycle_threshold: 4,
            ..TraceInfo::default()
        }));
        self.put(Packet::AddressContext(self.address(self.next), Context::default()));
        self.timestamp();
    }

    fn timestamp(&mut self) {
        self.time += 10;
        self.put(Packet::Timestamp { value: self.time, cycles: None });
    }

    fn atom(&mut self, is_executed: bool) {
        let is_wrong = self.unit.speculates && self.one_in(8);
        self.was_first_executed = is_executed != is_wrong;
        let Atoms { bits, count } = self.atoms;
        self.atoms =
            Atoms { bits: bits << 1 | u32::from(self.was_first_executed), count: count + 1 };
        self.count_p0();
        if is_wrong {
            self.put(Packet::Mispredict(Atoms::NONE));
        }
        if self.unit.speculates && self.one_in(16) {
            (0..2).for_each(|_| self.put(Packet::Mispredict(Atoms::NONE)));
        }
    }

    fn count_p0(&mut self) {
        (self.is_ahead, self.is_implied) = (false, false);
        self.uncommitted += 1;
    }

    fn commit(&mut self) {
        self.put_atoms();
        let count = std::mem::take(&mut self.uncommitted);
        if self.unit.speculates && count > 0 {
            self.put(Packet::Commit(count));
        }
    }

    fn put_atoms(&mut self) {
        let gathered = std::mem::replace(&mut self.atoms, Atoms::NONE);
        for atoms in split_atoms(gathered) {
            self.packets.extend_from_slice(&self.encoder.encode(Packet::Atoms(atoms)).unwrap());
        }
    }

    fn put(&mut self, packet: Packet) {
        self.put_atoms();
        self.packets.extend_from_slice(&self.encoder.encode(packet).unwrap());
    }
}
