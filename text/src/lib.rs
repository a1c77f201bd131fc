//! Numbers, sizes, times and text files, as people write them.
//!
//! There is one parser for each kind of value. All ignore surrounding spaces and letter case, and
//! give `None` for anything else, so that the caller can say what it expected.
//!
//! It serves auxtrace's other crates, and may change in any release.
//!
//! ```
//! assert_eq!(auxtrace_text::size(" 4 MiB", 1), Some(4 << 20));
//! assert_eq!(auxtrace_text::address("FFFFFFFF81000000"), Some(0xffff_ffff_8100_0000));
//! assert_eq!(auxtrace_text::decode(b"\xef\xbb\xbfname"), "name");
//! ```

mod files;
mod numbers;
mod units;

pub use files::{decode, lines};
pub use numbers::{address, address_range, hex, number, range, try_number};
pub use units::{duration, duration_in, size};
