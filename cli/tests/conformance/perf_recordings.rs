//! Each shape of recording that Debian's two perfs write, in each command that reads.

use std::fs;
use std::path::Path;

use crate::run::{Printed, auxtrace, command, workspace};
use crate::tracepoints::{MOUNT, in_private};

const BUSY: &str = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done";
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

fn assert_reads(perf: &Path, shape: &str, (event, column): (&str, &str)) {
    let listing = format!("script --ns -F tid,time,{column}");
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    let is_pipe = shape.ends_with("-o -");
    let output = if is_pipe { ">perf.data" } else { "-o perf.data" };
    // perf reads a saved pipe only from a pipe.
    let input = if is_pipe { "-i - <perf.data" } else { "" };
    let script = format!(
        "{MOUNT}; \"$0\" record -q -N --no-bpf-event -e {event} {shape} {output} sh -c '{BUSY}'
         \"$0\" {listing} {input}"
    );
    let theirs =
        in_private(folder, &script).env("HOME", std::env::var_os("HOME").unwrap()).arg(perf).text();
    assert!(theirs.lines().count() > 5, "{shape}");
    for reader in READERS {
        auxtrace(folder, reader).text();
    }
    for input in ["perf.data", "archive"] {
        let ours = auxtrace(folder, &format!("{listing} {input}")).text();
        assert_eq!(sorted(&ours), sorted(&theirs), "{shape}, {input}");
    }
}

#[test]
#[ignore = "needs root, tracefs, perf, and Debian's backports"]
fn every_shape_lists_the_samples_that_perf_lists() {
    for perf in ["perf".into(), workspace().join("tools/newer-perf")] {
        for shape in ["", "-z", "-o -", "-z -o -", "--threads", "--threads -z"] {
            assert_reads(&perf, shape, ("cpu-clock:u", "ip"));
            assert_reads(&perf, shape, ("raw_syscalls:sys_enter", "trace"));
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
