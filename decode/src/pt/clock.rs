//! Turns TSC, TMA, MTC, CYC and CBR packets into TSC values.
//!
//! A TSC packet gives the time outright. The TMA after it ties that time to the crystal clock, on
//! which MTC packets then count. Between those, CYC packets count core cycles, whose length is
//! measured against the next MTC where there is one, and otherwise follows from the CBR.

use auxtrace_pt_packets::Packet;

use super::config::Config;
use super::crystal::Crystal;
use super::reader::Reader;

const TSC_BITS: u32 = 56;
/// The bits of the TSC that a packet holds.
pub(crate) const TSC_MASK: u64 = (1 << TSC_BITS) - 1;
/// A cycle measured at more than this times its nominal length means that the core slept.
const MAX_SLOWDOWN: f64 = 1.25;

/// From `from` to the nearest value whose low 56 bits are those of `tsc`.
pub(crate) fn distance(tsc: u64, from: u64) -> i64 {
    (tsc.wrapping_sub(from) << (64 - TSC_BITS)) as i64 >> (64 - TSC_BITS)
}

/// The value nearest to `near` whose low 56 bits are `low`.
pub(crate) fn widen(low: u64, near: u64) -> u64 {
    near.checked_add_signed(distance(low, near)).unwrap_or(low)
}

/// The length of a core cycle in TSC ticks.
#[derive(Clone, Copy)]
enum Rate {
    Nominal,
    /// To be measured from the packets after this position, once someone asks for the time.
    Unmeasured(usize),
    Measured(f64),
}

pub(crate) struct Clock<'a> {
    config: &'a Config,
    /// The latest time so far; 0 while there is none.
    tsc: u64,
    ceiling: u64,
    /// A TSC packet that is later than the next PSB's is damaged.
    next_sync: Option<u64>,
    /// The last TSC packet, until its TMA.
    unaligned: Option<u64>,
    crystal: Option<Crystal>,
    pub ratio: Option<u8>,
    /// The time from which `cycles` count, with the crystal as it was then.
    anchor: Option<(u64, Option<Crystal>)>,
    cycles: u64,
    rate: Rate,
    /// Whether the last packet was a CYC, so that the count is exact at the next.
    pub after_cyc: bool,
    pub has_cyc: bool,
    /// Whether the trace itself is ticking, between TSC packets.
    pub is_fine: bool,
}

impl<'a> Clock<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            tsc: 0,
            ceiling: u64::MAX,
            next_sync: None,
            unaligned: None,
            crystal: None,
            ratio: None,
            anchor: None,
            cycles: 0,
            rate: Rate::Nominal,
            after_cyc: false,
            has_cyc: false,
            is_fine: false,
        }
    }

    /// The time, leaving out cycles that nobody has asked about yet.
    #[inline]
    pub fn settled(&self) -> u64 {
        self.tsc
    }

    /// The time. `reader` is any reader of the current period.
    #[inline]
    pub fn now(&mut self, reader: &Reader<'_>) -> u64 {
        if let (Some((origin, _)), 1..) = (self.anchor, self.cycles)
            && let Some(rate) = self.rate(reader)
        {
            self.move_to((origin as f64 + self.cycles as f64 * rate) as u64);
        }
        self.tsc
    }

    /// TSC ticks per core cycle, going by the CBR.
    pub fn nominal_rate(&self) -> Option<f64> {
        let ratio = self.ratio.filter(|&ratio| ratio != 0)?;
        Some(f64::from(self.config.nominal_ratio?) / f64::from(ratio))
    }

    /// Holds time within these bounds from now on.
    pub fn confine(&mut self, floor: u64, ceiling: u64) {
        (self.tsc, self.ceiling) = (floor, ceiling);
    }

    /// The latest time that this period can reach.
    pub fn limit(&self) -> u64 {
        self.next_sync.filter(|&next| next >= self.tsc).unwrap_or(u64::MAX).min(self.ceiling)
    }

    /// A PSB period begins. `next_sync` is the TSC packet of the one after it.
    pub fn begin_period(&mut self, next_sync: Option<u64>) {
        self.next_sync = next_sync.map(|low| widen(low, self.tsc));
        (self.rate, self.is_fine) = (Rate::Nominal, false);
    }

    /// Takes note of a packet that ends at `position`. A TSC must be on the host's clock.
    pub fn take(&mut self, packet: Packet, position: usize) {
        match packet {
            Packet::Pad => return,
            Packet::Tsc(tsc) => self.set_tsc(tsc),
            Packet::Tma { ctc, fast_counter } => self.set_tma(ctc, fast_counter),
            Packet::Mtc(mtc) => self.set_mtc(mtc, position),
            Packet::Cyc(cycles) => self.add_cycles(cycles),
            Packet::Cbr(ratio) => self.ratio = Some(ratio),
            _ => {}
        }
        self.after_cyc = matches!(packet, Packet::Cyc(_));
    }

    fn set_tsc(&mut self, low: u64) {
        let tsc = if self.tsc == 0 { low } else { widen(low, self.tsc) };
        if self.next_sync.is_some_and(|next| (self.tsc..tsc).contains(&next)) {
            self.unaligned = None;
            return;
        }
        self.move_to(tsc);
        self.unaligned = Some(tsc);
        if self.after_cyc || self.anchor.is_none() {
            self.count_cycles_from_here(Rate::Nominal);
        }
    }

    fn set_tma(&mut self, ctc: u16, fast_counter: u16) {
        if let Some(tsc) = self.unaligned.take() {
            self.crystal = Crystal::new(self.config, tsc, ctc, fast_counter);
        }
    }

    /// An MTC that ends at `position`.
    #[inline]
    pub fn set_mtc(&mut self, mtc: u8, position: usize) {
        // A TSC that came without its TMA may have left the count behind.
        let is_behind = |crystal: &Crystal| {
            self.unaligned.is_some_and(|tsc| tsc.abs_diff(crystal.last()) > 4 * crystal.period())
        };
        self.crystal.take_if(|crystal| is_behind(crystal));
        self.unaligned = None;
        let Some(crystal) = &mut self.crystal else { return };
        let tsc = crystal.advance(mtc);
        self.move_to(tsc);
        self.is_fine = true;
        if self.after_cyc {
            self.count_cycles_from_here(Rate::Unmeasured(position));
        }
    }

    #[inline]
    pub fn add_cycles(&mut self, cycles: u64) {
        self.cycles = self.cycles.saturating_add(cycles);
        (self.has_cyc, self.is_fine) = (true, true);
    }

    /// Cycles were lost with the packets that counted them.
    pub fn overflow(&mut self) {
        self.anchor = None;
    }

    #[inline]
    fn move_to(&mut self, tsc: u64) {
        self.tsc = self.tsc.max(tsc.min(self.ceiling));
    }

    #[inline]
    fn count_cycles_from_here(&mut self, rate: Rate) {
        (self.anchor, self.cycles, self.rate) = (Some((self.tsc, self.crystal)), 0, rate);
    }

    #[inline]
    fn rate(&mut self, reader: &Reader<'_>) -> Option<f64> {
        if let Rate::Unmeasured(position) = self.rate {
            let ahead = reader.at(position);
            self.rate = self.measure(ahead).map_or(Rate::Nominal, Rate::Measured);
        }
        match self.rate {
            Rate::Measured(rate) => Some(rate),
            _ => self.nominal_rate(),
        }
    }

    /// Divides the time to the next MTC that has a cycle count by the cycles until then, provided
    /// that the core ran steadily.
    fn measure(&self, mut ahead: Reader<'_>) -> Option<f64> {
        let (origin, crystal) = self.anchor?;
        let (mut crystal, mut cycles, mut after_cyc) = (crystal?, 0_u64, false);
        loop {
            after_cyc &= !ahead.skip_branches();
            if let Some(count) = ahead.take_cyc() {
                (cycles, after_cyc) = (cycles.saturating_add(count), true);
                continue;
            }
            let packet = ahead.next()?.ok()?;
            match packet {
                Packet::Pad => continue,
                Packet::Cyc(count) => cycles = cycles.saturating_add(count),
                Packet::Mtc(mtc) => {
                    let tsc = crystal.advance(mtc);
                    if after_cyc {
                        let rate = tsc.checked_sub(origin)? as f64 / cycles as f64;
                        let limit = self.nominal_rate().map_or(f64::MAX, |r| r * MAX_SLOWDOWN);
                        return (rate <= limit).then_some(rate);
                    }
                }
                Packet::Cbr(ratio) if Some(ratio) != self.ratio => return None,
                Packet::Tsc(_)
                | Packet::TipPgd(_)
                | Packet::Ovf
                | Packet::Stop
                | Packet::Exstop { .. }
                | Packet::Mwait { .. }
                | Packet::Pwre { .. }
                | Packet::Pwrx { .. } => return None,
                _ => {}
            }
            after_cyc = matches!(packet, Packet::Cyc(_));
        }
    }
}
