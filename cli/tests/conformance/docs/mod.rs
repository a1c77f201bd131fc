//! The manual against the product: its links lead somewhere, and its commands work.

#[cfg(target_os = "linux")]
mod commands;
#[cfg(target_os = "linux")]
mod desk;
#[cfg(target_os = "linux")]
mod examples;
mod links;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Options, Parser};

use crate::run::workspace;

/// A Markdown file.
struct Page {
    path: PathBuf,
    text: String,
}

impl Page {
    /// The README, and then all of `docs`.
    fn all() -> Vec<Self> {
        let files = fs::read_dir(workspace().join("docs")).unwrap().map(|it| it.unwrap().path());
        let mut paths: Vec<_> = files.filter(|path| is_markdown(path)).collect();
        paths.sort();
        paths.insert(0, workspace().join("README.md"));
        paths.into_iter().map(Self::read).collect()
    }

    fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }

    fn events(&self) -> Parser<'_> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES)
    }
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "md")
}
