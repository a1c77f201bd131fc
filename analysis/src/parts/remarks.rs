//! What a command says of a recording besides its result.

use auxtrace_decode::Decoder;
use serde::{Deserialize, Serialize};

use crate::problems::Explained;
use crate::{NOTHING_SELECTED, Problems};

/// What is wrong with one recording, kept for when the trace is no longer at hand.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Remarks {
    /// The recording, as it was named for its first shard.
    pub name: String,
    /// The trace's own [warnings](auxtrace_decode::Trace::warnings).
    pub warnings: Vec<String>,
    /// Whether it was [emulated](auxtrace_decode::Trace::is_emulated).
    pub is_emulated: bool,
    /// Whether it has a trace, and not only samples.
    pub has_trace: bool,
    admits_loss: bool,
    pub(super) is_nothing_selected: bool,
    problems: Explained,
}

impl Remarks {
    pub(super) fn new(decoder: &Decoder<'_>, problems: &Problems) -> Self {
        let trace = decoder.trace();
        let path = trace.recordings().first().map(|it| it.path.display().to_string());
        Self {
            name: path.unwrap_or_else(|| "the trace".to_owned()),
            warnings: trace.warnings().iter().map(ToString::to_string).collect(),
            is_emulated: trace.is_emulated(),
            has_trace: !trace.streams().is_empty(),
            admits_loss: !trace.is_whole(),
            is_nothing_selected: problems.is_nothing_selected(trace, decoder.current_selection()),
            problems: problems.explained(trace),
        }
    }

    /// Adds those of a later shard.
    pub(super) fn merge(&mut self, later: Self) {
        self.admits_loss |= later.admits_loss;
        self.is_nothing_selected &= later.is_nothing_selected;
        self.problems.merge(later.problems);
    }

    /// As [`Problems::summary`]. It also says if nothing of a complete recording was selected.
    pub fn summary(&self) -> Vec<String> {
        let unselected = self.is_nothing_selected.then(|| NOTHING_SELECTED.to_owned());
        unselected.into_iter().chain(self.problems.lines()).collect()
    }

    /// Whether nothing was lost, and all could be decoded.
    pub fn is_whole(&self) -> bool {
        !self.admits_loss && self.problems.is_empty()
    }
}
