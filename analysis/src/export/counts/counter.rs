//! Counting paths, and expanding them into runs and jumps.
//!
//! A run may begin many paths before the one in which it ends. So a path is counted together with
//! its **lead**: how many bytes of the open run lie before it.

use std::sync::Arc;

use auxtrace_decode::flow::{Chunk, Code, Consumer, Event, Path, Range, Time};
use auxtrace_images::{Image, ImageId};
use auxtrace_isa::Kind;
use rustc_hash::FxHashMap;

use super::borders::{Borders, Piece};
use super::table::Table;
use super::tally::{Jump, Run, Tally};
use crate::{Problems, by_path};

/// Set in a lead while the open run is the chunk's first, which may have begun in another chunk.
const FIRST_RUN: u32 = 1 << 31;
/// Stands for the lead of a path whose first run is left to the joining of chunks.
const RUN_IS_HEAD: u32 = u32::MAX;
/// No path has this index. After a release, its ending is that of the last path.
const RELEASED: usize = 0;

/// What a path does to the lead: `lead & kept` + `added`.
#[derive(Clone, Copy, Default)]
struct Carry {
    kept: u32,
    added: u32,
}

#[derive(Default)]
pub(super) struct Counter {
    /// By path with its lead, and by the distance from its start to the next address.
    visits: Table<2>,
    /// By path.
    carries: Vec<Carry>,
    /// By path: its last range, if that leaves a run open.
    endings: Vec<Option<Piece>>,
    lead: u32,
    last_path: usize,
    borders: Borders,
    stream: usize,
    pub tallies: Tallies,
    pub problems: Problems,
}

/// The totals of one trace's images.
#[derive(Default)]
pub(super) struct Tallies {
    pub images: FxHashMap<ImageId, Arc<Image>>,
    /// By the image's index.
    pub counts: Vec<Tally>,
}

impl Tallies {
    pub fn of(&mut self, image: ImageId) -> &mut Tally {
        if image.index() >= self.counts.len() {
            self.counts.resize_with(image.index() + 1, Tally::default);
        }
        &mut self.counts[image.index()]
    }

    pub fn add_run(&mut self, piece: Piece) {
        *self.of(piece.image).runs.entry(piece.run).or_default() += 1;
    }
}

impl Counter {
    #[cold]
    fn first_visit(&mut self, &path: &Path<'_>, mut lead: u32) {
        self.learn(path);
        if lead & FIRST_RUN != 0
            && let Some(range) = path.ranges().find(ends_run)
        {
            let length = u64::from(lead ^ FIRST_RUN) + range.end().wrapping_sub(path.start());
            self.borders.head = Some(piece_of(&range).stretched_to(length));
        }
        if lead & FIRST_RUN != 0 {
            lead = RUN_IS_HEAD;
        }
        if !self.visits.hit(key(path, lead)) {
            self.visits.insert(key(path, lead));
        }
    }

    fn learn(&mut self, path: Path<'_>) {
        let index = path.id().index();
        let (mut carry, mut open) = (Carry { kept: u32::MAX, added: 0 }, None);
        for range in path.ranges() {
            if ends_run(&range) {
                (carry, open) = (Carry::default(), None);
            } else {
                carry.added += range.end().wrapping_sub(range.start()) as u32;
                open = Some(range);
            }
        }
        *by_path::entry(&mut self.carries, index) = carry;
        *by_path::entry(&mut self.endings, index) = open.as_ref().map(piece_of);
    }

    /// Ends the open run where flow has come to.
    fn take_open_run(&mut self) -> (Option<Piece>, bool) {
        let lead = std::mem::take(&mut self.lead);
        let length = u64::from(lead & !FIRST_RUN);
        let ending = self.endings.get(self.last_path).copied().flatten().filter(|_| length > 0);
        (ending.map(|ending| ending.stretched_to(length)), lead & FIRST_RUN != 0)
    }

    fn cut(&mut self) {
        match self.take_open_run() {
            (piece, true) => self.borders.head = piece,
            (Some(piece), false) => self.tallies.add_run(piece),
            (None, false) => {}
        }
    }

    /// `path` starts at address 0, and went on to `next`. `seen` has the ranges met so far.
    fn expand(&mut self, path: Path<'_>, lead: u32, next: u64, count: u64, seen: &mut Vec<bool>) {
        let mut run_start = (lead != RUN_IS_HEAD).then(|| u64::from(lead).wrapping_neg());
        let last = path.ranges().len() - 1;
        for (at, range) in path.ranges().enumerate() {
            let index = range.id().index();
            seen.resize(seen.len().max(index + 1), false);
            let is_new = !std::mem::replace(&mut seen[index], true);
            let (image, piece) = (range.image(), piece_of(&range));
            if is_new {
                self.tallies.images.entry(image.id()).or_insert_with(|| Arc::clone(image));
            }
            let tally = self.tallies.of(piece.image);
            let Run { last: from, end, .. } = piece.run;
            match range.branch() {
                Some(branch) if !branch.taken => tally.forks.extend(is_new.then_some((from, end))),
                Some(branch) if matches!(branch.kind, Kind::Jump | Kind::Call | Kind::Return) => {
                    let to = if at == last { next } else { branch.to };
                    let to = target(image, from, to.wrapping_sub(branch.from));
                    let is_return = branch.kind == Kind::Return;
                    *tally.jumps.entry(Jump { from, to, is_return }).or_default() += count;
                    if is_new && branch.kind == Kind::Call {
                        tally.return_sites.insert(end);
                    }
                }
                _ => {}
            }
            if ends_run(&range) {
                let next_start = if at == last { 0 } else { range.branch().map_or(0, |it| it.to) };
                if let Some(start) = run_start.replace(next_start) {
                    let run = piece.stretched_to(range.end().wrapping_sub(start)).run;
                    *tally.runs.entry(run).or_default() += count;
                }
            }
        }
    }
}

impl Consumer for Counter {
    type Output = Borders;

    fn begin_chunk(&mut self, chunk: &Chunk) {
        (self.stream, self.lead) = (chunk.stream, FIRST_RUN);
    }

    fn path(&mut self, path: Path<'_>) {
        self.paths(std::iter::once(path));
    }

    #[inline]
    fn paths<'p>(&mut self, paths: impl DoubleEndedIterator<Item = Path<'p>> + Clone) {
        self.visits.warm(paths.clone());
        by_path::warm(&self.carries, paths.clone(), |carry| carry.kept);
        let (mut lead, mut last_path) = (self.lead, self.last_path);
        for path in paths {
            // No key has a lead of the first run, so that takes no test here.
            if !self.visits.hit(key(path, lead)) {
                self.first_visit(&{ path }, lead);
            }
            last_path = path.id().index();
            let carry = self.carries[last_path];
            lead = (lead & carry.kept).wrapping_add(carry.added);
        }
        (self.lead, self.last_path) = (lead, last_path);
    }

    fn event(&mut self, event: &Event, _: Time) {
        self.problems.record(event, self.stream);
        if matches!(
            event,
            Event::Begin { .. }
                | Event::End { .. }
                | Event::Interrupt { .. }
                | Event::Gap { .. }
                | Event::Error(_)
                | Event::Deselected
        ) {
            self.cut();
        }
    }

    fn end_chunk(&mut self) -> Borders {
        match self.take_open_run() {
            (head, true) => Borders { head, head_is_open: true, tail: None },
            (tail, false) => Borders { tail, ..std::mem::take(&mut self.borders) },
        }
    }

    fn release(&mut self, code: Code<'_>) {
        let mut seen = Vec::new();
        for ([key, next], count) in std::mem::take(&mut self.visits).into_counts() {
            let path = code.path(key as u32 as usize, 0);
            self.expand(path, (key >> 32) as u32, next, count, &mut seen);
        }
        if let Some(&ending) = self.endings.get(self.last_path) {
            (self.endings[RELEASED], self.last_path) = (ending, RELEASED);
        }
    }
}

#[inline]
fn key(path: Path<'_>, lead: u32) -> [u64; 2] {
    [path.id().index() as u64 | u64::from(lead) << 32, path.next().wrapping_sub(path.start())]
}

/// Whether the next instruction, if any, is not the next of this image.
fn ends_run(range: &Range<'_>) -> bool {
    range.branch().is_some_and(|branch| branch.taken)
        || piece_of(range).run.end >= range.image().bytes().map_or(0, |file| file.len() as u64)
}

fn piece_of(range: &Range<'_>) -> Piece {
    let first = range.file_offset();
    let offset = |address: u64| first + address.wrapping_sub(range.start());
    let run = Run { first, last: offset(range.last()), end: offset(range.end()) };
    Piece { image: range.image().id(), run }
}

/// The file offset of what was `distance` bytes from the instruction at `from`, if `image` has it.
fn target(image: &Image, from: u64, distance: u64) -> Option<u64> {
    match image.offset_to_address(from) {
        Some(address) => image.address_to_offset(address.wrapping_add(distance)),
        None => Some(from.wrapping_add(distance))
            .filter(|&to| image.bytes().is_ok_and(|file| to < file.len() as u64)),
    }
}
