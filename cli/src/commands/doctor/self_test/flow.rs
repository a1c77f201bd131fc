//! Finds the workload's steps in a trace. It goes by address, and needs no symbol.

use std::convert::Infallible;
use std::path::PathBuf;
use std::{env, fs, mem};

use anyhow::Context;
use auxtrace_analysis::Problems;
use auxtrace_decode::flow::{DecodeError, ErrorCause, GapCause, Range};
use auxtrace_decode::{Chunk, Consumer, Decoder, Event, Path, Time, Trace};
use auxtrace_isa::Kind;

use super::workload::{self, Step};

/// This program's file, and where the workload's functions are in it.
pub struct Program {
    pub path: PathBuf,
    offsets: Vec<u64>,
}

impl Program {
    pub fn own() -> anyhow::Result<Self> {
        let path = env::current_exe().context("cannot find this program's file")?;
        let maps = fs::read("/proc/self/maps").context("cannot read /proc/self/maps")?;
        let maps = String::from_utf8_lossy(&maps);
        let offset_of = |address| maps.lines().find_map(|line| file_offset(line, address));
        let offsets = workload::addresses().into_iter().map(offset_of).collect::<Option<_>>();
        Ok(Self { path, offsets: offsets.context("/proc/self/maps lacks this program's code")? })
    }

    fn function_at(&self, range: &Range<'_>) -> Option<usize> {
        let offset = range.file_offset();
        let function = self.offsets.iter().position(|&entry| entry == offset)?;
        (range.image().name() == self.path.to_string_lossy()).then_some(function)
    }
}

/// `line` starts with `START-END PERMISSIONS OFFSET`.
fn file_offset(line: &str, address: u64) -> Option<u64> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut fields = line.split(' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let (start, end, offset) = (hex(start)?, hex(end)?, hex(fields.nth(1)?)?);
    (start..end).contains(&address).then(|| address - start + offset)
}

/// What a trace shows.
#[derive(Default)]
pub struct Flow {
    /// Each with its time.
    pub steps: Vec<(Step, u64)>,
    pub errors: u64,
    pub gaps: u64,
    pub problems: Problems,
    /// The files whose code was missing.
    pub missing: Vec<PathBuf>,
}

impl Flow {
    pub fn of(trace: &Trace, program: &Program) -> Self {
        let mut stretches: Vec<Stretch> = Vec::new();
        let new_finder =
            || Finder { program, stream: 0, now: 0, stretches: Vec::new(), flow: Self::default() };
        let Ok(finders) = Decoder::new(trace).run(new_finder, |_, found| {
            stretches.extend(found);
            Ok::<(), Infallible>(())
        });
        // A thread that moves between CPUs is in several streams.
        stretches.sort_by_key(|stretch| stretch[0].1);
        let mut flow = Self { steps: steps(stretches.into_iter().flatten()), ..Self::default() };
        for Finder { flow: part, .. } in finders {
            flow.errors += part.errors;
            flow.gaps += part.gaps;
            flow.problems.merge(&part.problems);
            flow.missing.extend(part.missing);
        }
        flow
    }
}

#[derive(Clone, Copy)]
enum Mark {
    Call { returns_to: u64 },
    Entry { function: usize },
    Return { to: u64 },
}

/// Marks and their times, with no break in tracing among them. It is never left empty.
type Stretch = Vec<(Mark, u64)>;

/// A function has returned once a return goes to just after the call that entered it.
fn steps(marks: impl Iterator<Item = (Mark, u64)>) -> Vec<(Step, u64)> {
    let (mut steps, mut open, mut last_call) = (Vec::new(), Vec::new(), None);
    for (mark, time) in marks {
        match mark {
            Mark::Call { returns_to } => last_call = Some(returns_to),
            Mark::Entry { function } => {
                open.push((function, last_call.take()));
                steps.push((Step::Call(function), time));
            }
            Mark::Return { to } => {
                let left = open.pop_if(|(_, returns_to)| *returns_to == Some(to));
                steps.extend(left.map(|(function, _)| (Step::Return(function), time)));
            }
        }
    }
    steps
}

struct Finder<'a> {
    program: &'a Program,
    stream: usize,
    now: u64,
    stretches: Vec<Stretch>,
    /// All but the steps.
    flow: Flow,
}

impl Finder<'_> {
    fn mark(&mut self, mark: Mark) {
        if let Some(stretch) = self.stretches.last_mut() {
            stretch.push((mark, self.now));
        }
    }
}

impl Consumer for Finder<'_> {
    type Output = Vec<Stretch>;

    const TIMED: bool = true;

    fn begin_chunk(&mut self, chunk: &Chunk) {
        (self.stream, self.now) = (chunk.stream, chunk.start_time);
    }

    fn path(&mut self, path: Path<'_>) {
        for range in path.ranges() {
            if let Some(function) = self.program.function_at(&range) {
                self.mark(Mark::Entry { function });
            }
            match range.branch().map(|branch| (branch.kind, branch.to)) {
                Some((Kind::Call, _)) => self.mark(Mark::Call { returns_to: range.end() }),
                Some((Kind::Return, to)) => self.mark(Mark::Return { to }),
                _ => {}
            }
        }
    }

    fn time(&mut self, now: Time) {
        self.now = now.ns;
    }

    fn event(&mut self, event: &Event, now: Time) {
        self.now = now.ns;
        self.flow.problems.record(event, self.stream);
        match event {
            Event::Context(_) | Event::Begin { .. } => self.stretches.push(Vec::new()),
            Event::Gap { cause, .. } if *cause != GapCause::SwitchedOff => self.flow.gaps += 1,
            Event::Error(DecodeError { cause, .. }) => {
                self.flow.errors += 1;
                if let ErrorCause::MissingCode(image) = cause {
                    let path = PathBuf::from(image.name());
                    if !self.flow.missing.contains(&path) {
                        self.flow.missing.push(path);
                    }
                }
            }
            _ => {}
        }
    }

    fn end_chunk(&mut self) -> Vec<Stretch> {
        self.stretches.retain(|stretch| !stretch.is_empty());
        mem::take(&mut self.stretches)
    }
}
