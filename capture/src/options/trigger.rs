//! `--trigger` and `--trigger-slower`.

use std::time::Duration;

use super::ParseError;

/// A reason to take a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trigger {
    /// `NAME[#N][@FILE]`: a function, which of several with that name, and where it is.
    pub function: String,
    /// Fire when a call has lasted longer than this, rather than when one begins.
    pub slower_than: Option<Duration>,
}

impl Trigger {
    /// Fires whenever `function` is entered.
    pub fn reached(function: &str) -> Self {
        Self { function: function.to_owned(), slower_than: None }
    }

    /// Reads `FUNCTION:DURATION`.
    pub fn parse_slower(text: &str) -> Result<Self, ParseError> {
        let parts = text.rsplit_once(':').filter(|(function, _)| !function.is_empty());
        let parsed = parts.and_then(|(function, limit)| {
            let slower_than = Some(auxtrace_text::duration(limit)?);
            Some(Self { function: function.trim().to_owned(), slower_than })
        });
        parsed.ok_or_else(|| ParseError::new(text, "FUNCTION:DURATION, such as handle:5ms"))
    }
}
