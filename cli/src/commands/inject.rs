//! `auxtrace inject`.

use std::path::PathBuf;

use auxtrace_analysis::inject::{self, Options};

use crate::{Outcome, Reading, output};

#[derive(clap::Args, Debug)]
#[expect(rustdoc::broken_intra_doc_links, reason = "brackets in help mark what is optional")]
pub struct Args {
    /// What to make samples of, such as i100usle
    ///
    /// i[PERIOD] instructions, every PERIOD in i (instructions), t (ticks), ns, us or ms [default:
    /// 100us]; g[N] their call chains [16]; l[N] their last branches [64]; b branches; c calls;
    /// r returns; x transactions; e errors; q only the addresses in the trace; Z ignore time
    #[arg(long, value_name = "LETTERS", value_parser = options)]
    itrace: Options,

    /// Leave out the recorded samples and context switches
    #[arg(long)]
    strip: bool,

    /// The perf.data to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    reading: Reading,
}

fn options(letters: &str) -> anyhow::Result<Options> {
    Ok(Options::new(letters.parse()?)?)
}

pub fn run(mut args: Args) -> anyhow::Result<Outcome> {
    let session = args.reading.open()?;
    session.check_apart(&args.reading, &args.output)?;
    args.itrace.strip = args.strip;
    let problems = output::write(&args.output, output::Content::Recording, |out| {
        Ok(inject::write(session.decoder(), &session.selection, &args.itrace, out)?)
    })?;
    Ok(session.finish(&problems))
}
