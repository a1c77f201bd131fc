//! Why parts are refused.

use std::io;

/// Why a part cannot be read or merged, or parts give no result. Except for
/// [`Missing`](Self::Missing), a message reads on from the name of the part that was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PartError {
    /// Reading failed.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// The file is something else.
    #[error("not a partial result; those are made with --shard K/N -o PART")]
    NotAPart,
    /// It has this version of the format.
    #[error(
        "a partial result of version {0}, which this release cannot read; use a newer auxtrace"
    )]
    Version(u32),
    /// It ends too soon.
    #[error("the partial result is cut short; copy or make it again")]
    Cut,
    /// Its length or its checksum is wrong.
    #[error("the partial result is damaged; copy or make it again")]
    Damaged,
    /// Its checksum is right, but no release writes such contents.
    #[error(
        "the partial result is damaged, or over {}; make it again",
        crate::stacks::shards::compressed::UNPACKED.unpacking(0)
    )]
    Unsound,
    /// It is from another command, or other options.
    #[error("made by `{theirs}`, but the parts before it by `{ours}`; make all in the same way")]
    #[non_exhaustive]
    Unlike {
        /// The command of the parts so far.
        ours: String,
        /// That of the part that was refused.
        theirs: String,
    },
    /// It is from another number of shards.
    #[error(
        "has {recording} cut in {theirs}, but a part before it has it cut in {ours}; \
         use one N for each recording"
    )]
    #[non_exhaustive]
    OtherCount {
        /// The recording's name.
        recording: String,
        /// The number in the parts so far.
        ours: u32,
        /// That in the part that was refused.
        theirs: u32,
    },
    /// Its shards need not begin where the others end.
    #[error(
        "read {recording} in another way than a part before it; make all shards of a recording \
         with one release, one selection and the same options for its clocks and processor"
    )]
    #[non_exhaustive]
    OtherCut {
        /// The recording's name.
        recording: String,
    },
    /// It has a shard that is there already.
    #[error("repeats shard {shard}/{shards} of {recording}; give each shard once")]
    #[non_exhaustive]
    Repeated {
        /// The recording's name.
        recording: String,
        /// The shard's number.
        shard: u32,
        /// How many there are.
        shards: u32,
    },
    /// These shards, in words, are in no part.
    #[error("missing: shard {0}")]
    Missing(String),
}
