//! What the first release stored must open for ever. `testdata/README.md` describes the files.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Run, Scratch, demo, demo_trace, pick};

/// The demo tests each of its numbers once.
const PRIME_TESTS: u64 = 2000;

fn stored(name: &str) -> Vec<u8> {
    fs::read(demo("..").join(name)).unwrap()
}

fn truth() -> Value {
    demo_trace("perf").1
}

/// What two shards give, with no trace or code at hand. A part of the whole holds sums where
/// shards hold logs, and must give the same.
#[track_caller]
fn merged(kind: &str, options: &str) -> Run {
    let scratch = Scratch::new();
    for name in ["1", "2", "whole"] {
        scratch.write(name, stored(&format!("parts/v1-{kind}-{name}.part")));
    }
    let [shards, whole] = ["2 1", "whole"].map(|it| scratch.run(&format!("merge {options} {it}")));
    assert_eq!(shards.status, Some(0), "{shards:?}");
    assert_eq!((whole.status, &whole.out, &whole.err), (shards.status, &shards.out, &shards.err));
    shards
}

fn sum_of_last_words(text: &str) -> u64 {
    text.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[track_caller]
fn assert_is_the_demo(stats: &Value) {
    let truth = truth();
    for key in ["instructions", "taken_branches", "digest"] {
        assert_eq!(stats[key], truth[key], "{key}");
    }
}

#[test]
fn parts_of_stats() {
    let stats = merged("stats", "--json").json();
    assert_is_the_demo(&stats);
    assert_eq!((&stats["bytes"], &stats["time_unit"]), (&truth()["stream_bytes"], &json!("ns")));
    // Tracing ends at each system call and interrupt.
    let ends = ["syscalls", "interrupts"].map(|key| truth()[key].as_u64().unwrap());
    assert_eq!(stats["packets"]["tip.pgd"], ends[0] + ends[1]);
}

#[test]
fn parts_with_errors() {
    let run = merged("errors", "--json");
    run.assert_warns("--guest-code");
    let stats = run.json();
    assert_eq!(stats["errors_by_cause"], json!({ "no_guest_code": stats["errors"] }));
}

#[test]
fn parts_of_reports() {
    for kind in ["report", "tree", "annotate"] {
        let report = merged(kind, "--json").json();
        assert_eq!(report["time_unit"], "ns", "{kind}");
        let is_prime = |row: &&Value| row["name"] == "is_prime";
        let rows = &report[if kind == "tree" { "call_graph" } else { "functions" }];
        let row = rows.as_array().unwrap().iter().find(is_prime).unwrap();
        if kind == "annotate" {
            assert_eq!(row["code"][0]["count"], PRIME_TESTS);
        } else {
            assert_eq!(row["calls"], PRIME_TESTS, "{kind}");
            assert_eq!(report["instructions"], truth()["instructions"], "{kind}");
        }
    }
}

#[test]
fn parts_of_calls() {
    let calls = merged("calls", "--json").json();
    assert_eq!(pick(&calls["functions"], &["calls", "cut"]), json!([[PRIME_TESTS, 0]]));
    assert_eq!(calls["unit"], "ns");
    assert_eq!(calls["slowest"][0]["duration_ns"], calls["functions"][0]["max_ns"]);
}

#[test]
fn parts_of_exports() {
    assert_eq!(truth()["instructions"], sum_of_last_words(&merged("folded", "").out));
    assert_eq!(truth()["taken_branches"], sum_of_last_words(&merged("edges", "").out));
    assert!(merged("lcov", "").out.contains(&format!("FNDA:{PRIME_TESTS},is_prime\n")));
    // `nm` puts `is_prime` at this address.
    assert!(merged("bolt", "").out.contains(&format!(" 401153 {PRIME_TESTS} 0\n")));
}

#[test]
fn an_archive() {
    let scratch = Scratch::with(&[("a", &stored("archives/v1.tar.zst"))]);
    assert_eq!(scratch.run("calls -f work --json --strict a").json()["functions"][0]["calls"], 100);
}

#[test]
fn a_stitched_copy() {
    let (scratch, _) = demo_trace("perf");
    scratch.write("copy", stored("copies/v1-stitched.data.zst"));
    assert_is_the_demo(&scratch.run("stats --json --digest --strict copy").json());
    assert_eq!(scratch.run("stitch --json copy").json()["duplicate_bytes"], 0);
}

#[test]
fn a_corrected_copy() {
    let (scratch, truth) = demo_trace("guests");
    scratch.write("copy", stored("copies/v1-corrected.data.zst"));
    assert_is_the_demo(&scratch.run("stats --json --digest --strict --guest-code copy").json());
    let guests = truth["guests"].as_array().unwrap().iter();
    let expected: Value = guests.map(|it| json!([it["vmcs"], "already_corrected"])).collect();
    let report = scratch.run("vm-time --json copy").json();
    assert_eq!(pick(&report["guests"], &["vmcs", "learnt_from"]), expected);
}
