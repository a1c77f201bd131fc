//! `--shard` and `auxtrace merge`.

pub mod check;
mod counts;
mod fleets;
mod refusals;
pub mod stacks;

use std::fs;

use self::check::{assert_merges_to_whole, busy_shards};
use crate::support::{demo, demo_trace, pick};

#[test]
fn every_kind_of_flat_report_merges_to_the_whole() {
    let (scratch, _) = demo_trace("perf");
    assert_eq!(busy_shards(&scratch.path("perf.data")), 3);
    for options in [
        "--by-time --limit 3",
        "--json --inline --sort comm,pid,srcline,sym --percent-limit 0.1",
        "--symbols is_prime,partitoin --dsos demo --time 10%-90%",
        "--annotate partition",
    ] {
        assert_merges_to_whole(&scratch.path(""), &format!("report {options}"));
    }
}

#[test]
fn errors_and_a_cut_file_are_reported_as_by_one_run() {
    let (scratch, _) = demo_trace("guests");
    let mut data = fs::read(scratch.path("perf.data")).unwrap();
    for at in [40_000, 200_000] {
        data[at..at + 40].fill(0xc9);
    }
    scratch.write("perf.data", &data[..data.len() - 100]);
    let whole = scratch.run("stats --json --strict");
    assert!(whole.status == Some(3) && whole.err.lines().count() >= 3, "{whole:?}");
    assert!(busy_shards(&scratch.path("perf.data")) > 1);
    assert_merges_to_whole(&scratch.path(""), "stats --packets --digest");
}

#[test]
fn a_part_of_the_whole_prints_as_text_or_as_json() {
    let (scratch, truth) = demo_trace("arm64");
    let run = scratch.run("stats --digest -o all");
    assert!(run.out.is_empty() && run.err.contains("`auxtrace merge all` prints it"), "{run:?}");
    assert_eq!(scratch.run("merge all").out, scratch.run("stats --digest").out);
    assert_eq!(scratch.run("merge --json all").json()["digest"], truth["digest"]);
}

#[test]
fn the_bytes_of_a_part_depend_on_neither_threads_nor_the_order_of_merging() {
    let (scratch, _) = demo_trace("perf");
    for command in [
        "report --shard 1/3 -o a -j 1",
        "report --shard 2/3 -o b -j 3",
        "report --shard 3/3 -o c -j 1",
        "report --shard 2/3 -o b1 -j 1",
        "merge -o ab a b",
        "merge -o first ab c",
        "merge -o second c a b1",
    ] {
        assert_eq!(scratch.run(command).status, Some(0), "{command}");
    }
    let read = |name| fs::read(scratch.path(name)).unwrap();
    assert!(read("first") == read("second"));
}

#[test]
fn the_slowest_calls_of_several_recordings_say_where_they_are() {
    let (scratch, _) = demo_trace("perf");
    scratch.write("vm.data", fs::read(demo("guests.data")).unwrap());
    let (mut apart, keys) = (Vec::new(), ["time", "instructions", "recording"]);
    for name in ["perf.data", "vm.data"] {
        let command = format!("calls -f partition --slowest 9 {name}");
        scratch.run(&format!("{command} -o {name}.part"));
        let mut calls = scratch.run(&format!("{command} --json")).json();
        for call in calls["slowest"].as_array_mut().unwrap() {
            assert!(call["recording"].is_null());
            call["recording"] = name.into();
        }
        apart.extend(pick(&calls["slowest"], &keys).as_array().unwrap().clone());
    }
    let merged = scratch.run("merge --json perf.data.part vm.data.part").json();
    let slowest = pick(&merged["slowest"], &keys).as_array().unwrap().clone();
    assert!(slowest.len() == 9 && slowest.iter().all(|it| apart.contains(it)), "{slowest:?}");
    assert_eq!(scratch.run("merge --json vm.data.part perf.data.part").json(), merged);
    let text = scratch.run("merge vm.data.part perf.data.part").out;
    assert!(text.contains("partition in perf.data\n") && text.contains("partition in vm.data\n"));
}
