//! How the program starts, and how a recording ends.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::{Duration, Instant};

use assert_cmd::assert::OutputAssertExt;

use super::{Bench, Running, count_in};
use crate::run::{Printed, command};

#[test]
#[ignore = "needs perf and perf events"]
fn the_programs_status_is_passed_on() {
    let bench = Bench::new();
    for (script, status) in [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)] {
        bench.record("sh -c").arg(script).assert().code(status);
    }
}

#[test]
#[ignore = "needs perf and perf events"]
fn the_program_starts_as_it_would_alone() {
    let bench = Bench::new();
    let unusual = "umask 027; ulimit -Sn 200; exec 7</dev/null nice -n 3 chrt -b 0 \
                   env --ignore-signal=PIPE,CHLD,HUP,INT --block-signal=USR1,TERM";
    let probes = [
        // The last 32 bits of each mask: the C library keeps higher signals for its threads.
        r"grep -oP 'Sig(Blk|Ign):\s.{8}\K.{8}|(Umask|Cpus_allowed):.*' /proc/self/status",
        // Niceness, real-time priority and policy.
        "cut -f 19,40,41 -d ' ' /proc/self/stat",
        "cat /proc/self/limits",
        "ls /proc/self/fd",
        "echo -Se -z3",
    ];
    let recorder = bench.record("");
    for script in
        ["exec", unusual].iter().flat_map(|it| probes.map(|to| format!("{it} \"$@\" {to}")))
    {
        let shell = || {
            let mut shell = command("sh", bench.folder(), "-c");
            shell.args([&script, "sh"]);
            shell
        };
        let under_record = shell().arg(recorder.get_program()).args(recorder.get_args()).text();
        assert_eq!(under_record, shell().text(), "{script}");
    }
}

#[test]
#[ignore = "needs perf and perf events"]
fn a_refusal_runs_nothing_and_leaves_the_earlier_recording() {
    let bench = Bench::new();
    fs::write(bench.path("perf.data"), "earlier").unwrap();
    fs::write(bench.path("perf.data.old"), "older").unwrap();
    fs::write(bench.path("orphan"), "#!/no/such/interpreter\n").unwrap();
    fs::set_permissions(bench.path("orphan"), fs::Permissions::from_mode(0o755)).unwrap();
    for (arguments, status, words) in [
        ("./absent", 1, "./absent"),
        ("./orphan", 1, "./orphan"),
        ("-p 2147483647 touch ran", 1, "2147483647"),
        ("-o absent/perf.data touch ran", 1, "absent/perf.data"),
        ("-o - --switch-output touch ran", 1, "--switch-output"),
        ("-m 3 touch ran", 2, "power of two"),
        ("--branch-any touch ran", 2, "perf's option --branch-any"),
    ] {
        let output = bench.record(arguments).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
        assert_eq!(output.status.code(), Some(status), "{arguments}");
        assert_eq!(fs::read(bench.path("perf.data")).unwrap(), b"earlier", "{arguments}");
        assert_eq!(fs::read(bench.path("perf.data.old")).unwrap(), b"older", "{arguments}");
        assert!(!bench.path("ran").exists() && bench.series() == ["perf.data.old"]);
    }
    bench.record("true").assert().success();
    assert_eq!(fs::read(bench.path("perf.data.old")).unwrap(), b"earlier");
    assert_eq!(bench.series(), ["perf.data.old"]);
}

#[test]
#[ignore = "needs perf and perf events"]
fn an_interrupt_finishes_the_file_and_ends_the_program() {
    let bench = Bench::new();
    for signal in ["INT", "TERM"] {
        let mut running = Running::start(&mut bench.record("./phases e100 p"));
        running.expect("paused");
        running.signal(signal);
        assert_eq!(running.status(), Some(128 + 15));
        assert!(count_in(&bench.samples("perf.data"), "early") >= 30, "{signal}");
    }
}

#[test]
#[ignore = "needs perf and perf events"]
fn a_running_process_is_recorded_until_it_exits() {
    let bench = Bench::new();
    let mut program = Running::start(&mut command(bench.path("phases"), bench.folder(), "p l100"));
    program.expect("paused");
    let mut recorder = Running::start(&mut bench.record(&format!("-p {}", program.child.id())));
    recorder.expect("Ctrl-C");
    program.resume();
    assert_eq!((program.status(), recorder.status()), (Some(0), Some(0)));
    assert!(count_in(&bench.samples("perf.data"), "late") >= 30);
}

#[test]
#[ignore = "needs perf and perf events"]
fn a_killed_recorder_leaves_its_samples_and_a_running_program() {
    let bench = Bench::new();
    let mut running = Running::start(&mut bench.record("./phases e100 p p"));
    running.expect("paused");
    let has_samples = || bench.stats("perf.data")["records"]["SAMPLE"].as_u64() >= Some(30);
    let deadline = Instant::now() + Duration::from_mins(1);
    while !has_samples() {
        assert!(Instant::now() < deadline, "the samples were never flushed");
        thread::yield_now();
    }
    running.child.kill().unwrap();
    running.resume();
    running.expect("paused");
    assert_eq!(running.status(), None);
    running.messages.read_to_end(&mut Vec::new()).unwrap();
    assert!(has_samples());
}
