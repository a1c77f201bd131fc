//! Partial results: read, merged, written again and shown.

#![no_main]

use auxtrace_analysis::parts::{Part, Whole};
use auxtrace_fuzz::{Output, accepted, commands, pieces};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input);
});

fn run(input: &[u8]) -> Option<()> {
    accepted(Part::read(input));
    let mut parts = pieces(input).filter_map(|contents| accepted(Part::read(&*sealed(contents))));
    let mut all = parts.next()?;
    for part in parts {
        accepted(all.merge(part));
    }
    let mut file = Vec::new();
    all.write(&mut file).unwrap();
    // Merging may take sums past what a reader accepts.
    accepted(Part::read(&*file));
    for remarks in all.remarks() {
        remarks.summary();
    }
    match accepted(all.finish())?.0 {
        Whole::Stats(stats) => commands::show_stats(&stats),
        Whole::Report(report) | Whole::StackReport(report) => commands::show_report(&report),
        Whole::Annotation(annotation) => {
            let annotation = accepted(annotation)?;
            accepted(annotation.write_text(&mut Output::default()));
            accepted(annotation.write_json(&mut Output::default()));
        }
        Whole::Calls(calls) => commands::show_calls(&accepted(calls)?),
        Whole::Flames((flames, _)) => commands::show_flames(&flames),
        Whole::Edges(edges) => commands::show_edges(&edges),
        Whole::Counts(merged) => {
            let counts = merged.counts();
            let wanted = accepted(merged.binary())?;
            commands::show_counts(counts, wanted.or_else(|| accepted(counts.main_binary())));
        }
        _ => {}
    }
    Some(())
}

/// A file with the right length and checksum, so that its contents are reached.
fn sealed(contents: &[u8]) -> Vec<u8> {
    let (length, checksum) = (contents.len() as u64, crc32fast::hash(contents));
    [&b"AUXPART\n\x01\0\0\0"[..], &length.to_le_bytes(), &checksum.to_le_bytes(), contents].concat()
}
