//! Sound inputs of every kind, of a few kilobytes each.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};

use auxtrace_perf_data::{
    Aux, Auxtrace, AuxtraceInfo, Origin, PerfData, Preamble, Record, RecordType, SavedCode,
    SeriesPart, Shed, TriggerMark, Writer,
};
use auxtrace_pt_packets::{PSB, find_psb};
use fastrand::Rng;
use serde_json::json;

use super::harm::Harm;
use super::{MERGERS, READERS};
use crate::compressed::gzip;
use crate::folders::as_folder;
use crate::recording::{BASE, LONG, Recording, burst, programs};
use crate::support::{Scratch, demo};
use crate::{archives, arm, arm_snapshots, bundles, guest_code, jit, kernel_code, live};

/// By their paths within a folder.
pub type Files = BTreeMap<String, Vec<u8>>;

const RECORDING: &[&str] = &["perf.data"];
/// The length of a partial result's header, which ends with the length and checksum of the rest.
const PART_HEADER: usize = 24;

/// What is made right again after the damage, which then reaches what lies behind that check.
#[derive(Clone, Copy)]
enum Seal {
    None,
    PartChecksum,
    /// The zstd frame of an archive's first member.
    Manifest,
}

pub struct Sample {
    pub name: &'static str,
    pub files: Files,
    /// The arguments that name it.
    pub input: &'static str,
    /// One of these files is damaged.
    victims: &'static [&'static str],
    function: &'static str,
    seal: Seal,
}

impl Sample {
    fn new(
        name: &'static str,
        folder: &Scratch,
        input: &'static str,
        victims: &'static [&str],
    ) -> Self {
        Self {
            name,
            files: files_of(folder),
            input,
            victims,
            function: "partition",
            seal: Seal::None,
        }
    }

    fn running(self, function: &'static str) -> Self {
        Self { function, ..self }
    }

    fn sealed(self, seal: Seal) -> Self {
        Self { seal, ..self }
    }

    pub fn is_parts(&self) -> bool {
        self.input.rsplit('.').next() == Some("part")
    }

    pub fn commands(&self) -> Vec<String> {
        let (commands, jobs) =
            if self.is_parts() { (&MERGERS[..], "") } else { (&READERS[..], "-j2") };
        let whole =
            |it: &&str| format!("{} {jobs} {}", it.replace("{}", self.function), self.input);
        commands.iter().map(whole).collect()
    }

    pub fn harmed(&self, harm: Harm, rng: &mut Rng) -> Files {
        let mut files = self.files.clone();
        let bytes = files.get_mut(*rng.choice(self.victims).unwrap()).unwrap();
        match self.seal {
            Seal::None => harm.apply(bytes, rng),
            Seal::PartChecksum => {
                let mut contents = bytes.split_off(PART_HEADER);
                harm.apply(&mut contents, rng);
                *bytes = sealed_part(&[&bytes[..], &contents].concat());
            }
            Seal::Manifest => *bytes = archives::rewritten(bytes, |text| harm.apply(text, rng)),
        }
        files
    }
}

/// A partial result with the length and the checksum of what it now holds.
pub fn sealed_part(part: &[u8]) -> Vec<u8> {
    let (start, contents) = (&part[..PART_HEADER - 12], &part[PART_HEADER..]);
    let (len, checksum) = (contents.len() as u64, crc32fast::hash(contents));
    [start, &len.to_le_bytes(), &checksum.to_le_bytes(), contents].concat()
}

pub fn files_of(folder: &Scratch) -> Files {
    let (mut files, mut folders) = (Files::new(), vec![String::new()]);
    while let Some(parent) = folders.pop() {
        for entry in fs::read_dir(folder.path(&parent)).unwrap().map(Result::unwrap) {
            let name = format!("{parent}{}", entry.file_name().display());
            if entry.file_type().unwrap().is_dir() {
                folders.push(name + "/");
            } else {
                files.insert(name, fs::read(entry.path()).unwrap());
            }
        }
    }
    files
}

fn parse(bytes: &[u8]) -> PerfData {
    PerfData::parse(bytes.to_vec().into()).unwrap()
}

/// A trace of the demo, in which these reads of the ring stand for the one that it has.
fn excerpt(name: &str, is_snapshot: bool, reads: impl Fn(&[u8]) -> Vec<Vec<u8>>) -> Scratch {
    let data = parse(&fs::read(demo(name)).unwrap());
    let trace = data.records().find(|it| it.kind() == RecordType::AUXTRACE).unwrap().payload();
    let reads = reads(trace);
    let preamble = Preamble::new(data.events(), data.features());
    let mut writer = Writer::file(Cursor::new(Vec::new()), &preamble).unwrap();
    for raw in data.records() {
        match raw.parse().unwrap() {
            Record::AuxtraceInfo(AuxtraceInfo::IntelPt(mut info)) => {
                info.snapshot = is_snapshot;
                writer.write(&Record::AuxtraceInfo(AuxtraceInfo::IntelPt(info)))
            }
            Record::Aux(aux) => {
                let (attr, size) = (&raw.event().unwrap().attr, reads[0].len() as u64);
                let origin = Origin { attr, misc: raw.misc(), sample_id: raw.sample_id() };
                writer.write_from(&origin, &Record::Aux(Aux { size, ..aux }))
            }
            Record::Auxtrace(piece) => (0..).zip(&reads).try_for_each(|(nth, data)| {
                let reference = piece.reference + nth;
                writer.write(&Record::Auxtrace(Auxtrace { reference, data, ..piece }))
            }),
            _ => writer.copy(&raw),
        }
        .unwrap();
    }
    let program = if name == "arm64.data" { "demo-arm64" } else { "demo" };
    let recording = writer.finish().unwrap().into_inner();
    Scratch::with(&[("perf.data", &recording), (program, &fs::read(demo(program)).unwrap())])
}

/// The first bytes of every eighth PSB period.
fn periods(trace: &[u8]) -> Vec<u8> {
    let next = |&at: &usize| find_psb(&trace[at + PSB.len()..]).map(|step| at + PSB.len() + step);
    let starts = std::iter::successors(Some(0), next).step_by(8).take(6);
    starts.flat_map(|at| &trace[at..at + 200]).copied().collect()
}

/// Four threads on one CPU, in the form that `write` gives them.
fn threads(write: impl FnOnce(&PerfData, &Scratch)) -> Scratch {
    let read = |name| fs::read(demo("../threads").join(name)).unwrap();
    let scratch = Scratch::with(&[("threads", &read("threads"))]);
    write(&parse(&read("perf.data")), &scratch);
    scratch
}

fn copy<W: Write>(data: &PerfData, mut writer: Writer<W>) -> W {
    data.records().for_each(|record| writer.copy(&record).unwrap());
    writer.finish().unwrap()
}

fn as_file(data: &PerfData, scratch: &Scratch) {
    scratch.write("perf.data", data.bytes());
}

fn as_pipe(data: &PerfData, scratch: &Scratch) {
    let preamble = Preamble::new(data.events(), data.features());
    scratch.write("perf.data", copy(data, Writer::pipe(Vec::new(), &preamble).unwrap()));
}

fn compressed(data: &PerfData, scratch: &Scratch) {
    let mut preamble = Preamble::new(data.events(), data.features());
    preamble.compression = Some(1);
    let writer = Writer::file(Cursor::new(Vec::new()), &preamble).unwrap();
    scratch.write("perf.data", copy(data, writer).into_inner());
}

fn gzipped(data: &PerfData, scratch: &Scratch) {
    scratch.write("perf.data", gzip(data.bytes()));
}

/// Two rotated files that part inside a packet, with the recorder's own records.
fn series() -> Scratch {
    let (scratch, trace) = (programs(), [110, 210, 310].map(burst).concat());
    // A `JIT_CODE_LOAD` of process 1, at time 200.
    let (len, size) = (LONG.len() as u64, 56 + 5 + LONG.len() as u64);
    let words = [size << 32, 200, 1 << 32 | 1, BASE, BASE, len, 0].map(u64::to_le_bytes);
    let load = [words.as_flattened(), b"made\0", LONG].concat();
    let mut shed = Shed::default();
    shed.cut_stacks = 1;
    for (number, piece) in [(0, 0..56), (1, 56..trace.len())] {
        let mut file = Recording::with(None, Some(Recording::info()), |head| {
            head.features.set_series_part(SeriesPart::new([1; 16], number));
        });
        file.exec(100, 1, "/bin/short").trace(1, piece.start, &trace[piece]);
        file.add(0, 1, &Record::SavedCode(SavedCode::new(&load)));
        file.add(0, 1, &Record::Trigger(TriggerMark::new(b"made", 250, 1, 1, 0)));
        file.add(0, 1, &Record::Shed(shed));
        scratch.write(&number.to_string(), file.bytes());
    }
    scratch
}

fn recordings() -> Vec<Sample> {
    let per_thread = excerpt("perf.data", false, |trace| vec![periods(trace)]);
    let snapshots = excerpt("perf.data", true, |trace| {
        [0..700, 320..960, 1000..1200].map(|window| periods(trace)[window].to_vec()).into()
    });
    let guests = excerpt("guests.data", false, |trace| vec![periods(trace)]);
    let arm = excerpt("arm64.data", false, |trace| vec![trace[..512].to_vec()]);
    let marked = programs();
    marked.write("perf.data", live::three_cpus(None).concat());
    let archive = archives::sent(&threads(as_file), "");
    vec![
        Sample::new("series", &series(), "0 1", &["0", "1"]).running("made"),
        Sample::new("gzip", &threads(gzipped), "", RECORDING).running("work"),
        Sample::new("per-thread", &per_thread, "", RECORDING),
        Sample::new("x86 executable", &per_thread, "--elf demo", &["demo"]),
        Sample::new("per-CPU", &threads(as_file), "", RECORDING).running("work"),
        Sample::new("pipe", &threads(as_pipe), "--symfs . -", RECORDING).running("work"),
        Sample::new("compressed", &threads(compressed), "", RECORDING).running("work"),
        Sample::new(
            "folder",
            &threads(as_folder),
            "--symfs .",
            &["perf.data/data", "perf.data/data.0"],
        )
        .running("work"),
        Sample::new("snapshots", &snapshots, "", RECORDING),
        Sample::new("guests", &guests, "--guest-code", RECORDING),
        Sample::new("Arm", &arm, "", RECORDING).running("fill"),
        Sample::new("Arm executable", &arm, "", &["demo-arm64"]).running("fill"),
        Sample::new("marked pipe", &marked, "--symfs . -", RECORDING),
        Sample::new("archive", &archive, "a", &["a"]).running("work"),
        Sample::new("manifest", &archive, "a", &["a"]).running("work").sealed(Seal::Manifest),
    ]
}

/// Inputs whose code or threads come from other files than executables.
fn companions() -> Vec<Sample> {
    let generated = jit::traced();
    generated.write("jit-9.dump", jit::dump(jit::COUNTER, 0));
    let mut patched = kernel_code::kernel_at(BASE, |_| {});
    patched.add(200, 9, &kernel_code::poke(BASE + 1, &LONG[1..3], b"\x90\x90"));
    let (trace, kcore) = ([100, 300].map(burst).concat(), guest_code::elf(BASE, LONG));
    let kernel = kernel_code::folder(patched, &trace, guest_code::KALLSYMS, &kcore);
    let of_kernel =
        &["perf.data/data", "perf.data/kcore_dir/kallsyms", "perf.data/kcore_dir/kcore"];
    let (guest, inside) = (
        guest_code::with_guest_data("CPU 1/KVM"),
        "--guest-data in/guest.data,50 --guestmount mount",
    );
    vec![
        Sample::new("jitdump", &generated, "", &["perf.data", "jit-9.dump"]).running("second"),
        Sample::new("kernel", &kernel, "", of_kernel).running("count"),
        Sample::new("guest data", &guest, inside, &["perf.data", "in/guest.data"]),
    ]
}

fn other_formats() -> Vec<Sample> {
    let (bundle, _) = bundles::demo_files();
    bundle.write("pt", periods(&fs::read(bundle.path("pt")).unwrap()));
    let mut description = bundles::per_core();
    description["processes"][0]["threads"] = json!([{"tid": 8}]);
    bundle.write("trace.json", description.to_string());
    bundle.write("switches", bundles::switch_in());
    let frames = arm_snapshots::two_sources(
        "ETM4",
        &[(0x12, &arm::encode(&arm::tour())), (0x14, &arm_snapshots::five())],
    );
    let described = &["trace", "trace", "code", "snapshot.ini", "cpu.ini", "etm.ini", "trace.ini"];
    vec![
        Sample::new("raw PT", &bundle, "pt --elf copy", &["pt"]),
        Sample::new("LLDB bundle", &bundle, ".", &["trace.json", "switches", "pt"]),
        Sample::new("Arm snapshot", &frames, ".", described),
    ]
}

fn parts() -> Vec<Sample> {
    let source = excerpt("perf.data", false, |trace| vec![periods(trace)]);
    let (input, both) = ("1.part 2.part", &["1.part", "2.part"]);
    let of = |name, command: &str| {
        let folder = Scratch::new();
        for number in [1, 2] {
            let run = source.run(&format!("{command} --shard {number}/2 -o out"));
            assert_eq!(run.status, Some(0), "{run:?}");
            folder.write(both[number - 1], fs::read(source.path("out")).unwrap());
        }
        Sample::new(name, &folder, input, both).sealed(Seal::PartChecksum)
    };
    vec![
        of("parts", "stats").sealed(Seal::None),
        of("parts of stats", "stats --digest --packets"),
        of("parts of a report", "report"),
        of("parts of a tree", "report -g"),
        of("parts of calls", "calls"),
        of("parts of counts", "export --format lcov"),
    ]
}

pub fn all() -> Vec<Sample> {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    let constructed = {
        let [host, guest] = crate::calls::tracepoints::eventful();
        vec![
            Sample::new("tracepoints", &host, "", RECORDING).running("handle"),
            Sample::new("VM exits", &guest, "--guest-code --tsc-offset 0", RECORDING)
                .running("main"),
        ]
    };
    #[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
    let constructed = Vec::new();
    [recordings(), companions(), other_formats(), parts(), constructed]
        .into_iter()
        .flatten()
        .collect()
}
