//! ETMv4, through A32 and T32 code.

use auxtrace_cs_packets::etm4::{Config, Parser};
use auxtrace_decode::Decoder;
use proptest::prelude::*;
use proptest::sample::Index;
use tempfile::TempDir;

use super::etm4_core::{self as model, Core, Unit};
use super::{
    decoders_agree, error_names, every_decoder_finds, open, opencsd, ran, seeded, snapshot,
    stays_near,
};
use crate::periods::damage;
use crate::recorder::{addresses, record};

const RESERVED_HEADER: u8 = 0x84;

fn folder_of(unit: Unit, core: &Core) -> TempDir {
    let it = unit.registers();
    let registers = [
        ("TRCCONFIGR", it.trcconfigr),
        ("TRCTRACEIDR", 1),
        ("TRCIDR0", it.trcidr0),
        ("TRCIDR1", it.trcidr1),
        ("TRCIDR2", it.trcidr2),
        ("TRCIDR8", it.trcidr8),
    ];
    snapshot("ETM4", &registers, &core.program.code, &core.packets)
}

fn unit() -> impl Strategy<Value = Unit> {
    any::<[bool; 3]>().prop_map(|[has_return_stack, speculates, corrects_addresses]| Unit {
        has_return_stack,
        speculates,
        corrects_addresses,
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn flow_is_what_the_model_ran(unit in unit(), seed: u64) {
        let core = model::run(unit, seed);
        every_decoder_finds(&folder_of(unit, &core), &core.steps, core.cycles)?;
    }

    #[test]
    fn damage_stays_near_its_period(unit in unit(), seed: u64, damage in damage()) {
        let core = model::run(unit, seed);
        let folder = folder_of(unit, &core);
        stays_near(&damage, (&core.packets, &core.steps, &core.syncs), &folder)?;
    }

    #[test]
    fn decoders_agree_on_damaged_trace_and_code(
        unit in unit(),
        seed: u64,
        damage in prop::collection::vec(any::<(Index, u8, u8)>(), 1..20),
    ) {
        let mut core = model::run(unit, seed);
        for (at, byte, place) in damage {
            *at.get_mut(if place < 30 { &mut core.program.code } else { &mut core.packets }) = byte;
        }
        decoders_agree(&folder_of(unit, &core))?;
    }

    #[test]
    fn a_bad_packet_costs_one_error_and_the_rest_of_its_period(
        unit in unit(),
        seed: u64,
        period: Index,
        packet: Index,
    ) {
        let mut core = model::run(unit, seed);
        let nth = period.index(core.syncs.len() - 1);
        let ((start, before), (end, after)) = (core.syncs[nth], core.syncs[nth + 1]);
        let mut parser = Parser::new(Config::new(unit.registers()));
        let (mut starts, mut at) = (Vec::new(), start);
        while at < end {
            starts.push(at);
            at += parser.parse(&core.packets[at..]).unwrap().1;
        }
        core.packets[*packet.get(&starts[1..])] = RESERVED_HEADER;

        let trace = open(&folder_of(unit, &core));
        for chunk_bytes in [1, usize::MAX] {
            let items = record::<false>(&Decoder::new(&trace).chunk_bytes(chunk_bytes));
            prop_assert_eq!(error_names(&items), ["bad_packet"]);
            let found = addresses(&items);
            let head = found.strip_suffix(&ran(&core.steps[after..])[..]);
            prop_assert!(head.is_some_and(|head| head.len() >= ran(&core.steps[..before]).len()));
            prop_assert!(head.is_some_and(|head| ran(&core.steps[..after]).starts_with(head)));
        }
    }
}

#[test]
#[ignore = "needs trc_pkt_lister"]
fn opencsd_finds_what_the_model_ran() {
    // Debian's OpenCSD predates fixes to speculation.
    for seed in 0..20 {
        let unit = Unit { has_return_stack: seed % 2 == 0, ..Unit::default() };
        let core = model::run(unit, seed);
        let found = opencsd(&folder_of(unit, &core), &core.program);
        assert_eq!(found, ran(&core.steps), "{unit:?}, seed {seed}");
    }
}
