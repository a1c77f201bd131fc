//! Gathers TNT bits and TIPs into **batches** of symbols, as `engine::paths` defines them.
//!
//! A batch ends with a TIP, or when it is full. Gathering ends at any other packet.

use std::hint::select_unpredictable;

use super::reader::Reader;
use crate::engine::spend::Symbols;

/// Leaves room in a word for one more short TNT, a TIP's symbol and the end mark.
const BATCH_SYMBOLS: u32 = 56;
pub(super) const PAD: u8 = 0;
pub(super) const MTC: u8 = 0x59;
const TIP: u8 = 0x0d;
const LONG_TNT: [u8; 2] = [0x02, 0xa3];
/// By a TIP's compression: its length, or 0 if it has no address, and which bits it gives.
const TIP_LENGTHS: [u8; 8] = [0, 3, 5, 7, 7, 0, 9, 0];
const PACKED_TIP_LENGTHS: u64 = u64::from_le_bytes(TIP_LENGTHS);
const TIP_MASKS: [u64; 8] = [0, 0xffff, 0xffff_ffff, LOW_48, LOW_48, 0, u64::MAX, 0];
const LOW_48: u64 = (1 << 48) - 1;

const ONES: u64 = u64::from_le_bytes([1; 8]);

const BATCHES: usize = 64;

/// Batches, and the packets that they came from.
pub(super) struct Gathered {
    symbols: [Symbols; BATCHES],
    len: usize,
    /// Where each batch starts, and after the last, where the next packet is.
    pub starts: [usize; BATCHES + 1],
    pub last_ip: u64,
    pub after_cyc: bool,
    /// The sum of the CYCs among them, if there are any.
    pub cycles: Option<u64>,
}

impl Default for Gathered {
    fn default() -> Self {
        let (symbols, starts) = ([Symbols::default(); _], [0; _]);
        Self { symbols, len: 0, starts, last_ip: 0, after_cyc: false, cycles: None }
    }
}

impl Gathered {
    #[inline]
    pub fn batches(&self) -> &[Symbols] {
        &self.symbols[..self.len]
    }

    pub fn restart(&mut self, position: usize, last_ip: u64, after_cyc: bool) {
        (self.len, self.starts[0]) = (0, position);
        (self.last_ip, self.after_cyc, self.cycles) = (last_ip, after_cyc, None);
    }

    /// Adds batches packet by packet. A CYC ends them if `stops_at_cyc`.
    #[inline]
    pub fn add_by_packets(&mut self, reader: &Reader<'_>, stops_at_cyc: bool) {
        let bytes = &reader.bytes[..reader.end];
        let mut position = self.starts[self.len];
        let mut goes_on = true;
        while goes_on && self.len < BATCHES {
            let (mut symbols, mut count, mut target) = (0_u64, 0, 0);
            goes_on = false;
            while let Some(&header) = bytes.get(position) {
                if header & 1 == 0 && header > 2 {
                    let bits = u32::from(header).ilog2() - 1;
                    symbols = symbols << bits | u64::from(header >> 1) ^ 1 << bits;
                    (count, position, self.after_cyc) = (count + bits, position + 1, false);
                    if count >= BATCH_SYMBOLS {
                        goes_on = true;
                        break;
                    }
                } else if header & 0x1f == TIP {
                    if let Some((address @ 1.., len)) = tip(reader, position, self.last_ip) {
                        (symbols, count, target) = (symbols << 1, count + 1, address);
                        (position, self.after_cyc) = (position + len, false);
                        (self.last_ip, goes_on) = (address, true);
                    }
                    break;
                } else if header == PAD {
                    position += 1;
                } else if !stops_at_cyc && let Some((cycles, len)) = cyc(&bytes[position..]) {
                    self.cycles = Some(self.cycles.unwrap_or(0) + cycles);
                    (position, self.after_cyc) = (position + len, true);
                } else {
                    if count == 0
                        && let Some((bits, len)) = long_tnt(&bytes[position..])
                    {
                        (symbols, count, position) = (bits, len, position + 8);
                        (self.after_cyc, goes_on) = (false, true);
                    }
                    break;
                }
            }
            // Padding and CYCs after the last batch count as part of it.
            self.symbols[self.len] = Symbols::new(symbols, count, target);
            self.len += usize::from(count > 0);
            self.starts[self.len] = position;
        }
    }

    /// Adds batches of up to eight short TNTs and a TIP each, without a branch that is hard to
    /// predict. `extract` packs the bits of a word that a mask selects, as `pext` does.
    #[inline(always)]
    #[expect(clippy::inline_always, reason = "it must be compiled with its caller's features")]
    #[expect(clippy::needless_bitwise_bool, reason = "`&&` would branch")]
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only x86 has `pext`"))]
    pub fn add_by_words(&mut self, reader: &Reader<'_>, extract: impl Fn(u64, u64) -> u64) {
        let bytes = &reader.bytes[..reader.end];
        let (mut len, mut last_ip) = (self.len, self.last_ip);
        let mut position = self.starts[len];
        while len < BATCHES
            && let Some(ahead) = bytes.get(position..).and_then(<[u8]>::first_chunk::<17>)
        {
            let word = word_at(ahead, 0);
            let others = other_packets(word);
            let run = others.trailing_zeros() as usize / 8;
            let tnts = (word & others.wrapping_sub(1) & !others).swap_bytes();
            let mut below_stop = tnts >> 1 & (0x7f * ONES);
            below_stop |= below_stop >> 1 & (0x7f * ONES);
            below_stop |= below_stop >> 2 & (0x3f * ONES);
            below_stop |= below_stop >> 4 & (0x0f * ONES);
            let mask = below_stop & (0xfe * ONES);

            // The next position waits for these, so they come from registers rather than memory.
            let half_shift = others.trailing_zeros() / 2;
            let header = (word >> half_shift >> half_shift) as u8;
            let tip_len = (PACKED_TIP_LENGTHS >> (header >> 5 << 3)) as u8 as usize;
            let address = expand(header, word_at(ahead, run + 1), last_ip);
            let is_tip = (header & 0x1f == TIP) & (tip_len > 0) & (address != 0);
            let tip = u32::from(is_tip);
            let (symbols, count) = (extract(tnts, mask) << tip, mask.count_ones() + tip);
            let target = select_unpredictable(is_tip, address, 0);
            last_ip = select_unpredictable(is_tip, address, last_ip);
            self.symbols[len] = Symbols::new(symbols, count, target);
            len += usize::from(count > 0);
            if !is_tip & (run < 8) {
                self.starts[len] = position + run;
                break;
            }
            position += run + tip_len;
            self.starts[len] = position;
        }
        self.after_cyc &= len == self.len;
        (self.len, self.last_ip) = (len, last_ip);
    }
}

#[inline]
fn word_at(bytes: &[u8; 17], at: usize) -> u64 {
    bytes[at..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}

/// The lowest bit that is set is in the first byte that is neither a short TNT nor padding.
#[inline]
pub(super) fn other_packets(word: u64) -> u64 {
    let twos_cleared = word ^ (2 * ONES);
    (word | (twos_cleared.wrapping_sub(ONES) & !twos_cleared) >> 7) & ONES
}

/// 0 unless it is the header of a TIP with an address.
#[inline]
pub(super) fn tip_len(header: u8) -> usize {
    static BY_HEADER: [u8; 256] = {
        let (mut lengths, mut compression) = ([0; 256], 0);
        while compression < TIP_LENGTHS.len() {
            lengths[compression << 5 | TIP as usize] = TIP_LENGTHS[compression];
            compression += 1;
        }
        lengths
    };
    BY_HEADER[usize::from(header)].into()
}

#[inline]
pub(super) fn expand(header: u8, payload: u64, last_ip: u64) -> u64 {
    let compression = usize::from(header >> 5);
    let sign = ((payload << 16) as i64 >> 63) as u64;
    let (high, mask) =
        (select_unpredictable(compression == 3, sign, last_ip), TIP_MASKS[compression]);
    high & !mask | payload & mask
}

/// The address and length of the TIP at `position`.
#[inline]
fn tip(reader: &Reader<'_>, position: usize, last_ip: u64) -> Option<(u64, usize)> {
    let [header, payload @ ..] = *reader.bytes.get(position..)?.first_chunk::<9>()?;
    let (address, len) = (expand(header, u64::from_le_bytes(payload), last_ip), tip_len(header));
    (len > 0 && position + len <= reader.end).then_some((address, len))
}

/// The count and length of a CYC of up to three bytes.
#[inline]
pub(super) fn cyc(bytes: &[u8]) -> Option<(u64, usize)> {
    let part = |byte: u8, shift: u32| u64::from(byte >> 1) << shift;
    match *bytes {
        [first, ..] if first & 3 != 3 => None,
        [first, ..] if first & 4 == 0 => Some(((first >> 3).into(), 1)),
        // It may be erratum SKD007.
        [_, 0x02, 0xf3, ..] => None,
        [first, second, ..] if second & 1 == 0 => {
            Some((u64::from(first >> 3) | part(second, 5), 2))
        }
        [first, second, third, ..] if third & 1 == 0 => {
            Some((u64::from(first >> 3) | part(second, 5) | part(third, 12), 3))
        }
        _ => None,
    }
}

/// The bits of a long TNT, and how many there are.
fn long_tnt(bytes: &[u8]) -> Option<(u64, u32)> {
    let packet = bytes.first_chunk::<8>().filter(|packet| packet[..2] == LONG_TNT)?;
    let payload = u64::from_le_bytes(*packet) >> 16;
    let count = payload.checked_ilog2().filter(|&count| count > 0)?;
    Some((payload ^ 1 << count, count))
}
