//! `auxtrace doctor`, and what `record` refuses before it starts anything.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;

use crate::support::{Scratch, demo_trace};

#[test]
fn doctor_agrees_with_the_kernel_and_record_with_doctor() {
    let scratch = Scratch::new();
    let (report, text) = (scratch.run("doctor --json").json(), scratch.run("doctor").out);
    assert_eq!(report["version"], 1);
    let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    assert_eq!(report["perf_event_paranoid"].to_string(), level.trim());
    let devices = Path::new("/sys/bus/event_source/devices");
    assert_eq!(report["pmus"].as_array().unwrap().len(), devices.read_dir().unwrap().count());
    let has_hardware = ["intel_pt", "cs_etm"].iter().any(|name| devices.join(name).exists());
    assert_eq!(report["tracer"].is_object(), has_hardware);

    let recorded = scratch.run("record -- true");
    match report["faults"].as_array().unwrap().last() {
        None => assert_eq!(recorded.status, Some(0), "{recorded:?}"),
        Some(fault) => {
            for words in [&fault["problem"], &fault["fix"]].map(|words| words.as_str().unwrap()) {
                assert!(text.contains(words), "{text}");
                assert!(recorded.err.contains(words), "{recorded:?}");
            }
        }
    }
}

#[test]
fn a_refusal_starts_nothing_and_leaves_earlier_recordings() {
    let earlier: [(&str, &[u8]); 2] = [("perf.data", b"last"), ("perf.data.old", b"before")];
    for (options, accepted) in [
        ("-e cpu-clock/nothing/u", "period, freq"),
        ("-e nothing", "task-clock"),
        ("-e cpu-clock:u -m 3M", "2M or 4M"),
        ("-e cpu-clock:u -C 60000", "choose among"),
        ("-e cpu-clock:u -p 2147483647", "ps -eL"),
    ] {
        let scratch = Scratch::with(&earlier);
        let run = scratch.run(&format!("record {options} -- touch started"));
        assert!(matches!(run.status, Some(1 | 2)) && run.err.contains(accepted), "{run:?}");
        assert!(!scratch.path("started").exists());
        for (name, bytes) in earlier {
            assert_eq!(fs::read(scratch.path(name)).unwrap(), bytes);
        }
    }
}

#[test]
fn without_hardware_the_self_test_fails_in_doctors_words() {
    let scratch = Scratch::with(&[("tmp/other", b"")]);
    let tmp = scratch.path("tmp");
    let run = |arguments| scratch.run_with(&[("TMPDIR", tmp.to_str().unwrap())], arguments);
    let (report, text) = (run("doctor --json").json(), run("doctor --self-test"));
    let Some(fault) = report["faults"].as_array().unwrap().last() else {
        return assert_eq!(text.status, Some(0), "{text:?}");
    };
    let json = run("doctor --self-test --json");
    let verdict: serde_json::Value = serde_json::from_str(&json.out).unwrap();
    assert_eq!((text.status, json.status), (Some(1), Some(1)));
    assert_eq!((&verdict["passed"], &verdict["doctor"]), (&false.into(), &report));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert_eq!(verdict["kernel"], kernel.trim());
    for words in [&fault["problem"], &fault["fix"]].map(|words| words.as_str().unwrap()) {
        assert!(text.out.contains(words), "{text:?}");
        assert!(verdict["error"].as_str().unwrap().contains(words), "{verdict}");
    }
    assert!(
        text.out.ends_with("The self-test FAILED.\n") && !text.err.contains("kept"),
        "{text:?}"
    );
    assert_eq!(tmp.read_dir().unwrap().count(), 1);
}

#[test]
fn the_self_test_fails_another_programs_trace_and_names_no_home() {
    let (scratch, _) = demo_trace("perf");
    let run = scratch.run("doctor --self-test -i perf.data");
    assert_eq!(run.status, Some(1), "{run:?}");
    assert!(run.out.contains("FAIL  steps in order"), "{run:?}");
    assert!(run.out.contains("ok    decode errors"), "{run:?}");

    // The demo's path stands for one in somebody's home.
    fs::remove_file(scratch.path("demo")).unwrap();
    let mut bytes = fs::read(scratch.path("perf.data")).unwrap();
    let (old, new) = (b"/tmp/auxtrace-demo/", b"/home/alice/is/out/");
    while let Some(at) = bytes.windows(old.len()).position(|window| window == old) {
        bytes[at..][..new.len()].copy_from_slice(new);
    }
    scratch.write("perf.data", bytes);
    let run = scratch.run("doctor --self-test -i perf.data");
    assert!(run.out.contains("FAIL  decode errors") && run.out.contains(".../demo"), "{run:?}");
    assert!(!run.out.contains("alice"), "{run:?}");
    scratch.run("doctor --emulate").assert_fails(2, "--self-test");
}
