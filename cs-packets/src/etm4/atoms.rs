//! The 64 atom packets, each a single byte.

use super::header::ATOMS;
use crate::Atoms;

static TABLE: [Atoms; 64] = {
    let mut table = [Atoms::NONE; 64];
    let mut index = 0;
    while index < table.len() {
        table[index] = pattern(ATOMS + index as u8);
        index += 1;
    }
    table
};

const fn pattern(header: u8) -> Atoms {
    let (bits, count) = match header {
        0xf6..=0xf7 => return Atoms::oldest_lowest(header, 1),
        0xd8..=0xdb => return Atoms::oldest_lowest(header, 2),
        0xf8..=0xff => return Atoms::oldest_lowest(header, 3),
        0xdc => (0b0111, 4),
        0xdd => (0b0000, 4),
        0xde => (0b0101, 4),
        0xdf => (0b1010, 4),
        0xf5 => (0b01111, 5),
        0xd5 => (0b00000, 5),
        0xd6 => (0b01010, 5),
        0xd7 => (0b10101, 5),
        0xe0..=0xf4 => return Atoms::run((header & 0x1f) + 3, 1),
        _ => return Atoms::run((header & 0x1f) + 4, 0),
    };
    Atoms { bits, count }
}

/// The atoms of the packet that begins with `header`, if it is an atom packet.
#[inline]
pub fn atoms_of(header: u8) -> Option<Atoms> {
    (header >= ATOMS).then(|| TABLE[usize::from(header & 0x3f)])
}

/// The packet that holds exactly these atoms, if there is one.
pub(super) fn header_of(atoms: Atoms) -> Option<u8> {
    TABLE.iter().position(|entry| *entry == atoms).map(|index| ATOMS + index as u8)
}

/// The atoms that the low two bits of a mispredict or cancel header add.
pub(super) const BEFORE_MISPREDICT: [Atoms; 4] =
    [Atoms::NONE, Atoms::run(1, 0), Atoms::run(2, 0), Atoms::run(0, 1)];

/// Cuts up to 32 atoms into the fewest pieces that each fit one packet, oldest first.
pub fn split_atoms(atoms: Atoms) -> impl Iterator<Item = Atoms> {
    let mut left = usize::from(atoms.count.min(32));
    // For the newest `n` atoms: how many packets they need, and the first of those.
    let mut best = [(0, Atoms::NONE); 33];
    for n in 1..=left {
        best[n].0 = u8::MAX;
        for &piece in &TABLE {
            let Some(rest) = n.checked_sub(piece.count.into()) else { continue };
            let fits = atoms.bits >> rest & ((1 << piece.count) - 1) == piece.bits;
            if fits && best[rest].0 + 1 < best[n].0 {
                best[n] = (best[rest].0 + 1, piece);
            }
        }
    }
    core::iter::from_fn(move || {
        let piece = (left > 0).then_some(best[left].1)?;
        left -= usize::from(piece.count);
        Some(piece)
    })
}
