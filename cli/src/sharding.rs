//! Writing a partial result in place of the final one.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::Context;
use auxtrace_analysis::parts::{Part, Remarks, Request};
use auxtrace_decode::{Decoder, Shard};
use clap::ArgMatches;
use clap::parser::ValueSource;

use crate::exit::{Outcome, note, warn};
use crate::output::{self, Content};
use crate::reading::{Reading, Session};

const SCREENFUL: usize = 20;
const HEADING: &str = "Sharding";
/// The names of the fields that select.
const SELECTIONS: [&str; 10] =
    ["time", "cpu", "pid", "tid", "buffer", "trace_id", "host", "guest", "vcpu", "vmcs"];

/// `--shard`, for a command that has its own `-o`.
#[derive(clap::Args, Debug)]
pub struct Sharding {
    /// Decode only the K-th of N windows of time, and write a partial result for `auxtrace merge`
    #[arg(long, value_name = "K/N", requires = "output", help_heading = HEADING)]
    pub shard: Option<Shard>,

    #[command(flatten)]
    selection: SelectionWords,
}

/// `--shard` and `-o`, for a command that otherwise prints.
#[derive(clap::Args, Debug)]
pub struct PartOutput {
    #[command(flatten)]
    pub sharding: Sharding,

    /// Write a partial result, and print nothing; without --shard, of the whole trace
    #[arg(short, long, value_name = "PART", help_heading = HEADING)]
    pub output: Option<PathBuf>,
}

/// How the result is to be printed after the merge.
#[derive(Clone, Copy, Default)]
pub struct Printing {
    pub json: bool,
    pub limit: Option<usize>,
}

impl Printing {
    /// How many rows of a table to print. A terminal gets few, so that the costliest stay in sight.
    pub fn rows(self) -> usize {
        let is_brief = !self.json && io::stdout().is_terminal();
        self.limit.unwrap_or(if is_brief { SCREENFUL } else { usize::MAX })
    }
}

impl Sharding {
    /// Writes to `file` the part that `make` gives for the shard. Of unrelated inputs, it holds
    /// that shard of each.
    pub fn write_part(
        &self,
        reading: &Reading,
        file: &Path,
        printing: Printing,
        mut make: impl FnMut(&Decoder<'_>) -> anyhow::Result<Part>,
    ) -> anyhow::Result<Outcome> {
        reading.check_apart(file)?;
        let mut request = Request::default();
        request.selection.clone_from(&self.selection.0);
        (request.json, request.limit) = (printing.json, printing.limit);
        let all = part_of_each(reading, &request, Some(file), |decoder| {
            make(&decoder.clone().shard(self.shard.unwrap_or(Shard::WHOLE)))
        })?;
        output::write(file, Content::Export, |out| Ok(all.write(out)?))?;
        if self.shard.is_none() {
            note(format_args!(
                "wrote a partial result; `auxtrace merge {}` prints it",
                file.display()
            ));
        }
        Ok(summarise(&all.remarks(), reading.strict))
    }
}

/// One part for all the inputs, related or not. None of their files may be `output`.
pub fn part_of_each(
    reading: &Reading,
    request: &Request,
    output: Option<&Path>,
    mut make: impl FnMut(&Decoder<'_>) -> anyhow::Result<Part>,
) -> anyhow::Result<Part> {
    let mut add = |all: Option<Part>, session: &Session| {
        output.map_or(Ok(()), |output| session.check_apart(reading, output))?;
        let names: Vec<_> = session.inputs.iter().map(|it| it.display().to_string()).collect();
        let name = names.join(" + ");
        let part = make(&session.decoder())?.labelled(&name, request.clone());
        let Some(mut all) = all else { return anyhow::Ok(Some(part)) };
        all.merge(part).context(name)?;
        Ok(Some(all))
    };
    let mut all = Ok(None);
    reading.open_each(|session| {
        all = std::mem::replace(&mut all, Ok(None)).and_then(|all| add(all, session));
    })?;
    all?.context("there is no input")
}

/// Says what could not be decoded, and gives the command's outcome.
pub fn summarise(recordings: &[Remarks], strict: bool) -> Outcome {
    for recording in recordings {
        for line in recording.summary() {
            warn(if recordings.len() > 1 { format!("{}: {line}", recording.name) } else { line });
        }
    }
    let is_whole = recordings.iter().all(Remarks::is_whole);
    if strict && !is_whole { Outcome::Damaged } else { Outcome::Done }
}

/// The options that select, as they were typed. It adds no argument of its own.
#[derive(Debug)]
struct SelectionWords(String);

impl clap::FromArgMatches for SelectionWords {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = SELECTIONS.into_iter().filter(|id| {
            matches.try_contains_id(id).is_ok_and(|is_there| is_there)
                && matches.value_source(id) == Some(ValueSource::CommandLine)
        });
        let words = given.map(|id| {
            let values = matches.get_raw(id).into_iter().flatten().map(|it| it.to_string_lossy());
            match values.collect::<Vec<_>>().join(",").as_str() {
                "true" => format!("--{id}"),
                values => format!("--{} {values}", id.replace('_', "-")),
            }
        });
        Ok(Self(words.collect::<Vec<_>>().join(" ")))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|words| *self = words)
    }
}

impl clap::Args for SelectionWords {
    fn augment_args(command: clap::Command) -> clap::Command {
        command
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        command
    }
}
