//! ETMv4 and ETE packets as elements.

use auxtrace_cs_packets::ParseError;
use auxtrace_cs_packets::etm4::{self, Config, Packet, Parser};

use super::element::{Address, CoreState, Element, Sink};
use super::read;
use super::speculation::Speculation;
use crate::flow::Transaction;

/// What a Cortex-M gives as the return address of an exception that follows another directly.
const TAIL_CHAIN: u64 = 0xffff_fffe;

/// An element that the next address completes.
#[derive(Clone, Copy)]
enum Incomplete {
    Exception { is_target: bool, is_fault: bool },
    Untraced { count: Option<u32> },
}

pub(super) struct Translator {
    parser: Parser,
    speculation: Speculation,
    /// Nothing means anything before the first Trace Info.
    has_info: bool,
    incomplete: Option<Incomplete>,
}

impl read::Translator for Translator {
    #[inline]
    fn packet(
        &mut self,
        bytes: &[u8],
        position: usize,
        sink: &mut impl Sink,
    ) -> Result<usize, ParseError> {
        let (packet, mut len) = self.parser.parse(bytes)?;
        let is_ordinary = self.has_info && self.incomplete.is_none();
        match packet {
            Packet::Atoms(atoms) if is_ordinary => {
                self.speculation.push_atoms(position, atoms, sink);
                // Atoms come in runs, and none ends a chunk unless it commits something else.
                while self.speculation.is_off()
                    && let Some(atoms) = bytes.get(len).and_then(|&it| etm4::atoms_of(it))
                {
                    sink.take(position + len, Element::Atoms(atoms));
                    len += 1;
                }
            }
            Packet::Address(to) if is_ordinary => {
                self.speculation.push_address(position, to.into(), sink);
            }
            _ if self.rare_packet(packet, position, sink) => {}
            _ => return Err(ParseError::Unknown),
        }
        Ok(len)
    }

    fn reset(&mut self) {
        self.speculation.clear();
        (self.has_info, self.incomplete) = (false, None);
    }

    fn finish(&mut self, sink: &mut impl Sink) {
        self.speculation.abandon(sink);
    }
}

impl Translator {
    pub fn new(config: Config) -> Self {
        let speculation = Speculation::new(config.max_speculation(), config.return_stack());
        Self { parser: Parser::new(config), speculation, has_info: false, incomplete: None }
    }

    /// Returns whether the packet can come here.
    #[inline(never)]
    fn rare_packet(&mut self, packet: Packet, position: usize, sink: &mut impl Sink) -> bool {
        let (config, held) = (*self.parser.config(), &mut self.speculation);
        match packet {
            Packet::TraceInfo(info) => {
                // A chunk that starts here believes the packet, so its predecessor must too.
                let cut = self.incomplete.take_if(|it| matches!(it, Incomplete::Exception { .. }));
                if self.has_info && (cut.is_some() || !held.has_depth(info.speculation)) {
                    held.abandon(sink);
                    sink.take(position, Element::Bad);
                    self.has_info = false;
                }
                if !std::mem::replace(&mut self.has_info, true) {
                    held.assume(position, info.speculation, sink);
                }
                held.push(position, Element::Sync { in_transaction: info.in_transaction() }, sink);
            }
            Packet::Overflow | Packet::Discard => {
                held.abandon(sink);
                self.incomplete = None;
                let is_overflow = packet == Packet::Overflow;
                sink.take(position, if is_overflow { Element::Overflow } else { Element::Discard });
            }
            _ if !self.has_info => {}
            Packet::Address(to) => self.address(to, None, position, sink),
            Packet::AddressContext(to, context) => self.address(to, Some(context), position, sink),
            Packet::Context(Some(context)) => held.push(position, state(context), sink),
            Packet::Atoms(_)
            | Packet::SourceAddress(_)
            | Packet::Exception { .. }
            | Packet::Q { .. }
                if self.incomplete.is_some() =>
            {
                return false;
            }
            Packet::SourceAddress(at) => {
                held.push_p0(position, Some(Element::SourceAddress(at.into())), sink);
            }
            Packet::Q { count, address: Some(to) } => {
                held.push_p0(position, Some(Element::Untraced { count, to: to.into() }), sink);
            }
            Packet::Q { count, address: None } => {
                self.incomplete = Some(Incomplete::Untraced { count });
            }
            Packet::Exception { number, at_target, .. } => {
                let is_fault = is_fault(number, config.m_profile());
                self.incomplete = Some(Incomplete::Exception { is_target: at_target, is_fault });
            }
            Packet::Reset => held.push_p0(
                position,
                Some(Element::Exception { at: None, is_target: false, is_fault: false }),
                sink,
            ),
            Packet::ExceptionReturn | Packet::FunctionReturn if config.m_profile() => {
                held.push_p0(position, None, sink);
            }
            Packet::TraceOn => held.push(position, Element::TraceOn, sink),
            Packet::TransactionStart if config.transaction_start_is_p0() => {
                held.push_p0(position, Some(Element::Transaction(Transaction::Begin)), sink);
            }
            Packet::TransactionStart => {
                held.push(position, Element::Transaction(Transaction::Begin), sink);
            }
            Packet::TransactionCommit => {
                held.push(position, Element::Transaction(Transaction::Commit), sink);
            }
            Packet::TransactionFailure => {
                held.push(position, Element::Transaction(Transaction::Abort), sink);
            }
            Packet::Timestamp { value, .. } => held.push(position, Element::Timestamp(value), sink),
            Packet::Conditional { .. } | Packet::DataSync(_) => return false,
            _ => return self.resolution(packet, position, sink),
        }
        true
    }

    /// Acts on a packet that resolves speculation, and returns whether it found what it speaks of.
    fn resolution(&mut self, packet: Packet, position: usize, sink: &mut impl Sink) -> bool {
        let held = &mut self.speculation;
        let fits = match packet {
            Packet::Commit(count) => held.commit(count, sink),
            Packet::CycleCount { cycles, commit } => {
                // Without speculation, everything was committed as it came.
                let fits = self.parser.config().max_speculation() == 0 || held.commit(commit, sink);
                held.push(position, Element::Cycles(cycles.unwrap_or(0)), sink);
                fits
            }
            Packet::Cancel { atoms, count, mispredict } => {
                held.hold_atoms(position, atoms);
                held.cancel(count) && (!mispredict || held.mispredict())
            }
            Packet::Mispredict(atoms) => {
                held.hold_atoms(position, atoms);
                held.mispredict()
            }
            _ => true,
        };
        held.commit_excess(sink);
        fits
    }

    fn address(
        &mut self,
        to: etm4::Address,
        context: Option<etm4::Context>,
        position: usize,
        sink: &mut impl Sink,
    ) {
        let (held, incomplete) = (&mut self.speculation, self.incomplete.take());
        // The untraced instructions ran in the old state.
        if let Some(Incomplete::Untraced { count }) = incomplete {
            held.push_p0(position, Some(Element::Untraced { count, to: to.into() }), sink);
        }
        if let Some(context) = context {
            held.push(position, state(context), sink);
        }
        match incomplete {
            None | Some(Incomplete::Untraced { .. }) => {
                held.push_address(position, to.into(), sink);
            }
            Some(Incomplete::Exception { is_target, is_fault }) => {
                let is_chained = self.parser.config().m_profile() && to.value == TAIL_CHAIN;
                let at = (!is_chained).then(|| to.into());
                held.push_p0(position, Some(Element::Exception { at, is_target, is_fault }), sink);
            }
        }
    }
}

impl From<etm4::Address> for Address {
    fn from(address: etm4::Address) -> Self {
        Self { value: address.value, thumb: address.thumb }
    }
}

fn is_fault(exception: u16, m_profile: bool) -> bool {
    if m_profile {
        // Hard, memory management, bus, usage and secure faults.
        matches!(exception, 3..=7)
    } else {
        // A trap; alignment, instruction and data faults.
        matches!(exception, 3 | 10..=12)
    }
}

fn state(context: etm4::Context) -> Element {
    let etm4::Context { aarch64, context_id, vmid, .. } = context;
    Element::State(CoreState { aarch64, context_id, vmid })
}
