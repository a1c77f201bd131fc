//! Writes the Intel PT trace of whatever calls a test dictates, at times that it knows.
//!
//! All functions have the same code: one of each instruction of interest, and indirect jumps that
//! can lead to any of them.

use std::fmt::Write;

use auxtrace_perf_data::{Comm, Mmap, Record};
use auxtrace_pt_packets::{Ip, Packet, Word};

use crate::recording::{BASE, Recording, mapping};
use crate::support::Scratch;

/// How far the clock moves at a time.
pub const STEP: u64 = 10;
pub const START: u64 = 1000;
pub const HOSTILE: &str = "a\x1b[2J;<b";

const FUNCTIONS: [&str; 15] = [
    "main",
    "handle",
    "parse",
    "lookup",
    "rehash",
    "reply",
    HOSTILE,
    "asm_exc_page_fault",
    "asm_sysvec_apic_timer_interrupt",
    "entry_SYSCALL_64",
    "vectors",
    "el0t_64_sync",
    "swapcontext",
    "kvm_emulate_halt",
    "handle_io",
];
const SIZE: u64 = 0x80;
/// Each is 16 bytes after the one before, and is followed by `jmp *%rax`.
const INSTRUCTIONS: [&str; 7] =
    ["", "call *%rax", "ret", "syscall", "ptwrite %eax", "iretq", "vmresume"];
const CALL: u64 = 0x10;
const RET: u64 = 0x20;
const SYSCALL: u64 = 0x30;
const PTWRITE: u64 = 0x40;
const IRET: u64 = 0x50;
const VMRESUME: u64 = 0x60;
const IDLE: u64 = 0x70;

fn entry(name: &str) -> u64 {
    BASE + SIZE * FUNCTIONS.iter().position(|&it| it == name).unwrap() as u64
}

/// One thread, on one of two CPUs. It always rests at an indirect jump.
pub struct Machine {
    packets: Vec<Packet>,
    /// Those of the CPU that it is not on.
    elsewhere: Vec<Packet>,
    migrations: Vec<u64>,
    pub now: u64,
    is_timed: bool,
    ip: u64,
    returns: Vec<u64>,
    /// When it lost the CPU and got it back.
    switches: Vec<u64>,
    execs: Vec<u64>,
    /// When the other of `a.out` and `b.out` was mapped, with no `exec`.
    remaps: Vec<u64>,
}

impl Machine {
    /// It starts in the middle of `main`.
    pub fn new(is_timed: bool, in_guest: bool) -> Self {
        let (ip, switches) = (entry("main") + IDLE, vec![START]);
        let mut it = Self {
            packets: vec![Packet::Psb],
            elsewhere: vec![],
            migrations: vec![],
            now: START,
            is_timed,
            ip,
            returns: vec![],
            switches,
            execs: vec![1],
            remaps: vec![],
        };
        it.tick(0);
        if in_guest {
            it.packets.extend([Packet::Pip { cr3: 0, non_root: true }, Packet::Vmcs(0x5000)]);
        }
        let mode = Packet::ModeExec { cs_l: true, cs_d: false, interrupts: false };
        it.packets.extend([Packet::Cbr(40), Packet::PsbEnd, mode, Packet::TipPge(Ip::Full(ip))]);
        it
    }

    fn tick(&mut self, time: u64) {
        self.now += time;
        self.packets.extend(self.is_timed.then_some(Packet::Tsc(self.now)));
    }

    fn go(&mut self, to: u64) -> &mut Self {
        self.packets.push(Packet::Tip(Ip::Full(to)));
        self.ip = to;
        self
    }

    fn own(&self, offset: u64) -> u64 {
        self.ip / SIZE * SIZE + offset
    }

    fn go_to_own(&mut self, offset: u64) -> &mut Self {
        self.go(self.own(offset))
    }

    /// Runs one instruction for each [`STEP`] of `time`.
    pub fn work(&mut self, time: u64) -> &mut Self {
        self.work_in_steps(time / STEP, STEP)
    }

    pub fn work_in_steps(&mut self, steps: u64, step: u64) -> &mut Self {
        for _ in 0..steps {
            self.tick(step);
            self.go_to_own(IDLE);
        }
        self
    }

    pub fn call(&mut self, name: &str) -> &mut Self {
        self.returns.push(self.own(CALL + 2));
        self.go_to_own(CALL).go(entry(name))
    }

    pub fn tail_call(&mut self, name: &str) -> &mut Self {
        self.go(entry(name))
    }

    /// Takes two instructions.
    pub fn ret(&mut self) -> &mut Self {
        let to = self.returns.pop().unwrap();
        self.go_to_own(RET).go(to)
    }

    pub fn run(&mut self, name: &str, time: u64) -> &mut Self {
        self.call(name).work(time).ret()
    }

    /// Goes back to the frame that is `frames` below, as `longjmp` does.
    pub fn unwind(&mut self, frames: usize) -> &mut Self {
        let to = self.returns.split_off(self.returns.len() - frames)[0];
        self.go(to)
    }

    /// Spends `time` in a new coroutine.
    pub fn yield_for(&mut self, time: u64) -> &mut Self {
        self.call("swapcontext").go_to_own(RET).go(entry("reply")).work(time);
        let to = self.returns.pop().unwrap();
        self.call("swapcontext").go_to_own(RET).go(to).returns.pop();
        self
    }

    pub fn ptwrite(&mut self, value: u32) -> &mut Self {
        self.go_to_own(PTWRITE).packets.push(Packet::Ptw { payload: Word::U32(value), ip: false });
        self.go_to_own(IDLE)
    }

    pub fn frequency(&mut self, ratio: u8) -> &mut Self {
        self.packets.push(Packet::Cbr(ratio));
        self
    }

    /// Tracing stops for `time`. All but a [`STEP`] at each end may be spent off the CPU.
    fn pause(&mut self, time: u64, sleeps: bool) -> &mut Self {
        self.packets.push(Packet::TipPgd(Ip::Suppressed));
        if sleeps {
            self.switches.extend([self.now + STEP, self.now + time - STEP]);
        }
        self.tick(time);
        self.packets.push(Packet::TipPge(Ip::Full(self.ip)));
        self
    }

    pub fn untraced_syscall(&mut self, time: u64, sleeps: bool) -> &mut Self {
        self.go_to_own(SYSCALL).ip += 2;
        self.pause(time, sleeps)
    }

    /// Starts the same program again, at the entry of `name`.
    pub fn exec(&mut self, name: &str, is_traced: bool) -> &mut Self {
        self.execs.push(self.now + 5 * STEP);
        if is_traced {
            self.syscall().work(10 * STEP).go_to_own(IRET).go(entry(name))
        } else {
            self.go_to_own(SYSCALL).ip = entry(name);
            self.pause(10 * STEP, false)
        }
    }

    /// Sleeps in a system call, and wakes at the entry of `name` in a new chunk and a new program.
    pub fn replace(&mut self, name: &str, is_exec: bool) -> &mut Self {
        let changes = if is_exec { &mut self.execs } else { &mut self.remaps };
        changes.push(self.now + 5 * STEP);
        self.go_to_own(SYSCALL).ip = entry(name);
        self.sleep(10 * STEP).wake(true)
    }

    /// Is off both CPUs for `time`, and goes on on the other one, where a chunk may begin.
    pub fn migrate(&mut self, time: u64, syncs: bool) -> &mut Self {
        self.packets.push(Packet::Fup(Ip::Full(self.ip)));
        self.migrations.push(self.now + STEP);
        self.sleep(time);
        std::mem::swap(&mut self.packets, &mut self.elsewhere);
        self.wake(syncs || self.packets.is_empty())
    }

    fn sleep(&mut self, time: u64) -> &mut Self {
        self.packets.push(Packet::TipPgd(Ip::Suppressed));
        self.switches.extend([self.now + STEP, self.now + time - STEP]);
        self.now += time;
        self
    }

    fn wake(&mut self, syncs: bool) -> &mut Self {
        self.packets.extend(syncs.then_some(Packet::Psb));
        self.tick(0);
        self.packets.extend(syncs.then_some(Packet::PsbEnd));
        let mode = Packet::ModeExec { cs_l: true, cs_d: false, interrupts: false };
        self.packets.extend([mode, Packet::TipPge(Ip::Full(self.ip))]);
        self
    }

    pub fn untraced_interrupt(&mut self, time: u64, sleeps: bool) -> &mut Self {
        self.packets.push(Packet::Fup(Ip::Full(self.ip)));
        self.pause(time, sleeps)
    }

    pub fn syscall(&mut self) -> &mut Self {
        self.returns.push(self.own(SYSCALL + 2));
        self.go_to_own(SYSCALL).go(entry("entry_SYSCALL_64"))
    }

    pub fn interrupt(&mut self, handler: &str) -> &mut Self {
        self.returns.push(self.ip);
        self.packets.push(Packet::Fup(Ip::Full(self.ip)));
        self.go(entry(handler))
    }

    pub fn iret(&mut self) -> &mut Self {
        let to = self.returns.pop().unwrap();
        self.go_to_own(IRET).go(to)
    }

    pub fn vm_exit(&mut self, time: u64) -> &mut Self {
        self.vm_exit_to(|host| host.work(time))
    }

    pub fn vm_exit_to(&mut self, host: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let (ip, pip) = (self.ip, |non_root| Packet::Pip { cr3: 0, non_root });
        self.packets.extend([Packet::Fup(Ip::Full(ip)), pip(false)]);
        host(self.go(entry("main") + IDLE)).go_to_own(VMRESUME).packets.push(pip(true));
        self.go(ip)
    }

    pub fn overflow(&mut self, time: u64) -> &mut Self {
        self.packets.push(Packet::Ovf);
        self.tick(time);
        self.packets.push(Packet::Fup(Ip::Full(self.ip)));
        self
    }

    /// A synchronisation point, at which a chunk may end.
    pub fn sync(&mut self, ratio: u8) -> &mut Self {
        self.packets.push(Packet::Psb);
        self.tick(0);
        let mode = Packet::ModeExec { cs_l: true, cs_d: false, interrupts: false };
        self.packets.extend([
            Packet::Cbr(ratio),
            mode,
            Packet::Fup(Ip::Full(self.ip)),
            Packet::PsbEnd,
        ]);
        self
    }

    /// A folder with the program as `a.out`, and the trace as `perf.data` and as raw `pt`.
    pub fn save(&mut self) -> Scratch {
        self.packets.push(Packet::TipPgd(Ip::Suppressed));
        self.switches.push(self.now + STEP);
        let mut streams = [&self.packets, &self.elsewhere].map(|packets| {
            packets.iter().flat_map(|it| it.encode().unwrap().to_vec()).collect::<Vec<_>>()
        });
        streams.rotate_left(self.migrations.len() % 2);
        let mut recording = Recording::per_cpu();
        for &time in &self.execs {
            let comm = Comm { pid: 7, tid: 7, is_exec: true, name: b"server" };
            recording.add(time, 7, &Record::Comm(comm));
            recording.add(time, 7, &Record::Mmap(Mmap { pgoff: BASE, ..mapping(7, "/bin/a.out") }));
        }
        for (&time, path) in self.remaps.iter().zip(["/bin/b.out", "/bin/a.out"].iter().cycle()) {
            recording.add(time, 7, &Record::Mmap(Mmap { pgoff: BASE, ..mapping(7, path) }));
        }
        for turn in self.switches.chunks(2) {
            recording.cpu = Some(self.migrations.partition_point(|&it| it <= turn[0]) as u32 % 2);
            recording.turn(7, turn[0], turn[1]);
        }
        for (cpu, bytes) in (0..).zip(&streams).filter(|(_, bytes)| !bytes.is_empty()) {
            recording.cpu = Some(cpu);
            recording.trace(-1, 0, bytes);
        }
        let scratch = recording.save();
        scratch.write("pt", &streams[0]);
        scratch.write("code.s", source());
        scratch.link("0", &["code.s"]);
        scratch
    }
}

fn source() -> String {
    let mut source = ".text\n".to_owned();
    for name in FUNCTIONS {
        writeln!(source, ".type \"{name}\", @function; .size \"{name}\", {SIZE}\n\"{name}\":")
            .unwrap();
        for instruction in INSTRUCTIONS.into_iter().chain([""]) {
            writeln!(source, "{instruction}\njmp *%rax\n.p2align 4").unwrap();
        }
    }
    source
}
