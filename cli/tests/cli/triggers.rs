//! What `record` says of a trigger that cannot be set, and how a trigger's mark is shown.

use std::fs;
use std::process::Command;

use auxtrace_perf_data::{Record, TriggerMark};
use serde_json::json;

use crate::recording::{Recording, burst};
use crate::support::{Scratch, demo, pick};

#[cfg(target_os = "linux")]
#[test]
fn a_function_that_cannot_be_probed_is_refused_with_the_candidates() {
    let scratch = Scratch::new();
    scratch.write("other.c", "__attribute__((used)) static void rare(void) {}");
    let mut cc = Command::new("cc");
    cc.args(["-O2", "-g", "-pthread", "-o"]).arg(scratch.path("server"));
    assert!(
        cc.arg(demo("../triggers/server.c"))
            .arg(scratch.path("other.c"))
            .status()
            .unwrap()
            .success()
    );
    for (options, status, words) in [
        ("--trigger handl", 1, "such as: handle"),
        (
            "--trigger tally",
            1,
            "is inlined everywhere, so nothing calls it; fix: mark it noinline, or choose its caller: `handle`",
        ),
        ("--trigger rare", 1, ", `rare#2`"),
        ("--trigger rare#3", 1, "one of `rare#1`"),
        ("--trigger rare@other.c", 1, "not a readable ELF file"),
        ("--trigger-slower handle", 2, "FUNCTION:DURATION"),
        ("--trigger-slower shop::price", 2, "FUNCTION:DURATION"),
        ("--trigger-count 3", 2, "--trigger"),
    ] {
        let run = scratch.run(&format!("record -e cpu-clock:u --overwrite {options} ./server"));
        run.assert_fails(status, words);
        assert!(!scratch.path("pid").exists() && !scratch.path("perf.data").exists());
    }
    let emulated = scratch.run("record --emulate --trigger handle ./server");
    emulated.assert_fails(1, "--trigger or --trigger-slower cannot be used with --emulate");
}

#[test]
fn marks_show_in_calls_script_and_timelines() {
    let name = b"shop::price\x1b";
    let [reached, mut slow] = [150, 250].map(|time| TriggerMark::new(name, time, 1, 1, 0));
    (slow.duration, slow.reach) = (Some(90), Some(80));
    let mut recording = Recording::per_thread();
    recording.exec(100, 1, "/bin/short").trace(1, 0, &[110, 210, 310].map(burst).concat());
    recording.add(0, 1, &Record::Trigger(reached)).add(0, 1, &Record::Trigger(slow));
    let scratch = recording.save();

    let marks = |options: &str| {
        let calls = scratch.run(&format!("calls --json {options}")).json();
        pick(&calls["triggers"], &["time_ns", "duration_ns", "reaches_back"])
    };
    assert_eq!(marks(""), json!([[150, null, null], [250, 90, false]]));
    assert_eq!(marks("--time 0.000000200,"), json!([[250, 90, false]]));
    let shortfall = "returned after 90 ns; the snapshot may lack the start of the call";
    assert!(scratch.run("calls").out.contains(shortfall));

    let script = scratch.run("script --ns --itrace=b -F tid,time").out;
    let times: Vec<_> = script.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
    assert!(times.is_sorted() && times.len() > 2, "{script}");
    assert!(script.contains("0.000000150: trigger: shop::price\\x1b was reached"), "{script}");
    assert!(script.contains(shortfall));

    assert_eq!(scratch.run("export --format perfetto -o timeline").status, Some(0));
    let timeline = fs::read(scratch.path("timeline")).unwrap();
    assert!(String::from_utf8_lossy(&timeline).contains(shortfall));
}
