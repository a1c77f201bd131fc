//! The order in which bursts are replayed.
//!
//! Chunks come in the order of their starts, but those of different CPUs overlap, and a thread may
//! go back and forth between them. So bursts wait until no later chunk can hold an earlier one.

use std::collections::BTreeMap;

use super::log::{Burst, Log};

/// A burst's start, and its chunk's place in the order of joining.
type Turn = (u64, usize);

pub(super) struct Turns<W> {
    /// Each log under the turn of its next burst, with that burst's number.
    waiting: BTreeMap<Turn, (Box<Log<W>>, usize)>,
    joined: usize,
}

impl<W> Default for Turns<W> {
    fn default() -> Self {
        Self { waiting: BTreeMap::new(), joined: 0 }
    }
}

impl<W> Turns<W> {
    /// Adds the next chunk's log, and gives `take` every burst that starts by `horizon`.
    pub fn join(&mut self, log: Log<W>, horizon: u64, mut take: impl FnMut(&Log<W>, &Burst)) {
        if let Some(first) = log.moves.bursts.first() {
            self.waiting.insert((first.start.time, self.joined), (Box::new(log), 0));
        }
        self.joined += 1;
        let last = (horizon, usize::MAX);
        while let Some(next) = self.waiting.first_entry().filter(|it| *it.key() <= last) {
            let ((_, chunk), (log, first)) = next.remove_entry();
            let rival = self.waiting.first_key_value().map_or(last, |(turn, _)| last.min(*turn));
            for (nth, burst) in log.moves.bursts.iter().enumerate().skip(first) {
                let turn = (burst.start.time, chunk);
                if turn > rival {
                    self.waiting.insert(turn, (log, nth));
                    break;
                }
                take(&log, burst);
            }
        }
    }
}
