//! Damage inside one period changes no instruction outside it and its neighbours.

use auxtrace_decode::{Decoder, Trace};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::recorder::{addresses, record};

#[derive(Clone, Debug)]
enum Harm {
    Cut,
    Flip(u8),
    Zero,
    Repeat,
    /// The two halves change places.
    Swap,
    Noise(Vec<u8>),
}

/// Which period, and what befalls which stretches of it.
#[derive(Clone, Debug)]
pub struct Damage(Index, Vec<(Harm, Index, usize)>);

pub fn damage() -> impl Strategy<Value = Damage> {
    let harm = prop_oneof![
        Just(Harm::Cut),
        (0..8_u8).prop_map(Harm::Flip),
        Just(Harm::Zero),
        Just(Harm::Repeat),
        Just(Harm::Swap),
        prop::collection::vec(any::<u8>(), 1..30).prop_map(Harm::Noise),
    ];
    let harms = prop::collection::vec((harm, any::<Index>(), 1..40_usize), 1..4);
    (any::<Index>(), harms).prop_map(|(period, harms)| Damage(period, harms))
}

impl Damage {
    /// `ran` is what a model ran. `starts` has, for each period, how much of `packets` and of
    /// `ran` precede it.
    pub fn stays_near(
        &self,
        packets: &[u8],
        ran: &[u64],
        starts: &[(usize, usize)],
        open: impl Fn(Vec<u8>) -> Trace,
    ) -> Result<(), TestCaseError> {
        let start = |nth: usize| starts.get(nth).copied().unwrap_or((packets.len(), ran.len()));
        let nth = self.0.index(starts.len());
        let (from, to) = (start(nth).0, start(nth + 1).0);
        let trace =
            open([&packets[..from], &self.done_to(&packets[from..to]), &packets[to..]].concat());
        let (before, after) = (&ran[..start(nth.saturating_sub(1)).1], &ran[start(nth + 2).1..]);
        for chunk_bytes in [1, usize::MAX] {
            let decoder = Decoder::new(&trace).jobs(1).chunk_bytes(chunk_bytes);
            for found in
                [record::<false>(&decoder), record::<true>(&decoder)].map(|it| addresses(&it))
            {
                let rest = found.strip_prefix(before);
                prop_assert!(rest.is_some(), "flow before period {nth} changed");
                prop_assert!(
                    rest.is_some_and(|it| it.ends_with(after)),
                    "flow after period {nth} changed"
                );
            }
        }
        Ok(())
    }

    fn done_to(&self, period: &[u8]) -> Vec<u8> {
        let mut bytes = period.to_vec();
        for (harm, at, len) in &self.1 {
            let start = at.index(bytes.len() + 1);
            let mut part = bytes[start..bytes.len().min(start + len)].to_vec();
            let place = start..start + part.len();
            match harm {
                Harm::Cut => part.clear(),
                Harm::Flip(bit) => part.iter_mut().take(1).for_each(|byte| *byte ^= 1 << bit),
                Harm::Zero => part.fill(0),
                Harm::Repeat => part = part.repeat(2),
                Harm::Swap => part.rotate_left(place.len() / 2),
                Harm::Noise(noise) => part.clone_from(noise),
            }
            bytes.splice(place, part);
        }
        bytes
    }
}
