//! `auxtrace stitch`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use auxtrace_analysis::NOTHING_SELECTED;
use auxtrace_analysis::stitch::Seams;
use auxtrace_decode::Stream;
use auxtrace_decode::rewrite::{stitched_copy_misleads_perf, write_stitched};

use crate::{Outcome, Reading, output, progress, warn};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Write the trace without its duplicates to FILE, as a perf.data
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let session = args.reading.open()?;
    if let Some(path) = &args.output {
        session.check_apart(&args.reading, path)?;
        session.check_unselected()?;
        output::write(path, output::Content::Recording, |out| {
            let bytes = session.trace.streams().iter().map(Stream::bytes).sum();
            let _shown = progress::filling(out.get_ref(), Some(bytes));
            Ok(write_stitched(&session.trace, out)?)
        })?;
        if stitched_copy_misleads_perf(&session.trace) {
            warn(
                "the copy has guests' TSC values, which make perf skip trace after a gap; for perf, \
                 correct it with `auxtrace vm-time -o`",
            );
        }
    }
    let seams = Seams::new(&session.trace, &session.selection);
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        seams.write_json(&mut out)?;
    } else {
        seams.write_text(&mut out)?;
    }
    out.flush()?;
    if seams.is_nothing_selected() {
        warn(NOTHING_SELECTED);
    }
    Ok(session.conclude(!seams.has_gaps()))
}
