//! The text of `/proc/kallsyms` and `/proc/modules`.

use std::ops::Range;
use std::path::Path;

use auxtrace_storage::Limit;
use auxtrace_text::{decode, hex, lines};

use super::{KernelError, KernelProblem};
use crate::Files;
use crate::symbols::Binding;

/// Ten times the largest kallsyms of a distribution's kernel.
const LIST: Limit = Limit::bytes(256 << 20, "a list of the kernel's symbols or modules");

/// A symbol of code.
pub(super) struct Label<'a> {
    pub address: u64,
    pub binding: Binding,
    pub name: &'a str,
    /// In brackets; `None` in the kernel proper.
    pub module: Option<&'a str>,
}

pub(super) struct Module {
    /// In brackets.
    pub name: String,
    pub range: Range<u64>,
}

/// Files in `/proc` claim to be empty, so this reads rather than maps.
pub(super) fn read(files: &Files, path: &Path) -> Result<String, KernelError> {
    let bytes = files.open(path).and_then(|file| {
        LIST.check(file.metadata()?.len())?;
        LIST.read(file)
    });
    Ok(decode(&bytes.map_err(|error| KernelProblem::Io(error).at(path))?).into_owned())
}

/// The symbols of code, in order of address.
pub(super) fn labels(text: &str) -> Result<Vec<Label<'_>>, KernelProblem> {
    let lines = parse_lines(text, "ADDRESS TYPE NAME, as in /proc/kallsyms", |line| {
        let mut words = line.split_whitespace();
        let (address, kind, name) = (hex(words.next()?)?, words.next()?, words.next()?);
        let module = words.next();
        let binding = match kind {
            "T" => Some(Binding::Global),
            "t" => Some(Binding::Local),
            "W" | "w" => Some(Binding::Weak),
            // Arm files the end of its code under data.
            _ => (name == "_etext").then_some(Binding::Global),
        };
        let is_sound = kind.len() == 1 && module.is_none_or(|it| it.starts_with('['));
        is_sound.then(|| binding.map(|binding| Label { address, binding, name, module }))
    })?;
    let mut labels: Vec<_> = lines.into_iter().flatten().collect();
    if labels.is_empty() {
        return Err(KernelProblem::NoSymbols);
    }
    labels.retain(|label| label.address != 0);
    labels.sort_by_key(|label| label.address);
    if labels.is_empty() { Err(KernelProblem::HiddenAddresses) } else { Ok(labels) }
}

/// In order of address, and apart.
pub(super) fn modules(text: &str) -> Result<Vec<Module>, KernelProblem> {
    let expected = "NAME SIZE USES USERS STATE ADDRESS, as in /proc/modules";
    let mut modules = parse_lines(text, expected, |line| {
        let mut words = line.split_whitespace();
        let (name, size) = (words.next()?, words.next()?.parse().ok()?);
        let start = hex(words.nth(3)?)?;
        Some(Module { name: format!("[{name}]"), range: start..start.saturating_add(size) })
    })?;
    if modules.iter().any(|module| module.range.start == 0) {
        return Err(KernelProblem::HiddenAddresses);
    }
    modules.sort_by_key(|module| module.range.start);
    // Since Linux 6.4 the size counts a module's data too, which lies elsewhere.
    for at in 1..modules.len() {
        modules[at - 1].range.end = modules[at - 1].range.end.min(modules[at].range.start);
    }
    Ok(modules)
}

fn parse_lines<'a, T>(
    text: &'a str,
    expected: &'static str,
    parse: impl Fn(&'a str) -> Option<T>,
) -> Result<Vec<T>, KernelProblem> {
    lines(text)
        .map(|(line, text)| {
            parse(text).ok_or(KernelProblem::BadLine { line: line as u64, expected })
        })
        .collect()
}
