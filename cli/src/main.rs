//! The `auxtrace` command.

mod attached;
mod commands;
mod exit;
mod machines;
#[cfg(target_os = "linux")]
mod memory;
mod output;
mod reading;
mod usage;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::exit::{Outcome, warn};
use crate::reading::Reading;

/// Decode Intel PT and Arm CoreSight traces into every instruction, call and nanosecond.
#[derive(Parser)]
#[command(name = "auxtrace", version, after_help = exit::STATUS_HELP)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let words = attached::with_equals(&Cli::command(), std::env::args_os().collect());
    match Cli::try_parse_from(words) {
        Ok(cli) => exit::status(cli.command.run()),
        Err(error) => usage::explain(&error),
    }
}
