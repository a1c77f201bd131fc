//! Several inputs as one.

use rustc_hash::FxHashSet;

use super::Input;
use super::error::{OpenError, OpenProblem};
use crate::sideband::Change;

/// Joins one input or more.
pub(super) fn all(mut inputs: Vec<Input>) -> Result<Input, OpenError> {
    let claims: Vec<_> =
        if inputs.len() > 1 { inputs.iter().map(claims).collect() } else { Vec::new() };
    for later in 1..inputs.len() {
        for earlier in 0..later {
            let shared = !claims[earlier].is_disjoint(&claims[later]);
            let [earlier, later] = [&inputs[earlier], &inputs[later]];
            if let Some(reason) = conflict(earlier, later, shared) {
                let other = earlier.path.clone();
                return Err(OpenProblem::Incompatible { other, reason }.at(&later.path));
            }
        }
    }
    date_initial_state(&mut inputs);
    let mut joined = inputs.remove(0);
    for input in inputs {
        if !joined.has_trace() {
            (joined.pt, joined.clock) = (input.pt, input.clock);
        }
        joined.streams.extend(input.streams);
        joined.rings.extend(input.rings);
        joined.history.changes.extend(input.history.changes);
        joined.history.processes.extend(input.history.processes);
        joined.history.kernel.extend(input.history.kernel);
        joined.history.kernel_changes.extend(input.history.kernel_changes);
        joined.history.anchor = joined.history.anchor.or(input.history.anchor);
        joined.history.guest_anchor = joined.history.guest_anchor.or(input.history.guest_anchor);
        joined.facts.merge(input.facts);
    }
    Ok(joined)
}

/// Something that has one timeline, however many inputs speak of it.
#[derive(PartialEq, Eq, Hash)]
enum Claim {
    Process(i32),
    Cpu(u32),
}

fn claims(input: &Input) -> FxHashSet<Claim> {
    let mapped = input.history.changes.iter().filter_map(|(_, change)| match change {
        Change::Map { pid, .. } => Some(Claim::Process(*pid)),
        _ => None,
    });
    mapped.chain(input.all_streams().filter_map(|stream| stream.cpu.map(Claim::Cpu))).collect()
}

fn conflict(one: &Input, other: &Input, shared: bool) -> Option<&'static str> {
    let both_traced = one.has_trace() && other.has_trace();
    if one.kind != other.kind {
        Some("they are of different kinds")
    } else if one.history.timed != other.history.timed || both_traced && one.clock != other.clock {
        Some("their clocks differ")
    } else if both_traced && one.pt != other.pt {
        Some("they were traced on different processors or with different settings")
    } else if shared && !(precedes(one, other) || precedes(other, one)) {
        Some("they describe the same process or CPU, and not one after the other")
    } else {
        None
    }
}

fn precedes(one: &Input, other: &Input) -> bool {
    let spans = one.facts.span.as_ref().zip(other.facts.span.as_ref());
    one.history.timed && spans.is_some_and(|(one, other)| one.end() < other.start())
}

/// A recording describes its initial state at time 0. That must not reach back into the
/// recordings before it.
fn date_initial_state(inputs: &mut [Input]) {
    for index in 0..inputs.len() {
        let earlier = inputs.iter().filter(|other| precedes(other, &inputs[index]));
        if let Some(end) = earlier.filter_map(|other| Some(*other.facts.span.as_ref()?.end())).max()
        {
            let undated = inputs[index].history.changes.iter_mut().filter(|(time, _)| *time == 0);
            undated.for_each(|(time, _)| *time = end + 1);
        }
    }
}
