//! `doctor --self-test` on emulated recordings: sound, damaged, and of another flow.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use auxtrace_perf_data::PerfData;
use serde_json::Value;

use crate::mktrace::fresh_folder;
use crate::run::{Printed, command};

/// A folder that stands for a user's home, with a stripped copy of the binary.
static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = fresh_folder("self-test-of-alice");
    command("strip", &home, "-o auxtrace").arg(env!("CARGO_BIN_EXE_auxtrace")).text();
    home
});

static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| record("sound.data", 1));

fn stripped(arguments: &str) -> Command {
    let mut command = command(HOME.join("auxtrace"), &HOME, arguments);
    command.env("HOME", &*HOME);
    command
}

fn record(name: &str, seed: u64) -> Vec<u8> {
    stripped(&format!("record --emulate -o {name} -- ./auxtrace doctor --workload {seed}")).text();
    fs::read(HOME.join(name)).unwrap()
}

/// The names of the checks that fail, and the whole verdict.
fn failures(mut self_test: Command) -> (Vec<String>, Value) {
    let output = self_test.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    assert!(!text.contains("alice"), "{text}");
    let verdict: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(verdict["passed"], false);
    let failed = verdict["checks"].as_array().unwrap().iter().filter(|it| it["passed"] == false);
    (failed.map(|check| check["name"].as_str().unwrap().to_owned()).collect(), verdict)
}

fn judge(name: &str, recording: &[u8]) -> Command {
    fs::write(HOME.join(name), recording).unwrap();
    let mut self_test = stripped("doctor --self-test --json -i");
    self_test.arg(HOME.join(name));
    self_test
}

fn names_in(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
#[ignore = "needs QEMU and strip"]
fn a_stripped_binary_passes_and_leaves_nothing() {
    let scratch = fresh_folder("self-test-passes");
    let text = stripped("doctor --self-test --emulate").env("TMPDIR", &scratch).text();
    let last = "PASSED under emulation, which says nothing about trace hardware.\n";
    assert!(text.ends_with(last) && !text.contains("FAIL") && !text.contains("alice"), "{text}");
    assert!(text.contains(command("uname", &scratch, "-r").text().trim()), "{text}");
    assert_eq!(names_in(&scratch), [] as [PathBuf; 0]);

    let verdict = judge("kept.data", &SOUND).json();
    assert_eq!((&verdict["passed"], &verdict["emulated"]), (&true.into(), &true.into()));
}

#[test]
#[ignore = "needs QEMU and strip"]
fn another_flow_fails_although_it_decodes() {
    let (failed, _) = failures(judge("other.data", &record("seed-2.data", 2)));
    let expected = [
        "branches one way",
        "branches the other way",
        "recursive calls",
        "returns",
        "steps in order",
    ];
    assert_eq!(failed, expected);
}

#[test]
#[ignore = "needs QEMU and strip"]
fn a_cut_or_damaged_recording_fails() {
    let (failed, _) = failures(judge("cut.data", &SOUND[..SOUND.len() - SOUND.len() / 20]));
    assert!(failed.contains(&"recording".into()), "{failed:?}");

    let mut damaged = SOUND.clone();
    let data = PerfData::parse(SOUND.clone().into()).unwrap();
    let piece = data.records().max_by_key(|record| record.payload().len()).unwrap();
    damaged[piece.offset() as usize + piece.payload().len() / 2..][..64].fill(0x02);
    let (failed, verdict) = failures(judge("damaged.data", &damaged));
    assert!(failed.contains(&"decode errors".into()), "{failed:?}");
    assert!(verdict["remarks"].to_string().contains("offset"), "{verdict}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs QEMU and strip"]
fn a_clock_that_is_off_fails_although_the_flow_is_right() {
    use auxtrace_pt_packets::{Packet, Packets};

    let (mut late, data) = (SOUND.clone(), PerfData::parse(SOUND.clone().into()).unwrap());
    for record in data.records() {
        let start = record.offset() as usize + record.bytes().len();
        for (offset, packet) in Packets::starting_at(record.payload(), 0) {
            if let Ok(Packet::Tsc(tsc)) = packet {
                let new = Packet::Tsc(tsc + (1 << 40)).encode().unwrap();
                late[start + offset..][..new.len()].copy_from_slice(&new);
            }
        }
    }
    let (failed, _) = failures(judge("late.data", &late));
    assert_eq!(failed, ["steps between start and exit"]);
}

#[test]
#[ignore = "needs QEMU and strip"]
fn a_failed_run_keeps_its_recording() {
    // This emulator changes the seed, which is the last argument.
    let (folder, name) =
        (fresh_folder("self-test-keeps"), format!("qemu-{}", std::env::consts::ARCH));
    let script =
        format!("#!/bin/bash\nexec /usr/bin/{name} \"${{@/#--workload=1/--workload=3}}\"\n");
    fs::write(folder.join("script"), script).unwrap();
    command("install", &folder, &format!("script {name}")).text();
    fs::create_dir(folder.join("tmp")).unwrap();

    let mut self_test = stripped("doctor --self-test --emulate");
    let output = self_test.env("PATH", &folder).env("TMPDIR", folder.join("tmp")).output().unwrap();
    let (out, err) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(output.status.code(), Some(1), "{out}{err}");
    assert!(out.contains("FAIL  steps in order") && out.contains("self-test FAILED"), "{out}");
    let kept = names_in(&folder.join("tmp"))[0].join("perf.data");
    assert!(kept.is_file() && err.ends_with(&format!("kept as {}\n", kept.display())), "{err}");
}
