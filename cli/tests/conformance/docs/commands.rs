//! Runs each page's commands in order, at a [desk](super::desk) of its own.

use std::collections::BTreeMap;
use std::process::Output;

use super::Page;
use super::desk::{Desk, Stock};
use super::examples::{self, Example};
use crate::run::{Printed, auxtrace, workspace};

/// Commands with these words cannot work at the desk, and only have their arguments parsed.
const ONLY_PARSED: &[(&str, &str)] = &[
    ("--tid 4", "a thread and a time of another recording"),
    ("14:05:09", "a time of day of another recording"),
    ("--from 1 --to 2", "an emulated trace has no PTWRITE"),
    (" guest/kcore_dir", "needs a recording from inside a guest"),
    ("--guest-data guest,", "needs a recording from inside a guest"),
    ("-- node ", "under QEMU, its start alone is 100 MB of trace"),
    ("| source", "a line for fish"),
];

/// Other programs whose lines are run too, because they make our inputs or read our outputs.
const COMPANIONS: &[&str] = &[
    "clang ",
    "create_llvm_prof ",
    "gcc ",
    "genhtml ",
    "gzip ",
    "llvm-profgen ",
    "mkdir ",
    "mkfifo ",
    "perf report ",
    "perf2bolt ",
    "zstd ",
];

/// Commands with these words have written a file, or else must print something.
const WRITERS: [&str; 3] = [" record ", " -o ", " --in-place"];

const KILLED_BY_SIGSEGV: i32 = 128 + 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Ran,
    /// It ran with `--emulate` added.
    Emulated,
    /// It got as far as saying that this machine has no trace hardware. Where there is some it is
    /// only parsed, since it may record until it is stopped.
    NeedsHardware,
    OnlyParsed,
    Companion,
    Failed,
}

struct Trial<'a> {
    desk: Desk<'a>,
    has_hardware: bool,
}

impl Trial<'_> {
    fn judge(&self, example: &Example) -> Result<Verdict, String> {
        let line = &example.line;
        if !is_ours(line) {
            return succeeded(line, &self.desk.run(line)).map(|()| Verdict::Companion);
        }
        if ONLY_PARSED.iter().any(|(words, _)| line.contains(words)) {
            return self.parse(line).map(|()| Verdict::OnlyParsed);
        }
        if line.contains("auxtrace record ") && !line.contains("--emulate") {
            let run =
                self.desk.run(&line.replace("auxtrace record ", "auxtrace record --emulate "));
            if !says(&run, "cannot be used with") {
                return worked(example, &run).map(|()| Verdict::Emulated);
            }
            if self.has_hardware {
                return self.parse(line).map(|()| Verdict::NeedsHardware);
            }
        }
        let run = self.desk.run(line);
        if run.status.code() == Some(1) && says(&run, "this machine has no trace hardware") {
            return Ok(Verdict::NeedsHardware);
        }
        worked(example, &run).map(|()| Verdict::Ran)
    }

    /// Options and values are checked from left to right, so `--help` is reached only past them all.
    fn parse(&self, line: &str) -> Result<(), String> {
        let options = line.split(" -- ").next().unwrap().split(" | ").next().unwrap();
        succeeded(options, &self.desk.run(&format!("{options} --help")))
    }
}

fn is_ours(line: &str) -> bool {
    let starts = ["auxtrace ", "sudo auxtrace "].iter().any(|it| line.starts_with(it));
    starts || ["| auxtrace ", "; do auxtrace ", "; auxtrace "].iter().any(|it| line.contains(it))
}

fn says(run: &Output, words: &str) -> bool {
    [&run.stdout, &run.stderr].iter().any(|text| String::from_utf8_lossy(text).contains(words))
}

fn succeeded(line: &str, run: &Output) -> Result<(), String> {
    let crashed = run.status.code() == Some(KILLED_BY_SIGSEGV) && says(run, "SIGSEGV");
    let is_expected = if line.ends_with("./crashes") { crashed } else { run.status.success() };
    if is_expected {
        return Ok(());
    }
    Err(format!("{}\n{}", run.status, String::from_utf8_lossy(&run.stderr)))
}

/// The lines that the page shows must be among those printed, in the same order.
fn worked(example: &Example, run: &Output) -> Result<(), String> {
    succeeded(&example.line, run)?;
    let text = String::from_utf8_lossy(&run.stdout);
    if text.is_empty() && !WRITERS.iter().any(|words| example.line.contains(words)) {
        return Err("it printed nothing".into());
    }
    let mut printed = text.lines().map(str::trim);
    let mut shown = example.output.iter().map(|line| line.trim());
    match shown.find(|&line| !matches!(line, "" | "...") && !printed.any(|it| it == line)) {
        Some(line) => Err(format!("it did not print {line:?}, but\n{text:.3000}")),
        None => Ok(()),
    }
}

#[test]
#[ignore = "needs root, qemu-user, ../shared/corpus, a compiler for AArch64 and the companions"]
fn the_manuals_commands_work() {
    let stock = Stock::new();
    let has_hardware = auxtrace(workspace(), "doctor --json").json()["tracer"].is_object();
    let mut lines: BTreeMap<Verdict, Vec<String>> = BTreeMap::new();
    for page in Page::all() {
        let mut examples = examples::of(&page);
        examples.retain(|it| {
            is_ours(&it.line) || COMPANIONS.iter().any(|name| it.line.starts_with(name))
        });
        if examples.is_empty() {
            continue;
        }
        let trial = Trial { desk: stock.desk(page.name()), has_hardware };
        for example in examples {
            let line = format!("{}: {}", page.name(), example.line);
            match trial.judge(&example) {
                Ok(verdict) => lines.entry(verdict).or_default().push(line),
                Err(why) => lines.entry(Verdict::Failed).or_default().push(line + "\n" + &why),
            }
        }
    }

    let of = |verdict| lines.get(&verdict).map_or(&[][..], Vec::as_slice);
    for (verdict, lines) in &lines {
        println!("{verdict:?}: {}", lines.len());
        if matches!(verdict, Verdict::NeedsHardware | Verdict::OnlyParsed) {
            println!("    {}", lines.join("\n    "));
        }
    }
    assert!(of(Verdict::Failed).is_empty(), "{}", of(Verdict::Failed).join("\n\n"));
    for (words, reason) in ONLY_PARSED {
        let is_used = of(Verdict::OnlyParsed).iter().any(|line| line.contains(words));
        assert!(is_used, "no command has {words:?} any more, which is listed as: {reason}");
    }
    for (verdict, least) in [(Verdict::Ran, 90), (Verdict::Emulated, 10), (Verdict::Companion, 10)]
    {
        assert!(of(verdict).len() >= least, "too few commands were found that are {verdict:?}");
    }
}
