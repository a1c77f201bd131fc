//! What a command says of a recording besides its result.

use auxtrace_decode::Trace;
use serde::{Deserialize, Serialize};

use crate::Problems;
use crate::problems::Explained;

/// What is wrong with one recording, kept for when the trace is no longer at hand.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Remarks {
    /// The recording, as it was named for its first shard.
    pub name: String,
    /// The trace's own [warnings](Trace::warnings).
    pub warnings: Vec<String>,
    /// Whether it was [emulated](Trace::is_emulated).
    pub is_emulated: bool,
    /// Whether it has a trace, and not only samples.
    pub has_trace: bool,
    admits_loss: bool,
    problems: Explained,
}

impl Remarks {
    pub(super) fn new(trace: &Trace, problems: &Problems) -> Self {
        let path = trace.recordings().first().map(|it| it.path.display().to_string());
        Self {
            name: path.unwrap_or_else(|| "the trace".to_owned()),
            warnings: trace.warnings().iter().map(ToString::to_string).collect(),
            is_emulated: trace.is_emulated(),
            has_trace: !trace.streams().is_empty(),
            admits_loss: !trace.is_whole(),
            problems: problems.explained(trace),
        }
    }

    /// Adds those of a later shard.
    pub(super) fn merge(&mut self, later: Self) {
        self.admits_loss |= later.admits_loss;
        self.problems.merge(later.problems);
    }

    /// As [`Problems::summary`].
    pub fn summary(&self) -> Vec<String> {
        self.problems.lines()
    }

    /// Whether nothing was lost, and all could be decoded.
    pub fn is_whole(&self) -> bool {
        !self.admits_loss && self.problems.is_empty()
    }
}
