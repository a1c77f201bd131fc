//! A tiny A64 program, and cores that run it at random and say what ETMv4 would.

use auxtrace_cs_packets::etm4::{
    Address, Atoms, Config, Context, Encoder, Packet, Registers, TraceInfo,
};

/// Targets are indices into [`PROGRAM`].
#[derive(Clone, Copy)]
enum Op {
    Nop,
    Cbz(usize),
    B(usize),
    Bl(usize),
    Blr([usize; 2]),
    Ret,
}

#[rustfmt::skip]
const PROGRAM: [Op; 13] = [
    Op::Nop, Op::Cbz(4), Op::Bl(7), Op::Nop, Op::Blr([7, 11]), Op::Nop, Op::B(0),
    Op::Nop, Op::Cbz(10), Op::Bl(11), Op::Ret,
    Op::Nop, Op::Ret,
];
pub const CODE_OFFSET: usize = 0x100;
pub const FILE_LEN: u64 = 0x1000;

/// Bits of TRCCONFIGR.
pub const CONTEXT_ID: u32 = 1 << 6;
pub const ID_AS_VMID: u32 = 1 << 7 | 1 << 15;
pub const TIMESTAMPS: u32 = 1 << 11;
pub const RETURN_STACK: u32 = 1 << 12;

/// The counter moves this far from one timestamp to the next.
pub const TICKS_PER_STAMP: u64 = 1000;
const BRANCHES_PER_STAMP: u32 = 50;
const BRANCHES_PER_SYNC: u32 = 300;

/// The program as an ELF file of one segment.
pub fn executable() -> Vec<u8> {
    const AARCH64: u64 = 183;
    let mut file = crate::elf::headers(AARCH64, 0, 0, FILE_LEN);
    file.resize(CODE_OFFSET, 0);
    for (at, op) in PROGRAM.into_iter().enumerate() {
        let distance = |to: usize, bits: u32| to.wrapping_sub(at) as u32 & ((1 << bits) - 1);
        file.extend(u32::to_le_bytes(match op {
            Op::Nop => 0xd503_201f,
            Op::Cbz(to) => 0xb400_0000 | distance(to, 19) << 5,
            Op::B(to) => 0x1400_0000 | distance(to, 26),
            Op::Bl(to) => 0x9400_0000 | distance(to, 26),
            Op::Blr(_) => 0xd63f_0020,
            Op::Ret => 0xd65f_03c0,
        }));
    }
    file.resize(FILE_LEN as usize, 0);
    file
}

/// Each process has the program at another address, so a wrong thread finds no code.
pub fn load_address(tid: i32) -> u64 {
    0xaaaa_0000_0000 + (u64::from(tid.cast_unsigned()) << 20)
}

pub fn registers(trcconfigr: u32) -> Registers {
    // The unit has conditional and data trace only where they are asked for.
    let optional = if trcconfigr & 0x3_0706 == 0 { 0 } else { 0x5e };
    let (trcidr0, trcidr1, trcidr2) = (0x2800_0ea1 | optional, 0x4100_f423, 0x2000_1088);
    Registers { trcconfigr, trcidr0, trcidr1, trcidr2, ..Registers::default() }
}

/// An instruction that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub cpu: u32,
    pub tid: i32,
    pub ip: u64,
    /// The last timestamp before it.
    pub ticks: u64,
}

pub struct Machine {
    config: Config,
    random: u64,
    pub ticks: u64,
    pub steps: Vec<Step>,
    /// How many returns the return stack has spared an address.
    pub implied_returns: usize,
}

impl Machine {
    pub fn new(trcconfigr: u32) -> Self {
        let config = Config::new(registers(trcconfigr));
        Self { config, random: 1, ticks: 5_000_000, steps: Vec::new(), implied_returns: 0 }
    }

    /// The trace of `tid` on `cpu`, from turning it on until `branches` have run.
    pub fn run(&mut self, cpu: u32, tid: i32, branches: u32) -> Vec<u8> {
        let (config, mut encoder, mut trace) = (self.config, Encoder::new(self.config), Vec::new());
        let mut put = |packet| trace.extend_from_slice(&encoder.encode(packet).unwrap());
        let base = load_address(tid) + CODE_OFFSET as u64;
        let address = |at: usize| Address { value: base + 4 * at as u64, thumb: false };
        let context = Context {
            aarch64: true,
            non_secure: true,
            vmid: config.traces_vmid().then_some(tid.cast_unsigned()),
            context_id: config.traces_context_id().then_some(tid.cast_unsigned()),
            ..Context::default()
        };
        let (mut at, mut calls, mut known_calls) = (0, Vec::new(), 0);
        let (mut next_sync, mut next_stamp, mut target_is_implied) = (0, 0, false);
        for branch in 0..branches {
            if branch >= next_sync && !target_is_implied {
                put(Packet::Async);
                put(Packet::TraceInfo(TraceInfo::default()));
                if branch == 0 {
                    put(Packet::TraceOn);
                }
                put(Packet::AddressContext(address(at), context));
                (next_sync, next_stamp, known_calls) = (branch + BRANCHES_PER_SYNC, branch, 0);
            }
            if config.timestamps() && branch >= next_stamp {
                self.ticks += TICKS_PER_STAMP;
                put(Packet::Timestamp { value: self.ticks, cycles: None });
                next_stamp = branch + BRANCHES_PER_STAMP;
            }
            let last = (at..PROGRAM.len()).find(|&at| !matches!(PROGRAM[at], Op::Nop)).unwrap();
            let step = |at| Step { cpu, tid, ip: address(at).value, ticks: self.ticks };
            self.steps.extend((at..=last).map(step));
            let (op, choice) = (PROGRAM[last], self.toss());
            let is_taken = choice || !matches!(op, Op::Cbz(_));
            put(Packet::Atoms(Atoms { bits: is_taken.into(), count: 1 }));
            at = match op {
                Op::Cbz(to) | Op::B(to) | Op::Bl(to) if is_taken => to,
                Op::Blr(targets) => targets[usize::from(choice)],
                Op::Ret => calls.pop().unwrap(),
                _ => last + 1,
            };
            target_is_implied = matches!(op, Op::Ret) && config.return_stack() && known_calls > 0;
            if target_is_implied {
                known_calls -= 1;
                self.implied_returns += 1;
            } else if matches!(op, Op::Blr(_) | Op::Ret) {
                put(Packet::Address(address(at)));
            }
            if matches!(op, Op::Bl(_) | Op::Blr(_)) {
                calls.push(last + 1);
                known_calls += 1;
            }
        }
        if config.timestamps() {
            self.ticks += TICKS_PER_STAMP;
            put(Packet::Timestamp { value: self.ticks, cycles: None });
        }
        trace
    }

    fn toss(&mut self) -> bool {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.random >> 63 != 0
    }
}
