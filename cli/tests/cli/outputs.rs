//! No output replaces a file that the command reads.

use std::fs;

use crate::support::{demo, demo_trace};

#[test]
fn the_traced_program_is_not_replaced() {
    let (scratch, _) = demo_trace("perf");
    for command in [
        "export --format folded",
        "export --format edges",
        "export --format perfetto",
        "report",
        "inject --itrace=i100us",
        "stitch --elf demo",
        "vm-time --elf demo",
    ] {
        scratch.run(&format!("{command} -o demo")).assert_fails(1, "is an input");
        assert!(fs::read(scratch.path("demo")).unwrap() == fs::read(demo("demo")).unwrap());
    }
}

#[test]
fn nor_is_the_recording_in_a_folder() {
    let (scratch, _) = demo_trace("perf");
    let recording = fs::read(demo("perf.data")).unwrap();
    scratch.write("folder/data", &recording);
    scratch
        .run("export --format edges --elf demo -o folder/data folder")
        .assert_fails(1, "is an input");
    assert!(fs::read(scratch.path("folder/data")).unwrap() == recording);
}
