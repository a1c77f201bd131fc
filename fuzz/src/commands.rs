//! What the reading commands do with a trace, without their arguments and their terminal.

use auxtrace_analysis::calls::{self, Calls};
use auxtrace_analysis::export::counts::{Binary, Counts, Edges};
use auxtrace_analysis::export::flame::{Flames, Weight};
use auxtrace_analysis::export::timeline::{Timeline, Viewer};
use auxtrace_analysis::report::{self, Report, View};
use auxtrace_analysis::stats::Stats;
use auxtrace_analysis::stitch::Seams;
use auxtrace_analysis::vm_time::VmTime;
use auxtrace_analysis::{dump, inject, script};
use auxtrace_decode::rewrite::{write_corrected, write_stitched};
use auxtrace_decode::{Decoder, Selection, Trace};

use crate::{Output, accepted};

const ROWS: usize = 20;
const MAX_STACK: usize = 127;

/// Runs the command that `choice` stands for.
pub fn run(trace: &Trace, choice: u8) {
    for warning in trace.warnings() {
        assert!(!warning.to_string().is_empty());
    }
    let (decoder, all) = (Decoder::new(trace).jobs(1), &Selection::default());
    let out = &mut Output::default();
    match choice % 16 {
        0 | 1 => {
            let mut stats = Stats::with_digest(&decoder);
            stats.count_packets(&decoder);
            stats.problems().summary(trace);
            show_stats(&stats);
        }
        2 => {
            accepted(script::write_header(trace, &mut *out));
            accepted(dump::write_records(out, trace, all));
            accepted(dump::write_packets(out, trace, all));
        }
        3 => list(trace, "bxwpe", "+flags,+addr"),
        4 => list(trace, "i7ig4l4", "+insn,+srcline,+ipc,+brstack"),
        5 => list(trace, "crGL", "+callindent,+tod"),
        choice @ (6 | 7) => {
            let mut options = report::Options::default();
            if choice == 7 {
                options.view = View::CallGraph { max_stack: MAX_STACK };
            }
            show_report(&Report::new(&decoder, &options));
        }
        8 => {
            let mut options = calls::Options::default();
            options.slowest = 2;
            accepted(Calls::new(&decoder, &options)).inspect(show_calls);
        }
        9 => show_flames(&Flames::new(&decoder, Weight::Time, MAX_STACK)),
        10 => drop(Timeline::new(decoder, 0, MAX_STACK).write(Viewer::Perfetto, out)),
        11 => {
            let mut counts = Counts::default();
            counts.add(&decoder);
            show_counts(&counts, accepted(counts.main_binary()));
        }
        12 => {
            accepted(Seams::new(trace, all).write_text(out));
            accepted(write_stitched(trace, out));
        }
        13 => {
            accepted(VmTime::new(decoder, all, 2).write_text(out));
            accepted(write_corrected(trace, out));
        }
        14 => {
            let options = inject::Options::new("i100il".parse().unwrap()).unwrap();
            accepted(inject::write(decoder, all, &options, out));
        }
        _ => {
            let times = "20%-70%".parse::<auxtrace_decode::TimeRanges>().unwrap();
            let times = accepted(times.resolve_in(trace)).unwrap_or_default();
            let decoder = decoder.chunk_bytes(64).selection(Selection::default().times(times));
            show_stats(&Stats::new(&decoder));
        }
    }
}

fn list(trace: &Trace, itrace: &str, fields: &str) {
    let mut options = script::Options::default();
    options.itrace = itrace.parse().unwrap();
    options.fields.apply(fields).unwrap();
    (options.show_switch_events, options.show_task_events) = (true, true);
    (options.show_mmap_events, options.show_lost_events) = (true, true);
    script(trace, &options);
}

pub fn script(trace: &Trace, options: &script::Options) {
    let decoder = Decoder::new(trace).jobs(1);
    accepted(script::write(decoder, &Selection::default(), options, &mut Output::default()));
}

pub fn show_stats(stats: &Stats) {
    accepted(stats.write_text(&mut Output::default()));
    accepted(stats.write_json(&mut Output::default()));
}

pub fn show_report(report: &Report) {
    accepted(report.write_text(&mut Output::default(), ROWS));
    accepted(report.write_json(&mut Output::default(), ROWS));
}

pub fn show_calls(calls: &Calls) {
    accepted(calls.write_text(&mut Output::default(), ROWS));
    accepted(calls.write_json(&mut Output::default(), ROWS));
}

pub fn show_flames(flames: &Flames) {
    accepted(flames.write_folded(Output::default()));
    accepted(flames.write_svg(Output::default()));
}

pub fn show_edges(edges: &Edges) {
    accepted(edges.write(Output::default()));
}

pub fn show_counts(counts: &Counts, binary: Option<Binary<'_>>) {
    accepted(counts.write_drcov(Output::default()));
    let Some(binary) = binary else { return };
    accepted(binary.write_llvm_profgen(Output::default()));
    accepted(binary.write_autofdo(Output::default()));
    accepted(binary.write_bolt(Output::default()));
    accepted(binary.write_edges(Output::default()));
    if let Some(coverage) = accepted(binary.coverage()) {
        accepted(coverage.write_lcov(Output::default()));
    }
}
