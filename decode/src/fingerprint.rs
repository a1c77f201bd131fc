//! Telling recordings apart, and ways of cutting one into shards.

use sha2::{Digest, Sha256};

use crate::stream::Stream;
use crate::{Decoder, Trace, WallClock};

/// How many places of a stream are read, and how many bytes at each.
const SAMPLES: usize = 16;
const SAMPLE_BYTES: usize = 1024;

impl Trace {
    /// A number that tells it from other recordings. It is the same on every machine and under
    /// every name, and reads only a few pages of each stream.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u128 {
        let mut hash = Sha256::new();
        let span = self.time_span().map_or([0, 0], |span| [*span.start(), *span.end()]);
        let counts = self.record_counts().values().copied();
        span.into_iter().chain(counts).for_each(|number| hash.update(number.to_le_bytes()));
        for recording in self.recordings() {
            hash.update(recording.data.features().hostname().unwrap_or_default());
        }
        // Emulated runs of one program may agree in all else, since their time is a model.
        if let Some(clock) = self.is_emulated().then(|| WallClock::of(self)).flatten() {
            hash.update(clock.realtime(span[0]).to_le_bytes());
        }
        self.streams.iter().for_each(|stream| sample(stream, &mut hash));
        number(hash)
    }
}

impl Decoder<'_> {
    /// A number for all that decides which chunks of the trace each shard has, this release
    /// included. Shards fit together only if it is the same for all.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u128 {
        let Self { trace, selection, chunk_bytes, detail, ignore_time, .. } = self;
        // With guests' own threads, a selection of threads skips no chunk, so the borders move.
        let threads = trace.sideband().has_guest_threads();
        let release = env!("CARGO_PKG_VERSION");
        let cuts = (release, selection, chunk_bytes, detail, ignore_time, threads);
        number(Sha256::new_with_prefix(format!("{cuts:?} {:?} {:?}", trace.pt, trace.tsc_offsets)))
    }
}

fn sample(stream: &Stream, hash: &mut Sha256) {
    let (cpu, tid) = (stream.cpu.map_or(-1, i64::from), stream.thread.map_or(-1, |it| it.tid));
    for number in [cpu, tid.into(), stream.bytes() as i64] {
        hash.update(number.to_le_bytes());
    }
    let runs = stream.runs.iter().step_by(stream.runs.len().div_ceil(SAMPLES).max(1));
    let each = SAMPLES.div_ceil(runs.len().max(1));
    for run in runs {
        let last = run.len().saturating_sub(SAMPLE_BYTES);
        for start in (0..each).map(|index| last / each * index).chain([last]) {
            hash.update(run.read(start..start + SAMPLE_BYTES));
        }
    }
}

fn number(hash: Sha256) -> u128 {
    hash.finalize().iter().take(16).fold(0, |number, &byte| number << 8 | u128::from(byte))
}
