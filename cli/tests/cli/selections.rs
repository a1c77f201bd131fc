//! Selections and filters that match nothing.

use crate::shards::check::assert_merges_to_whole;
use crate::support::demo_trace;

const NOTHING: &str = "the selection holds none of the trace";

#[test]
fn each_command_says_when_nothing_is_selected() {
    let (scratch, _) = demo_trace("perf");
    for command in [
        "stats",
        "report",
        "report -g",
        "calls",
        "script",
        "script --last 1",
        "export --format edges",
        "export --format folded",
        "export --format perfetto -o out",
        "inject --itrace=i100us -o out",
    ] {
        for selection in ["--pid 7", "--time 1,2", "--guest"] {
            let run = scratch.run(&format!("{command} {selection} --strict"));
            run.assert_warns(NOTHING);
            assert_eq!(run.status, Some(0), "{run:?}");
        }
        let run = scratch.run(&format!("{command} --pid 4242 --time 4993.0002,4993.000201"));
        assert_eq!((run.status, &*run.err), (Some(0), ""), "{command}");
    }
    scratch.run("dump --tid 7").assert_warns(NOTHING);
    scratch.run("stitch --tid 7").assert_warns(NOTHING);
    assert_eq!(scratch.run("stitch --tid 4242").err, "");
    assert_eq!(scratch.run("dump --records --tid 4242").err, "");
}

#[test]
fn an_empty_shard_is_no_empty_selection() {
    let (scratch, _) = demo_trace("perf");
    assert_eq!(scratch.run("stats --pid 7 --shard 1/2 -o part").err, "");
    for selection in ["--pid 7", "--time 4993.0002,4993.000201"] {
        assert_merges_to_whole(&scratch.path(""), &format!("stats {selection}"));
    }
}

#[test]
fn script_says_why_its_filters_left_no_line() {
    let (scratch, _) = demo_trace("perf");
    scratch.run("script -S is_prmie").assert_warns("did you mean `is_prime`");
    for filter in ["--dsos dem", "--comms dem", "-S 0x12", "-S main --dsos libc.so.6"] {
        scratch.run(&format!("script {filter}")).assert_warns("no line matches");
    }
    let run = scratch.run("script -S main --dsos demo --comms demo");
    assert!(run.out.contains("main") && run.err.is_empty(), "{run:?}");

    // Without their code, the guests' stays are lines of errors.
    let run = demo_trace("guests").0.run("script -S is_prmie");
    assert!(!run.out.is_empty());
    run.assert_warns("did you mean `is_prime`");
}
