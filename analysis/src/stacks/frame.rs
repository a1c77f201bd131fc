//! Frames, and the moves between them that need no repair.
//!
//! Workers and the replay both call [`apply`]. It looks no deeper than it must, and refuses a move
//! when the frames that it needs are not there. So what it does on a worker's few frames is what it
//! would do on the whole stack.

use serde::{Deserialize, Serialize};

use super::functions::{Finder, FunctionId, Place, Role};

/// A point in a track's flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Moment {
    /// The last reading of the trace's clock; 0 if there is none.
    pub time: u64,
    /// How many instructions precede it: in the chunk for a watcher, in the track for an observer.
    pub instructions: u64,
}

/// How a frame came to be on the stack. A tail call hands it on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Link {
    Call,
    Syscall,
    /// An interrupt or a fault, with the kernel traced.
    Interrupt,
    /// The same, where the trace says that it is a fault.
    Fault,
    /// Flow appeared at its entry: a signal handler, a callback from untraced code, a coroutine.
    Entered,
    /// Its call was not seen.
    Inferred,
    /// No call, but code of another function that the frame beneath jumped to.
    Visit,
    /// A call within one function, as in a retpoline. Nobody outside this module sees these.
    Inner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub function: FunctionId,
    pub link: Link,
    /// Whether its start was seen. Otherwise `start` is when its stack was first seen.
    pub is_seen: bool,
    /// Whether a gap lies inside it.
    pub has_gap: bool,
    /// 0 if unknown.
    pub return_to: u64,
    pub start: Moment,
}

impl Frame {
    #[inline]
    pub(super) fn new(function: FunctionId, link: Link, return_to: u64, start: Moment) -> Self {
        Self { function, link, is_seen: true, has_gap: false, return_to, start }
    }

    /// Whether it counts as one entry into its function.
    #[inline]
    pub fn is_call(&self) -> bool {
        self.is_seen && self.link != Link::Visit
    }

    /// Whether all of the call was seen, so that its duration can be trusted.
    #[inline]
    pub fn is_whole(&self, ending: Ending) -> bool {
        self.is_call() && !self.has_gap && ending != Ending::Cut
    }

    /// Whether it is the kernel's entry point for a system call, an interrupt or a fault.
    pub fn is_handler(&self) -> bool {
        matches!(self.link, Link::Syscall | Link::Interrupt | Link::Fault)
    }

    #[inline]
    pub(super) fn is_hidden(&self) -> bool {
        self.link == Link::Inner
    }
}

/// How a frame left the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Returned,
    TailCalled,
    /// Control went past it, by `longjmp` or an exception.
    Unwound,
    /// Its end was not seen.
    Cut,
}

/// How control moves to the next instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Move {
    /// A direct jump, or no branch at all.
    #[default]
    Direct,
    Indirect,
    Call,
    /// A call to a later part of the same function.
    InnerCall,
    Return,
    /// A return from an inner call to somewhere else: a return or a jump, by where it goes.
    Bounce,
    /// An indirect jump that is known to change stacks.
    Switch,
    Syscall,
    Interrupt,
    Fault,
    /// Out of the kernel or a handler.
    FarReturn,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Transfer {
    pub by: Move,
    pub to: Place,
    pub address: u64,
    /// Where a call will return to.
    pub return_to: u64,
    pub at: Moment,
}

impl Move {
    /// What the move amounts to between two places; `None` if it leaves the stack alone.
    #[inline]
    pub fn between(self, from: FunctionId, to: Place) -> Option<Self> {
        match self {
            Self::Direct | Self::Indirect if from == to.function => None,
            Self::Call if from == to.function && to.offset != 0 && to.role != Role::Unbounded => {
                Some(Self::InnerCall)
            }
            _ => Some(self),
        }
    }
}

/// A stack that tells somebody of its changes.
pub(super) trait Stack {
    fn frames(&self) -> &[Frame];
    fn push(&mut self, frame: Frame);
    /// Pops the top frame, which must exist.
    fn pop(&mut self, at: Moment, ending: Ending);

    /// The position and frame of the innermost call.
    #[inline]
    fn owner(&self) -> Option<(usize, Frame)> {
        let frames = self.frames();
        let top = frames.len().checked_sub(1)?;
        let index = if frames[top].link == Link::Visit { top.checked_sub(1)? } else { top };
        Some((index, frames[index]))
    }

    #[inline]
    fn pop_to(&mut self, depth: usize, at: Moment, ending: Ending) {
        while self.frames().len() > depth {
            self.pop(at, ending);
        }
    }

    /// Puts `function` in the place of `owner`, the frame at `index`.
    #[inline]
    fn tail_call(&mut self, (index, owner): (usize, Frame), function: FunctionId, at: Moment) {
        self.pop_to(index, at, Ending::TailCalled);
        let link = if owner.is_hidden() { Link::Call } else { owner.link };
        self.push(Frame::new(function, link, owner.return_to, at));
    }

    /// Goes on in `function` on behalf of `owner`, the frame at `index`.
    fn visit(&mut self, (index, owner): (usize, Frame), function: FunctionId, at: Moment) {
        if self.frames().last().is_none_or(|top| top.function != function) {
            self.pop_to(index + 1, at, Ending::Returned);
            if owner.function != function {
                self.push(Frame::new(function, Link::Visit, 0, at));
            }
        }
    }
}

/// Makes the move as [`apply`] would, if it is an ordinary call or return, as nearly all are.
#[inline(always)]
#[expect(clippy::inline_always, reason = "the transfer must stay in registers")]
pub(super) fn apply_plain(stack: &mut impl Stack, transfer: &Transfer) -> bool {
    let Transfer { by, to, address, return_to, at } = *transfer;
    let is_expected = |top: &Frame| top.return_to == address && top.link == Link::Call;
    if by == Move::Call && to.role != Role::Unbounded {
        stack.push(Frame::new(to.function, Link::Call, return_to, at));
    } else if by == Move::Return && to.offset != 0 && stack.frames().last().is_some_and(is_expected)
    {
        stack.pop(at, Ending::Returned);
    } else {
        return false;
    }
    true
}

/// Makes the move, or else gives the part of it that is left to repair.
#[inline]
pub(super) fn apply(
    stack: &mut impl Stack,
    finder: &mut Finder<'_>,
    transfer: &Transfer,
) -> Result<(), Move> {
    let Transfer { by, to, address, return_to, at } = *transfer;
    let link = match by {
        Move::Call => Link::Call,
        Move::Return => match stack.owner() {
            Some((index, owner)) if owner.return_to == address => {
                stack.pop_to(index, at, Ending::Returned);
                if to.offset == 0 {
                    // The call was its function's last instruction, and flow falls into the next.
                    return jump(stack, finder, &Transfer { by: Move::Direct, ..*transfer });
                }
                return Ok(());
            }
            Some((index, owner)) if owner.is_hidden() => {
                stack.pop_to(index, at, Ending::Returned);
                return jump(stack, finder, &Transfer { by: Move::Bounce, ..*transfer });
            }
            _ => return Err(by),
        },
        Move::Direct | Move::Indirect | Move::Bounce => return jump(stack, finder, transfer),
        Move::InnerCall => Link::Inner,
        Move::Syscall => Link::Syscall,
        Move::Interrupt => Link::Interrupt,
        Move::Fault => Link::Fault,
        Move::Switch | Move::FarReturn => return Err(by),
    };
    stack.push(Frame::new(finder.callee(to), link, return_to, at));
    Ok(())
}

#[inline(never)]
fn jump(stack: &mut impl Stack, finder: &mut Finder<'_>, transfer: &Transfer) -> Result<(), Move> {
    let Transfer { by, to, address, at, .. } = *transfer;
    let owner = stack.owner().ok_or(by)?;
    if by == Move::Bounce && owner.1.return_to == address {
        stack.pop_to(owner.0, at, Ending::Returned);
    } else if to.is_entry() || (by == Move::Indirect && to.role == Role::Unbounded) {
        stack.tail_call(owner, finder.callee(to), at);
    } else if by == Move::Direct || to.function == owner.1.function {
        stack.visit(owner, to.function, at);
    } else {
        return Err(by);
    }
    Ok(())
}
