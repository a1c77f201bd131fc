//! Merged shards against one run, on each kind of trace, and against the emulator's truth.

#[path = "../../cli/shards/check.rs"]
mod check;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use self::check::{assert_merges_to_whole, busy_shards};
use crate::mktrace::{Trace, fresh_folder};
use crate::run::{Printed, auxtrace, command};

/// How many the demo sorts, and tests for primes.
const NUMBERS: u64 = 4500;

/// A folder with a longer demo. It has no library, so that a run of one shard is brief.
fn build(name: &str, compiler: &str, link: &str) -> PathBuf {
    let folder = fresh_folder(name);
    let source = include_str!("../../../../testdata/demo/demo.c");
    let longer = source.replace("COUNT = 2000", &format!("COUNT = {NUMBERS}"));
    fs::write(folder.join("demo.c"), longer).unwrap();
    let flags = "-O1 -g -fno-inline -ffreestanding -fno-stack-protector -nostdlib -Wl,--build-id";
    command(compiler, &folder, &format!("{flags} {link} -o demo demo.c")).text();
    folder
}

fn demo(name: &'static str, compiler: &str, options: &str) -> Trace {
    Trace::of_command(build(name, compiler, "-static"), name, options, "./demo")
}

/// Checks `calls`, whose shards depend most on each other, then `other`, and then the totals.
fn assert_all_merge(trace: &Trace, reading: &str, other: &str) {
    assert!(busy_shards(&trace.folder.join(trace.file())) >= 4, "the trace is too short");
    for command in ["calls --json --slowest 5", other] {
        assert_merges_to_whole(&trace.folder, &format!("{command} {reading} -i {}", trace.file()));
    }
    for shard in 1..=3 {
        trace.auxtrace(&format!("stats --digest {reading} --shard {shard}/3 -o {shard}")).text();
    }
    let stats = auxtrace(&trace.folder, "merge --json 3 1 2").json();
    for key in ["instructions", "taken_branches", "digest"] {
        assert_eq!(stats[key], trace.truth()[key], "{key}");
    }
}

#[test]
#[ignore = "needs mktrace"]
fn shards_of_several_cpus_merge_to_the_whole() {
    let trace = demo("shards-cpus", "gcc", "--cyc --cpus 3 --aux-size 40K");
    assert_all_merge(&trace, "", "stats --json --packets --digest");
}

#[test]
#[ignore = "needs mktrace"]
fn shards_of_arm_merge_to_the_whole() {
    let trace = demo("shards-arm", "aarch64-linux-gnu-gcc", "--arch arm64");
    assert_all_merge(&trace, "", "report --json --sort comm,dso,sym");
}

#[test]
#[ignore = "needs mktrace"]
fn shards_of_overlapping_snapshots_merge_to_the_whole() {
    let trace = demo("shards-overlaps", "gcc", "--snapshot 64K:20K");
    assert_all_merge(&trace, "", "export --format bolt");
}

#[test]
#[ignore = "needs mktrace"]
fn shards_of_snapshots_with_gaps_merge_to_the_whole() {
    let trace = demo("shards-gaps", "gcc", "--snapshot 16K:40K");
    assert_all_merge(&trace, "", "stats --json --packets --digest");
}

#[test]
#[ignore = "needs mktrace"]
fn shards_of_guests_merge_to_the_whole() {
    let trace = demo("shards-vm", "gcc", "--vm");
    assert_all_merge(&trace, "--guest-code", "report --json -g --sort comm,pid,sym");
}

#[test]
#[ignore = "needs mktrace"]
fn recordings_of_one_build_at_two_paths_and_addresses_sum() {
    let folder = build("shards-fleet", "gcc", "-fpie -pie");
    fs::copy(folder.join("demo"), folder.join("copy")).unwrap();
    let traces = [("first", "./demo"), ("second", "/lib64/ld-linux-x86-64.so.2 ./copy")]
        .map(|(name, command)| Trace::of_command(folder.clone(), name, "", command));
    let truths = traces.each_ref().map(Trace::truth);
    let addresses = [(&truths[0], "/demo"), (&truths[1], "/copy")].map(|(truth, file)| {
        let mut mappings = truth["mappings"].as_array().unwrap().iter();
        &mappings.find(|it| it["file"].as_str().unwrap().ends_with(file)).unwrap()["vaddr"]
    });
    assert_ne!(addresses[0], addresses[1]);
    for (trace, part, shard) in [(0, "a", "1/2"), (0, "b", "2/2"), (1, "c", "1/1")] {
        traces[trace].auxtrace(&format!("report --shard {shard} -o {part}")).text();
    }
    let once = traces[0].auxtrace("report --json --dsos demo").json();
    let merged = auxtrace(&folder, "merge --json b c a").json();
    let total: u64 = truths.iter().map(|truth| truth["instructions"].as_u64().unwrap()).sum();
    assert_eq!(merged["instructions"], total);
    let rows = merged["functions"].as_array().unwrap();
    for row in once["functions"].as_array().unwrap() {
        let is_it = |it: &&Value| {
            it["name"] == row["name"] && it["image"].as_str().unwrap().ends_with("/copy")
        };
        let twice = &rows.iter().find(is_it).unwrap()["instructions"];
        assert_eq!(*twice, 2 * row["instructions"].as_u64().unwrap(), "{row}");
    }
    assert_eq!((&rows[0]["name"], &rows[0]["calls"]), (&"is_prime".into(), &(2 * NUMBERS).into()));
    assert_eq!(auxtrace(&folder, "report --json first.data second.data").json(), merged);

    for (trace, part, shard) in [(0, "a", "1/2"), (0, "b", "2/2"), (1, "c", "1/1")] {
        traces[trace].auxtrace(&format!("export --format lcov --shard {shard} -o {part}")).text();
    }
    let lcov = auxtrace(&folder, "merge b c a").text();
    assert!(lcov.contains(&format!("FNDA:{},is_prime\n", 2 * NUMBERS)), "{lcov}");
    assert_eq!(auxtrace(&folder, "export --format lcov first.data second.data").text(), lcov);

    let listing =
        auxtrace(&folder, "report --json --annotate is_prime first.data second.data").json();
    assert_eq!(listing["functions"][0]["code"][0]["count"], 2 * NUMBERS);
}
