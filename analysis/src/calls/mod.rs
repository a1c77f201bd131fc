//! How long each call took: distributions, the slowest calls, and why one was slow.
//!
//! A call lasts from the clock's reading at its call to that at its return. Workers add the calls
//! that they can match to histograms of their own, so memory does not grow with the trace.
//!
//! ```
//! use auxtrace_analysis::calls::{Calls, Options, Subject};
//! use auxtrace_decode::{Decoder, OpenOptions, Trace};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/demo"))?;
//! let trace = Trace::open(["perf.data"], &OpenOptions::default())?;
//! let mut options = Options::default();
//! options.subject = Subject::Functions(vec!["is_prime".into()]);
//! let mut text = Vec::new();
//! Calls::new(&Decoder::new(&trace), &options)?.write_text(&mut text, 1)?;
//! assert!(String::from_utf8(text)?.contains("is_prime"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod explain;
mod gather;
mod histogram;
mod json;
mod ranking;
pub(crate) mod sharded;
mod spans;
mod subject;
mod takers;
mod tally;
mod text;
mod triggers;

use std::cmp::Reverse;

use auxtrace_decode::{Decoder, TimeBase, Trigger};
use serde::{Deserialize, Serialize};

use self::explain::{Explanation, Finding, Step};
use self::histogram::Histogram;
use self::ranking::{Call, Goal};
use self::subject::is_named;
pub use self::subject::{Mark, Subject};
use self::tally::{Gathered, Tally};
use crate::stacks::shards::Pass;
use crate::stacks::{Function, FunctionId, Functions};
use crate::{Problems, UnknownFunction};

/// What to measure, and what to say about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The calls or spans.
    pub subject: Subject,
    /// How many of the slowest to list.
    pub slowest: usize,
    /// Whether to set a slow call beside a typical one, which takes two more passes. Of several
    /// functions it takes the one whose slowest call is furthest above its median.
    pub explain: bool,
}

impl Options {
    fn gather(&self, pass: Pass<'_>, functions: &Functions) -> (Gathered, Problems) {
        let is_wanted = |id| match &self.subject {
            Subject::Functions(names) => names.iter().any(|it| is_named(&functions.get(id), it)),
            _ => true,
        };
        let goal = (self.slowest > 0).then_some(Goal::Slowest(self.slowest));
        self.seek(pass, functions, &is_wanted, goal.as_slice())
    }

    fn seek(
        &self,
        pass: Pass<'_>,
        functions: &Functions,
        is_wanted: gather::Filter<'_>,
        goals: &[Goal],
    ) -> (Gathered, Problems) {
        match &self.subject {
            Subject::Spans(from, to) => spans::spans(pass, functions, [from, to], goals),
            _ => gather::calls(pass, functions, is_wanted, goals),
        }
    }
}

/// Why there is no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No function of the name ran.
    #[error(transparent)]
    UnknownFunction(#[from] UnknownFunction),
    /// No PTWRITE wrote the value.
    #[error(
        "no PTWRITE in this trace wrote {0:#x}; `auxtrace script --itrace=w` lists the values, \
         which only a recording with intel_pt/ptw/ has"
    )]
    UnknownValue(u64),
    /// [`Calls::part`] was asked to explain.
    #[error(
        "--explain decodes the trace again, so it has no partial result; make the parts with \
         --slowest N, then run `auxtrace calls --explain --time FROM,TO` on the recording, with \
         some time around a call that the merge lists"
    )]
    PartialExplanation,
}

/// What is known without decoding.
#[derive(Serialize, Deserialize)]
pub(crate) struct Facts {
    is_emulated: bool,
    triggers: Vec<Trigger>,
}

impl Facts {
    fn of(decoder: &Decoder<'_>) -> Self {
        Self { is_emulated: decoder.trace().is_emulated(), triggers: decoder.triggers() }
    }
}

#[derive(Clone, Copy, Debug)]
struct Clock {
    base: TimeBase,
    /// Its median step; `None` if it moved only while nothing was traced.
    resolution: Option<u64>,
}

/// The lengths of a trace's calls.
#[derive(Debug)]
pub struct Calls {
    options: Options,
    functions: Vec<Function>,
    /// The costliest first.
    rows: Vec<(FunctionId, Tally)>,
    slowest: Vec<Call>,
    /// The recording of each of those, if there are several.
    origins: Vec<String>,
    explanation: Option<Explanation>,
    /// `None` if the trace has none that moves.
    clock: Option<Clock>,
    is_emulated: bool,
    triggers: Vec<Trigger>,
    problems: Problems,
    /// How many may write it out.
    threads: usize,
}

impl Calls {
    /// Runs `decoder`, and measures what `options` name.
    pub fn new(decoder: &Decoder<'_>, options: &Options) -> Result<Self, Error> {
        let (functions, base) = (Functions::default(), decoder.trace().time_base());
        let (gathered, problems) = options.gather(Pass::Whole(decoder), &functions);
        let calls =
            Self::rank(options.clone(), functions.list(), gathered, base, Facts::of(decoder))?;
        let explanation = options.explain.then(|| calls.explain(decoder, &functions)).flatten();
        let (functions, threads) = (functions.into_list(), decoder.threads());
        Ok(Self { functions, explanation, problems, threads, ..calls })
    }

    fn rank(
        options: Options,
        functions: Vec<Function>,
        Gathered { tallies, mut ranked, steps, was_passed }: Gathered,
        base: TimeBase,
        Facts { is_emulated, triggers }: Facts,
    ) -> Result<Self, Error> {
        options.subject.check_values(was_passed)?;
        options.subject.check_names(&functions)?;
        let resolution = steps.percentile(50);
        let is_timed = resolution.is_some() || tallies.values().any(|it| it.time.total() > 0);
        let cost = |(_, it): &(_, Tally)| Reverse((it.time.total(), it.instructions.total()));
        let mut rows = Vec::from_iter(tallies);
        rows.sort_by_cached_key(cost);
        // Names may have to be demangled, so only ties ask for them.
        for tied in rows.chunk_by_mut(|a, b| cost(a) == cost(b)) {
            tied.sort_by_cached_key(|(id, _)| functions[id.index()].sort_key());
        }
        Ok(Self {
            options,
            functions,
            rows,
            slowest: ranked.pop().unwrap_or_default(),
            origins: Vec::new(),
            explanation: None,
            clock: is_timed.then_some(Clock { base, resolution }),
            is_emulated,
            triggers,
            problems: Problems::default(),
            threads: 1,
        })
    }

    fn explain(&self, decoder: &Decoder<'_>, functions: &Functions) -> Option<Explanation> {
        let whole = self.rows.iter().filter(|row| row.1.calls() > 0);
        let (only, tally) = whole.min_by_key(|row| Reverse(row.1.spread()))?;
        let goals = [Goal::Slowest(1), Goal::Nearest(tally.median())];
        let (found, _) =
            self.options.seek(Pass::Whole(decoder), functions, &|id| id == *only, &goals);
        let pair = found.ranked.concat().try_into().ok()?;
        Some(Explanation::new(decoder, functions, pair, self.is_of_spans(), self.clock))
    }

    /// What could not be decoded.
    pub fn problems(&self) -> &Problems {
        &self.problems
    }

    fn is_of_spans(&self) -> bool {
        matches!(self.options.subject, Subject::Spans(..))
    }

    fn resolution(&self) -> Option<u64> {
        self.clock?.resolution
    }

    /// Whether `time` is less than a step of the clock. Rounding makes equal steps differ a little.
    fn is_too_short(&self, time: Option<u64>) -> bool {
        time.zip(self.resolution()).is_some_and(|(time, step)| time < step - step / 50)
    }

    /// Its times, or its counts of instructions if the trace has none.
    fn lengths<'a>(&self, tally: &'a Tally) -> &'a Histogram {
        if self.clock.is_some() { &tally.time } else { &tally.instructions }
    }

    /// What a row measures. It is not escaped.
    fn name(&self, id: FunctionId) -> String {
        match &self.options.subject {
            Subject::Spans(from, to) => format!("{from} to {to}"),
            _ => self.functions[id.index()].name().into_owned(),
        }
    }

    /// The names from the explained call down to a finding. They are not escaped.
    fn path(&self, explanation: &Explanation, finding: &Finding) -> Vec<String> {
        let name = |step: &Step| match step.function {
            Some(id) => self.functions[id.index()].name().into_owned(),
            None => format!("[{}]", step.cause.names().1),
        };
        let root = self.name(explanation.calls[0].function);
        std::iter::once(root).chain(finding.path.iter().map(name)).collect()
    }
}
