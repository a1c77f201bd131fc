//! `auxtrace dump`.

use std::io::{self, BufWriter, Write};

use auxtrace_analysis::{Problems, dump};

use crate::{Outcome, Reading, progress, warn};

const BUFFER_BYTES: usize = 64 << 10;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Print only the records
    #[arg(long, conflicts_with = "packets")]
    records: bool,

    /// Print only the packets
    #[arg(long)]
    packets: bool,

    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let session = args.reading.open()?;
    let (trace, selection) = (&session.trace, &session.selection);
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    let mut problems = Problems::default();
    let _shown = progress::busy("listing");
    if !args.packets {
        dump::write_records(&mut out, trace, selection)?;
    }
    if !args.records {
        if selection.limits_time() {
            warn("--time selects records only; packets are listed for all times");
        }
        problems = dump::write_packets(&mut out, trace, selection)?;
    }
    out.flush()?;
    Ok(if args.records { session.summarise(&problems) } else { session.finish(&problems) })
}
