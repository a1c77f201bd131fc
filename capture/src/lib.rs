//! Records hardware traces and samples through the Linux perf rings, and never loses any silently.
//!
//! ```no_run
//! use auxtrace_capture::{Message, Options, record};
//!
//! let mut options = Options::default();
//! options.events = vec!["intel_pt/cyc/u".into()];
//! options.ring_sizes = "512K,16M".parse()?;
//! options.target.command = vec!["ls".into(), "-l".into()];
//!
//! let summary = record(&options, |message| {
//!     if let Message::Saved(file) = message {
//!         println!("{}: {} bytes of trace", file.path.display(), file.trace_bytes);
//!     }
//! })?;
//! println!("the trace has {} holes", summary.losses.aux_truncations);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The result is an ordinary `perf.data`. [`Options`] has a field for each option of
//! `auxtrace record`. [`Region`] records a part of the calling program instead, and [`Diagnosis`]
//! says what a machine can trace.

#![cfg(target_os = "linux")]

mod buffer;
mod clocks;
mod doctor;
mod entry;
mod history;
mod kernel;
mod loss;
mod machine;
mod options;
mod output;
mod plan;
mod pressure;
mod reader;
mod ring;
mod session;
mod source;
mod sys;
mod tracking;
mod trigger;

pub use doctor::{Diagnosis, Fault, Tracer};
pub use loss::Losses;
pub use options::{
    Bounds, ByteSize, CallGraph, Control, CpuList, Delay, Duty, Frequency, Options, ParseError,
    RingSizes, Snapshot, SwitchOutput, Target, Trigger,
};
pub use output::SavedFile;
pub use session::{Error, Message, Region, Summary, record};

/// For benchmarks, fuzzing and auxtrace's other crates. It may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::clocks::reading_at;
    pub use crate::output::describe_machine;
    pub use crate::plan::check_on;
    pub use crate::reader::{Config, Item, Mark, Reader};
    pub use crate::ring::{Records, merge};
    pub use crate::session::{find_program, record_from, snapshot_size};
    pub use crate::source::{Description, Piece, Sink, Source, State};
}
