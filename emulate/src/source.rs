//! A run under QEMU, as a source for the recorder.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use auxtrace_capture::internals::{Description, Sink, Source, State};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::encode::{Core, Protocol};
use crate::qemu::{Progress, Run};

/// Trace is handed on at least this often, so a recorder that is killed loses no more.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
/// How long a snapshot tries to catch up with a program that is ahead.
const CATCH_UP: Duration = Duration::from_millis(50);

pub(crate) struct Emulation<P> {
    run: Run,
    core: Core<P>,
    progress: Progress,
    is_stopping: bool,
    flushed: Instant,
}

impl<P: Protocol> Emulation<P> {
    pub fn new(run: Run, core: Core<P>) -> Self {
        Self { run, core, progress: Progress::Idle, is_stopping: false, flushed: Instant::now() }
    }

    fn take(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let steps = &mut self.core.feeding(sink);
        if self.progress == Progress::Finished {
            return Ok(());
        }
        if self.is_stopping {
            self.progress = Progress::Finished;
            return self.run.finish(steps);
        }
        self.progress = self.run.take(steps)?;
        Ok(())
    }
}

impl<P: Protocol> Source for Emulation<P> {
    fn description(&self) -> Description {
        self.core.description()
    }

    fn can_wait(&self) -> bool {
        true
    }

    fn start(&mut self, _: &mut dyn Sink) -> io::Result<()> {
        Ok(())
    }

    fn wait(&mut self, wake: BorrowedFd<'_>, timeout: Duration) -> io::Result<State> {
        match self.progress {
            Progress::Finished => return Ok(State::Finished),
            Progress::More => return Ok(State::Running),
            Progress::Idle => {}
        }
        let mut both = [wake, self.run.descriptor()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut both, PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX)) {
            Ok(_) | Err(Errno::EINTR) => Ok(State::Running),
            Err(error) => Err(error.into()),
        }
    }

    fn drain(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let taken = self.take(sink);
        if self.progress == Progress::Finished || self.flushed.elapsed() >= FLUSH_INTERVAL {
            self.core.cut(sink);
            self.flushed = Instant::now();
        }
        taken
    }

    fn catch_up(&mut self, sink: &mut dyn Sink) -> io::Result<Option<u64>> {
        self.core.cut(sink);
        self.flushed = Instant::now();
        Ok(Some(self.core.now()))
    }

    fn snapshot(&mut self, sink: &mut dyn Sink) -> io::Result<Option<Duration>> {
        let (began, mut taken) = (Instant::now(), self.take(sink));
        while taken.is_ok() && self.progress == Progress::More && began.elapsed() < CATCH_UP {
            taken = self.take(sink);
        }
        let span = self.core.snapshot(sink);
        taken.map(|()| span.map(Duration::from_nanos))
    }

    /// The model's core is not one of this machine's.
    fn set_cpu(&mut self, _: u32, _: bool, _: &mut dyn Sink) -> io::Result<()> {
        Ok(())
    }

    fn stop(&mut self) -> io::Result<()> {
        self.is_stopping = true;
        Ok(())
    }
}
