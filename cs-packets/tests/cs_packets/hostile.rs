//! Any bytes, under any configuration.

use auxtrace_cs_packets::{ParseError, etm4, ptm};
use proptest::prelude::*;

use crate::unit::Parser;

fn parser() -> impl Strategy<Value = Parser> {
    let etm4 = any::<([u32; 6], bool)>().prop_map(|(words, m_profile)| {
        let [trcconfigr, trcidr0, trcidr1, trcidr2, trcidr8, trcdevarch] = words;
        let trcdevarch = if trcdevarch % 2 == 0 { 0 } else { trcdevarch };
        let registers = etm4::Registers {
            trcconfigr,
            trcidr0,
            trcidr1,
            trcidr2,
            trcidr8,
            trcdevarch,
            m_profile,
        };
        Parser::etm4(registers)
    });
    let armv7 = |major: u32| {
        any::<([u32; 3], bool)>().prop_map(move |([etmcr, etmccer, etmidr], m_profile)| {
            let etmidr = etmidr & !0xf00 | major << 8;
            Parser::armv7(ptm::Registers { etmcr, etmccer, etmidr, m_profile })
        })
    };
    prop_oneof![etm4, armv7(2), armv7(3)]
}

/// Rich in rare headers and in continuation bits.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop_oneof![any::<u8>(), 0..0x10_u8, Just(0xff), Just(0)], 0..200)
}

proptest! {
    #[test]
    fn a_packet_needs_all_its_bytes_and_no_others(mut parser in parser(), bytes in bytes()) {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let before = parser.clone();
            let Ok((packet, len)) = parser.parse(rest) else {
                prop_assert_eq!(&parser, &before, "an error changed the parser");
                rest = &rest[1..];
                continue;
            };
            prop_assert!((1..=rest.len()).contains(&len));
            prop_assert!(!packet.text().is_empty());
            let mut twin = before.clone();
            for cut in 0..len {
                prop_assert_eq!(twin.parse(&rest[..cut]), Err(ParseError::Truncated));
                prop_assert_eq!(&twin, &before);
            }
            prop_assert_eq!(twin.parse(&rest[..len]), Ok((packet, len)));
            rest = &rest[len..];
        }
    }
}

#[test]
fn an_async_is_found_among_longer_and_shorter_runs_of_zeros() {
    let bytes = [&[0; 4][..], &[0x80], &[0; 13], &[0x80, 1], &[0; 11], &[0x80], &[0; 20]].concat();
    assert_eq!((etm4::find_async(&bytes), ptm::find_async(&bytes)), (Some(7), Some(13)));
    assert_eq!((etm4::find_async(&bytes[..18]), ptm::find_async(&bytes[..18])), (None, None));
}
