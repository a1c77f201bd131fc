//! What the reader thread does.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use super::intake::Intake;
use super::{Command, Config, Mark, Outcome};
use crate::buffer::Bell;
use crate::source::{Description, Source, State};
use crate::trigger::Hit;

pub struct Rounds {
    source: Box<dyn Source>,
    intake: Intake,
    inbox: mpsc::Receiver<Command>,
    bell: Arc<Bell>,
    interval: Duration,
    description: Option<Description>,
    state: State,
    /// When progress was last looked at, if it is marked.
    caught_up: Option<Instant>,
    /// The time in the last mark.
    complete: u64,
}

impl Rounds {
    pub fn new(
        source: Box<dyn Source>,
        intake: Intake,
        inbox: mpsc::Receiver<Command>,
        bell: Arc<Bell>,
        config: Config,
    ) -> Self {
        Self {
            source,
            intake,
            inbox,
            bell,
            interval: config.interval,
            description: None,
            state: State::Running,
            caught_up: config.marks_progress.then(Instant::now),
            complete: 0,
        }
    }

    pub fn run(mut self) -> Outcome {
        if self.source.can_wait() {
            self.intake.never_lose();
        } else {
            raise_priority();
        }
        let served = self.start().and_then(|()| self.serve());
        let finished = self.finish(*served.as_ref().unwrap_or(&false));
        Outcome { losses: self.intake.losses(), result: served.and(finished) }
    }

    fn start(&mut self) -> io::Result<()> {
        self.describe();
        self.intake.without_loss(|intake| self.source.start(intake))?;
        self.answer(Mark::Started);
        Ok(())
    }

    /// Makes rounds until it is time to stop. Says whether a last snapshot is wanted.
    fn serve(&mut self) -> io::Result<bool> {
        while !self.intake.is_abandoned() {
            self.round()?;
            self.bell.silence();
            while let Ok(command) = self.inbox.try_recv() {
                match command {
                    Command::SetCpu { cpu, online } => self.set_cpu(cpu, online),
                    Command::Switch { on } => {
                        self.source.switch(on, &mut self.intake)?;
                        self.intake.end_round();
                    }
                    Command::Echo => self.answer(Mark::Echo),
                    Command::Sync => self.sync()?,
                    Command::Snapshot => self.snapshot(None)?,
                    Command::Trigger(hit) => self.snapshot(Some(hit))?,
                    Command::Stop { snapshot } => return Ok(snapshot),
                }
            }
        }
        Ok(false)
    }

    fn round(&mut self) -> io::Result<()> {
        let before = self.state;
        match before {
            State::Running => self.state = self.source.wait(self.bell.as_fd(), self.interval)?,
            // A source that has finished no longer waits.
            State::Finished => self.bell.wait(self.interval),
        }
        self.source.drain(&mut self.intake)?;
        self.intake.end_round();
        if self.state != before {
            self.answer(Mark::SourceFinished);
        }
        self.mark_progress()
    }

    fn mark_progress(&mut self) -> io::Result<()> {
        if self.caught_up.is_none_or(|last| last.elapsed() < self.interval) {
            return Ok(());
        }
        self.caught_up = Some(Instant::now());
        let Some(time) = self.source.catch_up(&mut self.intake)? else { return Ok(()) };
        self.intake.end_round();
        // Waiting for room would hold up the rings, and a later mark says as much.
        if time > self.complete && self.intake.is_at_ease() {
            self.complete = time;
            self.intake.mark(Mark::Complete(time));
        }
        Ok(())
    }

    fn set_cpu(&mut self, cpu: u32, online: bool) {
        let result = self.source.set_cpu(cpu, online, &mut self.intake);
        self.intake.end_round();
        self.describe();
        if let Err(error) = result {
            self.answer(Mark::CpuFailed(cpu, error));
        }
    }

    fn sync(&mut self) -> io::Result<()> {
        self.source.drain(&mut self.intake)?;
        self.answer(Mark::Synced);
        Ok(())
    }

    fn snapshot(&mut self, hit: Option<Hit>) -> io::Result<()> {
        let cause = hit.map(|hit| Mark::Triggered(hit, hit.age()));
        let span = self.intake.without_loss(|intake| self.source.snapshot(intake))?;
        if let Some(cause) = cause {
            self.answer(cause);
        }
        self.answer(Mark::Snapshot(span));
        Ok(())
    }

    /// Saves all that it can, even after an error.
    fn finish(&mut self, snapshot: bool) -> io::Result<()> {
        let stopped = self.source.stop();
        let drained = if snapshot {
            self.snapshot(None)
        } else {
            self.intake.without_loss(|intake| self.source.drain(intake))
        };
        self.intake.without_loss(Intake::end_round);
        stopped.and(drained)
    }

    /// A file may end at any of these marks, so everything is brought up to date first.
    fn answer(&mut self, mark: Mark) {
        self.intake.without_loss(Intake::end_round);
        self.describe();
        self.intake.mark(mark);
    }

    fn describe(&mut self) {
        let description = self.source.description();
        if self.description.as_ref() != Some(&description) {
            self.intake.describe(&description);
            self.intake.mark(Mark::Described(Box::new(description.clone())));
            self.description = Some(description);
        }
    }
}

/// Takes the best niceness that is allowed. On Linux that affects the calling thread alone.
#[expect(unsafe_code, reason = "nix does not wrap setpriority")]
pub(crate) fn raise_priority() {
    // SAFETY: the call takes only numbers.
    let present = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) };
    for niceness in -20..present {
        // SAFETY: the call takes only numbers.
        if unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, niceness) } == 0 {
            break;
        }
    }
}
