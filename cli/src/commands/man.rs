//! `auxtrace man`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{fs, iter};

use anyhow::Context;
use clap::{Command, CommandFactory};
use clap_mangen::Man;

use crate::output::{self, Content};
use crate::{Cli, Outcome};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Write it and a page for each command into this folder, such as /usr/local/share/man/man1
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    // This gives each command its full name.
    cli.build();
    let Some(folder) = &args.output else {
        page(&cli).render(&mut io::stdout().lock())?;
        return Ok(Outcome::Done);
    };
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let commands = cli.get_subcommands().filter(|command| !command.is_hide_set());
    for page in iter::once(&cli).chain(commands).map(page) {
        output::write(&folder.join(page.get_filename()), Content::Export, |mut out| {
            page.render(&mut out)?;
            Ok(out.flush()?)
        })?;
    }
    Ok(Outcome::Done)
}

fn page(command: &Command) -> Man {
    Man::new(command.clone()).source(concat!("auxtrace ", env!("CARGO_PKG_VERSION")))
}
