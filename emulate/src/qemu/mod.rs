//! QEMU's user-mode emulator: how to run it, and why it may refuse.

mod blocks;
mod code;
mod core_file;
mod error;
mod flow;
mod host;
mod log;
mod plugin;
mod program;
mod trial;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use auxtrace_capture::internals::find_program;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

pub use self::error::Error;
use self::flow::Flow;
use self::host::limit_core;
use self::log::Log;
use self::plugin::Plugin;
use self::program::Program;
use crate::step::{Architecture, Steps};

/// QEMU wakes nobody, which would cost it a descriptor and a system call. Its buffers last longer
/// than this.
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// How to emulate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The emulator, instead of `qemu-ARCH` on the `PATH`.
    pub qemu: Option<PathBuf>,
    /// Where the loader and libraries of another architecture are.
    pub sysroot: Option<PathBuf>,
    /// QEMU's `-cpu`.
    pub cpu: Option<String>,
    /// QEMU's `-seed`.
    pub seed: Option<u64>,
    /// Reads the execution log even if the plugin loads.
    pub force_log: bool,
}

/// How QEMU tells what runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum FrontEnd {
    /// Through our plugin.
    Plugin,
    /// Through its execution log, which is far slower.
    Log,
}

/// What is left after [`Run::take`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Progress {
    /// There may be more at once.
    More,
    /// Nothing until the descriptor is readable.
    Idle,
    /// Nothing: every thread has exited.
    Finished,
}

enum Reader {
    Plugin(Box<Plugin>),
    Log(Box<Log>),
}

/// One run of a program. [`prepare`](Self::prepare) gives a command, which the caller starts and
/// reaps. [`take`](Self::take) then gives the steps. The program waits whenever they are not taken.
#[doc(hidden)]
pub struct Run {
    program: Program,
    command: Vec<OsString>,
    reader: Reader,
    core_limit: u64,
    flow: Flow,
    timer: TimerFd,
}

impl Run {
    /// Checks the program, which is `command[0]`, finds QEMU and chooses the front end.
    pub fn prepare(options: &Options, command: &[OsString]) -> Result<Self, Error> {
        let program = Program::find(command, options.sysroot.as_deref())?;
        // QEMU's default for Arm authenticates pointers, which is very slow to emulate.
        let (name, default_cpu) = match program.architecture {
            Architecture::X86_64 => ("qemu-x86_64", "max"),
            Architecture::Aarch64 => ("qemu-aarch64", "neoverse-n1"),
        };
        let (qemu, version) = find_qemu(options.qemu.as_deref(), name)?;
        let plugin = if options.force_log { None } else { Plugin::probe(&qemu)? };

        let cpu = options.cpu.as_deref().unwrap_or(default_cpu);
        trial::check_cpu(&qemu, cpu, program.architecture)?;
        let mut words: Vec<OsString> = vec![qemu.into(), "-cpu".into(), cpu.into()];
        if let Some(sysroot) = &program.sysroot {
            words.extend(["-L".into(), sysroot.into()]);
        }
        if let Some(seed) = options.seed {
            words.extend(["-seed".into(), seed.to_string().into()]);
        }
        let reader = if let Some(plugin) = plugin {
            words.extend(plugin.arguments(program.architecture));
            Reader::Plugin(Box::new(plugin))
        } else {
            let log = Log::new(&program)?;
            words.extend(log.arguments());
            Reader::Log(Box::new(log))
        };
        words.extend(["--".into(), program.path.clone().into()]);
        words.extend(command.iter().skip(1).cloned());

        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC);
        let timer = timer.map_err(io::Error::from)?;
        let core_limit = core_file::size_limit(version);
        let run =
            Self { program, command: words, reader, core_limit, flow: Flow::default(), timer };
        run.wake_after(POLL_INTERVAL)?;
        Ok(run)
    }

    /// QEMU and its arguments, to be started once, as a child of this process.
    pub fn command(&self) -> &[OsString] {
        &self.command
    }

    /// The program's file.
    pub fn program(&self) -> &Path {
        &self.program.path
    }

    /// The program's instruction set.
    pub fn architecture(&self) -> Architecture {
        self.program.architecture
    }

    /// The front end that was chosen.
    pub fn front_end(&self) -> FrontEnd {
        match self.reader {
            Reader::Plugin(_) => FrontEnd::Plugin,
            Reader::Log(_) => FrontEnd::Log,
        }
    }

    /// Names the process that runs the command, before the first `take`. It may have yet to exec.
    pub fn started(&mut self, pid: u32) {
        limit_core(pid, self.core_limit);
        match &mut self.reader {
            Reader::Plugin(plugin) => plugin.started(pid),
            Reader::Log(log) => log.started(pid),
        }
    }

    /// Readable when `take` is worth calling.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }

    /// Gives a batch of steps, of a bounded size, without waiting.
    pub fn take(&mut self, steps: &mut impl Steps) -> io::Result<Progress> {
        let progress = match &mut self.reader {
            Reader::Plugin(plugin) => plugin.take(&self.program, &mut self.flow, steps),
            Reader::Log(log) => log.take(&self.program, &mut self.flow, steps),
        }?;
        let at_once = Duration::from_nanos(1);
        self.wake_after(if progress == Progress::Idle { POLL_INTERVAL } else { at_once })?;
        Ok(progress)
    }

    /// Gives all that has happened so far, and ends every thread. What still runs goes unrecorded.
    pub fn finish(&mut self, steps: &mut impl Steps) -> io::Result<()> {
        match &mut self.reader {
            Reader::Plugin(plugin) => plugin.finish(&self.program, &mut self.flow, steps),
            Reader::Log(log) => log.finish(&self.program, &mut self.flow, steps),
        }
    }

    fn wake_after(&self, delay: Duration) -> io::Result<()> {
        Ok(self.timer.set(Expiration::OneShot(delay.into()), TimerSetTimeFlags::empty())?)
    }
}

/// The emulator, and its major version.
fn find_qemu(given: Option<&Path>, expected: &'static str) -> Result<(PathBuf, u32), Error> {
    let found = match given {
        Some(given) => find_program(given.as_os_str()),
        None => find_program(expected.as_ref())
            .or_else(|_| find_program(format!("{expected}-static").as_ref())),
    };
    let path = found.map_err(|_| Error::NoQemu(given.unwrap_or(expected.as_ref()).into()))?;
    let output = Command::new(&path).arg("-version").stdin(Stdio::null()).output();
    let version = output.ok().and_then(|output| {
        let text = String::from_utf8_lossy(&output.stdout);
        text.strip_prefix(expected)?.strip_prefix(" version ")?.split('.').next()?.parse().ok()
    });
    match version {
        Some(version) => Ok((path, version)),
        None => Err(Error::WrongQemu { path, expected }),
    }
}
