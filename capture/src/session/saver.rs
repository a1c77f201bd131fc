//! The writer thread: takes what the reader delivers, and decides what goes to which file.

use std::io;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use auxtrace_perf_data::WriteError;

use super::past::Past;
use super::report::Message;
use super::saves_snapshots;
use crate::buffer::Bell;
use crate::clocks::ClockProbe;
use crate::entry::Entry;
use crate::options::{Options, SwitchOutput, Trigger};
use crate::output::Output;
use crate::reader::{Command, Commands, Item, Mark, Receiver};
use crate::tracking::bpf_code;
use crate::trigger::Hit;

/// How often the clocks are read while data flows. They drift by some millionths.
const CLOCK_INTERVAL: Duration = Duration::from_secs(1);

/// What the writer thread tells the session.
pub enum News {
    Message(Message),
    CpuFailed(u32, io::Error),
    SourceFinished,
    /// All that came before a `Command::Echo` has been written.
    Echo,
    /// `--max-size` is reached.
    Full,
    /// The thread is about to end.
    Done,
}

/// Sends news, and wakes the session.
pub struct Courier {
    pub sender: mpsc::Sender<News>,
    pub bell: Arc<Bell>,
}

impl Courier {
    fn send(&self, news: News) {
        let _ = self.sender.send(news);
        self.bell.ring();
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.send(News::Done);
    }
}

pub struct Saver {
    output: Output,
    past: Option<Past>,
    courier: Courier,
    commands: Commands,
    switch: Option<SwitchOutput>,
    saves_snapshots: bool,
    has_started: bool,
    snapshots: u64,
    triggers: Vec<Trigger>,
    /// What caused the snapshot that is being delivered, and how long before.
    cause: Option<(Hit, Duration)>,
    /// When to ask for the next change of file.
    deadline: Option<Instant>,
    /// The file ends before the next entry, so that a last one is never empty.
    is_full: bool,
    /// What `--max-size` leaves for this file and later ones, until it is reached.
    allowance: Option<u64>,
    /// `None` for a source that gives its own readings.
    clocks: Option<ClockProbe>,
    last_reading: Instant,
}

impl Saver {
    pub fn new(
        options: &Options,
        output: Output,
        past: Option<Past>,
        courier: Courier,
        commands: Commands,
    ) -> Self {
        Self {
            output,
            past,
            courier,
            commands,
            switch: options.switch_output,
            saves_snapshots: saves_snapshots(options),
            has_started: false,
            snapshots: 0,
            triggers: options.triggers.clone(),
            cause: None,
            deadline: None,
            is_full: false,
            allowance: options.bounds.max_size.map(|size| size.0),
            clocks: None,
            last_reading: Instant::now(),
        }
    }

    /// Saves until the reader ends or the output fails.
    pub fn run(mut self, mut receiver: Receiver) -> (Output, Result<(), WriteError>) {
        let result = self.save_all(&mut receiver).and_then(|()| self.finish_file());
        (self.output, result)
    }

    fn save_all(&mut self, receiver: &mut Receiver) -> Result<(), WriteError> {
        let mut timeout = Duration::MAX;
        loop {
            match receiver.receive(timeout) {
                Some(Item::Entry(entry)) => {
                    self.save(entry)?;
                    continue;
                }
                Some(Item::Mark(mark)) => self.obey(mark)?,
                // If the source failed, no last snapshot came.
                Some(Item::End) => return self.save_past().map(drop),
                None => {}
            }
            self.output.flush()?;
            timeout = self.watch_clock();
        }
    }

    fn save(&mut self, entry: Entry<'_>) -> Result<(), WriteError> {
        if self.is_full {
            self.rotate()?;
        }
        let code = if let Entry::Record(record) = entry { bpf_code(record) } else { Vec::new() };
        self.keep(entry)?;
        code.iter().try_for_each(|record| self.keep(Entry::Record(record)))
    }

    fn keep(&mut self, entry: Entry<'_>) -> Result<(), WriteError> {
        if let Entry::Record(record) = entry
            && let Some(text) = self.output.watch(record)
        {
            self.tell(Message::Warning(text));
        }
        match &mut self.past {
            Some(past) if self.has_started => past.push(entry, &mut self.output),
            _ => self.output.write(entry),
        }
    }

    fn obey(&mut self, mark: Mark) -> Result<(), WriteError> {
        match mark {
            Mark::Described(description) => {
                if let Some(past) = &mut self.past {
                    past.describe(&description);
                }
                self.output.describe(*description)?;
            }
            Mark::Started => {
                self.has_started = true;
                self.set_deadline();
                let probe = (!self.output.is_emulated()).then(ClockProbe::open).transpose();
                let problem = probe.map(|probe| self.clocks = probe).err();
                self.read_clocks()?;
                self.tell(Message::Started);
                if let Some(error) = problem {
                    self.tell(Message::Note(format!("the time of day is not recorded: {error}")));
                }
            }
            Mark::RoundEnd => {
                if !self.saves_snapshots && self.last_reading.elapsed() >= CLOCK_INTERVAL {
                    self.read_clocks()?;
                }
                self.check_size();
            }
            Mark::Complete(time) => {
                if self.output.stop_marks_if_code_is_due() {
                    let text = "a runtime lists its code in a file that is saved last, so the pipe's \
                                reader gets no further until the recording ends";
                    self.tell(Message::Note(text.into()));
                }
                self.output.mark_progress(time)?;
            }
            Mark::Echo => {
                self.output.flush()?;
                self.courier.send(News::Echo);
            }
            // Only a change of file is ever a reason to ask for this.
            Mark::Synced => self.rotate()?,
            Mark::Triggered(hit, age) => self.cause = Some((hit, age)),
            Mark::Snapshot(span) => {
                let span = self.save_past()?.or(span);
                self.read_clocks()?;
                self.mark_cause(span)?;
                self.output.flush()?;
                self.snapshots += 1;
                self.tell(Message::Snapshot { number: self.snapshots, span });
                self.check_size();
            }
            Mark::CpuFailed(cpu, error) => self.courier.send(News::CpuFailed(cpu, error)),
            Mark::SourceFinished => self.courier.send(News::SourceFinished),
        }
        Ok(())
    }

    fn mark_cause(&mut self, span: Option<Duration>) -> Result<(), WriteError> {
        let Some((hit, age)) = self.cause.take() else { return Ok(()) };
        let (mark, warning) = hit.mark(&self.triggers, age, span);
        self.tell(Message::Note(hit.describe(&self.triggers)));
        if let Some(text) = warning {
            self.tell(Message::Warning(text));
        }
        self.output.mark(mark)
    }

    fn save_past(&mut self) -> Result<Option<Duration>, WriteError> {
        let Some(past) = &mut self.past else { return Ok(None) };
        let (span, corruption) = past.save(&mut self.output)?;
        if let Some(corruption) = corruption {
            self.tell(Message::Warning(format!("{corruption}; only what is newer was saved")));
        }
        Ok(Some(span))
    }

    fn read_clocks(&mut self) -> Result<(), WriteError> {
        self.last_reading = Instant::now();
        let reading = self.clocks.as_ref().and_then(ClockProbe::read);
        reading.map_or(Ok(()), |reading| self.output.write(Entry::Record(&reading.encoded())))
    }

    fn check_size(&mut self) {
        let written = self.output.written();
        if self.allowance.take_if(|left| self.has_started && written >= *left).is_some() {
            self.courier.send(News::Full);
        }
        if let Some(SwitchOutput::Size(limit)) = self.switch {
            self.is_full = self.has_started && self.output.size() >= limit.0;
        }
    }

    fn set_deadline(&mut self) {
        if let Some(SwitchOutput::Time(interval)) = self.switch {
            self.deadline = Instant::now().checked_add(interval);
        }
    }

    /// Asks for a change of file if it is time. Says how long to wait for the next item.
    fn watch_clock(&mut self) -> Duration {
        let now = Instant::now();
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            if self.saves_snapshots {
                self.commands.send(Command::Snapshot);
            }
            self.commands.send(Command::Sync);
        }
        self.deadline.map_or(Duration::MAX, |deadline| deadline - now)
    }

    fn rotate(&mut self) -> Result<(), WriteError> {
        self.is_full = false;
        self.set_deadline();
        self.finish_file()?;
        self.output.begin_next()?;
        self.read_clocks()
    }

    fn finish_file(&mut self) -> Result<(), WriteError> {
        if let Some(file) = self.output.finish()? {
            self.allowance = self.allowance.map(|left| left.saturating_sub(file.bytes));
            self.tell(Message::Saved(file));
        }
        Ok(())
    }

    fn tell(&self, message: Message) {
        self.courier.send(News::Message(message));
    }
}
