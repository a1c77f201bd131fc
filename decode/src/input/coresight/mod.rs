//! CoreSight trace in a `perf.data`: from AUX rings to one stream for each CPU or thread.
//!
//! A ring holds what a sink collected, which may be the trace of any CPU that shares the sink. It is
//! cut into [`fragments`], those are split by trace ID, and [`units`] says whose each ID is.

pub(super) mod deformat;
mod fragments;
mod streams;
mod units;

use std::num::NonZeroUsize;

use auxtrace_perf_data::{AttrFlags, CoreSightInfo, PerfData, TimeConv};
use rayon::ThreadPoolBuilder;

pub(super) use self::units::Announcement;
use self::units::Units;
use super::ring::{Ring, RingKind};
use super::{Input, OpenProblem, WarningKind};
use crate::stitch;
use crate::trace::tells_time;

/// Lets `work` split frames on this many threads, or else on one for each core.
pub(super) fn splitting_on<T: Send>(
    threads: Option<NonZeroUsize>,
    work: impl FnOnce() -> T + Send,
) -> T {
    match threads.map(|it| ThreadPoolBuilder::new().num_threads(it.get()).build()) {
        Some(Ok(pool)) => pool.install(work),
        _ => work(),
    }
}

/// What a recording's records say about its trace.
pub(super) struct Recorded<'a> {
    pub header: &'a PerfData,
    pub info: CoreSightInfo,
    pub time_conv: Option<TimeConv>,
    pub announcements: Vec<Announcement>,
    pub rings: Vec<Ring>,
    /// What the kernel wrote to other rings, of which the file has nothing.
    pub unread_bytes: u64,
}

impl Recorded<'_> {
    /// Sets the input's streams, event and clock. Says whether the trace's time is the records'.
    pub fn apply(mut self, input: &mut Input) -> Result<bool, OpenProblem> {
        let units = Units::new(&self.info, &self.announcements);
        for ring in &mut self.rings {
            ring.files.retain(|reads| !reads.is_empty());
            if ring.kind == RingKind::Continuous {
                ring.join_reads(Vec::new());
            } else {
                stitch::join_sink(&mut ring.stream, &ring.files.concat());
            }
        }
        let missing = streams::gather(&self.rings, &units, input)?;
        // A recorder's own count includes these.
        let lost = &mut input.facts.losses.aux_bytes;
        *lost = missing.saturating_add(self.unread_bytes).max(*lost);
        input.facts.sinks = self.rings.into_iter().map(|ring| ring.stream).collect();

        let event = self.header.events().iter().find(|it| it.attr.pmu_type == self.info.pmu_type);
        input.facts.event = event.cloned();
        if !input.streams.iter().any(|it| it.unit.is_some_and(|unit| unit.has_timestamps())) {
            return Ok(false);
        }
        input.clock =
            (self.time_conv).filter(|clock| tells_time(clock) && units.use_kernel_clock());
        if input.clock.is_none() {
            input.warn(WarningKind::ForeignTimestamps);
        }
        let other_clock = event.is_some_and(|it| it.attr.flags.contains(AttrFlags::USE_CLOCKID));
        Ok(input.clock.is_some() && !other_clock)
    }
}
