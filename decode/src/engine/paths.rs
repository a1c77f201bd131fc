//! Builds the paths that tables lead to.
//!
//! Each instruction that needs trace consumes one **symbol**. A conditional branch takes its outcome.
//! A return takes 1 if it was compressed. An address in the trace counts as a 0, for the indirect
//! branch or uncompressed return that it belongs to. That is for PT; in CoreSight the symbols are
//! the atoms, and a path ends at each indirect branch that is taken.

use auxtrace_isa::{Kind, Mode};

use super::graph::{Exit, Graph, MAX_PUSHES, NONE, Node, PathEnd, PathEntry, Step, UNCACHED};
use super::rules::Rules;
use super::table::Slot;

/// The lead of a node that starts with the instruction that needs trace.
pub(crate) const NO_LEAD: u32 = u32::MAX;

/// What is added to a return address to remember its instruction set.
pub(super) fn thumb_bit(mode: Mode) -> u8 {
    (mode == Mode::T32).into()
}

/// A path as far as it is built. Its steps are at the end of [`Graph::steps`].
#[derive(Clone, Copy)]
struct Draft {
    entry: PathEntry,
    origin: i64,
    rules: Rules,
    /// The node that comes next, if the path can go on.
    next: Option<u32>,
    steps: usize,
}

impl Graph {
    /// Builds the path for the first symbols of `window`, and enters it in the table.
    #[cold]
    pub fn build_path(&mut self, table: u32, window: u64) {
        let available = self.tables.symbols(table).min(63 - window.trailing_zeros());
        let mut draft = self.draft(table);
        while u32::from(draft.entry.used) < available && draft.next.is_some() {
            let symbol = window << draft.entry.used >> 63 == 1;
            let mut longer = draft;
            if self
                .run_to_trace(&mut longer)
                .and_then(|()| self.add_node(&mut longer, symbol))
                .is_none()
            {
                break;
            }
            draft = longer;
            draft.entry.used += 1;
        }
        let next_table = draft.next.map_or(NONE, |next| self.table_of(next));
        draft.entry.return_table = self.return_table(table, &draft).unwrap_or(NONE);
        let path = self.finish(&draft);
        let slot = Slot::new(path, &self.paths[path as usize], next_table);
        self.tables.set(table, window, slot);
    }

    /// The table to which the last call that `draft` leaves open will return.
    fn return_table(&mut self, table: u32, draft: &Draft) -> Option<u32> {
        let last = draft.entry.pushed.checked_sub(1).filter(|_| draft.rules == Rules::Pt)?;
        let offset = draft.origin + i64::from(draft.entry.pushes[usize::from(last)]);
        let node = self.node_at(self.node(self.tables.node(table)).region, offset as u32).ok()?;
        Some(self.table_of(node))
    }

    /// The path from a table's node to just before the first instruction that needs trace, which
    /// is where a new time takes effect.
    #[inline]
    pub fn lead(&mut self, table: u32) -> u32 {
        let node = self.tables.node(table);
        if self.node(node).lead == NONE {
            self.node_mut(node).lead = self.build_lead(table);
        }
        self.node(node).lead
    }

    #[cold]
    fn build_lead(&mut self, table: u32) -> u32 {
        let (start, mut draft) = (self.draft(table), self.draft(table));
        match self.run_to_trace(&mut draft).and_then(|()| self.add_all_but_last(&mut draft)) {
            Some(()) if draft.entry.instructions == 0 => NO_LEAD,
            Some(()) => {
                draft.entry.return_table = draft.next.map_or(NONE, |next| self.table_of(next));
                self.finish(&draft)
            }
            None => self.finish(&start),
        }
    }

    fn draft(&self, table: u32) -> Draft {
        let node = self.tables.node(table);
        let origin = self.node(node).offset.into();
        let rules = self.region_of(self.node(node)).rules;
        Draft {
            entry: PathEntry::default(),
            origin,
            rules,
            next: Some(node),
            steps: self.steps.len(),
        }
    }

    fn finish(&mut self, draft: &Draft) -> u32 {
        self.steps.truncate(draft.steps);
        if draft.entry.instructions == 0 {
            return UNCACHED;
        }
        self.seal_path(draft.entry)
    }

    /// Adds the nodes that need no trace. The limit on taken branches ends any loop.
    #[inline]
    fn run_to_trace(&mut self, draft: &mut Draft) -> Option<()> {
        while !draft.rules.needs_trace(self.node(draft.next?).last) {
            self.add_node(draft, false)?;
        }
        Some(())
    }

    fn add_all_but_last(&mut self, draft: &mut Draft) -> Option<()> {
        let id = draft.next?;
        let count = self.node(id).instructions - 1;
        if count > 0 {
            let prefix = self.prefix(id, count);
            let node = *self.node(prefix);
            self.add_step(draft, Step::new(prefix, Exit::Fall), &node)?;
            draft.next = Some(self.node_at(node.region, node.end() as u32).ok()?);
            draft.entry.next = (node.end() - draft.origin) as i32;
            draft.entry.end = PathEnd::Linked;
        }
        Some(())
    }

    /// Adds the next node, unless a path cannot hold it.
    fn add_node(&mut self, draft: &mut Draft, symbol: bool) -> Option<()> {
        let id = draft.next?;
        let node = *self.node(id);
        let last = node.last;
        // A far branch may change thread, address space or mode.
        if (last.kind.is_far() || last.switches_mode) && draft.rules.needs_trace(last) {
            return None;
        }
        let is_pt = draft.rules == Rules::Pt;
        let taken = last.kind.is_branch() && (symbol || is_pt && !last.conditional);
        let exit = if taken { Exit::Taken } else { Exit::Fall };
        self.add_step(draft, Step::new(id, exit), &node)?;
        let entry = &mut draft.entry;
        if taken && draft.rules.pushes_return(last) {
            if usize::from(entry.pushed) == MAX_PUSHES {
                return None;
            }
            entry.pushes[usize::from(entry.pushed)] = (node.end() - draft.origin) as i32
                + i32::from(thumb_bit(self.region_of(&node).mode));
            entry.pushed += 1;
        }
        let (offset, next) = if is_pt && last.kind == Kind::Return {
            let Some(open_calls) = entry.pushed.checked_sub(1) else {
                let end = if symbol { PathEnd::Return } else { PathEnd::IndirectReturn };
                return draft.end(end);
            };
            entry.pushed = open_calls;
            if !symbol {
                return draft.end(PathEnd::Indirect);
            }
            let offset = draft.origin + i64::from(entry.pushes[usize::from(open_calls)]);
            (offset, self.node_at(node.region, offset as u32).ok())
        } else {
            let Some(by) = (if taken { last.displacement } else { Some(0) }) else {
                return draft.end(PathEnd::Indirect);
            };
            let offset = node.end() + i64::from(by);
            (offset, self.successor(id, taken, offset))
        };
        // Narrower addresses wrap.
        if next.is_none() && !matches!(self.region_of(&node).mode, Mode::X86_64 | Mode::A64) {
            return None;
        }
        draft.next = next;
        draft.entry.next = (offset - draft.origin).try_into().ok()?;
        draft.entry.end = if next.is_some() { PathEnd::Linked } else { PathEnd::Outside };
        Some(())
    }

    fn add_step(&mut self, draft: &mut Draft, step: Step, node: &Node) -> Option<()> {
        draft.entry.taken = draft.entry.taken.checked_add((step.exit() == Exit::Taken).into())?;
        draft.entry.instructions =
            draft.entry.instructions.checked_add(node.instructions.into())?;
        self.steps.push(step);
        draft.steps += 1;
        Some(())
    }
}

impl Draft {
    #[expect(clippy::unnecessary_wraps, reason = "it is what `add_node` returns")]
    fn end(&mut self, end: PathEnd) -> Option<()> {
        (self.entry.end, self.next) = (end, None);
        Some(())
    }
}
