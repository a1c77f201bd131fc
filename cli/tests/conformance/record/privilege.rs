//! What root's commands do with other users' files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::process::Command;

use super::Bench;
use crate::run::{Printed, auxtrace, command, workspace};

const STRANGER: u32 = 4242;
const WRITERS: [&str; 3] = [
    "record -e cpu-clock:u -o OUT true",
    "export --format folded -o OUT",
    "inject --itrace=i -o OUT",
];

fn writer(bench: &Bench, arguments: &str, output: &str) -> Command {
    let mut writer = auxtrace(bench.folder(), &arguments.replace("OUT", output));
    writer.env_remove("SUDO_UID");
    writer
}

fn bench_with_demo() -> Bench {
    let bench = Bench::new();
    for name in ["demo", "perf.data"] {
        fs::copy(workspace().join("testdata/demo").join(name), bench.path(name)).unwrap();
    }
    bench
}

fn give_away(bench: &Bench, name: &str) {
    lchown(bench.path(name), Some(STRANGER), None).unwrap();
}

#[track_caller]
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{command:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[ignore = "needs root and perf events"]
fn another_users_link_or_fifo_is_refused() {
    let bench = bench_with_demo();
    fs::write(bench.path("precious"), "precious").unwrap();
    for (link, target) in [("theirs", "precious"), ("ours", "theirs"), ("null", "/dev/null")] {
        symlink(target, bench.path(link)).unwrap();
    }
    command("mkfifo", bench.folder(), "fifo").text();
    for name in ["theirs", "null", "fifo"] {
        give_away(&bench, name);
    }
    for arguments in WRITERS {
        for output in ["theirs", "ours", "null", "fifo"] {
            let message = refusal(&mut writer(&bench, arguments, output));
            assert!(message.contains("another user's"), "{arguments}, {output}: {message}");
        }
    }
    writer(&bench, WRITERS[1], "null").env("SUDO_UID", STRANGER.to_string()).text();
    assert_eq!(fs::read(bench.path("precious")).unwrap(), b"precious");
}

#[test]
#[ignore = "needs root and perf events"]
fn another_users_file_lends_neither_its_mode_nor_its_inode() {
    let bench = bench_with_demo();
    let found =
        |name: &str| bench.path(name).metadata().map(|it| (it.uid(), it.mode() & 0o7777)).unwrap();
    for (index, arguments) in WRITERS.into_iter().enumerate() {
        let [planted, twin, fresh] = ["planted", "twin", "fresh"].map(|it| format!("{it}{index}"));
        fs::write(bench.path(&planted), "theirs").unwrap();
        give_away(&bench, &planted);
        fs::set_permissions(bench.path(&planted), Permissions::from_mode(0o4777)).unwrap();
        fs::hard_link(bench.path(&planted), bench.path(&twin)).unwrap();
        for output in [&planted, &fresh] {
            writer(&bench, arguments, output).text();
        }
        assert_eq!(found(&planted), found(&fresh), "{arguments}");
        assert_eq!(fs::read(bench.path(&twin)).unwrap(), b"theirs");
    }
}

#[test]
#[ignore = "needs perf events"]
fn an_export_follows_ones_own_link_and_a_failure_names_only_the_output() {
    let bench = bench_with_demo();
    fs::write(bench.path("target"), "").unwrap();
    fs::set_permissions(bench.path("target"), Permissions::from_mode(0o604)).unwrap();
    symlink("target", bench.path("link")).unwrap();
    writer(&bench, WRITERS[1], "link").text();
    let printed = writer(&bench, WRITERS[1], "/dev/stdout").text();
    assert!(printed.contains("main"));
    assert_eq!(fs::read_to_string(bench.path("target")).unwrap(), printed);
    assert_eq!(bench.path("target").metadata().unwrap().mode() & 0o777, 0o604);
    for arguments in WRITERS {
        let message = refusal(&mut writer(&bench, arguments, "absent/out"));
        assert!(message.contains("cannot write absent/out: No such file"), "{message}");
        assert!(!message.contains(".auxtrace-"), "{message}");
    }
}
