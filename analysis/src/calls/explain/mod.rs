//! Why one call took longer than another.
//!
//! Both calls' trees are walked together from the root, into each part that holds a tenth of the
//! difference. What a part holds beyond such children of its own is a finding.

mod anatomy;
mod cause;
mod window;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::convert::Infallible;

use auxtrace_decode::Decoder;

use self::anatomy::Anatomy;
pub(super) use self::anatomy::{Cost, Step};
pub(super) use self::cause::Cause;
use self::window::Window;
use super::Clock;
use super::ranking::Call;
use crate::stacks::{Functions, ordered};
use crate::tracepoints::scheduler::Taker;

const MOST_FINDINGS: usize = 5;
/// A part matters if it holds one in this many of the difference.
const PARTS: u64 = 10;

/// A place where the slow call spent more than the typical one.
#[derive(Debug)]
pub(super) struct Finding {
    pub cause: Cause,
    /// From the call down; empty for the call as a whole.
    pub path: Vec<Step>,
    /// In time or in instructions. No other finding counts any of it.
    pub excess: u64,
    /// Of the path's last step with all beneath it, apart from the parts that matter on their own.
    pub costs: [Cost; 2],
}

/// In each pair, the slow call's is first.
#[derive(Debug)]
pub(super) struct Explanation {
    pub calls: [Call; 2],
    /// Whether the clock can tell the calls apart. Otherwise instructions are compared.
    pub is_by_time: bool,
    /// By how much the calls differ.
    pub excess: u64,
    pub causes: BTreeMap<Cause, [Cost; 2]>,
    /// The mean core-to-bus ratios.
    pub ratios: [Option<f64>; 2],
    /// The greatest first.
    pub findings: Vec<Finding>,
    /// Who had the CPU while each call had none.
    pub takers: [Vec<Taker>; 2],
}

impl Explanation {
    /// Decodes again, in the same way, so that the calls are where they were found.
    pub fn new(
        decoder: &Decoder<'_>,
        functions: &Functions,
        calls: [Call; 2],
        is_span: bool,
        clock: Option<Clock>,
    ) -> Self {
        let mut trees = calls.map(|call| Anatomy::new(call, is_span, functions));
        let Ok((windows, _)) = ordered::run_with(
            &window::until_both_end(decoder, calls),
            functions,
            || Window::new(calls),
            |track, change| {
                for tree in trees.iter_mut().filter(|tree| tree.call.track == *track) {
                    tree.follow(change);
                }
                Ok::<(), Infallible>(())
            },
        );
        let mut causes = BTreeMap::<_, [Cost; 2]>::new();
        for (nth, tree) in trees.iter().enumerate() {
            for (&cause, &cost) in
                tree.causes.iter().filter(|it| it.1.count + it.1.time + it.1.instructions > 0)
            {
                causes.entry(cause).or_default()[nth] = cost;
            }
        }
        let [slow, typical] = calls.map(|call| call.length);
        let delay = slow.time.saturating_sub(typical.time);
        let is_by_time = clock.is_some_and(|clock| delay > clock.resolution.unwrap_or(0));
        let excess =
            if is_by_time { delay } else { slow.instructions.saturating_sub(typical.instructions) };
        let ratios = Window::mean_ratios(&windows);
        let takers = super::takers::find(decoder.trace(), calls);
        let mut explanation =
            Self { calls, is_by_time, excess, causes, ratios, takers, findings: Vec::new() };
        explanation.findings = explanation.compare(&trees);
        explanation
    }

    /// The time or the instructions, whichever is compared.
    pub fn amount(&self, cost: Cost) -> u64 {
        if self.is_by_time { cost.time } else { cost.instructions }
    }

    /// How much of the slow call's `cost` the typical call's frequency would have saved.
    fn owed_to_frequency(&self, cost: Cost) -> u64 {
        match self.ratios {
            [Some(slow), Some(typical)] if self.is_by_time && slow < typical => {
                (cost.running as f64 * (1.0 - slow / typical)).round() as u64
            }
            _ => 0,
        }
    }

    fn compare(&self, [slow, typical]: &[Anatomy<'_>; 2]) -> Vec<Finding> {
        let least = self.excess.div_ceil(PARTS).max(1);
        let costs = |ours: usize, theirs: Option<usize>| {
            [slow.nodes[ours].cost, theirs.map_or_else(Cost::default, |it| typical.nodes[it].cost)]
        };
        let excess = |[ours, theirs]: [Cost; 2]| {
            self.amount(ours).saturating_sub(self.owed_to_frequency(ours) + self.amount(theirs))
        };
        // Breadth first. Each part has its parent's place in the list.
        let mut parts = vec![(slow.root, Some(typical.root), None)];
        let mut rests = Vec::new();
        while let Some(&(ours, theirs, _)) = parts.get(rests.len()) {
            let mut rest = costs(ours, theirs);
            for &(step, child) in &slow.nodes[ours].children {
                let twin = theirs.and_then(|parent| typical.child(parent, step));
                let part = costs(child, twin);
                if excess(part) >= least {
                    rest.iter_mut().zip(part).for_each(|(rest, part)| rest.exclude(part));
                    parts.push((child, twin, Some((rests.len(), step))));
                }
            }
            rests.push(rest);
        }
        let mut order: Vec<_> =
            (0..rests.len()).filter(|&index| excess(rests[index]) > 0).collect();
        order.sort_by_key(|&index| Reverse(excess(rests[index])));
        let enough = order.partition_point(|&index| excess(rests[index]) >= least);
        let finding = |index: usize| {
            let upwards = std::iter::successors(parts[index].2, |&(parent, _)| parts[parent].2);
            let mut path: Vec<_> = upwards.map(|(_, step)| step).collect();
            path.reverse();
            let own = path.last().map_or(Cause::OwnCode, |step| step.cause);
            // Many small things of one kind, such as system calls, may be most of it.
            let below = parts.iter().filter_map(|part| part.2).filter(|it| it.0 == index);
            let (skipped, (ours, theirs, _)) =
                (below.map(|it| it.1).collect::<Vec<_>>(), parts[index]);
            let usual = theirs.map(|it| typical.causes_in(it, own, &skipped)).unwrap_or_default();
            let most = slow.causes_in(ours, own, &skipped).into_iter().find(|(cause, cost)| {
                excess([*cost, usual.get(cause).copied().unwrap_or_default()])
                    > excess(rests[index]) / 2
            });
            let cause = most.map_or(own, |(cause, _)| cause);
            Finding { cause, path, excess: excess(rests[index]), costs: rests[index] }
        };
        let mut findings: Vec<_> =
            order.into_iter().take(enough.clamp(1, MOST_FINDINGS)).map(finding).collect();
        let costs = costs(slow.root, Some(typical.root));
        let excess = self.owed_to_frequency(costs[0]);
        if excess >= least {
            findings.retain(|finding| finding.excess >= least);
            findings.push(Finding { cause: Cause::Frequency, path: Vec::new(), excess, costs });
            findings.sort_by_key(|finding| Reverse(finding.excess));
        }
        findings
    }
}
