//! Version 1 of the recorder's own records, laid out from `docs/formats.md`. These bytes must be
//! read for ever. The series' section is tested beside its code.

use auxtrace_perf_data::*;

use crate::fixture::{parsed, raw_record, words};

/// An `EVENT_UPDATE` of event 0, padded to eight bytes.
fn update(kind: &[u8], fields: &[&[u8]]) -> Vec<u8> {
    let mut body = [kind, &[0; 8], &fields.concat()].concat();
    body.resize(body.len().next_multiple_of(8), 0);
    raw_record(78, &body)
}

fn open(record: Vec<u8>) -> PerfData {
    PerfData::from_records(record.into(), &[]).unwrap()
}

/// Version 2 with a field more, which must be skipped.
fn later(kind: &[u8], fields: &[&[u8]]) -> PerfData {
    open(update(kind, &[&[2], &fields.concat()[1..], b"new field"]))
}

#[track_caller]
fn assert_is(kind: &[u8], fields: &[&[u8]], expected: Record<'_>) {
    let (stored, mut written) = (update(kind, fields), Vec::new());
    let origin = Origin { attr: &Attr::default(), misc: Misc(0), sample_id: SampleId::default() };
    expected.encode(&origin, &mut written).unwrap();
    assert_eq!(written, stored);
    let expected = [expected];
    assert_eq!(parsed(&open(stored)), expected);
    assert_eq!(parsed(&later(kind, fields)), expected);
}

#[test]
fn a_shed_record() {
    let mut shed = Shed::default();
    (shed.other_records, shed.cut_stacks, shed.aux_bytes) = (3, 5, 4096);
    assert_is(b"auxtshed", &[&words(&[1, 3, 5, 4096])], Record::Shed(shed));
    assert_eq!(&Shed::LOST_ID.to_le_bytes(), b"auxtshed");
}

#[test]
fn the_flags_of_aux_records() {
    let flags = [AuxFlags::SHED, AuxFlags::SWITCHED_OFF, AuxFlags::START_CUT];
    assert_eq!(flags.map(|it| it.0), [1 << 63, 1 << 62, 1 << 61]);
}

#[test]
fn a_clock_reading() {
    let fields: &[&[u8]] = &[&words(&[1, 10, 20, 30])];
    let stored = update(b"auxtclck", fields);
    assert_eq!(ClockReading::new(10, 20, 30).encoded(), stored);
    for data in [open(stored), later(b"auxtclck", fields)] {
        let read = ClockReading::of(&data.records().next().unwrap()).unwrap();
        assert_eq!([read.trace, read.monotonic, read.realtime], [10, 20, 30]);
    }
}

#[test]
fn saved_code() {
    // The function `f` of process 7: one `ret` at 0x1000, from time 100.
    let load =
        [&words(&[59 << 32, 100, 7 << 32 | 7, 0x1000, 0x1000, 1, 0])[..], b"f\0\xc3"].concat();
    let fields: &[&[u8]] = &[&[1, 0, 0, 0], &[59, 0, 0, 0], &load];
    assert_is(b"auxtcode", fields, Record::SavedCode(SavedCode::new(&load)));
}

#[test]
fn a_kept_file() {
    let key = FileKey { path: b"/bin/a", device: 8 << 32 | 2, inode: 77 };
    let fields: &[&[u8]] = &[&words(&[1, 8 << 32 | 2, 77, 900, 400, 6, 5]), b"/bin/a", b"piece"];
    assert_is(b"auxtfile", fields, Record::KeptFile(KeptFile::new(key, 900, 400, b"piece")));

    let inode = Inode { major: 8, minor: 2, number: 77, ..Inode::default() };
    let details = Some(MmapDetails { file: FileId::Inode(inode), prot: 5, flags: 2 });
    assert_eq!(FileKey::of(&Mmap { path: b"/bin/a", details, ..Mmap::default() }), key);
}

#[test]
fn a_trigger_mark() {
    let numbers = [7_u32, 8, 3, 4].map(u32::to_le_bytes);
    for (times, duration, reach) in
        [([250, u64::MAX], Some(250), None), ([u64::MAX, 40], None, Some(40))]
    {
        let mut mark = TriggerMark::new(b"slow", 1000, 7, 8, 3);
        (mark.duration, mark.reach) = (duration, reach);
        let fields: &[&[u8]] =
            &[&words(&[1, 1000]), &words(&times), numbers.as_flattened(), b"slow"];
        assert_is(b"auxttrig", fields, Record::Trigger(mark));
    }
}

#[test]
fn a_progress_mark() {
    for (time, mark) in [(1000, ProgressMark::new(1000)), (u64::MAX, ProgressMark::END)] {
        assert_is(b"auxtprog", &[&words(&[1, time])], Record::Progress(mark));
    }
}
