//! Which part of a trace to report.

use std::ops::RangeInclusive;

use crate::flow::Thread;

/// Limits on CPUs, threads, machines and time. The default selects everything.
///
/// ```
/// use auxtrace_decode::{Selection, TimeRanges};
///
/// let ranges: TimeRanges = "1.5,2".parse()?;
/// let selection = Selection::default().cpus([0..=3]).times(ranges.resolve(None)?);
/// assert!(selection.has_cpu(Some(2)) && selection.has_time(1_750_000_000));
/// # Ok::<(), auxtrace_decode::TimeRangeError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Selection {
    cpus: Vec<RangeInclusive<u32>>,
    pids: Vec<i32>,
    tids: Vec<i32>,
    hides_host: bool,
    /// The VMCS of each vCPU that is kept; `None` keeps all.
    vcpus: Option<Vec<Option<u64>>>,
    /// Sorted, and neither overlapping nor touching.
    times: Vec<RangeInclusive<u64>>,
}

impl Selection {
    /// Keeps only these CPUs; all if there are none.
    #[must_use]
    pub fn cpus(self, cpus: impl IntoIterator<Item = RangeInclusive<u32>>) -> Self {
        Self { cpus: cpus.into_iter().collect(), ..self }
    }

    /// Keeps only these processes; all if there are none.
    #[must_use]
    pub fn pids(self, pids: impl IntoIterator<Item = i32>) -> Self {
        Self { pids: pids.into_iter().collect(), ..self }
    }

    /// Keeps only these threads; all if there are none.
    #[must_use]
    pub fn tids(self, tids: impl IntoIterator<Item = i32>) -> Self {
        Self { tids: tids.into_iter().collect(), ..self }
    }

    /// Leaves out what runs outside a guest.
    #[must_use]
    pub fn without_host(self) -> Self {
        Self { hides_host: true, ..self }
    }

    /// Of the guests, keeps only the vCPUs with these values of
    /// [`Vcpu::vmcs`](crate::vm::Vcpu::vmcs). An empty list keeps none.
    #[must_use]
    pub fn vcpus(self, vmcs: impl IntoIterator<Item = Option<u64>>) -> Self {
        Self { vcpus: Some(vmcs.into_iter().collect()), ..self }
    }

    /// Keeps only these times; all if there are none. As in perf, time 0 stands for an unknown
    /// time and is always kept.
    #[must_use]
    pub fn times(self, times: impl IntoIterator<Item = RangeInclusive<u64>>) -> Self {
        let mut ranges: Vec<_> = times.into_iter().collect();
        if !ranges.is_empty() {
            ranges.push(0..=0);
        }
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|next, kept| {
            let touches = *next.start() <= kept.end().saturating_add(1);
            if touches {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            touches
        });
        Self { times: ranges, ..self }
    }

    /// Whether some times are left out.
    pub fn limits_time(&self) -> bool {
        self.next_edge(0) != u64::MAX
    }

    /// Whether `cpu` is selected. An unknown CPU is only when all are.
    pub fn has_cpu(&self, cpu: Option<u32>) -> bool {
        self.cpus.is_empty()
            || cpu.is_some_and(|cpu| self.cpus.iter().any(|range| range.contains(&cpu)))
    }

    /// Whether `thread` is selected. An unknown thread is only when all are.
    pub fn has_thread(&self, thread: Option<Thread>) -> bool {
        let admits =
            |ids: &[i32], id: Option<i32>| ids.is_empty() || id.is_some_and(|id| ids.contains(&id));
        admits(&self.pids, thread.map(|thread| thread.pid))
            && admits(&self.tids, thread.map(|thread| thread.tid))
    }

    /// Whether the host is selected, or with `in_guest` the vCPU that has `vmcs`.
    #[doc(hidden)]
    pub fn has_machine(&self, in_guest: bool, vmcs: Option<u64>) -> bool {
        if in_guest {
            self.vcpus.as_ref().is_none_or(|vcpus| vcpus.contains(&vmcs))
        } else {
            !self.hides_host
        }
    }

    /// Whether `time` is selected.
    pub fn has_time(&self, time: u64) -> bool {
        self.overlaps(time..=time)
    }

    /// Whether any time in `interval` is selected.
    pub fn overlaps(&self, interval: RangeInclusive<u64>) -> bool {
        self.times.is_empty()
            || self
                .range_from(*interval.start())
                .is_some_and(|range| range.start() <= interval.end())
    }

    /// The first time after `time` at which [`has_time`](Self::has_time) answers otherwise, or
    /// `u64::MAX` if it never does.
    pub(crate) fn next_edge(&self, time: u64) -> u64 {
        match self.range_from(time) {
            Some(range) if range.contains(&time) => range.end().saturating_add(1),
            Some(range) => *range.start(),
            None => u64::MAX,
        }
    }

    /// The first range that does not end before `time`.
    fn range_from(&self, time: u64) -> Option<&RangeInclusive<u64>> {
        self.times.get(self.times.partition_point(|range| *range.end() < time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_are_where_the_answer_changes() {
        let selection = Selection::default().times([30..=40, 10..=15, 16..=20, 12..=13]);
        for time in 0..50 {
            let kept = |time| matches!(time, 0 | 10..=20 | 30..=40);
            let edge = (time..60).find(|&later| kept(later) != kept(time));
            assert_eq!(selection.has_time(time), kept(time), "{time}");
            assert_eq!(selection.next_edge(time), edge.unwrap_or(u64::MAX), "{time}");
            assert_eq!(selection.overlaps(time..=time + 5), (time..=time + 5).any(kept), "{time}");
        }
    }

    #[test]
    fn unknown_cpus_and_threads_pass_only_without_limits() {
        let all = Selection::default();
        assert!(all.has_cpu(None) && all.has_thread(None) && !all.limits_time());
        let some = all.cpus([1..=2]).pids([7]).tids([8]);
        assert!(!some.has_cpu(None) && !some.has_cpu(Some(3)) && !some.has_thread(None));
        assert!(some.has_thread(Some(Thread { pid: 7, tid: 8 })));
        assert!(!some.has_thread(Some(Thread { pid: 7, tid: 7 })));
    }
}
