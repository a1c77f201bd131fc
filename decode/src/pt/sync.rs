//! Finds PSBs, and reads the state that the hardware restates after them.

use auxtrace_isa::Mode;
use auxtrace_pt_packets::{PSB, Packet, find_psb};

use super::clock::widen;
use super::errata::Errata;
use super::reader::Reader;
use crate::stream::{Place, Run};
use crate::trace::Trace;

/// No PSB+ is longer, however it is padded.
pub(crate) const MAX_HEADER_BYTES: usize = 1024;

pub(crate) const TSC_LEN: usize = 8;

/// What a PSB+ says.
#[derive(Clone, Copy, Default)]
pub(crate) struct Header {
    pub ip: Option<u64>,
    pub mode: Option<Mode>,
    pub interrupts_off: bool,
    pub in_transaction: bool,
    /// `None` if it has no PIP, as when only user code is traced.
    pub in_guest: Option<bool>,
    /// The page number.
    pub vmcs: Option<u64>,
    /// The packet's position and value.
    pub tsc: Option<(usize, u64)>,
    /// Where ordinary packets begin. An overflow or damage can cut a PSB+ short of its PSBEND.
    pub end: usize,
    pub complete: bool,
}

pub(crate) fn mode_of(cs_l: bool, cs_d: bool) -> Mode {
    match (cs_l, cs_d) {
        (true, _) => Mode::X86_64,
        (false, true) => Mode::X86_32,
        (false, false) => Mode::X86_16,
    }
}

impl Header {
    /// Reads the PSB+ at `start`.
    pub fn read(bytes: &[u8], start: usize, errata: Errata) -> Self {
        let end = bytes.len().min(start + MAX_HEADER_BYTES);
        let mut reader = Reader::new(bytes, end.min(start + PSB.len()), end, errata);
        let mut header = Self { end: reader.position, ..Self::default() };
        while !header.complete {
            match reader.next().and_then(Result::ok) {
                Some(Packet::Fup(ip)) => header.ip = ip.expand(0),
                Some(Packet::ModeExec { cs_l, cs_d, interrupts }) => {
                    header.interrupts_off = !interrupts;
                    header.mode = Some(mode_of(cs_l, cs_d));
                }
                Some(Packet::ModeTsx { in_tx, .. }) => header.in_transaction = in_tx,
                Some(Packet::Pip { non_root, .. }) => header.in_guest = Some(non_root),
                Some(Packet::Vmcs(address)) => header.vmcs = Some(address >> 12),
                Some(Packet::Tsc(tsc)) => header.tsc = Some((header.end, tsc)),
                Some(Packet::PsbEnd) => header.complete = true,
                Some(packet) if is_status(packet) => {}
                _ => break,
            }
            header.end = reader.position;
        }
        header
    }

    pub fn may_be_guest(&self) -> bool {
        self.in_guest.unwrap_or(self.vmcs.is_some())
    }

    /// The host's TSC, of which only 56 bits count. The bytes that were read start at `base`.
    pub fn host_tsc(&self, trace: &Trace, stream: usize, base: Place) -> Option<u64> {
        let (position, tsc) = self.tsc?;
        let place = Place { position: base.position + position, ..base };
        HostTsc::of(trace, stream, place, tsc, self.may_be_guest()).tsc
    }
}

/// What to take a TSC packet for.
pub(crate) struct HostTsc {
    pub tsc: Option<u64>,
    /// False for a guest's that cannot be put on the host's clock.
    pub is_known: bool,
}

impl HostTsc {
    /// Guests' clocks are only learnt once a packet may be a guest's, so other traces pay nothing.
    pub fn of(trace: &Trace, stream: usize, place: Place, tsc: u64, may_be_guest: bool) -> Self {
        match may_be_guest.then(|| trace.guests().correction(stream, place)).flatten() {
            Some(correction) => Self { tsc: correction.tsc, is_known: correction.is_known },
            None => Self { tsc: Some(tsc), is_known: true },
        }
    }
}

/// Whether a packet says nothing about control flow, and so may come between any two that do.
pub(crate) fn is_status(packet: Packet) -> bool {
    use Packet::{Cbr, Cyc, Mnt, Mtc, Pad, Pip, Tma, Tsc, Vmcs};
    matches!(packet, Pad | Tsc(_) | Tma { .. } | Mtc(_) | Cyc(_) | Cbr(_) | Mnt(_))
        || matches!(packet, Pip { .. } | Vmcs(_))
}

/// The first PSB at or after `from`.
pub(crate) fn find_sync(run: &Run, from: usize) -> Option<usize> {
    run.find(from, find_psb)
}

/// The host's TSC at the PSB at `place`. `earlier` is a value from before it in the stream.
pub(crate) fn time_at_sync(
    trace: &Trace,
    stream: usize,
    place: Place,
    earlier: Option<u64>,
) -> Option<u64> {
    let run = &trace.streams()[stream].runs[place.run];
    let tsc = header_at(trace, stream, place).host_tsc(trace, stream, place)?;
    Some(widen(tsc, run.reference_at(place.position).or(earlier).unwrap_or(tsc)))
}

/// Whether the PSB+ at `place` has a TSC packet, on whichever clock.
pub(crate) fn has_time_at_sync(trace: &Trace, stream: usize, place: Place) -> bool {
    header_at(trace, stream, place).tsc.is_some()
}

fn header_at(trace: &Trace, stream: usize, Place { run, position }: Place) -> Header {
    let bytes = trace.streams()[stream].runs[run].read(position..position + MAX_HEADER_BYTES);
    Header::read(&bytes, 0, Errata::of(trace.pt.cpu))
}
