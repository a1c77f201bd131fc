//! Intel PT's packets.

use std::sync::LazyLock;

use auxtrace_pt_packets::{Context, Kind, MAX_PACKET_LEN, ParseError, find_psb, parse};

use super::{Counts, Item, Packet};

/// Counts the items of a piece. `ends_run` says that no bytes follow.
pub(super) fn count(bytes: &[u8], ends_run: bool) -> Counts {
    let tally = Tally::of(bytes, Reader::new(ends_run));
    let by_name = Kind::ALL.iter().map(|kind| (kind.name(), tally.kinds[kind.index()]));
    Counts::new(by_name, tally.bad, bytes.len() - tally.packet_bytes)
}

/// Reads the items of one piece.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    context: Context,
    ends_run: bool,
}

impl Reader {
    pub fn new(ends_run: bool) -> Self {
        Self { context: Context::default(), ends_run }
    }

    /// The item at the start of `rest`, which is not empty, and its length.
    #[inline]
    pub fn next(&mut self, rest: &[u8]) -> (Item, usize) {
        match parse(rest, &mut self.context) {
            Ok((packet, len)) => (Item::Packet(Packet::Pt(packet)), len),
            Err(ParseError::Truncated) if self.ends_run => (Item::Cut, rest.len()),
            Err(_) => (Item::Bad, find_psb(rest).unwrap_or(rest.len())),
        }
    }
}

/// For each first byte that settles its packet's kind and length outside a block, those two.
/// The length is 0 for any other.
struct Headers {
    lengths: [u8; 256],
    kinds: [Kind; 256],
}

/// Asks the parser, so that the layouts are written down once.
static HEADERS: LazyLock<Headers> = LazyLock::new(|| {
    let mut headers = Headers { lengths: [0; 256], kinds: [Kind::Pad; 256] };
    for header in 0..=u8::MAX {
        let shape = |filler| {
            let mut bytes = [filler; MAX_PACKET_LEN];
            bytes[0] = header;
            parse(&bytes, &mut Context::default()).ok().map(|(packet, len)| (packet.kind(), len))
        };
        if let Some((kind, len)) = shape(0).filter(|&zeros| shape(0xff) == Some(zeros)) {
            headers.lengths[usize::from(header)] = len as u8;
            headers.kinds[usize::from(header)] = kind;
        }
    }
    headers
});

const LANES: usize = 4;

/// A part of a piece, from a PSB on.
#[derive(Clone, Copy)]
struct Lane {
    at: usize,
    end: usize,
    reader: Reader,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Tally {
    kinds: [u64; Kind::COUNT],
    bad: u64,
    packet_bytes: usize,
}

impl Default for Tally {
    fn default() -> Self {
        Self { kinds: [0; Kind::COUNT], bad: 0, packet_bytes: 0 }
    }
}

impl Tally {
    fn of(bytes: &[u8], reader: Reader) -> Self {
        let mut cuts = [0; LANES + 1];
        for lane in 1..=LANES {
            let from = cuts[lane - 1].max(bytes.len() * lane / LANES);
            cuts[lane] = find_psb(&bytes[from..]).map_or(bytes.len(), |found| from + found);
        }
        let lane = |nth: usize| Lane { at: cuts[nth], end: cuts[nth + 1], reader };
        let (mut tally, mut lanes) = (Self::default(), std::array::from_fn::<_, LANES, _>(lane));
        tally.count(bytes, &mut lanes);
        for lane in &mut lanes {
            tally.count(bytes, std::array::from_mut(lane));
        }
        if lanes.iter().any(|lane| lane.at != lane.end || lane.reader.context.in_block()) {
            // Damage ran into a PSB, so the lanes are not what reading from the start finds.
            tally = Self::default();
            tally.count(bytes, &mut [Lane { at: 0, end: bytes.len(), reader }]);
        }
        tally
    }

    /// Counts until a lane ends. Most packets are counted by their first byte, with no branch on
    /// what they are. Each waits for the one before, so several lanes take no longer than one.
    fn count<const N: usize>(&mut self, bytes: &[u8], lanes: &mut [Lane; N]) {
        let (headers, mut by_header) = (&*HEADERS, [[0_u64; 256]; N]);
        let whole_packets = bytes.len().saturating_sub(MAX_PACKET_LEN);
        while lanes.iter().all(|lane| lane.at < lane.end) {
            let room = |lane: &Lane| lane.end.min(whole_packets).saturating_sub(lane.at);
            let is_blocked = lanes.iter().any(|lane| lane.reader.context.in_block());
            let rounds = lanes.iter().map(room).min().unwrap_or(0) / MAX_PACKET_LEN;
            let mut places = lanes.map(|lane| lane.at);
            for _ in 0..if is_blocked { 0 } else { rounds } {
                let firsts = places.map(|at| usize::from(bytes[at]));
                let lengths = firsts.map(|header| headers.lengths[header]);
                if lengths.contains(&0) {
                    break;
                }
                for nth in 0..N {
                    by_header[nth][firsts[nth]] += 1;
                    places[nth] += usize::from(lengths[nth]);
                }
            }
            for (lane, at) in lanes.iter_mut().zip(places) {
                self.packet_bytes += at - lane.at;
                lane.at = at;
                if at < lane.end {
                    let (item, len) = lane.reader.next(&bytes[at..]);
                    self.add(item, len);
                    lane.at += len;
                }
            }
        }
        for counts in &by_header {
            for (kind, &count) in headers.kinds.iter().zip(counts) {
                self.kinds[kind.index()] += count;
            }
        }
    }

    #[inline]
    fn add(&mut self, item: Item, len: usize) {
        match item {
            Item::Packet(Packet::Pt(packet)) => {
                self.kinds[packet.kind().index()] += 1;
                self.packet_bytes += len;
            }
            Item::Bad => self.bad += 1,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Stray bytes, with enough PSBs and block starts to keep the parser in each of its states.
    fn noise() -> impl Strategy<Value = Vec<u8>> {
        let block_start = vec![0x02, 0x63, 0x01];
        let part = prop_oneof![
            2 => Just(auxtrace_pt_packets::PSB.to_vec()),
            1 => Just(block_start),
            8 => vec(any::<u8>(), 1..4),
        ];
        vec(part, 0..80).prop_map(|parts| parts.concat())
    }

    proptest! {
        #[test]
        fn counting_by_first_byte_agrees_with_parsing(bytes in noise(), ends_run: bool) {
            let reader = || Reader::new(ends_run);
            let (mut plain, mut expected, mut at) = (reader(), Tally::default(), 0);
            while at < bytes.len() {
                let (item, len) = plain.next(&bytes[at..]);
                expected.add(item, len);
                at += len;
            }
            prop_assert_eq!(Tally::of(&bytes, reader()), expected);
        }
    }
}
