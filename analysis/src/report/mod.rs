//! Profiles: the instructions, time and calls of each function, thread or source line.
//!
//! Instructions are exact. The trace's clock steps only now and then, so each step is shared evenly
//! among the instructions since the one before. A step that ends while tracing is off or the flow
//! is lost is charged to no function.
//!
//! A flat profile counts paths and keeps no stack. The other [`View`]s read the call trees.

pub(crate) mod annotate;
mod children;
pub(crate) mod flat;
mod graph;
mod json;
mod options;
mod profiler;
mod rows;
mod sites;
pub(crate) mod stacked;
pub(crate) mod table;
#[cfg(test)]
mod tests;
mod text;
mod timeline;

use std::borrow::Cow;

use auxtrace_decode::{Decoder, TimeBase, Trace};
use serde::{Deserialize, Serialize};

pub use self::annotate::Annotation;
use self::graph::{Graph, Pruner};
pub use self::options::{Options, SortKey, UnknownSortKey, View};
use self::profiler::Profile;
use self::rows::Keys;
pub use self::rows::{Amount, Key, Owner, Row};
use self::timeline::Elapsed;
use crate::count::Count;
use crate::parts::Part;
use crate::stacks::Function;
use crate::stacks::tree::CallTrees;
use crate::{Problems, UnknownFunction};

/// Of everything, also what the options leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Totals {
    instructions: u64,
    elapsed: Elapsed,
    /// `None` if no clock ever stepped, or if they count in different units.
    time_base: Option<TimeBase>,
    is_emulated: bool,
    has_mixed_units: bool,
}

impl Totals {
    fn new(instructions: u64, elapsed: Elapsed, trace: &Trace) -> Self {
        Self::blank(trace).filled(instructions, elapsed)
    }

    /// All that is known without decoding.
    fn blank(trace: &Trace) -> Self {
        Self::empty(trace.time_base(), trace.is_emulated())
    }

    fn empty(time_base: TimeBase, is_emulated: bool) -> Self {
        Self {
            instructions: 0,
            elapsed: Elapsed::default(),
            time_base: Some(time_base),
            is_emulated,
            has_mixed_units: false,
        }
    }

    fn filled(self, instructions: u64, elapsed: Elapsed) -> Self {
        let time_base = self.time_base.filter(|_| elapsed != Elapsed::default());
        Self { instructions, elapsed, time_base, ..self }
    }

    /// Adds another recording's.
    fn add(&mut self, other: Self) {
        let differ = self.unit().zip(other.unit()).is_some_and(|(a, b)| a != b);
        self.instructions.grow(other.instructions);
        self.elapsed.add(other.elapsed);
        self.is_emulated |= other.is_emulated;
        self.has_mixed_units |= other.has_mixed_units || differ;
        self.time_base = self.time_base.or(other.time_base).filter(|_| !self.has_mixed_units);
    }

    /// Instructions without a clock have a unit of their own. With neither, any unit fits.
    #[expect(clippy::option_option, reason = "the inner one is a field")]
    fn unit(&self) -> Option<Option<TimeBase>> {
        (self.instructions > 0 || self.time_base.is_some()).then_some(self.time_base)
    }

    /// What own costs are shares of.
    fn traced(&self) -> Amount {
        Amount { instructions: self.instructions, time: self.elapsed.traced }
    }

    /// What total costs are shares of.
    fn whole(&self) -> Amount {
        let Elapsed { traced, off, lost } = self.elapsed;
        Amount { time: traced.saturating_add(off).saturating_add(lost), ..self.traced() }
    }
}

/// Rows in falling order of cost, and perhaps the call tree.
#[derive(Debug)]
pub struct Report {
    options: Options,
    rows: Vec<Row>,
    graphs: Vec<Graph>,
    totals: Totals,
    problems: Problems,
    line_problems: Vec<String>,
    unknown_function: Option<UnknownFunction>,
    /// How many may write it out.
    threads: usize,
}

impl Report {
    /// Runs `decoder`, and ranks what it finds.
    pub fn new(decoder: &Decoder<'_>, options: &Options) -> Self {
        let report = match options.view {
            View::Flat | View::Inlined => Self::flat(decoder, options),
            View::Children | View::CallGraph { .. } => Self::with_stacks(decoder, options),
        };
        Self { threads: decoder.threads(), ..report.ranked() }
    }

    /// Profiles the shard that `decoder` has.
    pub fn part(decoder: &Decoder<'_>, options: &Options) -> Part {
        if matches!(options.view, View::Children | View::CallGraph { .. }) {
            return stacked::part(decoder, options);
        }
        let (piece, problems) = flat::Piece::new(decoder, options);
        Part::new::<flat::Sharded>(decoder, &problems, options.clone(), piece)
    }

    fn ranked(mut self) -> Self {
        let options = &self.options;
        if self.totals.has_mixed_units {
            let amounts =
                self.rows.iter_mut().flat_map(|it| it.total.iter_mut().chain([&mut it.own]));
            amounts.for_each(|amount| amount.time = 0);
        }
        let rank = |row: &Row| (row.total.unwrap_or(row.own).rank(options), row.own.rank(options));
        self.rows
            .sort_unstable_by(|a, b| (rank(a), &a.key, a.calls).cmp(&(rank(b), &b.key, b.calls)));
        self.graphs.sort_by_key(|graph| graph.total.rank(options));
        self
    }

    fn flat(decoder: &Decoder<'_>, options: &Options) -> Self {
        let profile = Profile::new(decoder, options, options.grain());
        let (sums, line_problems) = rows::group(&profile, options, |_| ());
        let rows: Vec<_> = sums.into_iter().filter_map(|((_, key), sum)| sum.row(key)).collect();
        let unknown_function = unknown_function(options, &rows, || code_names(&profile.functions));
        let Profile { totals, problems, .. } = profile;
        Self {
            options: options.clone(),
            rows,
            graphs: Vec::new(),
            totals,
            problems,
            line_problems: line_problems.into_list(),
            unknown_function,
            threads: 1,
        }
    }

    fn with_stacks(decoder: &Decoder<'_>, options: &Options) -> Self {
        let trace = decoder.trace();
        let (trees, problems) = CallTrees::new(decoder, |it| children::owner(trace, options, it));
        Self { problems, ..Self::from_trees(trees, options, trace.time_base()) }
    }

    fn from_trees(trees: CallTrees<Option<Owner>>, options: &Options, time_base: TimeBase) -> Self {
        let (instructions, elapsed) = children::sum(trees.trees.iter().flat_map(|it| &it.1));
        let totals = Totals::empty(time_base, trees.is_emulated).filled(instructions, elapsed);
        let owners = trees.trees.into_iter().filter_map(|(owner, nodes)| Some((owner?, nodes)));
        let mut keys = Keys::new(options, &trees.functions);
        let (mut rows, mut graphs) = (Vec::new(), Vec::new());
        for (owner, nodes) in owners {
            rows.extend(children::rows(&owner, &nodes, &mut keys));
            if let View::CallGraph { max_stack } = options.view {
                let pruner = Pruner { options, totals: &totals, max_stack };
                graphs.push(pruner.graph(owner, &nodes, &mut keys));
            }
        }
        graphs.retain(|graph| !graph.branches.is_empty());
        let unknown_function = unknown_function(options, &rows, || code_names(&trees.functions));
        let (options, problems) = (options.clone(), Problems::default());
        Self {
            options,
            rows,
            graphs,
            totals,
            problems,
            line_problems: Vec::new(),
            unknown_function,
            threads: 1,
        }
    }

    /// What it was made with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// What ran, costliest first, whatever [`Options::percent_limit`] is.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// What could not be decoded.
    pub fn problems(&self) -> &Problems {
        &self.problems
    }

    /// A message for each image whose source lines were wanted, and could not all be read.
    pub fn line_problems(&self) -> &[String] {
        &self.line_problems
    }

    /// Whether times are left out because recordings differ: nanoseconds, ticks or no clock.
    pub fn has_mixed_units(&self) -> bool {
        self.totals.has_mixed_units
    }

    /// The first of [`Options::symbols`] that no function has as its name.
    pub fn unknown_function(&self) -> Option<&UnknownFunction> {
        self.unknown_function.as_ref()
    }

    /// The rows to print, and the rest.
    fn split_rows(&self, limit: usize) -> (&[Row], &[Row]) {
        let measure = |it: Amount| if self.options.by_time { it.time } else { it.instructions };
        let large = self.rows.partition_point(|row| {
            let (part, whole) =
                row.total.map_or((row.own, self.totals.traced()), |it| (it, self.totals.whole()));
            self.options.is_over_limit(measure(part), measure(whole))
        });
        self.rows.split_at(large.min(limit))
    }
}

fn code_names(functions: &[Function]) -> impl Iterator<Item = Cow<'_, str>> {
    functions.iter().filter(|it| it.start().is_some()).map(Function::name)
}

/// `in_code` gives the names of the functions that ran.
fn unknown_function<'a, Names: Iterator<Item = Cow<'a, str>>>(
    options: &Options,
    rows: &'a [Row],
    in_code: impl Fn() -> Names,
) -> Option<UnknownFunction> {
    // Inlined functions are known only by their rows.
    let in_rows = || rows.iter().filter_map(|row| Some(row.key.function.as_deref()?.into()));
    let names = || in_rows().chain(in_code());
    let unknown = options.symbols.iter().find(|&wanted| names().all(|name| name != *wanted))?;
    Some(UnknownFunction::among(unknown, names()))
}
