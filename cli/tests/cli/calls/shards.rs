//! Calls and stacks that cross shards.

use std::fs;

use serde_json::{Value, json};

use super::machine::{Machine, STEP};
use crate::shards::check::assert_merges_to_whole;
use crate::shards::stacks::assert_stacks_merge;
use crate::support::{Scratch, demo_trace, pick};

fn merged(scratch: &Scratch) -> Value {
    let symfs = scratch.path("");
    assert_stacks_merge(&scratch.path("perf.data"), Some(&symfs), ["handle", "lookup"])
}

fn row(calls: &Value, name: &str, keys: &[&str]) -> Value {
    let rows = calls["functions"].as_array().unwrap();
    pick(&rows.iter().filter(|row| row["name"] == name).cloned().collect::<Vec<_>>(), keys)
}

#[test]
fn a_call_through_all_shards_and_two_cpus_counts_once() {
    let mut machine = Machine::new(true, false);
    let start = machine.call("handle").now;
    for round in 0..40 {
        machine.call("lookup").work(30).sync(40).migrate(100, round % 3 == 0).work(20).ret();
        machine.call("parse").call("rehash").migrate(50, false).unwind(2).yield_for(20);
    }
    let length = machine.now - start;
    let calls = merged(&machine.ret().work(10).save());
    let keys = ["calls", "cut", "total_ns"];
    assert_eq!(row(&calls, "handle", &keys), json!([[1, 0, length]]));
    assert_eq!(row(&calls, "lookup", &keys), json!([[40, 0, 40 * 150]]));
    assert_eq!(row(&calls, "rehash", &keys), json!([[40, 0, 40 * 50]]));
}

#[test]
fn a_program_that_is_replaced_between_shards_leaves_no_stack() {
    for is_exec in [false, true] {
        let mut machine = Machine::new(true, false);
        for _ in 0..5 {
            machine.call("handle").run("lookup", 30).replace("parse", is_exec).work(20);
        }
        let scratch = machine.save();
        fs::copy(scratch.path("a.out"), scratch.path("b.out")).unwrap();
        let folded = scratch.run("export --format folded").out;
        assert!(folded.contains("server;parse;handle;lookup "), "{folded}");
        assert!(!folded.contains("handle;parse"), "{folded}");
        merged(&scratch);
    }
}

#[test]
fn any_mixture_of_repairs_merges_to_the_whole() {
    for seed in 1..=2_u64 {
        let (mut machine, mut state, mut depth) = (Machine::new(true, false), seed, 0);
        machine.run("handle", 10).run("lookup", 10);
        for _ in 0..400 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (kind, detail) = (state >> 60, (state >> 40) as usize % 4);
            let name = ["handle", "lookup", "parse", "reply"][detail];
            match kind {
                0..4 => (machine.call(name), depth += 1),
                4..6 if depth > 0 => (machine.ret(), depth -= 1),
                6 if depth > detail => (machine.unwind(detail + 1), depth -= detail + 1),
                7 => (machine.tail_call(name), ()),
                8 => (machine.yield_for(20), ()),
                9 => (machine.overflow(20), ()),
                10 | 11 => (machine.migrate(60, detail == 0), ()),
                12 => (machine.untraced_syscall(50, true), ()),
                13 if detail < 2 => (machine.replace(name, detail == 0), ()),
                14 => (machine.interrupt("vectors").work(10).sync(40).iret(), ()),
                _ => (machine.work(20).sync(40), ()),
            };
        }
        let scratch = machine.work(10).save();
        fs::copy(scratch.path("a.out"), scratch.path("b.out")).unwrap();
        merged(&scratch);
    }
}

#[test]
fn each_command_prints_what_one_run_prints() {
    let (scratch, _) = demo_trace("perf");
    for command in [
        "calls -f is_prime -f partition --slowest 3 --limit 1 --time 10%-90%",
        "report --children --sort comm,sym --symbols is_prime,partitoin",
        "export --format flamegraph --weight time --max-stack 3",
    ] {
        assert_merges_to_whole(&scratch.path(""), command);
    }
}

#[test]
fn recordings_merge_by_their_code_in_either_order() {
    let scratches = [(3, 100), (4, 200)].map(|(calls, time)| {
        let mut machine = Machine::new(true, false);
        // The second runs most of them from a copy of its file.
        machine.run("lookup", time).replace("main", calls == 3);
        (1..calls).fold(&mut machine, |machine, _| machine.run("lookup", time)).work(10).save()
    });
    let [here, there] = &scratches;
    for name in ["a.out", "b.out"] {
        fs::copy(here.path("a.out"), there.path(name)).unwrap();
    }
    let merged = |command: &str| {
        for scratch in &scratches {
            assert_eq!(scratch.run(&format!("{command} --shard 1/1 -o own")).status, Some(0));
        }
        fs::copy(there.path("own"), here.path("other")).unwrap();
        let run = here.run("merge own other");
        assert_eq!(here.run("merge other own").out, run.out);
        run
    };
    let calls = merged("calls --json --slowest 5").json();
    let keys = ["image", "calls", "total_ns"];
    assert_eq!(row(&calls, "lookup", &keys), json!([["/bin/a.out", 7, 1100]]));
    let slowest = pick(&calls["slowest"], &["duration_ns"]);
    assert_eq!(slowest, json!([[200], [200], [200], [200], [100]]));
    // A call has one instruction for each step of time, and two to return.
    let line = format!("server;main;lookup {}", 1100 / STEP + 7 * 2);
    let folded = merged("export --format folded").out;
    assert!(folded.lines().any(|it| it == line), "{folded}");
}

#[test]
fn what_needs_the_whole_trace_is_refused_where_that_is_known() {
    let (scratch, _) = demo_trace("perf");
    scratch.run("calls --explain --shard 1/2 -o part").assert_fails(1, "calls --explain --time");
    assert!(!scratch.path("part").exists());
    for shard in [1, 2] {
        let run = scratch.run(&format!("calls -f partitoin --shard {shard}/2 -o {shard}"));
        assert_eq!(run.status, Some(0));
    }
    scratch.run("merge 1 2").assert_fails(1, "did you mean `partition`?");
}
