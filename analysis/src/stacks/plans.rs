//! What each cached path does to the stack, worked out once.

use auxtrace_decode::flow::{Path, Range};
use auxtrace_isa::Kind;

use super::frame::Move;
use super::functions::{Finder, FunctionId, Place, Role};
use crate::by_path;

/// A move inside a path. Addresses count from the path's start.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub by: Move,
    pub to: Place,
    pub address: i32,
    pub return_to: i32,
    /// How many of the path's instructions precede it.
    pub after: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct Plan {
    pub first: Place,
    /// The function of the last instruction.
    pub last: FunctionId,
    /// How that moves on, and the address after it.
    pub exit: Move,
    pub end: i32,
    first_step: u32,
    steps: u16,
    is_made: bool,
}

#[derive(Default)]
pub(super) struct Plans {
    by_path: Vec<Plan>,
    steps: Vec<Step>,
}

impl Plans {
    /// Prepares for `paths` to be looked up.
    #[inline]
    pub fn warm<'p>(&self, paths: impl Iterator<Item = Path<'p>>) {
        let first_step = |plan: &Plan| self.steps.get(plan.first_step as usize);
        by_path::warm(&self.by_path, paths, |plan| first_step(plan).map_or(0, |step| step.after));
    }

    #[inline(always)]
    #[expect(clippy::inline_always, reason = "the path must stay in registers")]
    pub fn get(&mut self, path: Path<'_>, finder: &mut Finder<'_>) -> (&Plan, &[Step]) {
        let index = path.id().index();
        if !self.by_path.get(index).is_some_and(|plan| plan.is_made) {
            self.make(&{ path }, finder);
        }
        let plan = &self.by_path[index];
        (plan, &self.steps[plan.first_step as usize..][..plan.steps.into()])
    }

    #[cold]
    fn make(&mut self, path: &Path<'_>, finder: &mut Finder<'_>) {
        let relative = |address: u64| address.wrapping_sub(path.start()) as i32;
        let first_step = self.steps.len();
        let (mut plan, mut before) = (Plan::default(), 0);
        for range in path.ranges() {
            let (image, start) = (range.image(), range.file_offset());
            let (mut nth, mut offset, mut lengths) = (0, start, range.lengths().iter());
            let end = start + range.end().wrapping_sub(range.start());
            // A range mostly lies in one function, but may run on into the next.
            let role = loop {
                let (to, until) = finder.place(image, offset);
                if !plan.is_made {
                    (plan.first, plan.is_made) = (to, true);
                } else if let Some(by) = plan.exit.between(plan.last, to) {
                    let address = relative(range.start().wrapping_add(offset - start));
                    let after = before + nth;
                    self.steps.push(Step { by, to, address, return_to: plan.end, after });
                }
                (plan.last, plan.exit) = (to.function, Move::Direct);
                if until >= end {
                    break to.role;
                }
                for &length in lengths.by_ref() {
                    (nth, offset) = (nth + 1, offset + u64::from(length));
                    if offset >= until {
                        break;
                    }
                }
                if offset >= end {
                    break to.role;
                }
            };
            (plan.exit, plan.end) = (exit_of(range, role), relative(range.end()));
            before += range.instructions();
        }
        plan.steps = (self.steps.len() - first_step).try_into().unwrap_or(u16::MAX);
        // So that warming a plan without steps reads nothing new.
        plan.first_step = if plan.steps == 0 { 0 } else { first_step as u32 };
        *by_path::entry(&mut self.by_path, path.id().index()) = plan;
    }
}

fn exit_of(range: Range<'_>, role: Role) -> Move {
    let Some(branch) = range.branch().filter(|branch| branch.taken) else { return Move::Direct };
    match branch.kind {
        // It only fetches its own address.
        Kind::Call if branch.direct && branch.to == range.end() => Move::Direct,
        Kind::Call | Kind::FarCall => Move::Call,
        Kind::Return | Kind::FarReturn => Move::Return,
        Kind::Syscall | Kind::Interrupt | Kind::VmCall => Move::Syscall,
        Kind::SyscallReturn | Kind::InterruptReturn => Move::FarReturn,
        Kind::Jump if !branch.direct && role == Role::StackSwitch => Move::Switch,
        Kind::Jump | Kind::FarJump if !branch.direct => Move::Indirect,
        _ => Move::Direct,
    }
}
