//! A flow consumer: counts the branches of a trace by kind.
//!
//!     cargo run --release --example branches -- testdata/demo/perf.data

#[cfg(test)]
#[path = "tests/branches.rs"]
mod tests;

use std::collections::BTreeMap;
use std::convert::Infallible;

use auxtrace_decode::{Consumer, Decoder, Event, OpenOptions, Path, Time, Trace};
use auxtrace_isa::Kind;

/// Each worker thread has one of these, and empties it at the end of each chunk.
#[derive(Default)]
struct Census(BTreeMap<&'static str, u64>);

impl Census {
    fn add(&mut self, what: &'static str, count: u64) {
        *self.0.entry(what).or_default() += count;
    }
}

impl Consumer for Census {
    type Output = Self;

    /// A path is a few ranges of instructions, each of which may end in a branch.
    fn path(&mut self, path: Path<'_>) {
        self.add("instructions", path.instructions().into());
        for branch in path.ranges().filter_map(|range| range.branch()) {
            let what = match branch.kind {
                Kind::Syscall => "system calls",
                _ if !branch.taken => "conditions not taken",
                _ if branch.conditional => "conditions taken",
                Kind::Call if branch.direct => "direct calls",
                Kind::Call => "indirect calls",
                Kind::Return => "returns",
                Kind::Jump => "jumps",
                _ => "other branches",
            };
            self.add(what, 1);
        }
    }

    /// Damage does not stop decoding, so a consumer that cares must count it.
    fn event(&mut self, event: &Event, _now: Time) {
        if matches!(event, Event::Error(_) | Event::Gap { .. }) {
            self.add("errors and gaps", 1);
        }
    }

    fn end_chunk(&mut self) -> Self {
        std::mem::take(self)
    }
}

fn census(trace: &Trace) -> BTreeMap<&'static str, u64> {
    let mut total = Census::default();
    // Chunks decode on all cores. This closure gets their results here, in time order.
    let Ok(_) = Decoder::new(trace).run(Census::default, |_chunk, part| {
        part.0.into_iter().for_each(|(what, count)| total.add(what, count));
        Ok::<(), Infallible>(())
    });
    total.0
}

fn main() -> anyhow::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or_else(|| "perf.data".into());
    let trace = Trace::open([path], &OpenOptions::default())?;
    for (what, count) in census(&trace) {
        println!("{count:>12}  {what}");
    }
    Ok(())
}
