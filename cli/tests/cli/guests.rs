//! `vm-time`, and showing and selecting guests.

use std::fs;

use serde_json::Value;

use crate::recording::{Recording, SHORT_BURST, burst};
use crate::support::{Scratch, demo, shell_with_auxtrace};

/// The demo as a host and two guests ran it, with the truth.
fn machines() -> (Scratch, Value) {
    let read = |name| fs::read(demo(name)).unwrap();
    let scratch = Scratch::with(&[("perf.data", &read("guests.data")), ("demo", &read("demo"))]);
    (scratch, serde_json::from_slice(&read("guests.truth.json")).unwrap())
}

#[test]
fn host_and_vcpus_share_out_the_instructions() {
    let (scratch, truth) = machines();
    let count =
        |options: &str| scratch.run(&format!("stats --json --guest-code {options}")).instructions();
    let [host, first, second] = ["--host", "--vcpu 0", "--vcpu 1"].map(count);
    assert!(host > 0 && first > 0 && second > 0);
    assert_eq!(host + first + second, truth["instructions"]);
    assert_eq!(count("--host --guest"), truth["instructions"]);
    assert_eq!(count("--guest"), first + second);
    assert_eq!(count("--host --vcpu 1"), host + second);
    let vmcs = truth["guests"][1]["vmcs"].as_str().unwrap();
    assert_eq!(count(&format!("--vmcs {vmcs}")), second);
    assert_eq!(count(&format!("--vmcs {vmcs}000")), second);
    assert_eq!(scratch.run("report --json --guest-code --vcpu 1").instructions(), second);
    assert_eq!(scratch.run("vm-time --json --vcpu 1").json()["guests"][0]["vmcs"], vmcs);
    scratch.run("stats --vcpu 2").assert_fails(1, "no vCPU 2");

    let packets = scratch.run("dump --packets --guest").out;
    let pips: Vec<_> = packets.lines().filter(|line| line.contains(" pip ")).collect();
    assert!(!pips.is_empty() && pips.iter().all(|line| line.ends_with("nr")));
}

#[test]
fn only_a_guests_lines_name_a_machine_and_a_vcpu() {
    let (scratch, _) = machines();
    let script = |options| {
        scratch
            .run(&format!("script --guest-code --itrace=cr -F machine_pid,vcpu,ip {options}"))
            .out
    };
    for (option, head) in [("--vcpu 0", "VM: 4242 VCPU:000 "), ("--vcpu 1", "VM: 4242 VCPU:001 ")] {
        let (all, selected) = (script(""), script(option));
        assert!(!selected.is_empty());
        assert!(all.lines().filter(|line| line.starts_with(head)).eq(selected.lines()), "{option}");
    }
    assert!(!script("--host").contains("VM:"));
}

#[test]
fn a_guest_of_unknown_offset_keeps_its_flow_and_has_its_times_marked() {
    let (pip_in_guest, vmcs) = ([0x02, 0x43, 1, 0, 0, 0, 0, 0], [0x02, 0xc8, 5, 0, 0, 0, 0]);
    let mut packets = burst(500);
    packets.splice(16..16, pip_in_guest.into_iter().chain(vmcs));
    let mut recording = Recording::per_thread();
    recording.exec(1, 7, "short").trace(7, 0, &packets);
    let scratch = recording.save();
    let run = scratch.run("script --guest-code --itrace=i1i -F time,ip");
    run.assert_warns("vCPU 0 (VMCS 0x5) cannot be learnt");
    assert_eq!(run.out.matches("?: ").count() as u64, SHORT_BURST, "{run:?}");
    let run = scratch.run("script --guest-code --itrace=i1i --ns -F time --tsc-offset 200:5");
    assert_eq!(run.out.matches("0.000000300: ").count() as u64, SHORT_BURST, "{run:?}");
}

#[test]
fn correcting_in_place_gives_the_copy_and_does_so_only_once() {
    let (scratch, truth) = machines();
    let read = |name| fs::read(scratch.path(name)).unwrap();
    let report = scratch.run("vm-time --json -o copy.data").json();
    for at in 0..2 {
        assert_eq!(report["guests"][at]["tsc_offset"], truth["guests"][at]["tsc_offset"]);
    }
    assert!(read("perf.data") != read("copy.data"));
    for options in ["", "", "--tsc-offset 0x1000"] {
        assert_eq!(scratch.run(&format!("vm-time --in-place {options}")).status, Some(0));
        assert!(read("perf.data") == read("copy.data"));
    }
}

#[test]
fn an_interrupted_correction_leaves_the_original_whole() {
    let (scratch, _) = machines();
    // The limit on a file's size ends it by a signal, part of the way through the copy.
    let mut shell = shell_with_auxtrace(r#"ulimit -c 0; ulimit -f 100; "$@" vm-time --in-place"#);
    shell.current_dir(scratch.path(""));
    assert!(!shell.output().unwrap().status.success());
    let original = fs::read(demo("guests.data")).unwrap();
    assert!(fs::read(scratch.path("perf.data")).unwrap() == original);

    scratch.write("perf.data", &original[..original.len() / 2]);
    let run = scratch.run("vm-time --in-place");
    assert!(run.status == Some(1) && run.err.contains("is not replaced"), "{run:?}");
}

#[test]
fn a_given_offset_is_checked_against_the_trace() {
    let (scratch, truth) = machines();
    let guest = &truth["guests"][0];
    let [offset, vmcs] = ["tsc_offset", "vmcs"].map(|key| guest[key].as_str().unwrap());
    let run = scratch.run(&format!("vm-time --tsc-offset {offset}:{vmcs}"));
    assert!(run.out.contains("as given") && run.err.is_empty(), "{run:?}");
    scratch.run("vm-time --tsc-offset 5:0x999").assert_warns("VMCS 0x999, which the trace lacks");
    for command in ["vm-time", "script --guest-code --itrace=e"] {
        let run = scratch.run(&format!("{command} --tsc-offset 5:{vmcs}"));
        run.assert_warns(&format!("(VMCS {vmcs}) is not what --tsc-offset says"));
    }
    scratch.run("vm-time --in-place --tsc-offset 5").assert_fails(1, "is not replaced");
    assert!(fs::read(scratch.path("perf.data")).unwrap() == fs::read(demo("guests.data")).unwrap());
}

#[test]
fn guests_that_are_not_selected_are_not_denied() {
    assert_eq!(machines().0.run("vm-time --host").out, "The selection holds no guest.\n");
}
