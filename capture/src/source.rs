//! The interface between whatever makes a trace and everything that saves it.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use auxtrace_perf_data::{Event, Features};

/// Bytes that may wrap round the end of a ring. A record wraps only between two words.
pub type Wrapped<'a> = [&'a [u8]; 2];

/// Makes records and trace. The reader thread owns it once recording starts.
pub trait Source: Send {
    /// What every file of the recording opens with. It can change when CPUs come and go.
    fn description(&self) -> Description;

    /// Whether what it traces stands still while it is not drained. Then its sink always waits for
    /// room, and nothing is lost.
    fn can_wait(&self) -> bool {
        false
    }

    /// Starts tracing, and gives the records for the threads and mappings that exist already.
    fn start(&mut self, sink: &mut dyn Sink) -> io::Result<()>;

    /// Waits until there may be something to drain, `wake` is readable, or `timeout` has passed.
    fn wait(&mut self, wake: BorrowedFd<'_>, timeout: Duration) -> io::Result<State>;

    /// One round: all new records in time order, then the trace that they describe. What is kept
    /// in overwrite mode stays where it is.
    fn drain(&mut self, sink: &mut dyn Sink) -> io::Result<()>;

    /// As `drain`, having made all trace so far ready for it. Returns a time before which nothing
    /// is left to give; `None`, having drained nothing, if it cannot promise that.
    fn catch_up(&mut self, _sink: &mut dyn Sink) -> io::Result<Option<u64>> {
        Ok(None)
    }

    /// As `drain`, and also what is kept in overwrite mode. Returns how much time that holds,
    /// where that can be told.
    fn snapshot(&mut self, sink: &mut dyn Sink) -> io::Result<Option<Duration>>;

    /// Adds or removes the events of a CPU that went on or off line, draining them first.
    fn set_cpu(&mut self, cpu: u32, online: bool, sink: &mut dyn Sink) -> io::Result<()>;

    /// Switches trace and samples on or off. Other records go on.
    fn switch(&mut self, _on: bool, _sink: &mut dyn Sink) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Stops tracing, so that one more `drain` or `snapshot` gives all that is left.
    fn stop(&mut self) -> io::Result<()>;
}

/// Whether a source can make more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It can.
    Running,
    /// All that it traced has exited.
    Finished,
}

/// What a reader of a recording needs before its first record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// With every ID that their records carry.
    pub events: Vec<Event>,
    /// Those that only the source knows.
    pub features: Features,
    /// Encoded: `ID_INDEX`, `TIME_CONV`, `AUXTRACE_INFO`, the kernel's mappings and the like.
    pub records: Vec<u8>,
}

/// Takes what a source drains. While tracing runs, what it has no room for is counted and marked as
/// lost. It waits for room instead at the start, for a snapshot, and at the end.
pub trait Sink {
    /// One whole record, as the kernel lays it out.
    fn record(&mut self, record: Wrapped<'_>);

    /// Trace from one ring, unpadded.
    fn trace(&mut self, piece: Piece, bytes: Wrapped<'_>);
}

/// Where a piece of trace comes from; the fields of its AUXTRACE record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The ring's index, as in `ID_INDEX`.
    pub ring: u32,
    /// The ring's CPU, or -1.
    pub cpu: i32,
    /// The ring's thread, or -1.
    pub tid: i32,
    /// The position in the ring's stream, counted without wrapping.
    pub offset: u64,
    /// Unique to the piece. On x86, the TSC when it was copied.
    pub reference: u64,
}
