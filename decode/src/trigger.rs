//! The moments at which `record` took a snapshot of its own accord.

use auxtrace_perf_data::TriggerMark;

use crate::{Decoder, Thread};

/// A thread reached a function, or ended a slow call of it. Times are nanoseconds on perf's clock.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Trigger {
    /// The function, as it was named to `record`. It is not escaped.
    pub name: String,
    /// When it was reached, or when the slow call ended.
    pub time: u64,
    /// Who ran it.
    pub thread: Thread,
    /// Where.
    pub cpu: u32,
    /// How long the call lasted; `None` unless that is what made the trigger fire.
    pub duration: Option<u64>,
    /// How long before `time` the snapshot begins on every CPU, if the recorder could tell.
    pub reach: Option<u64>,
}

impl Trigger {
    /// Whether the snapshot begins before the call did, if that is known.
    pub fn reaches_back(&self) -> Option<bool> {
        self.reach.map(|reach| reach > self.duration.unwrap_or(0))
    }
}

impl Decoder<'_> {
    /// The trace's triggers whose thread, CPU and time are selected.
    pub fn triggers(&self) -> Vec<Trigger> {
        let is_selected = |it: &&Trigger| {
            self.selection.has_cpu(Some(it.cpu))
                && self.selection.has_thread(Some(it.thread))
                && self.selection.has_time(it.time)
        };
        self.trace.triggers().iter().filter(is_selected).cloned().collect()
    }
}

impl From<TriggerMark<'_>> for Trigger {
    fn from(mark: TriggerMark<'_>) -> Self {
        let TriggerMark { time, pid, tid, cpu, duration, reach, name, .. } = mark;
        let name = String::from_utf8_lossy(name).into_owned();
        Self { name, time, thread: Thread { pid, tid }, cpu, duration, reach }
    }
}
