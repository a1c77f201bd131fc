//! Bytes to one packet.

use super::address::{Form, History};
use super::{ASYNC, Address, Config, Context, Packet, TraceInfo, atoms, header as h};
use crate::Atoms;
use crate::reader::{ParseError, Reader, Result, bit};

/// Reads the packets of one trace unit in order. A new one is right at any A-Sync.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parser {
    pub(super) config: Config,
    pub(super) history: History,
    pub(super) timestamp: u64,
    pub(super) cycle_threshold: u32,
    /// Whether the last context since the trace info was AArch32.
    aarch32: bool,
}

impl Parser {
    /// A parser that has seen no packet.
    pub fn new(config: Config) -> Self {
        let history = History::default();
        Self { config, history, timestamp: 0, cycle_threshold: 0, aarch32: false }
    }

    /// The configuration that it was made with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The packet that `bytes` begin with, and its length. An error leaves the parser as it was.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "the packet must not go through memory")]
    pub fn parse(&mut self, bytes: &[u8]) -> core::result::Result<(Packet, usize), ParseError> {
        let mut reader = Reader::new(bytes);
        let header = reader.byte()?;
        if let Some(atoms) = atoms::atoms_of(header) {
            Ok((Packet::Atoms(atoms), 1))
        } else if header & 0xf0 == h::ADDRESS {
            let address = self.history.read(Form::of(header), &mut reader)?;
            Ok((Packet::Address(self.remember(header, address)), reader.len))
        } else {
            self.parse_rare(bytes)
        }
    }

    /// Adds an address to the history. In AArch32, 32 bits are the whole of one.
    #[inline]
    fn remember(&mut self, header: u8, mut address: Address) -> Address {
        if self.aarch32 && matches!(Form::of(header), Form::Long32(_)) {
            address.value &= u64::from(u32::MAX);
        }
        self.history.push(address);
        address
    }

    #[inline(never)]
    fn parse_rare(&mut self, bytes: &[u8]) -> Result<(Packet, usize)> {
        let reader = &mut Reader::new(bytes);
        let config = self.config;
        let header = reader.byte()?;
        let packet = match header {
            h::EXTENSION => extension(reader)?,
            h::TRACE_INFO => self.trace_info(reader)?,
            h::TIMESTAMP..h::TRACE_ON => self.timestamp(header, reader)?,
            h::TRACE_ON => Packet::TraceOn,
            h::FUNCTION_RETURN if config.m_profile() => Packet::FunctionReturn,
            h::EXCEPTION => self.exception(reader)?,
            h::EXCEPTION_RETURN if !config.is_ete() => Packet::ExceptionReturn,
            h::INSTRUMENTATION if config.version() >= (5, 3) => Packet::Instrumentation {
                level: reader.byte()?,
                value: u64::from_le_bytes(reader.array()?),
            },
            h::TRANSACTION_START if config.is_ete() => Packet::TransactionStart,
            h::TRANSACTION_COMMIT if config.is_ete() => Packet::TransactionCommit,
            h::CYCLES_2..h::DATA_SYNC => self.cycle_count(header, reader)?,
            h::DATA_SYNC..h::COMMIT if config.data_trace() => Packet::DataSync(header & 0xf),
            h::COMMIT..h::CONDITIONAL => resolution(header, reader)?,
            h::CONDITIONAL..h::IGNORE if config.conditional_trace() => conditional(header, reader)?,
            h::IGNORE if config.version() >= (4, 3) => Packet::Ignore,
            h::EVENT..h::SAME_CONTEXT => Packet::Event(header & 0xf),
            h::SAME_CONTEXT => Packet::Context(None),
            h::CONTEXT => Packet::Context(Some(self.context(reader)?)),
            h::ADDRESS_CONTEXT..h::TIMESTAMP_MARKER => {
                let address = self.history.read(Form::of(header), reader)?;
                let context = self.context(reader)?;
                Packet::AddressContext(self.remember(header, address), context)
            }
            h::TIMESTAMP_MARKER if config.version() >= (4, 6) => Packet::TimestampMarker,
            h::Q..h::SOURCE_ADDRESS if config.has_q_elements() => self.q(header, reader)?,
            h::SOURCE_ADDRESS..h::ATOMS if config.is_ete() => {
                let address = self.history.read(Form::of(header), reader)?;
                Packet::SourceAddress(self.remember(header, address))
            }
            _ => return Err(ParseError::Unknown),
        };
        Ok((packet, reader.len))
    }

    fn trace_info(&mut self, reader: &mut Reader<'_>) -> Result<Packet> {
        let present = reader.count()?;
        let mut section = |index| if bit(present, index) { reader.count() } else { Ok(0) };
        let info = TraceInfo {
            info: section(0)?,
            key: section(1)?,
            speculation: section(2)?,
            cycle_threshold: section(3)?,
        };
        section(4)?; // the commit window, which no version of ETE gives a use
        *self = Self { cycle_threshold: info.cycle_threshold, ..Self::new(self.config) };
        Ok(Packet::TraceInfo(info))
    }

    fn timestamp(&mut self, header: u8, reader: &mut Reader<'_>) -> Result<Packet> {
        let value = reader.timestamp(self.timestamp, 64)?;
        let cycles = bit(header, 0).then(|| reader.continued(3)).transpose()?;
        self.timestamp = value;
        Ok(Packet::Timestamp { value, cycles: cycles.map(|n| n as u32 & self.config.cycle_mask()) })
    }

    fn exception(&mut self, reader: &mut Reader<'_>) -> Result<Packet> {
        let first = reader.byte()?;
        let second = if bit(first, 7) { reader.byte()? } else { 0 };
        let number = u16::from(first >> 1 & 0x1f) | u16::from(second & 0x1f) << 5;
        if self.config.is_ete() && matches!(number, h::RESET | h::TRANSACTION_FAILURE) {
            // One byte stands for the unknown address, which enters the history as zero.
            if !bit(first, 7) {
                reader.byte()?;
            }
            self.history.push(Address::default());
            return Ok(if number == h::RESET { Packet::Reset } else { Packet::TransactionFailure });
        }
        let at_target = bit(first, 6) && !bit(first, 0);
        Ok(Packet::Exception { number, at_target, fault_pending: bit(second, 5) })
    }

    fn cycle_count(&self, header: u8, reader: &mut Reader<'_>) -> Result<Packet> {
        let commits = self.config.cycle_counts_commit();
        let (commit, cycles) = match header {
            h::CYCLES_3.. => (Some(u32::from(header >> 2 & 3) + 1), Some(u32::from(header & 3))),
            h::CYCLES_1.. => {
                let commit = commits.then(|| reader.count()).transpose()?;
                let cycles = (!bit(header, 0)).then(|| reader.continued(3)).transpose()?;
                (commit, cycles.map(|cycles| cycles as u32))
            }
            _ => {
                let payload = u32::from(reader.byte()?);
                let commit = if bit(header, 0) {
                    self.config.max_speculation().checked_sub(15 - (payload >> 4))
                } else {
                    Some((payload >> 4) + 1)
                };
                (commit, Some(payload & 0xf))
            }
        };
        Ok(Packet::CycleCount {
            cycles: cycles.map(|cycles| cycles.saturating_add(self.cycle_threshold)),
            commit: if commits { commit.ok_or(ParseError::Reserved)? } else { 0 },
        })
    }

    /// A context ends its packet, so it may change the parser.
    fn context(&mut self, reader: &mut Reader<'_>) -> Result<Context> {
        let info = reader.byte()?;
        let mut id = |index, len| {
            (bit(info, index) && len > 0).then(|| reader.little_endian(len)).transpose()
        };
        let context = Context {
            level: info & 3,
            nse: bit(info, 3),
            aarch64: bit(info, 4),
            non_secure: bit(info, 5),
            vmid: id(6, self.config.vmid_len())?,
            context_id: id(7, self.config.context_id_len())?,
        };
        self.aarch32 = !context.aarch64;
        Ok(context)
    }

    fn q(&mut self, header: u8, reader: &mut Reader<'_>) -> Result<Packet> {
        let address = match header {
            h::Q_BARE => return Ok(Packet::Q { count: None, address: None }),
            h::Q_COUNT => None,
            _ => Some(self.history.read(Form::of(header), reader)?),
        };
        let count = Some(reader.count()?);
        Ok(Packet::Q { count, address: address.map(|address| self.remember(header, address)) })
    }
}

fn extension(reader: &mut Reader<'_>) -> Result<Packet> {
    match reader.byte()? {
        h::DISCARD => Ok(Packet::Discard),
        h::OVERFLOW => Ok(Packet::Overflow),
        0 => {
            for &expected in &ASYNC[2..] {
                if reader.byte()? != expected {
                    return Err(ParseError::Reserved);
                }
            }
            Ok(Packet::Async)
        }
        _ => Err(ParseError::Reserved),
    }
}

/// A packet that resolves speculation.
fn resolution(header: u8, reader: &mut Reader<'_>) -> Result<Packet> {
    let atoms = |mask: u8| atoms::BEFORE_MISPREDICT[usize::from(header & mask)];
    let cancel = |atoms, count, mispredict| Packet::Cancel { atoms, count, mispredict };
    Ok(match header {
        h::CANCEL_3.. => cancel(atoms(1), u32::from(header >> 1 & 3) + 2, true),
        h::CANCEL_2.. => cancel(atoms(3), 1, true),
        h::MISPREDICT.. => Packet::Mispredict(atoms(3)),
        h::CANCEL_1.. => cancel(Atoms::NONE, reader.count()?, bit(header, 0)),
        _ => Packet::Commit(reader.count()?),
    })
}

fn conditional(header: u8, reader: &mut Reader<'_>) -> Result<Packet> {
    let fields = match header {
        0x40..=0x46 | 0x48..=0x4a | 0x4c..=0x4e => [0, 0],
        0x50..=0x5f | 0x6d => [reader.byte()?.into(), 0],
        0x68..=0x6b => [reader.continued(6)?, reader.continued(6)?],
        0x6c | 0x6e | 0x6f => [reader.continued(6)?, 0],
        _ => return Err(ParseError::Unknown),
    };
    Ok(Packet::Conditional { header, fields })
}
