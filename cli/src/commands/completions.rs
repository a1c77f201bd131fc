//! `auxtrace completions`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, Outcome};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "auxtrace", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Outcome::Done)
}
