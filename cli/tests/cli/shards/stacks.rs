//! Checks the commands that need call stacks on short traces, which the command line would leave
//! in one chunk. The conformance tests use this too.

use std::path::Path;

use auxtrace_analysis::calls::{self, Calls, Subject};
use auxtrace_analysis::export::flame::{Flames, Form, Weight};
use auxtrace_analysis::parts::{Part, Whole};
use auxtrace_analysis::report::{self, Report, SortKey, View};
use auxtrace_decode::{Decoder, OpenOptions, Shard, Trace};
use serde_json::Value;

/// With a chunk for each synchronisation point, shards must merge to what one run gives. `marks`
/// are two functions that ran. Gives the merged result of `calls --slowest 5 --json`.
pub fn assert_stacks_merge(input: &Path, symfs: Option<&Path>, marks: [&str; 2]) -> Value {
    let mut options = OpenOptions::default();
    options.symfs = symfs.map(Path::to_owned);
    let trace = Trace::open([input], &options).unwrap();
    let (whole, fine) = (Decoder::new(&trace), Decoder::new(&trace).chunk_bytes(1).jobs(1));

    let flames = Whole::Flames((Flames::new(&whole, Weight::Time, 40), Form::Folded));
    check(&fine, flames, |it| Flames::part(it, Weight::Time, 40, Form::Folded));

    let mut options = report::Options::default();
    options.view = View::CallGraph { max_stack: 40 };
    options.sort.push(SortKey::Thread);
    check(&fine, Whole::StackReport(Report::new(&whole, &options)), |it| {
        Report::part(it, &options)
    });

    let [from, to] = marks.map(|name| name.parse().unwrap());
    let [.., all] = [Subject::Spans(from, to), Subject::Everything].map(|subject| {
        let mut options = calls::Options::default();
        (options.subject, options.slowest) = (subject, 5);
        let calls = Whole::Calls(Calls::new(&whole, &options));
        check(&fine, calls, |it| Calls::part(it, &options).unwrap())
    });
    serde_json::from_str(&all).unwrap()
}

/// Gives the last merge's output.
fn check(decoder: &Decoder<'_>, whole: Whole, make: impl Fn(&Decoder<'_>) -> Part) -> String {
    let whole = printed(whole);
    let [.., last] = [3, 16].map(|count| {
        // 7 shares no factor with any count, so this is each shard once.
        let shards = (0..count).map(|it| Shard::new((it * 7 + 2) % count + 1, count).unwrap());
        let parts = shards.map(|shard| copied(&make(&decoder.clone().shard(shard))));
        let all = parts.reduce(|mut all, part| {
            all.merge(part).unwrap();
            if count == 3 { copied(&all) } else { all }
        });
        let merged = printed(all.unwrap().finish().unwrap().0);
        merged.lines().zip(whole.lines()).for_each(|(a, b)| assert_eq!(a, b, "{count} shards"));
        assert_eq!(merged.len(), whole.len(), "{count} shards");
        merged
    });
    last
}

fn copied(part: &Part) -> Part {
    let mut bytes = Vec::new();
    part.write(&mut bytes).unwrap();
    Part::read(&bytes[..]).unwrap()
}

fn printed(whole: Whole) -> String {
    let mut out = Vec::new();
    match whole {
        Whole::Calls(calls) => calls.unwrap().write_json(&mut out, usize::MAX).unwrap(),
        Whole::StackReport(report) => report.write_json(&mut out, usize::MAX).unwrap(),
        Whole::Flames((flames, _)) => flames.write_folded(&mut out).unwrap(),
        _ => panic!("the result is of another kind"),
    }
    assert!(!out.is_empty());
    String::from_utf8(out).unwrap()
}
