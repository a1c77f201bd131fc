//! Reads perf's clock beside the system's.
//!
//! No system call gives perf's clock, and only some machines let it be worked out from a counter.
//! So this thread makes the kernel write a record, by mapping a page, and takes that record's time.

use std::io;
use std::time::{Duration, SystemTime};

use auxtrace_perf_data::{Attr, AttrFlags, ClockReading, SampleType};
use memmap2::MmapMut;
use nix::time::ClockId;

use crate::machine::page_size;
use crate::plan::{DUMMY, SOFTWARE};
use crate::sys::{EventFd, Mapping};

/// The quickest try counts, since the thread may be preempted in any.
const TRIES: usize = 4;

/// Works only on the thread that opened it.
pub struct ClockProbe {
    ring: Mapping,
    _event: EventFd,
}

impl ClockProbe {
    pub fn open() -> io::Result<Self> {
        let flags = AttrFlags::MMAP_DATA | AttrFlags::SAMPLE_ID_ALL;
        let flags = flags | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        let (pmu_type, config, sample_type) = (SOFTWARE, DUMMY, SampleType::TIME);
        let attr = Attr { pmu_type, config, sample_type, flags, ..Attr::default() };
        let event = EventFd::open(&attr, 0, -1, None)?;
        Ok(Self { ring: Mapping::data(&event, page_size() as usize, false)?, _event: event })
    }

    pub fn read(&self) -> Option<ClockReading> {
        let tries = (0..TRIES).filter_map(|_| self.try_once());
        tries.min_by_key(|&(length, _)| length).map(|(_, reading)| reading)
    }

    /// A reading, and how long it took.
    fn try_once(&self) -> Option<(u64, ClockReading)> {
        let (head, before) = (self.ring.head(), reading_at(0));
        let _page = MmapMut::map_anon(1).ok()?;
        let length = monotonic() - before.monotonic;
        let end = Some(self.ring.head()).filter(|&end| end != head)?;
        // The time is a record's last word.
        let time = u64::from_le_bytes(self.ring.span(end - 8, 8).concat().try_into().ok()?);
        let half = length / 2;
        Some((length, ClockReading::new(time, before.monotonic + half, before.realtime + half)))
    }
}

/// The system's clocks now, for a trace whose own says `trace`.
pub fn reading_at(trace: u64) -> ClockReading {
    let realtime = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    ClockReading::new(trace, monotonic(), realtime.as_nanos() as u64)
}

fn monotonic() -> u64 {
    ClockId::CLOCK_MONOTONIC.now().map_or(0, |now| Duration::from(now).as_nanos() as u64)
}
