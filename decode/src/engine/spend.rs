//! The loop that follows cached paths, for every protocol.

use auxtrace_isa::Kind;

use super::Engine;
use super::graph::{NONE, PathEnd};
use super::outbox::{NEARLY_FULL, OUTBOX_PATHS};
use super::paths::thumb_bit;

/// Up to 63 symbols, as `paths.rs` defines them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Symbols {
    /// The oldest is the top bit. After the last come a 1 and then zeros.
    pub window: u64,
    /// The address that follows them in the trace, or 0. In PT, the last symbol stands for it.
    pub target: u64,
}

impl Symbols {
    pub const SPENT: u64 = 1 << 63;

    /// The newest of `bits` is bit 0, and those above `count` are ignored.
    #[inline]
    pub fn new(bits: u64, count: u32, target: u64) -> Self {
        Self { window: (bits << 1 | 1) << (63 - count), target }
    }

    #[inline]
    pub fn count(self) -> u32 {
        63 - self.window.trailing_zeros()
    }
}

/// How far spending has come.
struct Cursor<'a> {
    /// The batch in hand and those after it.
    batches: &'a [Symbols],
    /// What is left of that batch.
    window: u64,
    table: u32,
}

/// Why [`Engine::sprint`] stopped.
enum Halt {
    /// The symbols are spent, or a path does not fit them.
    Done,
    NoPath,
    NoTable,
    OutboxFull,
}

impl Engine<'_> {
    /// Follows paths from `table` until the batches are spent or a path does not fit them, and
    /// returns how many batches are whole and how many symbols of the next are left. `table` becomes
    /// the next one, or `NONE` if there is no code there. No batch may be empty.
    #[inline]
    pub fn spend<const ATOMS: bool>(
        &mut self,
        table: &mut u32,
        batches: &[Symbols],
    ) -> (usize, u32) {
        let mut at = Cursor { batches, window: batches[0].window, table: *table };
        self.stack.keep_tables_of(self.locator.tag());
        loop {
            self.make_room(self.ip);
            let first = self.outbox.len;
            let halt = self.sprint::<ATOMS>(&mut at);
            if !self.slice.selected {
                self.outbox.len = first;
            }
            match halt {
                Halt::Done => {
                    self.graph.tables.sample(at.table);
                    break;
                }
                Halt::NoPath => self.graph.build_path(at.table, at.window),
                Halt::NoTable => {
                    at.table = self.locator.table(&mut self.graph, self.ip).unwrap_or(NONE);
                }
                Halt::OutboxFull => {}
            }
            if at.table == NONE || at.batches.is_empty() {
                break;
            }
        }
        *table = at.table;
        let left = if at.batches.is_empty() { 0 } else { 63 - at.window.trailing_zeros() };
        (batches.len() - at.batches.len(), left)
    }

    /// Goes on for as long as all that it needs is in the caches. It calls nothing, so that its
    /// state stays in registers.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "its caller must keep the cursor in registers too")]
    fn sprint<const ATOMS: bool>(&mut self, at: &mut Cursor<'_>) -> Halt {
        let (tables, paths) = (self.graph.tables.view(), &self.graph.paths[..]);
        let Cursor { mut batches, mut window, mut table } = *at;
        let (mut ip, mut ran, mut instructions) = (self.ip, self.outbox.len, self.instructions);
        let halt = loop {
            let Some(slot) = tables.get(table, window) else { break Halt::NoPath };
            let (path, rest) = (slot.path(), window << slot.used());
            let entry = &paths[path as usize];
            let is_last = rest == Symbols::SPENT;
            let target = || batches.first().map_or(0, |batch| batch.target);
            // Only a path that needs an address may take the symbol that stands for it.
            let leaves_target = || ATOMS || !is_last || target() == 0;
            let mut pops_last = false;
            let next = if slot.ends(PathEnd::Linked) && leaves_target() {
                table = slot.next_table();
                ip.wrapping_add_signed(entry.next.into())
            } else {
                let mut known = NONE;
                let next = if is_last
                    && (slot.ends(PathEnd::Indirect) || slot.ends(PathEnd::IndirectReturn))
                    && target() != 0
                {
                    if slot.ends(PathEnd::IndirectReturn) {
                        self.stack.pop();
                    }
                    Some(target())
                } else if !ATOMS && slot.ends(PathEnd::Return) && leaves_target() {
                    self.stack.pop().inspect(|_| known = self.stack.popped_table())
                } else if slot.ends(PathEnd::Outside) && leaves_target() {
                    Some(ip.wrapping_add_signed(entry.next.into()))
                } else if ATOMS && slot.ends(PathEnd::Indirect) && !is_last {
                    // An atom came where an address would, so the return stack has it.
                    pops_last = true;
                    self.return_after(ip, path)
                } else {
                    None
                };
                let Some(next) = next else { break Halt::Done };
                table = if known == NONE {
                    self.locator.known_table(next).unwrap_or(NONE)
                } else {
                    known
                };
                next
            };
            // An address that the last path did not ask for is for the caller to check.
            let is_astray = ATOMS && is_last && target() != 0 && target() != next;
            if slot.pushes() {
                self.stack.push_path(ip, entry, entry.return_table);
                tables.prefetch(entry.return_table);
            }
            if pops_last {
                self.stack.pop();
            }
            self.outbox.paths[ran % OUTBOX_PATHS] = path;
            self.outbox.starts[ran % OUTBOX_PATHS] = ip;
            instructions += u64::from(entry.instructions);
            (ip, window, ran) = (next, rest, ran + 1);
            if is_last {
                batches = batches.get(1..).unwrap_or_default();
                let Some(batch) = batches.first() else { break Halt::Done };
                window = batch.window;
                if is_astray {
                    break Halt::Done;
                }
                if ran >= NEARLY_FULL {
                    break Halt::OutboxFull;
                }
            }
        };
        *at = Cursor { batches, window, table };
        self.outbox.starts[ran % OUTBOX_PATHS] = ip;
        (self.ip, self.outbox.len, self.instructions) = (ip, ran, instructions);
        // Table `NONE` has no paths, so the loop needs no test of its own for it.
        if table == NONE { Halt::NoTable } else { halt }
    }

    /// As [`spend`](Self::spend), from the current position. It also stops after a batch that led
    /// elsewhere than to its target.
    #[inline(never)]
    pub fn spend_atoms(&mut self, batches: &[Symbols]) -> (usize, u32) {
        if self.resting.0 != self.locator.key(self.ip) {
            self.resting.1 = self.locator.table(&mut self.graph, self.ip).unwrap_or(NONE);
        }
        let mut table = self.resting.1;
        let left = if table == NONE {
            (0, batches[0].count())
        } else {
            self.spend::<true>(&mut table, batches)
        };
        self.resting = (self.locator.key(self.ip), table);
        left
    }

    /// The top of the return stack once the path from `start` has run, if it is in the same mode.
    /// An indirect call pops before it pushes, so that is left to the stepping decoder.
    fn return_after(&self, start: u64, id: u32) -> Option<u64> {
        let (graph, path) = (&self.graph, &self.graph.paths[id as usize]);
        let top = match path.pushed.checked_sub(1) {
            Some(_) if graph.node(graph.steps_of(id).last()?.node()).last.kind == Kind::Call => {
                return None;
            }
            Some(last) => start.wrapping_add_signed(path.pushes[usize::from(last)].into()),
            None => self.stack.top()?,
        };
        (top & 1 == u64::from(thumb_bit(self.locator.mode()?))).then_some(top & !1)
    }
}
