//! Rows with the cost of their callees, from the call trees.

use auxtrace_decode::Trace;
use rustc_hash::FxHashMap;

use super::rows::{Keys, Source};
use super::timeline::Elapsed;
use super::{Amount, Key, Options, Owner, Row};
use crate::count::Count;
use crate::stacks::tree::{Node, Spent};
use crate::stacks::{FunctionId, Track};

impl From<Spent> for Amount {
    fn from(Spent { instructions, time }: Spent) -> Self {
        Self { instructions, time }
    }
}

/// Whether it stands for time in which no traced instruction ran.
fn is_away(function: FunctionId) -> bool {
    [FunctionId::NOT_TRACED, FunctionId::SWITCHED_OUT, FunctionId::LOST].contains(&function)
}

/// `None` if the options leave the track out.
pub(super) fn owner(trace: &Trace, options: &Options, whose: &Track) -> Option<Owner> {
    // A tree does not say when its stacks ran, so a thread goes by its last name.
    Owner::of(&trace.sideband().scene(&whose.context(), u64::MAX), options)
}

/// The instructions and the time of all `nodes`.
pub(super) fn sum<'a>(nodes: impl Iterator<Item = &'a Node>) -> (u64, Elapsed) {
    let (mut instructions, mut elapsed) = (0_u64, Elapsed::default());
    for Node { function, own, .. } in nodes {
        instructions.grow(own.instructions);
        let time = match *function {
            FunctionId::LOST => &mut elapsed.lost,
            away if is_away(away) => &mut elapsed.off,
            _ => &mut elapsed.traced,
        };
        *time = time.saturating_add(own.time);
    }
    (instructions, elapsed)
}

/// The rows of one owner's tree, in no order.
pub(super) fn rows(owner: &Owner, nodes: &[Node], keys: &mut Keys<'_>) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut row_of_key = FxHashMap::<Key, usize>::default();
    let mut row_of_function = FxHashMap::<FunctionId, Option<usize>>::default();
    // A row's total takes only its outermost frames, so that recursion counts once.
    let mut stack: Vec<Option<usize>> = Vec::new();
    let mut frames_on_stack: Vec<usize> = Vec::new();
    for node in nodes {
        for left in stack.drain(node.depth..).flatten() {
            frames_on_stack[left] -= 1;
        }
        let number = *row_of_function.entry(node.function).or_insert_with(|| {
            let key = keys.key(owner, node.function.index(), &Source::default());
            let key = key.filter(|_| !is_away(node.function))?;
            Some(*row_of_key.entry(key).or_insert_with_key(|key| {
                rows.push(Row { key: key.clone(), ..Row::default() });
                frames_on_stack.push(0);
                rows.len() - 1
            }))
        });
        stack.push(number);
        let Some(number) = number else { continue };
        let row = &mut rows[number];
        row.own.add(node.own.into());
        row.calls.grow(node.calls);
        if frames_on_stack[number] == 0 {
            row.total.get_or_insert_default().add(node.total.into());
        }
        frames_on_stack[number] += 1;
    }
    rows
}
