//! Snapshots that take themselves, when a function is reached or a call of it was slow.
//!
//! ```text
//! name ─► places in a file ─► uprobes or breakpoints ─► rings ─► watcher ─► reader
//! ```
//!
//! The probes have rings of their own, which never reach the recording. They only write samples,
//! and never stop or signal a thread, so no fate of the recorder can harm the program.

mod calls;
mod exits;
mod files;
mod probes;
mod symbols;
mod uprobes;
mod watcher;

use std::time::{Duration, Instant};

use auxtrace_perf_data::TriggerMark;

pub use self::watcher::Watcher;
use crate::doctor::Fault;
use crate::options::{Options, Trigger};
use crate::plan::Plan;
use crate::session::saves_snapshots;

/// A trigger has fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    /// Its place among the options.
    trigger: usize,
    /// On perf's clock, and on ours.
    time: u64,
    instant: Instant,
    pid: i32,
    tid: i32,
    cpu: u32,
    duration: Option<u64>,
}

impl Hit {
    /// How long ago it was.
    pub(crate) fn age(&self) -> Duration {
        self.instant.elapsed()
    }

    pub(crate) fn describe(&self, triggers: &[Trigger]) -> String {
        let (name, tid) = (&triggers[self.trigger].function, self.tid);
        match self.duration.map(Duration::from_nanos) {
            Some(duration) => format!("a call of `{name}` took {duration:.3?} in thread {tid}"),
            None => format!("thread {tid} reached `{name}`"),
        }
    }

    /// The mark for a snapshot that holds `span`, and was taken when the hit had this `age`. With
    /// it comes a warning, unless the snapshot is known to hold what it was taken for.
    pub(crate) fn mark<'a>(
        &self,
        triggers: &'a [Trigger],
        age: Duration,
        span: Option<Duration>,
    ) -> (TriggerMark<'a>, Option<String>) {
        let Self { time, pid, tid, cpu, duration, .. } = *self;
        let name = &triggers[self.trigger].function;
        let reach = span.map(|span| span.saturating_sub(age).as_nanos() as u64);
        let needed = age + Duration::from_nanos(duration.unwrap_or(0));
        let moment = format!("the call of `{name}` began, {needed:.3?} earlier");
        let warning = match span {
            Some(span) if span > needed => None,
            Some(span) => Some(format!(
                "the snapshot holds {span:.3?}, so it does not reach back to when {moment}; raise \
                 the rings with -m, or --history if that is given"
            )),
            None => Some(format!("cannot tell whether the snapshot reaches back to when {moment}")),
        };
        let mut mark = TriggerMark::new(name.as_bytes(), time, pid, tid, cpu);
        (mark.duration, mark.reach) = (duration, reach);
        (mark, warning)
    }
}

/// Opens the probes of the options' triggers, if there are any. `command` is the held process.
pub fn arm(
    options: &Options,
    plan: &Plan,
    command: Option<i32>,
    notes: &mut Vec<String>,
) -> Result<Option<Watcher>, Fault> {
    if options.triggers.is_empty() {
        return Ok(None);
    }
    if !saves_snapshots(options) {
        return Err(Fault::new(
            "a trigger needs snapshots to take",
            "add -S, --overwrite or --history",
        ));
    }
    let files = files::Files::of(&plan.scope, &options.target.command);
    let mut sites = Vec::new();
    for (index, trigger) in options.triggers.iter().enumerate() {
        let function = symbols::find(&trigger.function, &files)?;
        let mut places = vec![(function.start, probes::Role::Entry)];
        if trigger.slower_than.is_some() {
            places.extend(exits::of(&function, &files, notes)?);
        }
        sites.extend(places.into_iter().map(|(offset, role)| probes::Site {
            trigger: index,
            role,
            wakes: role != probes::Role::Entry || trigger.slower_than.is_none(),
            path: function.image.name().into(),
            offset,
            address: files.address(function.image.name(), offset),
        }));
    }
    let probes = probes::Probes::open(sites, options, plan, command, notes)?;
    Ok(Some(Watcher::new(probes, options)))
}
