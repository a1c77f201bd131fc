//! Tracepoints added to constructed traces: their text, who took the CPU, and why a guest left.

use std::fs;
use std::io::Cursor;

use auxtrace_perf_data::{
    Attr, CpuMode, Event, FeatureId, Origin, PerfData, Preamble, Record, Sample, SampleId,
    SampleType, Switch, Task, TracingData, Writer,
};
use serde_json::{Value, json};

use super::machine::{Machine, STEP};
use super::{pick, timed};
use crate::support::Scratch;

/// The machine's thread.
const TID: i32 = 7;
const SWITCH: u64 = 0;
const WAKEUP: u64 = 1;
const EXIT: u64 = 2;
const NAMES: [&str; 3] = ["sched:sched_switch", "sched:sched_wakeup", "kvm:kvm_exit"];
const FIELDS: [&[&str]; 3] = [
    &["long prev_pid", "long prev_state", "long next_pid", "char next_comm[8]"],
    &["long pid"],
    &["long exit_reason"],
];
const PRINTS: [&str; 3] = [
    r#""%d to %s", REC->prev_pid, REC->next_comm"#,
    r#""pid=%d", REC->pid"#,
    r#""reason %s rip 0", __print_symbolic(REC->exit_reason, { 12, "HLT" }, { 30, "IO_INSTRUCTION" })"#,
];

enum Extra {
    /// A tracepoint, and its fields.
    Hit(u64, Vec<u64>),
    Record(Switch),
}

/// When, in which thread, and what.
type Extras = Vec<(u64, i32, Extra)>;

fn switch(time: u64, from: i32, state: u64, to: i32, name: [u8; 8]) -> (u64, i32, Extra) {
    (time, from, Extra::Hit(SWITCH, vec![from as u64, state, to as u64, u64::from_le_bytes(name)]))
}

fn formats(prints: [&str; 3]) -> Vec<u8> {
    let format = |id: usize| {
        let field = |(at, it)| format!("\tfield:{it};\toffset:{};\tsize:8;\tsigned:0;\n", 8 * at);
        let fields: Vec<_> = FIELDS[id].iter().enumerate().map(field).collect();
        let (name, fields) = (NAMES[id].split_once(':').unwrap().1, fields.concat());
        format!("name: {name}\nID: {id}\nformat:\n{fields}\nprint fmt: {}\n", prints[id])
    };
    let (texts, mut data) = ([0, 1, 2].map(format), TracingData::default());
    data.formats = texts.iter().map(|text| (&b"any"[..], text.as_bytes())).collect();
    data.encode()
}

/// The machine's recording, with more events and records.
fn save(machine: &mut Machine, extras: &Extras, formats: Vec<u8>) -> Scratch {
    let scratch = machine.save();
    let old = PerfData::parse(fs::read(scratch.path("perf.data")).unwrap().into()).unwrap();
    let mut events = old.events().to_vec();
    events[0].attr.sample_type = events[0].attr.sample_type | SampleType::IDENTIFIER;
    let main = events[0].attr;
    events.extend((0..).zip(NAMES).map(|(config, name)| {
        let sample_type = main.sample_type | SampleType::RAW;
        Event::new(name, Attr { pmu_type: 2, config, sample_type, ..main }, vec![config + 2])
    }));
    let mut features = old.features().clone();
    features.set(FeatureId::TRACING_DATA, formats);
    let mut writer = Writer::file(Cursor::new(vec![]), &Preamble::new(&events, &features)).unwrap();
    for raw in old.records() {
        let sample_id = SampleId { id: Some(1), ..raw.sample_id() };
        let origin = Origin { attr: &main, misc: raw.misc(), sample_id };
        writer.write_from(&origin, &raw.parse().unwrap()).unwrap();
    }
    for &(time, tid, ref extra) in extras {
        let event = if let Extra::Hit(config, _) = extra { *config as usize + 1 } else { 0 };
        let (tid, id) = (Some(tid), Some(event as u64 + 1));
        let sample_id =
            SampleId { pid: tid, tid, time: Some(time), id, cpu: Some(0), stream_id: None };
        let origin = Origin { attr: &events[event].attr, misc: CpuMode::KERNEL.into(), sample_id };
        match extra {
            Extra::Record(switch) => writer.write_from(&origin, &Record::Switch(*switch)),
            Extra::Hit(_, fields) => {
                let raw: Vec<_> = fields.iter().flat_map(|it| it.to_le_bytes()).collect();
                let mut sample = Sample::default();
                (sample.sample_id, sample.raw) = (sample_id, &raw);
                writer.write_from(&origin, &Record::Sample(sample))
            }
        }
        .unwrap();
    }
    scratch.write("perf.data", writer.finish().unwrap().into_inner());
    scratch
}

#[test]
fn hostile_text_stays_text_and_bad_formats_are_named() {
    let script = |formats| {
        let extras = vec![switch(1010, TID, 0, 8, *b"\x1b[2J\n\xff\0x")];
        save(timed().work(50), &extras, formats).run("script --itrace=e -F trace")
    };
    let with = |print: &str| script(formats([print, PRINTS[1], PRINTS[2]]));
    let name = r"\x1b[2J\x0a\xff";
    assert_eq!(with(PRINTS[0]).out, format!("7 to {name}\n"));
    assert_eq!(with(&format!("\"%d\", 0{}", " + 1".repeat(100_000))).out, "100000\n");
    let c = r#""%5d|%-4x|%#06lx|%.2s|%hhd", -3 * (2 + 1), 1 << 4 | 1, 255, "abc", (u8)0x1ff"#;
    assert_eq!(with(c).out, "   -9|11  |0x00ff|ab|-1\n");

    let listed = format!("prev_pid=7 prev_state=0 next_pid=8 next_comm={name}\n");
    assert_eq!(with("\"%d\", 1 / 0").out, listed);
    for (print, words) in [
        ("\"%d".to_owned(), "is cut short"),
        ("\"%d\", (1 +".to_owned(), "is cut short"),
        ("\"%d\", REC->nothing".to_owned(), "lacks the field `nothing`"),
        (format!("\"%d\", {}", "(".repeat(100_000)), "the limit of 128"),
        (format!("\"%d\", {}", "1 ? 1 : ".repeat(100_000)), "the limit of 128"),
    ] {
        let run = with(&print);
        run.assert_warns(words);
        assert_eq!(run.out, listed);
    }
    let whole = formats(PRINTS);
    let cut = script(whole[..whole.len() - 30].to_vec());
    cut.assert_warns("cut or corrupt, and has no format for kvm:kvm_exit");
    assert_eq!(cut.out, format!("7 to {name}\n"));
}

/// Three calls, and the time from which the last is off the CPU for 980 ns.
fn preempted() -> (Machine, u64) {
    let mut machine = timed();
    machine.run("handle", 50).run("handle", 50).call("handle").work(50);
    let gone = machine.now + STEP;
    machine.untraced_interrupt(1000, true).work(10).ret().work(10);
    (machine, gone)
}

#[test]
fn explain_says_who_took_the_cpu() {
    let takers = |extras: fn(u64) -> Extras| {
        let (mut machine, gone) = preempted();
        let scratch = save(&mut machine, &extras(gone), formats(PRINTS));
        assert!(scratch.run("calls --explain -f handle").out.contains("these had it"));
        let found = scratch.run("calls --json --explain -f handle").json();
        assert_eq!(found["explain"]["typical"]["cpu_taken_by"], json!([]));
        let keys = ["tid", "name", "preemptions", "duration_ns"];
        pick(&found["explain"]["slowest"]["cpu_taken_by"], &keys)
    };
    let all = takers(|gone| {
        vec![
            switch(gone, TID, 0x100, 8, *b"backup\0\0"),
            switch(gone + 700, 8, 1, 9, *b"cron\0\0\0\0"),
            switch(gone + 980, 9, 1, TID, *b"server\0\0"),
        ]
    });
    assert_eq!(all, json!([[8, "backup", 1, 700], [9, "cron", 0, 280]]));
    let own = takers(|gone| vec![switch(gone, TID, 1, 0, *b"swapper\0")]);
    assert_eq!(own, json!([[0, "[idle]", 0, null]]));
    let cpu_wide = takers(|gone| {
        let out = |tid| {
            let other = Some(Task { pid: tid, tid });
            Extra::Record(Switch { is_out: true, is_preempted: true, other })
        };
        vec![(gone, TID, out(8)), (gone + 980, 8, out(TID))]
    });
    assert_eq!(cpu_wide, json!([[8, "[unknown]", 1, 980]]));
}

#[test]
fn timelines_mark_tracepoints() {
    let (mut machine, gone) = preempted();
    let extras = vec![switch(gone, TID, 0, 8, *b"backup\0\0")];
    let scratch = save(&mut machine, &extras, formats(PRINTS));
    for format in ["perfetto", "firefox"] {
        scratch.run(&format!("export --format {format} -o {format}"));
        let text = String::from_utf8_lossy(&fs::read(scratch.path(format)).unwrap()).into_owned();
        assert!(text.contains("sched:sched_switch") && text.contains("7 to backup"), "{format}");
    }
}

/// A guest's exits. The host runs each one's handler, or else announces it.
fn exits(by_handler: bool) -> Scratch {
    let (mut machine, mut extras) = (Machine::new(true, true), Extras::new());
    // The reason, the length, and a time off the CPU that begins 100 ns in.
    for (reason, length, gone) in [(30, 400, 0), (12, 9000, 8000), (30, 2000, 1500), (12, 500, 0)] {
        let start = machine.work(200).now;
        let handler = if reason == 12 { "kvm_emulate_halt" } else { "handle_io" };
        machine.vm_exit_to(|it| it.run(if by_handler { handler } else { "parse" }, length));
        extras.extend((!by_handler).then(|| (start + 5, TID, Extra::Hit(EXIT, vec![reason]))));
        if gone > 0 {
            let out = Switch { is_out: true, is_preempted: reason == 30, other: None };
            extras.push((start + 100, TID, Extra::Record(out)));
            extras.push((start + 100 + gone, TID, Extra::Record(Switch::default())));
        }
        if gone > 0 && reason == 12 {
            extras.push((start + 100 + gone - 250, 8, Extra::Hit(WAKEUP, vec![TID as u64])));
        }
    }
    save(machine.work(200), &extras, formats(PRINTS))
}

/// A host and a guest to which a little of everything happens.
pub fn eventful() -> [Scratch; 2] {
    let (mut machine, gone) = preempted();
    machine.call("handle").ptwrite(5).frequency(20).syscall().work(10).iret().migrate(300, true);
    machine.call("parse").overflow(40).work(10).untraced_syscall(200, true).ret().sync(24);
    machine.interrupt("asm_exc_page_fault").work(20).iret().tail_call("reply").ret().work(10);
    let extras =
        vec![switch(gone, TID, 0, 8, *b"backup\0\0"), switch(gone + 980, 8, 1, TID, [0; 8])];
    [save(&mut machine, &extras, formats(PRINTS)), exits(false)]
}

#[test]
fn exits_are_grouped_by_reason_and_halts_do_not_top_the_list() {
    for (by_handler, source) in [(false, "kvm_exit"), (true, "handler")] {
        let scratch = exits(by_handler);
        let guest: Value = scratch.run("vm-time --json --tsc-offset 0").json()["guests"][0].take();
        let keys = ["reason", "exits", "handling_time", "preempted_time", "halted_time"];
        assert_eq!(
            pick(&guest["reasons"], &keys),
            json!([["IO_INSTRUCTION", 2, 900, 1500, 0], ["HLT", 2, 0, 250, 9250]]),
            "{source}"
        );
        assert_eq!([2, 3, 4].map(|at| guest[keys[at]].clone()), [900, 1750, 9250]);
        assert_eq!(
            pick(&guest["longest_exits"], &["latency", "reason_from"]),
            json!([[2000, source], [400, source], [9000, source], [500, source]])
        );
        let text = scratch.run("vm-time --tsc-offset 0").out;
        assert!(text.contains("IO_INSTRUCTION, 1.500 us preempted"), "{text}");
        assert!(text.ends_with("9.250 us       250 ns  HLT\n"), "{text}");
    }
}
