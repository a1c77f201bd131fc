//! `auxtrace report`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::num::NonZero;

use auxtrace_analysis::report::{Annotation, Options, Report, SortKey, View};

use crate::exit::keep_to_the_end;
use crate::reading::Session;
use crate::{Outcome, Reading, warn};

/// How many rows a terminal is shown, so that the costliest stay in sight.
const SCREENFUL: usize = 20;
/// The least share, in percent, of a branch of the tree that a terminal is shown.
const NOTABLE: f64 = 0.5;

#[derive(clap::Args, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are the command's flags")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Print everything, also on a terminal
    #[arg(long)]
    stdio: bool,

    /// Print only the first N rows [default: 20 of a table on a terminal, or else all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Leave out what has a smaller share [default: 0.5 for a tree on a terminal, or else 0]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,

    /// Rank by time rather than by instructions
    #[arg(long)]
    by_time: bool,

    /// Group by any of sym, dso, comm, pid (thread), tgid (process), srcline and srcfile [default: dso,sym]
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',')]
    sort: Vec<SortKey>,

    /// Show inlined functions apart from those that they were inlined into
    #[arg(long, conflicts_with_all = ["children", "call_graph"])]
    inline: bool,

    /// Add the instructions and time of each function's callees
    #[arg(long, overrides_with = "no_children")]
    children: bool,

    /// Leave callees out, which is the default
    #[arg(long)]
    no_children: bool,

    /// Print the call tree
    #[arg(short = 'g', long)]
    call_graph: bool,

    /// Show the tree's outermost N frames, and the rest as one
    #[arg(long, value_name = "N", default_value = "127", requires = "call_graph")]
    max_stack: NonZero<usize>,

    /// List this function's instructions, each with its count and source line
    #[arg(
        long,
        value_name = "FUNCTION",
        conflicts_with_all =
            ["children", "call_graph", "sort", "symbols", "limit", "percent_limit", "by_time"]
    )]
    annotate: Option<String>,

    /// Only these functions
    #[arg(short = 'S', long, value_name = "NAMES", value_delimiter = ',')]
    symbols: Vec<String>,

    /// Only these images, by path or file name
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    dsos: Vec<String>,

    /// Only threads with these names
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    comms: Vec<String>,

    #[command(flatten)]
    reading: Reading,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("give a number from 0 to 100")
}

impl Args {
    fn is_brief(&self) -> bool {
        !self.json && !self.stdio && io::stdout().is_terminal()
    }

    fn options(&self) -> anyhow::Result<Options> {
        anyhow::ensure!(
            !(self.children || self.call_graph) || !self.sort.iter().any(|key| key.is_source()),
            "call stacks hold functions, not source lines; leave out --children and --call-graph, \
             or sort by other keys than srcline and srcfile"
        );
        let mut options = Options::default();
        options.symbols.clone_from(&self.symbols);
        options.images.clone_from(&self.dsos);
        options.comms.clone_from(&self.comms);
        if !self.sort.is_empty() {
            options.sort.clone_from(&self.sort);
        }
        options.by_time = self.by_time;
        let least = if self.call_graph && self.is_brief() { NOTABLE } else { 0.0 };
        options.percent_limit = self.percent_limit.unwrap_or(least);
        if self.call_graph {
            options.view = View::CallGraph { max_stack: self.max_stack.get() };
        } else if self.children {
            options.view = View::Children;
        } else if self.inline {
            options.view = View::Inlined;
        }
        Ok(options)
    }
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let options = args.options()?;
    let session = args.reading.open()?;
    match &args.annotate {
        Some(function) => annotate(args, &session, &options, function),
        None => rank(args, &session, &options),
    }
}

fn rank(args: &Args, session: &Session, options: &Options) -> anyhow::Result<Outcome> {
    let report = keep_to_the_end(Report::new(&session.decoder(), options));
    let most = if args.is_brief() && !args.call_graph { SCREENFUL } else { usize::MAX };
    let limit = args.limit.unwrap_or(most);
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        report.write_json(&mut out, limit)?;
    } else {
        report.write_text(&mut out, limit)?;
    }
    out.flush()?;

    report.line_problems().iter().for_each(warn);
    let is_filtered = [&args.symbols, &args.dsos, &args.comms].iter().any(|list| !list.is_empty());
    if session.trace.streams().is_empty() {
        warn("report ranks traced instructions, not samples; `auxtrace script` lists samples");
    } else if let Some(unknown) = report.unknown_function() {
        warn(unknown);
    } else if is_filtered && report.rows().is_empty() {
        warn("no function matches --symbols, --dsos and --comms; each takes whole names");
    }
    Ok(session.finish(report.problems()))
}

fn annotate(
    args: &Args,
    session: &Session,
    options: &Options,
    function: &str,
) -> anyhow::Result<Outcome> {
    let annotation = Annotation::new(&session.decoder(), options, function)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        annotation.write_json(&mut out)?;
    } else {
        annotation.write_text(&mut out)?;
    }
    out.flush()?;
    annotation.line_problems().iter().for_each(warn);
    Ok(session.finish(annotation.problems()))
}
