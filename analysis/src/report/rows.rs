//! Grouping costs into rows by the sort keys.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use auxtrace_decode::Scene;
use auxtrace_images::{Image, SourceLine};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::profiler::Profile;
use super::{Options, SortKey, View};
use crate::cost::Cost;
use crate::count::Count;
use crate::crew::{Crew, ROWS_PER_JOB};
use crate::stacks::entries::Calls;
use crate::stacks::{Function, file_name};

/// Who ran something, as far as it is known and the report sorts by it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Owner {
    /// The thread's name. It is not escaped.
    pub comm: Option<Arc<[u8]>>,
    /// The process.
    pub pid: Option<i32>,
    /// The thread.
    pub tid: Option<i32>,
}

impl Owner {
    /// `None` if the options leave the thread out.
    pub(super) fn of(scene: &Scene<'_>, options: &Options) -> Option<Self> {
        let thread = scene.thread.filter(|thread| thread.tid != -1);
        options.admits_comm(scene.comm).then(|| Self {
            comm: scene.comm.filter(|_| options.sorts_by(SortKey::Comm)).map(Arc::from),
            pid: thread.filter(|_| options.sorts_by(SortKey::Process)).map(|it| it.pid),
            tid: thread.filter(|_| options.sorts_by(SortKey::Thread)).map(|it| it.tid),
        })
    }
}

/// What a row's instructions have in common, as far as it is known and the report sorts by it.
/// No text is escaped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Key {
    /// The function's symbol, or else `image+offset`. It also stands in for an unknown line.
    pub function: Option<Arc<str>>,
    /// The path of the image.
    pub image: Option<Arc<str>>,
    /// Whether these are copies of the function that were inlined into others.
    pub is_inlined: bool,
    /// Tells functions of one name apart.
    pub(super) start: u64,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// The line in it.
    pub line: Option<u32>,
    /// The thread or process.
    pub owner: Owner,
}

impl Key {
    /// Whether an offset stands in for the function's name.
    pub(super) fn is_nameless(&self) -> bool {
        self.function
            .as_deref()
            .zip(self.image.as_deref())
            .is_some_and(|(name, image)| name == format!("{}+{:#x}", file_name(image), self.start))
    }
}

/// Instructions, and their time in the unit of
/// [`Trace::time_base`](auxtrace_decode::Trace::time_base).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Amount {
    /// How many ran.
    pub instructions: u64,
    /// How long they took.
    pub time: u64,
}

impl Amount {
    pub(super) fn add(&mut self, other: Self) {
        self.instructions.grow(other.instructions);
        self.time = self.time.saturating_add(other.time);
    }

    /// What to rank by, the costliest first.
    pub(super) fn rank(self, options: &Options) -> Reverse<(u64, u64, u64)> {
        Reverse((if options.by_time { self.time } else { 0 }, self.instructions, self.time))
    }
}

impl From<Cost> for Amount {
    fn from(cost: Cost) -> Self {
        Self { instructions: cost.runs, time: cost.ns() }
    }
}

/// The cost of one function, or of whatever else the report sorts by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// What it is about.
    pub key: Key,
    /// Without its callees.
    pub own: Amount,
    /// With its callees and the time away within them, in a [`View`] that has call stacks.
    pub total: Option<Amount>,
    /// Entries by call or tail call.
    pub calls: u64,
}

/// A row's cost in a form that adds up exactly.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Sum {
    cost: Cost,
    calls: Calls,
}

impl Sum {
    pub fn add(&mut self, other: Self) {
        self.cost.add(other.cost, 1);
        self.calls.add(other.calls);
    }

    /// `None` if nothing ran.
    pub fn row(self, key: Key) -> Option<Row> {
        let row = Row { key, own: self.cost.into(), total: None, calls: self.calls.count() };
        (row.own.instructions > 0 || row.calls > 0).then_some(row)
    }
}

/// Makes keys, with one copy of each function's names.
pub(super) struct Keys<'a> {
    options: &'a Options,
    functions: &'a [Function],
    names: FxHashMap<usize, (Arc<str>, Arc<str>)>,
}

impl<'a> Keys<'a> {
    pub fn new(options: &'a Options, functions: &'a [Function]) -> Self {
        Self { options, functions, names: FxHashMap::default() }
    }

    /// The name and image of the function with this index.
    pub fn names(&mut self, function: usize) -> (Arc<str>, Arc<str>) {
        let it = &self.functions[function];
        let names = || (it.name().into(), it.image_name().into());
        self.names.entry(function).or_insert_with(names).clone()
    }

    /// `None` if the options leave this code out.
    pub fn key(&mut self, owner: &Owner, function: usize, source: &Source) -> Option<Key> {
        let (options, (name, image)) = (self.options, self.names(function));
        let name = source.inlined.as_deref().map_or(name, Arc::from);
        if !options.admits(&self.functions[function], &name) {
            return None;
        }
        let mut key = Key { owner: owner.clone(), ..Key::default() };
        let by_source = options.sort.iter().any(|key| key.is_source());
        if let Some(line) = source.line.as_ref().filter(|_| by_source) {
            key.file = Some(Arc::clone(&line.file));
            key.line = options.sorts_by(SortKey::Line).then_some(line.line);
        }
        if options.sorts_by(SortKey::Function)
            || (options.sorts_by(SortKey::Line) && key.file.is_none())
        {
            (key.function, key.is_inlined) = (Some(name), source.inlined.is_some());
            key.start = self.functions[function].start().filter(|_| !key.is_inlined).unwrap_or(0);
        }
        if options.sorts_by(SortKey::Image) || key.function.is_some() {
            key.image = Some(image);
        }
        Some(key)
    }
}

/// What DWARF says of an instruction.
#[derive(Default)]
pub(super) struct Source {
    pub line: Option<SourceLine>,
    /// The innermost function, if it was inlined.
    pub inlined: Option<String>,
}

impl Source {
    pub fn at(image: &Image, offset: u64, with_inlined: bool) -> Self {
        let Ok(lines) = image.lines() else { return Self::default() };
        let frames = if with_inlined { lines.frames_at(offset) } else { Vec::new() };
        let is_inlined = frames.len() > 1;
        let inlined = frames.into_iter().next().filter(|_| is_inlined).and_then(|it| it.function);
        Self { line: lines.line_at(offset), inlined }
    }
}

/// By file, why images lack some or all of their lines. A missing image is a problem of the flow's.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LineProblems(BTreeMap<String, String>);

impl LineProblems {
    pub fn of<'a>(images: impl Iterator<Item = &'a Arc<Image>>) -> Self {
        let found = images.filter_map(|image| image.lines().map_or_else(Some, |it| it.damage()));
        Self(found.map(|error| (error.file.clone(), error.to_string())).collect())
    }

    pub fn add(&mut self, other: Self) {
        for (file, problem) in other.0 {
            if self.0.get(&file).is_none_or(|ours| problem < *ours) {
                self.0.insert(file, problem);
            }
        }
    }

    pub fn into_list(self) -> Vec<String> {
        self.0.into_values().collect()
    }
}

/// Sums by key and, where the key has an image, by what is known of that.
pub(super) type Grouped<T> = FxHashMap<(Option<T>, Key), Sum>;

/// The sums of a flat profile, and why some have no source lines. Images of one path are
/// kept apart if `tell` gives different answers for them.
pub(super) fn group<T: Eq + Hash + Send>(
    profile: &Profile,
    options: &Options,
    tell: impl Fn(&Image) -> T + Sync,
) -> (Grouped<T>, LineProblems) {
    // An image answers one question about lines at a time.
    let crew = Crew::new(if options.needs_lines() { 1 } else { profile.threads });
    let keyed = crew.stream(profile.sites.all.chunks(ROWS_PER_JOB), |sites| {
        let mut keys = Keys::new(options, &profile.functions);
        let (mut sums, mut images) = (Vec::with_capacity(sites.len()), BTreeMap::new());
        for site in sites {
            let (owner, function) =
                (&profile.sites.owners[site.owner as usize], site.spot.function.index());
            let (mut source, mut its_image) = (Source::default(), None);
            if let Function::Code { image, start, .. } = &profile.functions[function] {
                its_image = Some(&**image);
                if options.needs_lines() && options.admits_image(image.name()) {
                    images.insert(image.id(), image);
                    let offset = start + u64::from(site.spot.offset);
                    source = Source::at(image, offset, options.view == View::Inlined);
                }
            }
            let mut add = |source: &Source, sum| {
                let place = |key: Key| (its_image.filter(|_| key.image.is_some()).map(&tell), key);
                sums.extend(keys.key(owner, function, source).map(|key| (place(key), sum)));
            };
            if source.inlined.is_none() || site.calls == Calls::default() {
                add(&source, Sum { cost: site.cost, calls: site.calls });
            } else {
                // A function may begin with code of another, which is not thereby called.
                add(&source, Sum { cost: site.cost, ..Sum::default() });
                add(
                    &Source { inlined: None, ..source },
                    Sum { calls: site.calls, ..Sum::default() },
                );
            }
        }
        (sums, images)
    });
    let (mut sums, mut images) = (Grouped::default(), BTreeMap::new());
    sums.reserve(profile.functions.len());
    for (more, their_images) in keyed {
        for (place, sum) in more {
            sums.entry(place).or_default().add(sum);
        }
        images.extend(their_images);
    }
    (sums, LineProblems::of(images.into_values()))
}
