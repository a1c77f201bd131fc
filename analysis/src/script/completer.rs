//! Gives lines the indentation and the callers that their workers could not know.

use std::io::Write;

use super::Plan;
use super::callers::{Caller, Past};
use super::line::Body;
use super::listing::{Form, Kind, Line, Made, Subject};
use super::merge::Page;
use super::snippet::Snippet;

const INDENT: usize = 4;
/// As in perf, the column of names has a multiple of this width, and shrinks only by much.
const COLUMN_STEP: usize = 32;
const COLUMN_SLACK: usize = 52;

pub(super) struct Completer<'a> {
    plan: &'a Plan<'a>,
    /// The width of the column of indented names.
    pub column: usize,
    /// What it has completed.
    pub lines: Vec<u8>,
    past: Past,
    text: String,
}

impl<'a> Completer<'a> {
    pub fn new(plan: &'a Plan<'a>) -> Self {
        let (lines, past, text) = Default::default();
        Self { plan, column: 0, lines, past, text }
    }

    /// Adds `line`, whose text is at `start` in the page.
    #[inline]
    pub fn put_line(&mut self, page: &Page, line: &Line, start: usize) {
        let part = |range| Snippet::new(&page.bytes, range);
        match (line.shape.form, self.base_if_shown(page, line)) {
            (Form::Notice, _) | (Form::Whole, Some(_)) => {
                self.lines.extend_from_slice(&page.bytes[start..line.end]);
            }
            (_, None) => {}
            (Form::Indented { tail, name, level }, Some(base)) => {
                let name = line.end - tail as usize..line.end - (tail - name) as usize;
                part(start..name.start).append_to::<128>(&mut self.lines);
                let depth = level.over(base.depth as usize + line.depth as usize);
                self.put_name(part(name.clone()), depth);
                part(name.end..line.end).append_to::<16>(&mut self.lines);
            }
            (Form::Sample(index), Some(_)) => {
                self.put_sample(page, index as usize, &page.bytes[start..line.end - 1]);
            }
        }
    }

    /// Leaves the column as `lines` would, which mostly takes a look at only the last few.
    pub fn pass_over(&mut self, page: &Page, lines: &[Line]) {
        let width = |line: &Line| match line.shape.form {
            Form::Indented { name: name @ 1.., level, .. } => {
                let base = self.base_if_shown(page, line)?;
                let depth = level.over(base.depth as usize + line.depth as usize);
                Some(self.indentation(depth) + name as usize)
            }
            _ => None,
        };
        self.column = column_after(self.column, lines, width);
    }

    #[inline]
    fn base_if_shown(&self, page: &Page, line: &Line) -> Option<Caller> {
        let base = page.stacks.as_ref().and_then(|stacks| stacks.base(line.segment as usize));
        let base = base.map(|base| base.top).unwrap_or_default();
        let shows_all = self.plan.options.graph_functions.is_empty();
        (shows_all || line.shape.is_in_graph || base.is_in_graph).then_some(base)
    }

    /// The width of what precedes a name: spaces, and past the deepest indentation, `[depth] `.
    #[inline]
    fn indentation(&self, depth: usize) -> usize {
        let deepest = self.plan.options.max_stack;
        if depth > deepest {
            deepest * INDENT + depth.ilog10() as usize + 4
        } else {
            depth * INDENT
        }
    }

    #[inline]
    fn put_name(&mut self, name: Snippet<'_>, depth: usize) {
        let mut width = 0;
        if name.len() > 0 {
            let deepest = self.plan.options.max_stack;
            self.put_spaces::<192>(depth.min(deepest) * INDENT);
            if depth > deepest {
                put!(self.lines, "[{depth}] ");
            }
            name.append_to::<64>(&mut self.lines);
            width = self.indentation(depth) + name.len();
            self.column = fit(self.column, width);
        }
        self.put_spaces::<64>(self.column - width);
    }

    #[inline]
    fn put_spaces<const USUAL: usize>(&mut self, count: usize) {
        if count <= USUAL {
            Snippet::new(&[b' '; USUAL], 0..count).append_to::<USUAL>(&mut self.lines);
        } else {
            self.lines.resize(self.lines.len() + count, b' ');
        }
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

#[inline]
fn fit(column: usize, width: usize) -> usize {
    if (width..=width + COLUMN_SLACK).contains(&column) {
        column
    } else {
        (width + INDENT).next_multiple_of(COLUMN_STEP)
    }
}

/// At most two columns fit any width. Once later lines bring those together, earlier ones do not matter.
fn column_after<T>(column: usize, lines: &[T], width: impl Fn(&T) -> Option<usize>) -> usize {
    const { assert!(COLUMN_SLACK < 2 * COLUMN_STEP) };
    let mut count = 16;
    while count < lines.len() {
        let mut widths = lines[lines.len() - count..].iter().filter_map(&width);
        if let Some(first) = widths.next() {
            let widest = (first + COLUMN_SLACK) / COLUMN_STEP * COLUMN_STEP;
            let both = [first.next_multiple_of(COLUMN_STEP), widest];
            let [narrow, wide] = widths.fold(both, |both, width| both.map(|it| fit(it, width)));
            if narrow == wide {
                return narrow;
            }
        }
        count *= 8;
    }
    lines.iter().filter_map(width).fold(column, fit)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_last_lines_give_the_column_that_all_would(
            steps in 0..8_usize,
            (least, spread) in (1..200_usize, 1..70_usize),
            lines in prop::collection::vec(prop::option::of(0..1000_usize), 0..300),
        ) {
            let width = |line: &Option<usize>| line.map(|it| least + it % spread);
            let expected = lines.iter().filter_map(width).fold(steps * COLUMN_STEP, fit);
            prop_assert_eq!(column_after(steps * COLUMN_STEP, &lines, width), expected);
        }
    }
}
