//! Each level of pressure, reached by a receiver that reads nothing for a round.

use std::process::Command;

use auxtrace_perf_data::{Aux, AuxFlags, Lost, Record, RecordType, Shed};

use super::losses_with;
use super::script::{PIECE, Run, STACK_ROOM, Saved, TRACE_ID, comm, encoded, pattern, put, sample};
use crate::loss::Losses;
use crate::reader::Config;
use crate::source::Piece;

/// Gives 40 samples of 4,160 bytes, or 1,088 once cut.
fn flood(config: Config) -> Saved {
    let mut run = Run::start(config);
    run.stalled(|sink| (0..40).for_each(|_| put(sink, &sample(7, STACK_ROOM as u64))));
    run.finish()
}

fn told_samples(saved: &Saved) -> Vec<u64> {
    saved.find(|record| if let Record::LostSamples(count) = record { Some(count) } else { None })
}

fn told_shed(saved: &Saved) -> Vec<[u64; 3]> {
    saved.find(|record| match record {
        Record::Shed(shed) => Some([shed.other_records, shed.cut_stacks, shed.aux_bytes]),
        _ => None,
    })
}

#[test]
fn stacks_are_always_trimmed_to_what_was_filled() {
    let mut run = Run::start(Config::default());
    run.stalled(|sink| [64, 61, 0, 4096, 5000].iter().for_each(|&n| put(sink, &sample(7, n))));
    let saved = run.finish();
    assert_eq!(saved.stacks(), [(64, 64), (64, 61), (4096, 0), (4096, 4096), (4096, 5000)]);
    assert_eq!(saved.outcome.losses, Losses::default());
}

#[test]
fn stacks_are_cut_below_the_low_level_and_samples_dropped_below_the_critical() {
    // 18 whole samples leave 23,424 bytes, under 24 KiB. 7 cut ones then leave 15,808, under 16.
    let saved = flood(Config::default());
    assert_eq!(saved.stacks(), [vec![(4096, 4096); 18], vec![(1024, 1024); 7]].concat());
    assert_eq!(
        saved.outcome.losses,
        losses_with(|it| {
            it.cut_stacks = 7;
            it.samples = 15;
        })
    );
    assert_eq!((told_samples(&saved), told_shed(&saved)), (vec![15], vec![[0, 7, 0]]));
}

#[test]
fn cutting_can_be_turned_off() {
    let saved = flood(Config { cut_stacks: false, ..Config::default() });
    assert_eq!(saved.stacks(), [(4096, 4096); 20]);
    assert_eq!(saved.outcome.losses, losses_with(|it| it.samples = 20));
}

#[test]
fn our_own_samples_are_left_out_and_are_no_loss() {
    let mut run = Run::start(Config { excluded_pid: Some(7), ..Config::default() });
    run.stalled(|sink| [sample(7, 8), sample(8, 16), comm()].iter().for_each(|it| put(sink, it)));
    let saved = run.finish();
    assert_eq!(saved.stacks(), [(16, 16)]);
    assert_eq!(saved.data.records().filter(|it| it.kind() == RecordType::COMM).count(), 2);
    assert_eq!(saved.outcome.losses, Losses::default());
}

/// Trace takes the buffer down to the critical level, and 400 names then take it to the last.
fn overload() -> Saved {
    let mut run = Run::start(Config::default());
    run.stalled(|sink| {
        sink.trace(PIECE, pattern(100_000).split_at(333).into());
        sink.trace(Piece { offset: 100_000, ..PIECE }, [&pattern(5), &[]]);
        put(sink, &sample(7, 8));
        (0..400).for_each(|_| put(sink, &comm()));
        put(sink, &encoded(&Record::Lost(Lost { id: 10, count: 11 })));
        put(
            sink,
            &encoded(&Record::Aux(Aux { offset: 100_000, size: 5, flags: AuxFlags::TRUNCATED })),
        );
    });
    run.stalled(|sink| sink.trace(Piece { offset: 100_005, ..PIECE }, [b"restored", &[]]));
    run.finish()
}

#[test]
fn trace_gives_way_to_other_records_and_those_to_records_of_losses() {
    let saved = overload();
    // 80 KiB less a header is kept. The hole's mark is 64 bytes, and 13 KiB less that hold 276 names.
    let kept = 80 * 1024 - 48;
    let pieces: Vec<_> = saved.pieces().iter().map(|it| (it.offset, it.data.to_vec())).collect();
    assert!(pieces == [(0, pattern(kept)), (100_005, b"restored".into())]);
    let aux_bytes = 100_005 - kept as u64;
    let losses = losses_with(|it| {
        it.kernel_records = 11;
        it.samples = 1;
        it.other_records = 124;
        it.aux_bytes = aux_bytes;
        it.aux_truncations = 1;
    });
    assert_eq!(saved.outcome.losses, losses);
    assert_eq!((told_samples(&saved), told_shed(&saved)), (vec![1], vec![[124, 0, aux_bytes]]));
    let lost = saved.find(|it| if let Record::Lost(lost) = it { Some(lost) } else { None });
    assert_eq!(lost, [Lost { id: 10, count: 11 }, Lost { id: Shed::LOST_ID, count: 124 }]);
    let marks: Vec<_> = saved.data.records().filter(|it| it.kind() == RecordType::AUX).collect();
    let hole = Aux { offset: kept as u64, size: 0, flags: AuxFlags::TRUNCATED | AuxFlags::SHED };
    assert_eq!((marks.len(), marks[0].parse().unwrap()), (2, Record::Aux(hole)));
    assert_eq!((marks[0].sample_id().id, marks[0].sample_id().cpu), (Some(TRACE_ID), Some(1)));
}

#[test]
#[ignore = "needs perf"]
fn perf_reads_past_our_records_and_sees_the_losses() {
    let perf = |saved: Saved, arguments: &[&str]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, saved.bytes).unwrap();
        let run = Command::new("perf").args(arguments).arg("-i").arg(file.path()).output().unwrap();
        let text = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
        assert!(run.status.success(), "{text}");
        text
    };
    let dump = perf(overload(), &["report", "-D"]);
    for words in ["lost:124", "lost samples :1", "AUX data lost 2 times", "offset: 0x186a5"] {
        assert!(dump.contains(words), "{words} is not in {dump}");
    }
    assert!(perf(overload(), &["script", "--show-lost-events"]).contains("LOST lost 124"));
    let dump = perf(flood(Config::default()), &["report", "-D"]);
    assert_eq!(dump.matches("ustack: size 1024").count(), 7);
    assert_eq!(dump.matches("data_src: 0xabc").count(), 25);
}
