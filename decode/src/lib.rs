//! Turns hardware traces into control flow, in parallel.
//!
//! Open a [`Trace`], write a [`Consumer`], and let a [`Decoder`] run it. The trace is cut into
//! chunks that decode independently; each worker thread has a consumer of its own, and the chunks'
//! results are joined in time order.
//!
//! ```
//! use auxtrace_decode::{Consumer, Decoder, OpenOptions, Path, Trace};
//! use auxtrace_pt_packets::{Ip, Packet, Tnt};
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
//! // `dec ecx; jnz` goes round three times. `Trace::open` reads a recording instead.
//! let code = vec![0xff, 0xc9, 0x75, 0xfc];
//! let mut packets = Vec::new();
//! for packet in [
//!     Packet::Psb,
//!     Packet::PsbEnd,
//!     Packet::TipPge(Ip::Full(0x1000)),
//!     Packet::ShortTnt(Tnt { bits: 0b110, count: 3 }),
//! ] {
//!     packets.extend_from_slice(&packet.encode()?);
//! }
//! let trace = Trace::from_raw(packets, [(0x1000, code)], &OpenOptions::default())?;
//!
//! let mut total = 0;
//! Decoder::new(&trace).run(Count::default, |_chunk, count| {
//!     total += count;
//!     Ok::<(), std::convert::Infallible>(())
//! })?;
//! assert_eq!(total, 6);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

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
mod trace;
mod trigger;
pub mod vm;
mod wall_clock;

pub use auxtrace_images::{Notices, Stores};
pub use decoder::{Decoder, Detail};
pub use flow::{Chunk, Consumer, Event, Path, Thread, Time};
pub use input::{
    AddressRange, Archive, ArchiveItem, ElfFile, GuestData, GuestOptions, Live, OpenError, OpenOptions,
    OpenProblem, ParseOptionError, RawFile, Warning, WarningKind,
};
pub use progress::Progress;
pub use instalment::Instalment;
pub use pt::config::{CpuModel, ParseCpuModelError};
pub use selection::{Selection, TimeRangeError, TimeRanges};
pub use shard::{ParseShardError, Shard};
pub use sideband::{Scene, Sideband};
pub use stream::Stream;
pub use trace::{InputKind, Losses, Recording, TimeBase, Trace};
pub use trigger::Trigger;
pub use wall_clock::WallClock;
