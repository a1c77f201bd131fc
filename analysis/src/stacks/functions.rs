//! Numbers for the functions that frames are of.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use auxtrace_images::{Extent, Image, ImageId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::shards::DetachedImage;

/// Workers number functions as they meet them, so no output may depend on these numbers.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub(crate) struct FunctionId(pub u32);

impl FunctionId {
    /// Whatever is at an address where nothing is mapped.
    pub const UNKNOWN: Self = Self(0);
    pub const NOT_TRACED: Self = Self(1);
    pub const SWITCHED_OUT: Self = Self(2);
    pub const LOST: Self = Self(3);
    pub(super) const LABELS: [&str; 4] = ["[unknown]", "[not traced]", "[switched out]", "[lost]"];

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Function {
    /// No code, but a stand-in for time or for an address.
    Label(&'static str),
    /// `start` is a file offset.
    Code { image: Arc<Image>, start: u64, symbol: Option<u32> },
    /// The same, from a partial result, with no code at hand.
    Detached { image: Arc<DetachedImage>, start: u64, symbol: Option<Arc<str>> },
}

impl Function {
    /// Its symbol, or else `image+offset`. It is not escaped.
    pub fn name(&self) -> Cow<'_, str> {
        self.symbol().unwrap_or_else(|| {
            let start = self.start().unwrap_or(0);
            format!("{}+{start:#x}", file_name(self.image_name())).into()
        })
    }

    /// The path of its image; empty for a label.
    pub fn image_name(&self) -> &str {
        match self {
            Self::Label(_) => "",
            Self::Code { image, .. } => image.name(),
            Self::Detached { image, .. } => &image.name,
        }
    }

    /// Its file offset; `None` for a label.
    pub fn start(&self) -> Option<u64> {
        self.place().map(|(_, start)| start)
    }

    /// An order that is the same in every run.
    pub fn sort_key(&self) -> (Cow<'_, str>, &str, Option<(u64, usize)>) {
        (self.name(), self.image_name(), self.place().map(|(image, start)| (start, image)))
    }

    pub(super) fn symbol(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Label(label) => Some(Cow::Borrowed(label)),
            Self::Code { image, symbol, .. } => Some(image.symbol((*symbol)?)?.name.into()),
            Self::Detached { symbol, .. } => symbol.as_deref().map(Cow::Borrowed),
        }
    }

    /// The number of its image and its offset, which no other function has.
    pub(super) fn place(&self) -> Option<(usize, u64)> {
        match self {
            Self::Label(_) => None,
            Self::Code { image, start, .. } => Some((image.id().index(), *start)),
            Self::Detached { image, start, .. } => Some((image.number, *start)),
        }
    }

    /// A function without a symbol that starts `offset` bytes into this one.
    fn inner(mut self, offset: u32) -> Self {
        let moved = |start: &u64| start.wrapping_add(offset.into());
        match &mut self {
            Self::Label(_) => {}
            Self::Code { start, symbol, .. } => (*start, *symbol) = (moved(start), None),
            Self::Detached { start, symbol, .. } => (*start, *symbol) = (moved(start), None),
        }
        self
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// What it means for control to arrive in a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Role {
    #[default]
    Function,
    /// Code that works for whoever jumps to it: a function's cold part, or a branch thunk.
    Fragment,
    /// Its indirect jump goes to another stack.
    StackSwitch,
    /// Any number of functions, whose borders are unknown.
    Unbounded,
}

impl Role {
    fn of(image: &Image, extent: &Extent) -> Self {
        const THUNKS: [&str; 7] = [
            "__x86_indirect_",
            "__x86_return_thunk",
            "__llvm_retpoline_",
            "__llvm_slsblr_thunk",
            "srso_",
            "retbleed_",
            "its_return_thunk",
        ];
        const SWITCHES: [&str; 5] =
            ["setcontext", "swapcontext", "gogo", "runtime.gogo", "jump_fcontext"];
        let name = extent.symbol.and_then(|index| image.linkage_name(index)).unwrap_or_default();
        if !extent.is_function {
            Self::Unbounded
        } else if name.contains(".cold") || THUNKS.iter().any(|thunk| name.starts_with(thunk)) {
            Self::Fragment
        } else if SWITCHES.contains(&name.trim_start_matches('_').trim_end_matches(".abi0")) {
            Self::StackSwitch
        } else {
            Self::Function
        }
    }
}

/// An instruction, by its function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub function: FunctionId,
    pub offset: u32,
    pub role: Role,
}

impl Place {
    pub const UNKNOWN: Self =
        Self { function: FunctionId::UNKNOWN, offset: 0, role: Role::Unbounded };

    /// Whether a call would come here.
    #[inline]
    pub fn is_entry(self) -> bool {
        self.offset == 0 && matches!(self.role, Role::Function | Role::StackSwitch)
    }
}

struct Registry {
    ids: FxHashMap<(usize, u64), FunctionId>,
    functions: Vec<Function>,
}

/// Every function met so far, shared by all workers.
pub(crate) struct Functions(Mutex<Registry>);

impl Default for Functions {
    fn default() -> Self {
        Self::from_list(FunctionId::LABELS.map(Function::Label).into())
    }
}

impl Functions {
    pub(super) fn from_list(functions: Vec<Function>) -> Self {
        let numbered = functions.iter().zip(0..);
        let ids = numbered.filter_map(|(it, id)| Some((it.place()?, FunctionId(id)))).collect();
        Self(Mutex::new(Registry { ids, functions }))
    }

    /// This takes a lock, so keep what it gives.
    pub fn get(&self, id: FunctionId) -> Function {
        self.lock().functions[id.index()].clone()
    }

    /// The function at a file offset. This takes the lock too.
    #[cfg(feature = "parquet")]
    pub fn at(&self, image: &Arc<Image>, offset: u64) -> FunctionId {
        let extent = image.extent_at(offset);
        self.id(image, extent.start, extent.symbol)
    }

    /// The names of those that are code.
    pub fn names(&self) -> Vec<String> {
        let code = &self.lock().functions[FunctionId::LABELS.len()..];
        code.iter().map(|function| function.name().into_owned()).collect()
    }

    /// All so far, by [`FunctionId::index`].
    pub fn list(&self) -> Vec<Function> {
        self.lock().functions.clone()
    }

    /// All, by [`FunctionId::index`].
    pub fn into_list(self) -> Vec<Function> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner).functions
    }

    fn id(&self, image: &Arc<Image>, start: u64, symbol: Option<u32>) -> FunctionId {
        let function = Function::Code { image: Arc::clone(image), start, symbol };
        self.number((image.id().index(), start), function)
    }

    fn number(&self, place: (usize, u64), function: Function) -> FunctionId {
        let Registry { ids, functions } = &mut *self.lock();
        *ids.entry(place).or_insert_with(|| {
            functions.push(function);
            FunctionId(functions.len() as u32 - 1)
        })
    }

    fn lock(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One thread's way into [`Functions`], which remembers what it found.
pub(super) struct Finder<'a> {
    functions: &'a Functions,
    known: FxHashMap<(ImageId, u64), (FunctionId, Role)>,
    called: FxHashMap<(FunctionId, u32), FunctionId>,
    /// Answers by their offset, each with the offsets for which it holds.
    recent: Vec<Option<(ImageId, Range<u64>, Place)>>,
}

impl<'a> Finder<'a> {
    const RECENT: usize = 2048;
    const STRETCH_BYTES: u64 = 128;

    pub fn new(functions: &'a Functions) -> Self {
        let (known, called) = Default::default();
        Self { functions, known, called, recent: vec![None; Self::RECENT] }
    }

    /// The place at a file offset, and the offset up to which its function stays the same.
    #[inline]
    pub fn place(&mut self, image: &Arc<Image>, offset: u64) -> (Place, u64) {
        let index = (offset / Self::STRETCH_BYTES) as usize % Self::RECENT;
        match &self.recent[index] {
            Some((id, offsets, place)) if *id == image.id() && offsets.contains(&offset) => {
                let offset = place.offset.saturating_add(within(offset - offsets.start));
                (Place { offset, ..*place }, offsets.end)
            }
            _ => self.find(image, offset, index),
        }
    }

    #[inline(never)]
    fn find(&mut self, image: &Arc<Image>, offset: u64, index: usize) -> (Place, u64) {
        let extent = image.extent_at(offset);
        let (function, role) = *self.known.entry((image.id(), extent.start)).or_insert_with(|| {
            (self.functions.id(image, extent.start, extent.symbol), Role::of(image, &extent))
        });
        let place = Place { function, offset: within(offset - extent.start), role };
        self.recent[index] = Some((image.id(), offset..extent.end, place));
        (place, extent.end)
    }

    /// The function that a call to `place` runs. Where borders are unknown, one starts there.
    #[inline]
    pub fn callee(&mut self, place: Place) -> FunctionId {
        if place.role == Role::Unbounded { self.unbounded_callee(place) } else { place.function }
    }

    #[inline(never)]
    fn unbounded_callee(&mut self, Place { function, offset, .. }: Place) -> FunctionId {
        *self.called.entry((function, offset)).or_insert_with(|| {
            let inner = self.functions.get(function).inner(offset);
            inner.place().map_or(function, |place| self.functions.number(place, inner))
        })
    }
}

fn within(distance: u64) -> u32 {
    distance.try_into().unwrap_or(u32::MAX)
}
