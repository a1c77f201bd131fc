//! Taken branches, by the addresses at which they ran.

use std::convert::Infallible;
use std::io::{self, Write};

use auxtrace_decode::Decoder;
use auxtrace_decode::flow::{Chunk, Code, Consumer, Event, Path, Time};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::table::Table;
use super::tally::summed;
use crate::Problems;
use crate::crew::Crew;
use crate::parts::{Kind, Part};

/// How often each branch was taken, over any number of traces.
#[derive(Debug, Default)]
pub struct Edges {
    /// In order.
    counts: Vec<Counted>,
    threads: usize,
}

type Counted = ((u64, u64), u64);

const EDGES_PER_JOB: usize = 4096;

impl Edges {
    /// Runs `decoder` and adds the branches that it finds. Returns what could not be decoded.
    pub fn add(&mut self, decoder: &Decoder<'_>) -> Problems {
        let Ok(counters) = decoder.run(EdgeCounter::default, |_, ()| Ok::<(), Infallible>(()));
        let mut problems = Problems::default();
        for counter in &counters {
            problems.merge(&counter.problems);
        }
        self.threads = decoder.threads();
        let crew = Crew::new(self.threads);
        let mut lists = crew.map(counters, |counter| summed(counter.edges));
        lists.push(std::mem::take(&mut self.counts));
        self.counts = merged(&lists, &crew);
        problems
    }

    /// Runs `decoder` on its shard.
    pub fn part(decoder: &Decoder<'_>) -> Part {
        let mut edges = Self::default();
        let problems = edges.add(decoder);
        Part::new::<Sharded>(decoder, &problems, (), Sums(edges.counts.into_iter().collect()))
    }

    /// Writes a `FROM TO COUNT` line for each, in order of the addresses, which are hexadecimal.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        write_edges(&self.counts, &Crew::new(self.threads), out)
    }
}

/// Each job adds up one span of addresses from all the lists, which are in order.
fn merged(lists: &[Vec<Counted>], crew: &Crew) -> Vec<Counted> {
    let Some(longest) = lists.iter().max_by_key(|list| list.len()) else { return Vec::new() };
    let start = |list: &[Counted], job: usize| match longest.get(job * EDGES_PER_JOB) {
        Some(_) if job == 0 => 0,
        Some((border, _)) => list.partition_point(|(edge, _)| edge < border),
        None => list.len(),
    };
    let spans = crew.map(0..longest.len().div_ceil(EDGES_PER_JOB), |job| {
        summed(lists.iter().flat_map(|list| &list[start(list, job)..start(list, job + 1)]).copied())
    });
    spans.concat()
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
        Edges { counts: summed(sums.0), threads: 1 }
    }
}

pub(super) fn write_edges(edges: &[Counted], crew: &Crew, mut out: impl Write) -> io::Result<()> {
    let lines = |edges: &[Counted]| {
        let mut text = Vec::new();
        for ((from, to), count) in edges {
            writeln!(text, "{from:x} {to:x} {count}")?;
        }
        io::Result::Ok(text)
    };
    crew.stream(edges.chunks(EDGES_PER_JOB), lines).try_for_each(|text| out.write_all(&text?))
}

#[derive(Default)]
struct EdgeCounter {
    /// By path, start and next address.
    visits: Table<3>,
    edges: FxHashMap<(u64, u64), u64>,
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
                    *self.edges.entry((branch.from, to)).or_default() += count;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn lists_that_span_several_jobs_add_up() {
        let list = |range: std::ops::Range<u64>, step| {
            range.step_by(step).map(|it| ((it / 2, it % 2), it)).collect::<Vec<_>>()
        };
        let lists = [list(0..30_000, 7), list(100..20_000, 2), Vec::new(), list(8000..9000, 1)];
        let mut expected = BTreeMap::new();
        for (edge, count) in lists.iter().flatten() {
            *expected.entry(*edge).or_default() += count;
        }
        assert_eq!(merged(&lists, &Crew::new(3)), Vec::from_iter(expected));
    }
}
