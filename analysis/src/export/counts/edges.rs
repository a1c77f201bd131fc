//! Taken branches, by the addresses at which they ran.

use std::convert::Infallible;
use std::io::{self, Write};

use auxtrace_decode::Decoder;
use auxtrace_decode::flow::{Chunk, Code, Consumer, Event, Path, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::table::Table;
use crate::Problems;
use crate::parts::{Kind, Part};

/// How often each branch was taken, over any number of traces.
#[derive(Debug, Default)]
pub struct Edges {
    counts: FxHashMap<(u64, u64), u64>,
}

impl Edges {
    /// Runs `decoder` and adds the branches that it finds. Returns what could not be decoded.
    pub fn add(&mut self, decoder: &Decoder<'_>) -> Problems {
        let Ok(counters) = decoder.run(EdgeCounter::default, |_, ()| Ok::<(), Infallible>(()));
        let mut problems = Problems::default();
        for counter in counters {
            super::add_counts(&mut self.counts, counter.edges.counts);
            problems.merge(&counter.problems);
        }
        problems
    }

    /// Runs `decoder` on its shard.
    pub fn part(decoder: &Decoder<'_>) -> Part {
        let mut edges = Self::default();
        let problems = edges.add(decoder);
        Part::new::<Sharded>(decoder, &problems, (), Sums(edges.counts))
    }

    /// Writes a `FROM TO COUNT` line for each, in order of the addresses, which are hexadecimal.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        write_edges(self.counts.iter().map(|(&edge, &count)| (edge, count)).collect(), out)
    }
}

pub(crate) struct Sharded;

#[derive(Serialize, Deserialize)]
pub(crate) struct Sums(#[serde(serialize_with = "super::in_order")] FxHashMap<(u64, u64), u64>);

impl Kind for Sharded {
    type Settings = ();
    type Piece = Sums;
    type Total = Sums;
    type Output = Edges;

    fn command((): &()) -> String {
        "export --format edges".to_owned()
    }

    fn join((): &(), sums: &mut Sums, next: Sums) {
        Self::add(&(), sums, next);
    }

    fn fold((): &(), sums: Sums) -> Sums {
        sums
    }

    fn add((): &(), sums: &mut Sums, other: Sums) {
        super::add_counts(&mut sums.0, other.0);
    }

    fn finish((): (), sums: Sums) -> Edges {
        Edges { counts: sums.0 }
    }
}

pub(super) fn write_edges(
    mut edges: Vec<((u64, u64), u64)>,
    mut out: impl Write,
) -> io::Result<()> {
    edges.sort_unstable();
    edges.iter().try_for_each(|((from, to), count)| writeln!(out, "{from:x} {to:x} {count}"))
}

#[derive(Default)]
struct EdgeCounter {
    /// By path, start and next address.
    visits: Table<3>,
    edges: Edges,
    stream: usize,
    problems: Problems,
}

impl EdgeCounter {
    #[cold]
    fn first_visit(&mut self, path: u64, start: u64, next: u64) {
        self.visits.insert([path, start, next]);
    }
}

impl Consumer for EdgeCounter {
    type Output = ();

    fn begin_chunk(&mut self, chunk: &Chunk) {
        self.stream = chunk.stream;
    }

    fn path(&mut self, path: Path<'_>) {
        self.paths(std::iter::once(path));
    }

    #[inline]
    fn paths<'p>(&mut self, paths: impl Iterator<Item = Path<'p>> + Clone) {
        self.visits.warm(paths.clone());
        for path in paths {
            let id = path.id().index() as u64;
            if !self.visits.hit([id, path.start(), path.next()]) {
                self.first_visit(id, path.start(), path.next());
            }
        }
    }

    fn event(&mut self, event: &Event, _: Time) {
        self.problems.record(event, self.stream);
    }

    fn end_chunk(&mut self) {}

    fn release(&mut self, code: Code<'_>) {
        for ([path, start, next], count) in std::mem::take(&mut self.visits).into_counts() {
            let ranges = code.path(path as usize, start).ranges();
            let last = ranges.len() - 1;
            for (at, branch) in ranges.enumerate().filter_map(|(at, it)| Some((at, it.branch()?))) {
                if branch.taken && !branch.ends_trace {
                    let to = if at == last { next } else { branch.to };
                    *self.edges.counts.entry((branch.from, to)).or_default() += count;
                }
            }
        }
    }
}
