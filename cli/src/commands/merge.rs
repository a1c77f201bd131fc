//! `auxtrace merge`.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use auxtrace_analysis::parts::{Part, Remarks, Request, Whole};
use auxtrace_decode::Decoder;

use super::{calls, report, stats};
use crate::exit::{Outcome, note, warn};
use crate::output::{self, Content};
use crate::reading::Reading;
use crate::sharding::{Printing, part_of_each, summarise};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// What `--shard K/N -o PART` or `merge --partial` wrote, in any order
    #[arg(value_name = "PART", required = true)]
    parts: Vec<PathBuf>,

    /// Where to write an export; for stats, report and calls, write a partial result there
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Write a partial result, to be merged further; shards may be missing
    #[arg(long, requires = "output")]
    partial: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Exit with status 3 if a trace has gaps or decode errors
    #[arg(long)]
    strict: bool,
}

/// What each kind of result needs to know to be shown.
pub struct Showing<'a> {
    pub printing: Printing,
    /// The file for an export.
    pub file: Option<&'a Path>,
    /// Whether any recording has a trace, and not only samples.
    pub has_trace: bool,
}

/// Each kind is shown by the code that shows it when it is made in one go.
fn show(whole: Whole, showing: &Showing<'_>) -> anyhow::Result<()> {
    match whole {
        Whole::Stats(whole) => stats::show(&whole, showing.printing.json),
        Whole::Annotation(whole) => report::show_annotation(&whole?, showing.printing.json),
        Whole::Report(whole) | Whole::StackReport(whole) => report::show_merged(whole, showing),
        Whole::Calls(whole) => calls::show(&whole?, showing),
        Whole::Flames((whole, form)) => {
            super::export::stacks::show_flames(&whole, form, showing.file)
        }
        Whole::Edges(whole) => super::export::counts::show_edges(&whole, showing),
        Whole::Counts(whole) => super::export::counts::show_counts(&whole, showing),
        _ => bail!("this build cannot show such a result"),
    }
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let file = args.output.as_deref().filter(|path| args.partial || *path != Path::new("-"));
    file.map_or(Ok(()), |file| output::check_apart(file, &args.parts))?;
    let all = gather(&args.parts)?;
    let is_export = all.is_export();
    if args.json && is_export {
        bail!("these are parts of an export, which has no --json");
    }
    if let Some(file) = file.filter(|_| args.partial || !is_export) {
        if args.json {
            bail!("a partial result is not JSON; give --json to the merge that prints");
        }
        output::write(file, Content::Export, |out| Ok(all.write(out)?))?;
        // Their summaries are left to the merge that has them whole.
        let is_damaged = args.strict && !all.remarks().iter().all(Remarks::is_whole);
        return Ok(if is_damaged { summarise(&all.remarks(), true) } else { Outcome::Done });
    }

    let printing = Printing { json: args.json || all.request().json, limit: all.request().limit };
    let (whole, recordings) = all.finish().map_err(|error| {
        anyhow!("{error}; give all parts, or keep these as one with --partial -o PART")
    })?;
    recordings.iter().flat_map(|recording| &recording.warnings).for_each(warn);
    if recordings.iter().any(|recording| recording.is_emulated) {
        note(auxtrace_analysis::EMULATED);
    }
    let has_trace = recordings.iter().any(|recording| recording.has_trace);
    // An export's summary comes first, since it may say why nothing can be written. That of a
    // printed result comes last, where it is seen.
    let outcome = is_export.then(|| summarise(&recordings, args.strict));
    show(whole, &Showing { printing, file, has_trace })?;
    Ok(outcome.unwrap_or_else(|| summarise(&recordings, args.strict)))
}

/// Shows the sum of inputs that are no one recording, each of which `make` analyses.
pub fn sum_unrelated(
    reading: &Reading,
    printing: Printing,
    make: impl FnMut(&Decoder<'_>) -> anyhow::Result<Part>,
) -> anyhow::Result<Outcome> {
    let (whole, recordings) = part_of_each(reading, &Request::default(), None, make)?.finish()?;
    let has_trace = recordings.iter().any(|recording| recording.has_trace);
    show(whole, &Showing { printing, file: None, has_trace })?;
    Ok(summarise(&recordings, reading.strict))
}

/// Reads one part at a time.
fn gather(paths: &[PathBuf]) -> anyhow::Result<Part> {
    let mut all = None::<Part>;
    for path in paths {
        let mut add = || {
            let part = Part::read(File::open(path)?)?;
            match &mut all {
                Some(all) => all.merge(part)?,
                None => all = Some(part),
            }
            anyhow::Ok(())
        };
        add().with_context(|| path.display().to_string())?;
    }
    all.context("name the parts to merge")
}
