//! `auxtrace vm-time`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::bail;
use auxtrace_analysis::Problems;
use auxtrace_analysis::stitch::Seams;
use auxtrace_analysis::vm_time::VmTime;
use auxtrace_decode::rewrite::write_corrected;
use auxtrace_decode::vm::Vcpu;

use crate::reading::Session;
use crate::{Outcome, Reading, output, progress, values, warn};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Write a copy in which guests' times are the host's to FILE
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Replace the input with that copy, once the copy is complete
    #[arg(long, conflicts_with = "output")]
    in_place: bool,

    /// List each vCPU's N longest exits
    #[arg(long, value_name = "N", default_value_t = 5)]
    #[arg(value_parser = values::number::<usize>)]
    longest: usize,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let session = args.reading.open()?;
    if session.trace.is_coresight() {
        bail!(
            "vm-time needs Intel PT; CoreSight stamps a host and its guests from one counter, so \
             there is no offset between them to learn"
        );
    }
    let shown = progress::busy("finding guests");
    let mut report = VmTime::new(session.decoder(), &session.selection, args.longest);
    drop(shown);
    let target = match &args.output {
        Some(path) => {
            session.check_apart(&args.reading, path)?;
            session.check_unselected()?;
            Some(&**path)
        }
        None => args.in_place.then(|| replaceable_input(&session)).transpose()?,
    };
    if let Some(path) = target {
        let write = |out: BufWriter<&_>| {
            let sizes = session.trace.recordings().iter().map(|it| it.data.bytes().len() as u64);
            let _shown = progress::filling(out.get_ref(), sizes.reduce(u64::saturating_add));
            Ok(write_corrected(&session.trace, out)?)
        };
        let content =
            if args.in_place { output::Content::OnlyCopy } else { output::Content::Recording };
        report.set_zeroed_bytes(output::write(path, content, write)?);
    }
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        report.write_json(&mut out)?;
    } else {
        report.write_text(&mut out)?;
    }
    out.flush()?;
    Problems::default().summary(&session.trace).iter().for_each(warn);
    Ok(session.conclude(!Seams::new(&session.trace, &session.selection).has_gaps()))
}

fn replaceable_input(session: &Session) -> anyhow::Result<&Path> {
    session.check_unselected()?;
    let [input] = &session.inputs[..] else { bail!("--in-place takes one input; use -o FILE") };
    if !input.is_file() || session.trace.is_archived() || session.trace.recordings().len() > 1 {
        bail!("--in-place needs a recording that is one ordinary file; use -o FILE");
    }
    if session.trace.is_compressed() {
        bail!("{} is compressed, so it is not replaced; use -o FILE", input.display());
    }
    // A copy holds only what could be read.
    if session.trace.recordings().iter().any(|file| !file.data.warnings().is_empty()) {
        bail!("{} is damaged, so it is not replaced; use -o FILE", input.display());
    }
    // The mark of a corrected copy would keep the mistake from being undone.
    if session.trace.guests().vcpus().iter().any(Vcpu::has_wrong_offset) {
        bail!(
            "the trace contradicts --tsc-offset, so {} is not replaced; leave that option out, \
             or use -o FILE",
            input.display()
        );
    }
    Ok(input)
}
