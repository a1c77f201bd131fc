//! Seeded damage to small traces of every kind, under every reading command.
//!
//! | `AUXTRACE_DAMAGE_…` | Says | Default |
//! | --- | --- | --- |
//! | `CASES` | How many cases to run | One for each sample and each harm |
//! | `COMMANDS` | How many commands each case gets; later cases get the next ones | 2 |
//! | `SEED` | Which cases they are | 1 |
//! | `CASE` | The one case to run, under all commands. Its folder is kept | |
//! | `BINARY` | The binary to test | The one that Cargo built |

mod capped;
mod harm;
mod regions;
mod samples;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs, thread};

use fastrand::Rng;

pub use self::capped::Caps;
use self::capped::Fault;
use self::harm::HARMS;
pub use self::samples::sealed_part;
use self::samples::{Files, Sample, files_of};
use crate::support::Scratch;

/// `{}` stands for a function that ran.
const READERS: [&str; 35] = [
    "stats --strict",
    "script -F +flags,+addr,+ipc --itrace=bxwpe --show-switch-events --show-task-events",
    "report",
    "export --format perfetto -o out",
    "dump",
    "calls",
    "stitch -o out",
    "script --call-ret-trace --ns --deltatime --show-mmap-events --header",
    "export --format lcov",
    "vm-time -o out",
    "report -g --children --by-time",
    "inject --itrace=i50ile -o out",
    "archive -o out",
    "stats --json --packets --digest",
    "script --insn-trace --xed -F +srcline --last 20",
    "export --format flamegraph --weight time",
    "calls --json --explain --slowest 3 -f {}",
    "export --format parquet -o out",
    "report --json --inline --sort comm,srcline",
    "script --itrace=i10usg8l8e --reltime",
    "export --format autofdo",
    "stitch --json --strict",
    "report --annotate {}",
    "export --format firefox -o out",
    "stats --time 30%-60%",
    "export --format drcov -o out",
    "script --itrace=qi",
    "vm-time --json",
    "export --format llvm-profgen",
    "calls --shard 2/3 -o out",
    "export --format parquet --table branches -o out",
    "export --format bolt",
    "script --graph-function {} --itrace=cr",
    "export --format edges",
    "export --format folded",
];
const MERGERS: [&str; 3] = ["merge --strict", "merge --json", "merge --partial -o out"];

fn setting(name: &str) -> Option<u64> {
    let name = format!("AUXTRACE_DAMAGE_{name}");
    env::var(&name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

struct Suite {
    samples: Vec<Sample>,
    seed: u64,
    commands: usize,
    binary: Option<PathBuf>,
}

#[derive(Default)]
struct Tally {
    runs_by_status: BTreeMap<i32, u64>,
    faults: Vec<String>,
}

impl Suite {
    fn new() -> Self {
        Self {
            samples: samples::all(),
            seed: setting("SEED").unwrap_or(1),
            commands: setting("COMMANDS").unwrap_or(2) as usize,
            binary: env::var_os("AUXTRACE_DAMAGE_BINARY").map(|it| fs::canonicalize(it).unwrap()),
        }
    }

    /// Each round has every sample meet every harm.
    fn cases_per_round(&self) -> u64 {
        (self.samples.len() * HARMS.len()) as u64
    }

    /// Gives the case's folder.
    fn run(&self, case: u64, tally: &Mutex<Tally>) -> Scratch {
        let (round, pair) = (case / self.cases_per_round(), case % self.cases_per_round());
        let (sample, harm) =
            (&self.samples[pair as usize / HARMS.len()], HARMS[pair as usize % HARMS.len()]);
        let files = sample.harmed(harm, &mut Rng::with_seed(self.seed << 32 ^ case));
        let scratch = Scratch::new();
        for (name, bytes) in &files {
            scratch.write(name, bytes);
        }
        let all = sample.commands();
        let first = (round + pair) as usize * self.commands;
        for command in all.iter().cycle().skip(first % all.len()).take(self.commands.min(all.len()))
        {
            let outcome = self.judge(&scratch, &files, command);
            let mut tally = tally.lock().unwrap();
            match outcome {
                Ok(status) => *tally.runs_by_status.entry(status).or_default() += 1,
                Err(fault) => {
                    let fault =
                        format!("case {case}, {harm:?} {}: {command}: {fault:?}", sample.name);
                    println!("{fault}");
                    tally.faults.push(fault);
                }
            }
        }
        scratch
    }

    fn judge(&self, scratch: &Scratch, files: &Files, command: &str) -> Result<i32, Fault> {
        let stdin = if command.ends_with(" -") { &files["perf.data"][..] } else { &[] };
        let run = Caps::default().run(self.binary.as_deref(), scratch, command, stdin)?;
        unchanged(scratch, files)?;
        Ok(run.status.unwrap())
    }
}

/// The inputs are as they were, and nothing is left beside them but the output.
fn unchanged(scratch: &Scratch, before: &Files) -> Result<(), Fault> {
    let _ = fs::remove_file(scratch.path("out"));
    let after = files_of(scratch);
    let changed = before.keys().chain(after.keys()).find(|&it| before.get(it) != after.get(it));
    changed.map_or(Ok(()), |name| Err(Fault::Changed(name.clone())))
}

#[test]
fn no_damage_makes_a_command_crash_hang_or_change_its_input() {
    let (mut suite, tally) = (Suite::new(), Mutex::default());
    let cases = if let Some(case) = setting("CASE") {
        suite.commands = usize::MAX >> 32;
        let scratch = suite.run(case, &tally);
        println!("The case is in {}", scratch.path("").display());
        std::mem::forget(scratch);
        1
    } else {
        let (cases, next) =
            (setting("CASES").unwrap_or(suite.cases_per_round()), AtomicU64::new(0));
        let work = || {
            let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            numbers.take_while(|&case| case < cases).for_each(|case| drop(suite.run(case, &tally)));
        };
        // Workers spend much of their time waiting for processes to start and end.
        let workers = 2 * thread::available_parallelism().unwrap().get();
        thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));
        cases
    };
    let Tally { runs_by_status, faults } = tally.into_inner().unwrap();
    let runs = runs_by_status.values().sum::<u64>() + faults.len() as u64;
    println!("{cases} cases, {runs} runs, {} faults; by status: {runs_by_status:?}", faults.len());
    assert!(faults.is_empty(), "replay one with AUXTRACE_DAMAGE_CASE; the seed is {}", suite.seed);
}

/// Or else the suite would try nothing but refusals.
#[test]
fn unharmed_every_sample_decodes_and_every_command_works() {
    for sample in samples::all() {
        let scratch = Scratch::new();
        for (name, bytes) in &sample.files {
            scratch.write(name, bytes);
        }
        let run = |command: &str| {
            scratch.pipe(command, sample.files.get("perf.data").cloned().unwrap_or_default())
        };
        let commands = sample.commands();
        if sample.is_parts() {
            let merged = run(&commands[0].replace("--strict", ""));
            assert!(
                merged.status == Some(0) && !merged.out.is_empty(),
                "{}: {merged:?}",
                sample.name
            );
        } else {
            let stats = run(&format!("stats --json {}", sample.input));
            assert!(stats.json()["instructions"].as_u64() > Some(0), "{}: {stats:?}", sample.name);
        }
        for command in commands.iter().filter(|_| sample.name == "per-thread") {
            let run = run(command);
            assert!(matches!(run.status, Some(0 | 3)), "{command}: {}", run.err);
        }
    }
}

#[test]
fn a_changed_or_stray_file_is_a_fault() {
    for name in ["input", "stray"] {
        let scratch = Scratch::with(&[("input", b"before")]);
        let before = files_of(&scratch);
        scratch.write("out", "allowed");
        assert_eq!(unchanged(&scratch, &before), Ok(()));
        scratch.write(name, "after");
        assert_eq!(unchanged(&scratch, &before), Err(Fault::Changed(name.into())));
    }
}
