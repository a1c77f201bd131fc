//! Nothing is lost in silence.

use auxtrace_perf_data::{Aux, AuxFlags, Lost, Misc, Record, Shed};
use serde_json::json;

use crate::recording::{Recording, SHORT_BURST, burst, mapping, single};

#[test]
fn a_hole_between_reads_is_a_gap() {
    let mut recording = single(1, 100, "/bin/short");
    recording.trace(1, burst(0).len().next_multiple_of(8) + 4096, &burst(130));
    let stats = recording.save().run("stats --json").json();
    assert_eq!(stats["lost"]["aux_bytes"], 4096);
    assert_eq!(stats["gaps_by_cause"], json!({"lost_data": 1}));
    assert_eq!(stats["instructions"], 2 * SHORT_BURST);
}

#[test]
fn a_full_ring_is_a_gap_in_its_own_stream_even_at_the_end() {
    let size = burst(0).len() as u64;
    let full = Record::Aux(Aux { offset: 0, size, flags: AuxFlags::TRUNCATED });
    let mut recording = Recording::per_cpu();
    recording.exec(100, 1, "/bin/short").trace(1, 0, &burst(110));
    recording.cpu = Some(1);
    recording.trace(1, 0, &burst(120)).add(130, 1, &full);
    let scratch = recording.save();
    let stats = scratch.run("stats --json").json();
    assert_eq!(stats["lost"]["aux_truncations"], 1);
    assert_eq!(stats["instructions"], 2 * SHORT_BURST);
    assert_eq!(scratch.run("stats --json -C 0").json()["gaps"], 0);
    assert_eq!(scratch.run("stats --json -C 1").json()["gaps"], 1);
}

#[test]
fn time_switched_off_is_marked_but_is_no_loss() {
    let size = burst(0).len();
    let off = |at: usize| Aux { offset: at as u64, size: 0, flags: AuxFlags::SWITCHED_OFF };
    let mut recording = single(1, 100, "/bin/short");
    recording.trace(1, size, &burst(130));
    for at in [0, size, size, 2 * size] {
        recording.add(140, 1, &Record::Aux(off(at)));
    }
    let scratch = recording.save();
    let run = scratch.run("stats --json --strict");
    assert_eq!(run.instructions(), 2 * SHORT_BURST);
    assert_eq!(run.json()["gaps_by_cause"], json!({"switched_off": 1}));
    assert_eq!(scratch.run("script").out.matches("switched off").count(), 1);
}

#[test]
fn losses_outside_the_trace_are_counted_and_explained() {
    let partial = Record::Aux(Aux { offset: 0, size: 8, flags: AuxFlags::PARTIAL });
    let mut recording = single(1, 100, "/bin/short");
    for count in [3, 4] {
        recording.add(130, 1, &Record::Lost(Lost { id: 1, count }));
    }
    recording.add(130, 1, &Record::LostSamples(5)).add(130, 1, &partial);
    recording.add_with(Misc::LOST_SAMPLES_BPF, 130, 1, &Record::LostSamples(900));
    recording.add_with(Misc::PROC_MAP_PARSE_TIMEOUT, 0, 2, &Record::Mmap(mapping(2, "/bin/long")));
    let scratch = recording.save();
    let run = scratch.run("stats --json");
    for (key, count, words) in [
        ("kernel_records", 7, "lost records (7 in all)"),
        ("samples", 5, "lost samples (5 in all)"),
        ("aux_partials", 1, "unmarked gaps"),
        ("map_timeouts", 1, "--proc-map-timeout"),
    ] {
        assert_eq!(run.json()["lost"][key], count, "{key}");
        run.assert_warns(words);
    }
    assert_eq!(scratch.run("stats --strict").status, Some(3));
}

#[test]
fn a_damaged_first_psb_is_not_passed_over() {
    let mut damaged = burst(110);
    damaged[5] = 0x55;
    for (start, is_damaged) in [(damaged, true), (vec![0; 64], false)] {
        let mut recording = Recording::per_thread();
        recording.exec(100, 1, "/bin/short").trace(1, 0, &[&start[..], &burst(120)].concat());
        let run = recording.save().run("stats --strict");
        assert_eq!(run.status, Some(if is_damaged { 3 } else { 0 }), "{run:?}");
        let words = format!("first {} bytes cannot be decoded", start.len());
        assert_eq!(run.err.contains(&words), is_damaged, "{run:?}");
    }
}

#[test]
fn what_the_recorder_dropped_is_counted_once_and_apart_from_the_kernels_losses() {
    let hole = |offset: usize| {
        let flags = AuxFlags::TRUNCATED | AuxFlags::SHED;
        Record::Aux(Aux { offset: offset as u64, size: 0, flags })
    };
    let mut shed = Shed::default();
    (shed.other_records, shed.cut_stacks, shed.aux_bytes) = (3, 5, 4096 + 100);
    let (first, second) = (burst(0).len(), burst(130));
    let mut recording = single(1, 100, "/bin/short");
    recording.add(120, 1, &hole(first)).trace(1, first + 4096, &second);
    recording.add(140, 1, &hole(first + 4096 + second.len()));
    recording.add(140, 1, &Record::Lost(Lost { id: Shed::LOST_ID, count: 3 }));
    recording.add(140, 1, &Record::Shed(shed));
    let run = recording.save().run("stats --json");
    let lost = json!({
        "kernel_records": 0, "samples": 0, "other_records": 3, "cut_stacks": 5, "aux_bytes": 4196,
        "aux_truncations": 0, "aux_partials": 0, "map_timeouts": 0,
    });
    assert_eq!(run.json()["lost"], lost);
    assert_eq!(run.json()["gaps_by_cause"], json!({"lost_data": 2}));
    run.assert_warns("dropped records (3 in all)");
    run.assert_warns("--no-cut-samples");
}
