//! The formats that are made of call stacks, and the tables.

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use auxtrace_analysis::export::flame::{self, Flames, Form};
use auxtrace_analysis::export::timeline::{Timeline, Viewer};
use auxtrace_decode::Decoder;

use super::{Args, Format, write_to};
use crate::sharding::Printing;
use crate::{Outcome, values, warn};

/// perf's default.
const MAX_STACK: usize = 127;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Flame graphs, timelines and tables")]
#[group(id = "stacks")]
pub struct Options {
    /// What a stack's width stands for [default: instructions]
    #[arg(long, value_name = "WHAT")]
    weight: Option<Weight>,

    /// Keep the outermost N frames of each stack [default: 127]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = values::above_zero)]
    max_stack: Option<NonZeroUsize>,

    /// Leave shorter calls out of a timeline: 500ns, 10us, or a bare number of the trace's units
    #[arg(long, value_name = "TIME", value_parser = length)]
    min_duration: Option<u64>,

    /// What each row of a parquet file is [default: calls]
    #[arg(long, value_name = "NAME")]
    table: Option<Table>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Weight {
    Instructions,
    Time,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Table {
    Calls,
    Branches,
}

fn length(text: &str) -> Result<u64, &'static str> {
    let time = auxtrace_text::duration_in(text, Duration::from_nanos(1));
    time.map(|it| it.as_nanos() as u64).ok_or("expected a time such as 500ns or 10us, or a number")
}

impl Options {
    /// Refuses an option that `format` would ignore.
    pub(super) fn check(&self, format: Format) -> anyhow::Result<()> {
        let is_flame = matches!(format, Format::Folded | Format::Flamegraph);
        let is_timeline = matches!(format, Format::Perfetto | Format::Firefox);
        let misplaced = if self.weight.is_some() && !is_flame {
            "--weight is for folded and flamegraph"
        } else if self.max_stack.is_some() && !is_flame && !is_timeline {
            "--max-stack is for folded, flamegraph, perfetto and firefox"
        } else if self.min_duration.is_some() && !is_timeline {
            "--min-duration is for perfetto and firefox"
        } else if self.table.is_some() && format != Format::Parquet {
            "--table is for parquet"
        } else {
            return Ok(());
        };
        anyhow::bail!("{misplaced}, not for this format")
    }

    fn max_stack(&self) -> usize {
        self.max_stack.map_or(MAX_STACK, NonZeroUsize::get)
    }
}

pub fn flames(args: &Args) -> anyhow::Result<Outcome> {
    let weight = match args.stacks.weight {
        None | Some(Weight::Instructions) => flame::Weight::Instructions,
        Some(Weight::Time) => flame::Weight::Time,
    };
    let form = if args.format == Format::Folded { Form::Folded } else { Form::Svg };
    let max_stack = args.stacks.max_stack();
    if let Some(file) = args.part() {
        let part = |decoder: &Decoder<'_>| Ok(Flames::part(decoder, weight, max_stack, form));
        return args.sharding.write_part(&args.reading, file, Printing::default(), part);
    }
    let session = args.reading.open()?;
    let flames = Flames::new(&session.decoder(), weight, max_stack);
    let outcome = session.finish(flames.problems());
    show_flames(&flames, form, args.file()).map(|()| outcome)
}

pub fn show_flames(flames: &Flames, form: Form, file: Option<&Path>) -> anyhow::Result<()> {
    write_to(file, |out| match form {
        Form::Folded => Ok(flames.write_folded(out)?),
        _ => Ok(flames.write_svg(out)?),
    })?;
    flames.warnings().iter().for_each(warn);
    Ok(())
}

pub fn timeline(args: &Args, viewer: Viewer) -> anyhow::Result<Outcome> {
    let session = args.reading.open()?;
    let problems = args.write(|out| {
        let min_duration = args.stacks.min_duration.unwrap_or(0);
        let timeline = Timeline::new(session.decoder(), min_duration, args.stacks.max_stack());
        timeline.warnings(viewer).iter().for_each(warn);
        Ok(timeline.write(viewer, out)?)
    })?;
    Ok(session.finish(&problems))
}

#[cfg(feature = "parquet")]
pub fn table(args: &Args) -> anyhow::Result<Outcome> {
    use auxtrace_analysis::export::table;

    let (session, shard) = (args.reading.open()?, args.sharding.shard);
    let problems = args.write(|out| match args.stacks.table {
        None | Some(Table::Calls) => Ok(table::write_calls(session.decoder(), shard, out)?),
        Some(Table::Branches) => Ok(table::write_branches(session.decoder(), shard, out)?),
    })?;
    // One shard may be empty, whatever the selection holds.
    Ok(if shard.is_some() { session.summarise(&problems) } else { session.finish(&problems) })
}

#[cfg(not(all(feature = "firefox", feature = "parquet")))]
pub fn built_out(feature: &str) -> anyhow::Result<Outcome> {
    anyhow::bail!("this auxtrace was built without {feature}; build it with `--features {feature}`")
}
