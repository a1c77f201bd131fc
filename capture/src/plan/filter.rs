//! Address filters: from perf's syntax, with symbols, to the kernel's, with numbers.
//!
//! ```text
//! filter|tracestop|start|stop  SYMBOL [#N] | ADDRESS | *  [/ LAST_SYMBOL [#N] | SIZE]  [@ FILE]
//! ```

use std::fmt::Write;
use std::fs;
use std::ops::Range;
use std::sync::Arc;

use auxtrace_images::{Image, Images, Symbol};
use auxtrace_perf_data::AttrFlags;
use auxtrace_text::number;
use object::{Object, ObjectSymbol};

use super::pmu::Pmu;
use super::trace::Hardware;
use super::{Context, Scope};
use crate::doctor::Fault;
use crate::machine::Machine;

const SEPARATORS: [char; 4] = [' ', ',', '\t', '\n'];
const SUGGESTIONS: usize = 8;

/// One filter, as written.
struct Filter<'a> {
    action: &'a str,
    first: Place<'a>,
    last: Option<Place<'a>>,
    file: Option<&'a str>,
}

/// A number, `*` or a symbol, and which of the symbols of that name, from 1.
#[derive(Clone, Copy)]
struct Place<'a> {
    text: &'a str,
    occurrence: Option<usize>,
}

/// All the `--filter` options, as one string for the kernel.
pub(super) fn resolve(
    hardware: Hardware,
    pmu: &Pmu,
    flags: AttrFlags,
    context: &Context<'_>,
) -> Result<Option<String>, Fault> {
    let mut filters = Vec::new();
    for text in &context.options.filters {
        filters.extend(Parser(text).filters().ok_or_else(|| {
            let fix = "write filter, tracestop, start or stop, then SYMBOL, FIRST / LAST, \
                       ADDRESS / SIZE or *, then @ FILE unless it is in the kernel";
            Fault::new(format!("`{text}` is not an address filter"), fix)
        })?);
    }
    check_hardware(&filters, hardware, pmu)?;
    let resolved = filters.iter().map(|filter| filter.resolve(flags, context));
    let resolved = resolved.collect::<Result<Vec<_>, _>>()?;
    Ok((!resolved.is_empty()).then(|| resolved.join(",")))
}

fn check_hardware(filters: &[Filter<'_>], hardware: Hardware, pmu: &Pmu) -> Result<(), Fault> {
    let most = pmu.address_filters();
    if filters.len() > most {
        let problem = format!("{} takes {most} address filters, not {}", pmu.name, filters.len());
        let fix = if most == 0 { "leave out --filter" } else { "join ranges as FIRST / LAST" };
        return Err(Fault::new(problem, fix));
    }
    let all_among = |actions: &[&str]| filters.iter().all(|f| actions.contains(&f.action));
    let fix = match hardware {
        Hardware::IntelPt if !all_among(&["filter", "tracestop"]) => "use filter and tracestop",
        Hardware::CoreSight if !all_among(&["filter"]) && !all_among(&["start", "stop"]) => {
            "use either filter, or start and stop"
        }
        _ => return Ok(()),
    };
    Err(Fault::new(format!("{} does not support these kinds of filter", pmu.name), fix))
}

impl Filter<'_> {
    fn resolve(&self, flags: AttrFlags, context: &Context<'_>) -> Result<String, Fault> {
        let symbols = match self.file {
            Some(_) if context.scope == Scope::System => {
                let problem = "a filter in a file cannot apply to whole CPUs";
                return Err(Fault::new(problem, "trace a command, -p or -t instead of -a or -C"));
            }
            Some(file) => Symbols::of_file(file)?,
            None if flags.contains(AttrFlags::EXCLUDE_KERNEL) => {
                let problem =
                    format!("`{}` names no file, and the kernel is not traced", self.first.text);
                return Err(Fault::new(problem, "add `@ FILE`, or give the event the k modifier"));
            }
            None => Symbols::Kernel(context.machine),
        };
        let range = self.range(&symbols)?;
        let action = self.action.trim_start_matches("trace");
        let mut text = format!("{action} {:#x}", range.start);
        if self.is_range() {
            let _ = write!(text, "/{:#x}", range.end - range.start);
        }
        if let Symbols::File(image) = &symbols {
            let _ = write!(text, "@{}", image.name());
        }
        Ok(text)
    }

    fn is_range(&self) -> bool {
        matches!(self.action, "filter" | "tracestop")
    }

    fn range(&self, symbols: &Symbols<'_>) -> Result<Range<u64>, Fault> {
        let first = match number(self.first.text) {
            Some(address) => address..address,
            None => symbols.find(self.first)?,
        };
        let end = match self.last.map(|last| (last, number(last.text))) {
            None => first.end,
            Some((_, Some(size))) => first.start.wrapping_add(size),
            Some((last, None)) => symbols.find(last)?.end,
        };
        let problem = format!("`{} {}` has the wrong extent", self.action, self.first.text);
        match (self.is_range(), self.last) {
            (true, _) if end <= first.start => {
                Err(Fault::new(problem, "give a size above zero, or a later symbol, after `/`"))
            }
            (false, Some(_)) => Err(Fault::new(problem, "give start and stop a single place")),
            _ => Ok(first.start..end),
        }
    }
}

enum Symbols<'a> {
    File(Arc<Image>),
    Kernel(&'a Machine),
}

impl Symbols<'_> {
    fn of_file(file: &str) -> Result<Self, Fault> {
        let unusable = |why: &dyn std::fmt::Display| {
            Fault::new(format!("cannot filter in {file}: {why}"), "name a program or a library")
        };
        let path = fs::canonicalize(file).map_err(|error| unusable(&error))?;
        if path.to_str().is_none_or(|path| path.contains(SEPARATORS)) {
            let problem = format!("the kernel cannot filter in {}", path.display());
            return Err(Fault::new(problem, "use a path in UTF-8, without spaces or commas"));
        }
        let image = Images::default().add_file(path);
        if image.is_32_bit().is_none() {
            return Err(unusable(&"it is not a readable ELF file"));
        }
        Ok(Self::File(image))
    }

    /// File offsets, or kernel addresses.
    fn find(&self, place: Place<'_>) -> Result<Range<u64>, Fault> {
        let name = place.text;
        if let (Self::File(image), "*") = (self, name) {
            return Ok(0..image.bytes().map_or(0, |bytes| bytes.len() as u64));
        }
        let (owner, all) = match self {
            Self::File(image) => (image.name(), file_symbols(image)),
            Self::Kernel(machine) => ("the kernel", kernel_symbols(machine)?),
        };
        let found: Vec<_> = all.iter().filter(|(n, _)| n == name).map(|(_, range)| range).collect();
        let index = place.occurrence.unwrap_or(usize::from(found.len() == 1)).wrapping_sub(1);
        if let Some(&range) = found.get(index) {
            return Ok(range.clone());
        }
        if !found.is_empty() {
            let choices =
                (1..).zip(&found).map(|(n, at)| format!("`{name} #{n}` at {:#x}", at.start));
            let fix = format!("choose {}", choices.collect::<Vec<_>>().join(", or "));
            return Err(Fault::new(format!("{owner} has {} of `{name}`", found.len()), fix));
        }
        let hint = if matches!(self, Self::Kernel(_)) { "add `@ FILE`, or " } else { "" };
        let fix = format!("{hint}give ADDRESS / SIZE{}", suggestions(name, &all));
        Err(Fault::new(format!("{owner} has no symbol `{name}`"), fix))
    }
}

type Named = (String, Range<u64>);

/// The names most like `name`: those that contain it, then those that start as it does.
pub(crate) fn suggestions(name: &str, all: &[Named]) -> String {
    let shared = |other: &str| other.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
    let mut names: Vec<_> = all.iter().map(|(name, _)| name.as_str()).collect();
    names.sort_by_key(|&n| (!n.contains(name), std::cmp::Reverse(shared(n)), n.len(), n));
    names.dedup();
    names.truncate(SUGGESTIONS);
    if names.is_empty() {
        String::new()
    } else {
        format!(", or a symbol such as: {}", names.join(", "))
    }
}

/// The names that reports print, without versions, and the aliases and mangled names that the file
/// has for the same code. They are in order of offset.
pub(crate) fn file_symbols(image: &Image) -> Vec<Named> {
    let named = |name: &str, symbol: Symbol<'_>| {
        let name = name.split('@').next().unwrap_or(name);
        (name.to_owned(), symbol.start..symbol.start.saturating_add(symbol.size))
    };
    let printed = (0..).map_while(|index| image.symbol(index));
    let printed = printed.filter(|symbol| !symbol.name.ends_with("@plt"));
    let mut all: Vec<_> = printed.map(|symbol| named(symbol.name, symbol)).collect();
    if let Some(file) = image.bytes().ok().and_then(|bytes| object::File::parse(bytes).ok()) {
        let aliases = file.symbols().chain(file.dynamic_symbols()).filter(|s| !s.is_undefined());
        all.extend(aliases.filter_map(|alias| {
            let offset = image.address_to_offset(alias.address())?;
            let symbol = image.symbol_at(offset).filter(|symbol| symbol.start == offset)?;
            Some(named(alias.name().ok().filter(|name| !name.is_empty())?, symbol))
        }));
    }
    all.sort_by(|a, b| (a.1.start, &a.0).cmp(&(b.1.start, &b.0)));
    all.dedup();
    all
}

/// The functions of `/proc/kallsyms`, each reaching to the next address that has a name.
fn kernel_symbols(machine: &Machine) -> Result<Vec<Named>, Fault> {
    let text = machine.root.text("proc/kallsyms").unwrap_or_default();
    let entries = text.lines().filter_map(|line| {
        let mut fields = line.split_whitespace();
        Some((u64::from_str_radix(fields.next()?, 16).ok()?, fields.next()?, fields.next()?))
    });
    let mut entries: Vec<_> = entries.filter(|&(address, ..)| address != 0).collect();
    if entries.is_empty() {
        let fix = "run as root, or run `sudo sysctl kernel.kptr_restrict=0`";
        return Err(Fault::new("/proc/kallsyms hides the kernel's addresses", fix));
    }
    entries.sort_by_key(|&(address, ..)| address);
    let functions = entries.iter().filter(|(_, kind, _)| matches!(*kind, "t" | "T" | "w" | "W"));
    Ok(functions
        .map(|&(start, _, name)| {
            let next = entries.get(entries.partition_point(|&(address, ..)| address <= start));
            (name.to_owned(), start..next.map_or(start, |&(address, ..)| address))
        })
        .collect())
}

/// What is left of one `--filter`.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn filters(mut self) -> Option<Vec<Filter<'a>>> {
        let mut filters = Vec::new();
        loop {
            let action =
                self.word("").filter(|a| ["filter", "tracestop", "start", "stop"].contains(a))?;
            let first = self.place()?;
            let last = if self.eat('/') { Some(self.place()?) } else { None };
            let file = if self.eat('@') { Some(self.word("")?) } else { None };
            filters.push(Filter { action, first, last, file });
            if self.0.trim_start_matches(SEPARATORS).is_empty() {
                return Some(filters);
            }
        }
    }

    fn place(&mut self) -> Option<Place<'a>> {
        let text = self.word("/@#")?;
        let occurrence = if self.eat('#') { Some(self.word("/@")?.parse().ok()?) } else { None };
        Some(Place { text, occurrence })
    }

    fn eat(&mut self, mark: char) -> bool {
        self.0.trim_start().strip_prefix(mark).map(|rest| self.0 = rest).is_some()
    }

    fn word(&mut self, marks: &str) -> Option<&'a str> {
        let text = self.0.trim_start_matches(SEPARATORS);
        let end = text.find(|c| SEPARATORS.contains(&c) || marks.contains(c));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        (!word.is_empty()).then_some(word)
    }
}
