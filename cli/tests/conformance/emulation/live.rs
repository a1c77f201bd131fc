//! `record --emulate -o - | script -`, while the program waits for the test.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{ARM, Stage, Target, X86};
use crate::run::{Printed, assert_same_text, command};

/// Only there so that a hang fails the test.
const PATIENCE: Duration = Duration::from_mins(2);
/// The calls of `work` for each byte of input, in the scene `serve`.
const CALLS: usize = 3000;
const LISTING: &str = "script --call-ret-trace --itrace=bi999i --show-task-events --strict";

/// Copies the recorder's output to the script's input, and gives it all in the end.
fn tee(recorder: &mut Child, script: &mut Child) -> JoinHandle<Vec<u8>> {
    let (mut from, mut to) = (recorder.stdout.take().unwrap(), script.stdin.take().unwrap());
    thread::spawn(move || {
        let (mut all, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
        while let len @ 1.. = from.read(&mut buffer).unwrap() {
            all.extend_from_slice(&buffer[..len]);
            to.write_all(&buffer[..len]).unwrap();
        }
        all
    })
}

fn is_printed_while_it_runs(target: Target) -> Stage {
    let stage = Stage::new("live", target, "", "");
    let piped = |mut command: std::process::Command| {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    };
    let mut recorder = piped(stage.record("-o - -- ./scenes serve"));
    let mut script = piped(stage.auxtrace(&format!("{LISTING} -")));
    let saved = tee(&mut recorder, &mut script);
    let (sender, lines) = mpsc::channel();
    let mut out = BufReader::new(script.stdout.take().unwrap()).lines();
    thread::spawn(move || out.try_for_each(|line| sender.send(line.unwrap() + "\n")));

    let mut text = String::new();
    for _ in 0..3 {
        recorder.stdin.as_mut().unwrap().write_all(b".").unwrap();
        let mut calls = 0;
        while calls < CALLS {
            let line = lines.recv_timeout(PATIENCE).unwrap();
            let has = |word| line.split_whitespace().any(|it| it == word);
            calls += usize::from(has("call") && has("work"));
            text += &line;
        }
    }
    assert!(recorder.wait().unwrap().success() && script.wait().unwrap().success());
    text.extend(lines);
    fs::write(stage.folder.join("saved"), saved.join().unwrap()).unwrap();
    assert_same_text(
        &text,
        &stage.auxtrace(&format!("{LISTING} saved")).text(),
        "the file's lines",
    );
    assert_eq!(stage.calls("work", "saved"), 3 * CALLS as u64);
    stage
}

#[test]
#[ignore = "needs qemu-user and perf"]
fn pt_is_printed_while_it_runs_and_perf_skips_the_marks() {
    let stage = is_printed_while_it_runs(X86);
    let arguments = "script --itrace=i1ie -F tid,ip";
    let mut perf = command("sh", &stage.folder, "-c");
    perf.arg(format!("cat saved | perf {arguments} -i -")).env("HOME", &stage.folder);
    let ours = stage.auxtrace(&format!("{arguments} saved")).text();
    assert_same_text(&ours, &perf.text(), arguments);
}

#[test]
#[ignore = "needs qemu-user and cross compilers"]
fn arm_is_printed_while_it_runs() {
    is_printed_while_it_runs(ARM);
}
