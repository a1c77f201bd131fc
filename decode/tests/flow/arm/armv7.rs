//! ETMv3 and PTM.

use auxtrace_decode::Decoder;
use proptest::prelude::*;
use tempfile::TempDir;

use super::armv7_core::{self as model, Unit};
use super::{
    decoders_agree, error_names, every_decoder_finds, open, opencsd, ran, seeded, snapshot,
    stays_near,
};
use crate::periods::damage;
use crate::recorder::{addresses, record};

const ETM3: Unit = Unit {
    is_ptm: false,
    counts_cycles: false,
    cancels: false,
    has_return_stack: false,
    barriers_are_waypoints: false,
};

fn folder_of(unit: Unit, code: &[u8], packets: &[u8]) -> TempDir {
    snapshot(if unit.is_ptm { "PTM1.1" } else { "ETM3.5" }, &unit.registers(), code, packets)
}

fn unit() -> impl Strategy<Value = Unit> {
    any::<[bool; 5]>().prop_map(|[is_ptm, counts_cycles, cancels, has_return_stack, barriers]| {
        Unit { is_ptm, counts_cycles, cancels, has_return_stack, barriers_are_waypoints: barriers }
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn flow_is_what_the_model_ran(unit in unit(), seed: u64) {
        let core = model::run(unit, seed);
        let folder = folder_of(unit, &core.program.code, &core.packets);
        every_decoder_finds(&folder, &core.steps, core.cycles)?;
    }

    #[test]
    fn damage_stays_near_its_period(unit in unit(), seed: u64, damage in damage()) {
        let core = model::run(unit, seed);
        let folder = folder_of(unit, &core.program.code, &core.packets);
        stays_near(&damage, (&core.packets, &core.steps, &core.syncs), &folder)?;
    }

    #[test]
    fn decoders_agree_on_damaged_trace(
        unit in unit(),
        seed: u64,
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..20),
    ) {
        let mut core = model::run(unit, seed);
        for (at, byte) in damage {
            *at.get_mut(&mut core.packets) = byte;
        }
        decoders_agree(&folder_of(unit, &core.program.code, &core.packets))?;
    }
}

#[test]
fn jazelle_is_one_error_and_flow_resumes_after_it() {
    let nops = 0xe320_f000_u32.to_le_bytes().repeat(4);
    let packets = [
        &[0, 0, 0, 0, 0, 0x80, 0x08, 1, 0, 0, 0, 0x01, 0x00, 0x10, 0, 0, 0x84][..],
        &[0x81, 0x80, 0x80, 0x80, 0x20, 0x8c, 0x03, 0x88], // bytecode, with a branch
        &[0x85, 0x90, 0x80, 0x80, 0x08, 0x88],
    ];
    let folder = folder_of(ETM3, &nops, &packets.concat());
    let items = record::<false>(&Decoder::new(&open(&folder)));
    assert_eq!(addresses(&items), [0x1000, 0x1008, 0x100c]);
    assert_eq!(error_names(&items), ["unsupported_code"]);
}

#[test]
#[ignore = "needs trc_pkt_lister"]
fn opencsd_finds_what_the_model_ran() {
    let ptm = Unit { is_ptm: true, ..ETM3 };
    // Whether it honours a cancellation depends on how atoms fall into packets, so there are none.
    let units = [
        ETM3,
        Unit { counts_cycles: true, ..ETM3 },
        ptm,
        Unit { has_return_stack: true, counts_cycles: true, ..ptm },
        Unit { has_return_stack: true, barriers_are_waypoints: true, ..ptm },
    ];
    for (seed, unit) in (0..20).zip(units.into_iter().cycle()) {
        let core = model::run(unit, seed);
        let folder = folder_of(unit, &core.program.code, &core.packets);
        assert_eq!(opencsd(&folder, &core.program), ran(&core.steps), "{unit:?}, seed {seed}");
    }
}
