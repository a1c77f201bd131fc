//! The folders of `perf record --threads`.

use std::fs;
use std::io::Cursor;

use auxtrace_perf_data::{FeatureId, PerfData, Preamble, Writer};

use crate::archives::sent;
use crate::support::{Scratch, demo_trace};

/// As `perf record --threads` writes it: the kernel's records are in a file of their own.
pub fn as_folder(data: &PerfData, scratch: &Scratch) {
    let mut features = data.features().clone();
    features.set(FeatureId::CLOCKID, 1_u64.to_le_bytes().to_vec());
    let preamble = Preamble::new(data.events(), &features);
    let mut writer = Writer::file(Cursor::new(Vec::new()), &preamble).unwrap();
    let (kernel, own): (Vec<_>, Vec<_>) = data.records().partition(|it| it.kind().0 < 64);
    for record in &own {
        writer.copy(record).unwrap();
    }
    let mut head = writer.finish().unwrap().into_inner();
    // The writer makes no folders, so that feature becomes the next one, `DIR_FORMAT`.
    (head[74], head[75]) = (head[74] & 0x7f, head[75] | 1);
    scratch.write("perf.data/data", head);
    scratch.write(
        "perf.data/data.0",
        kernel.iter().flat_map(auxtrace_perf_data::RawRecord::bytes).copied().collect::<Vec<_>>(),
    );
}

#[test]
fn a_missing_file_of_records_is_named_and_hides_no_later_one() {
    let (scratch, truth) = demo_trace("perf");
    let data = PerfData::parse(fs::read(scratch.path("perf.data")).unwrap().into()).unwrap();
    fs::remove_file(scratch.path("perf.data")).unwrap();
    as_folder(&data, &scratch);
    let stats = || scratch.run("stats --json --strict --symfs . perf.data");
    assert_eq!(stats().instructions(), truth["instructions"]);
    assert_eq!(
        sent(&scratch, "--symfs .").run("stats --json a").instructions(),
        truth["instructions"]
    );

    fs::rename(scratch.path("perf.data/data.0"), scratch.path("perf.data/data.2")).unwrap();
    scratch.write("perf.data/data.0", "");
    let run = stats();
    run.assert_warns("data.1 should be beside it");
    assert_eq!((run.status, run.err.lines().count()), (Some(3), 1));
    assert!(run.out.contains(&format!(": {},", truth["instructions"])), "{run:?}");

    for name in ["perf.data/data.0", "perf.data/data.2"] {
        fs::remove_file(scratch.path(name)).unwrap();
    }
    stats().assert_warns("data.0 should be beside it");
}
