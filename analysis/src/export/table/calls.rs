//! The table of calls.

use std::io::{self, Write};
use std::ops::Range;

use auxtrace_decode::{Decoder, Shard};

use super::writer::{Kind, Table, id, known};
use crate::Problems;
use crate::export::nesting::{Nesting, Step};
use crate::stacks::ordered::Change;
use crate::stacks::{Ending, Frame, FunctionId, Link, Moment};

const COLUMNS: [(&str, Kind); 16] = [
    ("id", Kind::Number),
    ("parent_id", Kind::Number),
    ("depth", Kind::Number),
    ("pid", Kind::Number),
    ("tid", Kind::Number),
    ("comm", Kind::Text),
    ("in_guest", Kind::Flag),
    ("symbol", Kind::Text),
    ("image", Kind::Text),
    ("call_time", Kind::Number),
    ("return_time", Kind::Number),
    ("time_away", Kind::Number),
    ("instructions", Kind::Number),
    ("self_instructions", Kind::Number),
    ("began", Kind::Text),
    ("ended", Kind::Text),
];

struct Call {
    id: u64,
    function: FunctionId,
    began: &'static str,
    start: Moment,
    time_away: u64,
    in_callees: u64,
}

pub(super) fn write(
    decoder: Decoder<'_>,
    shard: Option<Shard>,
    out: impl Write + Send,
) -> io::Result<Problems> {
    let trace = decoder.trace();
    let mut table = Table::new(&decoder, shard, "calls", COLUMNS, out)?;
    let mut all_rows = 0;
    let nesting = Nesting::new(decoder, |change, _| {
        all_rows += u64::from(matches!(change, Change::Exit(..) | Change::Suspend(_)));
    });
    let (wanted, mut rows) = (shard.map_or(0..u64::MAX, |shard| share(shard, all_rows)), 0);
    let mut stacks: Vec<Vec<Call>> = nesting.tracks.iter().map(|_| Vec::new()).collect();
    let comm = |thread| trace.sideband().comm(thread, u64::MAX);
    let comms: Vec<_> = nesting.tracks.iter().map(|it| table.text(comm(it.thread?)?)).collect();
    let mut calls = 0;
    let problems = nesting.run(|number, at, step| {
        let (owner, stack) = (&nesting.tracks[number], &mut stacks[number]);
        match step {
            Step::Open { frame, is_resumed } => {
                calls += 1;
                let began = if is_resumed { "resumed" } else { beginning(frame) };
                let (id, function) = (calls, frame.function);
                stack.push(Call { id, function, began, start: at, time_away: 0, in_callees: 0 });
            }
            Step::Away(away) => {
                if let Some(call) = stack.last_mut() {
                    call.time_away += away.time.end - away.time.start;
                }
            }
            Step::Close(ending) => {
                let Some(call) = stack.pop() else { return Ok(()) };
                let instructions = at.instructions - call.start.instructions;
                if let Some(caller) = stack.last_mut() {
                    caller.in_callees += instructions;
                    caller.time_away += call.time_away;
                }
                rows += 1;
                if !wanted.contains(&(rows - 1)) {
                    return Ok(());
                }
                let [symbol, image] = table.function(&nesting.functions, call.function);
                let (began, ended) = (table.text(call.began), table.text(end(ending)));
                return table.push([
                    Some(call.id),
                    stack.last().map(|caller| caller.id),
                    Some(stack.len() as u64),
                    id(owner.thread.map(|thread| thread.pid)),
                    id(owner.thread.map(|thread| thread.tid)),
                    comms[number],
                    Some(owner.in_guest.into()),
                    symbol,
                    image,
                    known(call.start.time),
                    known(at.time),
                    known(at.time).and(Some(call.time_away)),
                    Some(instructions),
                    Some(instructions - call.in_callees),
                    began,
                    ended,
                ]);
            }
            Step::Event(_) | Step::Clock => {}
        }
        Ok(())
    })?;
    table.finish().map(|()| problems)
}

/// The numbers of the shard's rows, from 0.
fn share(shard: Shard, rows: u64) -> Range<u64> {
    let end = |number| (u128::from(rows) * u128::from(number) / u128::from(shard.count())) as u64;
    end(shard.number() - 1)..end(shard.number())
}

fn beginning(frame: &Frame) -> &'static str {
    match frame.link {
        _ if !frame.is_seen => "inferred",
        Link::Syscall => "syscall",
        Link::Interrupt | Link::Fault => "interrupt",
        Link::Entered => "entered",
        Link::Visit => "jump",
        _ => "call",
    }
}

fn end(ending: Option<Ending>) -> &'static str {
    match ending {
        Some(Ending::Returned) => "return",
        Some(Ending::TailCalled) => "tail_call",
        Some(Ending::Unwound) => "unwound",
        Some(Ending::Cut) => "cut",
        None => "suspended",
    }
}
