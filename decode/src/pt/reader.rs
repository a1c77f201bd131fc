//! Reads the packets of one PSB period, undoing the errata that garble their bytes.

use std::ops::Range;

use auxtrace_pt_packets::{Context, Packet, ParseError, parse};

use super::errata::Errata;
use super::gather::{cyc, expand, other_packets, tip_len};

pub(crate) struct Reader<'a> {
    pub bytes: &'a [u8],
    pub position: usize,
    /// Where the period ends. No packet may reach past it.
    pub end: usize,
    context: Context,
    pub errata: Errata,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8], position: usize, end: usize, errata: Errata) -> Self {
        Self { bytes, position, end, context: Context::default(), errata }
    }

    /// A second reader of the same period.
    pub fn at(&self, position: usize) -> Self {
        Self { position, ..*self }
    }

    /// Whether block items, which look like TNT packets, may come next.
    pub fn in_block(&self) -> bool {
        self.context.in_block()
    }

    /// The packets up to the first bad one.
    pub fn whole_packets(self) -> impl Iterator<Item = Packet> + use<'a> {
        self.map_while(Result::ok)
    }

    fn garbled(&self, rest: &[u8]) -> Option<(Packet, usize)> {
        match *rest {
            [cyc, 0x02, 0xf3, ..] if self.errata.skd007 && cyc & 7 == 7 => Some((Packet::Ovf, 3)),
            // Only a corrupt TMA has reserved bits set.
            [0x02, 0x73, _, _, reserved, _, high, _stray, ..]
                if self.errata.skz84 && (reserved != 0 || high > 1) =>
            {
                Some((Packet::Pad, 8))
            }
            // Nothing but a PAD or a CYC comes between a sound TMA and its CBR.
            [0x02, 0x73, _, _, _, _, _, stray, 0x02, 0x03, ..]
                if self.errata.skz84 && stray != 0 && stray & 7 != 3 =>
            {
                Some((Packet::Pad, 8))
            }
            _ => None,
        }
    }

    /// Skips short TNTs, TIPs with an address and padding, and returns whether there was a branch.
    #[inline]
    pub fn skip_branches(&mut self) -> bool {
        let mut has_branch = self.skip_tnts();
        while !self.in_block()
            && let Some(&header) = self.bytes[..self.end].get(self.position)
            && let len @ 1.. = tip_len(header)
            && self.position + len <= self.end
        {
            self.position += len;
            self.skip_tnts();
            has_branch = true;
        }
        has_branch
    }

    /// Skips short TNTs, padding, and TIPs to `addresses`, and gives the last IP. It may stop early.
    ///
    /// A mask of where TIPs may start in the next 64 bytes leaves each TIP little to wait for.
    pub fn skip_branches_to(&mut self, addresses: &Range<u64>, mut last_ip: u64) -> u64 {
        const LOW_BITS_TO_TOP: u64 = 0x0102_0408_1020_4080;
        let bytes = &self.bytes[..self.end];
        while let Some(ahead) = bytes.get(self.position..).and_then(<[u8]>::first_chunk::<72>) {
            let others = ahead[..64].as_chunks().0.iter().rev().fold(0, |later, word| {
                let others = other_packets(u64::from_le_bytes(*word));
                later << 8 | others.wrapping_mul(LOW_BITS_TO_TOP) >> 56
            });
            let mut at = 0;
            while at < 64
                && let rest @ 1.. = others >> at
            {
                at += rest.trailing_zeros() as usize;
                let Some(&[header, ref payload @ ..]) = ahead[at..].first_chunk::<9>() else {
                    break;
                };
                let address = expand(header, u64::from_le_bytes(*payload), last_ip);
                if tip_len(header) == 0 || address == 0 || !addresses.contains(&address) {
                    self.position += at;
                    return last_ip;
                }
                (at, last_ip) = (at + tip_len(header), address);
            }
            self.position += at.max(64);
        }
        last_ip
    }

    /// Reads a CYC of the usual kind, if that is next.
    #[inline]
    pub fn take_cyc(&mut self) -> Option<u64> {
        let rest = self.bytes.get(self.position..self.end).filter(|_| !self.in_block())?;
        let (cycles, len) = cyc(rest)?;
        self.position += len;
        Some(cycles)
    }

    /// Skips short TNTs and padding, and returns whether there was a TNT.
    #[inline]
    pub fn skip_tnts(&mut self) -> bool {
        if self.in_block() {
            return false;
        }
        let (bytes, mut bits) = (&self.bytes[..self.end], 0);
        for &word in bytes.get(self.position..).unwrap_or_default().as_chunks().0 {
            let word = u64::from_le_bytes(word);
            let others = other_packets(word);
            if others != 0 {
                self.position += others.trailing_zeros() as usize / 8;
                return (bits | (word & (others - 1) & !others)) != 0;
            }
            bits |= word;
            self.position += 8;
        }
        while let Some(&header) = bytes.get(self.position)
            && header & 1 == 0
            && header != 2
        {
            bits |= u64::from(header);
            self.position += 1;
        }
        bits != 0
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Packet, ParseError>;

    /// After an error, the rest of the period is skipped.
    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.bytes.get(self.position..self.end).filter(|rest| !rest.is_empty())?;
        let parsed = self.garbled(rest).map_or_else(|| parse(rest, &mut self.context), Ok);
        self.position += parsed.as_ref().map_or(rest.len(), |(_, len)| *len);
        Some(parsed.map(|(packet, _)| packet))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn skipping_stops_where_reading_finds_another_packet(
            skipped in prop::collection::vec(prop::sample::select(&[0, 0, 0, 4, 0x82, 0xfe]), 0..30),
            rest in prop::collection::vec(prop_oneof![0..4_u8, any::<u8>()], 0..12),
        ) {
            let bytes = [skipped, rest].concat();
            let mut reader = Reader::new(&bytes, 0, bytes.len(), Errata::default());
            let is_skipped = |it: &Packet| matches!(it, Packet::Pad | Packet::ShortTnt(_));
            let read: Vec<_> = reader.at(0).whole_packets().take_while(is_skipped).collect();
            prop_assert_eq!(reader.skip_tnts(), read.iter().any(|it| *it != Packet::Pad));
            prop_assert_eq!(reader.position, read.len());
        }

        #[test]
        fn branches_are_skipped_up_to_another_packet_or_address(
            packets in prop::collection::vec(prop_oneof![
                30 => (0..128_u8).prop_map(|it| vec![it * 2]),
                20 => any::<[u8; 2]>().prop_map(|it| vec![0x2d, it[0], it[1]]),
                5 => (0..40_u8).prop_map(|it| vec![0x4d, 2, 3, it, 0]),
                5 => Just(vec![0xcd, 2, 2, 2, 0, 0, 0, 0, 0]),
                1 => any::<u8>().prop_map(|it| vec![it]),
            ], 0..150),
        ) {
            let bytes = [packets.concat(), vec![0xff; 80]].concat();
            let addresses = 0x100..38 << 16;
            let mut reader = Reader::new(&bytes, 0, bytes.len(), Errata::default());
            let (mut plain, mut expected) = (reader.at(0), (0, 0x1_0000));
            while let Some(Ok(packet)) = plain.next() {
                let ip = match packet {
                    Packet::Pad | Packet::ShortTnt(_) => Some(expected.1),
                    Packet::Tip(ip) => ip.expand(expected.1).filter(|it| addresses.contains(it)),
                    _ => None,
                };
                let Some(ip) = ip else { break };
                expected = (plain.position, ip);
            }
            let last_ip = reader.skip_branches_to(&addresses, 0x1_0000);
            prop_assert_eq!((reader.position, last_ip), expected);
        }
    }
}
