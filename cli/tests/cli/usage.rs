//! Wrong usage, and how the command ends.

use std::io;

use crate::recording::{burst, single};
use crate::support::{Scratch, auxtrace, demo};

#[test]
fn wrong_usage_gets_one_line_and_status_2() {
    let scratch = Scratch::new();
    for (arguments, words) in [
        ("stat", "'stats'"),
        ("stats --jsno", "'--jsno'"),
        ("stats -j 0", "--jobs"),
        ("stats --time 2,1", "stops before it starts"),
        ("stats --cpu 3-1", "0,2-3"),
        ("stats --raw code", "FILE[:FROM[-TO]]:BASE"),
        ("stats --cpu-model 6", "FAMILY/MODEL/STEPPING"),
        ("stats --cpuid-0x15.eax 2", "--cpuid-0x15.ebx"),
        ("script --dlfilter=x.so", "perf's option --dlfilter"),
        ("report --tui", "perf's option --tui"),
        ("report --no-inline", "perf's option --no-inline"),
    ] {
        scratch.run(arguments).assert_fails(2, words);
    }
}

#[test]
fn help_is_a_result_only_when_asked_for() {
    let (asked, unasked) = (Scratch::new().run("--help"), Scratch::new().run(""));
    assert_eq!((asked.status, &*asked.err), (Some(0), ""));
    assert_eq!((unasked.status, &*unasked.out), (Some(2), ""));
    assert!(asked.out.contains("Exit status") && unasked.err.contains("Usage"));
}

#[test]
fn a_selection_that_the_trace_cannot_answer_is_refused() {
    let scratch = single(1, 100, "/bin/short").save();
    scratch.write("pt", burst(1));
    scratch.run("stats --cpu 0").assert_fails(1, "per CPU");
    scratch.run("stats pt --time 10%").assert_fails(1, "give the times in seconds");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_blamed_on_the_output() {
    for arguments in ["script", "dump", "stats", "report --json", "calls", "export --format edges"]
    {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        let mut command = auxtrace();
        command.args(arguments.split(' ')).arg(demo("perf.data")).stdout(full);
        let output = command.env_remove("DEBUGINFOD_URLS").output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{arguments}");
        assert!(stderr.contains("cannot write the output: No space"), "{arguments}: {stderr}");
    }
}

#[test]
fn a_closed_pipe_ends_every_command_quietly() {
    for arguments in ["script", "dump", "stats", "stats --json", "report", "report --json"] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let mut command = auxtrace();
        command.args(arguments.split(' ')).arg(demo("perf.data")).stdout(writer);
        command.env_remove("DEBUGINFOD_URLS");
        let output = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &*stderr), (Some(0), ""), "{arguments}");
    }
}
