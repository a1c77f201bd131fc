//! Turns hardware traces into control flow, in parallel.
//!
//! Open a [`Trace`], write a [`Consumer`], and let a [`Decoder`] run it. The trace is cut into
//! chunks that decode independently; each worker thread has a consumer of its own, and the chunks'
//! results are joined in time order.
//!
//! ```
//! use auxtrace_decode::{Consumer, Decoder, OpenOptions, Path, Trace};
//!
//! #[derive(Default)]
//! struct Count(u64);
//!
//! impl Consumer for Count {
//!     type Output = u64;
//!
//!     fn path(&mut self, path: Path<'_>) {
//!         self.0 += u64::from(path.instructions());
//!     }
//!
//!     fn end_chunk(&mut self) -> u64 {
//!         std::mem::take(&mut self.0)
//!     }
//! }
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/demo"))?;
//! let trace = Trace::open(["perf.data"], &OpenOptions::default())?;
//! let mut total = 0;
//! Decoder::new(&trace).run(Count::default, |_chunk, count| {
//!     total += count;
//!     Ok::<(), std::convert::Infallible>(())
//! })?;
//! println!("{total} instructions ran");
//! # assert_eq!(total, 1_950_833);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Damage in a trace is an [`Event`] in the flow, not an error. For packets and code that are in
//! memory, there is [`Trace::from_raw`].

mod cs;
mod decoder;
mod engine;
mod fingerprint;
pub mod flow;
mod input;
mod instalment;
pub mod packets;
mod prefetch;
mod progress;
mod pt;
pub mod rewrite;
mod selection;
mod shard;
mod sideband;
pub mod stitch;
mod stream;
mod time_of_day;
mod time_ranges;
mod trace;
mod trigger;
pub mod vm;
mod wall_clock;

pub use auxtrace_images::{Notices, Stores};
pub use decoder::{Decoder, Detail};
pub use flow::{Chunk, Consumer, Event, Path, Thread, Time};
pub use input::{
    AddressRange, Archive, ArchiveItem, ElfFile, GuestData, GuestOptions, Live, OpenError,
    OpenOptions, OpenProblem, ParseOptionError, RawFile, Warning, WarningKind,
};
#[doc(hidden)]
pub use instalment::Instalment;
pub use progress::Progress;
pub use pt::config::{CpuModel, ParseCpuModelError};
pub use selection::Selection;
#[doc(hidden)]
pub use shard::PART_MAGIC;
pub use shard::{ParseShardError, Shard};
pub use sideband::{Scene, Sideband};
pub use stream::Stream;
pub use time_ranges::{TimeRangeError, TimeRanges};
pub use trace::{InputKind, Losses, Recording, TimeBase, Trace};
pub use trigger::Trigger;
pub use wall_clock::WallClock;
