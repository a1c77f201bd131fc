//! What ETMv3 and PTM share, which is most of their packets.

mod display;
mod packet;
mod registers;
mod state;

pub use packet::{Address, Exception, ISync, Isa, Kind, Packet, Security, SyncReason};
pub use registers::Registers;
pub(crate) use state::{BranchFormat, State};

/// The bytes of the shortest A-Sync packet. More zeros may precede them.
pub const ASYNC: [u8; 6] = [0, 0, 0, 0, 0, 0x80];

/// The offset of the first [`ASYNC`] in `bytes`.
pub fn find_async(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes, &ASYNC)
}
