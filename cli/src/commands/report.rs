//! `auxtrace report`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::num::NonZero;

use auxtrace_analysis::report::{Annotation, Options, Report, SortKey, View};
use auxtrace_decode::Decoder;

use super::merge::{Showing, sum_unrelated};
use crate::exit::keep_to_the_end;
use crate::sharding::{PartOutput, Printing};
use crate::{Outcome, Reading, values, warn};

/// The least share, in percent, of a branch of the tree that a terminal is shown.
const NOTABLE: f64 = 0.5;

const MIXED_UNITS: &str =
    "times are left out: the recordings do not all count nanoseconds, or all ticks";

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
    #[arg(value_parser = values::number::<usize>)]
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
    #[arg(value_parser = values::above_zero)]
    max_stack: NonZero<usize>,

    /// List this function's instructions, each with its count and source line
    #[arg(
        long,
        value_name = "FUNCTION",
        conflicts_with_all =
            ["children", "call_graph", "sort", "symbols", "limit", "percent_limit", "by_time"]
    )]
    #[arg(value_parser = values::name)]
    annotate: Option<String>,

    /// Only these functions
    #[arg(short = 'S', long, value_name = "NAMES", value_delimiter = ',')]
    #[arg(value_parser = values::name)]
    symbols: Vec<String>,

    /// Only these images, by path or file name
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    #[arg(value_parser = values::name)]
    dsos: Vec<String>,

    /// Only threads with these names
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    #[arg(value_parser = values::thread_name)]
    comms: Vec<String>,

    #[command(flatten)]
    part: PartOutput,

    #[command(flatten)]
    reading: Reading,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("give a number from 0 to 100")
}

impl Args {
    fn is_brief(&self) -> bool {
        !self.json && !self.stdio && self.part.output.is_none() && io::stdout().is_terminal()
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
    let mut printing = Printing { json: args.json, limit: args.limit };
    let part = |decoder: &Decoder<'_>| {
        Ok(match &args.annotate {
            Some(function) => Annotation::part(decoder, &options, function),
            None => Report::part(decoder, &options),
        })
    };
    if let Some(file) = &args.part.output {
        return args.part.sharding.write_part(&args.reading, file, printing, part);
    }
    if args.stdio {
        printing.limit.get_or_insert(usize::MAX);
    }
    let session = match args.reading.open() {
        Err(error) if args.reading.are_unrelated(&error) => {
            return sum_unrelated(&args.reading, printing, part);
        }
        session => session?,
    };
    if let Some(function) = &args.annotate {
        let annotation = Annotation::new(&session.decoder(), &options, function)?;
        show_annotation(&annotation, args.json)?;
        return Ok(session.finish(annotation.problems()));
    }
    let report = keep_to_the_end(Report::new(&session.decoder(), &options));
    let has_trace = !session.trace.streams().is_empty();
    show(&report, &Showing { printing, file: None, has_trace })?;
    Ok(session.finish(report.problems()))
}

pub fn show_merged(report: Report, showing: &Showing<'_>) -> anyhow::Result<()> {
    show(&keep_to_the_end(report), showing)
}

fn show(report: &Report, showing: &Showing<'_>) -> anyhow::Result<()> {
    let (Printing { json, limit }, options) = (showing.printing, report.options());
    let is_tree = matches!(options.view, View::CallGraph { .. });
    let limit = if is_tree { limit.unwrap_or(usize::MAX) } else { showing.printing.rows() };
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        report.write_json(&mut out, limit)?;
    } else {
        report.write_text(&mut out, limit)?;
    }
    out.flush()?;

    report.line_problems().iter().for_each(warn);
    if report.has_mixed_units() {
        warn(MIXED_UNITS);
    }
    let filters = [&options.symbols, &options.images, &options.comms];
    if !showing.has_trace {
        warn("report ranks traced instructions, not samples; `auxtrace script` lists samples");
    } else if let Some(unknown) = report.unknown_function() {
        warn(unknown);
    } else if filters.iter().any(|list| !list.is_empty()) && report.rows().is_empty() {
        warn("no function matches --symbols, --dsos and --comms; each takes whole names");
    }
    Ok(())
}

pub fn show_annotation(annotation: &Annotation, json: bool) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        annotation.write_json(&mut out)?;
    } else {
        annotation.write_text(&mut out)?;
    }
    out.flush()?;
    annotation.line_problems().iter().for_each(warn);
    if annotation.has_mixed_units() {
        warn(MIXED_UNITS);
    }
    Ok(())
}
