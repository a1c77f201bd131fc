//! Chooses, at run time, the instructions with which TNT bits are gathered.

#![cfg_attr(
    target_arch = "x86_64",
    expect(unsafe_code, reason = "it calls code for newer processors")
)]

use super::gather::Gathered;
use super::reader::Reader;

/// Gathers a word at a time where that is the faster way, and otherwise does nothing.
#[inline]
pub(super) fn add_by_words(gathered: &mut Gathered, reader: &Reader<'_>) {
    #[cfg(target_arch = "x86_64")]
    if *x86::HAS_FAST_PEXT {
        // SAFETY: the processor has the features that the function is compiled for.
        unsafe { x86::add_by_words(gathered, reader) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (gathered, reader);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__cpuid, _pext_u64};
    use std::sync::LazyLock;

    use super::{Gathered, Reader};

    /// Before Zen 3, AMD's `pext` is microcode that takes hundreds of cycles.
    pub static HAS_FAST_PEXT: LazyLock<bool> = LazyLock::new(|| {
        let signature = __cpuid(1).eax;
        let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
        is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
            && !(0x15..=0x18).contains(&family)
    });

    #[target_feature(enable = "bmi1,bmi2,popcnt")]
    pub fn add_by_words(gathered: &mut Gathered, reader: &Reader<'_>) {
        gathered.add_by_words(reader, |word, mask| _pext_u64(word, mask));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::errata::Errata;
    use super::*;

    /// Each symbol in order, and after the last of a batch its target, if it has one.
    fn flattened(gathered: &Gathered) -> Vec<u64> {
        let batches = gathered.batches().iter().flat_map(|batch| {
            let symbols = (0..batch.count()).map(|index| batch.window << index >> 63);
            symbols.chain((batch.target != 0).then_some(batch.target))
        });
        batches.collect()
    }

    proptest! {
        #[test]
        fn words_give_what_packets_do(
            bytes in prop::collection::vec(prop_oneof![
                12 => (0..128_u8).prop_map(|it| it * 2),
                3 => prop::sample::select(&[0, 0x2d, 0x4d, 0x6d, 0x8d, 0xcd]),
                1 => any::<u8>(),
            ], 0..60),
            last_ip: u64,
        ) {
            let reader = Reader::new(&bytes, 0, bytes.len(), Errata::default());
            let [with, without] = [true, false].map(|by_words| {
                let mut gathered = Gathered::default();
                gathered.restart(0, last_ip, false);
                if by_words {
                    add_by_words(&mut gathered, &reader);
                }
                gathered.add_by_packets(&reader, true);
                let end = gathered.starts[gathered.batches().len()];
                (flattened(&gathered), gathered.last_ip, end)
            });
            // A long TNT is only taken at the start of a batch, and batches differ.
            prop_assume!(!bytes.windows(2).any(|it| it == [0x02, 0xa3]));
            prop_assert_eq!(with, without);
        }
    }
}
