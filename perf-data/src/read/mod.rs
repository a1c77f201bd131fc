//! Reading a recording.

mod events;
mod header;
mod inflate;
mod names;
mod pipe;
mod records;
mod scan;

use std::fmt;
use std::ops::Range;

use bytes::Bytes;

pub use header::is_perf_data;
pub use pipe::{Pipe, PipePart};
pub use records::{RawRecord, Records};

use crate::frame::Frames;
use crate::{Error, Event, Features, Format, Warning};
pub use events::EventTable;
use inflate::Inflated;

/// An open recording. Its records borrow from it.
#[derive(Clone)]
pub struct PerfData {
    bytes: Bytes,
    format: Format,
    data: Range<usize>,
    table: EventTable,
    features: Features,
    warnings: Vec<Warning>,
    inflated: Inflated,
    inflated_trace: Inflated,
}

impl PerfData {
    /// Opens a recording in either format, from [`load`](crate::load) or any other bytes.
    ///
    /// This walks the records' headers, but not the trace between them. Compressed records are
    /// expanded into a temporary file. Damage is reported by [`warnings`](Self::warnings).
    pub fn parse(bytes: Bytes) -> Result<Self, Error> {
        let mut data = Self::unread(bytes);
        let is_cut = data.read_header()?;
        data.scan(is_cut)?;
        Ok(data)
    }

    /// Opens records that have no header, such as a copy of a ring or a `data.N` file in a folder
    /// from `perf record --threads`. `events` give their layout.
    pub fn from_records(bytes: Bytes, events: &[Event]) -> Result<Self, Error> {
        let mut data = Self::unread(bytes);
        for event in events {
            data.table.push(event.clone());
        }
        data.scan(false)?;
        Ok(data)
    }

    /// Opens the file that `perf record --switch-output` was writing after this one when it was
    /// killed. It has zeros in place of its header, so it takes this one's events and features.
    /// Gives `None` if `bytes` are no such file.
    pub fn parse_unfinished_sequel(&self, bytes: &Bytes) -> Result<Option<Self>, Error> {
        let is_headless = bytes.split_at_checked(self.data.start).is_some_and(|(head, records)| {
            head.iter().all(|&byte| byte == 0) && records.first().is_some_and(|&kind| kind != 0)
        });
        if self.format != Format::File || !is_headless {
            return Ok(None);
        }
        let mut data = Self {
            format: Format::File,
            data: self.data.start..bytes.len(),
            table: self.table.clone(),
            features: self.features.clone(),
            warnings: vec![Warning::Unfinished],
            ..Self::unread(bytes.clone())
        };
        data.scan(false)?;
        let id = data.records().find_map(|record| record.sample_id().id.filter(|&id| id != 0));
        let is_sequel =
            data.records().next().is_some() && id.is_none_or(|id| self.event_by_id(id).is_some());
        Ok(is_sequel.then_some(data))
    }

    fn unread(bytes: Bytes) -> Self {
        Self {
            data: 0..bytes.len(),
            bytes,
            format: Format::Pipe,
            table: EventTable::default(),
            features: Features::default(),
            warnings: Vec::new(),
            inflated: Inflated::default(),
            inflated_trace: Inflated::default(),
        }
    }

    /// The whole file.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Which format it has.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Its events, each with a name.
    pub fn events(&self) -> &[Event] {
        &self.table.events
    }

    /// The event that has this ID.
    pub fn event_by_id(&self, id: u64) -> Option<&Event> {
        self.events().get(self.table.index_of_id(id)?)
    }

    /// Its feature sections, including those that came as records.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// What is wrong with it.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Its records, with each COMPRESSED record replaced by those that it holds.
    pub fn records(&self) -> Records<'_> {
        Records::new(self)
    }

    /// How many COMPRESSED records were expanded.
    pub fn compressed_records(&self) -> usize {
        self.inflated.pieces.len()
    }

    /// Makes a slice of any record outlive this borrow, without copying it, even if the record was
    /// compressed. Bytes from elsewhere are copied.
    pub fn share(&self, slice: &[u8]) -> Bytes {
        let inner = slice.as_ptr_range();
        let holder = [&self.bytes, &self.inflated.bytes, &self.inflated_trace.bytes]
            .into_iter()
            .find(|buffer| {
                let outer = buffer.as_ptr_range();
                outer.start <= inner.start && inner.end <= outer.end
            });
        holder.map_or_else(|| Bytes::copy_from_slice(slice), |buffer| buffer.slice_ref(slice))
    }

    fn frames(&self) -> Frames<'_> {
        Frames { file: &self.bytes[..self.data.end], position: self.data.start }
    }
}

impl fmt::Debug for PerfData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PerfData")
            .field("format", &self.format)
            .field("events", &self.events())
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}
