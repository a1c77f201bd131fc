//! Bounds on what a file may ask for. `docs/limits.md` lists them.

use std::fmt;
use std::io::{self, Read};

/// Only long runs of one byte compress better. zstd can reach eight times as much.
const MOST_EXPANSION: u64 = 4096;

/// The most of something that is taken from a file. It displays as "the limit of 16 MiB for …".
///
/// ```
/// use auxtrace_storage::Limit;
///
/// let limit = Limit::bytes(1 << 10, "a note");
/// assert_eq!(limit.read(&[7; 1024][..])?.len(), 1024);
/// let refusal = limit.read(std::io::repeat(7)).unwrap_err();
/// assert_eq!(refusal.to_string(), "it is over the limit of 1 KiB for a note");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    base: u64,
    unit: Unit,
    what: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Items,
    Bytes,
    /// Bytes that come from this many compressed ones.
    Unpacked(u64),
}

impl Limit {
    /// At most `most` of `what`, which is a plural.
    pub const fn count(most: u64, what: &'static str) -> Self {
        Self { base: most, unit: Unit::Items, what }
    }

    /// At most `most` bytes for `what`.
    pub const fn bytes(most: u64, what: &'static str) -> Self {
        Self { base: most, unit: Unit::Bytes, what }
    }

    /// The same, and 4,096 bytes more for each of `packed` compressed ones. So no size of honest
    /// input is too large.
    #[must_use]
    pub const fn unpacking(self, packed: usize) -> Self {
        Self { unit: Unit::Unpacked(packed as u64), ..self }
    }

    /// The largest amount that passes.
    pub const fn most(self) -> u64 {
        let packed = if let Unit::Unpacked(packed) = self.unit { packed } else { 0 };
        self.base.saturating_add(packed.saturating_mul(MOST_EXPANSION))
    }

    /// Fails with a message that names the limit, if `amount` is over it.
    pub fn check(self, amount: u64) -> io::Result<()> {
        if amount <= self.most() {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is over {self}")))
    }

    /// Reads to the end, unless that lies past the limit.
    pub fn read(self, reader: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        reader.take(self.most().saturating_add(1)).read_to_end(&mut bytes)?;
        self.check(bytes.len() as u64).map(|()| bytes)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { base, unit, what } = *self;
        if unit == Unit::Items {
            return write!(f, "the limit of {base} {what}");
        }
        let step = (base.trailing_zeros() / 10).min(3);
        let name = ["bytes", "KiB", "MiB", "GiB"][step as usize];
        write!(f, "the limit of {} {name}", base >> (10 * step))?;
        if unit != Unit::Bytes {
            write!(f, " plus {MOST_EXPANSION} times the compressed size")?;
        }
        write!(f, " for {what}")
    }
}
