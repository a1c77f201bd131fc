//! The marks that say how far a recording is complete.

use std::time::Duration;

use super::script::{BUFFER_SIZE, PIECE, Run, pattern};
use crate::reader::{Command, Config, Mark};

/// Each command causes a round, and each round a look at progress.
fn start() -> Run {
    Run::start(Config { marks_progress: true, interval: Duration::ZERO, ..Config::default() })
}

#[test]
fn a_mark_follows_the_trace_that_it_covers() {
    let mut run = start();
    for time in 1..=3 {
        run.send(Command::Echo);
        assert!(matches!(run.next_mark(), Some(Mark::Complete(told)) if told == time));
        assert_eq!(run.pieces, time);
        assert!(matches!(run.next_mark(), Some(Mark::Echo)));
    }
}

#[test]
fn a_crowded_buffer_gets_no_mark_until_it_has_been_read() {
    let mut run = start();
    run.queue(Box::new(|sink| {
        sink.trace(PIECE, [&pattern(2 * BUFFER_SIZE), &[]]);
        Ok(())
    }));
    // The drain that answers the sync comes after the look at progress.
    run.drains.iter().nth(1).unwrap();
    assert!(matches!(run.next_mark(), Some(Mark::Synced)));
    run.send(Command::Echo);
    assert!(matches!(run.next_mark(), Some(Mark::Complete(2))));
    assert!(run.finish().outcome.losses.aux_bytes > BUFFER_SIZE as u64);
}
