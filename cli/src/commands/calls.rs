//! `auxtrace calls`.

use std::io::{self, BufWriter, Write};

use auxtrace_analysis::calls::{Calls, Mark, Options, Subject};
use auxtrace_decode::Decoder;

use super::merge::Showing;
use crate::exit::keep_to_the_end;
use crate::sharding::{PartOutput, Printing};
use crate::{Outcome, Reading, values, warn};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Only the calls of this function, with a histogram; may be repeated
    #[arg(short, long, value_name = "NAME")]
    #[arg(value_parser = values::name)]
    function: Vec<String>,

    /// Measure spans that start at this function's entry, or at a PTWRITE of this number
    #[arg(long, value_name = "MARK", requires = "to", conflicts_with = "function")]
    from: Option<Mark>,

    /// End each span where its thread next passes this function or PTWRITE value
    #[arg(long, value_name = "MARK", requires = "from", conflicts_with = "function")]
    to: Option<Mark>,

    /// List the N slowest, each with the --time range that shows it
    #[arg(long, value_name = "N")]
    #[arg(value_parser = values::number::<usize>)]
    slowest: Option<usize>,

    /// Set the slowest beside a typical one, and name what makes the difference
    #[arg(long)]
    explain: bool,

    /// Print only the first N functions [default: 20 on a terminal, or else all]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = values::number::<usize>)]
    limit: Option<usize>,

    #[command(flatten)]
    part: PartOutput,

    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: Args) -> anyhow::Result<Outcome> {
    let mut options = Options::default();
    if let Some((from, to)) = args.from.zip(args.to) {
        options.subject = Subject::Spans(from, to);
    } else if !args.function.is_empty() {
        options.subject = Subject::Functions(args.function);
    }
    options.slowest = args.slowest.unwrap_or(0);
    options.explain = args.explain;
    let printing = Printing { json: args.json, limit: args.limit };
    if let Some(file) = &args.part.output {
        let part = |decoder: &Decoder<'_>| Ok(Calls::part(decoder, &options)?);
        return args.part.sharding.write_part(&args.reading, file, printing, part);
    }
    let session = args.reading.open()?;
    let calls = keep_to_the_end(Calls::new(&session.decoder(), &options)?);
    let has_trace = !session.trace.streams().is_empty();
    show(&calls, &Showing { printing, file: None, has_trace })?;
    Ok(session.finish(calls.problems()))
}

pub fn show(calls: &Calls, showing: &Showing<'_>) -> anyhow::Result<()> {
    let (limit, mut out) = (showing.printing.rows(), BufWriter::new(io::stdout().lock()));
    if showing.printing.json {
        calls.write_json(&mut out, limit)?;
    } else {
        calls.write_text(&mut out, limit)?;
    }
    out.flush()?;

    if !showing.has_trace {
        warn("calls measures traced calls, not samples; `auxtrace script` lists samples");
    }
    Ok(())
}
