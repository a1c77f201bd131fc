//! The fast front end: a plugin of ours inside QEMU.

mod shared;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use self::shared::{Record, SLOTS, Shared, overwritten};
use super::Progress;
use super::code::Code;
use super::core_file::take_crash;
use super::flow::Flow;
use super::host::{has_ended, limit_core, memory_file, path_of};
use super::program::Program;
use crate::step::{Architecture, Event, Steps, Thread};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plugin.so"));
/// The plugin's exit status when it is loaded with no arguments.
const PROBED: i32 = 42;
const BLOCKS_PER_TAKE: usize = 1 << 15;
/// What a record counts for, in blocks.
const RECORD_WEIGHT: usize = 16;
const ROLL_CALL_INTERVAL: Duration = Duration::from_millis(4);

const RAN: u32 = 0;
const STARTED: u32 = 1;
const LOADED: u32 = 2;
const DEFINED: u32 = 3;
const LEFT: u32 = 4;
const CALLED: u32 = 5;
const EXITED: u32 = 6;
const MAPPED: u32 = 7;
const HANDLER: u32 = 8;
const EXECUTING: u32 = 9;
const FOLDER: u32 = 10;

pub struct Plugin {
    library: File,
    memory: File,
    shared: Shared,
    threads: Vec<Option<Thread>>,
    /// Each process that may be alive.
    pids: Vec<u32>,
    /// The path of each `execve` that has not returned.
    executing: FxHashMap<Thread, PathBuf>,
    /// Each process's working folder.
    folders: FxHashMap<u32, PathBuf>,
    roll_call: Instant,
    is_finished: bool,
    numbers: Vec<u32>,
    payload: Vec<u8>,
}

impl Plugin {
    /// None if this QEMU does not load it.
    pub fn probe(qemu: &Path) -> io::Result<Option<Self>> {
        let library = memory_file("auxtrace-plugin", LIBRARY)?;
        let mut probe = Command::new(qemu);
        probe.args(["-plugin", &path_of(&library), "/dev/null"]);
        probe.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if probe.status()?.code() != Some(PROBED) {
            return Ok(None);
        }
        let memory = memory_file("auxtrace-steps", &[])?;
        Ok(Some(Self {
            shared: Shared::new(&memory)?,
            library,
            memory,
            threads: vec![None; SLOTS],
            pids: Vec::new(),
            executing: FxHashMap::default(),
            folders: FxHashMap::default(),
            roll_call: Instant::now(),
            is_finished: false,
            numbers: Vec::new(),
            payload: Vec::new(),
        }))
    }

    pub fn arguments(&self, architecture: Architecture) -> [OsString; 2] {
        let (library, memory) = (path_of(&self.library), path_of(&self.memory));
        let (recorder, arm) = (process::id(), u8::from(architecture == Architecture::Aarch64));
        [
            "-plugin".into(),
            format!("{library},memory={memory},recorder={recorder},arm={arm}").into(),
        ]
    }

    pub fn started(&mut self, pid: u32) {
        self.pids.push(pid);
    }

    pub fn take(
        &mut self,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<Progress> {
        // The dead are named first, so that all their records are among those read next.
        let mut dead = Vec::new();
        if self.roll_call.elapsed() >= ROLL_CALL_INTERVAL {
            dead.extend(self.pids.iter().copied().filter(|&pid| has_ended(pid)));
            self.roll_call = Instant::now();
        }
        let budget = if dead.is_empty() { BLOCKS_PER_TAKE } else { usize::MAX };
        let progress = self.read(budget, program, flow, steps)?;
        for pid in dead {
            self.end_process(pid, true, program, flow, steps)?;
        }
        if progress == Progress::Idle && self.shared.is_out_of_slots() {
            let most = SLOTS - 1;
            return Err(io::Error::other(format!("cannot emulate over {most} threads at once")));
        }
        Ok(if self.pids.is_empty() { Progress::Finished } else { progress })
    }

    pub fn finish(
        &mut self,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        let dead: Vec<_> = self.pids.iter().copied().filter(|&pid| has_ended(pid)).collect();
        self.read(usize::MAX, program, flow, steps)?;
        while let Some(&pid) = self.pids.last() {
            self.end_process(pid, dead.contains(&pid), program, flow, steps)?;
        }
        self.shared.close();
        self.is_finished = true;
        Ok(())
    }

    fn read(
        &mut self,
        mut budget: usize,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<Progress> {
        if self.is_finished {
            return Ok(Progress::Finished);
        }
        let end = self.shared.end();
        while let Some(record) = self.shared.pop(end, &mut self.payload)? {
            self.apply(&record, program, flow, steps)?;
            budget = budget.saturating_sub(self.numbers.len() + RECORD_WEIGHT);
            if budget == 0 {
                return Ok(Progress::More);
            }
        }
        Ok(Progress::Idle)
    }

    fn apply(
        &mut self,
        record: &Record,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        let [first, second, third] = record.values;
        if record.kind == STARTED {
            let unpack = |ids: u64| Thread { pid: (ids >> 32) as u32, tid: ids as u32 };
            let thread = unpack(first);
            self.threads[record.slot] = Some(thread);
            if !self.pids.contains(&thread.pid) {
                self.pids.push(thread.pid);
            }
            flow.start(thread, (second != 0).then(|| unpack(second)), steps);
        }
        let thread = self.threads[record.slot].ok_or_else(overwritten)?;
        self.run_to(record.slot, record.head, thread, flow, steps)?;
        let path = Path::new(OsStr::from_bytes(&self.payload));
        match record.kind {
            RAN | STARTED => {}
            LOADED => program.tell_mappings(thread, first, second, steps),
            DEFINED => {
                let (lengths, bytes) =
                    self.payload.split_at_checked(third as usize).ok_or_else(overwritten)?;
                let code = Code::listed(program.architecture, second, bytes, lengths);
                flow.define(thread.pid, first as u32, code.ok_or_else(overwritten)?);
            }
            LEFT => flow.leave_at_index(thread, first as usize, steps),
            CALLED => flow.system_call(thread, steps),
            EXITED => {
                flow.system_call(thread, steps);
                flow.exit(thread, steps);
                self.threads[record.slot] = None;
                self.shared.free(record.slot);
            }
            MAPPED => steps.event(thread, super::program::mapped(first, second, third, path)),
            HANDLER => flow.add_handler(thread.pid, first),
            EXECUTING => drop(self.executing.insert(thread, path.to_owned())),
            FOLDER => drop(self.folders.insert(thread.pid, path.to_owned())),
            _ => return Err(overwritten()),
        }
        Ok(())
    }

    fn run_to(
        &mut self,
        slot: usize,
        head: u32,
        thread: Thread,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        self.shared.pop_blocks(slot, head, &mut self.numbers)?;
        if !self.numbers.is_empty() {
            self.executing.remove(&thread);
            flow.run(thread, &self.numbers, steps).ok_or_else(overwritten)?;
        }
        Ok(())
    }

    fn end_process(
        &mut self,
        pid: u32,
        is_dead: bool,
        program: &Program,
        flow: &mut Flow,
        steps: &mut impl Steps,
    ) -> io::Result<()> {
        if !is_dead {
            // Nobody would remove its core file.
            limit_core(pid, 0);
        }
        let folder = self.folders.remove(&pid).filter(|_| is_dead);
        let crash = folder.and_then(|folder| take_crash(&folder, pid, program.architecture));
        for slot in 0..SLOTS {
            let Some(thread) = self.threads[slot].take_if(|thread| thread.pid == pid) else {
                continue;
            };
            // The living may have gone on to blocks whose definitions were not read.
            if is_dead {
                self.run_to(slot, self.shared.head(slot), thread, flow, steps)?;
                if let Some(index) = self.shared.unfinished(slot) {
                    flow.leave_at_index(thread, index, steps);
                } else if let Some(crash) = crash {
                    flow.crash_after_block(thread, crash, steps);
                }
                self.shared.free(slot);
            }
            if let Some(path) = self.executing.remove(&thread) {
                steps.event(thread, Event::Executed { path: &path });
            }
            flow.exit(thread, steps);
        }
        flow.forget(pid);
        self.pids.retain(|&other| other != pid);
        Ok(())
    }
}
