//! `auxtrace doctor --self-test`: records a known flow, decodes it, and compares.

mod checks;
mod flow;
mod verdict;
pub mod workload;

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, bail};
use auxtrace_capture::{Diagnosis, Message, Options};
use auxtrace_decode::{OpenOptions, Stream, Trace};
use auxtrace_emulate::qemu;

use self::checks::Check;
use self::flow::{Flow, Program};
use self::verdict::Verdict;
use super::Args;
use crate::Outcome;

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let program = Program::own()?;
    let mut verdict = Verdict { is_emulated: args.emulate, ..Verdict::default() };
    let mut scratch = None;
    let path = if let Some(path) = &args.input {
        path.clone()
    } else {
        let folder = tempfile::Builder::new().prefix("auxtrace-self-test-").tempdir();
        let folder = folder.context("cannot make a folder for the recording; set TMPDIR")?;
        scratch.insert(folder).path().join("perf.data")
    };
    verdict.private_files = vec![program.path.clone(), path.clone()];
    let recorded = if scratch.is_some() { record(&program, &path, &mut verdict) } else { Ok(()) };
    let judged = recorded.and_then(|()| judge(&program, &path, &mut verdict));
    verdict.obstacle = judged.err().map(|error| error.to_string());

    let (out, diagnosis) = (&mut io::stdout().lock(), Diagnosis::of_this_machine());
    let written = if args.json {
        writeln!(out, "{:#}", verdict.to_json(&diagnosis))
    } else {
        verdict.write_text(out, &diagnosis)
    };
    if verdict.passed() {
        return Ok(written.map(|()| Outcome::Done)?);
    }
    if let Some(folder) = scratch.filter(|_| path.exists()) {
        let _ = folder.keep();
        bail!("the self-test failed; its recording is kept as {}", path.display());
    }
    bail!("the self-test failed")
}

/// Records the workload as `record` would with no options.
fn record(program: &Program, path: &Path, verdict: &mut Verdict) -> anyhow::Result<()> {
    let mut options = Options::default();
    path.clone_into(&mut options.output);
    let workload = format!("--workload={}", workload::SEED);
    options.target.command = vec![program.path.clone().into(), "doctor".into(), workload.into()];
    let tell = |message| {
        if let Message::Note(text) | Message::Warning(text) = message {
            verdict.remarks.push(text);
        }
    };
    let summary = if verdict.is_emulated {
        auxtrace_emulate::record(&options, &qemu::Options::default(), tell)?
    } else {
        auxtrace_capture::record(&options, tell)?
    };
    let status = summary.status.map_or("unknown".into(), |status| {
        status.code().map_or_else(|| status.to_string(), |code| code.to_string())
    });
    verdict.checks.push(Check::equal("exit status", &"0", &status.as_str()));
    Ok(())
}

fn judge(program: &Program, path: &Path, verdict: &mut Verdict) -> anyhow::Result<()> {
    let trace = Trace::open([path], &OpenOptions::default())?;
    let flow = Flow::of(&trace, program);
    verdict.is_emulated = trace.is_emulated();
    verdict.event = trace.event().map(|event| event.name.clone());
    verdict.trace_bytes = trace.streams().iter().map(Stream::bytes).sum();
    verdict.losses = Some(trace.losses());
    verdict.checks.extend(checks::all(&trace, &flow));
    verdict.remarks.extend(trace.warnings().iter().map(|warning| warning.kind.to_string()));
    verdict.remarks.extend(flow.problems.summary(&trace));
    verdict.private_files.extend(flow.missing);
    Ok(())
}
