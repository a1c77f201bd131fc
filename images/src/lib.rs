//! Which code and which symbol was at an address at a time.
//!
//! [`Images`] turns the paths that a recording names into [`Image`]s, and [`AddressSpaces`] says
//! where each process had them mapped. An image is opened when its bytes are first needed, and its
//! symbols and source [`Lines`] are read when one is. All of it can be shared between threads.
//!
//! ```
//! use auxtrace_images::{AddressSpaces, Images, Mapping};
//!
//! let mut images = Images::default();
//! let image = images.add_bytes("generated", vec![0x90, 0x90, 0xc3]);
//!
//! let (pid, time) = (42, 1_000);
//! let mut builder = AddressSpaces::builder();
//! builder.map(pid, time, Mapping::new(0x4000, 0x4003, 0, image));
//! let spaces = builder.build();
//!
//! let mapping = spaces.find(spaces.view(pid, time), 0x4002).unwrap();
//! let code = mapping.image.bytes().unwrap();
//! assert_eq!(code[mapping.offset_of(0x4002) as usize], 0xc3);
//! ```

mod android;
mod build_id;
mod contents;
mod debug_files;
mod elf;
mod extents;
mod files;
mod image;
#[doc(hidden)]
pub mod jitdump;
mod kernel;
mod lines;
mod mapping;
mod missing;
mod origin;
#[doc(hidden)]
pub mod perf_map;
mod recorded;
mod registry;
mod search;
mod spaces;
mod stores;
mod symbols;
mod vdso;

#[doc(hidden)]
pub use android::apk_index;
pub use build_id::BuildId;
pub use extents::Extent;
#[doc(hidden)]
pub use files::{Files, Held, Need, RecordedName};
pub use image::{Image, ImageId};
#[doc(hidden)]
pub use kernel::KernelChange;
pub use kernel::{KernelError, KernelFiles, KernelProblem};
pub use lines::{LineRow, Lines, LinesError, LinesProblem, SourceFrame, SourceLine};
pub use mapping::Mapping;
#[doc(hidden)]
pub use mapping::is_anonymous;
pub use missing::{Cause, Missing};
pub use origin::{Origin, Place};
pub use recorded::Inode;
pub use registry::Images;
pub use search::SearchPaths;
#[doc(hidden)]
pub use spaces::Machine;
pub use spaces::{AddressSpaces, AddressSpacesBuilder, View};
pub use stores::{Notices, Stores};
pub use symbols::Symbol;
#[doc(hidden)]
pub use vdso::own_vdso;
