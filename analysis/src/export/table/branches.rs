//! The table of branches.

use std::io::{self, Write};

use auxtrace_decode::flow::{Branch, Chunk, Code, Consumer, Context, EndCause, Event, Path, Time};
use auxtrace_decode::{Decoder, Shard, Sideband};
use auxtrace_isa::Kind as Instruction;

use super::writer::{Kind, Table, id, known};
use crate::Problems;
use crate::stacks::{FunctionId, Functions};

/// A byte of trace may make several rows, and a chunk's rows are held until they are written.
const CHUNK_BYTES: usize = 16 << 10;

const COLUMNS: [(&str, Kind); 15] = [
    ("id", Kind::Number),
    ("time", Kind::Number),
    ("cpu", Kind::Number),
    ("pid", Kind::Number),
    ("tid", Kind::Number),
    ("comm", Kind::Text),
    ("in_guest", Kind::Flag),
    ("kind", Kind::Text),
    ("ends_trace", Kind::Flag),
    ("ip", Kind::Address),
    ("symbol", Kind::Text),
    ("image", Kind::Text),
    ("to_ip", Kind::Address),
    ("to_symbol", Kind::Text),
    ("to_image", Kind::Text),
];

/// An address, which is 0 if unknown, and its function.
type Point = (u64, FunctionId);

struct Row {
    time: u64,
    kind: &'static str,
    ends_trace: bool,
    from: Point,
    to: Point,
}

/// The rows of one chunk, by who ran.
type Slices = Vec<(Context, Vec<Row>)>;

pub(super) fn write(
    decoder: Decoder<'_>,
    shard: Option<Shard>,
    out: impl Write + Send,
) -> io::Result<Problems> {
    let (trace, functions) = (decoder.trace(), Functions::default());
    let mut table = Table::new(&decoder, shard, "branches", COLUMNS, out)?;
    // How many rows come before a shard is not known, so each has its own share of all numbers.
    let mut rows =
        shard.map_or(0, |it| i64::MAX as u64 / u64::from(it.count()) * u64::from(it.number() - 1));
    let new_lister = || Lister {
        sideband: trace.sideband(),
        functions: &functions,
        ranges: Vec::new(),
        slices: Vec::new(),
        stream: 0,
        time: 0,
        is_in_flight: false,
        problems: Problems::default(),
    };
    let listers = decoder.chunk_bytes(CHUNK_BYTES).run(new_lister, |chunk, slices: Slices| {
        let cpu = trace.streams()[chunk.stream].cpu().map(u64::from);
        for (Context { thread, in_guest, .. }, slice) in slices {
            let comm = thread.and_then(|it| table.text(trace.sideband().comm(it, u64::MAX)?));
            for row in slice {
                let [from, to] = [row.from, row.to].map(|(address, function)| match address {
                    0 => [None; 2],
                    _ => table.function(&functions, function),
                });
                let kind = table.text(row.kind);
                rows += 1;
                table.push([
                    Some(rows),
                    known(row.time),
                    cpu,
                    id(thread.map(|thread| thread.pid)),
                    id(thread.map(|thread| thread.tid)),
                    comm,
                    Some(in_guest.into()),
                    kind,
                    Some(row.ends_trace.into()),
                    known(row.from.0),
                    from[0],
                    from[1],
                    known(row.to.0),
                    to[0],
                    to[1],
                ])?;
            }
        }
        io::Result::Ok(())
    })?;
    let mut problems = Problems::default();
    for lister in &listers {
        problems.merge(&lister.problems);
    }
    table.finish().map(|()| problems)
}

struct Lister<'a> {
    sideband: &'a Sideband,
    functions: &'a Functions,
    /// By range: the functions of its first and last instructions.
    ranges: Vec<Option<[FunctionId; 2]>>,
    slices: Slices,
    stream: usize,
    time: u64,
    /// Whether the last row waits for the next range to name its target.
    is_in_flight: bool,
    problems: Problems,
}

impl Lister<'_> {
    fn add(&mut self, kind: &'static str, ends_trace: bool, from: Point, to: u64) {
        if let Some((_, rows)) = self.slices.last_mut() {
            let to = (to, FunctionId::UNKNOWN);
            rows.push(Row { time: self.time, kind, ends_trace, from, to });
            self.is_in_flight = true;
        }
    }

    /// Names the last row's target, by the `next` instruction if that is it.
    fn land(&mut self, next: Option<Point>) {
        if std::mem::take(&mut self.is_in_flight)
            && let Some(mut row) = self.slices.last_mut().and_then(|(_, rows)| rows.pop())
        {
            row.to = next.filter(|it| it.0 == row.to.0).unwrap_or_else(|| self.look_up(row.to.0));
            let last = self.slices.len() - 1;
            self.slices[last].1.push(row);
        }
    }

    fn look_up(&self, address: u64) -> Point {
        let time = if self.sideband.is_timed() { self.time } else { u64::MAX };
        let view = self.slices.last().map(|(context, _)| self.sideband.view(context, time));
        let mapping = view.and_then(|view| self.sideband.address_spaces().find(view, address));
        let function = mapping.map(|it| self.functions.at(&it.image, it.offset_of(address)));
        (address, function.unwrap_or(FunctionId::UNKNOWN))
    }
}

impl Consumer for Lister<'_> {
    type Output = Slices;
    const TIMED: bool = true;

    fn begin_chunk(&mut self, chunk: &Chunk) {
        (self.stream, self.time) = (chunk.stream, 0);
    }

    fn path(&mut self, path: Path<'_>) {
        for range in path.ranges() {
            let index = range.id().index();
            self.ranges.resize(self.ranges.len().max(index + 1), None);
            let [first, last] = *self.ranges[index].get_or_insert_with(|| {
                [0, range.last().wrapping_sub(range.start())]
                    .map(|offset| self.functions.at(range.image(), range.file_offset() + offset))
            });
            self.land(Some((range.start(), first)));
            if let Some(branch) = range.branch().filter(|branch| branch.taken) {
                self.add(kind_of(&branch), branch.ends_trace, (branch.from, last), branch.to);
            }
        }
    }

    fn time(&mut self, now: Time) {
        self.time = now.ns;
    }

    fn event(&mut self, event: &Event, now: Time) {
        self.time = now.ns;
        self.land(None);
        self.problems.record(event, self.stream);
        let (kind, from, to) = match *event {
            Event::Context(context) => return self.slices.push((context, Vec::new())),
            Event::Begin { ip, .. } => ("trace_begin", None, Some(ip)),
            Event::End { from, to, cause: EndCause::Interrupt } => ("async", Some(from), to),
            Event::Interrupt { from, to } => ("async", Some(from), Some(to)),
            Event::Gap { ip, .. } => ("gap", ip, None),
            Event::Error(ref error) => ("error", error.ip, None),
            _ => return,
        };
        let from = self.look_up(from.unwrap_or(0));
        self.add(kind, matches!(event, Event::End { .. }), from, to.unwrap_or(0));
    }

    fn end_chunk(&mut self) -> Slices {
        self.land(None);
        std::mem::take(&mut self.slices)
    }

    fn release(&mut self, _: Code<'_>) {
        self.ranges.clear();
    }
}

fn kind_of(branch: &Branch) -> &'static str {
    match branch.kind {
        Instruction::Jump | Instruction::FarJump if branch.conditional => "conditional",
        Instruction::Jump | Instruction::FarJump => "jump",
        Instruction::Call | Instruction::FarCall => "call",
        Instruction::Return | Instruction::FarReturn => "return",
        Instruction::Syscall => "syscall",
        Instruction::SyscallReturn => "sysret",
        Instruction::Interrupt => "interrupt",
        Instruction::InterruptReturn => "iret",
        Instruction::VmEntry => "vm_entry",
        Instruction::VmCall => "vm_call",
        _ => "other",
    }
}
