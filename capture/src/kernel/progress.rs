//! Finds a time up to which the trace is complete.
//!
//! An AUX head moves only when tracing stops. Disabling the event would leave its threads running
//! untraced. But on being given an address filter, even the one that it has, the kernel stops and
//! restarts each running copy of the event within one interrupt, so no user code is missed. A copy
//! that is not running stopped when its thread left the CPU.

use super::KernelSource;
use crate::sys::timestamp_counter;

/// The kernel dates a record a moment before it shows in its ring. In nanoseconds.
const MARGIN: u64 = 1_000_000;

impl KernelSource {
    /// Returns a time before which the rings now hold everything.
    pub(super) fn move_heads(&self) -> Option<u64> {
        let filter = self.plan.restarting_filter().filter(|_| self.clock.cap_user_time_zero)?;
        let now = self.clock.tsc_to_ns(timestamp_counter()?);
        // A processor without address filters refuses even an empty one, and nothing is restarted.
        let events = self.stations.iter().flat_map(|station| &station.events);
        events.filter(|it| it.is_trace).try_for_each(|it| it.fd.set_filter(filter)).ok()?;
        Some(now.saturating_sub(MARGIN))
    }
}
