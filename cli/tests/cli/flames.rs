//! Flame graphs, timelines and tables. Their real readers are run in the conformance tests.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::recording::burst;
use crate::support::{self, Scratch};

/// The folder of [`support::demo_trace`], and the count of its instructions.
fn demo_trace(name: &str) -> (Scratch, u64) {
    let (scratch, truth) = support::demo_trace(name);
    (scratch, truth["instructions"].as_u64().unwrap())
}

fn sum(folded: &str) -> u64 {
    folded.lines().map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
}

fn export(scratch: &Scratch, arguments: &str) -> Vec<u8> {
    let run = scratch.run(&format!("export -o out --format {arguments}"));
    assert_eq!(run.status, Some(0), "{run:?}");
    fs::read(scratch.path("out")).unwrap()
}

#[test]
fn folded_stacks_hold_every_instruction() {
    for (name, thread) in [("perf", "demo"), ("arm64", "demo-arm64")] {
        let (scratch, instructions) = demo_trace(name);
        let run = scratch.run("export --format folded");
        assert_eq!((sum(&run.out), &*run.err), (instructions, ""));
        assert!(run.out.contains(&format!("\n{thread};_start;main;count_primes;is_prime ")));

        let run = scratch.run("export --format folded --max-stack 2");
        let stacks: Vec<_> = run.out.lines().map(|line| line.split([';', ' ']).count()).collect();
        assert_eq!((stacks, sum(&run.out)), (vec![3, 4, 5, 4], instructions));
        assert!(run.out.contains(";_start;main;[deeper] "));
        run.assert_warns("raise --max-stack");
    }
}

#[test]
fn time_away_is_a_frame_of_its_own() {
    let run = demo_trace("perf").0.run("export --format folded --weight time");
    assert!(run.out.contains(";print_number;system_call;[not traced] "), "{run:?}");
}

#[test]
fn a_trace_without_time_says_so() {
    let (scratch, instructions) = demo_trace("arm64");
    let run = scratch.run("export --format folded --weight time");
    run.assert_warns("no time");
    assert_eq!(sum(&run.out), instructions);
    scratch.run("export --format perfetto -o out").assert_warns("one instruction");
}

#[test]
fn no_format_depends_on_threads() {
    let formats = [
        ("flamegraph --weight time", true),
        ("perfetto", true),
        ("firefox", cfg!(feature = "firefox")),
        ("parquet", cfg!(feature = "parquet")),
        ("parquet --table branches --time 0%-10%", cfg!(feature = "parquet")),
    ];
    let (scratch, _) = demo_trace("guests");
    for (format, is_built) in formats {
        if is_built {
            let with = |jobs| export(&scratch, &format!("{format} --guest-code -j {jobs}"));
            assert!(with(1) == with(5), "{format}");
        } else {
            let run = scratch.run(&format!("export -o out --format {format}"));
            run.assert_fails(1, "was built without");
        }
    }
}

/// A raw trace of `again: dec ecx; jz out; call again; out: ret`, which ends before any return.
fn nested(calls: usize) -> Scratch {
    let (burst, six_not_taken) = (burst(100), 0x80);
    let trace = [&burst[..burst.len() - 2], &vec![six_not_taken; calls / 6]].concat();
    Scratch::with(&[("trace", &trace), ("code", b"\xff\xc9\x74\x05\xe8\xf7\xff\xff\xff\xc3")])
}

#[test]
fn a_million_nested_calls_make_a_small_file() {
    let scratch = nested(1_000_002);
    for format in ["folded", "flamegraph", "perfetto"] {
        let run = scratch.run(&format!("export --format {format} -o out --raw code:0x1000 trace"));
        run.assert_warns("--max-stack");
        let bytes = fs::metadata(scratch.path("out")).unwrap().len();
        assert!((1000..200_000).contains(&bytes), "{format}: {bytes}");
    }
}

#[test]
fn an_option_of_another_format_is_refused() {
    let (scratch, _) = demo_trace("perf");
    for (arguments, words) in [
        ("folded --min-duration 1us", "--min-duration is for"),
        ("perfetto -o out --weight time", "--weight is for"),
        ("parquet -o out --max-stack 3", "--max-stack is for"),
        ("flamegraph --table calls", "--table is for"),
        ("perfetto", "name a file"),
    ] {
        scratch.run(&format!("export --format {arguments}")).assert_fails(1, words);
    }
    scratch.run("export --format folded --max-stack 0").assert_fails(2, "--max-stack");
    scratch.run("export --format perfetto --min-duration soon").assert_fails(2, "--min-duration");
}

#[test]
fn exports_follow_the_umask_and_recordings_stay_private() {
    let (scratch, _) = demo_trace("perf");
    let script =
        r#"umask 027; "$@" export --format folded -o folded && "$@" inject --itrace=i -o samples"#;
    let mut shell = support::shell_with_auxtrace(script);
    shell.env_remove("DEBUGINFOD_URLS");
    assert!(shell.current_dir(scratch.path("")).status().unwrap().success());
    let mode = |name| fs::metadata(scratch.path(name)).unwrap().mode() & 0o777;
    assert_eq!(["folded", "samples"].map(mode), [0o640, 0o600]);
}
