//! The kernel's perf events as a [`Source`].
//!
//! Each CPU, or with `--per-thread` each thread, is a [`Station`]: its events and the rings they
//! share. A round reads every AUX head, then every data ring, then the trace up to those heads.
//! The kernel writes records before it moves a head, so trace never precedes what describes it.

mod age;
mod describe;
mod flight;
mod hotplug;
mod layout;
mod ledger;
pub(crate) mod open;
mod progress;
mod rings;
mod round;
mod station;
mod switch;

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use auxtrace_perf_data::{AttrFlags, TimeConv};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub(crate) use self::hotplug::CpuWatch;
use self::layout::Layouts;
use self::station::Station;
use crate::doctor::Fault;
use crate::plan::{AuxMode, Plan, Scope};
use crate::source::{Description, Sink, Source, State};
use crate::tracking::{self, Maps, Synthesizer};

/// How often to look for CPUs that came or went, and for tracing that died unannounced.
pub(crate) const UPKEEP_INTERVAL: Duration = Duration::from_millis(100);

/// The open events of a recording.
pub(crate) struct KernelSource {
    /// With the sizes that could be mapped.
    plan: Plan,
    stations: Vec<Station>,
    layouts: Layouts,
    /// The traced threads; empty for the whole system.
    tids: Vec<i32>,
    proc_map_timeout: Duration,
    clock: TimeConv,
    /// The encoded mappings of the kernel and its modules.
    kernel_maps: Vec<u8>,
    notes: Vec<String>,
    started: Instant,
    last_upkeep: Instant,
    is_running: bool,
    /// The latest time in any record.
    latest: u64,
    /// The `reference` of the last piece of trace.
    reference: u64,
}

impl KernelSource {
    /// Opens and maps the events of `plan`. `command` is the process that is held before `exec`:
    /// release it after [`Source::start`]. This raises the limit on open files, so fork it first.
    pub(crate) fn open(
        plan: &Plan,
        command: Option<i32>,
        proc_map_timeout: Duration,
    ) -> Result<Self, Fault> {
        let mut notes = Vec::new();
        let list = || open::threads(&plan.scope, command);
        let inherits = plan.events.iter().any(|it| it.attr.flags.contains(AttrFlags::INHERIT));
        let (tids, (got, stations)) =
            open::for_all_threads(inherits, list, |tids| open::largest(plan, tids), &mut notes)?;
        notes.extend(open::shrinking_note(plan, &got));
        let plan = got;
        let kernel_maps = describe::kernel_maps(&plan, &mut notes);
        let rings = stations.iter().find_map(|station| station.rings.as_ref());
        Ok(Self {
            clock: rings.map(|rings| rings.forward.time_conv()).unwrap_or_default(),
            layouts: Layouts::of(&plan, &stations),
            plan,
            stations,
            tids,
            proc_map_timeout,
            kernel_maps,
            notes,
            started: Instant::now(),
            last_upkeep: Instant::now(),
            is_running: false,
            latest: 0,
            reference: 0,
        })
    }

    /// Lines for the user, such as that the rings are smaller than was asked.
    pub(crate) fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Enables the events that do or do not report mappings, unless `exec` will. Trace comes last.
    fn enable(&self, tracks_mappings: bool) -> io::Result<()> {
        let events = self.stations.iter().flat_map(|station| station.wanted(&self.plan));
        for event in events {
            let flags = self.plan.events[event.index].attr.flags;
            if flags.contains(AttrFlags::MMAP) == tracks_mappings
                && !flags.contains(AttrFlags::ENABLE_ON_EXEC)
            {
                event.fd.enable()?;
            }
        }
        Ok(())
    }

    fn describe_tasks(&self, sink: &mut dyn Sink) {
        let mut emit = |record: &[u8]| sink.record([record, &[]]);
        let out = &mut Synthesizer::new(&self.plan.events[0].attr, &mut emit);
        let has = |flag| self.plan.events.iter().any(|event| event.attr.flags.contains(flag));
        let maps = Maps { timeout: self.proc_map_timeout, with_data: has(AttrFlags::MMAP_DATA) };
        match self.plan.scope {
            Scope::Command => self.tids.iter().for_each(|&pid| tracking::name(pid, out)),
            Scope::Tasks { .. } => tracking::tasks(Some(&self.tids), maps, out),
            Scope::System => tracking::tasks(None, maps, out),
        }
    }

    /// Whether anything happened within `timeout`.
    fn poll(&mut self, wake: BorrowedFd<'_>, timeout: Duration) -> io::Result<bool> {
        let mut fds: Vec<_> = self.stations.iter().filter_map(Station::poll_fd).collect();
        fds.push(PollFd::new(wake, PollFlags::POLLIN));
        let milliseconds = timeout.as_micros().div_ceil(1000) as u16;
        match poll(&mut fds, PollTimeout::from(milliseconds)) {
            Ok(0) => return Ok(false),
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        if fds.iter().any(station::has_hung_up) {
            self.stations.iter_mut().try_for_each(Station::note_exits)?;
        }
        Ok(true)
    }
}

impl Source for KernelSource {
    fn description(&self) -> Description {
        self.describe()
    }

    fn start(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        // What is mapped while /proc is being read must show in one place or the other.
        self.enable(true)?;
        self.describe_tasks(sink);
        self.enable(false)?;
        (self.started, self.is_running) = (Instant::now(), true);
        Ok(())
    }

    fn wait(&mut self, wake: BorrowedFd<'_>, timeout: Duration) -> io::Result<State> {
        let deadline = Instant::now() + timeout.min(UPKEEP_INTERVAL);
        let probes = self.plan.aux.as_ref().is_some_and(|aux| aux.mode == AuxMode::Snapshot);
        let step = if probes { age::PROBE_INTERVAL } else { UPKEEP_INTERVAL };
        loop {
            self.stations.iter_mut().for_each(Station::probe);
            let left = deadline.saturating_duration_since(Instant::now());
            if self.poll(wake, left.min(step))? || left <= step {
                break;
            }
        }
        let is_alive = self.tids.is_empty() || self.stations.iter().any(Station::is_alive);
        Ok(if is_alive { State::Running } else { State::Finished })
    }

    fn drain(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        self.round(sink)?;
        if self.is_running && self.last_upkeep.elapsed() >= UPKEEP_INTERVAL {
            self.last_upkeep = Instant::now();
            self.stations.iter_mut().try_for_each(Station::nudge)?;
        }
        Ok(())
    }

    fn catch_up(&mut self, sink: &mut dyn Sink) -> io::Result<Option<u64>> {
        self.move_heads().map(|time| self.round(sink).map(|()| time)).transpose()
    }

    fn snapshot(&mut self, sink: &mut dyn Sink) -> io::Result<Option<Duration>> {
        self.freeze(true)?;
        let held = self.round(sink).map(|()| self.save_overwritten(sink));
        self.freeze(false)?;
        held
    }

    fn set_cpu(&mut self, cpu: u32, online: bool, sink: &mut dyn Sink) -> io::Result<()> {
        self.follow(cpu, online, sink)
    }

    fn switch(&mut self, on: bool, sink: &mut dyn Sink) -> io::Result<()> {
        self.switch_all(on, sink)
    }

    fn stop(&mut self) -> io::Result<()> {
        self.is_running = false;
        // Trace stops first, so that its records go on for as long as it does.
        self.stations.iter().try_for_each(|station| station.set_tracing(false))?;
        let mut events = self.stations.iter().flat_map(|station| &station.events);
        events.try_for_each(|event| event.fd.disable())?;
        self.stations.iter_mut().for_each(Station::retire);
        Ok(())
    }
}
