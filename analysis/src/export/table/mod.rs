//! Parquet tables of calls and of branches. `docs/timelines.md` lists their columns.

mod branches;
mod calls;
mod writer;

use std::io::{self, Write};

use auxtrace_decode::{Decoder, Shard};

use crate::Problems;

/// Writes a row for each call, when it ends.
///
/// With a `shard`, the file is one of a data set, and has that share of the rows. A row depends on
/// the stack before it and on callers that show only after it, so the whole trace is still decoded.
pub fn write_calls(
    decoder: Decoder<'_>,
    shard: Option<Shard>,
    out: impl Write + Send,
) -> io::Result<Problems> {
    calls::write(decoder.shard(Shard::WHOLE), shard, out)
}

/// Writes a row for each taken branch, interrupt, start of tracing, gap and error.
///
/// With a `shard`, the file is one of a data set, and only that shard is decoded. Its `id`s lie
/// above those of the shards before it.
pub fn write_branches(
    decoder: Decoder<'_>,
    shard: Option<Shard>,
    out: impl Write + Send,
) -> io::Result<Problems> {
    branches::write(decoder.shard(shard.unwrap_or(Shard::WHOLE)), shard, out)
}
