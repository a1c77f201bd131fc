//! An open perf event.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use auxtrace_perf_data::Attr;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP};
use perf_event_open_sys::{ioctls, perf_event_open};

/// One event, on one CPU or thread or both.
#[derive(Debug)]
pub struct EventFd(OwnedFd);

impl EventFd {
    /// Either of `tid` and `cpu` may be -1, for any.
    pub fn open(attr: &Attr, tid: i32, cpu: i32, leader: Option<&Self>) -> io::Result<Self> {
        Self::open_with(attr, tid, cpu, leader, 0)
    }

    /// Opens an event for the threads of the control group whose folder is `cgroup`.
    pub fn open_in_cgroup(
        attr: &Attr,
        cgroup: &File,
        cpu: i32,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        Self::open_with(attr, cgroup.as_raw_fd(), cpu, leader, PERF_FLAG_PID_CGROUP)
    }

    fn open_with(
        attr: &Attr,
        tid: i32,
        cpu: i32,
        leader: Option<&Self>,
        flags: u32,
    ) -> io::Result<Self> {
        let mut attr = attr_words(attr);
        let leader = leader.map_or(-1, Self::raw);
        let flags = (flags | PERF_FLAG_FD_CLOEXEC).into();
        // SAFETY: `attr` is aligned, and as long as its size field says.
        let fd = unsafe { perf_event_open(attr.as_mut_ptr().cast(), tid, cpu, leader, flags) };
        let fd = Errno::result(fd)?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Starts the event and the copies that children inherited.
    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the argument is a number.
        check(unsafe { ioctls::ENABLE(self.raw(), 0) })
    }

    /// Stops the event and its copies. On return, its AUX head is up to date.
    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: the argument is a number.
        check(unsafe { ioctls::DISABLE(self.raw(), 0) })
    }

    /// Makes the kernel count records as lost rather than write them to the event's ring.
    pub fn pause_output(&self, paused: bool) -> io::Result<()> {
        // SAFETY: the argument is a number.
        check(unsafe { ioctls::PAUSE_OUTPUT(self.raw(), paused.into()) })
    }

    /// Sends the event's records and trace to the rings of `owner`.
    pub fn set_output(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the argument is a number.
        check(unsafe { ioctls::SET_OUTPUT(self.raw(), owner.raw()) })
    }

    /// Sets an address filter.
    pub fn set_filter(&self, filter: impl Into<Vec<u8>>) -> io::Result<()> {
        let filter = CString::new(filter)?;
        // SAFETY: the kernel only reads the string, which ends with a NUL.
        check(unsafe { ioctls::SET_FILTER(self.raw(), filter.as_ptr().cast_mut()) })
    }

    /// The number that the event's records carry.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the kernel writes eight bytes to `id`.
        check(unsafe { ioctls::ID(self.raw(), &raw mut id) })?;
        Ok(id)
    }

    /// How many of its records did not fit in the ring, if `read_format` is `PERF_FORMAT_LOST`.
    pub fn lost(&self) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        let len = nix::unistd::read(self, words.as_flattened_mut()).ok()?;
        (len == size_of_val(&words)).then(|| u64::from_le_bytes(words[1]))
    }

    fn raw(&self) -> i32 {
        self.0.as_raw_fd()
    }
}

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Allows as many open files as may be. If this fails, opening events says whether it mattered.
pub fn raise_file_limit() {
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        setrlimit(Resource::RLIMIT_NOFILE, most, most).ok();
    }
}

fn check(result: i32) -> io::Result<()> {
    Ok(Errno::result(result).map(drop)?)
}

/// A little-endian `perf_event_attr`. Old kernels accept a long one if what they lack is zero.
fn attr_words(attr: &Attr) -> [u64; 16] {
    let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    [
        pair(attr.pmu_type, size_of::<[u64; 16]>() as u32),
        attr.config,
        attr.sample_period,
        attr.sample_type.0,
        attr.read_format.0,
        attr.flags.0,
        pair(attr.wakeup, attr.bp_type),
        attr.config1,
        attr.config2,
        attr.branch_sample_type.0,
        attr.sample_regs_user,
        pair(attr.sample_stack_user, attr.clockid as u32),
        attr.sample_regs_intr,
        pair(attr.aux_watermark, attr.sample_max_stack.into()),
        pair(attr.aux_sample_size, attr.aux_action),
        attr.sig_data,
    ]
}
