//! The reading commands on Arm: the demo's trace, and a snapshot with exceptions and 32-bit code.

use auxtrace_cs_packets::Atoms;
use auxtrace_cs_packets::etm4::{Address, Config, Context, Encoder, Packet, Registers, TraceInfo};
use serde_json::{Value, json};

use crate::support::{Scratch, demo_trace};

pub fn demo_folder() -> (Scratch, Value) {
    demo_trace("arm64")
}

/// Each line with single spaces between its words.
fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn stats_of_the_demo_are_true() {
    let (scratch, truth) = demo_folder();
    let stats = scratch.run("stats --json --strict --digest --packets").json();
    for key in ["instructions", "taken_branches", "digest"] {
        assert_eq!(stats[key], truth[key], "{key}");
    }
    assert_eq!(stats["streams"][0]["trace_id"], 0x10);
    let stops = truth["syscalls"].as_u64().unwrap() + truth["interrupts"].as_u64().unwrap();
    assert_eq!([&stats["packets"]["exception"], &stats["packets"]["trace.on"]], [stops, stops]);
    assert_eq!([&stats["bad_packets"], &stats["skipped_bytes"]], [0, 0]);
}

#[test]
fn script_lists_every_branch_of_the_demo_unasked() {
    let (scratch, truth) = demo_folder();
    let listing = scratch.run("script -F event,flags,ip").out;
    let count = |words| listing.lines().filter(|line| line.contains(words)).count() as u64;
    assert_eq!(count("tr end  syscall"), truth["syscalls"]);
    assert_eq!(count("tr end  hw int"), truth["interrupts"]);
    assert_eq!(count("tr strt"), count("tr end"));
    assert_eq!(count("branches:u:") - count("tr strt") - count("tr end"), truth["taken_branches"]);
    assert_eq!(scratch.run("script --itrace=pw").out, "");
}

#[test]
fn the_report_accounts_for_every_instruction_of_the_demo() {
    let (scratch, truth) = demo_folder();
    let report = scratch.run("report --json --strict").json();
    let functions = report["functions"].as_array().unwrap();
    let total: u64 = functions.iter().map(|row| row["instructions"].as_u64().unwrap()).sum();
    assert_eq!(total, truth["instructions"]);
    assert_eq!(functions[0]["name"], "is_prime");
}

#[test]
fn vm_time_says_why_it_has_nothing_to_do() {
    demo_folder().0.run("vm-time").assert_fails(1, "vm-time needs Intel PT");
}

const CODE: [u32; 10] = [
    0xd503_201f, // 1000 nop
    0xd400_0001, // 1004 svc #0
    0xd503_201f, // 1008 nop
    0xd503_201f, // 100c nop
    0xd400_0002, // 1010 hvc #0
    0xd503_201f, // 1014 nop
    0xd69f_03e0, // 1018 eret
    0x4770_2001, // 101c movs r0, #1; bx lr (T32)
    0xe3a0_0001, // 1020 mov r0, #1 (A32)
    0xe12f_ff1e, // 1024 bx lr
];

pub const FILES: [(&str, &str); 4] = [
    ("snapshot.ini", include_str!("../../../testdata/snapshot/snapshot.ini")),
    ("cpu.ini", include_str!("../../../testdata/snapshot/cpu.ini")),
    (
        "etm.ini",
        "[device]\nname=etm\nclass=trace_source\ntype=ETM4\n[regs]\nTRCCONFIGR=0x6001\n\
         TRCTRACEIDR=0x12\nTRCIDR0=0x28018ea1\nTRCIDR1=0x4100f403\nTRCIDR2=0x488\nTRCIDR8=0\n",
    ),
    ("trace.ini", include_str!("../../../testdata/snapshot/trace.ini")),
];

pub fn encode(packets: &[Packet]) -> Vec<u8> {
    let mut encoder = Encoder::new(Config::new(Registers {
        trcconfigr: 0x6001,
        trcidr0: 0x2801_8ea1,
        trcidr1: 0x4100_f403,
        trcidr2: 0x488,
        ..Registers::default()
    }));
    packets.iter().flat_map(|&packet| encoder.encode(packet).unwrap().to_vec()).collect()
}

pub fn snapshot(trace: &[u8]) -> Scratch {
    let scratch = Scratch::with(&FILES.map(|(name, text)| (name, text.as_bytes())));
    scratch.write("code", CODE.map(u32::to_le_bytes).concat());
    scratch.write("trace", trace);
    scratch
}

/// A system call, an interrupt and a hypervisor call, then T32, A32, and seven untraced instructions.
pub fn tour() -> Vec<Packet> {
    let address = |value| Address { value, thumb: value == 0x101c };
    let to = |value| Packet::Address(address(value));
    let enter = |value, aarch64| {
        Packet::AddressContext(address(value), Context { aarch64, ..Context::default() })
    };
    let taken = Packet::Atoms(Atoms { bits: 1, count: 1 });
    let handle = |number, from| {
        let exception = Packet::Exception { number, at_target: false, fault_pending: false };
        [exception, to(from), to(0x1018), taken]
    };
    [
        &[Packet::Async, Packet::TraceInfo(TraceInfo::default()), enter(0x1000, true)][..],
        &handle(2, 0x1008),
        &[to(0x1008)],
        &handle(14, 0x100c),
        &[to(0x100c)],
        &handle(2, 0x1014),
        &[enter(0x101c, false), taken, to(0x1020), taken, to(0x101c)],
        &[Packet::Q { count: Some(7), address: Some(address(0x1020)) }],
    ]
    .concat()
}

#[test]
fn exceptions_and_their_returns_have_perfs_flags() {
    let listing = snapshot(&encode(&tour())).run("script --itrace=b -F flags,ip,addr .").out;
    let expected = [
        "tr strt 0 => 1000",
        "syscall 1004 => 1018",
        "sysret 1018 => 1008",
        "hw int 1008 => 1018",
        "iret 1018 => 100c",
        "int 1010 => 1018",
        "iret 1018 => 101c",
        "return 101e => 1020",
        "return 1024 => 101c",
    ];
    assert_eq!(lines(&listing), expected);
}

#[test]
fn faults_are_told_from_interrupts_with_or_without_their_handlers() {
    let to = |value| Packet::Address(Address { value, thumb: false });
    let context = Context { aarch64: true, ..Context::default() };
    let enter = |value| Packet::AddressContext(Address { value, thumb: false }, context);
    let raise = |number| Packet::Exception { number, at_target: false, fault_pending: false };
    let (data_fault, irq) = (raise(12), raise(14));
    let taken = Packet::Atoms(Atoms { bits: 1, count: 1 });
    let packets = [
        &[Packet::Async, Packet::TraceInfo(TraceInfo::default()), enter(0x1008)][..],
        &[data_fault, to(0x100c), to(0x1018), taken, to(0x1008)],
        &[irq, to(0x100c), to(0x1018), taken, to(0x1008)],
        &[data_fault, to(0x100c), Packet::TraceOn, enter(0x1008)],
        &[irq, to(0x100c), Packet::TraceOn, enter(0x1008)],
    ];
    let listing = snapshot(&encode(&packets.concat())).run("script --itrace=b -F flags,ip .").out;
    let mut exceptions = lines(&listing);
    exceptions.retain(|line| line.contains("int "));
    assert_eq!(exceptions, ["int 1008", "hw int 1008", "tr end int 1008", "tr end hw int 1008"]);
}

#[test]
fn instructions_are_printed_in_the_set_that_ran() {
    let run = snapshot(&encode(&tour())).run("script --itrace=i1i -F ip,insn,disasm .");
    let expected = [
        "1018 insn: e0 03 9f d6 eret",
        "101c insn: 01 20 movs r0, #1",
        "101e insn: 70 47 bx lr",
        "1020 insn: 01 00 a0 e3 mov r0, #1",
        "1024 insn: 1e ff 2f e1 bx lr",
    ];
    assert_eq!(lines(&run.out)[7..], expected);
}

#[test]
fn instructions_without_a_path_are_counted_apart() {
    let run = snapshot(&encode(&tour())).run("stats --json .");
    let stats = run.json();
    assert_eq!(stats["instructions"], 12);
    assert_eq!(stats["without_path"], json!({"elements": 1, "instructions": 7}));
    assert_eq!(stats["streams"][0]["trace_id"], 0x12);
    assert_eq!(stats["streams"][0]["buffer"], "ETB_0");
    run.assert_warns("record with Q elements off");
}

#[test]
fn every_byte_is_dumped_and_a_bad_packet_costs_one_error() {
    let start = encode(&[Packet::Async, Packet::TraceOn]);
    let (stray, reserved, zeros, cut) = ([0xf7; 2], [0x84, 0xf7], [0; 3], [0x9d, 0x01]);
    let scratch = snapshot(&[&stray[..], &start, &reserved, &start, &zeros, &start, &cut].concat());
    let run = scratch.run("dump .");
    let expected = [
        "# stream 0 (ETB_0, trace ID 0x12): 48 bytes",
        "0000000000000000 [not synchronised: 2 bytes skipped: f7 f7]",
        "0000000000000002 async",
        "000000000000000e trace.on",
        "000000000000000f [bad packet: 2 bytes skipped: 84 f7]",
        "0000000000000011 async",
        "000000000000001d trace.on",
        "000000000000001e pad x3",
        "0000000000000021 async",
        "000000000000002d trace.on",
        "000000000000002e [cut packet: 2 bytes skipped: 9d 01]",
    ];
    assert_eq!(lines(&run.out), expected);
    run.assert_warns("1 decode error at offset 0xf");
    assert!(!run.err.contains("--cpu-model"), "{run:?}");

    let stats = scratch.run("stats --json --packets .").json();
    assert_eq!(stats["packets"], json!({"async": 3, "trace.on": 3, "pad": 3}));
    assert_eq!([&stats["bad_packets"], &stats["skipped_bytes"]], [1, 6]);
}
