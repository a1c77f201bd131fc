//! What is written is read back.

use std::io::{BufWriter, Write};

use auxtrace_perf_data::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::fixture::*;

#[test]
fn every_record_and_event_survives_every_shape() {
    let mut records = records();
    records.extend(
        [50, 40_000].map(|kind| Record::Other { kind: RecordType(kind), body: b"unknown!" }),
    );
    records.push(Record::AuxtraceInfo(AuxtraceInfo::Other {
        kind: AuxtraceKind::CS_ETM,
        words: [2, 3][..].into(),
    }));
    for shape in SHAPES {
        let data = open_sound(write(shape, &records));
        assert_eq!((data.format(), data.compressed_records() > 0), (shape.0, shape.1.is_some()));
        assert_eq!((data.events(), parsed(&data)), (&events()[..], records.clone()));
        for record in data.records().filter(|record| record.kind().is_kernel()) {
            assert_eq!(
                (record.sample_id(), record.event_index(), record.misc().cpu_mode()),
                (WHO, Some(1), CpuMode::USER)
            );
        }
        for other in SHAPES {
            let copy = open_sound(rewrite(&data, other));
            assert_eq!((copy.events(), parsed(&copy)), (&events()[..], records.clone()));
            assert_features(copy.features());
        }
    }
}

fn assert_features(read: &Features) {
    let texts = [read.hostname(), read.os_release(), read.arch(), read.cpuid()].map(Option::unwrap);
    assert_eq!(texts, ["bench", "6.1.0", "x86_64", "GenuineIntel,6,158,10"]);
    assert_eq!(read.cpu_counts(), Some(CpuCounts { available: 4, online: 3 }));
    assert_eq!(read.cmdline(), ["auxtrace", "record"]);
    assert_eq!(read.pmu_mappings(), [(1, "software".to_owned()), (8, "intel_pt".to_owned())]);
    let ids: Vec<_> = read.build_ids().map(|file| (file.id, file.path)).collect();
    assert_eq!(ids, [(&[0xab; 16][..], &b"/bin/demo"[..])]);
}

#[test]
fn late_and_unknown_features_are_kept_without_any_record() {
    let mut late = Features::default();
    late.set(FeatureId(200), &b"unknown!"[..]);
    late.set(FeatureId::TRACING_DATA, vec![7; 100_000]);
    for shape in SHAPES {
        let mut writer = start(shape, &events(), &features());
        writer.add_features(&late).unwrap();
        let data = open_sound(finish(writer));
        assert_eq!(parsed(&data), []);
        assert!(late.iter().all(|(id, section)| data.features().get(id) == Some(section)));
    }
}

#[test]
fn an_unfinished_file_has_its_records_names_and_features() {
    for compression in [None, Some(1)] {
        let (events, features) = (events(), features());
        let mut preamble = Preamble::new(&events, &features);
        preamble.compression = compression;
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::file(BufWriter::new(file.as_file()), &preamble).unwrap();
        for record in records() {
            writer.write_from(&origin(&events[1]), &record).unwrap();
        }
        writer.flush().unwrap();
        let data = PerfData::parse(load(file.path()).unwrap()).unwrap();
        assert_eq!(data.warnings(), [Warning::Unfinished]);
        assert_eq!((data.events(), parsed(&data)), (&events[..], records()));
        assert_features(data.features());
    }
}

#[test]
fn trace_is_joined_padded_indexed_and_never_copied() {
    let mut writer = start((Format::File, Some(1)), &events(), &features());
    writer.write(&Record::LostSamples(1)).unwrap();
    writer
        .write_auxtrace(&Auxtrace { data: b"end of ", ..Auxtrace::default() }, &[b"ring"])
        .unwrap();
    let data = open_sound(finish(writer));
    let record = data.records().last().unwrap();
    assert_eq!(record.payload(), b"end of ring\0\0\0\0\0");
    assert_eq!(data.features().auxtrace_index(), [Section { offset: record.offset(), size: 48 }]);
    assert_eq!(
        data.share(record.payload()).as_ptr(),
        data.bytes()[record.offset() as usize + 48..].as_ptr()
    );
    let inflated = data.records().next().unwrap().body();
    assert_eq!(data.share(inflated).as_ptr(), inflated.as_ptr());
}

#[test]
fn megabytes_of_incompressible_records_span_batches_and_spools() {
    let mut state = 1_u64;
    let noise: Vec<u8> = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    })
    .take(2_000_000)
    .collect();
    let records: Vec<_> =
        noise.chunks(65_480).map(|body| Record::Other { kind: RecordType(50), body }).collect();
    let data = open_sound(spool(&write((Format::Pipe, Some(1)), &records)[..]).unwrap());
    assert!(parsed(&data) == records);
}

#[test]
fn a_pipe_given_by_its_path_is_spooled() {
    let (reader, mut sender) = std::io::pipe().unwrap();
    sender.write_all(b"through a pipe").unwrap();
    drop(sender);
    let path = format!("/dev/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&reader));
    assert_eq!(load(path).unwrap(), "through a pipe");
}

#[test]
fn what_cannot_be_encoded_is_refused_and_leaves_no_bytes() {
    let mut writer = start(SHAPES[1], &events(), &features());
    let long = Record::Comm(Comm { name: &vec![b'x'; 70_000], ..Comm::default() });
    assert!(matches!(
        writer.write(&long),
        Err(WriteError::TooLarge { kind: RecordType::COMM, .. })
    ));
    let mut out = vec![1, 2, 3];
    assert!(long.encode(&origin(&events()[0]), &mut out).is_err());
    assert_eq!(out, [1, 2, 3]);
    let id = Record::BuildId(BuildId { id: &[1; 21], ..BuildId::default() });
    assert!(matches!(writer.write(&id), Err(WriteError::BadField(_))));
    assert!(matches!(
        writer.write_encoded(&raw_record(3, &[0; 16])[..20]),
        Err(WriteError::NotRecords { offset: 0 })
    ));
    let mut large = Features::default();
    large.set(FeatureId(132), vec![0; 70_000]);
    assert!(matches!(writer.add_features(&large), Err(WriteError::FeatureTooLarge { .. })));
    assert_eq!(parsed(&open_sound(finish(writer))), []);
}

/// Fills each field that `attr` has with its own part of `values` and `bytes`.
fn sample<'a>(attr: &Attr, values: &'a [u64], bytes: &'a [u8]) -> Sample<'a> {
    let has = |field: SampleType| attr.sample_type.0 & field.0 != 0;
    let word = |field: SampleType| has(field).then(|| values[field.0.trailing_zeros() as usize]);
    let list = |field, len| {
        if has(field) { List::from(&values[values.len() - len..]) } else { List::default() }
    };
    let data = |field, from| if has(field) { &bytes[from..] } else { &[] };
    let regs = |field, mask: u64| Regs {
        abi: 2 * u64::from(has(field)),
        values: list(field, mask.count_ones() as usize),
    };
    let mut sample = Sample::default();
    sample.sample_id = SampleId {
        pid: has(SampleType::TID).then_some(-1),
        tid: word(SampleType::TID).map(|tid| tid as i32),
        time: word(SampleType::TIME),
        id: has(SampleType::ID | SampleType::IDENTIFIER).then_some(21),
        stream_id: word(SampleType::STREAM_ID),
        cpu: word(SampleType::CPU).map(|cpu| cpu as u32),
    };
    (sample.ip, sample.addr, sample.period) =
        (word(SampleType::IP), word(SampleType::ADDR), word(SampleType::PERIOD));
    (sample.read, sample.callchain) =
        (list(SampleType::READ, 2), list(SampleType::CALLCHAIN, bytes.len() / 8));
    (sample.raw, sample.aux) = (data(SampleType::RAW, 4), data(SampleType::AUX, 8));
    if has(SampleType::BRANCH_STACK) {
        sample.branch_stack =
            BranchStack { hw_index: 3, entries: BRANCHES.into(), counters: values[..1].into() };
    }
    sample.regs_user = regs(SampleType::REGS_USER, attr.sample_regs_user);
    sample.regs_intr = regs(SampleType::REGS_INTR, attr.sample_regs_intr);
    let stack = data(SampleType::STACK_USER, 8);
    sample.stack_user = UserStack { data: stack, dyn_size: stack.len() as u64 / 2 };
    sample.weight = word(SampleType::WEIGHT | SampleType::WEIGHT_STRUCT);
    (sample.data_src, sample.transaction) =
        (word(SampleType::DATA_SRC), word(SampleType::TRANSACTION));
    (sample.phys_addr, sample.cgroup) = (word(SampleType::PHYS_ADDR), word(SampleType::CGROUP));
    (sample.data_page_size, sample.code_page_size) =
        (word(SampleType::DATA_PAGE_SIZE), word(SampleType::CODE_PAGE_SIZE));
    sample
}

proptest! {
    #[test]
    fn any_sample_layout_survives(
        fields in 0..1_u64 << 25, values in vec(any::<u64>(), 64), len in 1..20_usize,
        extension in vec(1..=255_u8, 8), shape in 0..SHAPES.len(),
    ) {
        let attr = Attr {
            size: 136,
            sample_type: SampleType(fields),
            read_format: ReadFormat::ID,
            branch_sample_type: BranchSampleType::HW_INDEX | BranchSampleType::COUNTERS,
            sample_regs_user: values[30],
            sample_regs_intr: values[31],
            flags: AttrFlags::SAMPLE_ID_ALL,
            ..Attr::default()
        };
        let mut events = [20, 21].map(|id| Event::new("event", attr, vec![id]));
        for event in &mut events {
            event.attr_extension.clone_from(&extension);
        }
        let bytes = words(&values[..len]);
        let sample = sample(&attr, &values, &bytes);
        let records = [Record::Sample(sample), Record::Comm(Comm { name: &extension[..len % 9], ..Comm::default() })];
        let mut writer = start(SHAPES[shape], &events, &Features::default());
        for record in &records {
            writer.write_from(&Origin { sample_id: sample.sample_id, ..origin(&events[1]) }, record).unwrap();
        }
        let data = open_sound(finish(writer));
        prop_assert_eq!(data.events(), events);
        prop_assert_eq!(parsed(&data), records);
        for record in content(&data) {
            prop_assert_eq!(record.sample_id(), sample.sample_id);
            prop_assert_eq!(record.event_index(), Some(sample.sample_id.id.is_some().into()));
        }
    }

    #[test]
    fn any_order_of_records_survives(picks in vec(proptest::sample::select(records()), 0..60), shape in 0..SHAPES.len()) {
        let data = open_sound(write(SHAPES[shape], &picks));
        prop_assert_eq!(parsed(&data), picks);
    }
}
