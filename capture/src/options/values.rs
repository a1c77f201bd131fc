//! The values of options, and how they are spelt.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::machine::page_size;

/// An option's value that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not {expected}")]
pub struct ParseError {
    given: String,
    expected: String,
}

impl ParseError {
    pub(super) fn new(given: &str, expected: impl Into<String>) -> Self {
        Self { given: given.to_owned(), expected: expected.into() }
    }
}

/// A number of bytes: `4096`, `512B`, `64K`, `4M`, `4MiB`, `1.5G`. Units are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub u64);

impl ByteSize {
    /// `bare` is the unit of a number that has none.
    fn parse(text: &str, bare: u64) -> Option<Self> {
        auxtrace_text::size(text, bare).filter(|&bytes| bytes > 0).map(Self)
    }
}

impl FromStr for ByteSize {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text, 1)
            .ok_or_else(|| ParseError::new(text, "a size above zero, such as 4096, 64K, 4M or 1G"))
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, 'G'), (20, 'M'), (10, 'K')];
        let whole = units.iter().find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift);
        let (shift, unit) = whole.unwrap_or(&(0, 'B'));
        write!(f, "{}{unit}", self.0 >> shift)
    }
}

/// `DATA`, `DATA,AUX` or `,AUX`: each a power of two, in pages or with a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RingSizes {
    pub(crate) data: Option<ByteSize>,
    pub(crate) aux: Option<ByteSize>,
}

impl RingSizes {
    /// The kernel counts a ring's pages in an `int`, and allocates no ring anywhere near this.
    const MAX: u64 = 1 << 40;

    fn parse_one(text: &str) -> Result<Option<ByteSize>, ParseError> {
        if text.trim().is_empty() {
            return Ok(None);
        }
        let page = page_size();
        let size = ByteSize::parse(text, page).filter(|size| size.0 <= Self::MAX);
        let size = size.ok_or_else(|| {
            ParseError::new(text, "a ring size: give pages (128) or bytes with a unit (512K, 4M)")
        })?;
        if size.0 < page {
            return Err(ParseError::new(text, format!("a page or more: use {}", ByteSize(page))));
        }
        if !size.0.is_power_of_two() {
            let above = size.0.next_power_of_two();
            let (below, above) = (ByteSize(above / 2), ByteSize(above));
            return Err(ParseError::new(text, format!("a power of two: use {below} or {above}")));
        }
        Ok(Some(size))
    }
}

impl FromStr for RingSizes {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (data, aux) = text.split_once(',').unwrap_or((text, ""));
        let sizes = Self { data: Self::parse_one(data)?, aux: Self::parse_one(aux)? };
        if sizes == Self::default() {
            return Err(ParseError::new(text, "DATA, DATA,AUX or ,AUX, such as 512K,4M"));
        }
        Ok(sizes)
    }
}

/// What follows `-S`: nothing, `e`, a size, or `e` and a size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Whether to save a snapshot when recording ends.
    pub at_exit: bool,
    /// The most that a snapshot takes from each ring; all of it by default.
    pub size: Option<ByteSize>,
}

impl FromStr for Snapshot {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let size = text.strip_prefix('e').unwrap_or(text);
        let refuse = |_| ParseError::new(text, "`e`, a size, or both, such as e64K");
        Ok(Self {
            at_exit: size.len() < text.len(),
            size: (!size.is_empty()).then(|| size.parse()).transpose().map_err(refuse)?,
        })
    }
}

/// When to begin a new file: `signal`, a size (`100M`) or a time (`30s`, `5m`, `1h`, `1d`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SwitchOutput {
    /// On `SIGUSR2`.
    Signal,
    /// When the file has grown this large.
    Size(ByteSize),
    /// At this interval.
    Time(Duration),
}

impl SwitchOutput {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text == "signal" {
            return Some(Self::Signal);
        }
        if auxtrace_text::number(text).is_some() {
            return None;
        }
        // As in perf, `5m` is minutes and `5M` megabytes.
        let size = ByteSize::parse(text, 1).filter(|_| !text.ends_with('m'));
        let time = auxtrace_text::duration(text).filter(|time| time.as_millis() > 0);
        size.map(Self::Size).or(time.map(Self::Time))
    }
}

impl FromStr for SwitchOutput {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = "`signal`, a size (B, K, M, G) or a time (ms, s, m, h, d), such as 100M";
        Self::parse(text).ok_or_else(|| ParseError::new(text, expected))
    }
}

/// How samples get their call stacks: `fp`, `dwarf` or `dwarf,SIZE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallGraph {
    /// The kernel follows frame pointers. This is `-g`.
    FramePointers,
    /// Samples carry registers and this many bytes of the user stack, to be unwound later.
    Dwarf(u32),
}

impl CallGraph {
    /// The last multiple of eight that a record's 16-bit size can hold.
    const MAX_STACK: u64 = 65_528;
}

impl FromStr for CallGraph {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        match text {
            "fp" => Ok(Self::FramePointers),
            "dwarf" => Ok(Self::Dwarf(8192)),
            _ => (text.strip_prefix("dwarf,").and_then(|size| ByteSize::parse(size, 1)))
                .filter(|size| size.0 <= Self::MAX_STACK)
                .map(|size| Self::Dwarf(size.0.next_multiple_of(8) as u32))
                .ok_or_else(|| {
                    let most = Self::MAX_STACK;
                    ParseError::new(text, format!("fp, dwarf, or dwarf,SIZE up to {most} bytes"))
                }),
        }
    }
}

/// Samples per second: a number, or `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Frequency {
    /// This many.
    Hertz(u64),
    /// As many as the kernel allows.
    Max,
}

impl FromStr for Frequency {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match auxtrace_text::number(text) {
            Some(hertz @ 1..) => Ok(Self::Hertz(hertz)),
            _ if text.trim() == "max" => Ok(Self::Max),
            _ => Err(ParseError::new(text, "a number of samples per second above zero, or `max`")),
        }
    }
}

/// CPU numbers, as in `0,2-5`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(Vec<u32>);

impl CpuList {
    /// Far above any kernel's `NR_CPUS`; it keeps a mistyped range from filling memory.
    const LIMIT: u32 = 1 << 16;

    /// The CPUs in rising order, each once.
    pub fn as_slice(&self) -> &[u32] {
        &self.0
    }

    pub(crate) fn contains(&self, cpu: u32) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }
}

impl FromIterator<u32> for CpuList {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(std::collections::BTreeSet::from_iter(cpus).into_iter().collect())
    }
}

impl FromStr for CpuList {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let range = |part| auxtrace_text::range(part).filter(|range| *range.end() < Self::LIMIT);
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        let ranges = ranges.ok_or_else(|| ParseError::new(text, "a CPU list, such as 0,2-5"))?;
        Ok(ranges.into_iter().flatten().collect())
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        f.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}
