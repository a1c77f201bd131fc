//! Files that ask for more than `docs/limits.md` allows are refused, with the limit's name.

use std::fs::{self, File};
use std::io::{self, Read};

use auxtrace_perf_data::Record;
use serde_json::json;

use crate::damage::{Caps, sealed_part};
use crate::guest_code::elf;
use crate::recording::{BASE, LONG, Recording, burst, mapping, single};
use crate::support::{Run, Scratch, demo_trace};
use crate::{archives, arm, arm_snapshots};

/// The refusal must come within the caps on time and memory.
#[track_caller]
fn capped(scratch: &Scratch, arguments: &str) -> Run {
    Caps::default().run(None, scratch, arguments, b"").unwrap()
}

/// Appends zeros that take no room.
fn lengthen(scratch: &Scratch, name: &str, len: u64) {
    File::options().write(true).open(scratch.path(name)).unwrap().set_len(len).unwrap();
}

#[test]
fn a_million_threads_are_not_started() {
    let caps = Caps { cpu_seconds: 100, megabytes: 4096, ..Caps::default() };
    let run = caps.run(None, &demo_trace("perf").0, "stats -j 1000000", b"").unwrap();
    assert_eq!((run.status, &*run.err), (Some(0), ""));
}

#[test]
fn rings_are_limited_by_their_number_and_not_by_their_indices() {
    let mut recording = Recording::per_cpu();
    recording.cpu = Some(i32::MAX as u32);
    recording.exec(100, 1, "/bin/short").turn(1, 105, 120).trace(-1, 0, &burst(110));
    let run = capped(&recording.save(), "report --sort comm");
    assert_eq!((run.status, &*run.err), (Some(0), ""));

    let mut recording = Recording::per_thread();
    for tid in 0..=1 << 18 {
        recording.trace(tid, 0, &[]);
    }
    let run =
        Caps { cpu_seconds: 120, ..Caps::default() }.run(None, &recording.save(), "stats", b"");
    run.unwrap().assert_fails(1, "the limit of 262144 traced CPUs or threads");
}

#[test]
fn compressed_records_expand_only_so_far() {
    let bomb = zstd::encode_all(io::repeat(0).take(16 << 20), 1).unwrap();
    let header = [&81_u32.to_le_bytes()[..], &[0; 2], &(8 + bomb.len() as u16).to_le_bytes()];
    let record = [&header.concat()[..], &bomb].concat();
    let pipe = [&b"PERFILE2"[..], &16_u64.to_le_bytes(), &record.repeat(1000)].concat();
    let run = Scratch::with(&[("perf.data", &pipe)]).run("dump");
    let words = "the limit of 256 MiB plus 4096 times the compressed size for compressed records";
    assert!(run.err.contains(words), "{run:?}");
}

#[test]
fn an_archive_that_claims_too_much_is_not_unpacked() {
    let scratch = archives::sent(&single(1, 100, "/bin/short").save(), "--raw short:0x1000");
    let sound = fs::read(scratch.path("a")).unwrap();
    scratch.write("a", archives::edited(&sound, |it| it["members"]["bomb"] = json!(9_u64 << 30)));
    capped(&scratch, "stats a")
        .assert_fails(1, "the limit of 8 GiB plus 4096 times the compressed");
    scratch.write("a", archives::rewritten(&sound, |text| *text = vec![b' '; (64 << 20) + 1]));
    capped(&scratch, "stats a").assert_fails(1, "the limit of 64 MiB for an archive's manifest");
}

#[test]
fn a_block_of_a_partial_result_that_claims_too_much_is_not_unpacked() {
    let (scratch, _) = demo_trace("arm64");
    assert_eq!(scratch.run("calls -o sound").status, Some(0));
    let mut part = fs::read(scratch.path("sound")).unwrap();
    let at = part.windows(4).position(|it| it == archives::FRAME).unwrap();
    // Its first block, after a length of one or two bytes, becomes 2 GiB in runs of 128 KiB.
    let length = if part[at - 2] < 0x80 { at - 1 } else { at - 2 };
    let head = [archives::FRAME, &[0x80, 0x38], &(2_u32 << 30).to_le_bytes()].concat();
    let runs = [&[2, 0, 0x10, 0].repeat(16383)[..], &[3, 0, 0x10, 0]].concat();
    part.truncate(length);
    part.extend([&[0x8a, 0x80, 0x04][..], &head, &runs].concat());
    scratch.write("bomb", sealed_part(&part));
    capped(&scratch, "merge bomb").assert_fails(1, "the limit of 1 GiB plus 4096 times");
}

#[test]
fn descriptions_of_kernels_and_snapshots_are_limited() {
    let scratch = single(1, 100, "/bin/short").save();
    scratch.write("list", "1000 T _text\n");
    lengthen(&scratch, "list", 1 << 40);
    for option in ["--kallsyms", "--guestmodules"] {
        let run = capped(&scratch, &format!("stats {option} list"));
        run.assert_fails(1, "the limit of 256 MiB for a list of the kernel's symbols or modules");
    }

    let mut kcore = elf(BASE, LONG);
    kcore[96..112].copy_from_slice(&(3_u64 << 30).to_le_bytes().repeat(2));
    scratch.write("guest/kcore", kcore);
    scratch.write("guest/kallsyms", "1000 T _text\nb0000000 T _etext\n");
    let run = capped(&scratch, "stats --guestkallsyms guest/kallsyms");
    run.assert_fails(1, "the limit of 2 GiB for the kernel's code");

    let scratch = arm::snapshot(&arm_snapshots::five());
    lengthen(&scratch, "cpu.ini", 17 << 20);
    capped(&scratch, "stats .").assert_fails(1, "cpu.ini: it is over the limit of 16 MiB");
}

#[test]
fn a_stack_that_only_grows_is_cut() {
    // `again: jnz next; next: call again`, so each outcome makes a frame.
    let code = b"\x75\x00\xe8\xf9\xff\xff\xff";
    let (start, outcomes) = (burst(110), [0xfe; 4000]);
    let period = [&start[..start.len() - 2], &outcomes].concat();
    // Later periods give their address in the PSB+, since tracing stays on.
    let fup = [&start[..24], &[0x99, 0x01, 0x7d], &BASE.to_le_bytes()[..6], &[0x02, 0x23]].concat();
    let packets = [period, [&fup[..], &outcomes].concat().repeat(215)].concat();
    let mut recording = Recording::per_thread();
    recording.add(1, 1, &Record::Mmap(mapping(1, "/bin/deep"))).trace(1, 0, &packets);
    let scratch = recording.save();
    scratch.write("deep", code);
    scratch.run("calls").assert_warns("a call stack grew past the limit of 4194304 frames");
}
