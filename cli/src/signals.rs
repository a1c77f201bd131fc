//! Ends a reading command tidily when it is interrupted, or when a file shrinks under its mapping.
//!
//! A handler may do next to nothing, so it only wakes a thread, which does the rest.

#![expect(unsafe_code, reason = "no safe interface gives the address of a fault")]

use std::io::{self, PipeReader, Read};
use std::os::fd::IntoRawFd;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr, thread};

use libc::{SIGBUS, SIGHUP, SIGINT, SIGTERM, c_int, c_void, siginfo_t};

use crate::{exit, progress};

static WAKE: AtomicI32 = AtomicI32::new(-1);
/// The first signal that came, or 0.
static CAUGHT: AtomicI32 = AtomicI32::new(0);
static FAULT_ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// Without a pipe or a thread to be had, signals keep their default effects.
pub fn watch() {
    let Ok((woken, wake)) = io::pipe() else { return };
    if thread::Builder::new().name("signals".into()).spawn(|| end_when(woken)).is_ok() {
        WAKE.store(wake.into_raw_fd(), SeqCst);
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGBUS] {
            catch(signal);
        }
    }
}

/// Does not return once a signal has come. Ctrl-C also ends whatever feeds a pipe, and what was made
/// of the part that arrived must not pass for a result.
pub fn stop_if_caught() {
    while CAUGHT.load(SeqCst) != 0 {
        thread::park();
    }
}

fn catch(signal: c_int) {
    // SAFETY: zeros are a valid `sigaction`, both pointers are valid or null, and the handler has
    // the type that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action);
        // As under nohup.
        if action.sa_sigaction == libc::SIG_IGN && signal != SIGBUS {
            return;
        }
        action.sa_sigaction = handle as *const () as libc::sighandler_t;
        // A second Ctrl-C ends the process at once, but many threads may fault.
        let once = if signal == SIGBUS { 0 } else { libc::SA_RESETHAND };
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | once;
        libc::sigaction(signal, &raw const action, ptr::null_mut());
    }
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    if CAUGHT.compare_exchange(0, signal, SeqCst, SeqCst).is_ok() {
        // SAFETY: the kernel passes a valid `siginfo_t`, whose address is only compared. `write` is
        // async-signal-safe, and leaves `errno` alone, since the pipe is open and empty.
        unsafe {
            FAULT_ADDRESS.store((*info).si_addr().addr(), SeqCst);
            libc::write(WAKE.load(SeqCst), b"!".as_ptr().cast(), 1);
        }
    }
    if signal == SIGBUS {
        // Returning would repeat the fault.
        loop {
            // SAFETY: `pause` is async-signal-safe.
            unsafe { libc::pause() };
        }
    }
}

fn end_when(mut woken: PipeReader) {
    if woken.read_exact(&mut [0]).is_err() {
        return;
    }
    let signal = CAUGHT.load(SeqCst);
    auxtrace_storage::abandon_drafts();
    progress::stop();
    if signal == SIGBUS
        && let Some(file) = auxtrace_storage::file_at(FAULT_ADDRESS.load(SeqCst))
    {
        exit::complain(exit::shrank(file.display()));
        // SAFETY: it has no conditions. `exit` would run destructors under the other threads.
        unsafe { libc::_exit(1) };
    }
    // SAFETY: the default action needs no handler, and ends the process.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
