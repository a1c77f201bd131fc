//! auxtrace's own record, for the moment that caused a snapshot. See `docs/formats.md`.

use crate::EventUpdateKind;
use crate::wire::Cursor;

const VERSION: u64 = 1;
/// Stands for a length of time that is not known, or does not apply.
const NONE: u64 = u64::MAX;

/// A thread reached a function, or ended a slow call of it, and a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TriggerMark<'a> {
    /// On perf's clock.
    pub time: u64,
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// Its CPU.
    pub cpu: u32,
    /// The nanoseconds of the slow call, which ended at `time`.
    pub duration: Option<u64>,
    /// How many nanoseconds before `time` the snapshot begins, where the recorder could tell.
    pub reach: Option<u64>,
    /// The function, as the user named it.
    pub name: &'a [u8],
}

impl<'a> TriggerMark<'a> {
    pub(crate) const UPDATE_KIND: EventUpdateKind =
        EventUpdateKind(u64::from_le_bytes(*b"auxttrig"));

    /// A thread reached the function `name`. It has no duration or reach yet.
    pub fn new(name: &'a [u8], time: u64, pid: i32, tid: i32, cpu: u32) -> Self {
        Self { time, pid, tid, cpu, duration: None, reach: None, name }
    }

    /// Later versions only add fields at the end.
    pub(super) fn read(data: &'a [u8]) -> Option<Self> {
        let mut fields = Cursor(data);
        fields.get::<u64>().filter(|&version| version >= VERSION)?;
        let time = fields.get()?;
        let duration = Some(fields.get()?).filter(|&it| it != NONE);
        let reach = Some(fields.get()?).filter(|&it| it != NONE);
        let (pid, tid, cpu) = (fields.get()?, fields.get()?, fields.get()?);
        let len: u32 = fields.get()?;
        Some(Self { time, pid, tid, cpu, duration, reach, name: fields.take(len.into())? })
    }

    pub(crate) fn times(self) -> [u64; 4] {
        [VERSION, self.time, self.duration.unwrap_or(NONE), self.reach.unwrap_or(NONE)]
    }

    pub(crate) fn numbers(self) -> [u32; 4] {
        [self.pid as u32, self.tid as u32, self.cpu, self.name.len() as u32]
    }
}
