//! One emulated recording, from its options to its finished files.

use std::sync::mpsc;

use auxtrace_capture::internals::{Source, record_from, snapshot_size};
use auxtrace_capture::{Message, Options, Summary};

use crate::encode::{Core, Etm, Pt};
use crate::qemu::{self, FrontEnd, Run};
use crate::source::Emulation;
use crate::step::Architecture;

/// Why an emulated recording could not be made or completed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This option of `auxtrace record` needs hardware or a kernel's events.
    #[error("{0} cannot be used with --emulate, which traces all of one program's user code")]
    Unsupported(&'static str),
    /// No program was given.
    #[error("--emulate needs a program to run, as in `auxtrace record --emulate -- ls`")]
    NoProgram,
    /// The program cannot be emulated.
    #[error(transparent)]
    Emulator(#[from] qemu::Error),
    /// The recorder failed.
    #[error(transparent)]
    Recorder(#[from] auxtrace_capture::Error),
}

/// As [`auxtrace_capture::record`], but runs the program under QEMU. Nothing is ever lost: the
/// program waits for the recorder.
pub fn record(
    options: &Options,
    emulator: &qemu::Options,
    mut tell: impl FnMut(Message),
) -> Result<Summary, Error> {
    if let Some(option) = unsupported(options) {
        return Err(Error::Unsupported(option));
    }
    if options.target.command.is_empty() {
        return Err(Error::NoProgram);
    }
    let mut run = Run::prepare(emulator, &options.target.command)?;
    if run.front_end() == FrontEnd::Log && !emulator.force_log {
        tell(Message::Note("this QEMU loads no plugin, so its log is read, which is slow".into()));
    }
    let (command, (sender, warnings)) = (run.command().to_vec(), mpsc::channel());
    let open = |pid| -> Box<dyn Source> {
        run.started(pid);
        let (program, size) = (run.program().to_owned(), snapshot_size(options));
        match run.architecture() {
            Architecture::X86_64 => {
                Box::new(Emulation::new(run, Core::<Pt>::new(&program, pid, size, sender)))
            }
            Architecture::Aarch64 => {
                Box::new(Emulation::new(run, Core::<Etm>::new(&program, pid, size, sender)))
            }
        }
    };
    let result = record_from(options, &command, open, |message| {
        warnings.try_iter().map(Message::Warning).chain([message]).for_each(&mut tell);
    });
    warnings.try_iter().map(Message::Warning).for_each(tell);
    Ok(result?)
}

fn unsupported(options: &Options) -> Option<&'static str> {
    let (target, default) = (&options.target, Options::default());
    let given = [
        ("--all-cpus", target.all_cpus),
        ("--cpu", target.cpus.is_some()),
        ("--pid", !target.pids.is_empty()),
        ("--tid", !target.tids.is_empty()),
        ("--cgroup", target.cgroup.is_some()),
        ("--delay", options.bounds.delay.is_some()),
        ("--duty", options.bounds.duty.is_some()),
        ("--control", options.bounds.control.is_some()),
        ("--per-thread", target.per_thread),
        ("--no-inherit", target.no_inherit),
        ("--proc-map-timeout", options.proc_map_timeout != default.proc_map_timeout),
        ("--event", !options.events.is_empty()),
        ("--filter", !options.filters.is_empty()),
        ("--guest", options.guest),
        ("--host", options.host),
        ("--freq", options.frequency.is_some()),
        ("--count", options.period.is_some()),
        ("-g or --call-graph", options.call_graph.is_some()),
        ("--aux-sample", options.aux_sample.is_some()),
        ("--exclude-perf", options.exclude_perf),
        ("--no-cut-samples", !options.cut_samples),
        ("--trigger or --trigger-slower", !options.triggers.is_empty()),
        ("--overwrite", options.overwrite),
        ("--kcore", options.kcore),
        (
            "--mmap-pages without -S",
            options.ring_sizes != default.ring_sizes && options.snapshot.is_none(),
        ),
    ];
    given.into_iter().find(|&(_, is_given)| is_given).map(|(name, _)| name)
}
