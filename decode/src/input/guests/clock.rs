//! From the times in a guest's own recording to the host's.

use auxtrace_perf_data::{Record, RecordType, TimeConv};

use super::GuestData;
use crate::input::OpenProblem;
use crate::pt::{TSC_MASK, widen};
use crate::trace::{Recording, Trace, tells_time};
use crate::vm::{ClockSource, GuestClock};

/// The guest's TSC is the host's times `scale`, plus `offset`, from the host's time `since` on.
#[derive(Clone, Copy)]
struct Span {
    since: u64,
    offset: u64,
    scale: f64,
}

pub(super) struct Clock<'a> {
    trace: &'a Trace,
    guest: Option<TimeConv>,
    spans: Vec<Span>,
    /// With learnt offsets, a host TSC from the time of the trace.
    near: Option<u64>,
}

impl<'a> Clock<'a> {
    pub fn new(
        trace: &'a Trace,
        data: &GuestData,
        inside: &Recording,
    ) -> Result<Self, OpenProblem> {
        let mut records = inside.data.records().filter(|it| it.kind() == RecordType::TIME_CONV);
        let guest = records.find_map(|record| match record.parse() {
            Ok(Record::TimeConv(it)) if tells_time(&it) => Some(it),
            _ => None,
        });
        let host = trace.clock.filter(|_| trace.sideband().is_timed());
        let host =
            host.ok_or(OpenProblem::GuestTime("the trace has no time; record with tsc=1"))?;
        if let Some((offset, scale)) = data.clock {
            return Ok(Self {
                trace,
                guest,
                spans: vec![Span { since: 0, offset, scale }],
                near: None,
            });
        }
        if guest.is_none() {
            return Err(OpenProblem::GuestTime(
                "they are not tied to the guest's TSC; boot the guest with no-kvmclock",
            ));
        }
        let clocks = learnt(trace, data.pid)?;
        let span = |it: &GuestClock| Span { since: it.since, offset: it.offset, scale: it.scale };
        let near = trace.time_span().map_or(clocks[0].since, |span| *span.end());
        let spans = clocks.iter().map(span).collect();
        Ok(Self { trace, guest, spans, near: Some(host.ns_to_tsc(near)) })
    }

    /// Time 0, that of the initial state, stays so.
    pub fn host_time(&self, time: u64) -> u64 {
        if time == 0 {
            return 0;
        }
        let tsc = self.guest.map_or(time, |guest| guest.ns_to_tsc(time));
        // Where the offset changed, the right one gives a time in or next to its own span.
        let placed = self.spans.iter().enumerate().map(|(at, span)| {
            let time = self.convert(tsc, span);
            let until = self.spans.get(at + 1).map(|next| next.since);
            let end = until.or_else(|| Some(*self.trace.time_span()?.end())).unwrap_or(u64::MAX);
            (span.since.saturating_sub(time).max(time.saturating_sub(end)), time)
        });
        placed.min().map_or(0, |(_, time)| time)
    }

    fn convert(&self, tsc: u64, span: &Span) -> u64 {
        let mut scaled = tsc.wrapping_sub(span.offset);
        if let Some(near) = self.near {
            scaled = widen(scaled & TSC_MASK, (near as f64 * span.scale) as u64);
        }
        // Only the difference goes through floating point, so a scale of 1 loses no tick.
        let excess = scaled as f64 * (1.0 / span.scale - 1.0);
        let tsc = scaled.saturating_add_signed(excess.round() as i64);
        // What the guest did before the host's clock began is part of the initial state.
        let time = self.trace.time_of(tsc);
        if time.cast_signed() < 0 { 0 } else { time }
    }
}

/// The best known of the guest's vCPUs' clocks. Linux only ties its time to TSCs that agree.
fn learnt(trace: &Trace, pid: i32) -> Result<&[GuestClock], OpenProblem> {
    let vcpus = trace.guests().vcpus().iter();
    let own = vcpus.filter(|vcpu| vcpu.thread.is_some_and(|thread| thread.pid == pid));
    let known = own.map(|vcpu| &vcpu.clocks[..]).filter(|clocks| !clocks.is_empty());
    match known.min_by_key(|clocks| (clocks[0].source, clocks[0].offset_error)) {
        Some(clocks) if clocks[0].source != ClockSource::AlreadyCorrected => Ok(clocks),
        Some(_) => Err(OpenProblem::GuestTime(
            "a corrected copy no longer shows the TSC offset; read the original, or give \
             FILE,PID,OFFSET",
        )),
        None => Err(OpenProblem::GuestTime(
            "the guest's TSC offset cannot be learnt; give it with --tsc-offset or as \
             FILE,PID,OFFSET",
        )),
    }
}
