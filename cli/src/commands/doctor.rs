//! `auxtrace doctor`.

mod self_test;

use std::io::{self, Write};
use std::path::PathBuf;

use auxtrace_capture::{ByteSize, Diagnosis, Fault, Tracer};
use serde_json::{Map, Value, json};

use crate::Outcome;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// Record and decode a program whose flow is known, and print a verdict for a bug report;
    /// the exit status is 1 unless it passes
    #[arg(long)]
    self_test: bool,

    /// Run the self-test under QEMU instead of on the trace hardware
    #[arg(long, requires = "self_test")]
    emulate: bool,

    /// Check this recording, which a failed self-test kept, instead of making one
    #[arg(short, long, value_name = "FILE", requires = "self_test", conflicts_with = "emulate")]
    input: Option<PathBuf>,

    /// Be the program that the self-test records
    #[arg(long, value_name = "SEED", hide = true, exclusive = true)]
    workload: Option<u64>,
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    if let Some(seed) = args.workload {
        self_test::workload::run(seed);
        return Ok(Outcome::Done);
    }
    if args.self_test {
        return self_test::run(args);
    }
    let diagnosis = Diagnosis::of_this_machine();
    let out = &mut io::stdout().lock();
    if args.json {
        writeln!(out, "{:#}", to_json(&diagnosis))?;
    } else {
        write_facts(out, &diagnosis)?;
        write_verdict(out, &diagnosis)?;
    }
    Ok(Outcome::Done)
}

fn write_row(out: &mut impl Write, label: &str, value: &str) -> io::Result<()> {
    writeln!(out, "{label:<21}{value}")
}

fn write_facts(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let mut row = |label: &str, value: &str| write_row(out, label, value);
    let yes_or_no = |is_so| if is_so { "yes" } else { "no" };
    row("PMUs", &diagnosis.pmus.join(", "))?;
    row("Trace hardware", diagnosis.tracer.as_ref().map_or("none", |tracer| &tracer.name))?;
    if let Some(tracer) = &diagnosis.tracer {
        row("  terms", &tracer.terms.join(", "))?;
        row("  address filters", &tracer.address_filters.to_string())?;
        if !tracer.sinks.is_empty() {
            row("  sinks", &tracer.sinks.join(", "))?;
        }
        for (index, (name, value)) in tracer.capabilities.iter().enumerate() {
            row(if index == 0 { "  capabilities" } else { "" }, &format!("{name}: {value}"))?;
        }
    }
    let level = diagnosis.paranoid.map_or("missing".to_owned(), |level| level.to_string());
    let exemption = if diagnosis.is_privileged { " (this user is exempt)" } else { "" };
    row("perf_event_paranoid", &(level + exemption))?;
    let lockable = diagnosis.lockable_bytes.map(|bytes| ByteSize(bytes).to_string());
    row("Lockable memory", lockable.as_deref().unwrap_or("unlimited"))?;
    row("Can trace guests", yes_or_no(diagnosis.can_trace_guests))?;
    row("Virtual machine", yes_or_no(diagnosis.is_virtual))?;
    row("AMD processor", yes_or_no(diagnosis.is_amd))
}

fn write_verdict(out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
    writeln!(
        out,
        "\nTracing {} here.",
        if diagnosis.can_trace() { "works" } else { "does not work" }
    )?;
    for (kind, faults) in [("fault", &diagnosis.faults), ("limit", &diagnosis.limits)] {
        for fault in faults {
            writeln!(out, "\n{kind}: {}\n  fix: {}", fault.problem, fault.fix)?;
        }
    }
    Ok(())
}

fn to_json(diagnosis: &Diagnosis) -> Value {
    let list = |faults: &[Fault]| -> Value {
        faults.iter().map(|fault| json!({ "problem": fault.problem, "fix": fault.fix })).collect()
    };
    json!({
        "version": 1,
        "can_trace": diagnosis.can_trace(),
        "can_trace_guests": diagnosis.can_trace_guests,
        "pmus": diagnosis.pmus,
        "tracer": diagnosis.tracer.as_ref().map(tracer_json),
        "perf_event_paranoid": diagnosis.paranoid,
        "privileged": diagnosis.is_privileged,
        "lockable_bytes": diagnosis.lockable_bytes,
        "virtual_machine": diagnosis.is_virtual,
        "amd": diagnosis.is_amd,
        "faults": list(&diagnosis.faults),
        "limits": list(&diagnosis.limits),
    })
}

fn tracer_json(tracer: &Tracer) -> Value {
    let capabilities = tracer.capabilities.iter().map(|(name, value)| (name.clone(), json!(value)));
    json!({
        "name": tracer.name,
        "terms": tracer.terms,
        "capabilities": capabilities.collect::<Map<_, _>>(),
        "sinks": tracer.sinks,
        "address_filters": tracer.address_filters,
    })
}
