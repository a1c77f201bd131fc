//! Bytes built by hand from the format's definition, for what our writer never produces.

use auxtrace_perf_data::*;
use proptest::prelude::*;

use crate::fixture::*;

fn open(records: &[u8], attr: Attr) -> PerfData {
    let data = PerfData::from_records(records.to_vec().into(), &[Event::new("", attr, Vec::new())])
        .unwrap();
    assert_eq!(data.warnings(), []);
    data
}

#[test]
fn records_span_compressed_records_of_both_versions() {
    let plain = [raw_record(13, &words(&[5])), raw_record(21, &words(&[6]))].concat();
    let packed = zstd::bulk::compress(&plain, 1).unwrap();
    for split in 0..packed.len() {
        let (first, second) = packed.split_at(split);
        let second = [&words(&[second.len() as u64]), second, &[0; 5]].concat();
        let data =
            open(&[raw_record(81, first), raw_record(83, &second)].concat(), Attr::default());
        assert_eq!(parsed(&data), [Record::LostSamples(5), Record::AuxOutputHwId(6)]);
    }
}

#[test]
fn simpleperf_compresses_each_piece_of_trace() {
    let packed = zstd::bulk::compress(TRACE, 1).unwrap();
    let piece = [raw_record(71, &words(&[packed.len() as u64, 0, 0, 0, 0])), packed].concat();
    let mut features = Features::default();
    features.set(FeatureId::SIMPLEPERF_META_INFO, &b"key\0value\0"[..]);
    // The writer refuses a ready-made COMPRESSED record, so it gets its type afterwards.
    let mut writer = start(SHAPES[0], &events(), &features);
    let type_at = writer.position() as usize;
    let lost = raw_record(99, &zstd::bulk::compress(&raw_record(13, &words(&[0; 5])), 1).unwrap());
    writer.write_encoded(&[&lost[..], &piece, &piece].concat()).unwrap();
    let mut bytes = finish(writer).to_vec();
    bytes[type_at] = 81;
    let data = open_sound(bytes.into());
    assert_eq!(
        data.records().map(|record| record.payload()).collect::<Vec<_>>(),
        [&[][..], TRACE, TRACE]
    );
}

#[test]
fn the_first_version_of_pt_info_has_ten_words() {
    let data = open(
        &raw_record(70, &words(&[1, 7, 31, 1000, 5, 1, 0x400, 0x800, 3, 0, 1])),
        Attr::default(),
    );
    let mut expected = IntelPtInfo::default();
    expected.time_conv = TimeConv {
        shift: 31,
        mult: 1000,
        zero: 5,
        cap_user_time_zero: true,
        ..TimeConv::default()
    };
    (expected.pmu_type, expected.tsc_mask, expected.noretcomp_mask) = (7, 0x400, 0x800);
    (expected.switch_source, expected.per_cpu) = (3, true);
    assert_eq!(parsed(&data), [Record::AuxtraceInfo(AuxtraceInfo::IntelPt(expected))]);
    assert_eq!(expected.mtc_period(0xe601), 0);
    expected.mtc_period_mask = 15 << 14;
    assert_eq!(expected.mtc_period(0xe601), 3);
}

#[test]
fn cpu_maps_are_lists_masks_or_ranges() {
    let cases: [(&[u8], &[i32]); 4] = [
        (&[0, 0, 2, 0, 0xff, 0xff, 4, 0], &[-1, 4]),
        (&[1, 0, 1, 0, 4, 0, 5, 1, 0, 0], &[0, 2, 8]),
        (&[1, 0, 1, 0, 8, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0x80], &[1, 63]),
        (&[2, 0, 1, 0, 2, 0, 4, 0], &[-1, 2, 3, 4]),
    ];
    for (body, cpus) in cases {
        assert_eq!(
            parsed(&open(&raw_record(74, body), Attr::default())),
            [Record::CpuMap(cpus.to_vec())]
        );
    }
}

#[test]
fn a_group_of_counters_precedes_the_fields_after_it() {
    let attr = Attr {
        sample_type: SampleType::READ
            | SampleType::CGROUP
            | SampleType::CODE_PAGE_SIZE
            | SampleType::AUX,
        read_format: ReadFormat::GROUP
            | ReadFormat::TOTAL_TIME_ENABLED
            | ReadFormat::ID
            | ReadFormat::LOST,
        ..Attr::default()
    };
    let counters = [2, 900, 10, 20, 0, 11, 21, 0];
    let data = open(
        &raw_record(9, &[words(&counters), words(&[77, 4096, 8]), b"8 bytes!".to_vec()].concat()),
        attr,
    );
    let [Record::Sample(sample)] = parsed(&data)[..] else { panic!("not one sample") };
    assert_eq!(
        (sample.read, sample.cgroup, sample.code_page_size, sample.aux),
        (counters[..].into(), Some(77), Some(4096), &b"8 bytes!"[..])
    );
}

/// The three forms are those of the kernel's `perf_output_sample`.
#[test]
fn a_branch_stack_may_lack_its_index_or_have_a_siblings_counters() {
    let attr = Attr {
        sample_type: SampleType::BRANCH_STACK | SampleType::REGS_USER | SampleType::WEIGHT,
        branch_sample_type: BranchSampleType::ANY | BranchSampleType::HW_INDEX,
        sample_regs_user: 0b11,
        ..Attr::default()
    };
    let cases: [(&[u64], _, _, &[u64]); 4] = [
        (&[0], 0, 0, &[]),
        (&[0, 7], 7, 0, &[]),
        (&[1, 7, 0x10, 0x20, 2], 7, 1, &[]),
        (&[1, 7, 0x10, 0x20, 2, 3], 7, 1, &[3]),
    ];
    for (stack, index, branches, counters) in cases {
        for register in [0, 55] {
            let data =
                open(&raw_record(9, &words(&[stack, &[2, register, 66, 99]].concat())), attr);
            let [Record::Sample(sample)] = parsed(&data)[..] else { panic!("not one sample") };
            let read = sample.branch_stack;
            assert_eq!(
                (read.hw_index, read.entries.len(), read.counters),
                (index, branches, counters.into())
            );
            assert_eq!((sample.regs_user.values.get(0), sample.weight), (Some(register), Some(99)));
        }
    }
}

#[test]
fn branch_flags_follow_the_kernels_bit_fields() {
    let flags = BranchFlags(3 << 30 | 9 << 26 | 2 << 24 | 15 << 20 | 0xfffe << 4 | 0b0110);
    assert_eq!(
        [flags.mispredicted(), flags.predicted(), flags.in_transaction(), flags.aborted()],
        [false, true, true, false]
    );
    assert_eq!(
        (
            flags.cycles(),
            flags.kind(),
            flags.speculation(),
            flags.extended_kind(),
            flags.privilege()
        ),
        (0xfffe, 15, 2, 9, 3)
    );
}

#[test]
fn an_update_names_its_event_before_the_description_does() {
    let update = Record::EventUpdate(EventUpdate {
        kind: EventUpdateKind::NAME,
        id: 21,
        data: b"renamed\0",
    });
    let data = open_sound(write(SHAPES[1], &[update]));
    assert_eq!(data.event_by_id(20).unwrap().name, "renamed");
}

#[test]
fn a_short_counter_wraps_around_its_reference() {
    let clock = TimeConv {
        mult: 1,
        cycles: 0x1_fff0,
        mask: 0xffff,
        cap_user_time_short: true,
        ..TimeConv::default()
    };
    assert_eq!(clock.tsc_to_ns(0x10), 0x2_0010);
}

proptest! {
    /// The formulas are those in the comments of `linux/perf_event.h`.
    #[test]
    fn time_follows_the_kernels_formulas(value: u64, zero: u64, mult in 1..=u64::from(u32::MAX), shift in 0..32_u64) {
        let clock = TimeConv { shift, mult, zero, ..TimeConv::default() };
        let (quot, rem) = (value >> shift, value & ((1 << shift) - 1));
        prop_assert_eq!(clock.tsc_to_ns(value), zero.wrapping_add(quot.wrapping_mul(mult)).wrapping_add((rem * mult) >> shift));
        let time = value.wrapping_sub(zero);
        prop_assert_eq!(clock.ns_to_tsc(value), ((time / mult) << shift).wrapping_add(((time % mult) << shift) / mult));
    }
}
