//! What the formats need to know of a file, in a form that a partial result can keep.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use auxtrace_images::Image;
use serde::{Deserialize, Serialize};

use super::lines::LineTable;

/// Why a merged result cannot give what its format had no use for.
pub(super) const NOT_KEPT: &str = "the partial results were made for another format or binary";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Outline {
    /// The path of the copy that it describes.
    pub name: String,
    pub layout: Layout,
    details: Option<Details>,
    /// The file, where it is at hand.
    #[serde(skip)]
    image: Option<Arc<Image>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Layout {
    /// The file offset, address and size of each loaded segment.
    segments: Vec<(u64, u64, u64)>,
    /// The address of the first executable segment. Plain code has none.
    pub code_start: Option<u64>,
    /// From the file's lowest address to the end of its code. Plain code starts at 0.
    pub extent: (u64, u64),
}

/// What is slow to read, and so is kept only of a file that may be exported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Details {
    /// The rising offsets at which functions begin.
    Entries(Vec<u64>),
    Lines(Result<LineTable, String>),
}

impl Outline {
    pub fn of(image: Arc<Image>) -> Self {
        let (name, layout) = (image.name().to_owned(), Layout::of(&image));
        Self { name, layout, details: None, image: Some(image) }
    }

    /// Whether a function begins at an offset, if that can be told.
    pub fn entry_test(&self) -> Option<Box<dyn Fn(u64) -> bool + '_>> {
        match (&self.details, &self.image) {
            (Some(Details::Entries(all)), _) => Some(Box::new(|at| all.binary_search(&at).is_ok())),
            (_, Some(image)) => Some(Box::new(|at| is_entry(image, at))),
            _ => None,
        }
    }

    pub fn lines(&self) -> Result<Cow<'_, LineTable>, String> {
        match (&self.details, &self.image) {
            (Some(Details::Lines(kept)), _) => {
                kept.as_ref().map(Cow::Borrowed).map_err(String::clone)
            }
            (_, Some(image)) => LineTable::read(image).map(Cow::Owned),
            _ => Err(NOT_KEPT.to_owned()),
        }
    }

    pub fn keep_entries(&mut self) {
        self.details = self.image.as_deref().map(|image| {
            let next = |&at: &u64| Some(image.extent_at(at).end).filter(|&end| end > at);
            let borders = std::iter::successors(Some(0), next);
            Details::Entries(borders.filter(|&at| is_entry(image, at)).collect())
        });
    }

    pub fn keep_lines(&mut self) {
        self.details = self.image.as_deref().map(|image| Details::Lines(LineTable::read(image)));
    }

    /// Of two copies of one file, keeps the one whose path sorts first. On different machines one
    /// path may have more symbols or fewer; the rest of the order is only there to be total.
    pub fn merge(&mut self, other: Self) {
        if other.rank() < self.rank() {
            *self = other;
        }
    }

    fn rank(&self) -> impl Ord + '_ {
        let richness = match &self.details {
            Some(Details::Entries(entries)) => entries.len(),
            Some(Details::Lines(Ok(table))) => table.rows.len(),
            _ => 0,
        };
        (self.details.is_none(), &self.name, Reverse(richness), &self.details, &self.layout)
    }

    pub fn is_sound(&self) -> bool {
        !matches!(&self.details, Some(Details::Lines(Ok(table))) if !table.is_sound())
    }
}

fn is_entry(image: &Image, offset: u64) -> bool {
    let extent = image.extent_at(offset);
    extent.is_function && extent.start == offset
}

impl Layout {
    fn of(image: &Arc<Image>) -> Self {
        let [linked, at_zero] =
            [None, Some(0)].map(|base| image.executable_mappings(base).unwrap_or_default());
        let extent = match (&linked[..], &at_zero[..]) {
            ([first, rest @ ..], [moved, ..]) => {
                let end = rest.iter().map(|mapping| mapping.end).fold(first.end, u64::max);
                (first.start.wrapping_sub(moved.start), end)
            }
            _ => (0, image.bytes().map_or(0, |file| file.len() as u64)),
        };
        let code_start = linked.first().map(|mapping| mapping.start);
        Self { segments: image.segments().collect(), code_start, extent }
    }

    /// The address that the file gives to `offset`. Code outside its segments has none.
    pub fn address(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|&(start, address, size)| {
            offset.checked_sub(start).filter(|&within| within < size)?.checked_add(address)
        })
    }
}
