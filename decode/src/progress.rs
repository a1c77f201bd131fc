//! How far decoding has come.

use crate::decoder::Decoder;
use crate::stream::Stream;

/// What [`Decoder::run`](crate::Decoder::run) tells the hook given to
/// [`Decoder::progress`](crate::Decoder::progress). An analysis may take several runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// A run has begun.
    #[non_exhaustive]
    Begun {
        /// About how much trace it will decode. A selection of threads may need much less.
        bytes: u64,
    },
    /// A chunk is done.
    #[non_exhaustive]
    Joined {
        /// How much trace it held.
        bytes: u64,
    },
    /// The run is over, perhaps early.
    Ended,
}

/// Reads no trace, and so takes it to be spread evenly over the recording's time.
pub(crate) fn expected_bytes(settings: &Decoder<'_>) -> u64 {
    const STEPS: u64 = 1024;
    let (trace, selection) = (settings.trace, &settings.selection);
    let streams = trace.streams().iter().filter(|stream| selection.has_cpu(stream.cpu()));
    let bytes = streams.map(Stream::bytes).sum::<u64>() / u64::from(settings.shard.count());
    let Some(span) = trace.facts.span.as_ref().filter(|_| selection.limits_time()) else {
        return bytes;
    };
    let time = |step| span.start() + (span.end() - span.start()) / STEPS * step;
    let steps = (0..STEPS).filter(|&step| selection.overlaps(time(step)..=time(step + 1)));
    bytes / STEPS * steps.count() as u64
}
