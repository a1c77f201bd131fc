//! Which moves enter a function, told from the move alone and so without a stack.
//!
//! It gives the counts of [`Frame::is_call`](super::Frame::is_call) for the price of one addition
//! a path. Only a stack could tell flow that resumes at a function's entry from a signal's handler
//! that begins there. Here the two are told apart by count: see [`Calls`].

use auxtrace_decode::Sideband;
use auxtrace_decode::flow::{BeginCause, Context, EndCause, Event, Path, Transaction};
use serde::{Deserialize, Serialize};

use super::frame::Move;
use super::functions::{Finder, FunctionId, Functions, Place, Role};
use super::log::Track;
use super::plans::Plans;
use crate::count::Count;

/// The entries into a function, as sums that merge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Calls {
    made: u64,
    /// How often flow appeared at the entry, and how often it was interrupted there.
    appeared: u64,
    interrupted: u64,
}

impl Calls {
    const NONE: Self = Self::made(0);

    pub const fn made(made: u64) -> Self {
        Self { made, appeared: 0, interrupted: 0 }
    }

    pub fn add(&mut self, other: Self) {
        self.made.grow(other.made);
        self.appeared.grow(other.appeared);
        self.interrupted.grow(other.interrupted);
    }

    pub fn count(self) -> u64 {
        self.made.saturating_add(self.appeared.saturating_sub(self.interrupted))
    }
}

/// An instruction, by its function and its offset in that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spot {
    pub function: FunctionId,
    pub offset: u32,
}

impl From<Place> for Spot {
    fn from(Place { function, offset, .. }: Place) -> Self {
        Self { function, offset }
    }
}

/// A part of a path that stays in one call of one function.
pub(crate) struct Piece {
    pub start: Spot,
    pub instructions: u32,
    /// Whether a move inside the path enters the function here.
    pub is_entered: bool,
}

/// What decides whether the moves into and out of a path are calls.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ends {
    first: FunctionId,
    last: FunctionId,
    /// The bit of its first instruction in a [`Pending::enters`]; 0 until it is worked out.
    landing: u8,
    enters: u8,
    is_far_return: bool,
}

impl Ends {
    #[inline]
    pub fn is_known(self) -> bool {
        self.landing != 0
    }
}

/// One place of each kind that a move tells apart.
const LANDINGS: [(u32, Role); 4] =
    [(0, Role::Function), (0, Role::Fragment), (0, Role::Unbounded), (1, Role::Function)];

fn landing(to: Place) -> u8 {
    let kind = match to.role {
        _ if to.is_entry() => 0,
        Role::Unbounded => 2,
        _ if to.offset == 0 => 1,
        _ => 3,
    };
    1 << (2 * kind)
}

fn enters(by: Move, to: Place) -> bool {
    match by {
        Move::Call | Move::Syscall | Move::Interrupt | Move::Fault => true,
        // A retpoline ends with a return to its target.
        Move::Direct | Move::Return | Move::Bounce | Move::Switch => to.is_entry(),
        Move::Indirect => to.is_entry() || to.role == Role::Unbounded,
        Move::InnerCall | Move::FarReturn => false,
    }
}

/// Two bits for each of [`LANDINGS`]: whether `by` enters it from another function, and from itself.
fn entering(by: Move) -> u8 {
    let (function, other) = (FunctionId::UNKNOWN, FunctionId::LOST);
    LANDINGS.iter().fold(0, |bits, &(offset, role)| {
        let to = Place { function, offset, role };
        let bit = |from| u8::from(by.between(from, to).is_some_and(|by| enters(by, to)));
        bits | (landing(to) * (bit(other) | bit(function) << 1))
    })
}

/// The move of the last instruction, which waits to learn where it leads.
#[derive(Clone, Copy, Default)]
struct Pending {
    from: FunctionId,
    /// As [`entering`] gives it; 0 while there is no flow.
    enters: u8,
    address: u64,
}

impl Pending {
    #[inline]
    fn is_call(self, to: FunctionId, landing: u8) -> bool {
        (self.enters >> u8::from(self.from == to)) & landing != 0
    }
}

/// Follows one worker's flow.
pub(crate) struct Entries<'a> {
    sideband: &'a Sideband,
    finder: Finder<'a>,
    plans: Plans,
    pending: Pending,
    context: Context,
    is_aborting: bool,
    /// What happened where no path began. It is for the owner to drain.
    pub between_paths: Vec<(Spot, Calls)>,
}

impl<'a> Entries<'a> {
    pub fn new(sideband: &'a Sideband, functions: &'a Functions) -> Self {
        Self {
            sideband,
            finder: Finder::new(functions),
            plans: Plans::default(),
            pending: Pending::default(),
            context: Context::default(),
            is_aborting: false,
            between_paths: Vec::new(),
        }
    }

    #[cold]
    pub fn ends(&mut self, path: &Path<'_>) -> Ends {
        let (plan, _) = self.plans.get(*path, &mut self.finder);
        Ends {
            first: plan.first.function,
            last: plan.last,
            landing: landing(plan.first),
            enters: entering(plan.exit),
            is_far_return: plan.exit == Move::FarReturn,
        }
    }

    /// A path ran and led to `next`. Gives whether the move into it was a call.
    #[inline]
    pub fn follow(&mut self, ends: Ends, next: u64, time: u64) -> bool {
        let is_call = self.pending.is_call(ends.first, ends.landing);
        self.pending = Pending { from: ends.last, enters: ends.enters, address: next };
        if ends.is_far_return {
            self.appear(next, time);
        }
        is_call
    }

    pub fn pieces(&mut self, path: &Path<'_>) -> impl Iterator<Item = Piece> {
        let (plan, steps) = self.plans.get(*path, &mut self.finder);
        let starts = steps.iter().map(|step| (step.to, step.after, enters(step.by, step.to)));
        let ends = steps.iter().map(|step| step.after).chain([path.instructions()]);
        std::iter::once((plan.first, 0, false)).chain(starts).zip(ends).map(
            |((to, after, is_entered), end)| Piece {
                start: to.into(),
                instructions: end - after,
                is_entered,
            },
        )
    }

    pub fn event(&mut self, event: &Event, time: u64) {
        match *event {
            Event::Context(context) => {
                if context.in_guest && !self.context.in_guest {
                    self.forget();
                } else if Track::of(&context, 0) != Track::of(&self.context, 0) {
                    self.pause(time);
                }
                self.context = context;
            }
            Event::Begin { ip, cause } => {
                self.pause(time);
                if cause == BeginCause::Enabled {
                    self.appear(ip, time);
                }
            }
            Event::End { cause: EndCause::Instruction, .. } => self.forget(),
            Event::End { from, .. } => {
                self.is_aborting = false;
                self.interrupt(from, time);
                self.forget();
            }
            Event::Interrupt { from, to } => {
                let is_abort = std::mem::take(&mut self.is_aborting);
                self.interrupt(if is_abort { 0 } else { from }, time);
                if self.pending.enters != 0 {
                    let by = if is_abort { Move::Indirect } else { Move::Interrupt };
                    self.pending = Pending { enters: entering(by), address: to, ..self.pending };
                }
            }
            Event::Transaction { change, .. } => self.is_aborting = change == Transaction::Abort,
            Event::Deselected | Event::Gap { .. } | Event::Error(_) => self.pause(time),
            _ => {}
        }
    }

    /// No path follows the last.
    pub fn pause(&mut self, time: u64) {
        self.complete_move(time);
        self.forget();
    }

    /// Drops the last path's move, which led to flow that is not followed.
    #[inline]
    pub fn forget(&mut self) {
        self.pending = Pending::default();
    }

    /// Forgets what was worked out by path.
    pub fn release(&mut self) {
        self.plans = Plans::default();
    }

    fn complete_move(&mut self, time: u64) {
        if self.pending.enters != 0 && self.pending.address != 0 {
            let to = self.place_at(self.pending.address, time);
            if self.pending.is_call(to.function, landing(to)) {
                self.between_paths.push((to.into(), Calls::made(1)));
            }
            (self.pending.from, self.pending.enters) = (to.function, entering(Move::Direct));
        }
    }

    fn interrupt(&mut self, address: u64, time: u64) {
        self.complete_move(time);
        let at = self.place_at(address, time);
        if at.is_entry() {
            self.between_paths.push((at.into(), Calls { interrupted: 1, ..Calls::NONE }));
        }
    }

    #[cold]
    fn appear(&mut self, address: u64, time: u64) {
        let at = self.place_at(address, time);
        if at.is_entry() {
            self.between_paths.push((at.into(), Calls { appeared: 1, ..Calls::NONE }));
        }
        self.pending = Pending { from: at.function, enters: entering(Move::Direct), address };
    }

    fn place_at(&mut self, address: u64, time: u64) -> Place {
        super::place_at(self.sideband, &mut self.finder, &self.context, time, address)
    }
}
