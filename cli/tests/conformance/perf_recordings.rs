//! Each shape of recording that Debian's two perfs write, in each command that reads.

use std::fs;
use std::path::Path;

use crate::run::{Printed, auxtrace, command, workspace};

const BUSY: &str = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done";
const LISTING: &str = "script --ns -F tid,time,ip";
const READERS: [&str; 8] = [
    "stats",
    "report",
    "calls",
    "dump",
    "stitch",
    "vm-time",
    "export --format folded",
    "archive -o archive",
];

/// The two perfs pad thread ids to different widths.
fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().map(str::trim_start).collect();
    lines.sort_unstable();
    lines
}

fn assert_reads(perf: &Path, shape: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let is_pipe = shape.ends_with("-o -");
    let output = if is_pipe { ">perf.data" } else { "-o perf.data" };
    // perf reads a saved pipe only from a pipe.
    let input = if is_pipe { "-i - <perf.data" } else { "" };
    let script = format!(
        "\"$0\" record -q -N --no-bpf-event -e cpu-clock:u {shape} {output} sh -c '{BUSY}'
         \"$0\" {LISTING} {input}"
    );
    let theirs = command("sh", folder, "-ec").arg(script).arg(perf).text();
    assert!(theirs.lines().count() > 5, "{shape}");
    for reader in READERS {
        auxtrace(folder, reader).text();
    }
    for input in ["perf.data", "archive"] {
        let ours = auxtrace(folder, &format!("{LISTING} {input}")).text();
        assert_eq!(sorted(&ours), sorted(&theirs), "{shape}, {input}");
    }
}

#[test]
#[ignore = "needs perf, and Debian's backports"]
fn every_shape_lists_the_samples_that_perf_lists() {
    for perf in ["perf".into(), workspace().join("tools/newer-perf")] {
        for shape in ["", "-z", "-o -", "-z -o -", "--threads", "--threads -z"] {
            assert_reads(&perf, shape);
        }
    }
}

#[test]
#[ignore = "needs gzip, zstd, xz and bzip2"]
fn what_the_usual_tools_compress_opens() {
    let (demo, scratch) = (workspace().join("testdata/demo"), tempfile::tempdir().unwrap());
    let truth = crate::run::read_json(&demo.join("perf.truth.json"));
    let packed = scratch.path().join("packed");
    for tool in ["gzip", "zstd", "xz", "bzip2"] {
        let script = format!("head -c 9999 perf.data | {tool}; tail -c +10000 perf.data | {tool}");
        fs::write(&packed, command("sh", &demo, "-ec").arg(script).output().unwrap().stdout)
            .unwrap();
        let stats = auxtrace(&demo, "stats --json --strict --symfs .").arg(&packed).json();
        assert_eq!(stats["instructions"], truth["instructions"], "{tool}");
    }
}
