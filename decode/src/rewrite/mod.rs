//! Writes a trace anew, for other tools: without its duplicates, or with guests' times corrected.
//!
//! Runs borrow from the records, so their addresses in memory tie the one to the other.

mod corrected;
mod sparse;
mod stitched;

use std::io::{Seek, Write};

use auxtrace_perf_data::{Event, Features, Preamble, RawRecord, RecordType, WriteError, Writer};

pub use self::corrected::write_corrected;
pub use self::stitched::{stitched_copy_misleads_perf, write_stitched};
use crate::trace::{Recording, Trace};

/// Why a trace could not be written anew.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RewriteError {
    /// The input has no records to copy.
    #[error("only a perf.data recording can be written anew, and this input is none")]
    NotPerfData,
    /// The inputs have different events.
    #[error("the inputs are not files of one recording, so they cannot be written as one")]
    SeveralRecordings,
    /// The output could not be written.
    #[error(transparent)]
    Write(#[from] WriteError),
    /// The output could not be written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Records that each file of a recording repeats, and that perf accepts only once.
#[doc(hidden)]
pub const OPENING_RECORDS: [RecordType; 6] = [
    RecordType::AUXTRACE_INFO,
    RecordType::ID_INDEX,
    RecordType::TIME_CONV,
    RecordType::THREAD_MAP,
    RecordType::CPU_MAP,
    RecordType::FINISHED_INIT,
];

/// The events of one `perf.data` that holds all the trace's files, of which there is at least one.
#[doc(hidden)]
pub fn events_of(trace: &Trace) -> Result<Vec<Event>, RewriteError> {
    let files = trace.recordings();
    let first = &files.first().ok_or(RewriteError::NotPerfData)?.data;
    let attrs = |file: &Recording| file.data.events().iter().map(|it| it.attr).collect::<Vec<_>>();
    if files.iter().any(|file| attrs(file) != attrs(&files[0])) {
        return Err(RewriteError::SeveralRecordings);
    }
    // CPUs that came on line add IDs in later files.
    let mut events = first.events().to_vec();
    for (at, event) in events.iter_mut().enumerate() {
        let ids = files.iter().flat_map(|file| &file.data.events()[at].ids);
        let later: std::collections::BTreeSet<_> =
            ids.filter(|id| !event.ids.contains(id)).collect();
        event.ids.extend(later);
    }
    Ok(events)
}

/// Writes one `perf.data` for all the trace's files, with `write` for each of their records.
fn rewrite<W: Write + Seek>(
    trace: &Trace,
    out: W,
    edit_features: impl FnOnce(&mut Features),
    mut write: impl FnMut(&mut Writer<W>, &RawRecord<'_>) -> Result<(), WriteError>,
) -> Result<Writer<W>, RewriteError> {
    let (files, events) = (trace.recordings(), events_of(trace)?);
    let mut features = files[0].data.features().clone();
    edit_features(&mut features);
    let mut writer = Writer::file(out, &Preamble::new(&events, &features))?;
    let mut opened = Vec::new();
    for file in files {
        let repeated = opened.clone();
        for record in file.data.records().filter(|record| !repeated.contains(&record.kind())) {
            if OPENING_RECORDS.contains(&record.kind()) && !opened.contains(&record.kind()) {
                opened.push(record.kind());
            }
            write(&mut writer, &record)?;
        }
    }
    Ok(writer)
}
