//! What a trace holds, what was lost, and how well it decodes.

mod counter;
mod digest;
mod facts;
mod images;
mod render;
mod sums;

use std::collections::BTreeSet;
use std::convert::Infallible;

use auxtrace_decode::{Decoder, Shard, WallClock, packets};

use self::counter::{Counter, Counts};
use self::digest::{Digester, Merge, Waiting};
use self::facts::{Facts, StreamRow};
use self::images::Needed;
pub(crate) use self::sums::Sharded;
use self::sums::{Found, Packets, Piece, Settings, Total, owned};
use crate::Problems;
use crate::dump::selected_streams;
use crate::parts::Part;

/// The totals of a trace, or of several.
#[derive(Debug)]
pub struct Stats {
    total: Total,
    problems: Problems,
}

impl Stats {
    /// Runs `decoder`, and counts what it finds.
    pub fn new(decoder: &Decoder<'_>) -> Self {
        Self::whole(decoder, false)
    }

    /// As [`new`](Self::new), and also digests the executed addresses in order of time, stream and
    /// position: from 0, `digest = digest * 0x100000001b3 + address` modulo 2^64 for each.
    pub fn with_digest(decoder: &Decoder<'_>) -> Self {
        Self::whole(decoder, true)
    }

    /// Counts the shard that `decoder` has, perhaps with a digest and packets.
    pub fn part(decoder: &Decoder<'_>, digest: bool, packets: bool) -> Part {
        let (mut piece, problems) = count(decoder, digest);
        let settings = Settings { digest, packets };
        piece.recording = decoder.trace().fingerprint();
        piece.found.packets = packets.then(|| count_packets(decoder));
        Part::new::<Sharded>(decoder, &problems, settings, piece)
    }

    /// Adds counts of the packets in the streams that `decoder` selects to what is written.
    pub fn count_packets(&mut self, decoder: &Decoder<'_>) {
        self.total.found.packets = Some(count_packets(decoder));
    }

    /// How many instructions ran.
    pub fn instructions(&self) -> u64 {
        self.total.counts().instructions
    }

    /// What could not be decoded.
    pub fn problems(&self) -> &Problems {
        &self.problems
    }

    fn whole(decoder: &Decoder<'_>, digest: bool) -> Self {
        let (piece, problems) = count(decoder, digest);
        Self { total: piece.into(), problems }
    }
}

/// Shards take the streams in turn, since packets are counted without regard to time.
fn count_packets(decoder: &Decoder<'_>) -> Packets {
    let shard = decoder.current_shard();
    let streams = selected_streams(decoder.trace(), decoder.current_selection());
    let ours = streams.skip(shard.number() as usize - 1).step_by(shard.count() as usize);
    packets::count(ours.map(|(_, stream)| stream), decoder.threads()).into()
}

fn count(decoder: &Decoder<'_>, with_digest: bool) -> (Piece, Problems) {
    let trace = decoder.trace();
    let mut counts = vec![Counts::default(); trace.streams().len()];
    let (counters, digest) = if !with_digest {
        let Ok(counters) = decoder.run(Counter::default, |chunk, found| {
            counts[chunk.stream].add(found);
            Ok::<(), Infallible>(())
        });
        (counters, None)
    } else if counts.len() > 1 {
        digested::<true>(decoder, &mut counts)
    } else {
        digested::<false>(decoder, &mut counts)
    };

    let (mut threads, mut problems, mut images) =
        (BTreeSet::new(), Problems::default(), Needed::default());
    for counter in counters {
        threads.extend(counter.threads.iter().map(|thread| (thread.pid, thread.tid)));
        problems.merge(&counter.problems);
        images.merge(&counter.images);
    }
    let (errors, gaps) = (owned(problems.errors_by_cause()), owned(problems.gaps_by_cause()));
    let found = Found { errors, gaps, images: images.rows(), packets: None };
    let flow = counts.iter().filter_map(|stream| Some(stream.span?.0)).min();
    let start = flow.or(trace.time_span().map(|span| *span.start()));
    let start =
        start.and_then(|time| Some((flow.is_none(), time, WallClock::of(trace)?.realtime(time))));
    let streams = trace.streams().iter().zip(counts).enumerate();
    let streams = streams.map(|(index, (it, counts))| StreamRow::of(index, it, counts)).collect();
    let facts = Facts::of(trace);
    (Piece { recording: 0, facts, streams, threads, found, start, digest }, problems)
}

fn digested<const TIMED: bool>(
    decoder: &Decoder<'_>,
    counts: &mut [Counts],
) -> (Vec<Counter>, Option<Waiting>) {
    // Another shard's chunk may reach any time, so among several streams every piece must wait.
    let mut merge = Merge::new(TIMED && decoder.current_shard() != Shard::WHOLE);
    let Ok(digesters) = decoder.run(Digester::<TIMED>::default, |chunk, (found, pieces)| {
        counts[chunk.stream].add(found);
        merge.add(chunk, pieces);
        Ok::<(), Infallible>(())
    });
    (digesters.into_iter().map(|digester| digester.counter).collect(), Some(merge.finish()))
}
