//! The bodies of lines, rendered once for each piece of code.

use std::num::NonZeroU64;
use std::ops::Range as Span;

use auxtrace_decode::flow::{Path, Range};
use auxtrace_images::View;
use rustc_hash::FxHashMap;

use super::flags::Flags;
use super::listing::Shape;
use super::snippet::Snippet;
use crate::by_path;

/// Past this size, and its share of what follows, a worker's cache starts afresh.
const OWN_BYTES: usize = 10 << 20;
const SHARED_BYTES: usize = 30 << 20;

/// The address space, and the flags of every line. Its spare value keeps a slot at 32 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scope(NonZeroU64);

impl Scope {
    #[inline]
    pub fn new(view: View, context: Flags) -> Self {
        Self(NonZeroU64::MIN | (u64::from(view.id()) << 17 | u64::from(context.bits()) << 1))
    }
}

/// Everything besides the instructions on which their text depends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Key {
    start: u64,
    next: u64,
    scope: Scope,
}

/// Positions in one of the cache's lists.
type Slice = Span<u32>;

#[inline]
fn widen(slice: &Slice) -> Span<usize> {
    slice.start as usize..slice.end as usize
}

/// A map from an id and a key, for ids that mostly come with the same key as last time.
#[derive(Default)]
struct Table {
    recent: Vec<Option<(Key, Slice)>>,
    displaced: FxHashMap<(usize, Key), Slice>,
}

impl Table {
    #[inline]
    fn get(&self, id: usize, key: Key) -> Option<Slice> {
        match self.recent.get(id)?.as_ref()? {
            (known, slice) if *known == key => Some(slice.clone()),
            _ => self.displaced.get(&(id, key)).cloned(),
        }
    }

    fn insert(&mut self, id: usize, key: Key, slice: Slice) {
        if let Some((key, slice)) = by_path::entry(&mut self.recent, id).replace((key, slice)) {
            self.displaced.insert((id, key), slice);
        }
    }

    /// Those that grow with the number of keys, rather than with the decoder's own cache.
    fn bytes(&self) -> usize {
        self.displaced.capacity() * size_of::<((usize, Key), Slice)>()
    }
}

/// Bodies, end to end.
#[derive(Default)]
pub(super) struct Bodies {
    pub text: String,
    lines: Vec<Slice>,
    /// If lines are listed, each one's shape, and how many of its range's instructions precede it.
    pub shapes: Vec<(Shape, u32)>,
}

impl Bodies {
    /// Makes a line of the text that was added since the last.
    pub fn end_line(&mut self) {
        self.lines.push(self.lines.last().map_or(0, |last| last.end)..self.text.len() as u32);
    }
}

#[derive(Default)]
pub(super) struct Cache {
    bodies: Bodies,
    /// Each range's part of `bodies.lines`.
    ranges: Table,
    /// The lines of paths, as parts of `bodies.text`.
    path_lines: Vec<Slice>,
    /// Their shapes, counting from the start of the path.
    path_shapes: Vec<(Shape, u32)>,
    /// Each path's part of `path_lines`.
    paths: Table,
    most_bytes: usize,
}

impl Cache {
    pub fn for_one_of(threads: usize) -> Self {
        Self { most_bytes: OWN_BYTES + SHARED_BYTES / threads.max(1), ..Self::default() }
    }

    pub fn clear(&mut self) {
        *self = Self { most_bytes: self.most_bytes, ..Self::default() };
    }

    /// Finds `path`'s lines, for which `next` stands for where it led.
    #[inline]
    pub fn lines(&self, path: Path<'_>, next: u64, scope: Scope) -> Option<Span<usize>> {
        let key = Key { start: path.start(), next, scope };
        self.paths.get(path.id().index(), key).as_ref().map(widen)
    }

    /// Prepares for `paths` to be looked up.
    #[inline]
    pub fn warm<'p>(&self, paths: impl Iterator<Item = Path<'p>>) {
        by_path::warm(&self.paths.recent, paths, |entry| {
            let first = entry.as_ref().map_or(0, |(_, lines)| lines.start as usize);
            let line = self.path_lines.get(first).map_or(0, |line| line.start as usize);
            let shape = self.path_shapes.get(first).map_or(0, |(_, before)| *before);
            shape ^ self.bodies.text.as_bytes().get(line).map_or(0, |&byte| byte.into())
        });
    }

    #[inline]
    pub fn bodies(&self, lines: Span<usize>) -> impl ExactSizeIterator<Item = Snippet<'_>> {
        let text = self.bodies.text.as_bytes();
        self.path_lines[lines].iter().map(move |line| Snippet::new(text, widen(line)))
    }

    #[inline]
    pub fn shapes(&self, lines: Span<usize>) -> &[(Shape, u32)] {
        &self.path_shapes[lines]
    }

    /// Adds the lines that were not found. `render` adds those of a range that is new to `scope`.
    pub fn add(
        &mut self,
        path: Path<'_>,
        next: u64,
        scope: Scope,
        is_shown: impl Fn(Range<'_>) -> bool,
        mut render: impl FnMut(Range<'_>, &mut Bodies),
    ) -> Span<usize> {
        let key = Key { start: path.start(), next, scope };
        if self.bytes() > self.most_bytes {
            self.clear();
        }
        let first = self.path_lines.len() as u32;
        let mut before = 0;
        for range in path.ranges() {
            let earlier = before;
            before += range.instructions();
            if !is_shown(range) {
                continue;
            }
            let next = range.branch().map_or(0, |branch| branch.to);
            let (id, key) = (range.id().index(), Key { start: range.start(), next, ..key });
            let lines = self.ranges.get(id, key).unwrap_or_else(|| {
                let first = self.bodies.lines.len() as u32;
                render(range, &mut self.bodies);
                let lines = first..self.bodies.lines.len() as u32;
                self.ranges.insert(id, key, lines.clone());
                lines
            });
            self.path_lines.extend_from_slice(&self.bodies.lines[widen(&lines)]);
            let shapes = self.bodies.shapes.get(widen(&lines)).unwrap_or_default();
            self.path_shapes.extend(shapes.iter().map(|&(shape, nth)| (shape, earlier + nth)));
        }
        let lines = first..self.path_lines.len() as u32;
        self.paths.insert(path.id().index(), key, lines.clone());
        widen(&lines)
    }

    fn bytes(&self) -> usize {
        let lines = self.bodies.lines.len() + self.path_lines.len();
        let tables = self.ranges.bytes() + self.paths.bytes();
        let shapes =
            (self.bodies.shapes.len() + self.path_shapes.len()) * size_of::<(Shape, u32)>();
        self.bodies.text.len() + lines * size_of::<Slice>() + shapes + tables
    }
}
