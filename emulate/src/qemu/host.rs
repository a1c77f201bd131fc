//! Files and processes of this machine.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::{process, ptr};

use nix::sys::memfd::{MFdFlags, memfd_create};

/// A file in memory that holds `bytes`.
pub fn memory_file(name: &str, bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC)?);
    file.write_all(bytes).map(|()| file)
}

/// A name by which QEMU can open our file, without inheriting a descriptor.
pub fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd())
}

/// The file that QEMU opens when the program names `path`.
pub fn under_sysroot(sysroot: Option<&Path>, path: &Path) -> PathBuf {
    let inside = sysroot.zip(path.strip_prefix("/").ok()).map(|(root, path)| root.join(path));
    inside.filter(|path| path.exists()).unwrap_or_else(|| path.to_owned())
}

/// Whether all threads of a process have exited, reaped or not.
pub fn has_ended(pid: u32) -> bool {
    const STATE_TO_THREADS: usize = 16;
    let stat = match fs::read(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat,
        Err(error) => return matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)),
    };
    let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    let mut fields = after_name.trim_ascii().split(|&byte| byte == b' ');
    matches!(fields.next(), Some(b"Z" | b"X"))
        && matches!(fields.nth(STATE_TO_THREADS), Some(b"0" | b"1"))
}

/// Sets how large a core file the process may write, as far as its hard limit allows.
#[expect(unsafe_code, reason = "nix has no prlimit")]
pub fn limit_core(pid: u32, bytes: u64) {
    let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each pointer is null or points to a limit that outlives the call.
    unsafe {
        if libc::prlimit64(pid as i32, libc::RLIMIT_CORE, ptr::null(), &raw mut limit) == 0 {
            limit.rlim_cur = bytes.min(limit.rlim_max);
            libc::prlimit64(pid as i32, libc::RLIMIT_CORE, &raw const limit, ptr::null_mut());
        }
    }
}
