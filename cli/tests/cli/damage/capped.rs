//! Running a command under caps, and judging how it ended.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::support::{Run, Scratch, auxtrace};

const TICK: Duration = Duration::from_millis(100);
/// In blocks of 512 bytes.
const LARGEST_FILE: u64 = 1 << 19;

#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    /// An abort, a bad access, or a cap on CPU time, memory or a file's size.
    Signal(i32, String),
    Hang,
    Panic(String),
    Status(i32, String),
    NoMessage,
    /// This file of the input was changed, or left behind.
    Changed(String),
}

#[derive(Clone, Copy)]
pub struct Caps {
    pub cpu_seconds: u64,
    pub megabytes: u64,
    /// Of waiting. They are counted, so that time for which the suite is suspended is not.
    pub ticks: u64,
}

impl Default for Caps {
    fn default() -> Self {
        Self { cpu_seconds: 10, megabytes: 1024, ticks: 3000 }
    }
}

impl Caps {
    /// Runs `binary`, or else the one that Cargo built, and discards its standard output.
    pub fn run(
        self,
        binary: Option<&Path>,
        scratch: &Scratch,
        arguments: &str,
        stdin: &[u8],
    ) -> Result<Run, Fault> {
        let mut command = binary.map_or_else(auxtrace, Command::new);
        self.run_command(command.args(arguments.split_whitespace()), scratch, stdin)
    }

    fn run_command(self, command: &Command, scratch: &Scratch, stdin: &[u8]) -> Result<Run, Fault> {
        let (seconds, kilobytes) = (self.cpu_seconds, self.megabytes << 10);
        let script = format!(
            "ulimit -c 0 && ulimit -t {seconds} && ulimit -d {kilobytes} && \
             ulimit -f {LARGEST_FILE} && exec \"$@\""
        );
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script, "sh"]).arg(command.get_program()).args(command.get_args());
        // So it sees none of the user's caches and servers.
        let kept = |name: &str| name == "PATH" || name == "TMPDIR" || name.starts_with("QEMU_");
        shell.env_clear().envs(std::env::vars_os().filter(|it| kept(&it.0.to_string_lossy())));
        shell.env("HOME", scratch.path("home")).current_dir(scratch.path(""));
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = shell.spawn().unwrap();

        let (mut input, mut messages) = (child.stdin.take().unwrap(), child.stderr.take().unwrap());
        let ((sender, receiver), stdin) = (mpsc::channel(), stdin.to_vec());
        thread::spawn(move || {
            // It need not read all.
            let _ = input.write_all(&stdin);
            drop(input);
            let mut bytes = Vec::new();
            messages.read_to_end(&mut bytes).unwrap();
            sender.send(String::from_utf8_lossy(&bytes).into_owned())
        });
        let err = (0..self.ticks).find_map(|_| receiver.recv_timeout(TICK).ok());
        if err.is_none() {
            child.kill().unwrap();
        }
        let (status, err) = (child.wait().unwrap(), err.ok_or(Fault::Hang)?);
        let last_words = || err.lines().last().unwrap_or_default().to_owned();
        // A thread's panic need not decide the status.
        if let Some((_, place)) = err.split_once(" panicked at ") {
            return Err(Fault::Panic(place.lines().take(2).collect::<Vec<_>>().join(" ")));
        }
        match status.code() {
            None => Err(Fault::Signal(status.signal().unwrap(), last_words())),
            Some(1) if !err.contains("auxtrace: error: ") => Err(Fault::NoMessage),
            Some(0 | 1 | 3) => Ok(Run { status: status.code(), out: String::new(), err }),
            Some(other) => Err(Fault::Status(other, last_words())),
        }
    }
}

#[test]
fn each_way_of_ending_badly_is_a_fault() {
    let ends = |caps: Caps, script: &str| {
        let run = caps.run_command(Command::new("sh").args(["-c", script]), &Scratch::new(), b"");
        run.map(|run| run.status)
    };
    let caps = Caps::default();
    assert_eq!(ends(caps, "echo 'auxtrace: error: no' >&2; exit 1"), Ok(Some(1)));
    assert_eq!(ends(caps, "exit 1"), Err(Fault::NoMessage));
    assert_eq!(ends(caps, "exit 2"), Err(Fault::Status(2, String::new())));
    assert_eq!(ends(caps, "kill -ABRT $$"), Err(Fault::Signal(libc::SIGABRT, String::new())));
    assert_eq!(ends(caps, "echo 'it panicked at x' >&2"), Err(Fault::Panic("x".into())));
    assert_eq!(ends(Caps { ticks: 1, ..caps }, "exec sleep 1000"), Err(Fault::Hang));
    let spinning = ends(Caps { cpu_seconds: 1, ..caps }, "while :; do :; done");
    assert!(matches!(spinning, Err(Fault::Signal(..))), "{spinning:?}");
    if cfg!(target_os = "linux") {
        let growing = "x=x; while [ ${#x} -lt 8000000 ]; do x=$x$x; done";
        assert_eq!(ends(caps, growing), Ok(Some(0)));
        assert!(ends(Caps { megabytes: 4, ..caps }, growing).is_err());
    }
}
