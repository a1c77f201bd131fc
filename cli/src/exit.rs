//! Messages on standard error, and the exit status.

use std::fmt::Display;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::process::ExitCode;

use auxtrace_analysis::escape;

use crate::{progress, signals};

pub const STATUS_HELP: &str = "\
Exit status: 0 if the command did its job, even on a trace with gaps or decode errors; 1 if it could \
not; 2 for wrong usage; 3 for gaps or decode errors under --strict.";

pub const WRONG_USAGE: u8 = 2;
const DAMAGED: u8 = 3;

/// How a command that did its job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Nothing stands against the result.
    Done,
    /// The trace has gaps or errors, and `--strict` was given.
    Damaged,
    /// The status of the program that was recorded.
    #[cfg(target_os = "linux")]
    Program(u8),
}

/// Prints one line of warning.
pub fn warn(message: impl Display) {
    say("warning", message);
}

pub fn note(message: impl Display) {
    say("note", message);
}

pub fn complain(message: impl Display) {
    say("error", message);
}

/// For a large result that is used until the process ends: freeing it piece by piece takes a while.
pub fn keep_to_the_end<T>(result: T) -> ManuallyDrop<T> {
    ManuallyDrop::new(result)
}

pub fn status(result: anyhow::Result<Outcome>) -> ExitCode {
    progress::stop();
    signals::stop_if_caught();
    match result {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Damaged) => DAMAGED.into(),
        #[cfg(target_os = "linux")]
        Ok(Outcome::Program(status)) => status.into(),
        Err(error) if error.chain().any(is_closed_pipe) => ExitCode::SUCCESS,
        // Only standard output has no name to give.
        Err(error) if io_kind(error.as_ref()) == Some(io::ErrorKind::StorageFull) => {
            complain(format!("cannot write the output: {error}"));
            ExitCode::FAILURE
        }
        Err(error) if error.chain().any(is_lost_page) => {
            complain(format!("{error}: {}", shrank("an input")));
            ExitCode::FAILURE
        }
        Err(error) => {
            complain(describe(&error));
            ExitCode::FAILURE
        }
    }
}

/// Why a part of a mapped file is gone.
pub fn shrank(file: impl Display) -> String {
    format!(
        "{file} was shortened while it was being read, or its disk failed; run again once nothing \
         is rewriting it"
    )
}

/// A system call that is given such a part fails, where other code gets `SIGBUS`.
fn is_lost_page(error: &(dyn std::error::Error + 'static)) -> bool {
    // Transparent wrappers hide the number, and keep only the text.
    error.to_string().ends_with(&io::Error::from_raw_os_error(libc::EFAULT).to_string())
}

fn is_closed_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    io_kind(error) == Some(io::ErrorKind::BrokenPipe)
}

fn io_kind(error: &(dyn std::error::Error + 'static)) -> Option<io::ErrorKind> {
    match error.downcast_ref::<serde_json::Error>() {
        Some(error) => error.io_error_kind(),
        None => error.downcast_ref().map(io::Error::kind),
    }
}

/// The error and its causes, without those that it quotes already.
fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |text, cause| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

fn say(level: &str, message: impl Display) {
    let line = format!("auxtrace: {level}: {}\n", escape(message.to_string().as_bytes()));
    let _no_bar = progress::erase();
    // If standard error is gone too, nobody is left to tell.
    let _ = io::stderr().write_all(line.as_bytes());
}
