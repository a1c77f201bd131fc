//! Holds lines back, in their final order, until there are enough to complete on all threads.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use super::Plan;
use super::completer::Completer;
use super::merge::Loan;
use crate::crew::Crew;

/// Their text should fit a core's cache.
const LINES_PER_JOB: usize = 2048;
/// A page that has few lines may still have the room of a full one.
const PAGE_BYTES_PER_THREAD: usize = 4 << 20;
const LEAST_PAGE_BYTES: usize = 64 << 10;

enum Piece {
    /// By their places in the page's listing.
    Lines(Arc<Loan>, Range<usize>),
    Text(Box<str>),
}

struct Job<'a> {
    pieces: Vec<Piece>,
    /// For how many more lines.
    room: usize,
    completer: Completer<'a>,
}

impl Job<'_> {
    fn complete(&mut self) {
        self.completer.lines.clear();
        for piece in self.pieces.drain(..) {
            match piece {
                Piece::Text(text) => self.completer.lines.extend_from_slice(text.as_bytes()),
                Piece::Lines(page, lines) => {
                    for (start, line) in page.listing.lines_with_starts(lines) {
                        self.completer.put_line(&page, line, start);
                    }
                }
            }
        }
    }
}

pub(super) struct Backlog<'a> {
    plan: &'a Plan<'a>,
    crew: Crew,
    /// They are used again, for their memory.
    jobs: Vec<Job<'a>>,
    used: usize,
    /// The memory of the pages that the jobs hold, and its limit.
    page_bytes: usize,
    most_page_bytes: usize,
}

impl<'a> Backlog<'a> {
    pub fn new(plan: &'a Plan<'a>, threads: usize) -> Self {
        let (crew, most_page_bytes) = (Crew::new(threads), threads * PAGE_BYTES_PER_THREAD);
        Self { plan, crew, jobs: Vec::new(), used: 0, page_bytes: 0, most_page_bytes }
    }

    /// `ahead` has passed over all earlier lines, and passes over these.
    pub fn add_lines(
        &mut self,
        page: &Arc<Loan>,
        mut lines: Range<usize>,
        ahead: &mut Completer<'_>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let reach = self.plan.options.itrace.made;
        let weight = reach.callers.saturating_add(reach.branches).clamp(1, LINES_PER_JOB);
        while !lines.is_empty() {
            self.job_with_room(ahead.column, out)?;
            let is_held_already = Arc::strong_count(page) > 1;
            if !is_held_already {
                self.page_bytes += page.memory().max(LEAST_PAGE_BYTES);
            }
            let job = &mut self.jobs[self.used - 1];
            let some = lines.start..lines.end.min(lines.start + job.room.div_ceil(weight));
            job.room = job.room.saturating_sub(some.len() * weight);
            ahead.pass_over(page, &page.listing.lines[some.clone()]);
            lines.start = some.end;
            job.pieces.push(Piece::Lines(Arc::clone(page), some));
        }
        if self.page_bytes >= self.most_page_bytes {
            self.write_to(out)?;
        }
        Ok(())
    }

    /// Adds a record's lines, which leave `column` as it is.
    pub fn add_text(&mut self, text: &str, column: usize, out: &mut impl Write) -> io::Result<()> {
        let job = self.job_with_room(column, out)?;
        job.room = job.room.saturating_sub(text.lines().count());
        job.pieces.push(Piece::Text(text.into()));
        Ok(())
    }

    /// Completes and writes all that it holds.
    pub fn write_to(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.page_bytes = 0;
        let jobs = &mut self.jobs[..std::mem::take(&mut self.used)];
        self.crew.map(&mut *jobs, Job::complete);
        jobs.iter().try_for_each(|job| out.write_all(&job.completer.lines))
    }

    fn job_with_room(&mut self, column: usize, out: &mut impl Write) -> io::Result<&mut Job<'a>> {
        if self.jobs[..self.used].last().is_none_or(|job| job.room == 0) {
            if self.used == self.crew.batch_len() {
                self.write_to(out)?;
            }
            if self.used == self.jobs.len() {
                let completer = Completer::new(self.plan);
                self.jobs.push(Job { pieces: Vec::new(), room: 0, completer });
            }
            let job = &mut self.jobs[self.used];
            (job.room, job.completer.column) = (LINES_PER_JOB, column);
            self.used += 1;
        }
        Ok(&mut self.jobs[self.used - 1])
    }
}

#[cfg(test)]
mod tests {
    use auxtrace_decode::{OpenOptions, Trace};

    use super::super::Options;
    use super::super::listing::Shape;
    use super::super::merge::{Page, Pool};
    use super::*;

    #[test]
    fn roomy_pages_with_few_lines_are_not_held_for_long() {
        let demo = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/demo/perf.data");
        let (trace, options) =
            (Trace::open([demo], &OpenOptions::default()).unwrap(), Options::default());
        let plan = Plan::new(&trace, &options).unwrap();
        let (mut backlog, mut ahead) = (Backlog::new(&plan, 2), Completer::new(&plan));
        let (pool, mut out) = (Pool::default(), Vec::new());
        for written in ["", "line\nline\n"] {
            let mut page = Page::default();
            page.bytes.reserve(PAGE_BYTES_PER_THREAD);
            page.bytes.extend(b"line\n");
            page.listing.add_line(page.bytes.len(), Shape::default(), 0);
            backlog.add_lines(&pool.lend(page), 0..1, &mut ahead, &mut out).unwrap();
            assert_eq!(out, written.as_bytes());
        }
    }
}
