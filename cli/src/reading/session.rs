//! A trace that a command has opened.

use std::path::{Path, PathBuf};

use anyhow::bail;
use auxtrace_analysis::{NOTHING_SELECTED, Problems};
use auxtrace_decode::{Decoder, Notices, Selection, Trace};

use super::{Reading, SELECTED};
use crate::{Outcome, output, progress, warn};

/// An open trace, and how the user wants it read.
pub struct Session {
    pub trace: Trace,
    pub selection: Selection,
    pub jobs: usize,
    pub inputs: Vec<PathBuf>,
    pub(super) strict: bool,
    /// Whether some streams were left out when it was opened.
    pub(super) is_partial: bool,
    pub(super) _search: SearchReport,
}

/// Prints what the search for files went past, once the command has ended, in whatever way.
pub(super) struct SearchReport(pub Notices);

impl Drop for SearchReport {
    fn drop(&mut self) {
        self.0.take().iter().for_each(warn);
    }
}

impl Session {
    /// A decoder for the selected part of the trace.
    pub fn decoder(&self) -> Decoder<'_> {
        Decoder::new(&self.trace)
            .progress(&progress::decoding)
            .jobs(self.jobs)
            .selection(self.selection.clone())
    }

    /// As [`Self::summarise`], after a pass over all that is selected.
    pub fn finish(&self, problems: &Problems) -> Outcome {
        if problems.is_nothing_selected(&self.trace, &self.selection) {
            warn(NOTHING_SELECTED);
        }
        self.summarise(problems)
    }

    /// Summarises what could not be decoded, and gives the command's outcome.
    pub fn summarise(&self, problems: &Problems) -> Outcome {
        problems.summary(&self.trace).iter().for_each(warn);
        self.conclude(problems.is_empty())
    }

    /// The outcome of a command that did or did not find the flow whole.
    pub fn conclude(&self, is_whole: bool) -> Outcome {
        let is_whole = is_whole && self.trace.is_whole();
        if self.strict && !is_whole { Outcome::Damaged } else { Outcome::Done }
    }

    /// Where its recordings are on this machine.
    fn recording_files(&self) -> impl Iterator<Item = PathBuf> {
        let here = self.trace.recordings().iter().filter(|_| !self.trace.is_archived());
        here.map(|file| file.path.clone())
    }

    /// Refuses an output that would replace one of its files, or one that `reading` names.
    pub fn check_apart(&self, reading: &Reading, output: &Path) -> anyhow::Result<()> {
        reading.check_apart(output)?;
        output::check_apart(output, &self.recording_files().collect::<Vec<_>>())
    }

    /// Refuses to make a copy that would ignore a selection.
    pub fn check_unselected(&self) -> anyhow::Result<()> {
        if self.is_partial || self.selection != Selection::default() {
            bail!(SELECTED);
        }
        Ok(())
    }
}
