//! What is measured: calls of functions, or spans between two marks.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use auxtrace_decode::flow::Event;
use serde::{Deserialize, Serialize};

use super::Error;
use crate::UnknownFunction;
use crate::stacks::{Frame, Function, FunctionId, Functions};

/// A point that a thread passes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Mark {
    /// The entry into a function of this name.
    Function(String),
    /// A PTWRITE of this value.
    Ptwrite(u64),
}

impl FromStr for Mark {
    type Err = ParseIntError;

    /// A number, in decimal or after `0x`, is a PTWRITE value.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        match auxtrace_text::try_number(text) {
            Ok(value) => Ok(Self::Ptwrite(value)),
            // No function's name starts with a digit.
            Err(error) if text.chars().next().is_none_or(|it| it.is_ascii_digit()) => Err(error),
            Err(_) => Ok(Self::Function(text.to_owned())),
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(name) => f.write_str(name),
            Self::Ptwrite(value) => write!(f, "PTWRITE {value:#x}"),
        }
    }
}

/// What to measure.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Subject {
    /// The calls of every function.
    #[default]
    Everything,
    /// The calls of the functions with these names.
    Functions(Vec<String>),
    /// The spans from the first mark to its thread's next pass of the second.
    Spans(Mark, Mark),
}

impl Subject {
    /// Refuses a value that no PTWRITE wrote, given which of the two marks were passed.
    pub(super) fn check_values(&self, was_passed: [bool; 2]) -> Result<(), Error> {
        match (self, was_passed) {
            (Self::Spans(Mark::Ptwrite(value), _), [false, _])
            | (Self::Spans(_, Mark::Ptwrite(value)), [_, false]) => {
                Err(Error::UnknownValue(*value))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a name that none of the functions that ran has.
    pub(super) fn check_names(&self, ran: &[Function]) -> Result<(), UnknownFunction> {
        let check = |name: &str| {
            if ran.iter().any(|function| is_named(function, name)) {
                return Ok(());
            }
            let code = ran.iter().filter(|function| function.start().is_some());
            Err(UnknownFunction::among(name, code.map(Function::name)))
        };
        match self {
            Self::Everything => Ok(()),
            Self::Functions(names) => names.iter().try_for_each(|name| check(name)),
            Self::Spans(from, to) => [from, to].into_iter().try_for_each(|mark| match mark {
                Mark::Function(name) => check(name),
                Mark::Ptwrite(_) => Ok(()),
            }),
        }
    }
}

/// Whether a user means `function` by `name`, which may leave out C++'s parameters.
pub(super) fn is_named(function: &Function, name: &str) -> bool {
    function.name().strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
}

/// Tells whether flow passes one mark.
pub(super) struct Sensor<'a> {
    mark: &'a Mark,
    functions: &'a Functions,
    is_marked: Vec<Option<bool>>,
}

impl<'a> Sensor<'a> {
    pub fn new(mark: &'a Mark, functions: &'a Functions) -> Self {
        Self { mark, functions, is_marked: Vec::new() }
    }

    #[inline]
    pub fn is_entry(&mut self, frame: &Frame) -> bool {
        let known = self.is_marked.get(frame.function.index()).copied().flatten();
        known.unwrap_or_else(|| self.look_up(frame.function)) && frame.is_call()
    }

    #[cold]
    fn look_up(&mut self, id: FunctionId) -> bool {
        self.is_marked.resize(self.is_marked.len().max(id.index() + 1), None);
        let is_marked =
            matches!(self.mark, Mark::Function(name) if is_named(&self.functions.get(id), name));
        *self.is_marked[id.index()].insert(is_marked)
    }

    pub fn is_event(&self, event: &Event) -> bool {
        matches!(*event, Event::Ptwrite { payload, .. } if *self.mark == Mark::Ptwrite(payload))
    }
}
