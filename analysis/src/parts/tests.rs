//! Parts whose checksums are right, and whose contents are not.

use auxtrace_decode::{Decoder, OpenOptions, Trace};

use super::{Part, Whole};
use crate::export::counts::{Counts, Edges, Format};
use crate::report::{self, Report};
use crate::stats::Stats;

/// `u64::MAX`, as postcard has it.
const GREATEST: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";

fn read(contents: &[u8]) -> Option<Part> {
    Part::checked(postcard::from_bytes(contents).ok()?).ok()
}

fn merged_text(first: &[u8], second: &[u8]) -> Option<String> {
    let (mut all, mut out) = (read(first)?, Vec::new());
    all.merge(read(second)?).ok()?;
    match all.finish().ok()?.0 {
        Whole::Stats(stats) => stats.write_text(&mut out),
        Whole::Report(report) => report.write_json(&mut out, 1),
        Whole::Edges(edges) => edges.write(&mut out),
        Whole::Counts(merged) => merged.counts().main_binary().ok()?.write_edges(&mut out),
        _ => unreachable!(),
    }
    .ok()?;
    String::from_utf8(out).ok()
}

#[test]
fn a_count_that_is_too_great_stops_at_the_greatest() {
    let trace = Trace::open(["../testdata/demo/perf.data"], &OpenOptions::default()).unwrap();
    let kinds: [fn(&Decoder<'_>) -> Part; 4] = [
        |decoder| Stats::part(decoder, false, false),
        |decoder| Report::part(decoder, &report::Options::default()),
        |decoder| Edges::part(decoder),
        |decoder| Counts::part(decoder, Format::Edges, None),
    ];
    for make in kinds {
        let [first, second] = ["1/2", "2/2"].map(|shard| {
            let part = make(&Decoder::new(&trace).shard(shard.parse().unwrap()));
            postcard::to_stdvec(&(part.request, part.body)).unwrap()
        });
        // A number ends at the first byte whose top bit is clear.
        let numbers: Vec<_> = first.split_inclusive(|&byte| byte < 0x80).collect();
        let texts = (0..numbers.len()).filter_map(|at| {
            merged_text(
                &[&numbers[..at], &[GREATEST], &numbers[at + 1..]].concat().concat(),
                &second,
            )
        });
        let all = texts.collect::<String>().replace(',', "");
        assert!(all.contains(&u64::MAX.to_string()));
    }
}

#[test]
fn a_log_whose_count_of_instructions_goes_backwards_is_replayed() {
    let [mut all, second] = [1, 2].map(|shard| {
        let file = std::fs::read(format!("../testdata/parts/backwards-{shard}.part")).unwrap();
        Part::read(&*file).unwrap()
    });
    all.merge(second).unwrap();
    assert!(all.finish().is_ok());
}
