//! The trace of ETMv3, which has an atom for every instruction. The layouts are those of Arm
//! IHI 0014. Its packets have the same types as those of [`ptm`](crate::ptm).

use crate::armv7::{BranchFormat, State};
use crate::reader::{Reader, Result, bit};

pub use crate::armv7::{
    ASYNC, Address, Exception, ISync, Isa, Kind, Packet, Registers, Security, SyncReason,
    find_async,
};
pub use crate::{Atoms, ParseError};

/// How to read one ETMv3's packets.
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

    /// The feature, if one is on, whose packets are measured but not interpreted.
    pub fn unsupported(&self) -> Option<&'static str> {
        (self.traces_data() || self.data_only()).then_some("data trace")
    }

    fn traces_data(&self) -> bool {
        self.registers.etmcr & 0b1100 != 0
    }

    fn data_only(&self) -> bool {
        bit(self.registers.etmcr, 20)
    }

    #[inline]
    fn branch_format(&self) -> BranchFormat {
        if bit(self.registers.etmidr, 20) && self.registers.minor_version() >= 4 {
            BranchFormat::Alternative
        } else {
            BranchFormat::Original
        }
    }
}

/// Reads the packets of one ETMv3 in order.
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
        let header = reader.byte()?;
        let packet = if bit(header, 0) {
            let (address, exception, security) =
                state.branch(header, self.config.branch_format(), reader)?;
            Packet::Branch { address, exception, security, cycles: None }
        } else if bit(header, 7) {
            p_header(header, &self.config.registers)?
        } else {
            rare(header, &self.config, &mut state, reader)?
        };
        self.state = state;
        Ok((packet, reader.len))
    }
}

#[inline]
fn p_header(header: u8, registers: &Registers) -> Result<Packet> {
    let (field, flag) = (header >> 2 & 0xf, header >> 6 & 1);
    // Here a set bit is an N atom, and the oldest is highest.
    let listed = |count: u8| Atoms { bits: u32::from(!field) & ((1 << count) - 1), count };
    let (atoms, cycles) = match (header, registers.cycle_accurate()) {
        (0x82 | 0x86 | 0x8a | 0x8e, _) => (listed(2), 1),
        (0x92 | 0x96, true) => (listed(1), 0),
        _ if bit(header, 1) => return Err(ParseError::Unknown),
        (0x80, true) if registers.minor_version() == 0 => (Atoms::NONE, 1),
        (0x80, true) => return Err(ParseError::Unknown),
        (_, true) if bit(header, 5) => (Atoms::run(flag, 0), (field & 7) + 1),
        _ => (Atoms::run(field, flag), field + flag),
    };
    Ok(Packet::Atoms { atoms, cycles: registers.cycle_accurate().then_some(cycles.into()) })
}

#[inline(never)]
fn rare(header: u8, config: &Config, state: &mut State, reader: &mut Reader<'_>) -> Result<Packet> {
    let registers = &config.registers;
    Ok(match header {
        0x04 => Packet::CycleCount(reader.count()?),
        0x08 => Packet::ISync(sync(config, state, reader)?),
        0x70 => {
            let cycles = Some(reader.count()?);
            Packet::ISync(ISync { cycles, ..sync(config, state, reader)? })
        }
        0x42 | 0x46 => {
            Packet::Timestamp { value: state.timestamp(registers, reader)?, cycles: None }
        }
        0x7e => Packet::ExceptionEntry,
        _ => match State::common(header, registers, reader) {
            Err(ParseError::Unknown) if config.traces_data() => data(header, registers, reader)?,
            other => other?,
        },
    })
}

fn sync(config: &Config, state: &mut State, reader: &mut Reader<'_>) -> Result<ISync> {
    let id_len = config.registers.context_id_len();
    let context_id = (id_len > 0).then_some(reader.little_endian(id_len)?);
    let info = reader.byte()?;
    let address = reader.little_endian(if config.data_only() { 0 } else { 4 })?;
    // Before ETMv3.3 the bits for T32EE and Hyp mode are reserved.
    let known = if config.registers.minor_version() < 3 { info & !0b110 } else { info };
    let mut sync = ISync { context_id, ..state.sync(known, address, bit(info, 4)) };
    if bit(info, 7) && !config.data_only() {
        sync.in_progress = Some(sync.address.value);
        sync.address = state.branch(reader.byte()?, config.branch_format(), reader)?.0;
    }
    Ok(sync)
}

fn data(header: u8, registers: &Registers, reader: &mut Reader<'_>) -> Result<Packet> {
    let value_len = [0, 1, 2, 4][usize::from(header >> 2 & 3)];
    let (has_address, value_len) = match header {
        0x50 | 0x62 => (false, 0),          // store failed, data suppressed
        0x6a | 0x7a => (bit(header, 4), 0), // value not traced
        _ if header & 0xd3 == 0x50 => (bit(header, 5), 0), // out-of-order placeholder
        _ if header & 0x93 == 0x00 => (false, value_len), // out-of-order data
        _ if header & 0xd3 == 0x02 => (bit(header, 5), value_len), // normal data
        _ => return Err(ParseError::Unknown),
    };
    if has_address && bit(registers.etmcr, 3) {
        reader.continued(5)?;
    }
    reader.little_endian(value_len)?;
    Ok(Packet::Data(header))
}
