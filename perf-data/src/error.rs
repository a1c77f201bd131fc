//! What can be wrong with a recording.

use std::io;

use crate::{FeatureId, RecordType};

/// Why a recording, or one record of it, cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There are no bytes.
    #[error("the file is empty")]
    Empty,
    /// The magic number is not perf's.
    #[error("not a perf.data file")]
    NotPerfData,
    /// The magic number is perf's, backwards.
    #[error(
        "this perf.data is byte-swapped (recorded on a big-endian machine), which is not supported; read it with perf"
    )]
    ByteSwapped,
    /// The magic number is that of the format's first version.
    #[error(
        "this perf.data has format version 1 (before Linux 3.4), which is not supported; read it with perf"
    )]
    Version1,
    /// The file ends inside its header.
    #[error("the file ends after {len} bytes, inside its perf.data header")]
    CutHeader {
        /// The file's length.
        len: usize,
    },
    /// A field of the header is impossible.
    #[error("the perf.data header is damaged: its {field} is {value}")]
    BadHeader {
        /// Which field.
        field: &'static str,
        /// What it holds.
        value: u64,
    },
    /// A record's fields do not fit in it.
    #[error("the {kind} record at offset {offset:#x} is damaged: its fields do not fit in it")]
    BadRecord {
        /// The record's type.
        kind: RecordType,
        /// Where it is in the file.
        offset: u64,
    },
    /// A sample's layout is unknown, because its event is.
    #[error("the sample at offset {offset:#x} belongs to no event that the file describes")]
    UnknownEvent {
        /// Where it is in the file.
        offset: u64,
    },
    /// There is nowhere to put decompressed records.
    #[error("cannot decompress: {0}")]
    Spool(io::Error),
}

/// Damage that leaves the rest of a recording readable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Warning {
    /// The header has no data size. Records are read to the end of the file.
    #[error(
        "the recording was never finished (is the recorder still running, or was it killed?); reading the records it holds"
    )]
    Unfinished,
    /// The records end early. A cut AUXTRACE payload is kept as far as it goes.
    #[error("the recording is cut short in the record at offset {offset:#x}; reading what is left")]
    Cut {
        /// Where the first incomplete or missing record starts.
        offset: u64,
    },
    /// A record is too small to be one, so the next cannot be found.
    #[error(
        "the record at offset {offset:#x} has the impossible size {size}; the records after it are lost"
    )]
    BadRecordSize {
        /// Where it is in the file.
        offset: u64,
        /// The size that it claims.
        size: u16,
    },
    /// The compressed stream cannot be followed further. Uncompressed records are still read.
    #[error(
        "the compressed data at offset {offset:#x} is damaged ({reason}); the compressed records after it are lost"
    )]
    BadCompression {
        /// Where the record that holds it is in the file.
        offset: u64,
        /// What is wrong.
        reason: String,
    },
    /// An event's attributes or IDs are cut off or damaged.
    #[error(
        "the event description at offset {offset:#x} is missing or damaged; its samples cannot be read"
    )]
    BadEvent {
        /// Where it should be in the file.
        offset: u64,
    },
    /// Feature sections lie outside the file.
    #[error("the file lacks feature sections that its header lists: {}", names(.0))]
    MissingFeatures(Vec<FeatureId>),
}

fn names(features: &[FeatureId]) -> String {
    let names: Vec<_> = features.iter().map(ToString::to_string).collect();
    names.join(", ")
}

/// Why a record or a recording cannot be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The output failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A record's size does not fit in its header.
    #[error("a {kind} record of {size} bytes is over the limit of 65535; split it")]
    TooLarge {
        /// The record's type.
        kind: RecordType,
        /// The size that it would have.
        size: usize,
    },
    /// A feature section does not fit in a record.
    #[error("the {id} feature has {size} bytes, too many for the pipe format; write to a file")]
    FeatureTooLarge {
        /// Which.
        id: FeatureId,
        /// Its size.
        size: usize,
    },
    /// A field has no encoding that would read back.
    #[error("cannot write a record: {0}")]
    BadField(&'static str),
    /// Encoded bytes are not whole, uncompressed records. Those before `offset` were written.
    #[error("the bytes to write have no whole, uncompressed record at offset {offset}")]
    NotRecords {
        /// Where in the bytes.
        offset: usize,
    },
}
