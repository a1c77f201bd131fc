//! The kinds of damage.

use std::ops::Range;

use fastrand::Rng;

use super::regions::regions;

/// A repeat adds no more, so that a pipe still holds the whole sample.
const MOST_REPEATED: usize = 8 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    Cut,
    Flip,
    Zero,
    Repeat,
    Swap,
}

pub const HARMS: [Harm; 5] = [Harm::Cut, Harm::Flip, Harm::Zero, Harm::Repeat, Harm::Swap];

impl Harm {
    /// Changes `bytes`, which are not empty, in a few places.
    pub fn apply(self, bytes: &mut Vec<u8>, rng: &mut Rng) {
        let (sound, regions) = (bytes.clone(), regions(bytes));
        while *bytes == sound {
            // Of several, the first often gets the file refused before the others are seen.
            for _ in 0..[1, 1, 2, 4][rng.usize(..4)] {
                let [place, other] = [(); 2].map(|()| aim(&regions, rng));
                if place.end.max(other.end) <= bytes.len() {
                    self.strike(bytes, place, other, rng);
                }
            }
        }
    }

    fn strike(self, bytes: &mut Vec<u8>, place: Range<usize>, other: Range<usize>, rng: &mut Rng) {
        let part = bytes[place.clone()].to_vec();
        match self {
            Self::Cut if rng.bool() => bytes.truncate(rng.usize(place)),
            Self::Cut => drop(bytes.drain(place)),
            // A small number then becomes one of the largest.
            Self::Flip if part.len() <= 8 && rng.bool() => {
                bytes[place].iter_mut().for_each(|byte| *byte = !*byte);
            }
            Self::Flip => bytes[rng.usize(place)] ^= 1 << rng.u8(..8),
            Self::Zero => bytes[place].fill(0),
            Self::Repeat if rng.bool() => {
                let times = (1 << rng.u8(..8)).min(MOST_REPEATED.div_ceil(part.len()));
                bytes.splice(place.end..place.end, part.repeat(times));
            }
            // As a write that went to the wrong place, which moves nothing.
            Self::Repeat => {
                bytes[other].iter_mut().zip(part.iter().cycle()).for_each(|(to, from)| *to = *from);
            }
            Self::Swap if rng.bool() => {
                place.zip(other).for_each(|(one, two)| bytes.swap(one, two));
            }
            // Each keeps its length, so records stay whole.
            Self::Swap => {
                let (one, two) =
                    if place.end <= other.start { (place, other) } else { (other, place) };
                if one.end <= two.start {
                    let parts = [two.clone(), one.end..two.start, one.clone()].map(|it| &bytes[it]);
                    let swapped = parts.concat();
                    bytes[one.start..two.end].copy_from_slice(&swapped);
                }
            }
        }
    }
}

/// A whole region, an aligned field of it, or any stretch. Each class of region is as likely.
fn aim(classes: &[Vec<Range<usize>>], rng: &mut Rng) -> Range<usize> {
    let class = rng.choice(classes).unwrap();
    let region = rng.choice(class).unwrap().clone();
    let (offset, width) = (rng.usize(..region.len()), 1 << rng.u8(..4));
    let (offset, len) = match rng.u8(..6) {
        0 => (0, region.len()),
        1 | 2 => (offset, rng.usize(1..=8 * width)),
        _ => (offset / width * width, width),
    };
    region.start + offset..region.end.min(region.start + offset + len)
}
