//! One recording, from its options to its finished files.
//!
//! The calling thread watches signals and the program, the reader thread drains the source, and
//! the writer thread saves. So neither a slow disk nor a slow caller holds up the rings.

mod control;
mod past;
mod process;
mod program;
mod region;
mod report;
mod saver;
mod schedule;
mod signals;
mod supervisor;
mod warden;

use std::ffi::OsString;
use std::io;
use std::sync::{Arc, mpsc};
use std::thread;

pub use program::find_program;
pub use region::Region;
pub use report::{Error, Message, Summary};

use crate::buffer::Bell;
use crate::doctor::Fault;
use crate::kernel::{CpuWatch, KernelSource};
use crate::options::Options;
use crate::output::{Destination, Output, SetAside};
use crate::plan::{Plan, Scope};
use crate::reader::{Config, Reader};
use crate::source::Source;
use past::Past;
use program::Held;
use saver::{Courier, Saver};
use signals::Signals;
use supervisor::{Supervisor, Threads};
use warden::Warden;

const DEFAULT_SNAPSHOT_SIZE: usize = 4 << 20;

/// Records until the program or the traced processes exit, or a signal says to stop. `tell` gets
/// the news meanwhile, on the calling thread.
///
/// SIGINT, SIGTERM and SIGHUP finish the recording, and then end the program. SIGUSR2 saves a
/// snapshot or begins a new file. The calling thread blocks these signals until it returns; for
/// them to arrive, any other threads of the process must block them too.
pub fn record(options: &Options, mut tell: impl FnMut(Message)) -> Result<Summary, Error> {
    let warden = Warden::new(options)?;
    let plan = Plan::new(options)?;
    let command = &options.target.command;
    if let Some(name) = command.first() {
        // This fails before an earlier recording has been moved.
        find_program(name).map_err(|source| Error::program(options, source))?;
    }
    let (destination, signals, held) = prepare(options, command)?;
    let pid = held.as_ref().map(|held| held.pid);
    let mut notes = Vec::new();
    let watcher = crate::trigger::arm(options, &plan, pid, &mut notes)?;
    let source = KernelSource::open(&plan, pid, options.proc_map_timeout)?;
    for note in plan.notes.iter().chain(source.notes()).chain(&notes) {
        tell(Message::Note(note.clone()));
    }
    if plan.traces_kernel() && !options.kcore {
        let text = "the kernel is traced, but its code is not saved, and it changes as it runs; \
                    add --kcore, or the `u` modifier to trace user code only";
        tell(Message::Warning(text.into()));
    }
    let cpus = source.cpu_watch();
    let threads = start_threads(options, Box::new(source), Some(cpus), destination)?;
    Supervisor::new(options, plan.scope == Scope::Command, signals, held, warden, tell)
        .watching(watcher)
        .run(threads)
}

/// As [`record`], from a source other than the kernel. `command` is run in place of the target's,
/// and `open` is told its process before it starts.
pub fn record_from(
    options: &Options,
    command: &[OsString],
    open: impl FnOnce(u32) -> Box<dyn Source>,
    tell: impl FnMut(Message),
) -> Result<Summary, Error> {
    let warden = Warden::new(options)?;
    let (destination, signals, held) = prepare(options, command)?;
    let held = held.ok_or_else(|| Error::program(options, io::ErrorKind::NotFound.into()))?;
    let threads = start_threads(options, open(held.pid as u32), None, destination)?;
    Supervisor::new(options, true, signals, Some(held), warden, tell).run(threads)
}

/// How much trace such a source keeps for `-S`.
pub fn snapshot_size(options: &Options) -> Option<usize> {
    let size = options.snapshot?.size.or(options.ring_sizes.aux);
    Some(size.map_or(DEFAULT_SNAPSHOT_SIZE, |size| size.0 as usize))
}

fn prepare(
    options: &Options,
    command: &[OsString],
) -> Result<(Destination, Signals, Option<Held>), Error> {
    // This may wait for a FIFO's reader, so it comes while signals still end the process.
    let destination = open_destination(options)?;
    let takes_stdout = matches!(destination, Destination::Stream { is_stdout: true, .. });
    let signals = Signals::block()?;
    let held = Held::new(command, takes_stdout, signals.previous_mask)
        .map_err(|source| Error::program(options, source))?;
    Ok((destination, signals, held))
}

/// Whether data waits to be overwritten, unless a snapshot saves it.
pub(crate) fn saves_snapshots(options: &Options) -> bool {
    options.snapshot.is_some() || options.overwrite || options.history.is_some()
}

fn open_destination(options: &Options) -> Result<Destination, Error> {
    let destination = Destination::open(&options.output)
        .map_err(|error| Error::output(&options.output, error))?;
    if options.switch_output.is_some() && !matches!(destination, Destination::File) {
        return Err(Fault::new("--switch-output cannot split a pipe", "give -o a file").into());
    }
    if options.kcore && !matches!(destination, Destination::File) {
        return Err(
            Fault::new("--kcore cannot write its folder to a pipe", "give -o a name").into()
        );
    }
    Ok(destination)
}

fn start_threads(
    options: &Options,
    source: Box<dyn Source>,
    cpus: Option<CpuWatch>,
    destination: Destination,
) -> Result<Threads, Error> {
    let no_memory = |option: &str, error: io::Error| {
        Fault::new(format!("no memory for {option}: {error}"), "give it a smaller size")
    };
    let past = options.history.map(|size| Past::new(size.0 as usize)).transpose();
    let past = past.map_err(|error| no_memory("--history", error))?;
    let (bell, (sender, news)) = (Arc::new(Bell::new()?), mpsc::channel());
    let is_stream = !matches!(destination, Destination::File);
    let description = source.description();
    let (reader, receiver) = Reader::spawn(source, reader_config(options, is_stream))
        .map_err(|error| no_memory("--user-buffer-size", error))?;
    let replaces = !is_stream && options.switch_output.is_none();
    let earlier = if replaces { SetAside::new(&options.output) } else { Ok(None) };
    let earlier = earlier.map_err(|error| Error::output(&options.output, error))?;
    let output = Output::create(destination, options, description)
        .map_err(|error| Error::output(&options.output, error))?;
    let courier = Courier { sender, bell: Arc::clone(&bell) };
    let saver = Saver::new(options, output, past, courier, reader.commands());
    let saver =
        thread::Builder::new().name("auxtrace-write".into()).spawn(|| saver.run(receiver))?;
    Ok(Threads { reader, saver, news, bell, is_stream, cpus, earlier })
}

fn reader_config(options: &Options, is_stream: bool) -> Config {
    let default = Config::default();
    Config {
        buffer_size: options.user_buffer_size.map_or(default.buffer_size, |size| size.0 as usize),
        cut_stacks: options.cut_samples,
        excluded_pid: options.exclude_perf.then(|| std::process::id() as i32),
        // Guests' clocks are learnt from the whole trace.
        marks_progress: is_stream && !saves_snapshots(options) && !options.guest,
        ..default
    }
}
