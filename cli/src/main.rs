//! The `auxtrace` command.

mod attached;
mod commands;
mod exit;
mod machines;
#[cfg(target_os = "linux")]
mod memory;
mod output;
mod progress;
mod reading;
mod sharding;
mod signals;
mod usage;
mod values;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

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
    let parser = Cli::command();
    let words = attached::with_equals(&parser, std::env::args_os().collect());
    match parser.try_get_matches_from(words).and_then(|found| Cli::from_arg_matches(&found)) {
        Ok(cli) => exit::status(cli.command.run()),
        Err(error) => usage::explain(&error),
    }
}
