//! The fast decoder against a model processor, and against the plain decoder.

use auxtrace_decode::{Decoder, Event, OpenOptions, Trace};
use proptest::prelude::*;

use crate::builder::BASE;
use crate::model::{self, Run};
use crate::periods::damage;
use crate::recorder::{Item, What, addresses, record};

/// The code is cut into two mappings at `split`.
fn trace(run: &Run, split: prop::sample::Index) -> Trace {
    let mut options = OpenOptions::default();
    options.cpu_model = Some("6/61/4".parse().unwrap());
    options.mtc_period = Some(0);
    options.tsc_per_crystal = Some((100, 1));
    options.nominal_ratio = Some(20);
    let (low, high) = run.code.split_at(1 + split.index(run.code.len() - 1));
    let code = [(BASE, low.to_vec()), (BASE + low.len() as u64, high.to_vec())];
    Trace::from_raw(run.packets.clone(), code, &options).unwrap()
}

pub fn first_difference<'a>(
    ours: &'a [Item],
    theirs: &'a [Item],
) -> Option<(usize, [Option<&'a Item>; 2])> {
    let pairs = (0..ours.len().max(theirs.len())).map(|at| (at, [ours.get(at), theirs.get(at)]));
    pairs.into_iter().find(|(_, [ours, theirs])| ours != theirs)
}

/// What the fast decoder reports, once every other way of decoding has reported the same.
fn agreed<const TIMED: bool>(trace: &Trace) -> Result<Vec<Item>, TestCaseError> {
    let decoder = Decoder::new(trace).jobs(1).chunk_bytes(200);
    let fast = record::<TIMED>(&decoder);
    for other in [decoder.clone().plain(true), decoder.clone().cache_bytes(0), decoder.jobs(3)] {
        let other = record::<TIMED>(&other);
        prop_assert_eq!(first_difference(&fast, &other), None);
    }
    Ok(fast)
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn flow_is_what_the_model_ran(seed: u64, split: prop::sample::Index) {
        let run = model::run(seed);
        let trace = trace(&run, split);
        for items in [agreed::<true>(&trace)?, agreed::<false>(&trace)?] {
            let is_fault = |what: &What| matches!(what, What::Event(Event::Error(_) | Event::Gap { .. }));
            prop_assert_eq!(items.iter().find(|(_, what)| is_fault(what)), None);
            prop_assert_eq!(&addresses(&items), &run.addresses);
        }
    }

    #[test]
    fn damage_stays_near_its_period(seed: u64, split: prop::sample::Index, damage in damage()) {
        let run = model::run(seed);
        let open = |packets| trace(&Run { packets, ..model::run(seed) }, split);
        damage.stays_near(&run.packets, &run.addresses, &run.syncs, open)?;
    }

    #[test]
    fn decoders_agree_on_damaged_trace_and_code(
        seed: u64,
        split: prop::sample::Index,
        damage in prop::collection::vec(any::<(prop::sample::Index, u8, u8)>(), 1..20),
    ) {
        let mut run = model::run(seed);
        for (at, value, place) in damage {
            let bytes = if place < 30 { &mut run.code[..] } else { &mut run.packets[16..] };
            bytes[at.index(bytes.len())] = value;
        }
        let trace = trace(&run, split);
        agreed::<false>(&trace)?;
        let timed = agreed::<true>(&trace)?;
        prop_assert!(timed.is_sorted_by_key(|(time, _)| *time));
    }
}
