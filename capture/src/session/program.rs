//! The traced program. It waits on a socket while its events are opened, and not under SIGSTOP,
//! so that no fate of the recorder can leave it stopped.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread::{self, JoinHandle};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{AccessFlags, Pid, access};

use super::process;

/// Where `execvp` looks when `PATH` is not set.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// A process that has not run its program yet. If this is dropped, it never will.
pub struct Held {
    pub pid: i32,
    gate: UnixStream,
    /// `Command::spawn` returns only after `exec`, so it gets a thread.
    spawner: Option<JoinHandle<io::Result<Child>>>,
}

impl Held {
    /// Starts a process for `words`, if there are any. `mask` is the signals that it blocks.
    pub fn new(
        words: &[OsString],
        keep_off_stdout: bool,
        mask: SigSet,
    ) -> io::Result<Option<Self>> {
        let Some((name, arguments)) = words.split_first() else { return Ok(None) };
        let mut command = Command::new(name);
        command.args(arguments);
        if keep_off_stdout {
            command.stdout(io::stderr());
        }
        process::keep_exit_statuses()?;
        let (gate, far_end) = UnixStream::pair()?;
        process::hold_before_exec(&mut command, far_end, gate.as_raw_fd(), mask);
        let spawner = thread::Builder::new().spawn(move || command.spawn())?;
        let mut held = Self { pid: 0, gate, spawner: Some(spawner) };
        let mut pid = [0; 4];
        if let Err(error) = held.gate.read_exact(&mut pid) {
            return Err(held.spawned().err().unwrap_or(error));
        }
        held.pid = i32::from_ne_bytes(pid);
        Ok(Some(held))
    }

    pub fn release(mut self) -> io::Result<Child> {
        // This fails only if the process is dead, which its status will tell.
        let _ = self.gate.write_all(&[1]);
        self.spawned()
    }

    fn spawned(&mut self) -> io::Result<Child> {
        let _ = self.gate.shutdown(Shutdown::Write);
        let result = self.spawner.take().and_then(|spawner| spawner.join().ok());
        result.unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Ok(mut child) = self.spawned() {
            let _ = child.wait();
        }
    }
}

/// The file that `exec` would run, or why it would fail.
pub fn find_program(program: &OsStr) -> io::Result<PathBuf> {
    let runnable = |path: &Path| {
        access(path, AccessFlags::X_OK)?;
        if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { Ok(()) }
    };
    if program.as_encoded_bytes().contains(&b'/') {
        return runnable(program.as_ref()).map(|()| program.into());
    }
    let folders = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    let mut paths = env::split_paths(&folders).map(|folder| folder.join(program));
    let missing =
        || io::Error::new(io::ErrorKind::NotFound, "no folder of PATH has such a program");
    paths.find(|path| runnable(path).is_ok()).ok_or_else(missing)
}

/// Asks a program that has not been waited for to end, waking it if it was stopped.
pub fn terminate(child: &Child) {
    for signal in [Signal::SIGTERM, Signal::SIGCONT] {
        let _ = kill(Pid::from_raw(child.id() as i32), signal);
    }
}
