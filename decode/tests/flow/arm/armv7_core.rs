//! A core that runs a random program, and writes what an ETMv3 or a PTM would.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::Step;
use super::program::{Op, Program, below};

const SVC: u8 = 10;
const DATA_ABORT: u8 = 12;
const IRQ: u8 = 14;
const CANCELS: u8 = 0x20;

const PERIODIC: u8 = 0;
const TRACE_ON: u8 = 1;
const OVERFLOW: u8 = 2;

#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a switch of the hardware")]
pub struct Unit {
    pub is_ptm: bool,
    pub counts_cycles: bool,
    /// Whether an ETMv3 may trace an instruction that an interrupt then cancels.
    pub cancels: bool,
    /// These two are a PTM's.
    pub has_return_stack: bool,
    pub barriers_are_waypoints: bool,
}

impl Unit {
    /// With timestamps and context IDs.
    pub fn registers(self) -> [(&'static str, u32); 4] {
        let etmcr = 0x1000_c000
            | u32::from(self.counts_cycles) << 12
            | u32::from(self.is_ptm && self.has_return_stack) << 29;
        [
            ("ETMCR", etmcr),
            ("ETMTRACEIDR", 1),
            ("ETMCCER", 0x34c0_0000 | u32::from(self.is_ptm && self.barriers_are_waypoints) << 24),
            ("ETMIDR", if self.is_ptm { 0x411c_f312 } else { 0x410c_f250 }),
        ]
    }
}

pub struct Core {
    pub unit: Unit,
    pub program: Program,
    pub packets: Vec<u8>,
    pub steps: Vec<Step>,
    pub cycles: u64,
    /// At each A-Sync, the length of `packets` and of `steps`.
    pub syncs: Vec<(usize, usize)>,
    rng: TestRng,
    /// The index of the next instruction.
    next: usize,
    /// The last instruction, if a PTM has not yet accounted for it.
    untraced: Option<usize>,
    returns: Vec<usize>,
    /// The length of `packets` when they last ended in atoms.
    atoms_end: usize,
    context_id: u32,
    time: u64,
}

pub fn run(unit: Unit, seed: u64) -> Core {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut core = Core {
        unit,
        program: Program::new(&mut rng),
        packets: Vec::new(),
        steps: Vec::new(),
        cycles: 0,
        syncs: Vec::new(),
        rng,
        next: 0,
        untraced: None,
        returns: Vec::new(),
        atoms_end: 0,
        context_id: 100,
        time: 1000,
    };
    core.sync(PERIODIC);
    while core.steps.len() < 500 || core.untraced.is_some() {
        core.execute();
        core.disturb();
    }
    core
}

impl Core {
    fn anywhere(&mut self) -> usize {
        below(&mut self.rng, self.program.instructions.len())
    }

    fn address(&self, index: usize) -> u64 {
        self.program.instructions[index].address.into()
    }

    fn execute(&mut self) {
        let at = self.next;
        let (op, thumb) = (self.program.instructions[at].op, self.program.instructions[at].thumb);
        self.steps.push(Step::Ran { ip: self.address(at), time: self.time });
        let is_conditional = matches!(op, Op::BranchIf(_)) || (op == Op::Other && !thumb);
        let passes = !is_conditional || self.rng.next_u32().is_multiple_of(2);
        let is_waypoint = match op {
            Op::Nop | Op::Other | Op::Svc => false,
            Op::Dmb => self.unit.barriers_are_waypoints,
            _ => true,
        };
        self.untraced = (self.unit.is_ptm && !is_waypoint).then_some(at);
        self.next = at + 1;
        match op {
            Op::CallRegister | Op::Return => self.branch_to_register(),
            _ if self.untraced.is_none() => self.atom(passes),
            _ => {}
        }
        match op {
            Op::BranchIf(to) | Op::Call(to) if passes => self.next = to,
            Op::Svc => self.exception(SVC << 1),
            _ => {}
        }
        // An ETMv3 gives the address wherever the instruction set changes.
        let changes_set = self.program.instructions[self.next].thumb != thumb;
        if matches!(op, Op::Call(_)) && changes_set && !self.unit.is_ptm {
            self.branch(None);
        }
        if matches!(op, Op::Call(_) | Op::CallRegister) {
            self.returns.drain(..self.returns.len().saturating_sub(8));
            self.returns.push(at + 1);
        }
    }

    fn branch_to_register(&mut self) {
        let predicted = self.returns.pop_if(|_| below(&mut self.rng, 4) > 0);
        self.next = predicted.unwrap_or_else(|| self.anywhere());
        let is_implied = self.unit.is_ptm && self.unit.has_return_stack && predicted.is_some();
        if is_implied || !self.unit.is_ptm {
            self.atom(true);
        }
        if !is_implied {
            self.branch(None);
        }
    }

    fn disturb(&mut self) {
        match below(&mut self.rng, 100) {
            0..4 => self.interrupt(),
            _ if self.untraced.is_some() => {}
            4..8 => self.sync(PERIODIC),
            8 => self.sync(TRACE_ON),
            9 => self.sync(OVERFLOW),
            10..13 => self.timestamp(),
            13..15 => {
                self.context_id += 1;
                self.packets.push(0x6e);
                self.packets.extend(self.context_id.to_le_bytes());
            }
            _ => {}
        }
    }

    fn interrupt(&mut self) {
        let cancels = !self.unit.is_ptm && self.unit.cancels && below(&mut self.rng, 2) == 0;
        if cancels {
            self.atom(true);
            if self.unit.counts_cycles {
                self.packets.push(0xa8);
                self.cycles += 3;
            }
        }
        let from = self.address(self.next);
        let number = [IRQ, DATA_ABORT][below(&mut self.rng, 2)];
        self.exception(number << 1 | if cancels { CANCELS } else { 0 });
        self.steps.extend((number == DATA_ABORT).then_some(Step::Fault));
        self.steps.push(Step::Interrupt { from, to: self.address(self.next) });
    }

    fn exception(&mut self, info: u8) {
        if let Some(last) = self.untraced.take() {
            self.packets.push(0x72);
            self.whole_address(last, false);
        }
        self.next = self.anywhere();
        self.branch(Some(info));
    }

    fn sync(&mut self, reason: u8) {
        if reason != PERIODIC {
            self.next = self.anywhere();
        }
        self.steps.extend((reason == OVERFLOW).then_some(Step::Overflow));
        self.returns.clear();
        let next = &self.program.instructions[self.next];
        let address = (next.address | u32::from(next.thumb)).to_le_bytes();
        let (info, id) = ([reason << 5 | 1], self.context_id.to_le_bytes());
        self.syncs.push((self.packets.len(), self.steps.len()));
        self.packets.extend([0, 0, 0, 0, 0, 0x80, 0x08]);
        if self.unit.is_ptm {
            self.packets.extend([&address[..], &info].concat());
            if reason != PERIODIC {
                self.ptm_cycles(7);
            }
            self.packets.extend(id);
        } else {
            self.packets.extend([&id[..], &info, &address].concat());
        }
        self.timestamp();
    }

    fn timestamp(&mut self) {
        self.time += 10;
        self.packets.push(0x42);
        self.packets.extend((0..8).map(|index| (self.time >> (7 * index)) as u8 | 0x80));
        self.packets.push(0);
        self.ptm_cycles(0);
    }

    /// Joins the last packet if it has room.
    fn atom(&mut self, is_executed: bool) {
        let Unit { is_ptm, counts_cycles, .. } = self.unit;
        let failed = u8::from(!is_executed);
        let is_open = self.atoms_end == self.packets.len();
        let open = self.packets.pop_if(|last| match (is_ptm, counts_cycles) {
            (true, true) => false,
            (true, false) => is_open && *last < 0xc0,
            (false, _) => is_open && *last < 0x9c,
        });
        self.packets.push(match (is_ptm, counts_cycles) {
            (true, true) => 0x84 | failed << 1,
            (true, false) => 0x80 | open.unwrap_or(2) << 1 | failed << 1,
            (false, _) => open.unwrap_or(0x80) + if is_executed { 4 } else { 0x40 },
        });
        self.cycles += u64::from(counts_cycles);
        self.atoms_end = self.packets.len();
    }

    fn branch(&mut self, exception: Option<u8>) {
        self.whole_address(self.next, exception.is_some());
        self.packets.extend(exception);
        self.ptm_cycles(2);
    }

    fn whole_address(&mut self, index: usize, has_exception: bool) {
        let to = &self.program.instructions[index];
        let (bits, isa) = if to.thumb { (to.address >> 1, 0x10) } else { (to.address >> 2, 0x08) };
        self.packets.push((bits << 1) as u8 | 0x81);
        self.packets.extend([6, 13, 20].map(|shift| (bits >> shift) as u8 | 0x80));
        self.packets.push((bits >> 27) as u8 | isa | u8::from(has_exception) << 6);
    }

    fn ptm_cycles(&mut self, cycles: u8) {
        if self.unit.is_ptm && self.unit.counts_cycles {
            self.packets.push(cycles << 2);
            self.cycles += u64::from(cycles);
        }
    }
}
