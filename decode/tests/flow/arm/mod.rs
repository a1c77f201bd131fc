//! CoreSight's protocols against model cores, which OpenCSD vouches for.

mod armv7;
mod armv7_core;
mod etm4;
mod etm4_core;
mod program;

use std::convert::Infallible;
use std::fs;
use std::process::Command;

use auxtrace_decode::flow::GapCause;
use auxtrace_decode::{Consumer, Decoder, Event, OpenOptions, Path, Time, Trace};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use self::program::Program;
use crate::periods::Damage;
use crate::recorder::{Item, What, addresses, record};
use crate::twins::first_difference;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Ran { ip: u64, time: u64 },
    Interrupt { from: u64, to: u64 },
    Fault,
    Overflow,
}

fn seeded() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(5);
    ProptestConfig { failure_persistence: None, rng_seed, ..ProptestConfig::with_cases(100) }
}

fn snapshot(kind: &str, registers: &[(&str, u32)], code: &[u8], packets: &[u8]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let lines: Vec<_> = registers.iter().map(|(name, n)| format!("{name}={n:#x}\n")).collect();
    let unit =
        format!("[device]\nname=etm\nclass=trace_source\ntype={kind}\n[regs]\n{}", lines.concat());
    for (name, bytes) in [
        ("snapshot.ini", &include_bytes!("../../../../testdata/snapshot/snapshot.ini")[..]),
        ("trace.ini", include_bytes!("../../../../testdata/snapshot/trace.ini")),
        ("cpu.ini", include_bytes!("../../../../testdata/snapshot/cpu.ini")),
        ("etm.ini", unit.as_bytes()),
        ("code", code),
        ("trace", packets),
    ] {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn open(folder: &TempDir) -> Trace {
    Trace::open([folder.path()], &OpenOptions::default()).unwrap()
}

fn steps(items: &[Item]) -> Vec<Step> {
    let step = |&(time, ref what): &Item| match *what {
        What::Instruction(ip, _) => Some(Step::Ran { ip, time }),
        What::Event(Event::Interrupt { from, to }) => Some(Step::Interrupt { from, to }),
        What::Event(Event::Fault) => Some(Step::Fault),
        What::Event(Event::Gap { cause: GapCause::Overflow, .. }) => Some(Step::Overflow),
        What::Event(Event::Error(_) | Event::Gap { .. }) => panic!("{what:?}"),
        What::Event(_) => None,
    };
    items.iter().filter_map(step).collect()
}

fn ran(steps: &[Step]) -> Vec<u64> {
    let ip = |step: &Step| if let Step::Ran { ip, .. } = *step { Some(ip) } else { None };
    steps.iter().filter_map(ip).collect()
}

/// `syncs` has the length of `packets` and of `steps` at each A-Sync.
fn stays_near(
    damage: &Damage,
    (packets, steps, syncs): (&[u8], &[Step], &[(usize, usize)]),
    folder: &TempDir,
) -> Result<(), TestCaseError> {
    let starts: Vec<_> = syncs.iter().map(|&(at, step)| (at, ran(&steps[..step]).len())).collect();
    damage.stays_near(packets, &ran(steps), &starts, |packets| {
        fs::write(folder.path().join("trace"), packets).unwrap();
        open(folder)
    })
}

/// Counts a chunk's cycles.
#[derive(Default)]
struct Cycles(u64);

impl Consumer for Cycles {
    type Output = u64;
    const TIMED: bool = true;

    fn path(&mut self, _: Path<'_>) {}

    fn time(&mut self, now: Time) {
        self.0 = now.cycles;
    }

    fn end_chunk(&mut self) -> u64 {
        std::mem::take(&mut self.0)
    }
}

fn cycles(decoder: &Decoder<'_>) -> u64 {
    let mut sum = 0;
    let Ok(_) = decoder.run(Cycles::default, |_, cycles| {
        sum += cycles;
        Ok::<(), Infallible>(())
    });
    sum
}

fn error_names(items: &[Item]) -> Vec<&'static str> {
    let name = |(_, what): &Item| match what {
        What::Event(Event::Error(error)) => Some(error.cause.name()),
        _ => None,
    };
    items.iter().filter_map(name).collect()
}

fn every_decoder_finds(
    folder: &TempDir,
    truth: &[Step],
    true_cycles: u64,
) -> Result<(), TestCaseError> {
    let trace = open(folder);
    let whole = Decoder::new(&trace).jobs(1);
    for decoder in [whole.clone().plain(true), whole.clone().chunk_bytes(1).jobs(3), whole] {
        let found = steps(&record::<true>(&decoder));
        let difference = found.iter().zip(truth).enumerate().find(|(_, (a, b))| a != b);
        prop_assert_eq!((difference, found.len()), (None, truth.len()));
        prop_assert_eq!(addresses(&record::<false>(&decoder)), ran(truth));
        prop_assert_eq!(cycles(&decoder), true_cycles);
    }
    Ok(())
}

fn decoders_agree(folder: &TempDir) -> Result<(), TestCaseError> {
    let trace = open(folder);
    let fast = Decoder::new(&trace).jobs(1).chunk_bytes(200);
    let plain = fast.clone().plain(true);
    let expected = record::<false>(&plain);
    prop_assert_eq!(
        first_difference(&record::<false>(&fast), &expected).map(|it| format!("{it:x?}")),
        None
    );
    prop_assert!(record::<true>(&fast.jobs(3)) == record::<true>(&plain));
    let whole = record::<false>(&Decoder::new(&trace));
    prop_assert!(addresses(&whole) == addresses(&expected));
    Ok(())
}

/// The instructions of `program` that OpenCSD finds to have run.
fn opencsd(folder: &TempDir, program: &Program) -> Vec<u64> {
    let mut lister = Command::new("trc_pkt_lister");
    lister.current_dir(folder).args(["-ss_dir", ".", "-decode_only", "-logstdout"]);
    let listing = String::from_utf8(lister.output().unwrap().stdout).unwrap();
    let all = || program.instructions.iter().map(|next| u64::from(next.address));
    let ranges = listing.lines().filter_map(|line| {
        let (start, end) = line.split_once("exec range=0x")?.1.split_once(":[0x")?;
        let number = |hex| u64::from_str_radix(hex, 16).unwrap();
        Some(number(start)..number(end.split_once(']')?.0))
    });
    ranges.flat_map(|range| all().filter(move |ip| range.contains(ip))).collect()
}
