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
/// A page takes memory even if it has few lines.
const LINES_PER_PAGE: usize = 128;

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
}

impl<'a> Backlog<'a> {
    pub fn new(plan: &'a Plan<'a>, threads: usize) -> Self {
        Self { plan, crew: Crew::new(threads), jobs: Vec::new(), used: 0 }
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
            let job = self.job_with_room(ahead.column, out)?;
            let some = lines.start..lines.end.min(lines.start + job.room.div_ceil(weight));
            let for_page = if some.start == 0 { LINES_PER_PAGE } else { 0 };
            job.room = job.room.saturating_sub(some.len() * weight + for_page);
            ahead.pass_over(page, &page.listing.lines[some.clone()]);
            lines.start = some.end;
            job.pieces.push(Piece::Lines(Arc::clone(page), some));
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
