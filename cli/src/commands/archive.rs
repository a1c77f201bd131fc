//! `auxtrace archive`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use auxtrace_analysis::escape;
use auxtrace_decode::{Archive, ArchiveItem};

use crate::{Outcome, Reading, output, warn};

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Write the archive, a tar file compressed with zstd, to FILE
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    reading: Reading,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    args.reading.check_apart(&args.output)?;
    let archive = args.reading.gather()?;
    archive.trace().warnings().iter().for_each(warn);
    let mut out = BufWriter::new(io::stdout().lock());
    for line in write(&archive, &args.output)? {
        writeln!(out, "{line}")?;
    }
    out.flush()?;
    let is_whole = archive.trace().is_whole() && archive.items().iter().all(|it| it.size.is_ok());
    Ok(if args.reading.strict && !is_whole { Outcome::Damaged } else { Outcome::Done })
}

/// Warns of each file that is left out, and gives a line for each that is packed.
pub fn write(archive: &Archive, path: &Path) -> anyhow::Result<Vec<String>> {
    if !archive.trace().is_archived() {
        let files: Vec<_> = archive.items().iter().map(|item| item.path.clone()).collect();
        output::check_apart(path, &files)?;
    }
    output::write(path, output::Content::Recording, |out| {
        let _shown = crate::progress::filling(out.get_ref(), None);
        Ok(archive.write(out)?)
    })?;
    let mut lines = Vec::new();
    for ArchiveItem { kind, path, size, .. } in archive.items() {
        let name = escape(path.as_os_str().as_encoded_bytes());
        match size {
            Ok(size) => lines.push(format!("{kind:<5} {size:>12}  {name}")),
            Err(why) => warn(format_args!("{} is not packed: {why}", path.display())),
        }
    }
    Ok(lines)
}
