//! Parts that are missing, repeated, damaged or foreign.

use std::fs;

use crate::guest_code::with_guest_data;
use crate::support::{Scratch, demo_trace};

/// A folder in which each of these has run.
fn after(commands: &[&str]) -> Scratch {
    let (scratch, _) = demo_trace("perf");
    for command in commands {
        assert_eq!(scratch.run(command).status, Some(0), "{command}");
    }
    scratch
}

#[test]
fn a_missing_shard_is_named_with_its_recording() {
    let scratch = after(&["stats --shard 1/3 -o a", "stats --shard 3/3 -o c", "merge -o ac a c"]);
    scratch.run("merge c a").assert_fails(1, "shard 2/3 of perf.data; give all");
    scratch.run("merge ac").assert_fails(1, "shard 2/3 of perf.data; give all");
    scratch.run("merge c").assert_fails(1, "shard 1/3, 2/3 of perf.data");
    scratch.run("merge a b c").assert_fails(1, "b: No such file");
    scratch.run("stats --shard 2/4294967295 -o many");
    scratch.run("merge many").assert_fails(1, "1/4294967295, 3/4294967295 to 4294967295/");
}

#[test]
fn a_repeated_shard_is_refused_however_it_is_wrapped() {
    let scratch = after(&[
        "stats --shard 1/3 -o a",
        "stats --shard 2/3 -o b",
        "stats --shard 3/3 -o c",
        "merge -o bc b c",
        "merge -o all a bc",
    ]);
    fs::rename(scratch.path("perf.data"), scratch.path("moved")).unwrap();
    scratch.run("stats --shard 3/3 -o again moved");
    for (parts, words) in [
        ("a b c a", "a: repeats shard 1/3 of perf.data"),
        ("a c bc", "bc: repeats shard 3/3"),
        ("all b", "b: repeats shard 2/3"),
        ("b all", "all: repeats shard 2/3"),
        ("all all", "all: repeats shard 1/3"),
        ("a bc again", "again: repeats shard 3/3 of moved"),
        ("--partial -o out a a", "a: repeats shard 1/3"),
    ] {
        scratch.run(&format!("merge {parts}")).assert_fails(1, words);
    }
    assert!(!scratch.path("out").exists());
}

#[test]
fn a_part_of_another_run_is_refused() {
    let scratch = after(&["report --shard 1/2 -o a"]);
    for (command, words) in [
        ("stats --shard 2/2", "made by `stats`, but the parts before it by `report`"),
        ("report --shard 2/2 --sort comm", "made by `report --sort comm`"),
        ("report --shard 2/2 --limit 3", "made by `report --limit 3`"),
        ("report --shard 2/2 --time 50%", "made by `report --time 50%`"),
        ("report --shard 2/2 --host", "made by `report --host`"),
        ("report --shard 2/3", "has perf.data cut in 3, but a part before it has it cut in 2"),
        ("report --shard 2/2 --mtc-freq 9", "read perf.data in another way"),
    ] {
        assert_eq!(scratch.run(&format!("{command} -o b")).status, Some(0), "{command}");
        scratch.run("merge a b").assert_fails(1, &format!("b: {words}"));
    }
    scratch.run("report --shard 2/2 -o b -j 3 --symfs . --strict");
    assert_eq!(scratch.run("merge a b").out, scratch.run("report").out);
}

#[test]
fn so_is_a_shard_that_alone_knows_a_guests_threads() {
    let scratch = with_guest_data("CPU 1/KVM");
    scratch.run("stats --pid 50 --shard 1/2 -o a");
    scratch.run("stats --pid 50 --shard 2/2 -o b --guest-data in/guest.data,50");
    scratch.run("merge a b").assert_fails(1, "b: read perf.data in another way");
}

#[test]
fn a_cut_or_damaged_part_is_refused() {
    let scratch = after(&["report -o good"]);
    let good = fs::read(scratch.path("good")).unwrap();
    let refuse = |bytes: &[u8], words: &str| {
        scratch.write("bad", bytes);
        scratch.run("merge bad").assert_fails(1, &format!("bad: {words}"));
    };
    let changed = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
    for length in [0, 3, 8, 15, 24, good.len() / 2, good.len() - 1] {
        refuse(&good[..length], "the partial result is cut short");
    }
    for at in [20, 24, good.len() / 2, good.len() - 1] {
        refuse(&changed(at, good[at] ^ 1), "the partial result is damaged");
    }
    refuse(&good.repeat(2), "the partial result is damaged");
    refuse(&changed(19, 0xff), "the partial result is cut short");
    refuse(&changed(8, 2), "a partial result of version 2");
    scratch.run("merge good perf.data").assert_fails(1, "perf.data: not a partial result");
}

#[test]
fn a_part_is_no_trace() {
    let scratch = after(&["report -o a"]);
    for command in ["report a", "report perf.data a", "stats a", "script a", "archive -o b a"] {
        let words = "a: not a trace but a partial result; read it with `auxtrace merge`";
        scratch.run(command).assert_fails(1, words);
    }
}

#[test]
fn no_output_replaces_an_input() {
    let scratch = after(&["stats --shard 1/2 -o a"]);
    let read = || ["a", "perf.data"].map(|name| fs::read(scratch.path(name)).unwrap());
    let before = read();
    scratch.run("stats --shard 1/2 -o perf.data").assert_fails(1, "is an input");
    scratch.run("merge -o ./a a").assert_fails(1, "is an input");
    assert!(read() == before);
}

#[test]
fn wrong_usage_gets_status_2() {
    for (arguments, words) in [
        ("stats --shard 1/2", "--output"),
        ("stats --shard 0/2 -o a", "K from 1 to N"),
        ("report --shard 3/2 -o a", "K from 1 to N"),
        ("merge --partial a", "--output"),
        ("merge", "PART"),
    ] {
        Scratch::new().run(arguments).assert_fails(2, words);
    }
}
