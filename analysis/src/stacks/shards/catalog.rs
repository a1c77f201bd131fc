//! Functions without their code, under keys that hold in other processes and recordings.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::parts::ImageKey;
use crate::stacks::{Function, FunctionId};

const LABELS: usize = FunctionId::LABELS.len();

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DetachedImage {
    /// Orders the images of one recording, and tells apart those that are otherwise alike.
    pub number: usize,
    key: ImageKey,
    pub name: String,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    image: usize,
    start: u64,
    symbol: Option<Arc<str>>,
}

/// When two functions at one offset are the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    /// As within one recording.
    Image,
    /// Whatever the paths of their images.
    Build,
}

/// Each function's new number, by its old one.
pub(crate) struct Renumbering(Vec<FunctionId>);

impl Renumbering {
    /// It leaves the labels and `more` functions as they are.
    fn identity(more: usize) -> Self {
        Self((0..(LABELS + more) as u32).map(FunctionId).collect())
    }

    #[inline]
    pub fn get(&self, old: FunctionId) -> FunctionId {
        self.0[old.index()]
    }
}

/// The functions that ran, by [`FunctionId::index`] after the labels.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Catalog {
    images: Vec<DetachedImage>,
    entries: Vec<Entry>,
    is_by_build: bool,
}

impl Catalog {
    /// Its order does not depend on which worker met a function first.
    pub(super) fn new(functions: &[Function]) -> (Self, Renumbering) {
        let places = functions.iter().enumerate();
        let mut places: Vec<_> = places.filter_map(|(old, it)| Some((it.place()?, old))).collect();
        places.sort_unstable();
        let (mut catalog, mut ids) = (Self::default(), Renumbering::identity(places.len()));
        for ((number, start), old) in places {
            let function = &functions[old];
            if catalog.images.last().is_none_or(|last| last.number != number) {
                let key = match function {
                    Function::Code { image, .. } => ImageKey::of(image),
                    Function::Detached { image, .. } => image.key.clone(),
                    Function::Label(_) => continue,
                };
                let name = function.image_name().to_owned();
                catalog.images.push(DetachedImage { number, key, name });
            }
            let (image, symbol) = (catalog.images.len() - 1, function.symbol().map(Arc::from));
            ids.0[old] = catalog.push(Entry { image, start, symbol });
        }
        (catalog, ids)
    }

    /// Adds the functions that it lacks. Of several names for one thing, the least stays.
    pub(super) fn absorb(&mut self, other: Self, likeness: Likeness) -> Renumbering {
        self.is_by_build = likeness == Likeness::Build;
        let images = self.absorb_images(other.images);
        let own = self.entries.iter().zip(LABELS as u32..);
        let mut known: FxHashMap<_, _> =
            own.map(|(entry, id)| (self.key(entry), FunctionId(id))).collect();
        let mut ids = Renumbering::identity(0);
        for mut entry in other.entries {
            entry.image = images[entry.image];
            let symbol = entry.symbol.clone();
            let id = *known.entry(self.key(&entry)).or_insert_with(|| self.push(entry));
            let kept = &mut self.entries[id.index() - LABELS].symbol;
            *kept = kept.take().into_iter().chain(symbol).min();
            ids.0.push(id);
        }
        ids
    }

    /// All, by [`FunctionId::index`].
    pub fn into_list(self) -> Vec<Function> {
        let mut order: Vec<_> = self.images.into_iter().enumerate().collect();
        order.sort_by(|a, b| a.1.cmp(&b.1));
        let images: BTreeMap<_, _> = (order.into_iter().enumerate())
            .map(|(number, (index, image))| (index, Arc::new(DetachedImage { number, ..image })))
            .collect();
        let code = self.entries.into_iter().map(|Entry { image, start, symbol }| {
            Function::Detached { image: Arc::clone(&images[&image]), start, symbol }
        });
        FunctionId::LABELS.map(Function::Label).into_iter().chain(code).collect()
    }

    /// An order that does not depend on that of merging.
    pub fn sort_key(&self, id: FunctionId) -> impl Ord {
        let entry = id.index().checked_sub(LABELS).map(|index| &self.entries[index]);
        entry.map(|it| (&self.images[it.image].key, it.start, self.key(it).2)).ok_or(id.0)
    }

    pub(super) fn is_by_build(&self) -> bool {
        self.is_by_build
    }

    pub(super) fn has(&self, id: FunctionId) -> bool {
        id.index() < LABELS + self.entries.len()
    }

    pub(super) fn is_sound(&self) -> bool {
        self.entries.iter().all(|entry| entry.image < self.images.len())
    }

    /// Gives each its index here.
    fn absorb_images(&mut self, others: Vec<DetachedImage>) -> Vec<usize> {
        let is_by_build = self.is_by_build;
        let key = |it: &DetachedImage| (it.key.clone(), (!is_by_build).then_some(it.number));
        let mut known: FxHashMap<_, _> = self.images.iter().map(key).zip(0..).collect();
        let place = |image: DetachedImage| {
            let index = *known.entry(key(&image)).or_insert(self.images.len());
            let number = if is_by_build { 0 } else { image.number };
            match self.images.get_mut(index) {
                Some(kept) if image.name < kept.name => kept.name = image.name,
                Some(_) => {}
                None => self.images.push(DetachedImage { number, ..image }),
            }
            index
        };
        others.into_iter().map(place).collect()
    }

    /// A JIT makes the same bytes for different functions, so without a build ID the name counts.
    fn key(&self, entry: &Entry) -> (usize, u64, Option<Arc<str>>) {
        let has_id = matches!(self.images[entry.image].key, ImageKey::BuildId(_));
        let symbol = entry.symbol.as_ref().filter(|_| self.is_by_build && !has_id);
        (entry.image, entry.start, symbol.cloned())
    }

    fn push(&mut self, entry: Entry) -> FunctionId {
        self.entries.push(entry);
        FunctionId((LABELS + self.entries.len() - 1) as u32)
    }
}
