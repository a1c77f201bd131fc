//! Read and write Linux `perf.data` files without copying their trace.
//!
//! ```no_run
//! use auxtrace_perf_data::{PerfData, Record, load};
//!
//! let data = PerfData::parse(load("perf.data")?)?;
//! for record in data.records() {
//!     if let Record::Auxtrace(piece) = record.parse()? {
//!         println!("{} bytes of trace from ring {}", piece.data.len(), piece.idx);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Writer`] takes the same records:
//!
//! ```
//! use std::io::Cursor;
//!
//! use auxtrace_perf_data::{Attr, Auxtrace, Event, Features, PerfData, Preamble, Record, Writer};
//!
//! let events = [Event::new("intel_pt//u", Attr { pmu_type: 8, ..Attr::default() }, vec![1])];
//! let features = Features::default();
//! let mut writer = Writer::file(Cursor::new(Vec::new()), &Preamble::new(&events, &features))?;
//! writer.write(&Record::Auxtrace(Auxtrace { cpu: 3, data: b"8 bytes!", ..Auxtrace::default() }))?;
//! let bytes = writer.finish()?.into_inner();
//!
//! let data = PerfData::parse(bytes.into())?;
//! assert_eq!(data.events()[0].name, "intel_pt//u");
//! for record in data.records() {
//!     if let Record::Auxtrace(piece) = record.parse()? {
//!         assert_eq!((piece.cpu, piece.data), (3, &b"8 bytes!"[..]));
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Both the file and the pipe format are supported, with or without zstd, in little-endian byte
//! order. Unknown records and features are kept. A recording that was cut or never finished gives
//! every whole record, and says what is wrong in [`PerfData::warnings`].

mod clocks;
mod error;
mod event;
mod features;
mod frame;
mod input;
mod layout;
mod losses;
mod read;
mod record;
mod series;
mod time;
mod tracing;
mod wire;
mod write;

pub use bytes::Bytes;

pub use clocks::ClockReading;
pub use error::{Error, Warning, WriteError};
pub use event::{Attr, AttrFlags, BranchSampleType, Event, ReadFormat, SampleType};
pub use features::{CpuCounts, FeatureId, Features};
pub use input::load;
#[doc(hidden)]
pub use input::spool;
pub use layout::{Format, Section};
pub use losses::Losses;
pub use read::{EventTable, PerfData, RawRecord, Records, is_perf_data};
#[doc(hidden)]
pub use read::{Pipe, PipePart};
pub use record::*;
pub use series::SeriesPart;
pub use time::TimeConv;
pub use tracing::TracingData;
pub use wire::List;
pub use write::{Origin, Preamble, Writer};
