//! The instruction trace of ETMv4 and of ETE, its successor in Armv9.
//!
//! The layouts are those of Arm IHI 0064 and of the chapter "The Embedded Trace Extension" of the
//! Arm Architecture Reference Manual.

mod address;
mod atoms;
mod config;
mod display;
mod encode;
mod header;
mod packet;
mod parse;

pub use crate::{Atoms, ParseError};
pub use address::Address;
pub use atoms::{atoms_of, split_atoms};
pub use config::{Config, Registers};
pub use encode::{EncodeError, Encoded, Encoder};
pub use packet::{Context, Kind, Packet, TraceInfo};
pub use parse::Parser;

/// The bytes of an A-Sync packet.
pub const ASYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];

/// No packet is longer than this many bytes.
pub const MAX_PACKET_LEN: usize = 32;

/// The offset of the first A-Sync in `bytes`.
pub fn find_async(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find(bytes, &ASYNC)
}
