//! Shards of the exports that are made from counts.

use std::fs;

use super::check::assert_merges_to_whole;
use crate::support::{Scratch, demo, demo_trace};

#[track_caller]
fn succeed(scratch: &Scratch, command: &str) -> String {
    let run = scratch.run(command);
    assert_eq!(run.status, Some(0), "{run:?}");
    run.out
}

#[test]
fn every_format_merges_to_the_whole() {
    for (trace, formats) in [
        ("perf", &["llvm-profgen", "lcov --binary demo", "edges"][..]),
        ("arm64", &["autofdo", "drcov"]),
        ("guests", &["edges --binary /tmp/auxtrace-demo/demo"]),
    ] {
        let (scratch, _) = demo_trace(trace);
        for format in formats {
            assert_merges_to_whole(&scratch.path(""), &format!("export --format {format}"));
        }
    }
}

#[test]
fn the_binary_is_remembered_and_the_merge_needs_only_parts() {
    let (scratch, _) = demo_trace("perf");
    for name in ["arm64.data", "demo-arm64"] {
        scratch.write(name, fs::read(demo(name)).unwrap());
    }
    let elsewhere = Scratch::new();
    for (name, options) in [("named", "lcov --binary ./demo"), ("unnamed", "lcov")] {
        for (number, shard) in
            ["1/2 perf.data", "2/2 perf.data", "1/1 arm64.data"].iter().enumerate()
        {
            succeed(&scratch, &format!("export --format {options} -o part --shard {shard}"));
            elsewhere.write(&format!("{name}{number}"), fs::read(scratch.path("part")).unwrap());
        }
    }
    drop(scratch);
    assert!(succeed(&elsewhere, "merge named2 named1 named0").contains("FNDA:2000,is_prime\n"));
    elsewhere.run("merge unnamed0 unnamed1 unnamed2").assert_fails(1, "say which file to export");
    elsewhere.run("merge named0 unnamed1").assert_fails(1, "--format lcov --binary ./demo (");
    elsewhere.run("merge -o out named0 named2").assert_fails(1, "2/2 of perf.data");
    assert!(!elsewhere.path("out").exists());
}

#[test]
fn the_bytes_of_a_part_do_not_depend_on_threads() {
    let (scratch, _) = demo_trace("perf");
    for format in ["edges", "bolt"] {
        let [one, three] = [1, 3].map(|jobs| {
            succeed(&scratch, &format!("export --format {format} --shard 1/1 -o part -j {jobs}"));
            fs::read(scratch.path("part")).unwrap()
        });
        assert!(one == three, "{format}");
    }
}

#[test]
fn what_cannot_be_written_is_refused() {
    let (scratch, _) = demo_trace("perf");
    for format in ["perfetto", "firefox"] {
        let run = scratch.run(&format!("export --format {format} --shard 1/2 -o part"));
        run.assert_fails(1, "take no --shard");
    }
    scratch.run("export --format edges --shard 1/2 -o -").assert_fails(1, "name a file");
    scratch
        .run("export --format lcov --binary demo --shard 1/2 -o demo")
        .assert_fails(1, "is an input");
    succeed(&scratch, "export --format drcov --shard 1/1 -o part");
    scratch.run("merge part").assert_fails(1, "this format is not text");
}
