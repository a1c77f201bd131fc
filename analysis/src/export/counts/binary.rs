//! Choosing the file that a profile is for.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use auxtrace_images::{Image, Images};

use super::outline::Outline;
use super::tally::Tally;
use super::{Counts, File};
use crate::parts::ImageKey;
use crate::stacks::file_name;

/// A shorter word is more likely a file's name than the start of a build ID.
const SHORTEST_ID: usize = 8;
const MOST_LISTED: usize = 12;

/// One ELF file, and what ran in it.
#[derive(Debug)]
pub struct Binary<'a> {
    pub(super) outline: Cow<'a, Outline>,
    pub(super) tally: &'a Tally,
}

/// Why there is no profile of a binary. Its text is not escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BinaryError {
    /// No instruction was decoded.
    #[error("no instruction was decoded, so there is nothing to export")]
    NothingRan,
    /// None was named, and not exactly one of these looks like a program.
    #[error("say which file to export with --binary PATH|BUILD-ID; these ran: {}", list(.0))]
    NoMain(Vec<String>),
    /// What was named did not run; these did.
    #[error("no code of {0} ran, or it has been rebuilt since; these ran: {all}", all = list(.1))]
    Unknown(String, Vec<String>),
    /// What was named fits all of these.
    #[error("{0} fits several files, so name one by its build ID: {all}", all = list(.1))]
    Ambiguous(String, Vec<String>),
    /// It is plain code, which has no addresses of its own.
    #[error("{0} is no ELF file, which this format needs")]
    NotElf(String),
    /// It has no source lines, for this reason.
    #[error("{0}")]
    NoLines(String),
}

impl Counts {
    /// The one program that ran, as against libraries and the kernel; or else the only file.
    pub fn main_binary(&self) -> Result<Binary<'_>, BinaryError> {
        let all: Vec<_> = self.files.iter().collect();
        let programs: Vec<_> = all.iter().copied().filter(|(_, file)| file.is_program()).collect();
        match (&programs[..], &all[..]) {
            (_, []) => Err(BinaryError::NothingRan),
            ([(_, only)], _) | ([], [(_, only)]) => only.binary(),
            ([], files) | (files, _) => Err(BinaryError::NoMain(describe(files.iter().copied()))),
        }
    }

    /// The file that `wanted` names: by the path of a copy, its recorded path, its file name, or
    /// its build ID or the start of that. A copy is used for its symbols and lines.
    pub fn binary(&self, wanted: &OsStr) -> Result<Binary<'_>, BinaryError> {
        let copy = copy_at(wanted);
        let identity = copy.as_deref().map(ImageKey::of_file);
        let file = self.find(&wanted.to_string_lossy(), identity.as_ref())?;
        copy.map_or_else(|| file.binary(), |copy| file.binary_in(Cow::Owned(Outline::of(copy))))
    }

    /// The file of which `text` is the path of a `copy`, or else the one that it is a name for.
    pub(super) fn find(&self, text: &str, copy: Option<&ImageKey>) -> Result<&File, BinaryError> {
        if self.files.is_empty() {
            return Err(BinaryError::NothingRan);
        }
        let fits = |(identity, file): &(&ImageKey, &File)| {
            copy.map_or_else(|| file.is_called(identity, text), |copy| copy == *identity)
        };
        match self.files.iter().filter(fits).collect::<Vec<_>>()[..] {
            [] => Err(BinaryError::Unknown(text.to_owned(), describe(self.files.iter()))),
            [(_, only)] => Ok(only),
            ref all => Err(BinaryError::Ambiguous(text.to_owned(), describe(all.iter().copied()))),
        }
    }
}

pub(super) fn copy_at(path: &OsStr) -> Option<Arc<Image>> {
    Path::new(path).is_file().then(|| Images::default().add_file(path))
}

impl File {
    pub(super) fn binary(&self) -> Result<Binary<'_>, BinaryError> {
        self.binary_in(Cow::Borrowed(&self.outline))
    }

    fn binary_in<'a>(&'a self, outline: Cow<'a, Outline>) -> Result<Binary<'a>, BinaryError> {
        match outline.layout.code_start {
            Some(_) => Ok(Binary { outline, tally: &self.tally }),
            None => Err(BinaryError::NotElf(outline.name.clone())),
        }
    }

    pub(super) fn is_program(&self) -> bool {
        let (name, code_start) = (file_name(self.name()), self.outline.layout.code_start);
        let is_library = name.split('.').skip(1).any(|part| part == "so");
        let is_in_user_space = code_start.is_some_and(|start| start.cast_signed() >= 0);
        is_in_user_space && !is_library && !name.starts_with('[')
    }

    pub(super) fn is_called(&self, identity: &ImageKey, text: &str) -> bool {
        let is_build_id = matches!(identity, ImageKey::BuildId(_));
        // perf pads a short ID with zeros.
        let has_id = text.len() >= SHORTEST_ID
            && is_build_id
            && format!("{:0<40}", identity.to_string()).starts_with(&text.to_ascii_lowercase());
        has_id || self.names.iter().any(|name| [name, file_name(name)].contains(&text))
    }
}

impl Binary<'_> {
    /// Its path, as it was recorded or given. It is not escaped.
    pub fn name(&self) -> &str {
        &self.outline.name
    }

    /// The address that the file gives to `offset`. Code outside its segments has none.
    pub(super) fn address(&self, offset: u64) -> Option<u64> {
        self.outline.layout.address(offset)
    }
}

fn describe<'a>(files: impl Iterator<Item = (&'a ImageKey, &'a File)>) -> Vec<String> {
    let mut names: Vec<_> = files
        .map(|(identity, file)| match identity {
            ImageKey::BuildId(_) => format!("{} ({identity})", file.name()),
            ImageKey::Contents(_) | ImageKey::Name(_) => file.name().to_owned(),
        })
        .collect();
    names.sort_unstable();
    names
}

fn list(names: &[String]) -> String {
    match names.split_at_checked(MOST_LISTED) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
