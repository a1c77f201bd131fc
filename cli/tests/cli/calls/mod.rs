//! `auxtrace calls`, on traces in which every length is known by construction.

mod explain;
mod machine;
mod shards;
pub mod tracepoints;

use serde_json::{Value, json};

use self::machine::{HOSTILE, Machine, START, STEP};
use crate::support::pick;

fn timed() -> Machine {
    Machine::new(true, false)
}

#[test]
fn counts_and_maxima_are_exact_and_percentiles_near() {
    let mut machine = timed();
    for nth in 0..200 {
        machine.run("handle", (nth * 7 % 200 + 1) * STEP);
    }
    let calls = machine.save().run("calls --json").json();
    assert_eq!((&calls["unit"], &calls["resolution_ns"]), (&json!("ns"), &json!(STEP)));
    assert_eq!(
        pick(
            &calls["functions"],
            &["name", "calls", "cut", "max_ns", "total_ns", "max_instructions"]
        ),
        json!([["handle", 200, 0, 2000, 201_000, 202], ["main", 0, 1, null, null, null]])
    );
    for (key, exact) in [("p50_ns", 1000), ("p99_ns", 1980)] {
        assert!(
            calls["functions"][0][key].as_u64().unwrap().abs_diff(exact) <= exact / 100,
            "{key}"
        );
    }
}

#[test]
fn unwound_and_tail_calls_are_whole_and_those_with_a_gap_or_no_end_are_cut() {
    let mut machine = timed();
    machine.call("handle").work(20).tail_call("reply").work(30).ret();
    machine.call("parse").work(10).call("lookup").work(60).unwind(2);
    machine.call("handle").work(10).overflow(5000).run("reply", 10).ret();
    machine.call("rehash").work(10);
    let calls = machine.save().run("calls --json").json();
    let rows = pick(&calls["functions"], &["name", "calls", "cut", "max_ns"]);
    for row in [
        json!(["parse", 1, 0, 70]),
        json!(["lookup", 1, 0, 60]),
        json!(["reply", 2, 0, 30]),
        json!(["handle", 1, 1, 20]),
        json!(["rehash", 0, 1, null]),
    ] {
        assert!(rows.as_array().unwrap().contains(&row), "{row} in {rows}");
    }
}

#[test]
fn the_range_of_a_slow_call_shows_its_instructions() {
    let mut machine = timed();
    for time in [30, 90, 50] {
        machine.work(STEP).run("handle", time);
    }
    let scratch = machine.work(STEP).save();
    let calls = scratch.run("calls --json --function handle --slowest 2").json();
    assert_eq!(
        pick(&calls["slowest"], &["name", "tid", "start_ns", "duration_ns", "instructions"]),
        json!([["handle", 7, START + 50, 90, 11], ["handle", 7, START + 150, 50, 7]])
    );
    let range = calls["slowest"][0]["time"].as_str().unwrap();
    let listing = scratch.run(&format!("script --itrace=i1i -F ip,sym --tid 7 --time {range}")).out;
    assert_eq!(listing.matches("handle").count(), 11, "{listing}");
    assert!(scratch.run("calls --slowest 1").out.contains(range));

    let in_ticks = scratch.run("calls --json --slowest 1 --elf a.out pt").json();
    let range = in_ticks["slowest"][0]["time"].as_str().unwrap();
    let run = scratch.run(&format!("script --itrace=i1i -F ip,sym --time {range} --elf a.out pt"));
    assert_eq!(run.out.matches("handle").count(), 11, "{run:?}");
}

#[test]
fn equal_calls_come_in_order_of_time_at_any_thread_count() {
    let mut machine = timed();
    for _ in 0..120 {
        machine.call("handle").sync(40);
        (0..99).for_each(|_| _ = machine.run("parse", STEP));
        machine.call("parse").sync(40).work(STEP).ret().ret();
    }
    let scratch = machine.save();
    let run =
        |jobs| scratch.run(&format!("calls --json -f parse --slowest 5000 --explain -j {jobs}"));
    let calls = run(1).json();
    let starts: Value = (0..5000).map(|nth| json!([START + nth * STEP])).collect();
    assert!(pick(&calls["slowest"], &["start_ns"]) == starts);
    assert_eq!(calls["functions"][0]["calls"], 12_000);
    assert!(run(3).json() == calls);
}

#[test]
fn spans_run_between_functions_or_ptwrite_values() {
    let mut machine = timed();
    machine.run("reply", 10).ptwrite(2);
    for time in [40, 80, 20] {
        machine.ptwrite(1).run("parse", time).run("reply", 10).ptwrite(2).work(100);
    }
    // One start has no end before the next, and the next has a gap.
    machine.ptwrite(1).run("parse", 10).ptwrite(1).run("parse", 10).overflow(900);
    let scratch = machine.run("reply", 10).ptwrite(2).save();
    for (marks, expected) in [
        ("--from parse --to reply", json!([["parse to reply", 3, 2, 40, 80]])),
        ("--from 1 --to 0x2", json!([["PTWRITE 0x1 to PTWRITE 0x2", 3, 2, 50, 90]])),
        ("--from reply --to 1", json!([["reply to PTWRITE 0x1", 4, 1, 110, 110]])),
        ("--from parse --to parse", json!([["parse to parse", 4, 1, 130, 190]])),
    ] {
        let calls = scratch.run(&format!("calls --json {marks}")).json();
        let mut found = pick(&calls["functions"], &["name", "calls", "cut", "p50_ns", "max_ns"]);
        // From 128 up, a bucket holds two values.
        found[0][3] = (found[0][3].as_u64().unwrap() / 2 * 2).into();
        assert_eq!(found, expected, "{marks}");
    }
    scratch.run("calls --from 1 --to 3").assert_fails(1, "wrote 0x3");
    scratch.run("calls --from prase --to 2").assert_fails(1, "did you mean `parse`");
    scratch.run("calls --from parse").assert_fails(2, "--to");
    scratch.run("calls --from 1 --to 0x1ffffffffffffffff").assert_fails(2, "too large");
}

#[test]
fn the_table_marks_what_the_clock_cannot_resolve() {
    let mut machine = timed();
    for time in [0, 0, 0, 0, 20, 30, 2000] {
        machine.run("handle", time);
    }
    let scratch = machine.save();
    let expected = "\
The clock's resolution is 10 ns; <10 ns marks what is shorter.

Calls  Cut     p50       p99       Max     Total  Histogram     Image  Function
    7    0  <10 ns  2.000 us  2.000 us  2.050 us  █····▄·····▁  a.out  handle

handle
                Length  Calls
                 <8 ns      4  ████████████████████████████████████████
        16 ns to 31 ns      2  ████████████████████
  1.024 us to 2.047 us      1  ██████████
";
    assert_eq!(scratch.run("calls --function handle").out, expected);
    let calls = scratch.run("calls --json -f handle --slowest 4").json();
    assert_eq!(calls["functions"][0]["below_resolution"], json!(["p50"]));
    let marks = pick(&calls["slowest"], &["below_resolution"]);
    assert_eq!(marks, json!([[false], [false], [false], [true]]));
}

#[test]
fn neither_instructions_nor_ticks_pass_for_nanoseconds() {
    for (is_timed, unit, key, max) in
        [(false, "instructions", "max_instructions", 9), (true, "ticks", "max_ticks", 70)]
    {
        let scratch = Machine::new(is_timed, false).run("handle", 30).run("handle", 70).save();
        let calls = scratch.run("calls --json --slowest 1 --elf a.out pt").json();
        assert_eq!(calls["unit"], unit);
        let row = &pick(&calls["functions"], &["p50_ns", "p99_ns", "max_ns", key])[0];
        assert_eq!(*row, json!([null, null, null, max]));
        let slowest = pick(&calls["slowest"], &["start_ns", "duration_ns", "instructions"]);
        assert_eq!(slowest, json!([[null, null, 9]]));
        let text = scratch.run("calls --elf a.out pt").out;
        assert_eq!(text.contains("no time, so lengths are counts of instructions"), !is_timed);
    }
}

#[test]
fn names_stay_text_and_unknown_ones_get_suggestions() {
    let mut machine = timed();
    for time in [10, 10, 500] {
        machine.call("handle").run(HOSTILE, time).ret();
    }
    let scratch = machine.save();
    for options in ["", "--json", "-f handle", &format!("--from {HOSTILE} --to handle")] {
        let out = scratch.run(&format!("calls --slowest 3 --explain {options}")).out;
        assert!(out.contains("x1b[2J;<b") && !out.contains('\x1b'), "{out}");
    }
    scratch.run("calls -f handel").assert_fails(1, "did you mean `handle`?");
}

#[test]
fn exec_forgets_the_stack_even_if_the_code_stays_where_it_was() {
    for is_traced in [false, true] {
        let mut machine = timed();
        machine.call("handle").work(50).exec("parse", is_traced).run("lookup", 50).work(50);
        let folded = machine.save().run("export --format folded").out;
        assert!(folded.lines().any(|line| line.starts_with("server;parse;lookup ")), "{folded}");
    }
}
