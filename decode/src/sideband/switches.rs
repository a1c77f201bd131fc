//! Which thread ran on each CPU.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::flow::Thread;

/// For each CPU, the times at which another thread takes over.
#[derive(Debug, Default)]
pub(super) struct Switches {
    cpus: FxHashMap<u32, Timeline>,
    /// By thread id, when it had no CPU. The last may reach to `u64::MAX`.
    absences: FxHashMap<i32, Vec<Range<u64>>>,
}

#[derive(Debug, Default)]
struct Timeline {
    turns: Vec<(u64, Thread)>,
    /// When the last thread left, if nobody has been named since.
    vacant_since: Option<u64>,
}

impl Timeline {
    fn hand_over(&mut self, time: u64, thread: Thread) {
        // A traced thread runs only while it is switched in, so whatever the trace's coarse clock
        // puts into a vacancy was run by the next one.
        let time = self.vacant_since.take().unwrap_or(time);
        if self.turns.last().is_none_or(|&(_, running)| running != thread) {
            self.turns.push((time, thread));
        }
    }
}

impl Switches {
    /// Like every change, this must come in time order.
    pub fn enter(&mut self, cpu: u32, time: u64, thread: Thread) {
        if thread.tid >= 0 {
            self.cpus.entry(cpu).or_default().hand_over(time, thread);
        }
        if let Some(last) = self.absences.get_mut(&thread.tid).and_then(|all| all.last_mut()) {
            last.end = last.end.min(time);
        }
    }

    pub fn leave(&mut self, cpu: u32, time: u64, thread: Thread) {
        let timeline = self.cpus.entry(cpu).or_default();
        // Its arrival may be unrecorded. A thread that has exited has no id left to give.
        if thread.tid >= 0 {
            timeline.hand_over(time, thread);
        }
        timeline.vacant_since = Some(time);
        let absences = self.absences.entry(thread.tid).or_default();
        absences.pop_if(|last| last.end == u64::MAX);
        absences.push(time..u64::MAX);
    }

    pub fn absences(&self, tid: i32, time: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let all = self.absences.get(&tid).map_or(&[][..], Vec::as_slice);
        let later = all[all.partition_point(|it| it.end <= time.start)..].iter();
        later
            .take_while(move |it| it.start < time.end)
            .map(move |it| it.start.max(time.start)..it.end.min(time.end))
    }

    pub fn threads(&self) -> impl Iterator<Item = i32> {
        self.absences.keys().copied()
    }

    /// The CPU, if all switches were on one.
    pub fn sole_cpu(&self) -> Option<u32> {
        self.cpus.keys().next().copied().filter(|_| self.cpus.len() == 1)
    }

    pub fn thread_on(&self, cpu: u32, time: u64) -> (Option<Thread>, u64) {
        let turns = self.cpus.get(&cpu).map_or(&[][..], |timeline| &timeline.turns);
        let (thread, until) = super::in_force(turns, time);
        (thread.copied(), until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: Thread = Thread { pid: 1, tid: 1 };
    const B: Thread = Thread { pid: 1, tid: 2 };

    #[test]
    fn a_vacancy_belongs_to_the_next_thread() {
        let mut switches = Switches::default();
        switches.enter(0, 10, A);
        switches.leave(0, 20, A);
        switches.enter(0, 30, A);
        switches.leave(0, 40, A);
        switches.enter(0, 50, B);
        switches.leave(0, 60, B);
        for time in [0, 10, 25, 39] {
            assert_eq!(switches.thread_on(0, time), (Some(A), 40));
        }
        for time in [40, 50, u64::MAX] {
            assert_eq!(switches.thread_on(0, time), (Some(B), u64::MAX));
        }
        assert_eq!(switches.thread_on(1, 15), (None, u64::MAX));
    }

    #[test]
    fn a_thread_that_leaves_was_running() {
        let mut switches = Switches::default();
        switches.leave(0, 20, A);
        switches.leave(0, 40, B);
        assert_eq!(switches.thread_on(0, 5), (Some(A), 20));
        assert_eq!(switches.thread_on(0, 30), (Some(B), u64::MAX));
    }
}
