//! Files that are no trace, or only part of one.

use std::fs;
use std::process::Command;

use auxtrace_perf_data::{AuxtraceInfo, AuxtraceKind, FeatureId, List, TracingData};

use crate::recording::{Recording, SHORT_BURST, burst, programs, single};
use crate::support::{Scratch, demo};

#[test]
fn what_is_no_trace_gets_one_line_from_every_command() {
    let elf_with_psb = [fs::read(demo("demo")).unwrap(), burst(1)].concat();
    let tar = [&[0; 257][..], b"ustar", &burst(1)].concat();
    let cases: [(&[u8], &str); 8] = [
        (b"", "the file is empty"),
        (b"Hello, world\n", "not a trace"),
        (&[0; 4096], "not a trace"),
        (&elf_with_psb, "an ELF file"),
        (&tar, "a tar file; unpack it"),
        (b"\x1f\x8b\x08\0\0\0\0\0", "a gzip file"),
        (b"{\"name\": \"package\"}", "not an LLDB trace bundle"),
        (b"PERFILE2\x68", "inside its perf.data header"),
    ];
    for (bytes, words) in cases {
        let scratch = Scratch::with(&[("input", bytes)]);
        for command in ["stats", "report", "script", "dump"] {
            scratch.run(&format!("{command} input")).assert_fails(1, words);
        }
        scratch.pipe("stats -", bytes.into()).assert_fails(1, "standard input: ");
    }
}

#[test]
fn a_path_that_leads_to_no_trace_is_named() {
    let scratch = Scratch::with(&[("folder/other", b"")]);
    scratch.run("stats").assert_fails(1, "no perf.data here; name a trace");
    scratch.run("stats gone").assert_fails(1, "gone: No such file");
    scratch.run("stats folder").assert_fails(1, "folder: not a trace");
    scratch.run("stats /dev/null").assert_fails(1, "not a regular file");
    scratch.run("stats new\nline\x1b[2J").assert_fails(1, r"new\x0aline\x1b[2J");
}

#[test]
fn a_fifo_that_the_user_did_not_name_is_not_read() {
    let scratch = single(1, 100, "/bin/data").save();
    assert!(Command::new("mkfifo").arg(scratch.path("data")).status().unwrap().success());
    scratch.run("stats .").assert_fails(1, "not a regular file");
    scratch.run("stats").assert_warns("not a regular file");
}

#[test]
fn a_recording_without_aux_data_says_so_and_gives_its_records() {
    for info in [None, Some(Recording::info())] {
        let mut recording = Recording::new(None, info);
        recording.exec(100, 1, "/bin/short");
        let scratch = recording.save();
        let run = scratch.run("stats --json --strict");
        run.assert_warns("no AUX data");
        assert_eq!(run.json()["records"]["MMAP"], 1);
        assert!(scratch.run("dump").out.contains("/bin/short"));
    }
}

#[test]
fn script_needs_no_aux_data_beside_tracepoints() {
    let scratch = Recording::with(None, None, |head| {
        head.features.set(FeatureId::TRACING_DATA, TracingData::default().encode());
    })
    .save();
    let run = scratch.run("script");
    assert_eq!((run.status, &*run.err), (Some(0), ""));
    scratch.run("report").assert_warns("no AUX data");
    Recording::new(None, None).save().run("script").assert_warns("no AUX data");
}

#[test]
#[cfg(target_os = "linux")]
fn a_trigger_without_a_trace_event_suggests_overwrite() {
    let run = Scratch::new().run("record -e cpu-clock:u --trigger main true");
    run.assert_fails(1, "or --overwrite to keep only samples");
}

#[test]
fn trace_from_other_hardware_is_not_taken_for_intel_pt() {
    let spe = AuxtraceInfo::Other { kind: AuxtraceKind::ARM_SPE, words: List::default() };
    for (info, words) in [(Some(spe), "ARM_SPE"), (None, "no AUXTRACE_INFO")] {
        let mut recording = Recording::new(None, info);
        recording.exec(100, 1, "/bin/short").trace(1, 0, &burst(110));
        let scratch = recording.save();
        let run = scratch.run("stats --json");
        run.assert_warns(words);
        assert_eq!(run.json()["instructions"], 0);
        assert_eq!(scratch.run("stats --strict").status, Some(3));
    }
}

#[test]
fn a_cut_file_decodes_as_far_as_it_goes() {
    let mut recording = Recording::per_thread();
    recording.exec(100, 1, "/bin/short").trace(1, 0, &[110, 120, 130].map(burst).concat());
    let bytes = recording.bytes();
    let third = bytes.windows(burst(130).len()).position(|window| window == burst(130)).unwrap();
    let scratch = programs();
    scratch.write("perf.data", &bytes[..third + 5]);
    let run = scratch.run("stats --json");
    run.assert_warns("cut short");
    assert_eq!(run.err.lines().count(), 1, "{run:?}");
    assert_eq!(run.json()["instructions"], 2 * SHORT_BURST);
    assert_eq!(scratch.run("stats --strict").status, Some(3));
}

#[test]
fn no_cut_goes_unnoticed_and_no_damage_crashes() {
    let (bytes, scratch) = (single(1, 100, "/bin/short").bytes(), programs());
    for at in (0..bytes.len()).step_by(7) {
        let cut = scratch.pipe("stats --strict -", bytes[..at].into());
        assert!(matches!(cut.status, Some(1 | 3)) && !cut.err.is_empty(), "cut at {at}: {cut:?}");
        let mut damaged = bytes.clone();
        damaged[at..].iter_mut().take(8).for_each(|byte| *byte = 0xff);
        let run = scratch.pipe("stats -", damaged);
        assert!(matches!(run.status, Some(0 | 1)), "damage at {at}: {run:?}");
    }
}

#[test]
fn a_corrupt_packet_costs_one_error_with_its_offset() {
    let scratch = programs();
    scratch.write("pt", [&burst(1)[..], b"\x02\xff\x02\xff", &burst(2)].concat());
    let run = scratch.run("stats --json pt --raw short:0x1000");
    run.assert_warns(&format!("1 decode error at offset {:#x}", burst(1).len()));
    assert_eq!(run.json()["instructions"], 2 * SHORT_BURST);
    assert_eq!(scratch.run("stats --strict pt --raw short:0x1000").status, Some(3));
}

#[test]
fn missing_code_is_named_once_with_the_option_that_supplies_it() {
    let mut recording = Recording::per_thread();
    recording.exec(100, 1, "/bin/gone\x1b").trace(1, 0, &[110, 120, 130].map(burst).concat());
    let scratch = recording.save();
    let run = scratch.run("stats");
    run.assert_warns("/bin/gone");
    run.assert_warns("--symfs");
    assert!(!run.err.contains('\x1b'));
}

#[test]
fn a_raw_trace_without_code_gets_one_line() {
    // Tracing starts twice in the PSB period.
    let (enable, taken, disable) = (b"\x31\x00\x10", b"\x06", b"\x01");
    let scratch = Scratch::with(&[("pt", &[&burst(1)[..], enable, taken, disable].concat())]);
    let run = scratch.run("stats --json pt");
    run.assert_warns("--elf");
    assert_eq!(run.err.lines().count(), 1, "{run:?}");
    assert_eq!(run.json()["gaps"], 0);
}

#[test]
fn code_that_the_user_names_must_be_there() {
    let scratch = single(1, 100, "/bin/short").save();
    scratch.run("stats --elf gone").assert_fails(1, "gone: cannot load the code");
    scratch.run("stats --elf short").assert_fails(1, "not an ELF file");
    scratch.run("stats --raw short:6:0x1000").assert_fails(1, "the file ends at 0x6");
    scratch.run("stats --symfs gone").assert_fails(1, "not a folder");
}
