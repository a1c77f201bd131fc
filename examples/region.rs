//! Capture from inside a program: traces one region of its own code into `region.data`, and prints
//! where the instructions went. It needs Linux and trace hardware.
//!
//!     cargo run --release --example region
//!
//! An argument names another event. `cpu-clock:u` works without the hardware, and gives samples.

#[cfg(all(test, target_os = "linux"))]
#[path = "tests/region.rs"]
mod tests;

use std::hint::black_box;
use std::io::{self, Write};
use std::path::Path;

use auxtrace_analysis::report::{self, Report};
use auxtrace_decode::{Decoder, OpenOptions, Trace};
use auxtrace_perf_data::RecordType;

/// The code of interest: the most steps that a number below `limit` takes to reach 1.
#[inline(never)]
fn longest_collatz(limit: u64) -> u32 {
    let mut longest = 0;
    for mut number in 1..limit {
        let mut steps = 0;
        while number != 1 {
            number = if number & 1 == 0 { number / 2 } else { 3 * number + 1 };
            steps += 1;
        }
        longest = longest.max(steps);
    }
    longest
}

#[cfg(target_os = "linux")]
fn capture(event: Option<String>, path: &Path) -> anyhow::Result<u32> {
    use auxtrace_capture::{Options, Region};

    let mut options = Options::default();
    // With no event, the machine's trace hardware is used.
    options.events.extend(event);
    options.output = path.into();

    let region = Region::start(&options)?;
    let answer = black_box(longest_collatz(black_box(30_000)));
    region.finish()?;
    Ok(answer)
}

#[cfg(not(target_os = "linux"))]
fn capture(_event: Option<String>, _path: &Path) -> anyhow::Result<u32> {
    anyhow::bail!("recording needs Linux")
}

fn describe(path: &Path, out: &mut impl Write) -> anyhow::Result<()> {
    let trace = Trace::open([path], &OpenOptions::default())?;
    if !trace.is_whole() {
        writeln!(out, "the recording is incomplete: {:?}", trace.losses())?;
    }
    if trace.streams().is_empty() {
        let samples = trace.record_counts().get(&RecordType::SAMPLE).unwrap_or(&0);
        return Ok(writeln!(out, "{samples} samples, and no trace")?);
    }
    let report = Report::new(&Decoder::new(&trace), &report::Options::default());
    report.write_text(out, 10)?;
    for problem in report.problems().summary(&trace) {
        writeln!(out, "{problem}")?;
    }
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let path = Path::new("region.data");
    let answer = capture(std::env::args().nth(1), path)?;
    println!("the longest chain has {answer} steps");
    describe(path, &mut io::stdout())
}
