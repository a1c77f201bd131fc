//! Flow in a virtual machine is decoded with that machine's code, and with no other.

use std::process::Command;

use auxtrace_perf_data::{Comm, CpuMode, Mmap, Record, SampleType, TimeConv};

use crate::recording::{
    BASE, LONG, LONG_BURST, Recording, SHORT, SHORT_BURST, burst, mapping, single,
};
use crate::support::Scratch;

const QEMU: i32 = 50;
/// The guest's TSC minus the host's.
const OFFSET: u64 = 70_000;
/// Where the guest's kernel was linked. It runs at `BASE`.
pub const LINKED: u64 = 0x80_0000;
pub const KALLSYMS: &[u8] = b"0000000000000000 A fixed_percpu_data\n0000000000001000 T _stext\n\
    0000000000001000 t spin\n0000000000001001 T count\n0000000000001005 W leave\n";

/// A burst whose PSB+ has a PIP that says "guest", and a VMCS.
fn guest_burst(host_time: u64) -> Vec<u8> {
    let mut packets = burst(host_time + OFFSET);
    packets.splice(24..24, [0x02, 0x43, 1, 0, 0, 0, 0, 0, 0x02, 0xc8, 7, 0, 0, 0, 0]);
    packets
}

/// The hypervisor runs `short` at 100 and 500, and its guest runs at these times.
pub fn host(name: &str, times: &[u64]) -> Recording {
    let mut recording = Recording::per_thread();
    let comm = Comm { pid: QEMU, tid: QEMU, is_exec: false, name: name.as_bytes() };
    recording.exec(10, QEMU, "/bin/short").add(20, QEMU, &Record::Comm(comm));
    let guest = times.iter().flat_map(|&time| guest_burst(time));
    let packets: Vec<_> = burst(100).into_iter().chain(guest).chain(burst(500)).collect();
    recording.trace(QEMU, 0, &packets);
    recording
}

/// An ELF file that loads `code` at `address`, and has no symbols.
pub fn elf(address: u64, code: &[u8]) -> Vec<u8> {
    const X86_64: u64 = 62;
    [&crate::elf::headers(X86_64, 120, address, code.len() as u64), code].concat()
}

/// Each symbol that ran in the guest with its image and its instructions, in order of name.
fn functions(scratch: &Scratch, options: &str) -> Vec<String> {
    let run = scratch.run(&format!("script --itrace=i1i -F ip,sym,dso --guest {options}"));
    assert_eq!((run.status, &*run.err), (Some(0), ""));
    let names: Vec<_> = run.out.lines().map(|it| it.trim().split_once(' ').unwrap().1).collect();
    let mut distinct = names.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let count = |name| names.iter().filter(|&&it| it == name).count();
    distinct.into_iter().map(|name| format!("{name} {}", count(name))).collect()
}

fn spin_count_leave(image: &str) -> [String; 3] {
    [format!("count ({image}) 6"), format!("leave ({image}) 1"), format!("spin ({image}) 3")]
}

#[test]
fn the_hypervisors_code_serves_only_when_asked() {
    let scratch = host("qemu", &[200, 300]).save();
    for options in ["", "--raw long:0x9000"] {
        let run = scratch.run(&format!("stats --json {options}"));
        assert_eq!(run.json()["instructions"], 2 * SHORT_BURST);
        run.assert_warns("--guestkallsyms");
        assert_eq!(run.err.lines().count(), 1);
    }
    assert_eq!(scratch.run("stats --json --guest-code").instructions(), 4 * SHORT_BURST);
}

#[test]
fn the_hosts_kernel_never_serves() {
    let mut recording = Recording::per_thread();
    recording.add_with(CpuMode::KERNEL.into(), 0, -1, &Record::Mmap(mapping(-1, "/boot/long")));
    recording.trace(QEMU, 0, &[burst(100), guest_burst(200), burst(500)].concat());
    let run = recording.save().run("stats --json --guest-code");
    assert_eq!(run.json()["instructions"], 2 * LONG_BURST);
    run.assert_warns("the guest's code is unknown");
}

#[test]
fn a_kernel_comes_from_kcore_or_from_a_vmlinux_that_is_moved() {
    let scratch = host("qemu", &[200]).save();
    scratch.write("symbols", KALLSYMS);
    scratch.write("vmlinux", elf(LINKED, LONG));
    scratch.write("mount/50/proc/kallsyms", KALLSYMS);
    scratch.write("mount/50/proc/kcore", elf(BASE, LONG));
    let image = "[guest.kernel.kallsyms]";
    for options in [
        "--guestkallsyms mount/50/proc/kallsyms",
        "--guestmount mount --guest-code",
        "--guestkallsyms symbols --guestvmlinux vmlinux",
        "--guestmount mount --guestvmlinux vmlinux",
    ] {
        assert_eq!(functions(&scratch, options), spin_count_leave(image), "{options}");
        let stats = scratch.run(&format!("stats --json {options}"));
        assert_eq!(stats.instructions(), 2 * SHORT_BURST + LONG_BURST);
        let report = scratch.run(&format!("report {options}")).out;
        assert!(report.lines().any(|it| it.contains("count") && it.contains(image)), "{report}");
    }
    scratch.run("stats --guestkallsyms symbols").assert_warns("kcore beside it");
    scratch.run("stats --guestvmlinux vmlinux").assert_warns("the guest's code is unknown");
    scratch.run("stats --guestmount mount/50").assert_warns("no folder 50");
}

#[test]
fn perf_kvms_mapping_places_a_vmlinux() {
    let mut recording = host("qemu", &[200]);
    let kernel = Mmap { pgoff: BASE, ..mapping(0, "[guest.kernel.kallsyms]_text") };
    recording.add_with(CpuMode::GUEST_KERNEL.into(), 0, 0, &Record::Mmap(kernel));
    let scratch = recording.save();
    scratch.write("vmlinux", elf(LINKED, LONG));
    assert_eq!(
        functions(&scratch, "--guestvmlinux vmlinux"),
        ["[unknown] ([guest.kernel.kallsyms]) 10"]
    );
}

#[test]
fn a_module_is_placed_by_its_symbols_or_by_the_list() {
    let scratch = host("qemu", &[200]).save();
    scratch.write("kcore", elf(BASE, LONG));
    scratch.write("kallsyms", "1000 t spin\t[m]\n1001 t count\t[m]\n1005 t leave\t[m]\n");
    assert_eq!(functions(&scratch, "--guestkallsyms kallsyms"), spin_count_leave("[m]"));
    scratch.write("kallsyms", "\u{feff}1001 t count\t[m]\r\n\r\n9000 T _text\r\n");
    scratch.write("list", "m 4096 1 a,b, Live 0x0000000000001000 (OE)\n");
    assert_eq!(
        functions(&scratch, "--guestkallsyms kallsyms --guestmodules list"),
        ["[unknown] ([m]) 3", "count ([m]) 7"]
    );
}

#[test]
fn bad_kernel_files_are_refused_by_name() {
    let scratch = single(1, 100, "/bin/short").save();
    let core = elf(BASE, LONG);
    scratch.write("cut/kallsyms", KALLSYMS);
    scratch.write("cut/kcore", &core[..core.len() - 1]);
    scratch.run("stats --guestkallsyms cut/kallsyms").assert_fails(1, "kcore: the file ends");
    for (option, text, words) in [
        ("kallsyms", "", "names no function"),
        ("kallsyms", "0000 T _text\n", "as root"),
        ("kallsyms", "1000 T _text\n10", "file: line 2"),
        ("modules", "m 4096 0 - Live 0x0000\n", "as root"),
        ("modules", "Module Size Used by\n", "file: line 1"),
        ("vmlinux", "MZ", "vmlinuz"),
    ] {
        scratch.write("file", text);
        scratch.run(&format!("stats --guest{option} file")).assert_fails(1, words);
    }
    scratch.run("stats --guestkallsyms /dev/null").assert_fails(1, "not a regular file");
}

/// On CPU 1, process 50 runs `long` and then, from the host's time 300, process 8 runs `short`.
/// Its clock reads 5 at TSC 0, and `tsc` gives its TSC at a time of the host's.
fn inside(tsc: impl Fn(u64) -> u64) -> Vec<u8> {
    let mut recording = Recording::new(Some(1), None);
    let clock = TimeConv { mult: 2, zero: 5, cap_user_time_zero: true, ..TimeConv::default() };
    let at = |time| 5 + 2 * tsc(time);
    recording.add(0, 0, &Record::TimeConv(clock));
    for (pid, name, path) in [(QEMU, "first", "/bin/one"), (8, "second", "/bin/short")] {
        let comm = Comm { pid, tid: pid, is_exec: false, name: name.as_bytes() };
        recording.exec(0, pid, path).add(0, pid, &Record::Comm(comm));
    }
    recording.turn(QEMU, at(150), at(300)).turn(8, at(300), at(450));
    recording.cpu = Some(0);
    recording.turn(9, at(150), at(450));
    recording.bytes()
}

pub fn with_guest_data(name: &str) -> Scratch {
    let scratch = host(name, &[200, 400]).save();
    scratch.write("in/guest.data", inside(|time| time + OFFSET));
    scratch.write("in/scaled.data", inside(|time| 4 * time + 9));
    scratch.write("mount/50/bin/one", LONG);
    scratch.write("mount/50/bin/short", SHORT);
    scratch
}

#[test]
fn a_guests_recording_gives_its_threads_on_the_hosts_clock() {
    let scratch = with_guest_data("CPU 1/KVM");
    for data in ["guest.data,50", "guest.data,50,70000", "scaled.data,50,9,4"] {
        let options = format!("--guest-data in/{data} --guestmount mount");
        let run =
            scratch.run(&format!("script --itrace=i1i -F machine_pid,comm,pid,ip,dso {options}"));
        assert_eq!(run.err, "");
        let starts = run.out.lines().filter(|line| line.contains(" 1000 "));
        let mut lines: Vec<_> =
            starts.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        lines.dedup();
        let host = "CPU 1/KVM 50 1000 (/bin/short)";
        let guest = ["VM: 50 first 50 1000 (/bin/one)", "VM: 50 second 8 1000 (/bin/short)"];
        assert_eq!(lines, [host, guest[0], guest[1], host], "{data}");
        assert_eq!(scratch.run(&format!("stats --json --pid 8 {options}")).instructions(), 7);
        let report = scratch.run(&format!("report --comms first {options}")).out;
        assert!(report.contains("one") && !report.contains("short"), "{report}");
    }
}

#[test]
fn what_a_guests_recording_lacks_is_named() {
    let scratch = with_guest_data("qemu");
    scratch.run("stats --guest-data in/guest.data,50").assert_warns("debug-threads=on");
    scratch.run("stats --guest-data in/guest.data,51").assert_fails(1, "guests are [50]");
    scratch.run("stats --guest-data long,50").assert_fails(1, "not a perf.data");
    scratch.write("kvmclock.data", Recording::new(Some(0), None).bytes());
    scratch.run("stats --guest-data kvmclock.data,50").assert_fails(1, "no-kvmclock");

    // The host's `short` is beside the trace, and is not the guest's.
    let scratch = with_guest_data("CPU 1/KVM");
    let run = scratch.run("stats --json --guest-data in/guest.data,50");
    assert_eq!(run.json()["instructions"], 2 * SHORT_BURST);
    run.assert_warns("/bin/short: the file was not found; give --guestmount");
    scratch.run("vm-time -o fixed.data");
    scratch.run("stats fixed.data --guest-data in/guest.data,50").assert_fails(1, "PID,OFFSET");
    let run = scratch.run("stitch --guest-data in/guest.data,50 -o in/guest.data");
    run.assert_fails(1, "in/guest.data");
}

/// Where the linked kernel runs, after KASLR.
const KERNEL: u64 = 0xffff_ffff_9a00_0000;
const KERNEL_SOURCE: &str = ".globl _text, _stext, _etext, count\n.text\n_text: _stext:\n\
    spin: nop\ncount: dec %ecx\njnz spin\nleave: jmp *%rax\n_etext: .fill 64\n";

#[test]
#[ignore = "needs perf, and a C compiler for x86-64"]
fn a_linked_kernel_reads_as_in_perf() {
    let mut packets = guest_burst(200);
    let target = packets.len() - 8;
    packets.splice(target..target + 6, KERNEL.to_le_bytes().into_iter().take(6));
    let mut recording = Recording::with(None, Some(Recording::info()), |head| {
        head.event.attr.sample_type =
            head.event.attr.sample_type | SampleType::IP | SampleType::IDENTIFIER;
    });
    let kernel =
        Mmap { start: KERNEL, pgoff: KERNEL, ..mapping(0, "[guest.kernel.kallsyms]_text") };
    recording.add_with(CpuMode::GUEST_KERNEL.into(), 0, 0, &Record::Mmap(kernel));
    recording.exec(10, QEMU, "/bin/short").trace(QEMU, 0, &packets);
    let scratch = recording.save();
    let run = |program: &str, arguments: &str| {
        let mut command = Command::new(program);
        command
            .args(arguments.split(' '))
            .current_dir(scratch.path(""))
            .env("HOME", scratch.path(""));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    scratch.write("kernel.s", KERNEL_SOURCE);
    for (name, at) in [("vmlinux", 0xffff_ffff_8100_0000), ("moved", KERNEL)] {
        run("cc", &format!("-nostdlib -static -Wl,-Ttext={at:#x},-e,_text kernel.s -o {name}"));
    }
    scratch.write("proc/kallsyms", run("nm", "-n moved"));
    scratch.write("proc/modules", "");
    scratch.write("proc/kcore", elf(KERNEL, &[LONG, &[0; 64]].concat()));
    let folder = scratch.path("").display().to_string();
    for options in [
        format!("--guestkallsyms {folder}proc/kallsyms"),
        format!("--guestvmlinux {folder}vmlinux"),
        format!("--guestvmlinux {folder}vmlinux --guestkallsyms {folder}proc/kallsyms"),
    ] {
        let arguments = format!("script -i perf.data --itrace=i1i -F ip,sym,symoff,dso {options}");
        let theirs = run("perf", &arguments);
        assert_eq!(theirs.lines().count() as u64, LONG_BURST, "{options}: {theirs}");
        assert_eq!(scratch.run(&arguments).out, theirs, "{options}");
    }
    scratch.write("other", format!("{KERNEL:x} T _text\n{:x} T _etext\n", KERNEL + 99));
    scratch
        .run("stats --guestvmlinux vmlinux --guestkallsyms other")
        .assert_fails(1, "not the kernel");
}

#[test]
fn an_exits_target_is_named_from_the_hosts_code() {
    let mut packets = guest_burst(200);
    packets.truncate(packets.len() - 2);
    // A FUP, a PIP that says "host", and a TIP, both at `BASE`.
    packets.extend([0x3d, 0x00, 0x10, 0x02, 0x43, 0, 0, 0, 0, 0, 0, 0x2d, 0x00, 0x10, 0x1c, 0x01]);
    let mut recording = Recording::per_thread();
    recording.exec(10, QEMU, "/bin/short").trace(QEMU, 0, &packets);
    let scratch = recording.save();
    scratch.write("vmlinux", elf(BASE, LONG));
    let out = scratch.run("script --itrace=b -F flags,ip,addr,dso --guestvmlinux vmlinux").out;
    let exit = out.lines().find(|line| line.contains("bcyh")).unwrap();
    assert!(
        exit.contains("([guest.kernel.kallsyms]) =>") && exit.ends_with("(/bin/short)"),
        "{out}"
    );
}
