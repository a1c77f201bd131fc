//! A trace that a command has opened.

use std::path::{Path, PathBuf};

use anyhow::bail;
use auxtrace_analysis::Problems;
use auxtrace_decode::{Decoder, Notices, Selection, Trace};

use super::SELECTED;
use crate::{Outcome, output, progress, warn};

/// An open trace, and how the user wants it read.
pub struct Session {
    pub trace: Trace,
    pub selection: Selection,
    pub jobs: usize,
    pub inputs: Vec<PathBuf>,
    /// The files that describe kernels and guests, which no output may replace either.
    pub(super) guest_files: Vec<PathBuf>,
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

    /// Summarises what could not be decoded, and gives the command's outcome.
    pub fn finish(&self, problems: &Problems) -> Outcome {
        problems.summary(&self.trace).iter().for_each(warn);
        self.conclude(problems.is_empty())
    }

    /// The outcome of a command that did or did not find the flow whole.
    pub fn conclude(&self, is_whole: bool) -> Outcome {
        let is_whole = is_whole && self.trace.is_whole();
        if self.strict && !is_whole { Outcome::Damaged } else { Outcome::Done }
    }

    /// Where its recordings are on this machine.
    pub fn recording_files(&self) -> impl Iterator<Item = PathBuf> {
        let here = self.trace.recordings().iter().filter(|_| !self.trace.is_archived());
        here.map(|file| file.path.clone())
    }

    /// Refuses to copy the trace to `output` if that would lose an input or ignore a selection.
    pub fn check_whole_copy(&self, output: &Path) -> anyhow::Result<()> {
        let files = self.recording_files();
        output::check_apart(
            output,
            &files.chain(self.inputs.clone()).chain(self.guest_files.clone()).collect::<Vec<_>>(),
        )?;
        self.check_unselected()
    }

    pub fn check_unselected(&self) -> anyhow::Result<()> {
        if self.is_partial || self.selection != Selection::default() {
            bail!(SELECTED);
        }
        Ok(())
    }
}
