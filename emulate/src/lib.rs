//! Records a program on a machine with no trace hardware, by running it under QEMU.
//!
//! ```no_run
//! use auxtrace_capture::{Message, Options};
//! use auxtrace_emulate::{qemu, record};
//!
//! let mut options = Options::default();
//! options.target.command = vec!["ls".into(), "-l".into()];
//! options.output = "ls.data".into();
//!
//! let summary = record(&options, &qemu::Options::default(), |message| {
//!     if let Message::Warning(text) = message {
//!         eprintln!("{text}");
//!     }
//! })?;
//! assert!(summary.status.is_some_and(|status| status.success()));
//! # Ok::<(), auxtrace_emulate::Error>(())
//! ```
//!
//! The result is an ordinary `perf.data`: Intel PT for an x86-64 program, and ETMv4 for an AArch64
//! one. Its control flow is exact, and its time is a model. It needs Linux, and `qemu-x86_64` or
//! `qemu-aarch64` on the `PATH`.

#![cfg(target_os = "linux")]

mod encode;
pub mod qemu;
mod record;
mod source;
#[doc(hidden)]
pub mod step;

pub use record::{Error, record};
