//! One file's worth of code.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Once, OnceLock};

use crate::contents::Contents;
use crate::elf::Layout;
use crate::extents::{Extent, UnwindTable};
use crate::files::{Files, Need, RecordedName};
use crate::missing::NamedBy;
use crate::recorded::Recorded;
use crate::symbols::{self, SymbolTable};
use crate::{
    BuildId, Lines, LinesError, LinesProblem, Mapping, Missing, Origin, SearchPaths, SourceLine,
    Symbol,
};

/// An image's number in its [`Images`](crate::Images): from zero, in the order they were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImageId(pub(crate) u32);

impl ImageId {
    /// The number, for indexing a table.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) enum Source {
    Recorded { wanted: Recorded, named_by: NamedBy },
    File(PathBuf),
    Memory(Contents),
    Absent(Missing),
}

impl Source {
    pub(crate) fn memory(bytes: Vec<u8>) -> Self {
        Self::Memory(Contents::from_bytes(bytes))
    }
}

/// An executable, a library or a run of raw code. It is opened once, on first use.
pub struct Image {
    id: ImageId,
    name: Box<str>,
    source: Source,
    search: Arc<SearchPaths>,
    files: Files,
    opened: OnceLock<Result<Contents, Missing>>,
    debug_file: OnceLock<Option<Contents>>,
    symbols: OnceLock<SymbolTable>,
    unwind_table: OnceLock<UnwindTable>,
    lines: OnceLock<Result<Box<Lines>, LinesError>>,
    damaged_lines_notice: Once,
}

impl Image {
    pub(crate) fn new(
        id: ImageId,
        name: &str,
        source: Source,
        search: Arc<SearchPaths>,
        files: Files,
    ) -> Self {
        let (opened, symbols) = (OnceLock::new(), OnceLock::new());
        Self {
            id,
            name: name.into(),
            source,
            search,
            files,
            opened,
            debug_file: OnceLock::new(),
            symbols,
            unwind_table: OnceLock::new(),
            lines: OnceLock::new(),
            damaged_lines_notice: Once::new(),
        }
    }

    /// Its number among the images of the trace.
    pub fn id(&self) -> ImageId {
        self.id
    }

    /// The path as it was recorded or given. Invalid UTF-8 is replaced; control characters stay.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole file, indexed by file offset. A mapping may reach past its end.
    pub fn bytes(&self) -> Result<&[u8], &Missing> {
        self.contents().map(Contents::bytes)
    }

    /// Whether anything has asked for its bytes from a file.
    #[doc(hidden)]
    pub fn was_opened(&self) -> bool {
        self.opened.get().is_some()
    }

    /// Where the bytes came from.
    pub fn origin(&self) -> Result<Origin<'_>, &Missing> {
        let contents = self.contents()?;
        let is_verified = self.recorded_build_id().is_some();
        Ok(Origin { place: contents.place, path: contents.path(), is_verified })
    }

    /// The build ID that the recording gives.
    pub fn recorded_build_id(&self) -> Option<&BuildId> {
        let Source::Recorded { wanted, .. } = &self.source else { return None };
        wanted.build_id.as_ref()
    }

    /// Whether it holds 32-bit code; `None` unless it is an ELF file.
    pub fn is_32_bit(&self) -> Option<bool> {
        Some(self.layout()?.is_32_bit)
    }

    /// The build ID in the file.
    pub fn build_id(&self) -> Option<&BuildId> {
        self.layout()?.build_id.as_ref()
    }

    /// The address that the ELF file gives to the byte at `file_offset`, if that byte is loaded.
    pub fn offset_to_address(&self, file_offset: u64) -> Option<u64> {
        self.layout()?.offset_to_address(file_offset)
    }

    /// The file offset, address and size of each segment that is loaded from the ELF file.
    #[doc(hidden)]
    pub fn segments(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        let segments = self.layout().into_iter().flat_map(|elf| &elf.segments);
        segments.map(|segment| (segment.file_offset, segment.address, segment.size))
    }

    /// The file offset of the byte that the ELF file puts at `address`.
    pub fn address_to_offset(&self, address: u64) -> Option<u64> {
        self.layout()?.address_to_offset(address)
    }

    /// The executable segments, at the file's own addresses or moved so that its lowest segment
    /// of any kind starts at `base`. There are none unless it is an ELF file.
    pub fn executable_mappings(
        self: &Arc<Self>,
        base: Option<u64>,
    ) -> Result<Vec<Mapping>, &Missing> {
        let segments = self.contents()?.layout.as_ref().map_or(&[][..], |elf| &elf.segments);
        let lowest = segments.iter().map(|segment| segment.address).min();
        let bias = base.zip(lowest).map_or(0, |(base, lowest)| base.wrapping_sub(lowest));
        let executable = segments.iter().filter(|segment| segment.executable && segment.size > 0);
        Ok(executable
            .map(|segment| {
                let start = segment.address.wrapping_add(bias);
                let end = start.saturating_add(segment.size);
                Mapping::new(start, end, segment.file_offset, Arc::clone(self))
            })
            .collect())
    }

    /// The innermost symbol that covers `file_offset`.
    pub fn symbol_at(&self, file_offset: u64) -> Option<Symbol<'_>> {
        self.symbol(self.symbol_table()?.index_at(file_offset)?)
    }

    /// The symbol with this [`index`](Symbol::index); `None` past the last.
    pub fn symbol(&self, index: u32) -> Option<Symbol<'_>> {
        self.symbol_table()?.get(index, self.bytes().unwrap_or_default())
    }

    /// The name of the symbol with this index, as the linker knew it.
    pub fn linkage_name(&self, index: u32) -> Option<Cow<'_, str>> {
        self.symbol_table()?.linkage_name(index, self.bytes().unwrap_or_default())
    }

    /// The function that holds `file_offset`, or else the stretch between two. It reads no names.
    pub fn extent_at(&self, file_offset: u64) -> Extent {
        let (symbol, around) =
            self.symbol_table().map_or((None, 0..u64::MAX), |table| table.around(file_offset));
        if symbol.is_some() {
            return Extent { start: around.start, end: around.end, symbol, is_function: true };
        }
        let read = || Some(UnwindTable::read(self.bytes().ok()?, self.layout()?));
        self.unwind_table.get_or_init(|| read().unwrap_or_default()).narrow(around, file_offset)
    }

    /// Its source lines, from the DWARF in it or in its debug file.
    pub fn lines(&self) -> Result<&Lines, &LinesError> {
        let load =
            || Lines::load(self.name(), self.contents().ok(), || self.debug_file()).map(Box::new);
        self.lines.get_or_init(load).as_deref()
    }

    /// The source line of the instruction at `file_offset`, for a caller that can do without.
    /// Damaged DWARF becomes one of the search's [`Notices`](crate::Notices).
    pub fn line_at(&self, file_offset: u64) -> Option<SourceLine> {
        let lines = self.lines();
        let line = lines.ok().and_then(|lines| lines.line_at(file_offset));
        if let Some(error) = lines.map_or_else(Some, Lines::damage)
            && matches!(error.problem, LinesProblem::Damaged(_))
        {
            self.damaged_lines_notice.call_once(|| self.search.stores.notices().add(error));
        }
        line
    }

    /// The address that the file's `.symtab` gives to `name`.
    pub(crate) fn address_of(&self, name: &str) -> Option<u64> {
        self.offset_to_address(symbols::offset_of(name, self.bytes().ok()?, self.layout()?)?)
    }

    /// Supplies the symbols, before any is asked for.
    pub(crate) fn set_symbols(&self, table: SymbolTable) {
        self.symbols.get_or_init(|| table);
    }

    fn symbol_table(&self) -> Option<&SymbolTable> {
        if let Some(table) = self.symbols.get() {
            return Some(table);
        }
        let (bytes, layout) = (self.bytes().ok()?, self.layout()?);
        let report = |error| {
            let (name, notices) = (self.name(), self.search.stores.notices());
            notices.add(format_args!("the .gnu_debugdata of {name} was skipped: {error}"));
        };
        let load = || SymbolTable::load(bytes, layout, || self.debug_file(), report);
        Some(self.symbols.get_or_init(load))
    }

    fn debug_file(&self) -> Option<&Contents> {
        let find = || {
            let (name, image) = (self.name(), self.contents().ok()?);
            let need = Need::Debug(image.build_id().map_or(name.into(), BuildId::to_string));
            self.files.find(need, || self.search.find_debug_file(name, image)).ok()
        };
        self.debug_file.get_or_init(find).as_ref()
    }

    fn layout(&self) -> Option<&Layout> {
        self.contents().ok()?.layout.as_ref()
    }

    fn contents(&self) -> Result<&Contents, &Missing> {
        let missing = |cause, named_by| Missing { name: self.name().to_owned(), cause, named_by };
        match &self.source {
            Source::Memory(contents) => return Ok(contents),
            Source::Absent(missing) => return Err(missing),
            Source::File(path) => self.opened.get_or_init(|| {
                self.files.code_at(path).map_err(|cause| missing(cause, NamedBy::User))
            }),
            Source::Recorded { wanted, named_by } => self.opened.get_or_init(|| {
                let guest =
                    self.search.symfs.as_deref().filter(|_| matches!(named_by, NamedBy::Guest));
                let need =
                    Need::Code(RecordedName::new(&wanted.path, wanted.build_id.as_ref(), guest));
                self.files
                    .find(need, || {
                        self.search.find(wanted).or_else(|cause| {
                            crate::vdso::or_own(cause, wanted.build_id.as_ref())
                                .map(|own| own.at(crate::Place::RunningKernel))
                        })
                    })
                    .map_err(|cause| missing(cause, *named_by))
            }),
        }
        .as_ref()
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("id", &self.id)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
