//! `auxtrace record`.

mod args;
mod bounds;
mod filter_places;
mod packing;
mod summary;
mod triggers;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::anyhow;
use auxtrace_capture::{Error, Message, Options};

pub use args::Args;

use crate::exit::{Outcome, note, warn};

const AFTER_HELP: &str = "\
SIGINT and SIGTERM finish the file and end the program. SIGUSR2 saves a snapshot, or begins a new \
file under --switch-output.

Exit status: the program's, or 128 and the number of the signal that ended it; 1 if recording \
failed; 2 for wrong usage.";

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let (quiet, emulator) = (args.quiet, args.emulator());
    let archive = args.archive.clone();
    let options = Options::from(args);
    let archive = archive.map(|given| packing::target(given, &options)).transpose()?;
    let mut saved = Vec::new();
    let tell = |message| match message {
        Message::Warning(text) => warn(text),
        Message::Saved(file) => {
            if !quiet {
                note(summary::saved(&file));
            }
            if let Some(limit) = options.keep_files.filter(|_| file.files_left_out > 0) {
                let count = file.files_left_out;
                warn(format_args!("files of code not copied: {count}; raise --keep-files {limit}"));
            }
            saved.push(file.path);
        }
        _ if quiet => {}
        Message::Note(text) => note(text),
        Message::Started if options.target.command.is_empty() => note("recording until Ctrl-C"),
        Message::Snapshot { number, span: Some(span), .. } => {
            let length = format!("{span:.3?}").replace('µ', "u");
            note(format_args!("snapshot {number} holds {length}"));
        }
        Message::Snapshot { number, .. } => note(format_args!("snapshot {number} is saved")),
        _ => {}
    };
    let summary = match emulator {
        None => auxtrace_capture::record(&options, tell).map_err(explained)?,
        Some(emulator) => match auxtrace_emulate::record(&options, &emulator, tell) {
            Err(auxtrace_emulate::Error::Recorder(error)) => return Err(explained(error)),
            result => result?,
        },
    };
    // The shell reports only its own children's signals, and SIGTERM is how we end a program.
    let was_killed = |status: &ExitStatus| status.signal().is_some_and(|it| it != libc::SIGTERM);
    if let Some(status) = summary.status.filter(|status| !quiet && was_killed(status)) {
        note(format_args!("the program was killed by {status}"));
    }
    summary::warnings(&summary, &options).for_each(warn);
    if let Some(target) = archive {
        packing::pack(&saved, &target, quiet)?;
    }
    Ok(summary.status.map_or(Outcome::Done, |status| Outcome::Program(shell_status(status))))
}

fn explained(error: Error) -> anyhow::Error {
    match error {
        Error::Refused(fault) => anyhow!("{}; fix: {}", fault.problem, fault.fix),
        error => error.into(),
    }
}

fn shell_status(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
