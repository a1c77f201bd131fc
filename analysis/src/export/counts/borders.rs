//! Joining the runs that span chunks.

use auxtrace_images::ImageId;
use serde::{Deserialize, Serialize};

use super::tally::Run;

/// A run, or a part of one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Piece<Image = ImageId> {
    pub image: Image,
    pub run: Run,
}

impl Piece {
    /// The `length` bytes that end where it does.
    pub fn stretched_to(mut self, length: u64) -> Self {
        self.run.first = self.run.end.saturating_sub(length);
        self
    }
}

/// The runs at a chunk's two ends, which the chunk has not counted.
#[derive(Serialize, Deserialize)]
pub(super) struct Borders<Image = ImageId> {
    /// The first run, unless flow was cut before any instruction ran.
    pub head: Option<Piece<Image>>,
    /// Whether nothing in the chunk ended the first run.
    pub head_is_open: bool,
    /// A later run that was open at the end.
    pub tail: Option<Piece<Image>>,
}

impl Default for Borders {
    fn default() -> Self {
        Self { head: None, head_is_open: false, tail: None }
    }
}

impl<Image: PartialEq> Borders<Image> {
    /// Those of no chunk at all.
    pub const EMPTY: Self = Self { head: None, head_is_open: true, tail: None };

    /// Carries on from the run that the stream's earlier chunks left `open`, and gives `count` the
    /// runs that are now complete.
    pub fn join(self, open: &mut Option<Piece<Image>>, mut count: impl FnMut(Piece<Image>)) {
        if let Some(mut head) = self.head {
            match open.take() {
                Some(before) if before.image == head.image && before.run.end == head.run.first => {
                    head.run.first = before.run.first;
                }
                Some(before) => count(before),
                None => {}
            }
            *open = Some(head);
        }
        if !self.head_is_open
            && let Some(complete) = std::mem::replace(open, self.tail)
        {
            count(complete);
        }
    }

    /// Becomes the borders of its chunks and the `next` together, and gives `count` the runs that
    /// now touch neither end.
    pub fn append(&mut self, next: Self, mut count: impl FnMut(Piece<Image>)) {
        if !self.head_is_open {
            return next.join(&mut self.tail, count);
        }
        let (mut open, mut head, stays_open) = (self.head.take(), None, next.head_is_open);
        next.join(
            &mut open,
            |piece| if head.is_none() { head = Some(piece) } else { count(piece) },
        );
        *self = if stays_open && head.is_none() {
            Self { head: open, ..Self::EMPTY }
        } else {
            Self { head, head_is_open: false, tail: open }
        };
    }

    pub fn map<Other>(self, rename: impl Fn(Image) -> Other) -> Borders<Other> {
        let [head, tail] = [self.head, self.tail]
            .map(|end| end.map(|Piece { image, run }| Piece { image: rename(image), run }));
        Borders { head, head_is_open: self.head_is_open, tail }
    }
}
