//! Opens a plan's stations, with the largest rings that the kernel allows.

use std::io;

use auxtrace_perf_data::AttrFlags;
use nix::errno::Errno;

use super::hotplug::boot;
use super::station::{Refusal, Station};
use crate::doctor::{Fault, Step};
use crate::machine::{Machine, page_size};
use crate::options::ByteSize;
use crate::plan::{Plan, Scope};
use crate::sys::raise_file_limit;
use crate::tracking;

/// Rings are not halved below this many pages.
const LEAST_PAGES: usize = 4;

/// How many times to open events for a process that keeps starting threads.
const MOST_TRIES: u32 = 5;

/// The threads to open events for, in order; none for the whole system.
pub fn threads(scope: &Scope, command: Option<i32>) -> Result<Vec<i32>, Fault> {
    let (pids, tids) = match scope {
        Scope::System => return Ok(Vec::new()),
        Scope::Command => (&[][..], command.as_slice()),
        Scope::Tasks { pids, tids } => (&pids[..], &tids[..]),
    };
    let mut all: Vec<_> = pids.iter().flat_map(|&pid| tracking::threads_of(pid)).collect();
    all.extend(tids);
    all.sort_unstable();
    all.dedup();
    if all.is_empty() { Err(nothing_to_trace()) } else { Ok(all) }
}

/// Calls `open` with the threads of `list`. A thread that is born meanwhile `inherits` only the
/// events that its parent had by then, and nothing tells which, so all are closed and opened again.
pub fn for_all_threads<T>(
    inherits: bool,
    mut list: impl FnMut() -> Result<Vec<i32>, Fault>,
    mut open: impl FnMut(&[i32]) -> Result<T, Fault>,
    notes: &mut Vec<String>,
) -> Result<(Vec<i32>, T), Fault> {
    let mut tries = 1;
    loop {
        let tids = list()?;
        let opened = open(&tids)?;
        let is_new = |tid: &i32| tids.binary_search(tid).is_err();
        if !inherits || !list().is_ok_and(|now| now.iter().any(is_new)) {
            return Ok((tids, opened));
        }
        if tries == MOST_TRIES {
            notes.push(
                "threads kept starting while events were opened, so some may not be traced; \
                 record with -a, or start the program under auxtrace"
                    .into(),
            );
            return Ok((tids, opened));
        }
        tries += 1;
    }
}

/// Gives the stations, and `wanted` with the sizes that they have.
pub fn largest(wanted: &Plan, tids: &[i32]) -> Result<(Plan, Vec<Station>), Fault> {
    raise_file_limit();
    let mut plan = wanted.clone();
    loop {
        if let Some(aux) = &plan.aux {
            plan.events[0].attr.aux_watermark = aux.watermark(aux.size);
        }
        // The watermark is fixed when an event is opened, so each try starts afresh.
        match stations(&plan, tids) {
            Ok(stations) if stations.iter().all(|station| station.rings.is_none()) => {
                return Err(nothing_to_trace());
            }
            Ok(stations) => return Ok((plan, stations)),
            Err(refusal) if lacks_memory(&refusal) && halve(&mut plan) => {}
            Err(refusal) => return Err(refusal.explain(&plan)),
        }
    }
}

fn stations(plan: &Plan, tids: &[i32]) -> Result<Vec<Station>, Refusal> {
    if plan.per_thread {
        let mut stations = Vec::new();
        for &tid in tids {
            let mut station = Station::new(stations.len(), -1, tid, plan);
            station.open(plan, &[tid])?;
            station.attach(plan)?;
            stations.extend(station.rings.is_some().then_some(station));
        }
        return Ok(stations);
    }
    let machine = Machine::host();
    let online = machine.online_cpus();
    let present = machine.present_cpus();
    let is_wanted = |&cpu: &u32| plan.events.iter().any(|event| event.runs_on(cpu));
    let open = |(index, cpu): (usize, u32)| {
        let mut station =
            Station::new(index, cpu as i32, tids.first().copied().unwrap_or(-1), plan);
        station.first_boot = boot(cpu, &online);
        match (station.first_boot, tids) {
            (Some(_), _) => station.open(plan, tids).and_then(|()| station.attach(plan))?,
            (None, []) => station.reserve_ids(plan),
            // Children inherit only events that exist when they are forked. Rings can wait.
            (None, _) => station.open(plan, tids).unwrap_or_else(|_| station.events.clear()),
        }
        Ok(station)
    };
    present.as_slice().iter().copied().filter(is_wanted).enumerate().map(open).collect()
}

fn lacks_memory(refusal: &Refusal) -> bool {
    matches!(refusal.step, Step::MapData | Step::MapAux)
        && (is(&refusal.error, Errno::EPERM) || is(&refusal.error, Errno::ENOMEM))
}

pub fn is(error: &io::Error, errno: Errno) -> bool {
    error.raw_os_error() == Some(errno as i32)
}

/// Halves the larger kind of ring that can still hold its samples, if there is one.
fn halve(plan: &mut Plan) -> bool {
    let least = LEAST_PAGES * page_size() as usize;
    let attrs = || plan.events.iter().map(|event| &event.attr);
    let aux_sample = attrs().map(|attr| attr.aux_sample_size).max().unwrap_or(0) as usize;
    let stack = attrs().map(|attr| attr.sample_stack_user).max().unwrap_or(0) as usize;
    let data_can_shrink = plan.data_size / 2 >= least.max(2 * (stack + aux_sample));
    if let Some(aux) = &mut plan.aux
        && aux.size / 2 >= least.max(aux_sample)
        && (aux.size > plan.data_size || !data_can_shrink)
    {
        aux.size /= 2;
        return true;
    }
    if data_can_shrink {
        plan.data_size /= 2;
        for event in &mut plan.events {
            if event.attr.flags.contains(AttrFlags::WATERMARK) {
                event.attr.wakeup = event.attr.wakeup.div_ceil(2);
            }
        }
    }
    data_can_shrink
}

pub fn shrinking_note(wanted: &Plan, got: &Plan) -> Option<String> {
    let aux_size = |plan: &Plan| plan.aux.as_ref().map_or(0, |aux| aux.size);
    let sizes =
        [("data", wanted.data_size, got.data_size), ("AUX", aux_size(wanted), aux_size(got))];
    let describe = |(kind, wanted, got): (&str, usize, usize)| {
        let (wanted, got) = (ByteSize(wanted as u64), ByteSize(got as u64));
        (got != wanted).then(|| format!("{kind} rings are {got}, not {wanted}"))
    };
    let changes: Vec<_> = sizes.into_iter().filter_map(describe).collect();
    let remedy = "no more memory could be locked; raise `ulimit -l` or kernel.perf_event_mlock_kb";
    (!changes.is_empty()).then(|| format!("{}: {remedy}", changes.join(", and ")))
}

fn nothing_to_trace() -> Fault {
    Fault::new(
        "nothing is left to trace: the threads have exited, or the CPUs are off line",
        "name a running process or thread, or a CPU that is on line",
    )
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// The threads that end up open, and the number of notes, if each of the first `births`
    /// openings sees a thread start.
    fn race(inherits: bool, births: usize) -> (Vec<i32>, usize) {
        let (threads, mut notes) = (RefCell::new(vec![0]), Vec::new());
        let open = |tids: &[i32]| {
            threads.borrow_mut().extend((tids.len() <= births).then_some(tids.len() as i32));
            Ok(tids.to_vec())
        };
        let list = || Ok(threads.borrow().clone());
        (for_all_threads(inherits, list, open, &mut notes).unwrap().1, notes.len())
    }

    #[test]
    fn a_thread_born_during_the_opening_is_traced_or_admitted_to() {
        assert_eq!(race(true, 2), (vec![0, 1, 2], 0));
        assert_eq!(race(true, usize::MAX).1, 1);
        assert_eq!(race(false, 2), (vec![0], 0));
    }
}
