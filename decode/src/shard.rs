//! One of several windows of time, which together are a whole trace.

use std::fmt;
use std::str::FromStr;

/// How the file with a shard's result starts.
pub const PART_MAGIC: &[u8; 8] = b"AUXPART\n";

/// The K-th of N windows of time, each with about as many bytes of trace as the others.
///
/// The chunks of shards 1 to N, one shard after another, are exactly the chunks of the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shard {
    number: u32,
    count: u32,
}

/// Text that names no shard.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("give K/N with K from 1 to N, such as 2/16")]
#[non_exhaustive]
pub struct ParseShardError;

impl Shard {
    /// The only shard of one.
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    /// Shard `number` of `count`, counting from 1, if there is one.
    pub fn new(number: u32, count: u32) -> Option<Self> {
        (1..=count).contains(&number).then_some(Self { number, count })
    }

    /// Which it is, from 1.
    pub fn number(self) -> u32 {
        self.number
    }

    /// How many there are.
    pub fn count(self) -> u32 {
        self.count
    }
}

impl FromStr for Shard {
    type Err = ParseShardError;

    fn from_str(text: &str) -> Result<Self, ParseShardError> {
        let number = |text: &str| text.trim().parse().ok();
        let parts = text.split_once('/');
        parts.and_then(|(k, n)| Self::new(number(k)?, number(n)?)).ok_or(ParseShardError)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}
