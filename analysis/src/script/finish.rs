//! Writes lines out, with the indentation and the callers that their workers could not know.

use std::io::{self, Write};
use std::ops::Range;

use auxtrace_decode::Selection;

use super::Plan;
use super::callers::Past;
use super::line::Body;
use super::listing::{Form, Kind, Line, Made, Subject};
use super::merge::{Output, Page};
use super::records::{Entry, RecordText};
use super::snippet::Snippet;
use super::tail::Owner;

const INDENT: usize = 4;
pub(super) const OUTPUT_BUFFER_BYTES: usize = 64 << 10;
/// As in perf, the column of names has a multiple of this width, and shrinks only by much.
const COLUMN_STEP: usize = 32;
const COLUMN_SLACK: usize = 52;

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
    /// The width of the column of indented names.
    pub column: usize,
    past: Past,
    text: String,
    /// Those that the sheet has yet to get.
    lines: Vec<u8>,
}

impl<'a, S: Sheet> Finisher<'a, S> {
    pub fn new(plan: &'a Plan<'a>, selection: &'a Selection, sheet: S) -> Self {
        let records = RecordText::new(plan, selection);
        let (past, text, lines) = Default::default();
        Self { plan, sheet, records, column: 0, past, text, lines }
    }

    #[inline]
    fn put_line(&mut self, page: &Page, line: &Line, start: usize) {
        let base = page.stacks.as_ref().and_then(|stacks| stacks.base(line.segment as usize));
        let base = base.map(|base| base.top).unwrap_or_default();
        let is_shown = self.plan.options.graph_functions.is_empty()
            || line.shape.is_in_graph
            || base.is_in_graph;
        let part = |range| Snippet::new(&page.bytes, range);
        match line.shape.form {
            Form::Notice => self.lines.extend_from_slice(&page.bytes[start..line.end]),
            _ if !is_shown => {}
            Form::Whole => self.lines.extend_from_slice(&page.bytes[start..line.end]),
            Form::Indented { tail, name, level } => {
                let name = line.end - tail as usize..line.end - (tail - name) as usize;
                part(start..name.start).append_to::<128>(&mut self.lines);
                let depth = level.over(base.depth as usize + line.depth as usize);
                self.put_name(part(name.clone()), depth);
                part(name.end..line.end).append_to::<16>(&mut self.lines);
            }
            Form::Sample(index) => {
                self.put_sample(page, index as usize, &page.bytes[start..line.end - 1]);
            }
        }
    }

    #[inline]
    fn put_name(&mut self, name: Snippet<'_>, depth: usize) {
        let start = self.lines.len();
        if name.len() > 0 {
            let deepest = self.plan.options.max_stack;
            self.put_spaces::<192>(depth.min(deepest) * INDENT);
            if depth > deepest {
                put!(self.lines, "[{depth}] ");
            }
            name.append_to::<64>(&mut self.lines);
            let width = self.lines.len() - start;
            if width > self.column || width + COLUMN_SLACK < self.column {
                self.column = (width + INDENT).next_multiple_of(COLUMN_STEP);
            }
        }
        self.put_spaces::<64>(start + self.column - self.lines.len());
    }

    #[inline]
    fn put_spaces<const USUAL: usize>(&mut self, count: usize) {
        if count <= USUAL {
            Snippet::new(&[b' '; USUAL], 0..count).append_to::<USUAL>(&mut self.lines);
        } else {
            self.lines.resize(self.lines.len() + count, b' ');
        }
    }

    fn hand_over(&mut self) -> io::Result<()> {
        self.sheet.write_all(&self.lines)?;
        self.lines.clear();
        Ok(())
    }

    #[inline(never)]
    fn put_sample(&mut self, page: &Page, index: usize, head: &[u8]) {
        let (made, layouts): (&Made, _) = (&page.listing.samples[index], &self.plan.layouts);
        let layout = match made.subject {
            Subject::Event(Kind::Instructions) => &layouts.instructions,
            Subject::Event(Kind::Transactions) => &layouts.transactions,
            _ => return,
        };
        page.recall(index, self.plan.options.itrace.made, &mut self.past);
        let (callchain, branch_stack) = (self.past.chain[..].into(), self.past.branches[..].into());
        let body = Body { callchain, branch_stack, ..made.body() };
        self.text.clear();
        if self.plan.renderer().put_body(&mut self.text, layout, made.view, &body).is_some() {
            self.lines.extend_from_slice(head);
            self.lines.extend_from_slice(self.text.as_bytes());
        }
    }
}

impl<S: Sheet> Output for Finisher<'_, S> {
    type Error = io::Error;

    fn flow(&mut self, page: &Page, bytes: Range<usize>) -> io::Result<()> {
        if !self.plan.lists_lines {
            return self.sheet.write_all(&page.bytes[bytes]);
        }
        let mut start = bytes.start;
        for line in page.lines_in(bytes) {
            self.put_line(page, line, start);
            if S::COUNTS_LINES || self.lines.len() >= OUTPUT_BUFFER_BYTES {
                self.hand_over()?;
                self.sheet.end_line(|| Owner::Flow(page.listing.owner_at(start)));
            }
            start = line.end;
        }
        self.hand_over()
    }

    fn record(&mut self, entry: &Entry<'_>) -> io::Result<()> {
        if let Some((thread, text)) = self.records.render(entry) {
            self.sheet.write_all(text.as_bytes())?;
            self.sheet.end_line(|| Owner::Records(thread));
        }
        Ok(())
    }
}
