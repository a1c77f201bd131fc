//! The census against the emulator's own record of the demo.

use std::path::Path;

use auxtrace_decode::{OpenOptions, Trace};
use serde_json::Value;

#[test]
fn counts_are_true_on_both_architectures() {
    let demo = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/demo");
    for name in ["perf", "arm64"] {
        let truth = std::fs::read(demo.join(format!("{name}.truth.json"))).unwrap();
        let truth: Value = serde_json::from_slice(&truth).unwrap();
        let trace = Trace::open([demo.join(format!("{name}.data"))], &OpenOptions::default());
        let census = super::census(&trace.unwrap());

        let taken = ["conditions taken", "direct calls", "indirect calls", "returns", "jumps"];
        let taken: u64 = taken.iter().filter_map(|what| census.get(what)).sum();
        assert_eq!(truth["taken_branches"], taken, "{name}");
        assert_eq!(truth["instructions"], census["instructions"], "{name}");
        assert_eq!(truth["syscalls"], census["system calls"], "{name}");
        assert_eq!(census.get("errors and gaps"), None, "{name}");
    }
}
