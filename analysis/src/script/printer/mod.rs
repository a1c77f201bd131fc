//! Turns a chunk's flow into lines.

mod events;

use auxtrace_decode::flow::{Chunk, Code, Consumer, Context, Event, Path, Range, Time};

use super::Plan;
use super::cache::{Bodies, Cache, Scope};
use super::flags::Flags;
use super::line::Body;
use super::merge::{Page, Pool};
use super::pen::Pen;
use super::sampler::{Carry, Meter, Rate, Sampler};
use super::tail::Starts;
use crate::{Problems, by_path};

/// What a path's lines depend on, besides its place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Voice {
    /// It has none.
    Silent,
    Fixed,
    /// Where its last branch went.
    ByTarget,
}

#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct Printer<'a> {
    plan: &'a Plan<'a>,
    /// By chunk; empty if no line depends on earlier chunks.
    carries: &'a [Carry],
    /// `None` in a pass that only counts.
    pool: Option<&'a Pool>,
    pub pen: Pen<'a>,
    /// Whether taken branches are listed.
    lists_branches: bool,
    /// Whether the lines of instructions and branches are the same each time.
    may_copy: bool,
    cache: Cache,
    /// By path.
    voices: Vec<Option<Voice>>,
    sampler: Sampler,
    stream: usize,
    context: Context,
    /// The next instruction; 0 while flow is not followed.
    position: u64,
    /// On Arm, the last instruction since flow began or was synchronised. perf gives it as the
    /// source of an exception.
    last: Option<u64>,
    /// Whether flow has yet to go on from where an earlier instalment left it.
    is_resuming: bool,
    /// Whether the next transfer of control is a transaction's abort.
    aborting: bool,
    /// Whether it is a fault.
    faulting: bool,
    /// Whether the next transfer of control enables or disables interrupts.
    toggling: bool,
    /// An interrupt in a guest. Only what follows tells whether it left the guest.
    held: Option<(u64, u64)>,
    pub problems: Problems,
}

impl<'a> Printer<'a> {
    pub fn new(
        plan: &'a Plan<'a>,
        (carries, starts): (&'a [Carry], &'a Starts),
        pool: Option<&'a Pool>,
        threads: usize,
    ) -> Self {
        let is_every = plan.rate == Rate::Instructions(1);
        Self {
            plan,
            carries,
            pool,
            pen: Pen::new(plan, starts),
            lists_branches: pool.is_some() && plan.reach().branches != 0,
            may_copy: !(is_every && plan.layouts.instructions.deferred.is_some()
                || plan.options.itrace.branches && plan.layouts.branches.deferred.is_some()),
            cache: Cache::for_one_of(threads),
            voices: Vec::new(),
            sampler: Sampler::new(plan.rate, plan.meters, Carry::default()),
            stream: 0,
            context: Context::default(),
            position: 0,
            last: None,
            is_resuming: false,
            aborting: false,
            faulting: false,
            toggling: false,
            held: None,
            problems: Problems::default(),
        }
    }

    #[inline]
    fn writes(&self) -> bool {
        self.pool.is_some() && self.pen.is_down()
    }

    fn context_flags(&self) -> Flags {
        Flags::IN_TRANSACTION.only_if(self.context.in_transaction) | self.interrupt_flags()
    }

    fn interrupt_flags(&self) -> Flags {
        Flags::INTERRUPTS_OFF.only_if(self.context.interrupts_off)
            | Flags::INTERRUPTS_TOGGLE.only_if(self.toggling)
    }

    #[inline]
    fn pass(&mut self, path: Path<'_>) {
        self.position = path.next();
        if self.plan.is_arm && self.plan.options.itrace.branches {
            self.last = path.ranges().last().map(|range| range.last());
        }
    }

    #[inline]
    fn voice(&mut self, path: Path<'_>) -> Voice {
        let known = self.voices.get(path.id().index()).copied().flatten();
        known.unwrap_or_else(|| self.find_voice(&{ path }))
    }

    /// Names may hide a line in one address space and not in another; kinds hide it in all.
    #[cold]
    fn find_voice(&mut self, path: &Path<'_>) -> Voice {
        let (plan, index) = (self.plan, path.id().index());
        let is_shown = |range| has_lines(plan, range);
        let voice = if path.ranges().last().is_some_and(is_shown) {
            Voice::ByTarget
        } else if self.lists_branches || path.ranges().any(is_shown) {
            Voice::Fixed
        } else {
            Voice::Silent
        };
        *by_path::entry(&mut self.voices, index) = Some(voice);
        voice
    }

    /// Writes paths in which no sample falls.
    #[inline]
    fn copy_all<'p>(&mut self, paths: impl Iterator<Item = Path<'p>> + Clone, scope: Scope) {
        self.cache.warm(paths.clone());
        let mut instructions = self.pen.instructions;
        for path in paths {
            let voice = self.voice(path);
            if voice != Voice::Silent {
                self.pen.instructions = instructions;
                self.copy(path, voice, scope);
            }
            instructions += u64::from(path.instructions());
        }
        self.pen.instructions = instructions;
    }

    /// Writes a path whose lines say what they always say.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "the path must stay in registers")]
    fn copy(&mut self, path: Path<'_>, voice: Voice, scope: Scope) {
        let next = if voice == Voice::ByTarget { path.next() } else { 0 };
        let lines = self
            .cache
            .lines(path, next, scope)
            .unwrap_or_else(|| self.render(&{ path }, next, scope));
        if self.plan.lists_lines {
            self.pen.put_listed(self.cache.bodies(lines.clone()), self.cache.shapes(lines));
        } else {
            self.pen.put_bodies(self.cache.bodies(lines));
        }
    }

    #[inline(never)]
    fn render(&mut self, path: &Path<'_>, next: u64, scope: Scope) -> std::ops::Range<usize> {
        let (plan, view, context) = (self.plan, self.pen.view(), self.context_flags());
        let beyond = self.pen.beyond;
        let render = |range: Range<'_>, bodies: &mut Bodies| {
            let mut put = |layout, body: &Body<'_>, nth| {
                let body = body.across(beyond);
                if let Some(shape) = plan.renderer().put_body(&mut bodies.text, layout, view, &body)
                {
                    bodies.end_line();
                    bodies.shapes.extend(plan.lists_lines.then_some((shape, nth)));
                }
            };
            for (nth, (body, branches)) in (0..).zip(instructions(range, context)) {
                if plan.rate == Rate::Instructions(1) {
                    put(&plan.layouts.instructions, &body, nth);
                }
                if branches && plan.options.itrace.shows_branch(body.flags) {
                    put(&plan.layouts.branches, &body, nth);
                }
            }
        };
        self.cache.add(*path, next, scope, |range| has_lines(plan, range), render)
    }

    fn list_branches(&mut self, path: Path<'_>) {
        let context = self.context_flags();
        let taken = path.ranges().filter_map(|range| range.branch().filter(|it| it.taken));
        self.pen.page.listing.branches.extend(taken.map(|it| (it.from, it.to, context)));
    }

    /// Writes a path in which a sample or a measurement falls.
    #[inline(never)]
    fn walk(&mut self, path: Path<'_>) {
        let context = self.context_flags();
        for (body, branches) in path.ranges().flat_map(|it| instructions(it, context)) {
            if let Some(period) = self.sampler.step() {
                let ipc = self.sampler.measure(Meter::Instructions, 0);
                if self.writes() {
                    self.pen.put(&self.plan.layouts.instructions, &Body { period, ipc, ..body });
                }
            }
            if branches {
                self.put_branch(&body, 0);
            }
            self.pen.instructions += 1;
        }
    }

    /// `ahead` is as for [`Sampler::measure`].
    fn put_branch(&mut self, body: &Body<'_>, ahead: u64) {
        if self.lists_branches {
            self.pen.page.listing.branches.push((body.ip, body.addr, body.flags));
        }
        if self.plan.options.itrace.shows_branch(body.flags) {
            let ipc = self.sampler.measure(Meter::Branches, ahead);
            if self.writes() {
                self.pen.put(&self.plan.layouts.branches, &Body { ipc, ..*body });
            }
        }
    }
}

impl Consumer for Printer<'_> {
    type Output = (Page, Carry);

    const TIMED: bool = true;

    fn begin_chunk(&mut self, chunk: &Chunk) {
        let carry = self.carries.get(chunk.index).copied().unwrap_or_default();
        self.sampler = Sampler::new(self.plan.rate, self.plan.meters, carry);
        self.pen.begin_page(chunk, self.pool.map(Pool::take).unwrap_or_default());
        (self.stream, self.position, self.aborting) = (chunk.stream, 0, false);
        self.is_resuming =
            self.plan.trace.instalment().is_some_and(|it| chunk.start_time < it.from);
        self.last = self.plan.bookmarks[chunk.stream].last.filter(|_| self.is_resuming);
    }

    fn path(&mut self, path: Path<'_>) {
        self.paths(std::iter::once(path));
    }

    #[inline]
    fn paths<'p>(&mut self, paths: impl DoubleEndedIterator<Item = Path<'p>> + Clone) {
        let Some(last) = paths.clone().next_back() else { return };
        self.release_interrupt(Flags::HARDWARE_INTERRUPT);
        self.pass(last);
        let copies = self.plan.is_dense() && self.writes();
        let may_skip = !copies || self.may_copy;
        let total = paths.clone().map(|path| u64::from(path.instructions())).sum();
        let skips_all = may_skip && !self.sampler.has_meters() && self.sampler.try_skip(total);
        let scope = Scope::new(self.pen.view(), self.context_flags());
        if skips_all && copies && !self.lists_branches {
            return self.copy_all(paths, scope);
        }
        for path in paths {
            if skips_all && self.voices.get(path.id().index()) == Some(&Some(Voice::Silent)) {
                self.pen.instructions += u64::from(path.instructions());
                continue;
            }
            let voice = self.voice(path);
            let is_silent = voice == Voice::Silent;
            let count = path.instructions().into();
            if skips_all || ((is_silent || may_skip) && self.sampler.try_skip(count)) {
                if !is_silent && copies {
                    self.copy(path, voice, scope);
                }
                if self.lists_branches {
                    self.list_branches(path);
                }
                self.pen.instructions += count;
            } else {
                self.walk(path);
            }
        }
    }

    #[inline]
    fn time(&mut self, now: Time) {
        self.release_interrupt(Flags::HARDWARE_INTERRUPT);
        self.sampler.set_time(now);
        self.pen.set_time(now.ns);
    }

    fn event(&mut self, event: &Event, now: Time) {
        if matches!(event, Event::Context(context) if !context.in_guest) {
            self.release_interrupt(Flags::ASYNC_VM_EXIT);
        }
        self.time(now);
        self.follow(event, now);
        if self.pool.is_some() {
            self.problems.record(event, self.stream);
            self.announce(event);
        }
    }

    fn end_chunk(&mut self) -> Self::Output {
        self.release_interrupt(Flags::HARDWARE_INTERRUPT);
        self.pen.page.last_instruction = self.last;
        (std::mem::take(&mut self.pen.page), self.sampler.carry())
    }

    fn release(&mut self, _code: Code<'_>) {
        self.cache.clear();
        self.voices = Vec::new();
    }
}

/// Whether the range can have a line each time that it runs.
fn has_lines(plan: &Plan<'_>, range: Range<'_>) -> bool {
    let taken = range.branch().filter(|branch| branch.taken);
    plan.rate == Rate::Instructions(1)
        || taken.is_some_and(|it| plan.options.itrace.shows_branch(Flags::of(&it, range.mode())))
}

/// What the line of each instruction says, and whether it has a line as a branch too.
fn instructions(range: Range<'_>, context: Flags) -> impl Iterator<Item = (Body<'_>, bool)> {
    let mut code = range.bytes();
    range.addresses().zip(range.lengths()).map(move |(ip, &length)| {
        let bytes = code.split_off(..usize::from(length)).map(|bytes| (range.mode(), bytes));
        let branch = range.branch().filter(|branch| branch.from == ip);
        let taken = branch.filter(|branch| branch.taken);
        let flags = branch.as_ref().map_or(Flags::NONE, |it| Flags::of(it, range.mode())) | context;
        let addr = taken.map_or(0, |branch| branch.to);
        (Body { ip, addr, period: 1, flags, code: bytes, ..Body::default() }, taken.is_some())
    })
}
