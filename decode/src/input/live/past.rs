//! The sideband of the parts so far, less what no later flow can ask about.

use auxtrace_images::{Images, KernelChange};
use auxtrace_perf_data::{PerfData, Record, RecordType};
use rustc_hash::{FxHashMap, FxHashSet};

use super::tails::Tails;
use crate::input::kernel;
use crate::sideband::{Change, History};

/// How long a thread may run on in the kernel after the record of its exit. In nanoseconds.
const AFTERLIFE: u64 = 1_000_000_000;
/// Who has a CPU, and since when, follows from its last leaving and entering.
const SWITCHES_IN_FORCE: u8 = 2;

#[derive(Default)]
pub(super) struct Past {
    pub history: History,
    /// All that the kernel did to its code.
    patches: Vec<(u64, KernelChange)>,
    /// When each thread exited, by its id.
    exits: FxHashMap<i32, u64>,
}

impl Past {
    /// Takes a part's history, which has taken over the processes and kept files of this one.
    pub fn add(&mut self, mut part: History) {
        let history = &mut self.history;
        history.changes.append(&mut part.changes);
        history.changes.sort_by_key(|&(time, _)| time);
        history.kernel.append(&mut part.kernel);
        (history.processes, history.kept_images) = (part.processes, part.kept_images);
        history.timed = true;
    }

    pub fn note_kernel_changes(&mut self, part: &History) {
        self.patches.extend_from_slice(&part.kernel_changes);
    }

    /// A version of the kernel's code holds the changes before it, so all are made anew.
    pub fn patch_kernel(&mut self, part: &mut History, images: &mut Images) {
        if part.kernel_changes.is_empty() {
            return;
        }
        self.patches.append(&mut part.kernel_changes);
        self.history.changes.retain(|(_, change)| !matches!(change, Change::MapKernel(_)));
        self.history.kernel_changes.clone_from(&self.patches);
        kernel::apply_changes(&mut self.history, images);
    }

    pub fn note_exits(&mut self, data: &PerfData) {
        let kinds = [RecordType::EXIT, RecordType::FORK, RecordType::COMM];
        for record in data.records().filter(|record| kinds.contains(&record.kind())) {
            match record.parse() {
                Ok(Record::Exit(task)) => self.exits.insert(task.tid, task.time),
                // An id is used again, by a new thread or by one that takes its leader's in `exec`.
                Ok(Record::Fork(task)) => self.exits.remove(&task.tid),
                Ok(Record::Comm(comm)) => self.exits.remove(&comm.tid),
                _ => None,
            };
        }
    }

    /// Keeps what is needed by `tails`, and by the flow from `time` on.
    pub fn forget(&mut self, time: u64, tails: &Tails) {
        let exited = self.exits.iter().filter(|(_, at)| at.saturating_add(AFTERLIFE) < time);
        let mut gone: FxHashSet<_> = exited.map(|(&tid, _)| tid).collect();
        for thread in tails.threads() {
            gone.remove(&thread.tid);
        }
        let mut spare = FxHashMap::default();
        retain_backwards(&mut self.history.changes, |at, change| {
            let (Change::Enter { cpu, thread } | Change::Leave { cpu, thread }) = *change else {
                return true;
            };
            let spare = spare.entry(cpu).or_insert(SWITCHES_IN_FORCE);
            if at >= time || tails.covers(cpu, at) {
                *spare = SWITCHES_IN_FORCE;
            } else if *spare == 0 {
                return false;
            } else {
                *spare -= 1;
            }
            gone.remove(&thread.tid);
            true
        });
        if !gone.is_empty() {
            self.forget_threads(gone);
        }
    }

    /// What a living thread has inherited from those that are `gone` stays.
    fn forget_threads(&mut self, mut gone: FxHashSet<i32>) {
        let History { changes, processes, .. } = &mut self.history;
        let mut ended: FxHashSet<_> =
            gone.iter().filter_map(|it| processes.get(it)).copied().collect();
        for (_, pid) in processes.iter().filter(|(tid, _)| !gone.contains(tid)) {
            ended.remove(pid);
        }
        retain_backwards(changes, |_, change| match change {
            Change::Map { pid, .. } | Change::Exec { pid } => !ended.contains(pid),
            Change::Rename { tid, .. } => !gone.contains(tid),
            Change::Fork { parent, child, .. } => {
                let has_heir = parent.pid != child.pid && !ended.contains(&child.pid);
                let is_needed = has_heir || !gone.contains(&child.tid);
                if is_needed {
                    gone.remove(&parent.tid);
                    ended.remove(&parent.pid);
                }
                is_needed
            }
            _ => true,
        });
        processes.retain(|tid, _| !gone.contains(tid));
        self.exits.retain(|tid, _| !gone.contains(tid));
    }
}

fn retain_backwards(changes: &mut Vec<(u64, Change)>, mut keep: impl FnMut(u64, &Change) -> bool) {
    changes.reverse();
    changes.retain(|(time, change)| keep(*time, change));
    changes.reverse();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::Thread;
    use crate::sideband::Sideband;

    fn process(pid: i32) -> Thread {
        Thread { pid, tid: pid }
    }

    #[test]
    fn a_long_run_of_short_processes_leaves_only_the_living_and_their_ancestors() {
        let mut past = Past::default();
        let fork = |parent, child| Change::Fork {
            parent: process(parent),
            child: process(child),
            inherits_code: true,
        };
        let rename = |tid, name: &[u8]| Change::Rename { tid, name: name.into() };
        past.history.changes.extend([(1, rename(1, b"daemon")), (2, fork(1, 2))]);
        past.history.processes.extend([(1, 1), (2, 2)]);
        past.exits.insert(1, 3);
        for pid in 3..1000 {
            let (time, thread) = (u64::from(pid as u32) * AFTERLIFE, process(pid));
            let (enter, leave) =
                (Change::Enter { cpu: 0, thread }, Change::Leave { cpu: 0, thread });
            let life = [fork(2, pid), enter, Change::Exec { pid }, rename(pid, b"job"), leave];
            past.history.changes.extend(life.map(|change| (time, change)));
            past.history.processes.insert(pid, pid);
            past.exits.insert(pid, time);
            past.forget(time + 1, &Tails::default());
            assert!(past.history.changes.len() < 12 && past.history.processes.len() < 5);
        }
        let sideband = Sideband::new(past.history, Vec::new());
        assert_eq!(sideband.comm(process(2), u64::MAX), Some(&b"daemon"[..]));
        assert_eq!(sideband.thread_on(0, u64::MAX).0, Some(process(999)));
    }
}
