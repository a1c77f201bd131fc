//! The kernel's records about threads, code and losses.

use crate::wire::{Cursor, fixed_struct, flags, until_nul};
use crate::{Misc, RecordType};

/// The room that records have for a build ID.
pub(crate) const BUILD_ID_SIZE: usize = 20;

fixed_struct! {
    /// A thread. Either number is -1 where it is unknown.
    pub struct Task {
        /// The process.
        pub pid: i32,
        /// The thread.
        pub tid: i32,
    }
}

fixed_struct! {
    /// The start or end of a thread.
    pub struct TaskChange {
        /// The process.
        pub pid: i32,
        /// Its parent; the same as `pid` when a thread is added to a process.
        pub ppid: i32,
        /// The thread.
        pub tid: i32,
        /// The parent thread.
        pub ptid: i32,
        /// When, on perf's clock.
        pub time: u64,
    }
}

fixed_struct! {
    /// Records that did not fit in a ring.
    pub struct Lost {
        /// The ID of the event that noticed.
        pub id: u64,
        /// How many.
        pub count: u64,
    }
}

flags! {
    /// The state of a piece of an AUX ring.
    AuxFlags(u64), "PERF_AUX_FLAG_":
    TRUNCATED = 0, OVERWRITE = 1, PARTIAL = 2, COLLISION = 3, CORESIGHT_FORMAT_RAW = 8,
}

impl AuxFlags {
    /// Not the kernel's. With `TRUNCATED`: auxtrace's recorder dropped the trace from here on, and
    /// counts it in a [`Shed`](crate::Shed). With `PARTIAL`: it restarted truncated tracing here.
    pub const SHED: Self = Self(1 << 63);
    /// Not the kernel's: auxtrace's recorder switched tracing off here, as it was asked to.
    pub const SWITCHED_OFF: Self = Self(1 << 62);
    /// auxtrace's own: `--history` overwrote the start, and the record covers only the rest.
    pub const START_CUT: Self = Self(1 << 61);

    /// Whether tracing stopped after the piece for lack of room. Arm's TRBE calls it a collision
    /// when it stands still until its interrupt is served.
    pub fn has_stopped(self) -> bool {
        self.contains(Self::TRUNCATED) || self.contains(Self::COLLISION)
    }
}

fixed_struct! {
    /// A piece of an AUX ring that the kernel filled.
    pub struct Aux {
        /// Its position, counted without wrapping.
        pub offset: u64,
        /// Its length.
        pub size: u64,
        /// Its state.
        pub flags: AuxFlags,
    }
}

/// A new mapping. [`Misc::cpu_mode`] says whose it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mmap<'a> {
    /// The process; -1 for the kernel.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub len: u64,
    /// The offset of `start` in the file, in bytes.
    pub pgoff: u64,
    /// Whether it is not executable.
    pub is_data: bool,
    /// What MMAP2 adds to MMAP.
    pub details: Option<MmapDetails<'a>>,
    /// The file, or a name such as `[vdso]`.
    pub path: &'a [u8],
}

/// What MMAP2 adds to MMAP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MmapDetails<'a> {
    /// Which file it was.
    pub file: FileId<'a>,
    /// `mmap`'s `PROT_` bits.
    pub prot: u32,
    /// `mmap`'s `MAP_` bits.
    pub flags: u32,
}

/// What identifies a mapped file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileId<'a> {
    /// Its place on disk.
    Inode(Inode),
    /// Its build ID, of at most 20 bytes.
    BuildId(&'a [u8]),
}

fixed_struct! {
    /// A file's place on disk.
    pub struct Inode {
        /// The device's major number.
        pub major: u32,
        /// The device's minor number.
        pub minor: u32,
        /// The inode's number.
        pub number: u64,
        /// Tells apart files that reuse the number.
        pub generation: u64,
    }
}

impl<'a> Mmap<'a> {
    pub(super) fn read(body: &mut Cursor<'a>, kind: RecordType, misc: Misc) -> Option<Self> {
        Some(Self {
            pid: body.get()?,
            tid: body.get()?,
            start: body.get()?,
            len: body.get()?,
            pgoff: body.get()?,
            is_data: misc.contains(Misc::MMAP_DATA),
            details: if kind == RecordType::MMAP2 {
                Some(MmapDetails::read(body, misc)?)
            } else {
                None
            },
            path: until_nul(body.0),
        })
    }
}

impl<'a> MmapDetails<'a> {
    fn read(body: &mut Cursor<'a>, misc: Misc) -> Option<Self> {
        let file = if misc.contains(Misc::MMAP_BUILD_ID) {
            let [len, ..]: [u8; 4] = body.get()?;
            FileId::BuildId(body.take(BUILD_ID_SIZE as u64)?.get(..len.into())?)
        } else {
            FileId::Inode(body.get()?)
        };
        Some(Self { file, prot: body.get()?, flags: body.get()? })
    }
}

/// A thread's new name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Comm<'a> {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// Whether `exec` changed it, and so replaced the address space.
    pub is_exec: bool,
    /// The name.
    pub name: &'a [u8],
}

impl<'a> Comm<'a> {
    pub(super) fn read(body: &mut Cursor<'a>, misc: Misc) -> Option<Self> {
        Some(Self {
            pid: body.get()?,
            tid: body.get()?,
            is_exec: misc.contains(Misc::COMM_EXEC),
            name: until_nul(body.0),
        })
    }
}

/// The thread in the record's [`SampleId`](crate::SampleId) got or left a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Switch {
    /// Whether it left.
    pub is_out: bool,
    /// Whether it left while it could still run.
    pub is_preempted: bool,
    /// In `SWITCH_CPU_WIDE`: the next thread if it left, else the previous one.
    pub other: Option<Task>,
}

impl Switch {
    pub(super) fn new(misc: Misc, other: Option<Task>) -> Self {
        Self {
            is_out: misc.contains(Misc::SWITCH_OUT),
            is_preempted: misc.contains(Misc::SWITCH_OUT_PREEMPT),
            other,
        }
    }
}

/// Kernel code that belongs to no file, such as a BPF program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ksymbol<'a> {
    /// The first address.
    pub addr: u64,
    /// The length in bytes.
    pub len: u32,
    /// 1 for BPF, 2 for out-of-line code.
    pub kind: u16,
    /// Bit 0 is set when the code is removed.
    pub flags: u16,
    /// The symbol.
    pub name: &'a [u8],
}

impl<'a> Ksymbol<'a> {
    /// Whether the code was removed, rather than made.
    pub fn is_removal(&self) -> bool {
        self.flags & 1 != 0
    }

    pub(super) fn read(body: &mut Cursor<'a>) -> Option<Self> {
        Some(Self {
            addr: body.get()?,
            len: body.get()?,
            kind: body.get()?,
            flags: body.get()?,
            name: until_nul(body.0),
        })
    }
}

/// A change to kernel code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TextPoke<'a> {
    /// Where.
    pub addr: u64,
    /// The bytes before.
    pub old: &'a [u8],
    /// The bytes after.
    pub new: &'a [u8],
}

impl<'a> TextPoke<'a> {
    pub(super) fn read(body: &mut Cursor<'a>) -> Option<Self> {
        let (addr, old_len, new_len): (u64, u16, u16) = (body.get()?, body.get()?, body.get()?);
        Some(Self { addr, old: body.take(old_len.into())?, new: body.take(new_len.into())? })
    }
}
