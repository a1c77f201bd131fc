//! Recording a stretch of the calling thread's own code.

use std::io;
use std::panic::resume_unwind;

use super::report::{Error, Summary};
use super::saver::News;
use super::supervisor::Threads;
use super::{open_destination, saves_snapshots, start_threads};
use crate::doctor::Fault;
use crate::kernel::KernelSource;
use crate::options::{Bounds, Options, Target};
use crate::output::SetAside;
use crate::plan::Plan;
use crate::reader::Command;

/// A recording of one thread, from [`start`](Self::start) to [`finish`](Self::finish).
///
/// ```no_run
/// use auxtrace_capture::{Options, Region};
///
/// let mut numbers = vec![3, 1, 2];
/// let region = Region::start(&Options::default())?;
/// numbers.sort();
/// let summary = region.finish()?; // perf.data is complete
/// assert_eq!(summary.losses.aux_truncations, 0);
/// # Ok::<(), auxtrace_capture::Error>(())
/// ```
///
/// Two other threads drain the rings and write the file, so a region may be long. They also switch
/// the events on and off, so the trace begins and ends with the code that hands over to them.
/// Unlike [`record`](crate::record), this leaves signals alone. Dropping it, as a panic does,
/// completes the file too.
#[must_use = "recording stops when this is dropped"]
pub struct Region {
    /// `None` once it has stopped.
    threads: Option<Threads>,
    is_on: bool,
}

impl Region {
    /// Opens the events of `options` on the calling thread, and returns once they run. Threads that
    /// it starts are not followed. Targets, bounds, snapshots, triggers and rotation are refused.
    pub fn start(options: &Options) -> Result<Self, Error> {
        refuse_steering(options)?;
        let mut options = options.clone();
        options.target.tids = vec![nix::unistd::gettid().as_raw()];
        options.target.per_thread = true;
        // Starting the other threads is no part of the region.
        let plan = Plan { starts_off: true, ..Plan::new(&options)? };
        let destination = open_destination(&options)?;
        let source = KernelSource::open(&plan, None, options.proc_map_timeout)?;
        let mut threads = start_threads(&options, Box::new(source), None, destination)?;

        let commands = threads.reader.commands();
        commands.send(Command::Switch { on: true });
        commands.send(Command::Echo);
        let last = threads.news.iter().find(|news| matches!(news, News::Echo | News::Done));
        let is_on = matches!(last, Some(News::Echo));
        threads.earlier.take_if(|_| is_on).into_iter().for_each(SetAside::confirm);
        let region = Self { threads: Some(threads), is_on };
        if is_on {
            return Ok(region);
        }
        region.finish()?;
        Err(io::Error::other("the recorder ended before it began").into())
    }

    /// Stops the events, and completes the file.
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.stop()
    }

    fn stop(&mut self) -> Result<Summary, Error> {
        let Some(threads) = self.threads.take() else { return Ok(Summary::default()) };
        let outcome = threads.reader.join();
        let (output, saved) = threads.saver.join().unwrap_or_else(|panic| resume_unwind(panic));
        if !self.is_on {
            output.discard();
        }
        saved.map_err(|error| Error::output(output.path(), error))?;
        outcome.result?;
        Ok(Summary { losses: outcome.losses, ..Summary::default() })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // A caller who wants the error calls `finish`.
        let _ = self.stop();
    }
}

/// These need a thread that supervises, and the caller's is busy with the region.
fn refuse_steering(options: &Options) -> Result<(), Fault> {
    let given = [
        ("a target", options.target != Target::default()),
        ("bounds", options.bounds != Bounds::default()),
        ("snapshots", saves_snapshots(options)),
        ("triggers", !options.triggers.is_empty()),
        ("rotation", options.switch_output.is_some()),
    ];
    given.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(what, _)| {
        let problem = format!("a region is all that one thread runs, and cannot have {what}");
        Err(Fault::new(problem, "leave that out of the options, or call `record`"))
    })
}
