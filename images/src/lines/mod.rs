//! Source lines and inlined functions, from DWARF.

mod error;
mod rows;
mod sections;

use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};

use addr2line::{Context, Location};
use rustc_hash::FxHashSet;

pub use self::error::{LinesError, LinesProblem};
pub use self::rows::LineRow;
use self::sections::{Dwarf, Reader};
use crate::contents::Contents;
use crate::elf::Layout;
use crate::symbols::demangle;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SourceLine {
    /// The path as the compiler saw it. Invalid UTF-8 is replaced; control characters stay.
    pub file: Arc<str>,
    /// From one; zero for code that the compiler gave to no line.
    pub line: u32,
}

/// A function that an instruction belongs to, and the place in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFrame {
    /// The demangled name, without parameters.
    pub function: Option<String>,
    /// The instruction's own line, or that of the call which was inlined.
    pub line: Option<SourceLine>,
}

/// An image's DWARF. Each compilation unit is parsed when it is first asked about.
///
/// Lookups take turns at a lock, so a caller that asks about one offset often should remember
/// the answer.
pub struct Lines {
    /// The file that holds the DWARF.
    file: String,
    layout: Layout,
    dwarf: Arc<Dwarf>,
    finder: Mutex<Finder>,
    damage: OnceLock<LinesError>,
    unit_check: Once,
}

struct Finder {
    context: Context<Reader>,
    paths: Paths,
}

/// One copy of each source file's path.
#[derive(Default)]
struct Paths(FxHashSet<Arc<str>>);

impl Paths {
    fn line(&mut self, location: &Location<'_>) -> Option<SourceLine> {
        let path = location.file?;
        let file = self.0.get(path).cloned().unwrap_or_else(|| {
            let file = Arc::<str>::from(path);
            self.0.insert(Arc::clone(&file));
            file
        });
        Some(SourceLine { file, line: location.line.unwrap_or(0) })
    }
}

impl Lines {
    pub(crate) fn load<'a>(
        name: &str,
        image: Option<&Contents>,
        debug_file: impl FnOnce() -> Option<&'a Contents>,
    ) -> Result<Self, LinesError> {
        let error = |file: &str, problem| LinesError { file: file.to_owned(), problem };
        let image = image.ok_or_else(|| error(name, LinesProblem::NoFile))?;
        let layout = image.layout.as_ref().ok_or_else(|| error(name, LinesProblem::NoDwarf))?;
        let read = |contents: &Contents| {
            let file = contents.path().map_or(name.into(), |path| path.to_string_lossy());
            (sections::read(contents.bytes()).and_then(|dwarf| Self::new(&file, layout, dwarf)))
                .map_err(|problem| error(&file, problem))
        };
        read(image).or_else(|own| debug_file().map_or(Err(own), read))
    }

    fn new(file: &str, layout: &Layout, dwarf: Dwarf) -> Result<Self, LinesProblem> {
        let dwarf = Arc::new(dwarf);
        let context = Context::from_arc_dwarf(Arc::clone(&dwarf)).map_err(LinesProblem::damaged)?;
        Ok(Self {
            file: file.to_owned(),
            layout: layout.clone(),
            dwarf,
            finder: Mutex::new(Finder { context, paths: Paths::default() }),
            damage: OnceLock::new(),
            unit_check: Once::new(),
        })
    }

    /// The line of the instruction at `file_offset`; in inlined code, the innermost one.
    pub fn line_at(&self, file_offset: u64) -> Option<SourceLine> {
        let address = self.address_of(file_offset)?;
        let Finder { context, paths } = &mut *self.finder();
        let Some(location) = self.unless_damaged(context.find_location(address))? else {
            self.check_units();
            return None;
        };
        paths.line(&location)
    }

    /// The functions that the instruction at `file_offset` belongs to, innermost first. All but
    /// the last were inlined into the next. There are none if DWARF does not cover it.
    pub fn frames_at(&self, file_offset: u64) -> Vec<SourceFrame> {
        let Some(address) = self.address_of(file_offset) else { return Vec::new() };
        let Finder { context, paths } = &mut *self.finder();
        let mut read = || {
            let mut frames = Vec::new();
            let mut found = context.find_frames(address).skip_all_loads()?;
            while let Some(frame) = found.next()? {
                frames.push(SourceFrame {
                    function: frame.function.map(|function| demangle(function.name.bytes())),
                    line: frame.location.and_then(|location| paths.line(&location)),
                });
            }
            Ok(frames)
        };
        let frames = self.unless_damaged(read()).unwrap_or_default();
        if frames.is_empty() {
            self.check_units();
        }
        frames
    }

    /// The first damage that a lookup met and skipped.
    pub fn damage(&self) -> Option<&LinesError> {
        self.damage.get()
    }

    /// `addr2line` overflows at the last address, where no range of DWARF's can have code.
    fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.layout.offset_to_address(file_offset).filter(|&address| address != u64::MAX)
    }

    /// `addr2line` silently skips a unit that it cannot open, so a miss may be damage.
    fn check_units(&self) {
        let check = || {
            let mut units = self.dwarf.units();
            while let Some(header) = units.next()? {
                self.dwarf.unit(header)?;
            }
            Ok(())
        };
        self.unit_check.call_once(|| _ = self.unless_damaged(check()));
    }

    fn finder(&self) -> MutexGuard<'_, Finder> {
        self.finder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unless_damaged<T>(&self, result: gimli::Result<T>) -> Option<T> {
        let describe =
            |error| LinesError { file: self.file.clone(), problem: LinesProblem::damaged(error) };
        result.map_err(|error| self.damage.get_or_init(|| describe(error))).ok()
    }
}
