//! Numbers for the functions that frames are of.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use auxtrace_images::{Extent, Image, ImageId};
use rustc_hash::FxHashMap;

/// Workers number functions as they meet them, so no output may depend on these numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FunctionId(pub u32);

impl FunctionId {
    /// Whatever is at an address where nothing is mapped.
    pub const UNKNOWN: Self = Self(0);
    pub const NOT_TRACED: Self = Self(1);
    pub const SWITCHED_OUT: Self = Self(2);
    pub const LOST: Self = Self(3);
    const LABELS: [&str; 4] = ["[unknown]", "[not traced]", "[switched out]", "[lost]"];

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
}

impl Function {
    /// Its symbol, or else `image+offset`. It is not escaped.
    pub fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Label(label) => Cow::Borrowed(label),
            Self::Code { image, start, symbol } => match symbol.and_then(|it| image.symbol(it)) {
                Some(symbol) => symbol.name.into(),
                None => format!("{}+{start:#x}", file_name(image.name())).into(),
            },
        }
    }

    /// The path of its image; empty for a label.
    pub fn image_name(&self) -> &str {
        match self {
            Self::Label(_) => "",
            Self::Code { image, .. } => image.name(),
        }
    }

    /// An order that is the same in every run.
    pub fn sort_key(&self) -> (Cow<'_, str>, &str, u64, Option<ImageId>) {
        match self {
            Self::Label(_) => (self.name(), "", 0, None),
            Self::Code { image, start, .. } => {
                (self.name(), image.name(), *start, Some(image.id()))
            }
        }
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// What it means for control to arrive in a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    ids: FxHashMap<(ImageId, u64), FunctionId>,
    functions: Vec<Function>,
}

/// Every function met so far, shared by all workers.
pub(crate) struct Functions(Mutex<Registry>);

impl Default for Functions {
    fn default() -> Self {
        let functions = FunctionId::LABELS.map(Function::Label).into();
        Self(Mutex::new(Registry { ids: FxHashMap::default(), functions }))
    }
}

impl Functions {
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

    /// All, by [`FunctionId::index`].
    pub fn into_list(self) -> Vec<Function> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner).functions
    }

    fn id(&self, image: &Arc<Image>, start: u64, symbol: Option<u32>) -> FunctionId {
        let Registry { ids, functions } = &mut *self.lock();
        *ids.entry((image.id(), start)).or_insert_with(|| {
            functions.push(Function::Code { image: Arc::clone(image), start, symbol });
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
            match self.functions.get(function) {
                Function::Code { image, start, .. } => {
                    self.functions.id(&image, start + u64::from(offset), None)
                }
                Function::Label(_) => function,
            }
        })
    }
}

fn within(distance: u64) -> u32 {
    distance.try_into().unwrap_or(u32::MAX)
}
