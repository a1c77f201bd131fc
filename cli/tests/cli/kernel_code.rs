//! Flow in the host's kernel is decoded with the version of its code that ran.

use auxtrace_cs_packets::Atoms;
use auxtrace_cs_packets::etm4::{Address, Context, Packet, TraceInfo};
use auxtrace_perf_data::{
    Aux, AuxFlags, AuxtraceInfo, AuxtraceKind, BpfEvent, BuildId, CpuMode, FeatureId, Ksymbol,
    Mmap, Record, TextPoke, TimeConv,
};

use crate::guest_code::{KALLSYMS, LINKED, elf};
use crate::recording::{BASE, Head, LONG, LONG_BURST, Recording, SHORT, burst, mapping};
use crate::support::Scratch;

const PID: i32 = 50;
/// `LONG` with two one-byte `nop`s in place of its `dec`.
const NOPS: &[u8] = b"\x90\x90\x90\x75\xfb\xff\xe0";

/// A kernel whose `_stext` is at `start`.
pub fn kernel_at(start: u64, edit: impl FnOnce(&mut Head)) -> Recording {
    let mut recording = Recording::with(None, Some(Recording::info()), edit);
    let kernel = Mmap { start, pgoff: start, ..mapping(-1, "[kernel.kallsyms]_stext") };
    recording.add_with(CpuMode::KERNEL.into(), 0, -1, &Record::Mmap(kernel));
    recording
}

pub fn poke<'a>(addr: u64, old: &'a [u8], new: &'a [u8]) -> Record<'a> {
    Record::TextPoke(TextPoke { addr, old, new })
}

pub fn folder(mut recording: Recording, trace: &[u8], kallsyms: &[u8], kcore: &[u8]) -> Scratch {
    recording.trace(PID, 0, trace);
    Scratch::with(&[
        ("perf.data/data", &recording.bytes()),
        ("perf.data/kcore_dir/kallsyms", kallsyms),
        ("perf.data/kcore_dir/modules", b""),
        ("perf.data/kcore_dir/kcore", kcore),
    ])
}

/// The symbol and offset of each instruction.
fn places(scratch: &Scratch, options: &str) -> String {
    let run = scratch.run(&format!("script --strict --itrace=i1i -F ip,sym,symoff {options}"));
    assert_eq!(run.status, Some(0), "{run:?}");
    let names: Vec<_> = run.out.lines().map(|it| it.split_whitespace().nth(1).unwrap()).collect();
    names.join(" ")
}

const WITH_DEC: &str = "spin+0x0 count+0x0 count+0x2 ";
const WITH_NOPS: &str = "spin+0x0 count+0x0 count+0x1 count+0x2 ";

fn rounds(round: &str) -> String {
    round.repeat(3) + "leave+0x0"
}

#[test]
fn each_version_serves_at_its_time_whenever_kcore_was_copied() {
    for copied in [LONG, NOPS, b"\x90\xcc\xcc\x75\xfb\xff\xe0"] {
        let mut recording = kernel_at(BASE, |_| {});
        recording.add(200, 9, &poke(BASE + 1, &LONG[1..3], &NOPS[1..3]));
        recording.add(400, 9, &poke(BASE + 1, &NOPS[1..3], &LONG[1..3]));
        let trace = [100, 300, 500].map(burst).concat();
        let scratch = folder(recording, &trace, KALLSYMS, &elf(BASE, copied));
        assert_eq!(places(&scratch, ""), [WITH_DEC, WITH_NOPS, WITH_DEC].map(rounds).join(" "));
        assert_eq!(scratch.run("stats --json").instructions(), 3 * LONG_BURST + 3);
        // What the user supplies hides every version.
        scratch.write("long", LONG);
        assert_eq!(scratch.run("stats --json --raw long:0x1000").instructions(), 3 * LONG_BURST);
    }
}

#[test]
fn a_poke_of_part_of_an_instruction_takes_effect_in_running_flow() {
    let mut recording = kernel_at(BASE, |_| {});
    // The loop's branch now skips the `nop`.
    recording.add(200, 9, &poke(BASE + 4, &[0xfb], &[0xfc]));
    let mut trace = burst(100);
    let outcomes = trace.len() - 2;
    // Taken twice, and then a TSC packet.
    trace.splice(outcomes..outcomes, [0x0e, 0x19, 250, 0, 0, 0, 0, 0, 0]);
    let scratch = folder(recording, &trace, KALLSYMS, &elf(BASE, LONG));
    let expected = WITH_DEC.repeat(3) + &"count+0x0 count+0x2 ".repeat(2) + "leave+0x0";
    assert_eq!(places(&scratch, ""), expected);
    assert_eq!(scratch.run("stats --json").instructions(), 14);
}

#[test]
fn on_arm_a_static_key_flips_in_running_flow() {
    let [nop, skip, back] = [0xd503_201f_u32, 0x1400_0002, 0x17ff_fffe].map(u32::to_le_bytes);
    // One ETMv4 with timestamps from the kernel's counter.
    let head = [2, 8 << 32 | 1, 0, 0x4040_4040_4040_4040, 0, 8];
    let words = [&head[..], &[0x6801, 0x10, 0x2801_8ea1, 0x4100_f403, 0x488, 0, 0xcc, 1]].concat();
    let info = AuxtraceInfo::Other { kind: AuxtraceKind::CS_ETM, words: words[..].into() };
    let mut recording = Recording::with(Some(0), Some(info), |it| it.event.attr.config = 1 << 28);
    let clock = TimeConv { mult: 1, cap_user_time_zero: true, ..TimeConv::default() };
    recording.add(0, 0, &Record::TimeConv(clock)).add(200, 9, &poke(BASE, &nop, &skip));
    let context = Context { aarch64: true, ..Context::default() };
    let (at, taken) =
        (|value| Packet::Timestamp { value, cycles: None }, Atoms { bits: 3, count: 2 });
    let trace = crate::arm::encode(&[
        Packet::Async,
        Packet::TraceInfo(TraceInfo::default()),
        at(100),
        Packet::AddressContext(Address { value: BASE, thumb: false }, context),
        Packet::Atoms(taken),
        at(300),
        Packet::Atoms(taken),
    ]);
    let aux = Aux { offset: 0, size: trace.len() as u64, flags: AuxFlags::CORESIGHT_FORMAT_RAW };
    recording.add(400, PID, &Record::Aux(aux));
    let kcore = elf(BASE, &[skip, nop, back].concat());
    let scratch = folder(recording, &trace, b"1000 t key\n100c D _etext\n", &kcore);
    assert_eq!(places(&scratch, ""), "key+0x0 key+0x4 key+0x8 ".repeat(2) + "key+0x0 key+0x8");
}

#[test]
fn code_that_the_kernel_makes_comes_from_pokes_or_perfs_section_and_never_from_a_predecessor() {
    // One program, as perf saves it: a `bpf_prog_info` with offsets, and then its arrays.
    let mut info = [0_u64; 16];
    (info[0], info[3], info[13], info[14], info[15]) = (7 << 32, 12, 1 << 32 | 1, 0, 8);
    let sizes = [1, 128, 12 + LONG.len() as u32, 0, 0].map(u32::to_le_bytes).concat();
    let arrays = [&BASE.to_le_bytes()[..], &(LONG.len() as u32).to_le_bytes(), LONG].concat();
    let section = [sizes, info.map(u64::to_le_bytes).concat(), arrays].concat();
    let mut recording = kernel_at(0x9000, |it| it.features.set(FeatureId::BPF_PROG_INFO, section));
    let made = |name: &'static str| {
        Record::Ksymbol(Ksymbol { addr: BASE, len: 7, kind: 1, flags: 0, name: name.as_bytes() })
    };
    recording.add(200, 9, &made("poked")).add(201, 9, &poke(BASE, &[], SHORT));
    let loaded = Record::BpfEvent(BpfEvent { kind: BpfEvent::LOAD, flags: 0, id: 7, tag: [0; 8] });
    recording.add(400, 9, &made("saved")).add(401, 9, &loaded).add(600, 9, &made("lost"));
    let kallsyms = b"1000 t copied\t[bpf]\n9000 T _stext\n";
    let trace = [100, 300, 500, 700].map(burst).concat();
    let scratch = folder(recording, &trace, kallsyms, &elf(BASE, NOPS));
    let run = scratch.run("script --itrace=i1i -F ip,sym");
    let counts = ["copied", "poked", "saved", "lost"].map(|name| run.out.matches(name).count());
    assert_eq!(counts, [13, 7, 10, 0]);
    run.assert_warns("no code for lost");
    assert!(scratch.run("dump --records").out.contains("BPF_EVENT"));
}

#[test]
fn a_vmlinux_and_another_boots_kallsyms_are_moved_to_the_anchor() {
    let mut recording = kernel_at(BASE, |_| {});
    recording.trace(PID, 0, &burst(100));
    let scratch = recording.save();
    scratch.run("stats").assert_warns("record with --kcore");
    scratch.write("vmlinux", elf(LINKED, LONG));
    scratch.write("other/kallsyms", "7000 T _stext\n7000 t spin\n7001 T count\n7005 W leave\n");
    scratch.write("symbols", KALLSYMS);
    for symbols in ["symbols", "other/kallsyms"] {
        assert_eq!(places(&scratch, &format!("-k vmlinux --kallsyms {symbols}")), rounds(WITH_DEC));
    }
    scratch.run("stats --vmlinux vmlinux").assert_warns("patches itself");
    // Another boot's code is not used.
    scratch.write("other/kcore", elf(BASE, LONG));
    scratch.run("stats --kallsyms other/kallsyms").assert_warns("record with --kcore");
    scratch.run("stats --kallsyms vmlinux").assert_fails(1, "vmlinux: line 1");
}

#[test]
fn a_vmlinux_of_another_build_is_refused() {
    let id =
        BuildId { cpu_mode: CpuMode::KERNEL, pid: -1, id: &[7; 20], path: b"[kernel.kallsyms]" };
    let mut recording = kernel_at(BASE, |head| head.features.set_build_ids([id]).unwrap());
    recording.trace(PID, 0, &burst(100));
    let scratch = recording.save();
    scratch.write("vmlinux", std::fs::read(crate::support::demo("demo")).unwrap());
    scratch.run("stats -k vmlinux").assert_fails(1, "build ID 0707");
}

#[test]
fn what_kcore_cannot_go_with_is_refused_by_name() {
    for option in ["--switch-output", "--per-thread"] {
        let run = Scratch::new().run(&format!("record --kcore {option} true"));
        run.assert_fails(1, &format!("--kcore cannot go with {option}"));
    }
}

#[test]
fn an_archive_holds_the_kernel() {
    let scratch = folder(kernel_at(BASE, |_| {}), &burst(100), KALLSYMS, &elf(BASE, LONG));
    assert_eq!(places(&crate::archives::sent(&scratch, ""), "a"), rounds(WITH_DEC));
    std::fs::remove_dir_all(scratch.path("perf.data/kcore_dir")).unwrap();
    scratch.write("symbols", KALLSYMS);
    scratch.write("vmlinux", elf(LINKED, LONG));
    let run = scratch.run("archive -o out --kallsyms symbols");
    run.assert_warns("[kernel.kallsyms] is not packed");
    let away = crate::archives::sent(&scratch, "--vmlinux vmlinux --kallsyms symbols");
    assert_eq!(places(&away, "a"), rounds(WITH_DEC));
}

#[test]
fn an_archive_leaves_out_a_kernels_memory_that_was_not_saved() {
    let scratch = folder(kernel_at(BASE, |_| ()), &burst(110), KALLSYMS, &elf(BASE, LONG));
    let kcore = scratch.path("perf.data/kcore_dir/kcore");
    std::fs::rename(&kcore, scratch.path("memory")).unwrap();
    std::os::unix::fs::symlink(scratch.path("memory"), kcore).unwrap();
    assert_eq!(scratch.run("stats --json").instructions(), LONG_BURST);
    scratch.run("archive -o out").assert_warns("kcore is not packed: it is a kernel's memory");
    assert_eq!(scratch.run("stats --json out").json()["instructions"], 0);
}
