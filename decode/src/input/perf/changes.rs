//! From a recording's records to its sideband.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use auxtrace_images::{Images, KernelChange, Mapping, is_anonymous, jitdump};
use auxtrace_perf_data::{
    BpfEvent, BpfFunction, BuildId, CpuMode, Features, FileId, FileKey, Misc, Mmap, RawRecord,
    Record, SampleId, Switch,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::jit::Jit;
use super::kept::Kept;
use crate::flow::Thread;
use crate::sideband::{Anchor, Change, History};

const PROT_EXEC: u32 = 4;
/// The name of the kernel's image. Its mapping has the name of a symbol appended.
const KERNEL: &[u8] = b"[kernel.kallsyms]";
const GUEST_KERNEL: &[u8] = b"[guest.kernel.kallsyms]";
/// The name of every image of code that was saved with the recording.
const GENERATED: &str = "[generated]";
const SCHED_SWITCH: &str = "sched:sched_switch";

/// A mapping is only made at the end, since its build ID may come after it.
enum Pending<'a> {
    Change(Change),
    Map(Box<Mmap<'a>>),
    Code(Box<jitdump::Load<'a>>),
}

impl Pending<'_> {
    /// Its record is about to be read again.
    fn touch(&self) {
        match self {
            Self::Change(_) => {}
            Self::Map(mmap) => auxtrace_storage::touch(mmap.path),
            Self::Code(load) => auxtrace_storage::touch(load.name),
        }
    }
}

#[derive(Default)]
pub(super) struct Changes<'a> {
    pending: Vec<(u64, Pending<'a>)>,
    /// Who entered and left each CPU. There may be millions, so they are never copied.
    turns: Vec<(u64, Change)>,
    /// The time of the last record that had one.
    now: u64,
    build_ids: FxHashMap<&'a [u8], &'a [u8]>,
    /// The first occurrence of each mapping's path and build ID.
    names: FxHashSet<&'a [u8]>,
    kept: Kept<'a>,
    pids: FxHashMap<i32, i32>,
    has_switches: bool,
    kernel: Vec<(u64, KernelChange)>,
    bpf_programs: FxHashMap<u32, Vec<BpfFunction<'a>>>,
    guest_anchor: Option<Anchor>,
    /// Who was running when AUX samples were taken: a stand-in for switch records.
    sampled: Vec<(u64, Change)>,
    /// The time, CPU and next thread id of each `sched_switch` sample.
    scheduled: Vec<(u64, u32, i32)>,
}

impl<'a> Changes<'a> {
    pub fn note_build_ids(&mut self, features: &'a Features) {
        features.build_ids().for_each(|build_id| self.note_build_id(build_id));
    }

    pub fn note_bpf_programs(&mut self, features: &'a Features) {
        for function in features.bpf_functions() {
            self.bpf_programs.entry(function.program).or_default().push(function);
        }
    }

    /// Goes on from the earlier parts of a pipe, and takes what `earlier` knows of them.
    pub fn resume(&mut self, earlier: &mut History, has_switches: bool) {
        self.pids = std::mem::take(&mut earlier.processes);
        self.kept.images = std::mem::take(&mut earlier.kept_images);
        self.has_switches = has_switches;
    }

    pub fn has_switches(&self) -> bool {
        self.has_switches
    }

    /// The thread with this id. One that no record mentions is taken to lead its process.
    pub fn thread(&self, tid: i32) -> Thread {
        Thread { pid: self.pids.get(&tid).copied().unwrap_or(tid), tid }
    }

    pub fn visit(&mut self, raw: &RawRecord<'a>, record: &Record<'a>, id: SampleId) {
        self.now = id.time.map_or(self.now, |time| if time == u64::MAX { 0 } else { time });
        let running = id.pid.zip(id.tid).map(|(pid, tid)| self.meet(pid, tid));
        match *record {
            Record::BuildId(build_id) => self.note_build_id(build_id),
            Record::KeptFile(piece) => self.kept.add(piece),
            Record::Mmap(mmap) if is_code(&mmap) && !is_guest(raw.misc().cpu_mode()) => {
                self.meet(mmap.pid, mmap.tid);
                let mmap = self.with_shared_names(mmap);
                self.pending.push((self.now, Pending::Map(mmap.into())));
            }
            Record::Mmap(mmap) => {
                self.guest_anchor =
                    self.guest_anchor.take().or_else(|| anchor(&mmap, GUEST_KERNEL));
            }
            Record::TextPoke(poke) => self.poke(poke.addr, poke.old, poke.new),
            // Code that is removed stays until other code takes its place, as a mapping does.
            Record::Ksymbol(symbol) if !symbol.is_removal() => {
                let range = symbol.addr..symbol.addr.saturating_add(symbol.len.into());
                let name = String::from_utf8_lossy(symbol.name).into_owned();
                self.kernel.push((self.now, KernelChange::Function { range, name }));
            }
            Record::BpfEvent(BpfEvent { kind: BpfEvent::LOAD, id, .. }) => {
                for function in self.bpf_programs.remove(&id).unwrap_or_default() {
                    self.poke(function.address, &[], function.code);
                }
            }
            Record::Comm(comm) => {
                self.meet(comm.pid, comm.tid);
                if comm.is_exec {
                    self.push(Change::Exec { pid: comm.pid });
                }
                self.push(Change::Rename { tid: comm.tid, name: comm.name.into() });
            }
            Record::Fork(task) => {
                let parent = Thread { pid: task.ppid, tid: task.ptid };
                let child = self.meet(task.pid, task.tid);
                // The recorder describes a process that already ran as a fork with an exec.
                let inherits_code = !raw.misc().contains(Misc::FORK_EXEC);
                self.push(Change::Fork { parent, child, inherits_code });
            }
            Record::ItraceStart(task) => {
                let thread = self.meet(task.pid, task.tid);
                if let Some(cpu) = id.cpu {
                    self.turns.push((self.now, Change::Enter { cpu, thread }));
                }
            }
            Record::Switch(switch) => {
                self.has_switches = true;
                self.turns.extend(switch_changes(switch, id).map(|change| (self.now, change)));
            }
            Record::Sample(ref sample) => {
                let Some((cpu, thread)) = id.cpu.zip(running) else { return };
                let is_switch = raw.event().is_some_and(|event| event.name == SCHED_SWITCH);
                if is_switch || !sample.aux.is_empty() {
                    self.sampled.push((self.now, Change::Leave { cpu, thread }));
                }
                if is_switch && let Some(tid) = next_tid(sample.raw, thread.tid) {
                    self.scheduled.push((self.now, cpu, tid));
                }
            }
            _ => {}
        }
    }

    /// Takes the code that a record holds.
    pub fn load(&mut self, records: &'a [u8]) -> Result<(), jitdump::Error> {
        for record in jitdump::Records::new(records) {
            if let jitdump::Record::Load(load) = record? {
                self.pending.push((load.time, Pending::Code(load.into())));
            }
        }
        Ok(())
    }

    /// `owners` are the CPUs whose rings were opened for one thread, with that thread's id.
    pub fn finish(
        mut self,
        owners: &[(u32, i32)],
        jit: &mut Jit<'a>,
        images: &mut Images,
    ) -> History {
        let mut history = History { guest_anchor: self.guest_anchor.take(), ..History::default() };
        if !self.has_switches {
            let enter = |&(cpu, tid)| (0, Change::Enter { cpu, thread: self.thread(tid) });
            history.changes.extend(owners.iter().map(enter));
            history.changes.append(&mut self.sampled);
            let enter = |&(time, cpu, tid)| (time, Change::Enter { cpu, thread: self.thread(tid) });
            history.changes.extend(self.scheduled.iter().map(enter));
        }
        self.turns.splice(..0, history.changes);
        history.changes = self.turns;
        let mut dumped = Vec::new();
        for (time, pending) in &self.pending {
            pending.touch();
            if let Pending::Map(mmap) = pending
                && jitdump::is_marker(mmap.path)
            {
                let code = jit.read_dump(mmap, *time, &self.kept, images).into_iter();
                dumped.extend(
                    code.map(|(time, mapping)| (time, Change::Map { pid: mmap.pid, mapping })),
                );
            }
        }
        for (time, pending) in self.pending {
            pending.touch();
            match pending {
                // Each change of protection is reported as a mapping, which would hide the code.
                Pending::Map(mmap)
                    if is_anonymous(mmap.path)
                        && jit.has_dump(mmap.pid)
                        && !self.kept.has(FileKey::of(&mmap)) => {}
                Pending::Change(change) => history.changes.push((time, change)),
                Pending::Code(load) => {
                    let names = jit.names(load.pid, &self.kept, images);
                    let symbol = names.as_ref().and_then(|it| it.symbol_at(load.address));
                    let name = symbol.map_or(load.name, |symbol| symbol.name.as_bytes());
                    let mapping = jitdump::Load { name, ..*load }.mapping(GENERATED, images);
                    history.changes.push((time, Change::Map { pid: load.pid, mapping }));
                }
                Pending::Map(mmap) => {
                    let mapping = self
                        .kept
                        .mapping(&mmap, images)
                        .or_else(|| jit.mapping(&mmap, &self.kept, images))
                        .unwrap_or_else(|| mapping(&mmap, &self.build_ids, images));
                    if mmap.pid == -1 {
                        history.anchor = history.anchor.or_else(|| anchor(&mmap, KERNEL));
                        history.kernel.push(mapping);
                    } else {
                        history.changes.push((time, Change::Map { pid: mmap.pid, mapping }));
                    }
                }
            }
        }
        history.kernel_changes = self.kernel;
        history.changes.append(&mut dumped);
        history.processes = self.pids;
        history.kept_images = self.kept.images;
        history
    }

    /// So that making the mappings does not go through the whole file again.
    fn with_shared_names(&mut self, mut mmap: Mmap<'a>) -> Mmap<'a> {
        let mut share = |name: &mut &'a [u8]| {
            self.names.insert(name);
            *name = self.names.get(name).unwrap_or(name);
        };
        share(&mut mmap.path);
        if let Some(FileId::BuildId(id)) = mmap.details.as_mut().map(|it| &mut it.file) {
            share(id);
        }
        mmap
    }

    fn poke(&mut self, address: u64, old: &[u8], new: &[u8]) {
        let poke = KernelChange::Poke { address, old: old.into(), new: new.into() };
        self.kernel.push((self.now, poke));
    }

    fn push(&mut self, change: Change) {
        self.pending.push((self.now, Pending::Change(change)));
    }

    fn meet(&mut self, pid: i32, tid: i32) -> Thread {
        if pid > 0 {
            self.pids.insert(tid, pid);
        }
        Thread { pid, tid }
    }

    fn note_build_id(&mut self, build_id: BuildId<'a>) {
        if !is_guest(build_id.cpu_mode) {
            self.build_ids.insert(build_id.path, build_id.id);
        }
    }
}

/// What a switch record says about the CPU in `id`.
pub(in crate::input) fn switch_changes(
    switch: Switch,
    id: SampleId,
) -> impl Iterator<Item = Change> {
    let own = id.pid.zip(id.tid).map(|(pid, tid)| Thread { pid, tid });
    let other = switch.other.map(|task| Thread { pid: task.pid, tid: task.tid });
    let (leaving, entering) = if switch.is_out { (own, other) } else { (None, own) };
    let leave = id.cpu.zip(leaving).map(|(cpu, thread)| Change::Leave { cpu, thread });
    leave.into_iter().chain(id.cpu.zip(entering).map(|(cpu, thread)| Change::Enter { cpu, thread }))
}

/// The `next_pid` of a `sched_switch` from a 64-bit kernel. Other layouts are told apart by not
/// having the thread that leaves as `prev_pid`; their threads are named when they leave in turn.
fn next_tid(fields: &[u8], leaving: i32) -> Option<i32> {
    const PREV_PID: usize = 24;
    const NEXT_PID: usize = 56;
    const SIZE: usize = 64;
    let field = |at: usize| Some(i32::from_le_bytes(*fields.get(at..)?.first_chunk()?));
    field(NEXT_PID).filter(|_| fields.len() >= SIZE && field(PREV_PID) == Some(leaving))
}

fn is_code(mmap: &Mmap<'_>) -> bool {
    // Recorders leave the protection of the kernel's own mappings at zero.
    let forbidden = mmap.pid != -1 && mmap.details.is_some_and(|it| it.prot & PROT_EXEC == 0);
    !mmap.is_data && !forbidden
}

fn is_guest(mode: CpuMode) -> bool {
    mode == CpuMode::GUEST_KERNEL || mode == CpuMode::GUEST_USER
}

/// The mapping of a `kernel` has a symbol after its name, and that symbol's address as its offset.
fn anchor(mmap: &Mmap<'_>, kernel: &[u8]) -> Option<Anchor> {
    let symbol = str::from_utf8(mmap.path.strip_prefix(kernel)?).ok()?;
    (mmap.pgoff != 0).then(|| (symbol.to_owned(), mmap.pgoff))
}

fn mapping(mmap: &Mmap<'_>, build_ids: &FxHashMap<&[u8], &[u8]>, images: &mut Images) -> Mapping {
    let path = if mmap.path.starts_with(KERNEL) { KERNEL } else { mmap.path };
    // perf lists the vDSO of 32-bit processes under a name of its own.
    let is_vdso_32 = FileKey::of(mmap).path == FileKey::VDSO_32;
    let path = if is_vdso_32 && build_ids.contains_key(FileKey::VDSO_32) {
        FileKey::VDSO_32
    } else {
        path
    };
    let build_id = match mmap.details.map(|details| details.file) {
        Some(FileId::BuildId(id)) if !id.is_empty() => Some(id),
        _ => build_ids.get(path).copied(),
    };
    let inode = match mmap.details.map(|details| details.file) {
        Some(FileId::Inode(it)) => auxtrace_images::Inode::new(it.major, it.minor, it.number),
        _ => None,
    };
    let (image, offset) =
        images.intern_mapped(OsStr::from_bytes(path), build_id, inode, mmap.pgoff);
    Mapping::new(mmap.start, mmap.start.saturating_add(mmap.len), offset, image)
}
