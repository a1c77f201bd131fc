//! Files as shared bytes, of which little stays in memory.
//!
//! A trace is [`map`]ped whole, so that everything can borrow from it. Readers [`touch`] what they
//! are about to read, and the pages that were touched longest ago go back to the kernel. That never
//! invalidates a borrow: a page that is read again is mapped again.
//!
//! It serves auxtrace's other crates, and may change in any release.
//!
//! ```
//! use std::fs::File;
//! use std::path::Path;
//!
//! use auxtrace_storage::{map, pieces};
//!
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(folder.path())?;
//! # std::fs::write("huge.log", "one\ntwo\n")?;
//! let path = Path::new("huge.log");
//! let bytes = map(&File::open(path)?, path)?;
//! // `pieces` touches each piece before it gives it.
//! let lines = pieces(&bytes).flatten().filter(|&&byte| byte == b'\n').count();
//! println!("{lines} lines");
//! # assert_eq!(lines, 2);
//! # Ok::<(), std::io::Error>(())
//! ```

mod draft;
mod limit;
mod mapping;
mod place;
mod stash;
mod window;

pub use draft::{Draft, abandon_drafts};
pub use limit::Limit;
pub use mapping::{addresses, fetch, file_at, map, was_mapped};
pub use place::Place;
pub use stash::stash;
pub use window::{pieces, touch};
