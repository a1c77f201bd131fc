//! Snapshots, history, rotation, pipes and interrupts, with the emulator as their source.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;

use super::{ARM, SEGMENTATION_FAULT, Stage, X86};
use crate::run::{Printed, command};

/// Enough for several pieces of trace in each version of the code.
const GENERATED: &str = "-- ./scenes generated 30000";
const CALLS: u64 = 180_000;

fn stages(test: &str) -> [Stage; 2] {
    [X86, ARM].map(|target| Stage::new(test, target, "", "-static"))
}

#[test]
#[ignore = "needs qemu-user and cross compilers"]
fn a_snapshot_holds_the_last_moments_before_a_crash() {
    for stage in stages("snapshot") {
        let status = stage.record("-S16K -- ./scenes crash 50000").output().unwrap().status;
        assert_eq!(status.code(), Some(SEGMENTATION_FAULT));
        let bytes = stage.stats("")["bytes"].as_u64().unwrap();
        assert!((12 << 10..=16 << 10).contains(&bytes), "{bytes} bytes");
        stage.assert_ends_before_the_store();
    }
}

#[test]
#[ignore = "needs qemu-user and cross compilers"]
fn generated_code_outlives_what_is_overwritten() {
    for stage in stages("history") {
        for option in ["--history 128K", "-Se64K"] {
            stage.record(&format!("{option} {GENERATED}")).text();
            assert_eq!(stage.auxtrace("stats --json").json()["errors"], 0, "{option}");
            assert!((1000..CALLS / 3).contains(&stage.calls("work", "")), "{option}");
        }
    }
}

#[test]
#[ignore = "needs qemu-user, cross compilers and perf"]
fn perf_decodes_all_of_an_arm_history() {
    let stage = Stage::new("arm-history", ARM, "", "-static");
    stage.record("--history 200K -- ./scenes crash 200000").output().unwrap();
    // What was overwritten is a gap, so the trace does not pass `--strict`.
    let stats = stage.auxtrace("stats --json").json();
    assert!((150 << 10..200 << 10).contains(&stats["bytes"].as_u64().unwrap()));
    assert_eq!(stats["errors"], 0);
    let arguments = "--itrace=b -F ip,addr";
    let ours = stage.auxtrace(&format!("script {arguments}")).text().lines().count();
    let theirs = crate::perf::script(&stage.folder, arguments).lines().count();
    // They differ in how they list the trace's start and end.
    assert!(ours > 50_000 && ours.abs_diff(theirs) <= 2, "{ours} and {theirs}");
}

#[test]
#[ignore = "needs qemu-user and cross compilers"]
fn rotated_files_decode_alone_and_lose_nothing_together() {
    for stage in stages("rotation") {
        stage.record(&format!("-z --switch-output=100K {GENERATED}")).text();
        let names = fs::read_dir(&stage.folder).unwrap().map(|it| it.unwrap().file_name());
        let names = names.map(|name| name.into_string().unwrap());
        let files: Vec<_> = names.filter(|name| name.starts_with("perf.data.")).collect();
        assert!(files.len() > 2, "{files:?}");
        for file in &files {
            assert_eq!(
                stage.auxtrace(&format!("stats --json {file}")).json()["errors"],
                0,
                "{file}"
            );
        }
        stage.stats(&files.join(" "));
        assert_eq!(stage.calls("work", &files.join(" ")), CALLS);
    }
}

#[test]
#[ignore = "needs qemu-user and cross compilers"]
fn a_pipe_behind_a_tiny_buffer_loses_nothing() {
    for stage in stages("pipe") {
        let file = File::create(stage.folder.join("piped")).unwrap();
        stage.record(&format!("-o - --user-buffer-size 4K {GENERATED}")).stdout(file).text();
        stage.stats("piped");
        assert_eq!(stage.calls("work", "piped"), CALLS);
    }
}

#[test]
#[ignore = "needs qemu-user"]
fn two_runs_with_the_same_flow_are_two_recordings() {
    let stage = Stage::new("twice", X86, "", "-static");
    let part_of_run = |name: &str| {
        stage.record(&format!("--qemu-seed 1 -o {name} -- ./scenes generated 10")).text();
        stage.auxtrace(&format!("stats -o {name}.part {name}")).text();
        stage.stats(name)["instructions"].as_u64().unwrap()
    };
    let both = part_of_run("a") + part_of_run("b");
    assert_eq!(stage.auxtrace("merge --json a.part b.part").json()["instructions"], both);
}

#[test]
#[ignore = "needs qemu-user"]
fn an_interrupted_run_leaves_all_that_it_did() {
    for front_end in ["", "--qemu-log"] {
        let stage = Stage::new("interrupt", X86, front_end, "-static");
        let mut recorder = stage.record("-- ./scenes wait").stdout(Stdio::piped()).spawn().unwrap();
        recorder.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        command("sh", &stage.folder, "-c").arg(format!("kill -INT {}", recorder.id())).text();
        recorder.wait().unwrap();
        stage.stats("");
        assert_eq!(stage.calls("work", ""), 100);
    }
}
