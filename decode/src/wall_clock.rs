//! Converts between a trace's clock and the time of day.

use auxtrace_perf_data::ClockReading;
use chrono::{DateTime, Local};

use crate::{TimeBase, Trace};

/// A trace's readings of the clocks. Between two, the clocks are taken to drift evenly.
#[derive(Clone, Debug)]
pub struct WallClock {
    /// At least one, in the order of the trace's clock.
    readings: Vec<ClockReading>,
}

impl WallClock {
    /// Gathers the readings in a pass over the records. `None` if there are none.
    pub fn of(trace: &Trace) -> Option<Self> {
        let mut readings = Vec::new();
        for recording in trace.recordings() {
            readings.extend(recording.data.features().clock_data());
            readings.extend(recording.data.records().filter_map(|it| ClockReading::of(&it)));
        }
        let has_ticks = !trace.streams().is_empty() && trace.time_base() != TimeBase::Nanoseconds;
        Self::new(readings).filter(|_| !has_ticks)
    }

    pub(crate) fn new(mut readings: Vec<ClockReading>) -> Option<Self> {
        readings.sort_by_key(|reading| reading.trace);
        (!readings.is_empty()).then_some(Self { readings })
    }

    /// `CLOCK_REALTIME` at a time of the trace, in nanoseconds.
    pub fn realtime(&self, time: u64) -> u64 {
        let next = self.readings.partition_point(|reading| reading.trace <= time);
        self.convert(time, next, |reading| (reading.trace, reading.realtime))
    }

    /// The time of the trace at which `CLOCK_REALTIME` first said `realtime`.
    pub fn trace_time(&self, realtime: u64) -> u64 {
        let next = self.readings.iter().take_while(|reading| reading.realtime <= realtime).count();
        self.convert(realtime, next, |reading| (reading.realtime, reading.trace))
    }

    /// A time of the trace in the local zone, such as `2026-03-01 14:05:09.000250123`.
    #[doc(hidden)]
    pub fn local_text(&self, time: u64) -> String {
        Self::realtime_text(self.realtime(time))
    }

    /// The same for a reading of `CLOCK_REALTIME`.
    #[doc(hidden)]
    pub fn realtime_text(realtime: u64) -> String {
        in_local_zone(realtime).format("%Y-%m-%d %H:%M:%S%.9f").to_string()
    }

    /// The first and last times at which the clocks were read.
    pub(crate) fn ends(&self) -> [u64; 2] {
        [0, self.readings.len() - 1].map(|index| self.readings[index].trace)
    }

    pub(crate) fn local(&self, time: u64) -> DateTime<Local> {
        in_local_zone(self.realtime(time))
    }

    /// `next` is the first reading after `time`. `pair` gives a reading's two clocks: from and to.
    fn convert(&self, time: u64, next: usize, pair: fn(&ClockReading) -> (u64, u64)) -> u64 {
        let point = |index: usize| {
            let (from, to) = pair(&self.readings[index.min(self.readings.len() - 1)]);
            (i128::from(from), i128::from(to) - i128::from(from))
        };
        let ((start, offset), (end, last_offset)) = (point(next.saturating_sub(1)), point(next));
        let time = i128::from(time);
        let drift = (last_offset - offset).saturating_mul(time - start).checked_div(end - start);
        (time + offset).saturating_add(drift.unwrap_or(0)).clamp(0, u64::MAX.into()) as u64
    }
}

fn in_local_zone(realtime: u64) -> DateTime<Local> {
    DateTime::from_timestamp_nanos(realtime.try_into().unwrap_or(i64::MAX)).with_timezone(&Local)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drift_is_spread_between_readings_and_not_beyond_them() {
        let readings = [(2000, 7100), (1000, 6000)].map(|it| ClockReading::new(it.0, 0, it.1));
        let clock = WallClock::new(readings.into()).unwrap();
        for (time, realtime) in [(500, 5500), (1000, 6000), (1500, 6550), (3000, 8100)] {
            assert_eq!((clock.realtime(time), clock.trace_time(realtime)), (realtime, time));
        }
        assert_eq!((clock.trace_time(0), clock.realtime(u64::MAX)), (0, u64::MAX));
    }
}
