//! Parts of different recordings.

use std::fs;

use auxtrace_perf_data::{Mmap, Record};
use auxtrace_pt_packets::{Ip, Packet};
use serde_json::json;

use crate::recording::{Recording, SHORT_BURST, burst, mapping, programs};
use crate::support::{Scratch, pick};

/// `nop; nop; jmp rax`.
const CODE: &[u8] = &[0x90, 0x90, 0xff, 0xe0];

/// One process, in which the file at `path` runs once from `address`.
fn loaded_at(path: &str, address: u64) -> Vec<u8> {
    let (start, stop) = (Packet::TipPge(Ip::Full(address)), Packet::TipPgd(Ip::Suppressed));
    let packets = [Packet::Psb, Packet::Tsc(110), Packet::PsbEnd, start, stop];
    let packets: Vec<_> = packets.iter().flat_map(|it| it.encode().unwrap().to_vec()).collect();
    let mut recording = Recording::per_thread();
    recording.add(100, 1, &Record::Mmap(Mmap { start: address, ..mapping(1, path) }));
    recording.trace(1, 0, &packets);
    recording.bytes()
}

/// Two machines ran one file under different names, and a third another under the first's name.
fn fleet() -> Scratch {
    Scratch::with(&[
        ("a/perf.data", &loaded_at("/bin/one", 0x1000)),
        ("a/bin/one", CODE),
        ("b/perf.data", &loaded_at("/opt/two", 0x7f00_0000_5000)),
        ("b/opt/two", CODE),
        ("c/perf.data", &loaded_at("/bin/one", 0x3000)),
        ("c/bin/one", &CODE[1..]),
    ])
}

#[test]
fn code_merges_by_its_contents_whatever_its_path_and_address() {
    let scratch = fleet();
    for name in ["a", "b", "c"] {
        scratch.run(&format!("report -o {name}.part --symfs {name} {name}/perf.data"));
        scratch.run(&format!("stats -o {name}.stats --symfs {name} {name}/perf.data"));
    }
    let run = scratch.run("merge --json b.part c.part a.part");
    let rows = pick(&run.json()["functions"], &["image", "name", "instructions"]);
    assert_eq!(rows, json!([["/bin/one", "one+0x0", 6], ["/bin/one", "one+0x0", 2]]));
    assert_eq!(scratch.run("merge --json a.part b.part c.part").out, run.out);

    let run = scratch.run("merge --json b.stats c.stats a.stats");
    let totals = pick(&json!([run.json()]), &["recordings", "threads", "instructions"]);
    assert_eq!(totals, json!([[3, 3, 8]]));
    assert_eq!(scratch.run("merge --json a.stats b.stats c.stats").out, run.out);
}

#[test]
fn report_sums_unrelated_inputs_but_none_twice() {
    let scratch = fleet();
    fs::rename(scratch.path("b/opt"), scratch.path("a/opt")).unwrap();
    let report = scratch.run("report --json --symfs a a/perf.data b/perf.data").json();
    assert_eq!(pick(&report["functions"], &["name", "instructions"]), json!([["one+0x0", 6]]));
    let twice = scratch.run("report --symfs a a/perf.data a/perf.data");
    twice.assert_fails(1, "repeats shard 1/1 of a/perf.data");
}

#[test]
fn one_damaged_recording_is_named_and_fails_a_strict_merge() {
    let scratch = fleet();
    scratch.run("report -o a.part --symfs a a/perf.data");
    fs::remove_file(scratch.path("b/opt/two")).unwrap();
    scratch.run("report -o b.part b/perf.data").assert_warns("/opt/two");
    let run = scratch.run("merge --strict a.part b.part");
    run.assert_warns("b/perf.data: 1 decode error");
    assert_eq!((run.status, scratch.run("merge --strict a.part").status), (Some(3), Some(0)));
}

#[test]
fn nanoseconds_are_not_added_to_ticks() {
    let scratch = programs();
    let mut timed = Recording::per_thread();
    timed.exec(0, 1, "/bin/short").trace(1, 0, &[100, 200].map(burst).concat());
    scratch.write("perf.data", timed.bytes());
    scratch.write("pt", [100, 200].map(burst).concat());
    for (part, input, unit) in [("a", "perf.data", "ns"), ("b", "pt --raw short:4096", "ticks")] {
        scratch.run(&format!("report -o {part} {input}"));
        assert_eq!(scratch.run(&format!("merge --json {part}")).json()["time_unit"], unit);
    }
    let run = scratch.run("merge --json a b");
    run.assert_warns("times are left out");
    assert!(run.json()["time_off"].is_null());
}

#[test]
fn instructions_without_a_clock_are_not_put_in_anothers_time() {
    let scratch = programs();
    // The TSC packet is the eight bytes after the PSB.
    let clockless = [&burst(0)[..16], &burst(0)[24..]].concat();
    for (name, trace) in [("timed", [100, 200].map(burst).concat()), ("clockless", clockless)] {
        let mut recording = Recording::per_thread();
        recording.exec(0, 1, "/bin/short").trace(1, 0, &trace);
        scratch.write(name, recording.bytes());
    }
    scratch.write("idle", loaded_at("/bin/absent", 0x1000));
    for report in ["report", "report --annotate short+0x0"] {
        for name in ["timed", "clockless", "idle"] {
            scratch.run(&format!("{report} -o {name}.part {name}"));
        }
        for parts in ["timed.part clockless.part idle.part", "clockless.part idle.part timed.part"]
        {
            let run = scratch.run(&format!("merge --json {parts}"));
            run.assert_warns("times are left out");
            assert_eq!(run.json()["instructions"], 3 * SHORT_BURST);
            assert!(run.json()["time_unit"].is_null(), "{run:?}");
        }
        assert_eq!(scratch.run("merge --json idle.part timed.part").json()["time_unit"], "ns");
    }
}
