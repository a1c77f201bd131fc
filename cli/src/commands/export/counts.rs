//! The formats that are made from counts, summed over recordings.

use std::path::Path;

use auxtrace_analysis::Problems;
use auxtrace_analysis::export::counts::{Binary, Counts, Edges, Format, Merged};
use auxtrace_decode::Decoder;

use super::{Args, NOT_TEXT, write_to};
use crate::commands::merge::Showing;
use crate::exit::{Outcome, note, warn};
use crate::sharding::Printing;

const NO_TRACE: &str =
    "export counts traced instructions, not samples, and this recording has no trace";

pub fn run(args: &Args, format: Format) -> anyhow::Result<Outcome> {
    let wanted = args.binary.as_deref();
    let is_by_address = format == Format::Edges && wanted.is_none();
    if let Some(file) = args.part() {
        return args.sharding.write_part(&args.reading, file, Printing::default(), |decoder| {
            Ok(if is_by_address {
                Edges::part(decoder)
            } else {
                Counts::part(decoder, format, wanted)
            })
        });
    }
    if is_by_address {
        let mut edges = Edges::default();
        let outcome = decode_each(args, |decoder| edges.add(decoder))?;
        return args.write(|out| Ok(edges.write(out)?)).map(|()| outcome);
    }
    let mut counts = Counts::default();
    let outcome = decode_each(args, |decoder| counts.add(decoder))?;
    let binary = wanted.map(|wanted| counts.binary(wanted)).transpose()?;
    write(&counts, binary, format, args.file()).map(|()| outcome)
}

pub fn show_edges(edges: &Edges, showing: &Showing<'_>) -> anyhow::Result<()> {
    warn_unless(showing.has_trace);
    write_to(showing.file, |out| Ok(edges.write(out)?))
}

pub fn show_counts(merged: &Merged, showing: &Showing<'_>) -> anyhow::Result<()> {
    anyhow::ensure!(merged.format() != Format::Drcov || showing.file.is_some(), NOT_TEXT);
    warn_unless(showing.has_trace);
    write(merged.counts(), merged.binary()?, merged.format(), showing.file)
}

fn write(
    counts: &Counts,
    wanted: Option<Binary<'_>>,
    format: Format,
    file: Option<&Path>,
) -> anyhow::Result<()> {
    let binary = match wanted {
        Some(binary) => binary,
        None if format == Format::Drcov => {
            return write_to(file, |out| Ok(counts.write_drcov(out)?));
        }
        None => {
            let binary = counts.main_binary()?;
            note(format!("exporting {}; --binary chooses another file", binary.name()));
            binary
        }
    };
    match format {
        Format::LlvmProfgen => write_to(file, |out| Ok(binary.write_llvm_profgen(out)?)),
        Format::Autofdo => write_to(file, |out| Ok(binary.write_autofdo(out)?)),
        Format::Bolt => write_to(file, |out| Ok(binary.write_bolt(out)?)),
        Format::Drcov => write_to(file, |out| Ok(binary.write_drcov(out)?)),
        Format::Edges => write_to(file, |out| Ok(binary.write_edges(out)?)),
        Format::Lcov => {
            let coverage = binary.coverage()?;
            coverage.damage().into_iter().for_each(warn);
            write_to(file, |out| Ok(coverage.write_lcov(out)?))
        }
        _ => anyhow::bail!("this build cannot write such counts"),
    }
}

fn decode_each(
    args: &Args,
    mut add: impl FnMut(&Decoder<'_>) -> Problems,
) -> anyhow::Result<Outcome> {
    let mut outcome = Outcome::Done;
    args.reading.open_each(|session| {
        warn_unless(!session.trace.streams().is_empty());
        if session.finish(&add(&session.decoder())) == Outcome::Damaged {
            outcome = Outcome::Damaged;
        }
    })?;
    Ok(outcome)
}

fn warn_unless(has_trace: bool) {
    if !has_trace {
        warn(NO_TRACE);
    }
}
