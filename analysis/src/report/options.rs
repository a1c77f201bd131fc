//! What a report counts, and how it groups and ranks.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::sites::Grain;
use crate::stacks::{Function, file_name};

/// What to count, and in what order. An empty list of names keeps everything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// Only functions with these names.
    pub symbols: Vec<String>,
    /// Only images with these paths or file names.
    pub images: Vec<String>,
    /// Only threads while they have these names.
    pub comms: Vec<String>,
    /// Whether to rank by time rather than by instructions.
    pub by_time: bool,
    /// What tells rows apart, in the order of the columns.
    pub sort: Vec<SortKey>,
    /// How much of the call stacks to work out.
    pub view: View,
    /// Rows and branches of the tree below this share, in percent, are left out.
    pub percent_limit: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            symbols: Vec::new(),
            images: Vec::new(),
            comms: Vec::new(),
            by_time: false,
            sort: vec![SortKey::Image, SortKey::Function],
            view: View::Flat,
            percent_limit: 0.0,
        }
    }
}

impl Options {
    /// The command line that gives these.
    pub(super) fn command(&self) -> String {
        let keys: Vec<_> = self.sort.iter().map(|key| format!("{key:?}").to_lowercase()).collect();
        let list = |flag, items: &[String]| {
            (!items.is_empty()).then(|| format!("--{flag} {}", items.join(",")))
        };
        let words = [
            Some("report".to_owned()),
            match self.view {
                View::Flat => None,
                View::Inlined => Some("--inline".to_owned()),
                View::Children => Some("--children".to_owned()),
                View::CallGraph { max_stack } => Some(format!("-g --max-stack {max_stack}")),
            },
            list("sort", &keys).filter(|_| self.sort != Self::default().sort),
            list("symbols", &self.symbols),
            list("dsos", &self.images),
            list("comms", &self.comms),
            self.by_time.then(|| "--by-time".to_owned()),
            (self.percent_limit > 0.0).then(|| format!("--percent-limit {}", self.percent_limit)),
        ];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub(super) fn sorts_by(&self, key: SortKey) -> bool {
        self.sort.contains(&key)
    }

    pub(super) fn sorts_by_thread(&self) -> bool {
        [SortKey::Comm, SortKey::Process, SortKey::Thread].iter().any(|&key| self.sorts_by(key))
    }

    pub(super) fn needs_lines(&self) -> bool {
        self.view == View::Inlined || self.sort.iter().any(|key| key.is_source())
    }

    pub(super) fn grain(&self) -> Grain {
        if self.needs_lines() { Grain::Instruction } else { Grain::Function }
    }

    /// Whether to count code of `function` that goes by `name`.
    pub(super) fn admits(&self, function: &Function, name: &str) -> bool {
        is_listed(&self.symbols, name.as_bytes()) && self.admits_image(function.image_name())
    }

    pub(super) fn admits_image(&self, path: &str) -> bool {
        [path, file_name(path)].iter().any(|name| is_listed(&self.images, name.as_bytes()))
    }

    pub(super) fn admits_comm(&self, comm: Option<&[u8]>) -> bool {
        comm.map_or(self.comms.is_empty(), |comm| is_listed(&self.comms, comm))
    }

    pub(super) fn is_over_limit(&self, part: u64, whole: u64) -> bool {
        100.0 * part as f64 >= self.percent_limit * whole.max(1) as f64
    }
}

fn is_listed(wanted: &[String], name: &[u8]) -> bool {
    wanted.is_empty() || wanted.iter().any(|it| it.as_bytes() == name)
}

/// The kinds of report. Call stacks know nothing of source lines, so the last two leave
/// [`SortKey::Line`] and [`SortKey::File`] unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum View {
    /// Each row's own cost.
    Flat,
    /// The same, with inlined functions apart from those that they were inlined into.
    Inlined,
    /// Also the cost of all that each row called.
    Children,
    /// That, and the call tree.
    CallGraph {
        /// How many frames of a stack to show, from the outermost.
        max_stack: usize,
    },
}

/// Something to group instructions by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SortKey {
    /// `sym`, `symbol` or `function`.
    Function,
    /// `dso` or `image`.
    Image,
    /// `comm`: the thread's name.
    Comm,
    /// `tgid` or `process`.
    Process,
    /// `pid`, as in perf, `tid` or `thread`.
    Thread,
    /// `srcline` or `line`.
    Line,
    /// `srcfile` or `file`.
    File,
}

impl SortKey {
    /// Whether it comes from DWARF.
    pub fn is_source(self) -> bool {
        matches!(self, Self::Line | Self::File)
    }
}

/// A name that is no [`SortKey`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the keys are sym (function), dso (image), comm, pid (thread), tgid (process), \
     srcline (line) and srcfile"
)]
#[non_exhaustive]
pub struct UnknownSortKey;

impl FromStr for SortKey {
    type Err = UnknownSortKey;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name.trim() {
            "sym" | "symbol" | "function" => Self::Function,
            "dso" | "image" => Self::Image,
            "comm" => Self::Comm,
            "tgid" | "process" => Self::Process,
            "pid" | "tid" | "thread" => Self::Thread,
            "srcline" | "line" => Self::Line,
            "srcfile" | "file" => Self::File,
            _ => return Err(UnknownSortKey),
        })
    }
}
