//! Text, statistics and profiles from decoded control flow.
//!
//! Each module is the work of one `auxtrace` command. None prints: they write where they are told.
//!
//! ```
//! use auxtrace_analysis::report::{Options, Report};
//! use auxtrace_decode::{Decoder, OpenOptions, Trace};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/demo"))?;
//! let trace = Trace::open(["perf.data"], &OpenOptions::default())?;
//! let report = Report::new(&Decoder::new(&trace), &Options::default());
//! for row in report.rows().iter().take(10) {
//!     let function = row.key.function.as_deref().unwrap_or("[unknown]");
//!     println!("{:>12} {function}", row.own.instructions);
//! }
//! for problem in report.problems().summary(&trace) {
//!     eprintln!("{problem}");
//! }
//! # assert_eq!(report.rows()[0].key.function.as_deref(), Some("is_prime"));
//! # assert!(report.problems().is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod by_path;
pub mod calls;
mod cost;
mod count;
mod crew;
pub mod dump;
pub mod export;
pub mod inject;
mod json;
pub mod parts;
mod problems;
pub mod report;
pub mod script;
mod stacks;
pub mod stats;
pub mod stitch;
mod suggest;
mod text;
#[doc(hidden)]
pub mod tracepoints;
mod triggers;
pub mod vm_time;

pub use problems::{NOTHING_SELECTED, Problems};
pub use suggest::UnknownFunction;
pub use text::{EMULATED, escape};
