//! One module for each command.

mod archive;
mod calls;
mod completions;
#[cfg(target_os = "linux")]
mod doctor;
mod dump;
mod export;
mod inject;
mod man;
mod merge;
#[cfg(target_os = "linux")]
mod record;
mod report;
mod script;
mod stats;
mod stitch;
mod vm_time;

use crate::{Outcome, progress, signals};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Record a trace or samples, as `perf record` does
    #[cfg(target_os = "linux")]
    Record(Box<record::Args>),
    /// Print the control flow, as `perf script` does
    Script(script::Args),
    /// Rank functions by instructions and time
    Report(report::Args),
    /// Write a profile, a timeline or coverage for another tool
    Export(export::Args),
    /// Measure each call's latency, and find and explain the slowest
    Calls(calls::Args),
    /// Say what a trace holds, what was lost, and how well it decodes
    Stats(stats::Args),
    /// Print records and packets with their offsets; needs no code
    Dump(dump::Args),
    /// Write samples made from the trace as a perf.data, for `perf report` and others
    Inject(inject::Args),
    /// List the seams between snapshots, or write the trace without duplicates
    Stitch(stitch::Args),
    /// Report each guest's clock and exits, or write the trace in host time
    VmTime(vm_time::Args),
    /// Pack a trace with its code and symbols, for every command to read on any machine
    Archive(archive::Args),
    /// Join the partial results of --shard K/N runs
    Merge(merge::Args),
    /// Say whether and what this machine can trace, and how to fix what it cannot
    #[cfg(target_os = "linux")]
    Doctor(doctor::Args),
    /// Print a script that completes commands and options in a shell
    Completions(completions::Args),
    /// Print the man page, or write one for each command
    Man(man::Args),
}

impl Command {
    /// Sets up signals and progress.
    fn prepare(&self) {
        match self {
            // The recorder has its own use for signals.
            #[cfg(target_os = "linux")]
            Self::Record(_) | Self::Doctor(_) => return,
            // These print as they go.
            Self::Script(_) | Self::Dump(_) if progress::output_may_be_seen() => {}
            _ => progress::start(),
        }
        signals::watch();
    }

    pub fn run(self) -> anyhow::Result<Outcome> {
        self.prepare();
        match self {
            #[cfg(target_os = "linux")]
            Self::Record(args) => record::run(*args),
            Self::Script(args) => script::run(&args),
            Self::Report(args) => report::run(&args),
            Self::Export(args) => export::run(&args),
            Self::Calls(args) => calls::run(args),
            Self::Stats(args) => stats::run(&args),
            Self::Dump(args) => dump::run(&args),
            Self::Inject(args) => inject::run(args),
            Self::Stitch(args) => stitch::run(&args),
            Self::Archive(args) => archive::run(&args),
            Self::Merge(args) => merge::run(&args),
            Self::VmTime(args) => vm_time::run(&args),
            #[cfg(target_os = "linux")]
            Self::Doctor(args) => doctor::run(&args),
            Self::Completions(args) => completions::run(&args),
            Self::Man(args) => man::run(&args),
        }
    }
}
