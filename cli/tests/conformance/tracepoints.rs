//! Tracepoints of this machine's kernel, recorded by perf and by us, and judged by `perf script`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::mktrace::fresh_folder;
use crate::run::{Printed, assert_same_text, auxtrace, command};

const AUXTRACE: &str = env!("CARGO_BIN_EXE_auxtrace");
const EVENTS: &str = "sched:sched_sw*,sched:sched_wak?ng,sched:sched_process_exec,irq:softirq_e*,\
    raw_syscalls:*,syscalls:sys_e*_openat,signal:signal_deliver,kmem:kmalloc,timer:hrtimer_start";
const WORK: &str = "sh -c 'sleep 0.02; ls / >/dev/null'";
pub const MOUNT: &str =
    "mountpoint -q /sys/kernel/tracing || mount -t tracefs nodev /sys/kernel/tracing";

/// Runs `script` with mounts of its own.
pub fn in_private(folder: &Path, script: &str) -> Command {
    let mut shell = command("unshare", folder, "-m sh -ec");
    shell.arg(script).env("HOME", folder);
    shell
}

fn record(folder: &Path, recorder: &str, options: &str) {
    in_private(folder, &format!("{MOUNT}; {recorder} record {options}")).text();
}

/// The lines of `file`, in which perf must agree.
pub fn agreed_lines(folder: &Path, file: &str, options: &str) -> String {
    let arguments = format!("script --ns {options}");
    let mut perf = command("sh", folder, "-c");
    // perf 6.1 reads a saved pipe only from a pipe.
    let is_pipe = fs::read(folder.join(file)).unwrap()[8] == 16;
    let input = if is_pipe { "-" } else { file };
    perf.arg(format!("cat {file} | perf {arguments} -f -i {input}"));
    let theirs = perf.env("HOME", folder).env("TRACEEVENT_PLUGIN_DIR", folder).text();
    assert_same_text(&auxtrace(folder, &format!("{arguments} {file}")).text(), &theirs, file);
    theirs
}

#[test]
#[ignore = "needs perf, root and tracefs"]
fn fields_equal_perfs_on_both_recordings() {
    for (name, recorder) in [("ours", AUXTRACE), ("perfs", "perf")] {
        let folder = fresh_folder(&format!("tracepoints-{name}"));
        record(&folder, recorder, &format!("-e '{EVENTS}' -o perf.data -- {WORK}"));
        let lines = agreed_lines(&folder, "perf.data", "");
        for part in ["prev_comm=sleep", "sys_enter: NR", "sys_enter_openat: dfd", "gfp_flags=GFP"] {
            assert!(lines.contains(part), "{name}: {part}");
        }
        agreed_lines(&folder, "perf.data", "-F tid,trace");
        assert!(!agreed_lines(&folder, "perf.data", "-F -trace").contains("prev_comm"));
    }
}

#[test]
#[ignore = "needs perf, root and tracefs"]
fn pipes_and_rotated_files_carry_the_formats() {
    let folder = fresh_folder("tracepoints-outputs");
    record(&folder, AUXTRACE, &format!("-e sched:sched_switch -o - -- {WORK} >pipe"));
    assert!(agreed_lines(&folder, "pipe", "").contains("prev_comm=sleep"));

    let work = "sh -c 'until [ $(ls part.* | wc -l) -ge 3 ]; do sleep 0.01; done'";
    record(
        &folder,
        AUXTRACE,
        &format!("-e sched:sched_switch --switch-output=1s -o part -- {work}"),
    );
    let names = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().file_name());
    let names = names.map(|name| name.into_string().unwrap());
    let mut parts: Vec<_> = names.filter(|name| name.starts_with("part.")).collect();
    parts.sort();
    for part in &parts[..2] {
        assert!(agreed_lines(&folder, part, "-F tid,time,trace").contains("prev_comm=sleep"));
    }
}

#[test]
#[ignore = "needs perf, root and tracefs"]
fn a_filter_applies_to_the_event_before_it() {
    let folder = fresh_folder("tracepoints-filter");
    let events = "-e sched:sched_process_exec --filter 'filename ~ \"*/ls\"' --filter 'pid > 0' \
                  -e sched:sched_process_exit";
    record(&folder, AUXTRACE, &format!("{events} -o perf.data -- {WORK}"));
    let lines = agreed_lines(&folder, "perf.data", "");
    assert_eq!(["process_exec", "process_exit"].map(|it| lines.matches(it).count()), [1, 3]);
}

#[test]
#[ignore = "needs root and tracefs"]
fn refusals_come_before_the_program_runs() {
    let folder = fresh_folder("tracepoints-refusals");
    let hide = "mount -t tmpfs none /sys/kernel";
    let closed = format!(
        "{hide}; mkdir -m 0 /sys/kernel/tracing; setpriv --bounding-set -all --inh-caps -all"
    );
    for (before, events, words) in [
        (format!("{hide};"), "sched:sched_switch", "tracefs, which is not mounted"),
        (closed, "sched:sched_switch", "no permission to read /sys/kernel/tracing"),
        (format!("{MOUNT};"), "sched:sched_swich", "are: sched_switch"),
        (format!("{MOUNT};"), "none:'*'", "no tracepoint `none:*`"),
        (format!("{MOUNT};"), "sched:sched_switch --filter 'nothing == 1'", "nothing == 1"),
    ] {
        let script = format!("{before} {AUXTRACE} record -e {events} -- touch ran");
        let output = in_private(&folder, &script).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && message.contains(words), "{events}: {message}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0, "{events}");
    }
}
