//! `auxtrace export`.

pub(super) mod counts;
pub(super) mod stacks;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::bail;
use auxtrace_analysis::export::counts::Format as Counted;
use auxtrace_analysis::export::timeline::Viewer;

use crate::sharding::Sharding;
use crate::{Outcome, Reading, output};

const NOT_TEXT: &str = "this format is not text; name a file with -o FILE";

#[derive(clap::Args, Debug)]
pub struct Args {
    /// What to write
    #[arg(long, value_name = "NAME")]
    format: Format,

    /// Where to write it; - for standard output [default: standard output, if the format is text]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The file that a compiler's profile or coverage is for [default: the program that ran; for
    /// drcov and edges, all files]
    #[arg(long, value_name = "PATH|BUILD-ID")]
    binary: Option<OsString>,

    #[command(flatten)]
    stacks: stacks::Options,

    #[command(flatten)]
    sharding: Sharding,

    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    /// A profile for clang and rustc, through llvm-profgen --unsymbolized-profile
    LlvmProfgen,
    #[value(help = "A profile for GCC or clang, through create_gcov or create_llvm_prof")]
    Autofdo,
    /// A profile for BOLT, through perf2bolt --pa
    Bolt,
    /// Counts for source lines, for genhtml
    Lcov,
    /// The blocks that ran, for Lighthouse and bncov
    Drcov,
    /// Each taken branch with its count, for fuzzers and scripts
    Edges,
    /// Each stack with its cost, for inferno, flamegraph.pl and speedscope
    Folded,
    /// A flame graph: one SVG file for a browser
    Flamegraph,
    /// A timeline of calls, for Perfetto
    Perfetto,
    /// A timeline of calls, for the Firefox Profiler
    Firefox,
    /// A table of calls or branches, for SQL and data frames
    Parquet,
}

impl Format {
    fn is_counted(self) -> bool {
        use Format::{Autofdo, Bolt, Drcov, Edges, Lcov, LlvmProfgen};
        matches!(self, LlvmProfgen | Autofdo | Bolt | Lcov | Drcov | Edges)
    }

    fn is_text(self) -> bool {
        (self.is_counted() && self != Self::Drcov)
            || matches!(self, Self::Folded | Self::Flamegraph)
    }
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    args.check_output()?;
    args.stacks.check(args.format)?;
    if args.binary.is_some() && !args.format.is_counted() {
        bail!("this format shows all files, so it takes no --binary");
    }
    if args.sharding.shard.is_some() && matches!(args.format, Format::Perfetto | Format::Firefox) {
        bail!("perfetto and firefox timelines take no --shard; choose a window with --time");
    }
    match args.format {
        Format::LlvmProfgen => counts::run(args, Counted::LlvmProfgen),
        Format::Autofdo => counts::run(args, Counted::Autofdo),
        Format::Bolt => counts::run(args, Counted::Bolt),
        Format::Lcov => counts::run(args, Counted::Lcov),
        Format::Drcov => counts::run(args, Counted::Drcov),
        Format::Edges => counts::run(args, Counted::Edges),
        Format::Folded | Format::Flamegraph => stacks::flames(args),
        Format::Perfetto => stacks::timeline(args, Viewer::Perfetto),
        #[cfg(feature = "firefox")]
        Format::Firefox => stacks::timeline(args, Viewer::Firefox),
        #[cfg(not(feature = "firefox"))]
        Format::Firefox => stacks::built_out("firefox"),
        #[cfg(feature = "parquet")]
        Format::Parquet => stacks::table(args),
        #[cfg(not(feature = "parquet"))]
        Format::Parquet => stacks::built_out("parquet"),
    }
}

impl Args {
    /// The file to write, or none for standard output.
    fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    /// The file for a partial result, if one is asked for.
    fn part(&self) -> Option<&Path> {
        self.sharding.shard.and(self.output.as_deref())
    }

    /// Refuses a wrong output before any time is spent on decoding.
    fn check_output(&self) -> anyhow::Result<()> {
        match self.part().or(self.file()) {
            Some(file) => {
                output::check_apart(file, self.binary.as_ref().map(PathBuf::from).as_slice())?;
                self.reading.check_apart(file)
            }
            None if self.format.is_text() => Ok(()),
            None => bail!(NOT_TEXT),
        }
    }

    /// Sends what `produce` writes to where the user asked.
    fn write<T>(
        &self,
        produce: impl FnOnce(&mut (dyn Write + Send)) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        write_to(self.file(), produce)
    }
}

/// Sends what `produce` writes to `file`, or else to standard output.
fn write_to<T>(
    file: Option<&Path>,
    produce: impl FnOnce(&mut (dyn Write + Send)) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    fn flushed<T>(
        mut out: impl Write + Send,
        produce: impl FnOnce(&mut (dyn Write + Send)) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let result = produce(&mut out)?;
        out.flush()?;
        Ok(result)
    }
    match file {
        Some(file) => output::write(file, output::Content::Export, |out| flushed(out, produce)),
        None => flushed(BufWriter::new(io::stdout()), produce),
    }
}
