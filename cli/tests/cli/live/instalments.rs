//! Wherever marks cut the demo's traces, the text is that of the whole.

use std::collections::VecDeque;
use std::io::{self, Read};

use auxtrace_analysis::script::{self, Options};
use auxtrace_decode::{Decoder, Live, OpenOptions, Selection, Stream, Trace};
use auxtrace_perf_data::{Preamble, ProgressMark, Record, RecordType, Writer};

use crate::support::demo;

const MARKS: u64 = 7;

/// Gives at most one part to each read, so that no two marks are taken together.
struct Parts(VecDeque<VecDeque<u8>>);

impl Read for Parts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.pop_front_if(|part| part.is_empty());
        self.0.front_mut().map_or(Ok(0), |part| part.read(buffer))
    }
}

/// All of the trace, and then marks at even steps through its time, each after its records.
fn marked(trace: &Trace) -> Parts {
    let (data, span) = (&trace.recordings()[0].data, trace.time_span().unwrap_or(1..=MARKS + 1));
    let preamble = Preamble::new(data.events(), data.features());
    let mut writer = Writer::pipe(Vec::new(), &preamble).unwrap();
    let step = (span.end() - span.start()) / MARKS;
    let (mut since, mut ends) = (0, vec![0]);
    for time in (1..MARKS).map(|nth| span.start() + nth * step).chain([u64::MAX]) {
        for record in data.records() {
            let at = record.sample_id().time.filter(|_| record.kind() != RecordType::AUX);
            if (since..time).contains(&at.unwrap_or(0)) {
                writer.copy(&record).unwrap();
            }
        }
        writer.write(&Record::Progress(ProgressMark::new(time))).unwrap();
        ends.push(writer.position() as usize);
        since = time;
    }
    let bytes = writer.finish().unwrap();
    Parts(ends.windows(2).map(|ends| bytes[ends[0]..ends[1]].to_vec().into()).collect())
}

fn bytes(trace: &Trace) -> u64 {
    trace.streams().iter().map(Stream::bytes).sum()
}

fn assert_same(itrace: &str, fields: &str) {
    let mut open = OpenOptions::default();
    open.symfs = Some(demo(""));
    let (trace, all) = (Trace::open([demo("perf.data")], &open).unwrap(), Selection::default());
    let mut options = Options::default();
    options.itrace = itrace.parse().unwrap();
    options.fields.apply(fields).unwrap();
    (options.nanoseconds, options.show_switch_events) = (true, true);
    let (mut whole, mut live) = (Vec::new(), Vec::new());
    let problems = script::write(Decoder::new(&trace), &all, &options, &mut whole).unwrap();
    assert!(problems.is_empty());

    let (mut feed, first) = Live::open(marked(&trace), &open).unwrap();
    let mut count = 1;
    let next = || {
        let next = feed.next_instalment()?;
        count += u64::from(next.is_some());
        anyhow::Ok(next)
    };
    let (last, _) = script::write_live(first.unwrap(), next, 2, &all, &options, &mut live).unwrap();
    assert_eq!((count, last.warnings()), (MARKS, &[][..]));
    assert!(bytes(&last) < bytes(&trace), "nothing was dropped");
    let [whole, live] = [whole, live].map(|text| String::from_utf8(text).unwrap());
    assert!(whole.lines().count() > 50, "{itrace}");
    assert_eq!(whole.lines().zip(live.lines()).find(|(a, b)| a != b), None, "{itrace}");
    assert_eq!(whole.len(), live.len(), "{itrace}");
}

#[test]
fn branches_and_periods_go_on_across_marks() {
    for itrace in ["bp", "i97ic", "i700ns"] {
        assert_same(itrace, "comm,tid,cpu,time,period,ip,addr,sym,flags,synth");
    }
}

#[test]
fn so_do_depths_callers_and_last_branches() {
    for itrace in ["cr", "i97ig5l9"] {
        assert_same(itrace, "time,callindent,ip,brstack");
    }
}

#[test]
fn a_trace_without_time_is_only_read_whole() {
    let open = OpenOptions::default();
    let trace = Trace::open([demo("arm64.data")], &open).unwrap();
    let (feed, first) = Live::open(marked(&trace), &open).unwrap();
    assert!(first.is_none() && feed.has_marks());
    assert_eq!(bytes(&feed.into_whole().unwrap()), bytes(&trace));
}
