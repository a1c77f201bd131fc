//! Files as shared bytes, of which little stays in memory.
//!
//! A trace is [`map`]ped whole, so that everything can borrow from it. Readers [`touch`] what they
//! are about to read, and the pages that were touched longest ago go back to the kernel. That never
//! invalidates a borrow: a page that is read again is mapped again.
//!
//! ```
//! # let mut file = tempfile::tempfile()?;
//! # std::io::Write::write_all(&mut file, b"one\ntwo\n")?;
//! let bytes = auxtrace_storage::map(&file, "log".as_ref())?;
//! let is_end = |byte: &&u8| **byte == b'\n';
//! assert_eq!(auxtrace_storage::pieces(&bytes).flatten().filter(is_end).count(), 2);
//! # Ok::<(), std::io::Error>(())
//! ```

mod draft;
mod mapping;
mod stash;
mod window;

pub use draft::{Draft, abandon_drafts};
pub use mapping::{fetch, file_at, map};
pub use stash::stash;
pub use window::{pieces, touch};
