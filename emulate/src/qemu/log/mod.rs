//! The slow front end, which every QEMU has: its execution log, read through a FIFO.

mod calls;
mod line;
mod threads;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::{mem, thread};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use tempfile::TempDir;

use self::calls::Calls;
use self::line::{Item, append_code, next_item};
use self::threads::Threads;
use super::Progress;
use super::code::Code;
use super::core_file::{Crash, take_crash};
use super::flow::{Flow, Signal};
use super::host::{has_ended, limit_core};
use super::program::Program;
use crate::step::{Event, Steps, Thread};

const ITEMS: &str = "in_asm,exec,nochain,page,strace,cpu_reset";
const PIPE_SIZE: usize = 1 << 20;
/// How many of a new thread's blocks wait for its parent to learn its ID.
const MOST_EARLY_BLOCKS: usize = 1 << 18;
/// Above every ID that the kernel gives.
const FIRST_MADE_UP_TID: u32 = 1 << 22;

pub struct Log {
    _folder: TempDir,
    path: PathBuf,
    fifo: File,
    text: Vec<u8>,
    main: Thread,
    /// None until the log says where the program was loaded, and again once that is told.
    lowest_code: Option<u64>,
    is_recording: bool,
    listing: (Option<u64>, Vec<u8>),
    /// The CPU, translation and address of blocks of threads whose IDs are not yet known.
    early: Vec<(u32, u64, u64)>,
    /// Those that wait for an ID, oldest first.
    new_cpus: VecDeque<u32>,
    made_up_tids: u32,
    calls: Calls,
    threads: Threads,
}

impl Log {
    pub fn new(program: &Program) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("auxtrace-").tempdir()?;
        let path = folder.path().join("log");
        mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let fifo = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path)?;
        // A smaller pipe is only slower.
        fcntl(&fifo, FcntlArg::F_SETPIPE_SZ(PIPE_SIZE as i32)).ok();
        Ok(Self {
            _folder: folder,
            path,
            fifo,
            text: Vec::new(),
            main: Thread { pid: 0, tid: 0 },
            lowest_code: None,
            is_recording: true,
            listing: (None, Vec::new()),
            early: Vec::new(),
            new_cpus: VecDeque::new(),
            made_up_tids: 0,
            calls: Calls::new(program.sysroot.clone()),
            threads: Threads::default(),
        })
    }

    pub fn arguments(&self) -> [OsString; 4] {
        ["-d".into(), ITEMS.into(), "-D".into(), self.path.clone().into()]
    }

    pub fn started(&mut self, pid: u32) {
        self.main = Thread { pid, tid: pid };
    }

    pub fn take(
        &mut self,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<Progress> {
        let is_dead = has_ended(self.main.pid);
        let length = self.read(program, flow, steps)?;
        if is_dead && (length == 0 || !self.is_recording) {
            self.end(program, flow, steps)?;
            return Ok(Progress::Finished);
        }
        Ok(if is_dead || length >= PIPE_SIZE / 32 { Progress::More } else { Progress::Idle })
    }

    pub fn finish(
        &mut self,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        self.read(program, flow, steps)?;
        self.end(program, flow, steps)
    }

    /// Reads as much as the pipe holds, and returns how much that was.
    fn read(
        &mut self,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<usize> {
        let mut text = mem::take(&mut self.text);
        let kept = text.len();
        match (&self.fifo).take(PIPE_SIZE as u64).read_to_end(&mut text) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        let length = text.len() - kept;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &text) {
            self.line(&text[start..end], program, flow, steps)?;
            start = end + 1;
        }
        text.drain(..start);
        self.text = text;
        Ok(length)
    }

    fn line(
        &mut self,
        mut line: &[u8],
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        while self.is_recording {
            self.item(&next_item(&mut line), program, flow, steps)?;
            if line.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn item(
        &mut self,
        item: &Item<'_>,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        match *item {
            Item::Trace { cpu, host, address } => {
                if let Some(lowest) = self.lowest_code.take() {
                    flow.start(self.main, None, steps);
                    self.threads.start(cpu, self.main);
                    program.tell_mappings(self.main, lowest, address, steps);
                }
                if self.threads.knows(cpu) {
                    return self.trace((cpu, host, address), flow, steps);
                }
                self.early.push((cpu, host, address));
                self.name_threads(self.early.len() >= MOST_EARLY_BLOCKS, flow, steps)?;
            }
            Item::Stopped { host } => self.threads.stop(host),
            Item::Code { address, digits } => {
                self.listing.0 = self.listing.0.or(address);
                append_code(digits, address.is_some(), &mut self.listing.1);
            }
            Item::Blank => {
                if let (Some(address), bytes) = mem::take(&mut self.listing)
                    && let Some(code) = Code::split(program.architecture, address, &bytes)
                {
                    self.threads.list(code);
                }
            }
            Item::Reset { cpu } => {
                self.threads.end(Some(cpu), None, flow, steps);
                self.new_cpus.push_back(cpu);
            }
            Item::LowestCode(address) => {
                self.lowest_code = Some(address);
                self.new_cpus.clear();
            }
            Item::Call { name, arguments } => {
                self.calls.call(name, arguments, self.main, steps);
                if self.calls.has_forked {
                    steps.event(self.main, Event::ForkedUnfollowed);
                    self.end_threads(None, flow, steps)?;
                }
            }
            Item::Result { value, is_address } => {
                self.calls.result(value, is_address, self.main, steps);
                self.name_threads(false, flow, steps)?;
            }
            Item::Signal { is_fault: true } => self.threads.signal(Signal::SomewhereInBlock),
            Item::Signal { is_fault: false } => self.threads.signal(Signal::BetweenBlocks),
            Item::Other => {}
        }
        Ok(())
    }

    fn trace(
        &mut self,
        (cpu, host, address): (u32, u64, u64),
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        self.threads.trace(cpu, host, address, flow, steps).ok_or_else(|| {
            io::Error::other(format!("QEMU's log does not list the code that ran at {address:#x}"))
        })
    }

    /// Starts the threads whose IDs have come, or all new ones if they can wait no longer.
    fn name_threads(
        &mut self,
        must: bool,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        while let Some(&cpu) = self.new_cpus.front()
            && (must || !self.calls.new_tids.is_empty())
        {
            // Some architectures reset a CPU twice.
            self.new_cpus.retain(|&other| other != cpu);
            let tid = self.calls.new_tids.pop_front().unwrap_or_else(|| {
                self.made_up_tids += 1;
                FIRST_MADE_UP_TID + self.made_up_tids
            });
            let thread = Thread { pid: self.main.pid, tid };
            flow.start(thread, Some(self.main), steps);
            self.threads.start(cpu, thread);
            for block in self.early.extract_if(.., |block| block.0 == cpu).collect::<Vec<_>>() {
                self.trace(block, flow, steps)?;
            }
        }
        if must && !self.early.is_empty() {
            return Err(io::Error::other("QEMU's log does not say how a thread began"));
        }
        Ok(())
    }

    fn end(
        &mut self,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        let unfinished = mem::take(&mut self.text);
        if let call @ Item::Call { .. } = next_item(&mut unfinished.as_slice())
            && self.is_recording
        {
            self.item(&call, program, flow, steps)?;
        }
        if !self.is_recording {
            return Ok(());
        }
        if let Some(path) = self.calls.executing() {
            steps.event(self.main, Event::Executed { path });
        }
        let may_have_crashed = self.threads.has_unhandled_signal();
        let crash = may_have_crashed
            .then(|| take_crash(&self.calls.folder, self.main.pid, program.architecture));
        self.end_threads(crash.flatten(), flow, steps)
    }

    fn end_threads(
        &mut self,
        crash: Option<Crash>,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        self.is_recording = false;
        // A thread can crash before its parent has learnt its ID.
        let unnamed = crash.map(|crash| crash.tid).filter(|&tid| !self.threads.has_tid(tid));
        self.calls.new_tids.extend(unnamed);
        self.name_threads(true, flow, steps)?;
        self.threads.end(None, crash, flow, steps);
        if !has_ended(self.main.pid) {
            limit_core(self.main.pid, 0);
        }
        // What still runs would stop at a full pipe, and die of a closed one.
        let mut fifo = self.fifo.try_clone()?;
        self.fifo = File::open("/dev/null")?;
        fcntl(&fifo, FcntlArg::F_SETFL(OFlag::empty()))?;
        thread::Builder::new().spawn(move || io::copy(&mut fifo, &mut io::sink())).map(drop)
    }
}
