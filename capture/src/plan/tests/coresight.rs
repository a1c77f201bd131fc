use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use auxtrace_perf_data::{
    AuxtraceInfo, Event, Origin, PerfData, Preamble, Record, RecordType, SampleId, TimeConv,
    Writer, load,
};
use tempfile::TempDir;

use super::{assert_refuses, plan, run, with_info};
use crate::machine::fake::{ETM, Fake};
use crate::plan::{Head, Plan};

/// A unit with 32-bit virtual context IDs, and without a return stack.
const ETE: &str = "trcidr/trcidr0=0x2801cca1 trcidr/trcidr1=0x4100fff0 trcidr/trcidr2=0xd0001088 \
                   trcidr/trcidr8=0x0 mgmt/trcauthstatus=0xff mgmt/trcdevarch=0x47705a13 ts_source=1";
const ETM3: &str = "mgmt/etmccer=0x344008f2 mgmt/etmidr=0x410cf250";

fn words(plan: &Plan) -> Vec<u64> {
    with_info(plan, TimeConv::default(), |info| match info {
        AuxtraceInfo::Other { words, .. } => words.iter().collect(),
        AuxtraceInfo::IntelPt(_) => panic!("{info:?}"),
    })
}

#[test]
fn terms_sinks_and_configurations_reach_the_event() {
    let fake = Fake::juno(&[0, 1, 2, 3]);
    for (words, config, config2) in [
        ("-e cs_etm//u", 0x1000_4000, 0),
        ("-e cs_etm/@tmc_etr0,retstack,timestamp=0/u", 0x2000_4000, 0x9a8b_7c6d),
        ("-e cs_etm/autofdo,preset=2,@tmc_etf0/", 0x1000_4002, 0xa7c3_dddd_3f2c_1b0a),
        ("", 0x1000_5000, 0),
    ] {
        let plan = plan(&fake, words);
        let attr = plan.events[0].attr;
        assert_eq!((attr.pmu_type, attr.config, attr.config2), (9, config, config2), "{words}");
        assert_eq!(plan.aux.unwrap().head, Head::Monotonic);
    }
}

/// `TRCCONFIGR` has BB in bit 3, CCI in 4, CID in 6, VMID in 7, TS in 11 and VMIDOPT in 15.
#[test]
fn the_info_has_a_block_for_each_kind_of_unit() {
    let fake = Fake::juno(&[0]).with_unit(1, ETE).with_unit(2, ETM3);
    #[rustfmt::skip]
    assert_eq!(words(&plan(&fake, "-e cs_etm/cycacc/u; -S")), [
        2, 9 << 32 | 3, 1,
        0x4040_4040_4040_4040, 0, 8, 0x810, 0x10, 0x2800_0ea1, 0x4100_f403, 0x488, 0, 0xcc, u64::MAX,
        0x5050_5050_5050_5050, 1, 9, 0x810, 0x12, 0x2801_cca1, 0x4100_fff0, 0xd000_1088, 0, 0xff,
        0x4770_5a13, 1,
        0x3030_3030_3030_3030, 2, 4, 0x1000_1000, 0x14, 0x3440_08f2, 0x410c_f250,
    ]);
    assert_eq!(words(&plan(&fake, "-e cs_etm/branch_broadcast/u; -C 0"))[6], 0x848);
    let at_el2 = fake.with(&format!("{ETM}/format/contextid"), "config:15");
    assert_eq!(words(&plan(&at_el2, "-e cs_etm//u; -C 1"))[6], 0x8880);
}

/// The architecture reserves the IDs from 0x70 on, so perf starts again at CPU 48.
#[test]
fn fallback_trace_ids_are_never_reserved_ones() {
    let words = words(&plan(&Fake::juno(&[47, 48, 127]), "-e cs_etm//u"));
    let ids: Vec<_> = words[3..].chunks(11).map(|block| (block[1], block[4])).collect();
    assert_eq!(ids, [(47, 0x6e), (48, 0x10), (127, 0x4e)]);
}

#[test]
fn cpus_without_a_unit_are_left_out_and_named() {
    let plan = plan(&Fake::juno(&[0, 3]), "-e cs_etm//u");
    assert_eq!(plan.events[0].cpus.as_ref().unwrap().as_slice(), [0, 3]);
    assert!(plan.notes[0].starts_with("CPU 1-2 has no trace unit"), "{:?}", plan.notes);
}

#[test]
fn what_the_units_lack_is_refused_with_what_they_have() {
    assert_refuses(
        &Fake::juno(&[0]).with_unit(1, ETE),
        &[
            ("-e cs_etm/@etr/u", "no sink `etr`", "@tmc_etf0, @tmc_etr0"),
            ("-e cs_etm/cyc/u", "no term `cyc`", "cycacc"),
            ("-e cs_etm/retstack/u", "CPU 1 does not support retstack", "contextid1, timestamp"),
            ("-e cs_etm/contextid2/u", "CPU 0 does not support contextid2", "cycacc"),
            ("-e cs_etm/contextid2/u; -C 1", "runs at EL2", "use contextid"),
            ("-e cs_etm/cc_threshold=4/u", "config3", "cycacc"),
            ("-e cs_etm//u,cs; --aux-sample 4K", "in samples", "-S"),
            ("-C 1-2", "CPU 2 has no trace unit", "0-1"),
            ("--guest", "guests", "only the host"),
        ],
    );
    assert_refuses(&Fake::juno(&[]), &[("", "no trace unit", "coresight_etm4x")]);
    let fake = Fake::juno(&[0]).without(&format!("{ETM}/sinks"));
    assert_refuses(&fake, &[("", "no sink", "coresight_tmc")]);
}

/// Writes the trace and the program's records of `made` under the plan's events and info.
fn rewrap(made: &PerfData, plan: &Plan, path: &Path) {
    let events = plan.events.iter().zip(made.events());
    let events: Vec<_> =
        events.map(|(ours, made)| Event::new(&ours.name, ours.attr, made.ids.clone())).collect();
    let preamble = Preamble::new(&events, made.features());
    let mut writer = Writer::file(File::create(path).unwrap(), &preamble).unwrap();
    for (time, raw) in (1..).zip(made.records()) {
        let record = raw.parse().unwrap();
        if matches!(record, Record::AuxtraceInfo(_)) {
            writer
                .write_encoded(&plan.aux.as_ref().unwrap().info_record(TimeConv::default()))
                .unwrap();
            continue;
        }
        let event = &events
            [usize::from(![RecordType::AUX, RecordType::ITRACE_START].contains(&raw.kind()))];
        let sample_id = SampleId { time: Some(time), id: Some(event.ids[0]), ..raw.sample_id() };
        writer
            .write_from(&Origin { attr: &event.attr, misc: raw.misc(), sample_id }, &record)
            .unwrap();
    }
    writer.finish().unwrap();
}

#[test]
#[ignore = "needs ../shared/tools/mktrace, an AArch64 compiler and tools/newer-perf"]
fn perf_decodes_every_instruction_under_our_events_and_info() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mktrace = workspace.join("../shared/tools/mktrace");
    let folder = TempDir::new().unwrap();
    let inside = |program: &Path, arguments: &str| {
        run(Command::new(program).current_dir(&folder).args(arguments.split(' ')))
    };
    fs::copy(mktrace.join("arm64_load.c"), folder.path().join("load.c")).unwrap();
    inside(Path::new("aarch64-linux-gnu-gcc"), "-O2 -o load load.c");
    inside(&mktrace.join("mktrace"), "--arch arm64 --ips -o made.data -- ./load 1");
    let made = PerfData::parse(load(folder.path().join("made.data")).unwrap()).unwrap();
    let truth = fs::read_to_string(folder.path().join("made.ips")).unwrap();
    assert!(truth.lines().count() > 1_000_000);

    // mktrace's unit sends neither timestamps nor context IDs. The other two are idle.
    let fake = Fake::juno(&[0, 2]).with_unit(1, ETE);
    let plan = plan(&fake, "-e cs_etm/@tmc_etr0,timestamp=0,contextid=0/u; --per-thread");
    rewrap(&made, &plan, &folder.path().join("perf.data"));

    let perf = workspace.join("tools/newer-perf");
    let decoded = inside(&perf, "script -i perf.data --itrace=i1i -F ip");
    assert_eq!(decoded.lines().count(), truth.lines().count());
    assert!(decoded.lines().map(str::trim).eq(truth.lines()));
    let dump = inside(&perf, "report -i perf.data -D");
    let has = |words: &str| dump.lines().any(|line| line.split_whitespace().eq(words.split(' ')));
    for line in ["Header version 2", "TRCDEVARCH 47705a13", "TRCTRACEIDR 14", "TS_SOURCE 1"] {
        assert!(has(line), "{line}");
    }
}
