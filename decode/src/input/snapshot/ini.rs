//! The `.ini` files of a snapshot. No name in them depends on letter case.

use std::path::{Path, PathBuf};

use auxtrace_images::Files;
use auxtrace_storage::Limit;
use auxtrace_text::{decode, number};

use crate::input::error::{OpenError, OpenProblem};
use crate::input::files::load_companion;

/// Far more than a core's registers take.
const SIZE: Limit = Limit::bytes(16 << 20, "an .ini file");

pub(super) struct Ini {
    pub path: PathBuf,
    sections: Vec<Section>,
}

pub(super) struct Section {
    pub name: String,
    /// A key may repeat.
    pub entries: Vec<Entry>,
    line: usize,
}

pub(super) struct Entry {
    /// Without the notes in brackets, as in `TRCIDR0(id:0x78)`.
    pub key: String,
    pub value: String,
    line: usize,
}

/// What is wrong with a file, and where.
pub(super) struct Fault(pub String);

impl Ini {
    pub fn load(files: &Files, path: &Path) -> Result<Self, OpenError> {
        Self::parse(path, &load_companion(files, path)?)
    }

    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, OpenError> {
        SIZE.check(bytes.len() as u64).map_err(|error| OpenProblem::Io(error).at(path))?;
        let sections = sections(&decode(bytes));
        Ok(Self { path: path.to_owned(), sections: sections.map_err(|fault| fault.at(path))? })
    }

    pub fn sections(&self) -> impl Iterator<Item = &Section> {
        self.sections.iter()
    }

    pub fn section(&self, name: &str) -> Result<&Section, Fault> {
        let found = self.sections().find(|section| same(&section.name, name));
        found.ok_or_else(|| Fault(format!("it has no section [{}]", name.escape_debug())))
    }

    /// The entries of all sections of this name.
    pub fn entries(&self, name: &str) -> impl Iterator<Item = &Entry> {
        let sections = self.sections().filter(move |section| same(&section.name, name));
        sections.flat_map(|section| &section.entries)
    }
}

impl Section {
    /// An empty value counts as none.
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| same(&entry.key, key) && !entry.value.is_empty())
    }

    pub fn require(&self, key: &str) -> Result<&Entry, Fault> {
        let missing = || format!("[{}] has no `{key}`", self.name.escape_debug());
        self.get(key).ok_or_else(|| Fault::on(self.line, &missing()))
    }
}

impl Entry {
    pub fn number<T: TryFrom<u64>>(&self) -> Result<T, Fault> {
        let value = number(&self.value).and_then(|value| value.try_into().ok());
        value.ok_or_else(|| self.fault(&format!("a number of {} bits", size_of::<T>() * 8)))
    }

    pub fn list(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(unquoted).filter(|item| !item.is_empty())
    }

    pub fn fault(&self, expected: &str) -> Fault {
        let (key, value) = (self.key.escape_debug(), self.value.escape_debug());
        Fault::on(self.line, &format!("{key} is `{value}`, but must be {expected}"))
    }
}

impl Fault {
    fn on(line: usize, what: &str) -> Self {
        Self(format!("line {line}: {what}"))
    }

    pub fn at(self, path: &Path) -> OpenError {
        OpenProblem::Snapshot(self.0).at(path)
    }
}

pub(super) fn same(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
}

/// Whether these are the bytes of a `snapshot.ini`.
pub(in crate::input) fn resembles_snapshot(bytes: &[u8]) -> bool {
    let start = decode(&bytes[..bytes.len().min(1 << 16)]);
    lines(&start).filter_map(|(_, line)| heading(line)).any(|name| same(name, "device_list"))
}

/// The lines that say something, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = auxtrace_text::lines(text).map(|(at, line)| (at, uncommented(line).trim_end()));
    lines.filter(|(_, line)| !line.is_empty())
}

/// A `#` in the middle of a word is part of a name.
fn uncommented(line: &str) -> &str {
    let (mut is_quoted, mut starts_word) = (false, true);
    for (at, letter) in line.char_indices() {
        if !is_quoted && (letter == ';' || letter == '#' && starts_word) {
            return &line[..at];
        }
        is_quoted ^= letter == '"';
        starts_word = letter.is_whitespace();
    }
    line
}

fn heading(line: &str) -> Option<&str> {
    Some(line.strip_prefix('[')?.strip_suffix(']')?.trim())
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = ['"', '\''].iter().find_map(|&mark| text.strip_prefix(mark)?.strip_suffix(mark));
    inside.filter(|inside| !inside.contains('"')).unwrap_or(text)
}

fn sections(text: &str) -> Result<Vec<Section>, Fault> {
    let mut sections = Vec::new();
    for (line, text) in lines(text) {
        if let Some(name) = heading(text) {
            sections.push(Section { name: name.into(), entries: Vec::new(), line });
            continue;
        }
        let (Some(section), Some((key, value))) = (sections.last_mut(), text.split_once('='))
        else {
            return Err(Fault::on(line, "expected a [section], or KEY=VALUE after one"));
        };
        let key = key.split_once('(').map_or(key, |(name, _notes)| name).trim();
        section.entries.push(Entry { key: key.into(), value: unquoted(value).into(), line });
    }
    Ok(sections)
}
