//! The steps of a small program, from both front ends and on both architectures.

#![cfg(target_os = "linux")]

mod observed;
mod rig;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use auxtrace_emulate::qemu::{Options, Run};

use crate::rig::{Outcome, TARGETS, TOOLS, Way, each_way, emulate, environment, succeed};

#[test]
#[ignore = "needs QEMU, cross compilers and mktrace"]
fn a_static_program_runs_the_instructions_that_mktrace_counts() {
    for (target, architecture) in TARGETS.iter().zip(["x86_64", "arm64"]) {
        let folder = tempfile::tempdir().unwrap();
        let mut mktrace = Command::new(format!("{TOOLS}/mktrace/mktrace"));
        mktrace.env_clear().envs(environment()).args(["--ips", "--arch", architecture, "-o"]);
        succeed(mktrace.arg(folder.path().join("t.data")).arg(&target.standalone).arg("plain"));
        let truth = fs::read_to_string(folder.path().join("t.ips")).unwrap();
        let truth: Vec<_> = truth.lines().map(|ip| u64::from_str_radix(ip, 16).unwrap()).collect();
        for way in [Way::Plugin, Way::ForcedLog] {
            let outcome = emulate(target, &target.standalone, "plain", way);
            let ours = outcome.seen.addresses.values().next().unwrap();
            assert_eq!(ours.iter().zip(&truth).position(|(a, b)| a != b), None);
            assert_eq!((ours.len(), outcome.status.code()), (truth.len(), Some(3)));
        }
    }
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn threads_are_kept_apart() {
    each_way("threads", |run| assert_eq!(run.calls("counted"), [0, 3000, 6000, 9000, 12000]));
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn signals_lose_no_call() {
    each_way("signals", |run| {
        assert_eq!(format!("{} {}", run.calls("counted")[0], run.calls("handler")[0]), run.output);
    });
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_crash_ends_at_the_faulting_instruction() {
    each_way("crash", |run| {
        assert_eq!(run.seen.left_at.last(), Some(&run.address_of("faulting")));
        assert_eq!((run.status.signal(), run.litter), (Some(libc::SIGSEGV), 0));
    });
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_call_to_a_null_pointer_shows_its_target() {
    let check = |run: &Outcome| {
        assert!(run.seen.left_at.contains(&0), "{:x?}", run.seen.left_at);
        assert_eq!((run.status.signal(), run.litter), (Some(libc::SIGSEGV), 0));
    };
    each_way("null", check);
    // Now and then the thread crashes before the log has its ID.
    for target in TARGETS.iter().cycle().take(20) {
        check(&emulate(target, &target.standalone, "null", Way::ForcedLog));
    }
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_handled_fault_does_not_finish_its_instruction() {
    each_way("recover", |run| {
        assert_eq!((run.calls("faulting"), run.calls("counted")), (vec![0], vec![1]));
        if run.way == Way::Plugin {
            assert_eq!(run.seen.left_at, [run.address_of("faulting")]);
        }
    });
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_kill_loses_nothing() {
    each_way("kill", |run| {
        assert_eq!((run.calls("counted"), run.status.signal()), (vec![5000], Some(libc::SIGKILL)));
    });
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn rewritten_code_is_defined_again() {
    each_way("rewrite", |run| {
        let returned = |code: &Vec<u8>| match code[..] {
            [0xb8, value, 0, 0, 0, 0xc3] => Some(value),
            [value, 0, 0x80, 0x52, 0xc0, 0x03, 0x5f, 0xd6] => Some(value >> 5),
            _ => None,
        };
        assert_eq!(
            run.seen.outside_files.iter().filter_map(returned).collect::<Vec<_>>(),
            [1, 2, 3]
        );
    });
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_library_opened_later_is_mapped() {
    each_way("dlopen", |run| {
        assert!(run.seen.files_run.iter().any(|path| path.ends_with("libm.so.6")));
        assert_eq!(run.seen.outside_files.len(), 0);
    });
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_child_is_followed_or_named() {
    each_way("fork", |run| {
        assert_eq!((run.seen.is_cut_at_fork, run.status.code()), (run.way != Way::Plugin, Some(3)));
        if run.way == Way::Plugin {
            assert_eq!(run.calls("counted"), [5, 7]);
            assert_eq!(run.seen.executed, [Path::new("/bin/true")]);
        }
    });
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn the_plugin_leaves_the_descriptors_to_the_program() {
    let run = emulate(&TARGETS[0], &TARGETS[0].dynamic, "descriptors", Way::Plugin);
    let native = Command::new(&TARGETS[0].dynamic).arg("descriptors").output().unwrap();
    assert_eq!((run.calls("counted"), run.output.as_bytes()), (vec![1], &native.stdout[..]));
}

fn refusal(options: &Options, program: &Path) -> String {
    Run::prepare(options, &[program.into()]).err().unwrap().to_string()
}

#[test]
#[ignore = "needs cross compilers"]
fn a_missing_loader_is_named() {
    let message = refusal(&Options::default(), &TARGETS[1].dynamic);
    assert!(
        message.contains("ld-linux-aarch64.so.1") && message.contains("--sysroot"),
        "{message}"
    );
}

#[test]
fn what_cannot_be_emulated_gets_its_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program");
    assert!(refusal(&Options::default(), &path).contains("no executable file"));
    let cases: [(&[u8], &str); 4] = [
        (b"#!/usr/bin/env python3\n", "`python3 "),
        (b"", "not an ELF program"),
        (b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\x3e\0", "not an ELF program"),
        (b"\x7fELF\x01\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\x28\0", "32-bit Arm"),
    ];
    for (content, cause) in cases {
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        let message = refusal(&Options::default(), &path);
        assert!(message.contains(cause), "{message}");
    }
    let mut options = Options::default();
    options.sysroot = Some(folder.path().join("root"));
    let message = refusal(&options, &std::env::current_exe().unwrap());
    assert!(message.contains("root: No such file"), "{message}");
    for qemu in [folder.path().join("qemu"), "/bin/true".into()] {
        (options.sysroot, options.qemu) = (None, Some(qemu));
        let message = refusal(&options, &std::env::current_exe().unwrap());
        assert!(message.contains("the package qemu-user"), "{message}");
    }
}
