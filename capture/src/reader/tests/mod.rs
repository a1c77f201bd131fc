mod levels;
mod progress;
mod script;

use std::io;
use std::time::Duration;

use auxtrace_perf_data::{Aux, AuxFlags, Record, RecordType};

use self::script::{BUFFER_SIZE, PIECE, Run, comm, encoded, pattern, put};
use super::{Command, Config, Item, Mark};
use crate::entry::Entry;
use crate::loss::Losses;
use crate::source::Piece;

fn losses_with(set: impl FnOnce(&mut Losses)) -> Losses {
    let mut losses = Losses::default();
    set(&mut losses);
    losses
}

#[test]
fn a_round_ends_with_its_record_and_an_empty_one_leaves_nothing() {
    let mut run = Run::start(Config::default());
    run.stalled(|_| ());
    run.stalled(|sink| {
        put(sink, &comm());
        sink.trace(PIECE, [b"abc", b"de"]);
    });
    let saved = run.finish();
    let kinds: Vec<_> = saved.data.records().map(|record| record.kind()).collect();
    let (comm, round) = (RecordType::COMM, RecordType::FINISHED_ROUND);
    assert_eq!(kinds[2..], [comm, round, comm, RecordType::AUXTRACE, round]);
    let piece = saved.pieces()[0];
    assert_eq!((piece.idx, piece.cpu, piece.tid, piece.reference), (3, 1, -1, 9));
    assert_eq!(piece.data, b"abcde\0\0\0");
    assert_eq!(saved.outcome.losses, Losses::default());
}

#[test]
fn a_piece_larger_than_the_room_before_the_end_of_the_buffer_wraps() {
    let mut run = Run::start(Config::default());
    let piece = |offset| Piece { offset, ..PIECE };
    let (written, is_written) = std::sync::mpsc::channel();
    let (taken, is_taken) = std::sync::mpsc::channel();
    run.queue(Box::new(move |sink| {
        sink.trace(piece(0), [&pattern(60_000), &[]]);
        put(sink, &comm());
        written.send(()).unwrap();
        is_taken.recv().unwrap();
        sink.trace(piece(60_000), [&pattern(70_001), &[]]);
        written.send(()).map_err(io::Error::other)
    }));
    is_written.recv().unwrap();
    for _ in 0..2 {
        assert!(matches!(run.receiver.receive(Duration::ZERO), Some(Item::Entry(_))));
    }
    taken.send(()).unwrap();
    is_written.recv().unwrap();
    let Some(Item::Entry(Entry::Trace(found, bytes))) = run.receiver.receive(Duration::ZERO) else {
        panic!("the piece is missing");
    };
    assert!(found == piece(60_000) && !bytes[1].is_empty() && bytes.concat() == pattern(70_001));
}

#[test]
fn a_snapshot_larger_than_the_buffer_arrives_as_one_piece() {
    let mut run = Run::start(Config::default());
    for command in [Command::Snapshot, Command::Stop { snapshot: true }] {
        run.send(command);
        assert!(matches!(run.next_mark(), Some(Mark::Snapshot(Some(span))) if span.as_secs() == 2));
    }
    let saved = run.finish();
    let whole = [pattern(3 * BUFFER_SIZE + 5), vec![0; 3]].concat();
    assert!(saved.pieces().iter().map(|piece| piece.data).eq([&whole, &whole]));
    assert_eq!(saved.outcome.losses, Losses::default());
}

#[test]
fn commands_are_answered_in_order() {
    let mut run = Run::start(Config::default());
    for cpu in [2, 9] {
        run.send(Command::SetCpu { cpu, online: true });
    }
    assert!(
        matches!(run.next_mark(), Some(Mark::Described(new)) if new.events[0].ids == [10, 102])
    );
    assert!(matches!(run.next_mark(), Some(Mark::CpuFailed(9, _))));
}

#[test]
fn a_source_that_has_finished_is_announced_once_and_can_still_be_snapshot() {
    let mut run = Run::start(Config::default());
    run.send(Command::SetCpu { cpu: 0, online: false });
    assert!(matches!(run.next_mark(), Some(Mark::SourceFinished)));
    run.send(Command::Stop { snapshot: true });
    assert!(matches!(run.next_mark(), Some(Mark::Snapshot(_))));
    assert!(run.next_mark().is_none());
}

#[test]
fn what_came_before_a_sources_error_is_saved() {
    let mut run = Run::start(Config::default());
    run.queue(Box::new(|sink| {
        sink.trace(PIECE, [b"the last", &[]]);
        Err(io::Error::other("unplugged"))
    }));
    assert!(run.next_mark().is_none());
    let saved = run.finish();
    assert_eq!(saved.pieces()[0].data, b"the last");
    assert_eq!(saved.outcome.result.unwrap_err().to_string(), "unplugged");
}

#[test]
fn a_reader_that_waits_for_room_ends_when_its_receiver_goes() {
    let run = Run::start(Config::default());
    run.send(Command::Snapshot);
    drop(run.receiver);
    run.reader.join().result.unwrap();
}

#[test]
fn a_collision_is_one_truncation() {
    let mut run = Run::start(Config::default());
    run.stalled(|sink| {
        for flags in [AuxFlags::COLLISION, AuxFlags::COLLISION | AuxFlags::TRUNCATED] {
            put(sink, &encoded(&Record::Aux(Aux { offset: 8, size: 0, flags })));
        }
    });
    assert_eq!(run.finish().outcome.losses, losses_with(|it| it.aux_truncations = 2));
}

#[test]
fn the_pause_after_a_truncation_is_kept_and_is_no_second_loss() {
    let marks = [AuxFlags::TRUNCATED, AuxFlags::PARTIAL | AuxFlags::SHED].map(|flags| Aux {
        offset: 8,
        size: 0,
        flags,
    });
    let mut run = Run::start(Config::default());
    run.stalled(move |sink| {
        for mark in marks {
            put(sink, &encoded(&Record::Aux(mark)));
        }
    });
    let saved = run.finish();
    assert_eq!(saved.find(|it| if let Record::Aux(aux) = it { Some(aux) } else { None }), marks);
    assert_eq!(saved.outcome.losses, losses_with(|it| it.aux_truncations = 1));
}

#[test]
fn a_malformed_record_is_counted_and_harms_no_other() {
    let mut run = Run::start(Config::default());
    run.stalled(|sink| {
        for record in [&[][..], &[3], &comm()[..40], &[0xff, 0xff, 0xff, 0xff, 0, 0, 8, 0]] {
            put(sink, record);
        }
        sink.trace(PIECE, [b"survivor", &[]]);
    });
    let saved = run.finish();
    assert_eq!(saved.outcome.losses, losses_with(|it| it.other_records = 4));
    assert_eq!(saved.pieces()[0].data, b"survivor");
}
