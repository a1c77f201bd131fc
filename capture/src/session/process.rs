//! The unsafe steps of starting a program.

#![expect(unsafe_code, reason = "signal dispositions, and code between fork and exec")]

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{self, SigHandler, SigSet, Signal};

/// The signals whose action the recorder changes, each with whether its process began by ignoring it.
static INHERITED: [(Signal, AtomicBool); 2] =
    [(Signal::SIGPIPE, AtomicBool::new(false)), (Signal::SIGCHLD, AtomicBool::new(false))];

/// By `main`, Rust's runtime has set SIGPIPE to be ignored, and has kept no note of what it was.
#[used]
// SAFETY: the section holds pointers to C functions, and this one needs nothing of Rust's runtime.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = note_inherited;

extern "C" fn note_inherited() {
    for (signal, was_ignored) in &INHERITED {
        was_ignored.store(is_ignored(*signal), Ordering::Relaxed);
    }
}

pub fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal as i32, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// A copy, numbered `least` or more, of a descriptor that the user named.
pub fn duplicate(fd: RawFd, least: RawFd) -> io::Result<File> {
    // SAFETY: the call takes only numbers.
    let copy = nix::errno::Errno::result(unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, least) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(copy) })
}

/// While SIGCHLD is ignored, which a process can inherit, the kernel discards exit statuses.
pub fn keep_exit_statuses() -> io::Result<()> {
    if is_ignored(Signal::SIGCHLD) {
        // SAFETY: the default action runs no code of ours.
        unsafe { signal::signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
    }
    Ok(())
}

/// Makes the command's process send its ID through `gate`, and wait there for one byte before it
/// runs the program. If `other_end` is closed first, as when we are killed, it exits instead.
pub fn hold_before_exec(command: &mut Command, gate: UnixStream, other_end: RawFd, mask: SigSet) {
    let hold = move || {
        // SAFETY: this is the new process's copy of the descriptor, which nothing there uses.
        unsafe { libc::close(other_end) };
        for (signal, _) in INHERITED.iter().filter(|it| it.1.load(Ordering::Relaxed)) {
            // SAFETY: ignoring runs no code of ours.
            unsafe { signal::signal(*signal, SigHandler::SigIgn) }?;
        }
        mask.thread_set_mask()?;
        let announced = (&gate).write_all(&std::process::id().to_ne_bytes());
        if announced.and_then(|()| (&gate).read_exact(&mut [0])).is_err() {
            // SAFETY: `_exit` runs no handlers, so it may follow `fork`.
            unsafe { libc::_exit(libc::EXIT_FAILURE) };
        }
        Ok(())
    };
    // SAFETY: `hold` makes only system calls; it neither allocates nor takes a lock.
    unsafe { command.pre_exec(hold) };
}
