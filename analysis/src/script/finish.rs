//! Writes lines and records out, once they are complete.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use auxtrace_decode::Selection;

use super::Plan;
use super::backlog::Backlog;
use super::completer::Completer;
use super::merge::{Loan, Output};
use super::records::{Entry, RecordText};
use super::tail::Owner;

pub(super) const OUTPUT_BUFFER_BYTES: usize = 64 << 10;
/// One thread keeps up with this many, and sharing its work out would cost a tenth more CPU.
const MOST_WORKERS_PER_COMPLETER: usize = 4;
/// Lines that may be indented further could fill any amount of memory while they are held back.
const DEEPEST_HELD_BACK: usize = 256;

/// Where finished lines go.
pub(super) trait Sheet: Write {
    /// Whether it must be told of each line.
    const COUNTS_LINES: bool = true;

    /// What was written since the last call is one line or sample.
    fn end_line(&mut self, _owner: impl FnOnce() -> Owner) {}
}

impl<W: Write> Sheet for io::BufWriter<W> {
    const COUNTS_LINES: bool = false;
}

pub(super) struct Finisher<'a, S> {
    plan: &'a Plan<'a>,
    pub sheet: S,
    records: RecordText<'a>,
    pub completer: Completer<'a>,
    /// If other threads complete the lines.
    backlog: Option<Backlog<'a>>,
}

impl<'a, S: Sheet> Finisher<'a, S> {
    pub fn new(plan: &'a Plan<'a>, selection: &'a Selection, threads: usize, sheet: S) -> Self {
        let shares_work = threads > MOST_WORKERS_PER_COMPLETER
            && plan.options.max_stack <= DEEPEST_HELD_BACK
            && plan.lists_lines
            && !S::COUNTS_LINES;
        Self {
            plan,
            sheet,
            records: RecordText::new(plan, selection),
            completer: Completer::new(plan),
            backlog: shares_work.then(|| Backlog::new(plan, threads)),
        }
    }

    fn hand_over(&mut self) -> io::Result<()> {
        self.sheet.write_all(&self.completer.lines)?;
        self.completer.lines.clear();
        Ok(())
    }
}

impl<S: Sheet> Output for Finisher<'_, S> {
    type Error = io::Error;

    fn flow(&mut self, page: &Arc<Loan>, bytes: Range<usize>) -> io::Result<()> {
        if !self.plan.lists_lines {
            return self.sheet.write_all(&page.bytes[bytes]);
        }
        let lines = page.listing.lines_in(bytes);
        if let Some(backlog) = &mut self.backlog {
            return backlog.add_lines(page, lines, &mut self.completer, &mut self.sheet);
        }
        for (start, line) in page.listing.lines_with_starts(lines) {
            self.completer.put_line(page, line, start);
            if S::COUNTS_LINES || self.completer.lines.len() >= OUTPUT_BUFFER_BYTES {
                self.hand_over()?;
                self.sheet.end_line(|| Owner::Flow(page.listing.owner_at(start)));
            }
        }
        self.hand_over()
    }

    fn record(&mut self, entry: &Entry<'_>) -> io::Result<()> {
        let Some((thread, text)) = self.records.render(entry) else { return Ok(()) };
        if let Some(backlog) = &mut self.backlog {
            return backlog.add_text(text, self.completer.column, &mut self.sheet);
        }
        self.sheet.write_all(text.as_bytes())?;
        self.sheet.end_line(|| Owner::Records(thread));
        Ok(())
    }

    fn end(&mut self) -> io::Result<()> {
        self.backlog.as_mut().map_or(Ok(()), |backlog| backlog.write_to(&mut self.sheet))
    }
}
