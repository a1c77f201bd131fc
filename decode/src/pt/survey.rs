//! One pass over a stream's packets, for all that they say about guests and their clocks.

use auxtrace_pt_packets::{Packet, find_psb};

use super::config::Config;
use super::crystal::Crystal;
use super::errata::Errata;
use super::gather::MTC;
use super::reader::Reader;
use super::sync::Header;
use crate::engine::plan::pieces;
use crate::stream::{Place, Run, Stream};

/// Small, because a piece that spans two snapshots is copied.
const PIECE_BYTES: usize = 16 << 10;

/// Where the count of each stretch starts: any time will do that leaves room below it.
const STRETCH_START: u64 = 1 << 32;

/// A time on the crystal clock, in TSC ticks. It compares only within a **stretch**, over which
/// MTC packets kept count without a break.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Phase {
    pub stretch: u32,
    pub earliest: u64,
    /// 0 if a TMA or CYC gave the time; otherwise it is some time before the next MTC.
    pub slack: u64,
}

/// A TSC packet.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub place: Place,
    pub tsc: u64,
    /// `None` if no PIP has said.
    pub in_guest: Option<bool>,
    pub vmcs: Option<u64>,
    pub phase: Option<Phase>,
    /// The position of a TMA that erratum SKZ84 corrupted, and the crystal to make it anew from.
    pub corrupt_tma: Option<(usize, Option<Crystal>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    Entry,
    /// With the guest's address, if the trace gives it.
    Exit(Option<u64>),
    /// The trace begins, or resumes after a loss, inside a guest.
    Found,
    /// The trace breaks off, wherever it was.
    Lost,
}

/// A change between host and guest.
#[derive(Clone, Copy)]
pub(crate) struct Crossing {
    pub place: Place,
    pub what: Move,
    pub vmcs: Option<u64>,
    /// How many readings precede it.
    pub readings: usize,
    pub phase: Option<Phase>,
    /// TSC ticks since the last reading, going by CYC packets.
    pub counted: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Survey {
    pub readings: Vec<Reading>,
    pub crossings: Vec<Crossing>,
}

#[derive(Default)]
struct Surveyor {
    found: Survey,
    /// The run in hand, and the position in it of the bytes in hand.
    base: Place,
    in_guest: Option<bool>,
    vmcs: Option<u64>,
    last_ip: u64,
    /// The address in the last FUP, until a branch shows that it was no exit.
    interrupted: Option<u64>,
    crystal: Option<Crystal>,
    stretch: u32,
    /// The crystal's time at the last TMA, until an MTC follows.
    tma_time: Option<u64>,
    /// Whether the last reading has yet to meet its TMA.
    awaits_tma: bool,
    ratio: Option<u8>,
    /// Cycles since the last MTC or TMA, or without a crystal since the last reading; `None` without CYC.
    cycles: Option<u64>,
}

pub(crate) fn survey(stream: &Stream, config: &Config) -> Survey {
    let mut surveyor = Surveyor::default();
    for (index, run) in stream.runs.iter().enumerate() {
        surveyor.base.run = index;
        surveyor.read_run(run, config);
        surveyor.base.position = run.len();
        surveyor.lose_track(0, config);
        surveyor.vmcs = None;
    }
    surveyor.found
}

impl Surveyor {
    fn read_run(&mut self, run: &Run, config: &Config) {
        let errata = Errata::of(config.cpu);
        for piece in pieces(run, PIECE_BYTES) {
            self.base.position = piece.start;
            let bytes = run.read(piece);
            let mut start = 0;
            while start < bytes.len() {
                let end = find_psb(&bytes[start + 1..]).map_or(bytes.len(), |at| start + 1 + at);
                let header = Header::read(&bytes, start, errata);
                self.read_period(Reader::new(&bytes, start, end, errata), &header, config);
                start = end;
            }
        }
    }

    fn read_period(&mut self, mut reader: Reader<'_>, header: &Header, config: &Config) {
        // A PSB+ may give its TSC before it says whose that is.
        let was_in_guest = std::mem::replace(&mut self.in_guest, header.in_guest);
        self.vmcs = header.vmcs.or(self.vmcs);
        self.last_ip = 0;
        while reader.position < header.end.min(reader.end) {
            self.read_packet(&mut reader, config);
        }
        self.interrupted = None;
        match (was_in_guest, header.in_guest) {
            (Some(true), Some(false)) => self.cross(reader.position, Move::Exit(None), config),
            (None | Some(false), Some(true)) => self.cross(reader.position, Move::Found, config),
            (known, None) => self.in_guest = known,
            _ => {}
        }
        while reader.position < reader.end {
            if reader.skip_tnts() {
                self.interrupted = None;
            }
            // Nearly all the rest are MTCs, which need no parser.
            if let [MTC, mtc, ..] = reader.bytes[reader.position..reader.end] {
                reader.position += 2;
                self.on_mtc(mtc);
            } else {
                self.read_packet(&mut reader, config);
            }
        }
    }

    #[inline]
    fn read_packet(&mut self, reader: &mut Reader<'_>, config: &Config) {
        let at = reader.position;
        let Some(packet) = reader.next() else { return };
        match packet {
            Ok(Packet::Tip(ip) | Packet::TipPge(ip)) => {
                self.last_ip = ip.expand(self.last_ip).unwrap_or(self.last_ip);
                self.interrupted = None;
            }
            Ok(Packet::TipPgd(ip)) => {
                self.last_ip = ip.expand(self.last_ip).unwrap_or(self.last_ip);
            }
            Ok(Packet::Fup(ip)) => {
                self.interrupted = ip.expand(self.last_ip);
                self.last_ip = self.interrupted.unwrap_or(self.last_ip);
            }
            Ok(Packet::Mtc(mtc)) => self.on_mtc(mtc),
            Ok(Packet::Cyc(count)) => {
                self.cycles = Some(self.cycles.unwrap_or(0).saturating_add(count));
            }
            Ok(Packet::Cbr(ratio)) => self.ratio = Some(ratio),
            Ok(Packet::Vmcs(address)) => self.vmcs = Some(address >> 12),
            Ok(Packet::Pip { non_root, .. }) => match self.in_guest.replace(non_root) {
                Some(true) if !non_root => self.cross(at, Move::Exit(self.interrupted), config),
                None | Some(false) if non_root => self.cross(at, Move::Entry, config),
                _ => {}
            },
            Ok(Packet::Tsc(tsc)) => self.on_tsc(at, tsc, config),
            Ok(Packet::Tma { ctc, fast_counter }) => self.on_tma(ctc, fast_counter, reader, config),
            Ok(Packet::Pad) if reader.position - at > 1 => self.on_corrupt_tma(at),
            Ok(Packet::Ovf) | Err(_) => self.lose_track(at, config),
            Ok(_) => {}
        }
    }

    #[inline]
    fn on_mtc(&mut self, mtc: u8) {
        if let Some(crystal) = &mut self.crystal {
            crystal.advance(mtc);
            self.tma_time = None;
            self.cycles = self.cycles.and(Some(0));
        }
    }

    fn on_tsc(&mut self, at: usize, tsc: u64, config: &Config) {
        let Self { in_guest, vmcs, .. } = *self;
        let (place, phase) = (self.place(at), self.phase(config));
        let phase = phase.zip(self.crystal).map(|(phase, crystal)| {
            // Counted cycles are an estimate, and a reading must be bounded for sure.
            Phase { earliest: self.beat(&crystal), slack: crystal.period().max(2) - 1, ..phase }
        });
        self.found.readings.push(Reading { place, tsc, in_guest, vmcs, phase, corrupt_tma: None });
        self.awaits_tma = true;
        if self.crystal.is_none() {
            self.cycles = self.cycles.and(Some(0));
        }
    }

    fn on_tma(&mut self, ctc: u16, fast_counter: u16, reader: &Reader<'_>, config: &Config) {
        if !std::mem::take(&mut self.awaits_tma) {
            return;
        }
        let aligned = self.crystal.as_mut().and_then(|crystal| crystal.align(ctc, fast_counter));
        if aligned.is_none() {
            if self.crystal.is_some() && reader.errata.skz84 && self.in_guest == Some(true) {
                return;
            }
            self.stretch += 1;
            self.crystal = Crystal::new(config, STRETCH_START, ctc, fast_counter);
        }
        let earliest = aligned.unwrap_or(STRETCH_START);
        self.tma_time = Some(earliest);
        self.cycles = self.cycles.and(Some(0));
        let phase = self.crystal.map(|_| Phase { stretch: self.stretch, earliest, slack: 0 });
        if let Some(reading) = self.found.readings.last_mut() {
            reading.phase = phase;
        }
    }

    fn on_corrupt_tma(&mut self, at: usize) {
        let position = self.place(at).position;
        if let Some(reading) = self.found.readings.last_mut()
            && std::mem::take(&mut self.awaits_tma)
        {
            reading.corrupt_tma = Some((position, self.crystal));
        }
    }

    fn lose_track(&mut self, at: usize, config: &Config) {
        self.cross(at, Move::Lost, config);
        (self.in_guest, self.crystal, self.cycles, self.awaits_tma) = (None, None, None, false);
    }

    fn cross(&mut self, at: usize, what: Move, config: &Config) {
        self.found.crossings.push(Crossing {
            place: self.place(at),
            what,
            vmcs: self.vmcs,
            readings: self.found.readings.len(),
            phase: self.phase(config),
            counted: self.counted(config),
        });
    }

    fn place(&self, at: usize) -> Place {
        Place { position: self.base.position + at, ..self.base }
    }

    fn counted(&self, config: &Config) -> Option<u64> {
        self.cycles?.saturating_mul(config.nominal_ratio?.into()).checked_div(self.ratio?.into())
    }

    /// The time of the last MTC or TMA. It takes a division, so it is not kept for each MTC.
    fn beat(&self, crystal: &Crystal) -> u64 {
        self.tma_time.unwrap_or_else(|| crystal.last())
    }

    fn phase(&self, config: &Config) -> Option<Phase> {
        let crystal = self.crystal.as_ref()?;
        let (beat, period) = (self.beat(crystal), crystal.period());
        let (since, slack) = self.counted(config).map_or((0, period), |it| (it.min(period), 0));
        Some(Phase { stretch: self.stretch, earliest: beat.wrapping_add(since), slack })
    }
}
