//! From steps to a recording, as if one core had run every thread and traced user space.
//!
//! How a block ended is known only from what its thread does next. So the trace always stands at
//! the start of a thread's last block, and may be interrupted there at any time.

mod block;
mod code;
mod etm;
mod pt;
mod reel;
mod sideband;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::mpsc::Sender;

use auxtrace_capture::internals::{Description, Sink};
use auxtrace_isa::Mode;
use rustc_hash::FxHashMap;

pub(crate) use self::{etm::Etm, pt::Pt};

use self::block::{Exit, Outline};
use self::code::KnownCode;
use self::reel::Reel;
use self::sideband::{Sideband, Unit};
use crate::step::{Block, BlockId, Event, Steps, Thread};

/// The model's time at the start, in nanoseconds. Each instruction adds one.
const START_TIME: u64 = 1_000_000_000;
/// What the kernel takes for anything, before its record and again after it.
const KERNEL_TIME: u64 = 50;
/// The most bytes between two synchronisation points.
const SYNC_PERIOD: usize = 16 << 10;
/// `--history` keeps only so many switches for trace that has yet to leave it.
const SWITCHES_PER_PIECE: usize = 128;

/// A kind of trace hardware.
pub(crate) trait Protocol: Default + Send + 'static {
    const MODE: Mode;

    fn unit(is_snapshot: bool) -> Unit;

    /// Tracing begins. The first time in a piece, that is a synchronisation point.
    fn enter(&mut self, ip: u64, tid: u32, now: u64);

    /// `block` led to `to`, which it can, and not through the kernel.
    fn branch(&mut self, block: &Outline, to: u64, now: u64);

    /// Lets decoding start here, while tracing is on.
    fn synchronise(&mut self, ip: u64, now: u64);

    /// Tracing ends before the instruction at `ip`.
    fn interrupt(&mut self, ip: u64, now: u64);

    /// Tracing ends with a call to the kernel, which `after` follows.
    fn trap(&mut self, after: u64, now: u64);

    /// The bytes in the piece so far.
    fn size(&self) -> usize;

    /// Ends the piece, while tracing is off.
    fn cut(&mut self) -> Vec<u8>;
}

/// The modelled core.
pub(crate) struct Core<P> {
    protocol: P,
    now: u64,
    outlines: Vec<Outline>,
    /// The code of blocks that the recording must hold before they first run.
    unsaved: FxHashMap<BlockId, Box<[u8]>>,
    code: FxHashMap<u32, KnownCode>,
    /// The thread that has the core.
    running: Option<Thread>,
    /// Its last block, unless that has ended.
    block: Option<Outline>,
    /// Whether tracing is on. Then it stands at the start of `block`.
    is_tracing: bool,
    /// The other living threads.
    waiting: FxHashMap<Thread, Option<Outline>>,
    switches: usize,
    /// The size of the piece at which a synchronisation point or its end is due.
    due: usize,
    sideband: Sideband,
    reel: Reel,
    name: Box<[u8]>,
    warnings: Sender<String>,
}

impl<P: Protocol> Core<P> {
    /// With `snapshot_size`, trace is kept for [`snapshot`](Self::snapshot).
    pub fn new(
        program: &Path,
        pid: u32,
        snapshot_size: Option<usize>,
        warnings: Sender<String>,
    ) -> Self {
        Self {
            protocol: P::default(),
            now: START_TIME,
            outlines: Vec::new(),
            unsaved: FxHashMap::default(),
            code: FxHashMap::default(),
            running: None,
            block: None,
            is_tracing: false,
            waiting: FxHashMap::default(),
            switches: 0,
            due: 0,
            sideband: Sideband::new(P::unit(snapshot_size.is_some()), pid),
            reel: Reel::new(pid, snapshot_size),
            name: program.file_name().unwrap_or_default().as_bytes().into(),
            warnings,
        }
    }

    pub fn description(&self) -> Description {
        self.sideband.description()
    }

    /// No later step is given an earlier time.
    pub fn now(&self) -> u64 {
        self.now
    }

    /// Takes steps, and gives `sink` each piece of trace that they fill.
    pub fn feeding<'a>(&'a mut self, sink: &'a mut dyn Sink) -> impl Steps + 'a {
        Feed { core: self, sink }
    }

    /// Ends the piece of trace, which takes no time, and hands it on after its records.
    pub fn cut(&mut self, sink: &mut dyn Sink) {
        self.pause();
        (self.switches, self.due) = (0, 0);
        self.reel.add(self.protocol.cut(), self.now, &mut self.sideband, sink);
    }

    /// Gives the trace that was kept, and says how many nanoseconds it holds.
    pub fn snapshot(&mut self, sink: &mut dyn Sink) -> Option<u64> {
        self.cut(sink);
        self.reel.snapshot(self.now, &mut self.sideband, sink)
    }

    fn pause(&mut self) {
        if let (true, Some(block)) = (self.is_tracing, self.block) {
            self.protocol.interrupt(block.address, self.now);
        }
        self.is_tracing = false;
    }

    #[inline]
    fn resume(&mut self, ip: u64, thread: Thread) {
        if !self.is_tracing {
            self.is_tracing = true;
            self.protocol.enter(ip, thread.tid, self.now);
        }
    }

    /// Lets `write` make records, at a time that is well apart from any flow.
    fn in_kernel(&mut self, write: impl FnOnce(&mut Sideband, u64)) {
        self.pause();
        write(&mut self.sideband, self.now + KERNEL_TIME);
        self.now += 2 * KERNEL_TIME;
    }

    fn switch_to(&mut self, thread: Thread, sink: &mut dyn Sink) {
        if self.running == Some(thread) {
            return;
        }
        self.switches += 1;
        if self.switches > SWITCHES_PER_PIECE {
            self.cut(sink);
        }
        let leaving = self.running.replace(thread);
        self.in_kernel(|sideband, time| sideband.switch(leaving, thread, time));
        self.waiting.extend(leaving.map(|leaving| (leaving, self.block)));
        self.block = self.waiting.remove(&thread).flatten();
    }

    fn run(&mut self, thread: Thread, blocks: &[BlockId], sink: &mut dyn Sink) {
        self.switch_to(thread, sink);
        for &id in blocks {
            let Some(&next) = self.outlines.get(id as usize) else { continue };
            if let Some(last) = self.block.replace(next) {
                self.complete(&last, next.address, thread);
            }
            if next.is_unsaved {
                self.save_code(id, thread, sink);
            }
            if self.protocol.size() >= self.due {
                self.divide(next.address, sink);
            }
        }
    }

    /// `block` ran, and the thread went on at `to`.
    #[inline]
    fn complete(&mut self, block: &Outline, to: u64, thread: Thread) {
        self.resume(block.address, thread);
        self.now += u64::from(block.instructions);
        if block.can_lead_to(to) {
            return self.protocol.branch(block, to, self.now);
        }
        // The kernel came between, unannounced.
        match block.exit {
            Exit::Trap => self.protocol.trap(block.end, self.now),
            Exit::Conditional => self.protocol.interrupt(block.last_address(), self.now),
            _ => {
                self.protocol.branch(block, block.target, self.now);
                self.protocol.interrupt(block.target, self.now);
            }
        }
        self.is_tracing = false;
    }

    #[cold]
    fn divide(&mut self, ip: u64, sink: &mut dyn Sink) {
        if self.protocol.size() >= self.reel.piece_size() {
            self.cut(sink);
        } else if self.is_tracing && self.due > 0 {
            self.protocol.synchronise(ip, self.now);
        }
        self.due = (self.protocol.size() + SYNC_PERIOD).min(self.reel.piece_size());
    }

    #[cold]
    fn save_code(&mut self, id: BlockId, thread: Thread, sink: &mut dyn Sink) {
        let outline = &mut self.outlines[id as usize];
        outline.is_unsaved = false;
        let (address, Some(bytes)) = (outline.address, self.unsaved.remove(&id)) else { return };
        // `--history` forgets a record before the piece that follows it, so no piece may need two
        // versions of an address.
        if self.code.entry(thread.pid).or_default().save(address, &bytes) {
            self.cut(sink);
        }
        self.in_kernel(|sideband, time| sideband.code(thread, address, &bytes, time));
    }

    /// Takes the thread out of its block, before the instruction at `address`.
    fn leave(&mut self, address: u64, thread: Thread) {
        let Some(block) = self.block.take() else { return };
        if (block.address..block.end).contains(&address) {
            self.resume(block.address, thread);
            self.now += block.instructions_before(address);
        } else {
            self.complete(&block, address, thread);
        }
        if std::mem::take(&mut self.is_tracing) {
            self.protocol.interrupt(address, self.now);
        }
        self.now += 2 * KERNEL_TIME;
    }

    fn call_system(&mut self, thread: Thread) {
        let Some(block) = self.block.take() else { return };
        self.resume(block.address, thread);
        self.now += u64::from(block.instructions);
        self.protocol.trap(block.end, self.now);
        self.is_tracing = false;
        self.now += 2 * KERNEL_TIME;
    }

    fn begin(&mut self, thread: Thread, parent: Option<Thread>) {
        self.waiting.insert(thread, None);
        let Some(parent) = parent else {
            return self.sideband.program(thread, &self.name, self.now);
        };
        if parent.pid != thread.pid {
            let inherited = self.code.get(&parent.pid).cloned().unwrap_or_default();
            self.code.insert(thread.pid, inherited);
        }
        self.in_kernel(|sideband, time| sideband.fork(parent, thread, time));
    }

    fn end(&mut self, thread: Thread) {
        self.in_kernel(|sideband, time| sideband.exit(thread, time));
        if self.running.take_if(|running| *running == thread).is_some() {
            self.block = None;
        }
        self.waiting.remove(&thread);
        if !self.waiting.keys().chain(&self.running).any(|other| other.pid == thread.pid) {
            self.code.remove(&thread.pid);
        }
    }

    fn warn(&self, text: String) {
        // Nobody may be listening any more.
        let _ = self.warnings.send(text);
    }
}

struct Feed<'a, P> {
    core: &'a mut Core<P>,
    sink: &'a mut dyn Sink,
}

impl<P: Protocol> Steps for Feed<'_, P> {
    fn define(&mut self, thread: Thread, id: BlockId, block: Block<'_>) {
        let Core { outlines, code, unsaved, .. } = &mut *self.core;
        let mut outline = Outline::new(P::MODE, block);
        outline.is_unsaved = !code.entry(thread.pid).or_default().has(block.address, block.bytes);
        if outline.is_unsaved {
            unsaved.insert(id, block.bytes.into());
        }
        outlines.resize(outlines.len().max(id as usize + 1), outline);
        outlines[id as usize] = outline;
    }

    fn ran(&mut self, thread: Thread, blocks: &[BlockId]) {
        self.core.run(thread, blocks, self.sink);
    }

    fn event(&mut self, thread: Thread, event: Event<'_>) {
        let core = &mut *self.core;
        match event {
            Event::Started { parent } => core.begin(thread, parent),
            Event::Left { address } => {
                core.switch_to(thread, self.sink);
                core.leave(address, thread);
            }
            Event::SystemCall => {
                core.switch_to(thread, self.sink);
                core.call_system(thread);
            }
            // Code that turns out to differ from the old mapping's is saved when it runs.
            Event::Returned | Event::Unmapped { .. } => {}
            Event::Mapped(mapping) => {
                core.code.entry(thread.pid).or_default().map(mapping);
                core.in_kernel(|sideband, time| sideband.map(thread, mapping, time));
            }
            Event::Executed { path } => core.warn(format!(
                "process {} went on to run {}, which is not recorded: QEMU does not follow exec",
                thread.pid,
                path.display().to_string().escape_debug(),
            )),
            Event::ForkedUnfollowed => core.warn(format!(
                "process {} forked, and the recording ends there: QEMU's log cannot tell it from \
                 its child; use a QEMU that loads plugins",
                thread.pid,
            )),
            Event::Exited => core.end(thread),
        }
    }
}
