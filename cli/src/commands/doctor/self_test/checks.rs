//! Compares the flow that was found with the flow that is known.

use std::ops::RangeInclusive;

use auxtrace_decode::{TimeBase, Trace};

use super::flow::Flow;
use super::workload::{self, Step};
use super::workload::{DIRECT, FIRST_INDIRECT, HEADS, LAST_INDIRECT, RECURSIVE, ROUND, TAILS};

pub struct Check {
    pub name: &'static str,
    pub expected: String,
    pub found: String,
    pub passed: bool,
}

impl Check {
    pub fn equal<T: ToString + PartialEq>(name: &'static str, expected: &T, found: &T) -> Self {
        let passed = expected == found;
        Self { name, expected: expected.to_string(), found: found.to_string(), passed }
    }
}

/// The kinds of call that are counted, with their functions.
const COUNTED: [(&str, RangeInclusive<usize>); 5] = [
    ("direct calls", ROUND..=DIRECT),
    ("branches one way", HEADS..=HEADS),
    ("branches the other way", TAILS..=TAILS),
    ("indirect calls", FIRST_INDIRECT..=LAST_INDIRECT),
    ("recursive calls", RECURSIVE..=RECURSIVE),
];

pub fn all(trace: &Trace, flow: &Flow) -> Vec<Check> {
    let expected = workload::steps(workload::SEED);
    let (found, times): (Vec<_>, Vec<_>) = flow.steps.iter().copied().unzip();
    let count = |name, is_counted: &dyn Fn(&&Step) -> bool| {
        let of = |steps: &[Step]| steps.iter().filter(is_counted).count();
        Check::equal(name, &of(&expected), &of(&found))
    };
    let mut checks = Vec::from(COUNTED.map(|(name, functions)| {
        count(name, &|step| matches!(step, Step::Call(callee) if functions.contains(callee)))
    }));
    let wholeness = if trace.is_whole() { "whole" } else { "incomplete" };
    checks.extend([
        count("returns", &|step| matches!(step, Step::Return(_))),
        order(&expected, &found),
        Check::equal("decode errors", &0, &flow.errors),
        Check::equal("gaps", &0, &flow.gaps),
        Check::equal("recording", &"whole", &wholeness),
        rising(&times, trace.time_base()),
    ]);
    if trace.time_base() == TimeBase::Nanoseconds {
        checks.push(within(&times, trace.time_span().as_ref()));
    }
    checks
}

/// How many calls and returns agree, before the first that does not.
fn order(expected: &[Step], found: &[Step]) -> Check {
    let same = expected.iter().zip(found).take_while(|(one, other)| one == other).count();
    let mut check = Check::equal("steps in order", &expected.len(), &same);
    if found.len() > expected.len() && check.passed {
        (check.found, check.passed) = (format!("{same}, and then more"), false);
    }
    check
}

fn rising(times: &[u64], base: TimeBase) -> Check {
    let unit = if base == TimeBase::Nanoseconds { "ns" } else { "ticks" };
    let falls = times.windows(2).filter(|pair| pair[1] < pair[0]).count();
    let rises = times.windows(2).filter(|pair| pair[1] > pair[0]).count();
    let (found, passed) = match times {
        [] | [0, ..] => ("unknown".into(), false),
        _ if falls > 0 => (format!("falls {falls} times"), false),
        [first, .., last] if rises > 0 => {
            (format!("rises {rises} times, by {} {unit} in all", last - first), true)
        }
        _ => ("stands still".into(), false),
    };
    Check { name: "time", expected: "rises".into(), found, passed }
}

/// The kernel dates the program's start and exit by its own clock, so a wrong conversion shows.
fn within(times: &[u64], records: Option<&RangeInclusive<u64>>) -> Check {
    let is_inside = |time: &&u64| records.is_some_and(|span| span.contains(*time));
    let inside = times.iter().filter(is_inside).count();
    let mut check = Check::equal("steps between start and exit", &times.len(), &inside);
    check.passed &= inside > 0;
    check
}
