//! LLDB's trace bundles.

use std::fs;
use std::process::Command;

use auxtrace_perf_data::{PerfData, Record};
use serde_json::{Value, json};

use crate::recording::burst;
use crate::support::{Scratch, demo};

/// Where the demo's lowest segment and its code are linked.
const LOAD_ADDRESS: u64 = 0x40_0000;
const TEXT: u64 = 0x40_1000;

/// A folder with the demo as `copy` and its packets as `pt`; and how many instructions they hold.
pub fn demo_files() -> (Scratch, u64) {
    let data = PerfData::parse(fs::read(demo("perf.data")).unwrap().into()).unwrap();
    let pieces = data.records().filter_map(|record| match record.parse().unwrap() {
        Record::Auxtrace(piece) => Some(piece.data),
        _ => None,
    });
    let packets = pieces.collect::<Vec<_>>().concat();
    let truth: Value = serde_json::from_slice(&fs::read(demo("perf.truth.json")).unwrap()).unwrap();
    let files = [("pt", &packets[..]), ("copy", &fs::read(demo("demo")).unwrap())];
    (Scratch::with(&files), truth["instructions"].as_u64().unwrap())
}

fn per_thread(load_address: &Value) -> Value {
    json!({
        "type": "intel-pt",
        "cpuInfo": {"vendor": "GenuineIntel", "family": 6, "model": 158, "stepping": 10},
        "processes": [{
            "pid": 7,
            "threads": [{"tid": 8, "iptTrace": "pt"}, {"tid": 9}],
            "modules": [{"systemPath": "/gone/demo", "file": "copy", "loadAddress": load_address}],
        }],
    })
}

pub fn per_core() -> Value {
    let mut bundle = per_thread(&json!(LOAD_ADDRESS));
    bundle["processes"][0]["threads"] = json!([]);
    bundle["cpus"] = json!([{"id": 5, "iptTrace": "pt", "contextSwitchTrace": "switches"}]);
    bundle["tscPerfZeroConversion"] = json!({"timeMult": 1, "timeShift": 0, "timeZero": "0"});
    bundle
}

/// A `SWITCH_CPU_WIDE` record: thread 8 of process 7 takes over from the idle thread at time 1.
pub fn switch_in() -> Vec<u8> {
    [15, 32 << 16, 0, 0, 7, 8, 1, 0].map(u32::to_le_bytes).concat()
}

#[test]
fn a_bundle_is_read_however_its_json_was_saved() {
    let (scratch, instructions) = demo_files();
    let text = |address: Value| format!("{:#}\n", per_thread(&address));
    let plain = text(json!(LOAD_ADDRESS));
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for json in [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into_bytes(),
        text(json!(LOAD_ADDRESS.to_string())).into_bytes(),
        text(json!(format!("{LOAD_ADDRESS:#x}"))).into_bytes(),
        utf16,
    ] {
        scratch.write("trace.json", json);
        assert_eq!(scratch.run("stats --json trace.json --tid 8").instructions(), instructions);
    }
}

#[test]
fn the_processor_is_taken_unless_its_vendor_is_unknown() {
    let scratch = Scratch::with(&[("pt", &burst(1))]);
    let mut bundle = per_thread(&json!(LOAD_ADDRESS));
    let known = Some("6/158/10");
    for (vendor, model) in [("GenuineIntel", known), ("intel", known), ("unknown", None)] {
        bundle["cpuInfo"]["vendor"] = json!(vendor);
        scratch.write("trace.json", bundle.to_string());
        assert_eq!(scratch.run("stats --json .").json()["cpu_model"].as_str(), model);
    }
}

#[test]
fn a_cores_threads_come_from_its_switch_records() {
    let (scratch, instructions) = demo_files();
    scratch.write("trace.json", per_core().to_string());
    scratch.write("switches", switch_in());
    assert_eq!(scratch.run("stats --json . --cpu 5 --tid 8").instructions(), instructions);
}

#[test]
fn a_kernel_is_loaded_by_its_text() {
    let (scratch, instructions) = demo_files();
    let mut bundle = per_core();
    bundle["processes"] = Value::Null;
    bundle["kernel"] = json!({"file": "copy", "loadAddress": TEXT});
    scratch.write("trace.json", bundle.to_string());
    scratch.write("switches", []);
    assert_eq!(scratch.run("stats --json .").instructions(), instructions);
}

#[test]
fn a_module_that_is_missing_or_rebuilt_is_named() {
    let (scratch, _) = demo_files();
    let mut bundle = per_thread(&json!(LOAD_ADDRESS));
    bundle["processes"][0]["modules"][0]["uuid"] = json!("01234567-89AB-CDEF");
    scratch.write("trace.json", bundle.to_string());
    scratch.run("stats .").assert_warns("build ID 0123456789abcdef was recorded");
    fs::remove_file(scratch.path("copy")).unwrap();
    scratch.run("stats .").assert_warns("no code for /gone/demo");
}

#[test]
fn a_faulty_bundle_says_what_is_wrong() {
    let scratch = Scratch::with(&[("pt", &burst(1)), ("switches", &switch_in())]);
    assert!(Command::new("mkfifo").arg(scratch.path("fifo")).status().unwrap().success());
    for (pointer, value, words) in [
        ("/type", json!("arm-etm"), "\"arm-etm\""),
        ("/cpus/0/id", json!("five"), "\"five\""),
        ("/cpus/0/iptTrace", json!("gone"), "gone: No such file"),
        ("/cpus/0/iptTrace", json!("fifo"), "fifo: not a regular file"),
        ("/cpus", json!([]), "iptTrace"),
        ("/tscPerfZeroConversion", Value::Null, "tscPerfZeroConversion"),
    ] {
        let mut bundle = per_core();
        *bundle.pointer_mut(pointer).unwrap() = value;
        scratch.write("trace.json", bundle.to_string());
        scratch.run("stats .").assert_fails(1, words);
    }
    scratch.write("trace.json", format!("// A comment\n{}", per_core()));
    scratch.run("stats .").assert_fails(1, "at line 1 column 1");
}
