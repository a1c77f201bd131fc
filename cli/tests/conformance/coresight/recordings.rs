//! Constructed recordings, for what no real one at hand has. The truth is the model's, and perf must
//! find it too: that shows the construction to be sound.

use std::fs::File;
use std::path::Path;

use auxtrace_cs_packets::frames::BARRIER;
use auxtrace_perf_data::AuxFlags;
use serde_json::{Value, json};

use super::model::{self, Step};
use super::recorder::{Recorder, Setup, THREADS, frames, legacy_id, nanoseconds};
use crate::perf;
use crate::run::{JOBS, Printed, assert_same_text, auxtrace, command, hex, workspace};

const ETM3_IDR: u32 = 0x410c_f250;
const PTM_IDR: u32 = 0x411c_f312;
const PLAIN: AuxFlags = AuxFlags(0);
const ADDRESSES: &str = "script --itrace=i1i -F ip";
const INSTRUCTIONS: &str = "script --itrace=i1i -F tid,ip";

pub fn newer_perf(folder: &Path, arguments: &str) -> String {
    let mut perf = command(workspace().join("tools/newer-perf"), folder, arguments);
    perf.env("PERF_CONFIG", "/dev/null").env("DEBUGINFOD_URLS", "").text()
}

/// Each thread's instructions must be in order; how threads interleave is the decoder's choice.
#[track_caller]
fn assert_lists(listing: &str, truth: &[Step], who: &str) {
    let parse = |line: &str| {
        let (tid, ip) = line.trim().split_once(' ').unwrap();
        (tid.parse::<i32>().unwrap(), hex(ip))
    };
    let mut listed: Vec<_> = listing.lines().map(parse).collect();
    let mut truth: Vec<_> = truth.iter().map(|step| (step.tid, step.ip)).collect();
    listed.sort_by_key(|(tid, _)| *tid);
    truth.sort_by_key(|(tid, _)| *tid);
    let same = listed.iter().zip(&truth).take_while(|(one, other)| one == other).count();
    assert_eq!(listed.get(same), truth.get(same), "{who}: instruction {same} of {}", truth.len());
}

#[track_caller]
fn assert_decodes(folder: &Path, truth: &[Step]) -> Value {
    assert!(truth.len() > 1000);
    for jobs in JOBS {
        assert_lists(&auxtrace(folder, &format!("{INSTRUCTIONS} -j {jobs}")).text(), truth, "ours");
    }
    let stats = auxtrace(folder, "stats --json").json();
    assert_eq!((&stats["instructions"], &stats["errors"]), (&json!(truth.len()), &json!(0)));
    stats
}

#[track_caller]
fn assert_both_decode(folder: &Path, truth: &[Step]) -> Value {
    assert_lists(&newer_perf(folder, INSTRUCTIONS), truth, "perf");
    auxtrace(folder, "stats --strict").text();
    assert_decodes(folder, truth)
}

fn warnings(folder: &Path) -> String {
    String::from_utf8(auxtrace(folder, "stats").output().unwrap().stderr).unwrap()
}

/// The first thread runs on `cpu`, alone in its sink.
fn burst(recorder: &mut Recorder, cpu: u32, branches: u32) -> Vec<u8> {
    frames(&[(legacy_id(cpu), recorder.machine.run(cpu, THREADS[0], branches))])
}

/// Three CPUs share a sink, and another of them empties it each time.
fn share_a_sink(recorder: &mut Recorder, id_of: fn(u32) -> u8) {
    for last_to_stop in [2, 0, 1, 0] {
        let run = |cpu| (id_of(cpu), recorder.machine.run(cpu, THREADS[cpu as usize], 700));
        let buffer = frames(&[0, 1, 2].map(run));
        recorder.deliver(last_to_stop, &buffer, PLAIN);
    }
}

fn cpus_and_ids(stats: &Value) -> Value {
    let streams = stats["streams"].as_array().unwrap().iter();
    streams.map(|stream| json!([stream["cpu"], stream["trace_id"]])).collect()
}

#[test]
#[ignore = "needs perf"]
fn cpus_share_a_sink_under_the_old_headers() {
    for version in [0, 1] {
        let mut recorder = Recorder::new("old-headers", Setup { version, ..Setup::default() });
        share_a_sink(&mut recorder, legacy_id);
        let (folder, truth) = recorder.finish();
        assert_lists(&perf::script(&folder, "--itrace=i1i -F tid,ip"), &truth.steps, "perf");
        let stats = assert_decodes(&folder, &truth.steps);
        assert_eq!(cpus_and_ids(&stats), json!([[0, 0x10], [1, 0x12], [2, 0x14]]));
    }
}

#[test]
#[ignore = "needs a newer perf"]
fn announced_ids_override_the_headers() {
    // Each is another CPU's legacy ID.
    let id_of = |cpu| legacy_id((cpu + 1) % 3);
    let mut recorder = Recorder::new("announced", Setup::default());
    (0..3).for_each(|cpu| recorder.announce(cpu, id_of(cpu), None));
    share_a_sink(&mut recorder, id_of);
    let (folder, truth) = recorder.finish();
    let stats = assert_both_decode(&folder, &truth.steps);
    assert_eq!(cpus_and_ids(&stats), json!([[0, 0x12], [1, 0x14], [2, 0x10]]));
}

#[test]
#[ignore = "needs a newer perf"]
fn an_id_holds_only_in_its_sink() {
    let mut recorder = Recorder::new("sinks", Setup::default());
    for (cpu, id, sink) in [(0, 1, 77), (1, 2, 77), (2, 1, 88)] {
        recorder.announce(cpu, id, Some(sink));
    }
    let traces = [0, 1, 2].map(|cpu| recorder.machine.run(cpu, THREADS[cpu as usize], 500));
    let [first, second, third] = traces;
    recorder.deliver(1, &frames(&[(1, first), (2, second)]), PLAIN);
    recorder.deliver(2, &frames(&[(1, third)]), PLAIN);
    let (folder, truth) = recorder.finish();
    let stats = assert_both_decode(&folder, &truth.steps);
    assert_eq!(cpus_and_ids(&stats), json!([[0, 1], [1, 2], [2, 1]]));
}

#[test]
#[ignore = "needs a newer perf"]
fn raw_fragments_restart_and_threads_come_from_the_vmid() {
    let trcconfigr = model::ID_AS_VMID | model::TIMESTAMPS;
    let mut recorder = Recorder::new("raw", Setup { trcconfigr, ..Setup::default() });
    (0..4).for_each(|cpu| recorder.announce(cpu, 1, Some(cpu)));
    for tid in THREADS {
        let trace = recorder.machine.run(3, tid, 401);
        recorder.deliver(3, &trace, AuxFlags::CORESIGHT_FORMAT_RAW);
    }
    let (folder, truth) = recorder.finish();
    assert_eq!(assert_both_decode(&folder, &truth.steps)["gaps"], 0);
}

#[test]
#[ignore = "needs a newer perf"]
fn the_return_stack_stands_in_for_addresses() {
    let trcconfigr = Setup::default().trcconfigr | model::RETURN_STACK;
    let mut recorder = Recorder::new("return-stack", Setup { trcconfigr, ..Setup::default() });
    share_a_sink(&mut recorder, legacy_id);
    let (folder, truth) = recorder.finish();
    assert!(truth.implied_returns > 1000);
    assert_both_decode(&folder, &truth.steps);
}

#[test]
#[ignore = "needs a newer perf"]
fn a_thread_stays_in_order_as_it_moves_between_cpus() {
    let setup = Setup { trcconfigr: 0, per_thread: true, ..Setup::default() };
    let mut recorder = Recorder::new("per-thread", setup);
    for cpu in [1, 0, 3, 1] {
        let buffer = burst(&mut recorder, cpu, 333);
        recorder.fill(cpu, &buffer, PLAIN);
    }
    recorder.read(0, 0);
    let (folder, truth) = recorder.finish();
    assert_eq!(assert_both_decode(&folder, &truth.steps)["streams"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs a newer perf"]
fn timestamps_are_on_the_kernels_clock() {
    let mut recorder = Recorder::new("time", Setup::default());
    for cpu in [0, 1, 0] {
        let buffer = burst(&mut recorder, cpu, 1000);
        recorder.deliver(cpu, &buffer, PLAIN);
    }
    let (folder, truth) = recorder.finish();
    assert_eq!(assert_both_decode(&folder, &truth.steps)["time_unit"], "ns");
    let arguments = "script --itrace=i1i --ns -F time";
    let times = |listing: String| -> Vec<u64> {
        listing.lines().map(|it| it.trim().replace(['.', ':'], "").parse().unwrap()).collect()
    };
    let expected: Vec<_> = truth.steps.iter().map(|step| nanoseconds(step.ticks)).collect();
    assert!(times(auxtrace(&folder, arguments).text()) == expected);
    // perf spreads instructions between the timestamps.
    let period = nanoseconds(model::TICKS_PER_STAMP) - nanoseconds(0);
    for (theirs, truth) in times(newer_perf(&folder, arguments)).into_iter().zip(expected) {
        assert!(theirs.abs_diff(truth) <= 2 * period, "perf has {theirs} for {truth}");
    }
}

#[test]
fn timestamps_of_another_counter_are_called_ticks() {
    let mut recorder = Recorder::new("ticks", Setup { timestamp_source: 3, ..Setup::default() });
    share_a_sink(&mut recorder, legacy_id);
    let (folder, truth) = recorder.finish();
    assert_eq!(assert_decodes(&folder, &truth.steps)["time_unit"], "ticks");
    assert!(warnings(&folder).contains("not known to be on the kernel's clock"));
}

#[test]
fn a_pipe_is_read_from_standard_input() {
    let mut recorder = Recorder::new("pipe", Setup { pipe: true, ..Setup::default() });
    share_a_sink(&mut recorder, legacy_id);
    let (folder, truth) = recorder.finish();
    let input = File::open(folder.join("perf.data")).unwrap();
    let listing = auxtrace(&folder, &format!("{INSTRUCTIONS} -")).stdin(input).text();
    assert_lists(&listing, &truth.steps, "ours");
}

fn seam_kinds(folder: &Path, arguments: &str) -> Vec<String> {
    let listed = auxtrace(folder, &format!("stitch --json {arguments}")).json();
    let seams = listed["seams"].as_array().unwrap().iter();
    seams.map(|seam| format!("{} {}", seam["kind"], seam["evidence"]).replace('"', "")).collect()
}

#[test]
#[ignore = "needs a newer perf"]
fn overlapping_snapshots_are_stitched() {
    const RING: usize = 4096;
    let mut recorder = Recorder::new("overlap", Setup { snapshot: true, ..Setup::default() });
    for _ in 0..6 {
        let run = |cpu| (legacy_id(cpu), recorder.machine.run(cpu, THREADS[cpu as usize], 350));
        let buffer = frames(&[0, 1].map(run));
        let head = recorder.fill(0, &buffer, PLAIN);
        recorder.read(0, head.saturating_sub(RING));
    }
    let (folder, truth) = recorder.finish();
    assert_eq!(assert_both_decode(&folder, &truth.steps)["gaps"], 0);
    assert_eq!(seam_kinds(&folder, "-o stitched.data"), ["overlap offsets"; 5]);
    assert!(seam_kinds(&folder, "stitched.data").is_empty());
    let arguments = format!("{INSTRUCTIONS} -i stitched.data");
    assert_lists(&auxtrace(&folder, &arguments).text(), &truth.steps, "ours, of the copy");
    assert_lists(&newer_perf(&folder, &arguments), &truth.steps, "perf, of the copy");
}

#[test]
fn snapshots_whose_offsets_wrap_are_stitched_by_their_bytes() {
    const RING: usize = 2048;
    let mut recorder = Recorder::new("wrapping", Setup { snapshot: true, ..Setup::default() });
    for _ in 0..6 {
        let buffer = burst(&mut recorder, 0, 500);
        let start = recorder.fill(0, &buffer, PLAIN).saturating_sub(RING);
        recorder.read_as(0, start, start % RING);
    }
    let (folder, truth) = recorder.finish();
    assert_eq!(assert_decodes(&folder, &truth.steps)["gaps"], 0);
    assert!(seam_kinds(&folder, "").contains(&"overlap bytes".into()));
}

#[test]
#[ignore = "needs a newer perf"]
fn a_snapshot_starts_at_its_first_sync_and_a_gap_parts_it_from_the_next() {
    let mut recorder = Recorder::new("apart", Setup { snapshot: true, ..Setup::default() });
    for _ in 0..2 {
        let buffer = burst(&mut recorder, 0, 3000);
        let head = recorder.fill(0, &buffer, PLAIN);
        recorder.read(0, head - 2048);
    }
    let (folder, truth) = recorder.finish();
    let theirs = newer_perf(&folder, ADDRESSES);
    assert!((1000..truth.steps.len() / 2).contains(&theirs.lines().count()));
    assert_same_text(&auxtrace(&folder, ADDRESSES).text(), &theirs, "perf");
    assert_eq!(seam_kinds(&folder, ""), ["gap offsets"]);
    let stats = auxtrace(&folder, "stats --json").json();
    assert_eq!(stats["gaps_by_cause"], json!({"between_snapshots": 1}));
}

#[test]
fn a_gap_parts_the_snapshots_of_two_rings_that_share_a_sink() {
    let mut recorder = Recorder::new("two-rings", Setup { snapshot: true, ..Setup::default() });
    for last_to_stop in [0, 1] {
        let buffer = burst(&mut recorder, 0, 3000);
        let head = recorder.fill(last_to_stop, &buffer, PLAIN);
        recorder.read(last_to_stop, head - 2048);
    }
    let stats = auxtrace(&recorder.finish().0, "stats --json").json();
    assert_eq!(cpus_and_ids(&stats), json!([[0, 0x10]]));
    assert_eq!(stats["gaps_by_cause"], json!({"between_snapshots": 1}));
}

#[test]
fn a_gap_lasts_from_the_last_timestamp_to_the_first_after_a_sync() {
    let mut recorder = Recorder::new("gap-time", Setup { snapshot: true, ..Setup::default() });
    let mut lengths = Vec::new();
    let mut last = None;
    for pause in [0, 70_000, 900_000] {
        recorder.machine.ticks += pause;
        // No snapshot has these bytes.
        let start = recorder.fill(0, &[0x21; 160], PLAIN);
        let first = recorder.machine.ticks + model::TICKS_PER_STAMP;
        let buffer = burst(&mut recorder, 0, 400);
        let before = last.replace(recorder.machine.ticks);
        lengths.extend(before.map(|before| nanoseconds(first) - nanoseconds(before)));
        recorder.fill(0, &buffer, PLAIN);
        recorder.read(0, start);
    }
    let listed = auxtrace(&recorder.finish().0, "stitch --json").json();
    let seams = listed["seams"].as_array().unwrap().iter();
    assert_eq!(seams.map(|seam| seam["gap_time"].clone()).collect::<Value>(), json!(lengths));
}

#[test]
#[ignore = "needs perf"]
fn etmv3_and_ptm_decode_in_a_recording() {
    const ROUNDS: usize = 600;
    // nop; b .-4
    let code = [0xe320_f000, 0xeaff_fffd].map(u32::to_le_bytes).concat();
    let start = 0x8000 + model::CODE_OFFSET as u32;
    let tid = THREADS[0];
    let round = [start, start + 4].map(|ip| Step { cpu: 0, tid, ip: ip.into(), ticks: 0 });
    // An ETMv3 has an atom for each instruction, and a PTM one for the branch.
    for (etmidr, sync, atoms) in [
        (ETM3_IDR, [&[1][..], &start.to_le_bytes()], 0x88),
        (PTM_IDR, [&start.to_le_bytes(), &[1][..]], 0x84),
    ] {
        let (armv7, per_thread) = (Some([0, etmidr]), true);
        let setup = Setup { version: 1, trcconfigr: 0, armv7, per_thread, ..Setup::default() };
        let mut recorder = Recorder::new("armv7", setup);
        recorder.map_code(0x8000, &code);
        let trace = [&[0, 0, 0, 0, 0, 0x80, 0x08], &sync.concat()[..], &[atoms; ROUNDS]].concat();
        recorder.deliver(0, &frames(&[(legacy_id(0), trace)]), PLAIN);
        let (folder, truth) = (recorder.finish().0, round.repeat(ROUNDS));
        assert_decodes(&folder, &truth);
        assert_lists(&perf::script(&folder, "--itrace=i1i -F tid,ip"), &truth, "perf");
    }
}

#[test]
fn each_kind_of_loss_is_one_gap() {
    let mut recorder = Recorder::new("losses", Setup::default());
    let mut deliver = |lead: &[u8], flags| {
        let buffer = [lead, &burst(&mut recorder, 0, 400)].concat();
        recorder.deliver(0, &buffer, flags);
    };
    deliver(&[], PLAIN);
    deliver(&[], AuxFlags::TRUNCATED);
    deliver(&[], AuxFlags::COLLISION);
    deliver(&[], PLAIN);
    deliver(&BARRIER, PLAIN);
    // The recorder misses one piece in the middle, and one at the end.
    for is_last in [false, true] {
        recorder.fill(0, &[0x21; 160], PLAIN);
        if !is_last {
            let buffer = burst(&mut recorder, 0, 400);
            recorder.deliver(0, &buffer, PLAIN);
        }
    }
    let (folder, truth) = recorder.finish();
    let stats = assert_decodes(&folder, &truth.steps);
    assert_eq!(stats["gaps_by_cause"], json!({"lost_data": 5}));
    assert_eq!(stats["lost"]["aux_bytes"], 320);
    assert_eq!(stats["lost"]["aux_truncations"], 2);
}

#[test]
fn trace_that_cannot_be_decoded_is_named_and_the_rest_decodes() {
    let mut recorder = Recorder::new("strays", Setup::default());
    let trace = [vec![0xf7; 100], recorder.machine.run(0, THREADS[0], 900)].concat();
    recorder.deliver(0, &frames(&[(legacy_id(0), trace), (0x33, vec![7; 50])]), PLAIN);
    let (folder, truth) = recorder.finish();
    assert_decodes(&folder, &truth.steps);
    let warnings = warnings(&folder);
    assert!(warnings.contains("trace ID 0x33, so its 50 bytes"), "{warnings}");
    assert!(warnings.contains("A-Sync should be, so 100 bytes"), "{warnings}");
    assert_eq!(auxtrace(&folder, "stats --strict").output().unwrap().status.code(), Some(3));
}

#[test]
fn what_cannot_be_followed_is_refused_by_name() {
    let setups = [
        (Setup { trcconfigr: 0b110, ..Setup::default() }, "loads and stores"),
        (Setup { trcconfigr: 7 << 8, ..Setup::default() }, "conditional instruction trace"),
        (Setup { trcconfigr: 3 << 16, ..Setup::default() }, "data trace"),
        (Setup { armv7: Some([0b1100, ETM3_IDR]), ..Setup::default() }, "data trace"),
        (Setup { version: 3, ..Setup::default() }, "version 3"),
    ];
    for (setup, name) in setups {
        let mut recorder = Recorder::new("refused", setup);
        recorder.deliver(0, &frames(&[(legacy_id(0), vec![0; 30])]), PLAIN);
        let output = auxtrace(&recorder.finish().0, "stats").output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && message.contains(name), "{name}: {message}");
    }
}
