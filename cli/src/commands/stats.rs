//! `auxtrace stats`.

use std::io::{self, BufWriter, Write};

use auxtrace_analysis::stats::Stats;

use crate::sharding::{PartOutput, Printing};
use crate::{Outcome, Reading};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Also count the packets of each kind; needs no code
    #[arg(long)]
    packets: bool,

    /// Also give a digest of the executed addresses, for comparing decodes
    #[arg(long)]
    digest: bool,

    #[command(flatten)]
    part: PartOutput,

    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    if let Some(file) = &args.part.output {
        let printing = Printing { json: args.json, limit: None };
        return args.part.sharding.write_part(&args.reading, file, printing, |decoder| {
            Ok(Stats::part(decoder, args.digest, args.packets))
        });
    }
    let session = args.reading.open()?;
    let decoder = session.decoder();
    let mut stats = if args.digest { Stats::with_digest(&decoder) } else { Stats::new(&decoder) };
    if args.packets {
        stats.count_packets(&decoder);
    }
    show(&stats, args.json)?;
    Ok(session.finish(stats.problems()))
}

pub fn show(stats: &Stats, json: bool) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        stats.write_json(&mut out)?;
    } else {
        stats.write_text(&mut out)?;
    }
    Ok(out.flush()?)
}
