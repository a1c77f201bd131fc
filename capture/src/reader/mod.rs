//! The reader thread, which only moves bytes from a [`Source`] to the buffer.
//!
//! ```text
//! Source ─► reader thread ─► buffer ─► Receiver
//!                ▲
//!             Commands
//! ```
//!
//! The receiver gets [`Mark::Described`], the source's first records, [`Mark::Started`], then rounds,
//! and at last [`Item::End`]. The answer to a command comes after the round that it caused.

mod intake;
mod receiver;
mod rounds;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use self::receiver::{Item, Mark, Receiver};
pub(crate) use self::rounds::raise_priority;
use self::{intake::Intake, rounds::Rounds};
use crate::buffer::{self, Bell};
use crate::loss::Losses;
use crate::source::Source;
use crate::trigger::Hit;

const MIN_BUFFER_SIZE: usize = 4096;

/// How to read.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The size of the buffer in bytes. It is raised to at least a page.
    pub buffer_size: usize,
    /// Whether stacks may be cut when the buffer is nearly full.
    pub cut_stacks: bool,
    /// A process whose samples are left out.
    pub excluded_pid: Option<i32>,
    /// The longest time between rounds.
    pub interval: Duration,
    /// Whether to say, once in each `interval`, how far the recording is [`Mark::Complete`].
    pub marks_progress: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            buffer_size: 64 << 20,
            cut_stacks: true,
            excluded_pid: None,
            interval: Duration::from_millis(100),
            marks_progress: false,
        }
    }
}

/// What the reader can be asked. Commands are obeyed in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    /// Adds or removes a CPU's events. Answered by [`Mark::Described`] if that changes anything, or
    /// by [`Mark::CpuFailed`].
    SetCpu {
        /// Which.
        cpu: u32,
        /// Whether it is running now.
        online: bool,
    },
    /// Drains all there is, reports every loss so far, and answers [`Mark::Synced`].
    Sync,
    /// As `Sync`, with what is kept in overwrite mode. Answered by [`Mark::Snapshot`].
    Snapshot,
    /// As `Snapshot`, whose answer [`Mark::Triggered`] precedes.
    Trigger(Hit),
    /// Switches trace and samples on or off.
    Switch {
        /// Which of the two.
        on: bool,
    },
    /// Answered by [`Mark::Echo`], which so tells that earlier commands have taken effect.
    Echo,
    /// Stops tracing, drains what is left, and ends the thread.
    Stop {
        /// Whether the last round is a snapshot.
        snapshot: bool,
    },
}

/// Sends commands to the reader, from any thread.
#[derive(Clone)]
pub struct Commands {
    sender: mpsc::Sender<Command>,
    bell: Arc<Bell>,
}

impl Commands {
    /// Never blocks. A reader that has ended ignores it, and its receiver gets [`Item::End`].
    pub fn send(&self, command: Command) {
        if self.sender.send(command).is_ok() {
            self.bell.ring();
        }
    }
}

/// How reading ended.
#[derive(Debug)]
pub struct Outcome {
    /// All that was lost before it reached the receiver.
    pub losses: Losses,
    /// The source's error, if that ended it. What came before the error was delivered.
    pub result: io::Result<()>,
}

/// The running thread. It ends at `Command::Stop`, when its source fails, or when its receiver is
/// dropped.
pub struct Reader {
    commands: Commands,
    thread: JoinHandle<Outcome>,
}

impl Reader {
    /// Starts the thread, which starts `source`. It inherits the caller's signal mask.
    pub fn spawn(source: Box<dyn Source>, config: Config) -> io::Result<(Self, Receiver)> {
        // Large entries go in steps of half the buffer, which must be whole words too.
        let (producer, consumer) = buffer::queue(config.buffer_size.max(MIN_BUFFER_SIZE) & !15)?;
        let (mark_sender, marks) = mpsc::channel();
        let (sender, inbox) = mpsc::channel();
        let bell = Arc::new(Bell::new()?);
        let intake = Intake::new(producer, mark_sender, config);
        let rounds = Rounds::new(source, intake, inbox, Arc::clone(&bell), config);
        let thread = thread::Builder::new().name("auxtrace-read".into()).spawn(|| rounds.run())?;
        Ok((Self { commands: Commands { sender, bell }, thread }, Receiver::new(consumer, marks)))
    }

    /// The way to command it.
    pub fn commands(&self) -> Commands {
        self.commands.clone()
    }

    /// Stops the thread if it still runs, and waits for it. Meanwhile its receiver must be read, or
    /// have been dropped.
    pub fn join(self) -> Outcome {
        self.commands.send(Command::Stop { snapshot: false });
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
