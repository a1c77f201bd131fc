//! The Program Flow Trace of a PTM, which has an atom for every waypoint. The layouts are those of
//! Arm IHI 0035. Its packets have the same types as those of [`etm3`](crate::etm3).

use crate::armv7::{BranchFormat, State};
use crate::reader::{Reader, Result, bit};

pub use crate::armv7::{
    ASYNC, Address, Exception, ISync, Isa, Kind, Packet, Registers, Security, SyncReason,
    find_async,
};
pub use crate::{Atoms, ParseError};

/// How to read one PTM's packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Config {
    registers: Registers,
}

impl Config {
    /// The configuration of a unit with these registers.
    pub const fn new(registers: Registers) -> Self {
        Self { registers }
    }

    /// The registers that it was made from, which tell what is traced.
    pub const fn registers(&self) -> Registers {
        self.registers
    }

    /// Whether a return to the top of the return stack is traced as an E atom.
    pub fn return_stack(&self) -> bool {
        bit(self.registers.etmcr, 29)
    }

    /// Whether DMB and DSB are waypoints, which take an atom.
    pub fn barriers_are_waypoints(&self) -> bool {
        bit(self.registers.etmccer, 24)
    }
}

/// Reads the packets of one PTM in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parser {
    config: Config,
    state: State,
}

impl Parser {
    /// A parser that has seen no packet.
    pub fn new(config: Config) -> Self {
        Self { config, state: State::default() }
    }

    /// The configuration that it was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The packet that `bytes` begin with, and its length. An error leaves the parser as it was.
    #[inline]
    pub fn parse(&mut self, bytes: &[u8]) -> core::result::Result<(Packet, usize), ParseError> {
        let (reader, mut state) = (&mut Reader::new(bytes), self.state);
        let registers = &self.config.registers;
        let header = reader.byte()?;
        let packet = if bit(header, 0) {
            let (address, exception, security) =
                state.branch(header, BranchFormat::Alternative, reader)?;
            Packet::Branch { address, exception, security, cycles: cycles(registers, reader)? }
        } else if bit(header, 7) {
            atoms(header, registers, reader)?
        } else {
            rare(header, registers, &mut state, reader)?
        };
        self.state = state;
        Ok((packet, reader.len))
    }
}

/// From bit 1 up, the header has the atoms, newest first and set for N, and then a stop bit.
#[inline]
fn atoms(header: u8, registers: &Registers, reader: &mut Reader<'_>) -> Result<Packet> {
    let (count, cycles) = if registers.cycle_accurate() {
        (1, Some(cycle_count(header, reader)?))
    } else {
        ((header >> 1 & 0x3f | 2).ilog2() as u8, None)
    };
    let bits = u32::from(!header >> 1) & ((1 << count) - 1);
    Ok(Packet::Atoms { atoms: Atoms { bits, count }, cycles })
}

/// The cycle count that ends a packet in cycle-accurate trace.
#[inline]
fn cycles(registers: &Registers, reader: &mut Reader<'_>) -> Result<Option<u32>> {
    registers.cycle_accurate().then(|| cycle_count(reader.byte()?, reader)).transpose()
}

fn cycle_count(first: u8, reader: &mut Reader<'_>) -> Result<u32> {
    let high = if bit(first, 6) { reader.continued(4)? as u32 } else { 0 };
    Ok(high << 4 | u32::from(first >> 2 & 0xf))
}

#[inline(never)]
fn rare(
    header: u8,
    registers: &Registers,
    state: &mut State,
    reader: &mut Reader<'_>,
) -> Result<Packet> {
    Ok(match header {
        0x08 => {
            let address = reader.little_endian(4)?;
            let mut sync = state.sync(reader.byte()?, address, false);
            if sync.reason != SyncReason::Periodic {
                sync.cycles = cycles(registers, reader)?;
            }
            let id_len = registers.context_id_len();
            sync.context_id = (id_len > 0).then_some(reader.little_endian(id_len)?);
            Packet::ISync(sync)
        }
        0x42 | 0x46 => Packet::Timestamp {
            value: state.timestamp(registers, reader)?,
            cycles: cycles(registers, reader)?,
        },
        0x72 => {
            Packet::WaypointUpdate(state.branch(reader.byte()?, BranchFormat::Waypoint, reader)?.0)
        }
        _ => State::common(header, registers, reader)?,
    })
}
