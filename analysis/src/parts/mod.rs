//! Partial results: what shards of recordings leave to be merged.
//!
//! A [`Part`] holds one command's results for some shards of some recordings. Parts merge in any
//! order and grouping. Neighbouring shards are joined as they meet, and once a recording is
//! complete only its sums remain. Merging needs neither the trace nor the code.
//!
//! ```
//! use auxtrace_analysis::parts::Whole;
//! use auxtrace_analysis::report::{Options, Report};
//! use auxtrace_decode::{Decoder, OpenOptions, Trace};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/demo"))?;
//! let trace = Trace::open(["perf.data"], &OpenOptions::default())?;
//! let part = |shard| Report::part(&Decoder::new(&trace).shard(shard), &Options::default());
//! let mut merged = part("2/2".parse()?);
//! merged.merge(part("1/2".parse()?))?;
//! let (Whole::Report(report), _) = merged.finish()? else { unreachable!() };
//! assert_eq!(report.rows()[0].key.function.as_deref(), Some("is_prime"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod container;
mod error;
mod image_key;
mod kinds;
mod ledger;
mod remarks;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use auxtrace_decode::Decoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::error::PartError;
pub(crate) use self::image_key::ImageKey;
pub use self::kinds::Whole;
use self::kinds::{Body, Use};
use self::ledger::Ledger;
pub use self::remarks::Remarks;
use crate::Problems;

/// A kind of result that can be made in shards. A change to any of its types is a change of the
/// format, and so of [`container::VERSION`].
pub(crate) trait Kind {
    /// The options that shape the result. Parts merge only if theirs are equal.
    type Settings: Serialize + DeserializeOwned + PartialEq;
    /// What one shard, or several in a row, of one recording found.
    type Piece: Serialize + DeserializeOwned;
    /// The sums of whole recordings.
    type Total: Serialize + DeserializeOwned;
    type Output;

    /// The command and its options, for messages.
    fn command(settings: &Self::Settings) -> String;

    /// Appends the shards that come next. Grouping must not matter.
    fn join(settings: &Self::Settings, piece: &mut Self::Piece, next: Self::Piece);

    /// Settles the piece that has all shards of its recording.
    fn fold(settings: &Self::Settings, piece: Self::Piece) -> Self::Total;

    /// Adds other recordings. Neither order nor grouping may matter.
    fn add(settings: &Self::Settings, total: &mut Self::Total, other: Self::Total);

    fn finish(settings: Self::Settings, total: Self::Total) -> Self::Output;

    /// The same for several recordings, whose names are given by fingerprint.
    fn finish_several(
        settings: Self::Settings,
        total: Self::Total,
        _names: &BTreeMap<u128, String>,
    ) -> Self::Output {
        Self::finish(settings, total)
    }

    /// Whether what was read from a file can be used, such as that its indices are in range.
    fn is_sound(
        _: &Self::Settings,
        _total: Option<&Self::Total>,
        _pieces: &[&Self::Piece],
    ) -> bool {
        true
    }
}

/// One command's results for some shards of some recordings.
pub struct Part {
    request: Request,
    body: Body,
}

/// What the maker of a part asked for, apart from the options of the analysis.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The selection in the user's words. Parts merge only if theirs are equal.
    pub selection: String,
    /// How many rows to print. Parts merge only if theirs are equal.
    pub limit: Option<usize>,
    /// Whether to print JSON. It is so if any part says so.
    pub json: bool,
}

impl Part {
    /// The part for the shard that `decoder` has decoded.
    pub(crate) fn new<K: Kind>(
        decoder: &Decoder<'_>,
        problems: &Problems,
        settings: K::Settings,
        piece: K::Piece,
    ) -> Self
    where
        Body: From<Ledger<K>>,
    {
        let ledger = Ledger::<K>::new(decoder, problems, settings, piece);
        Self { request: Request::default(), body: ledger.into() }
    }

    /// Gives a new part's recording a name for messages, and notes what was asked for.
    #[must_use]
    pub fn labelled(mut self, recording: &str, request: Request) -> Self {
        self.body.book_mut().rename(recording);
        Self { request, ..self }
    }

    /// Reads what [`write`](Self::write) wrote, in this release or an earlier one.
    pub fn read(input: impl Read) -> Result<Self, PartError> {
        Self::checked(container::read(input)?)
    }

    /// A part is not `Deserialize`, so that none is read without this check.
    fn checked((request, body): (Request, Body)) -> Result<Self, PartError> {
        if body.book().is_sound() { Ok(Self { request, body }) } else { Err(PartError::Unsound) }
    }

    /// Writes it with its version and a checksum.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        container::write(out, &(&self.request, &self.body))
    }

    /// Adds `other`. If that is refused, this part stays as it was.
    pub fn merge(&mut self, other: Self) -> Result<(), PartError> {
        let (ours, theirs) = (&self.request, &other.request);
        let is_alike = (&ours.selection, ours.limit) == (&theirs.selection, theirs.limit);
        if !is_alike || !self.body.is_like(&other.body) {
            return Err(PartError::Unlike { ours: self.command(), theirs: other.command() });
        }
        self.body.merge(other.body)?;
        self.request.json |= other.request.json;
        Ok(())
    }

    /// What its makers asked for.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// Whether it is for `export`.
    pub fn is_export(&self) -> bool {
        self.body.usage() == Use::Exported
    }

    /// What there is to say of each recording so far, in the order of their names.
    pub fn remarks(&self) -> Vec<Remarks> {
        self.body.book().remarks()
    }

    /// The result, and the [`remarks`](Self::remarks), if no shard is missing. What could not be
    /// decoded is in the remarks: the result's own [`Problems`] are empty.
    pub fn finish(self) -> Result<(Whole, Vec<Remarks>), PartError> {
        let remarks = self.remarks();
        Ok((self.body.finish()?, remarks))
    }

    fn command(&self) -> String {
        let Request { selection, limit, .. } = &self.request;
        let limit = limit.map(|limit| format!("--limit {limit}")).unwrap_or_default();
        let words = [&self.body.book().command(), &limit, selection];
        words
            .map(String::as_str)
            .into_iter()
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join(" ")
    }
}
