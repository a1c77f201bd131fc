//! Calls as tables and histograms for a terminal.

use std::io::{self, Write};

use auxtrace_decode::TimeBase;

use super::explain::{Cause, Explanation, Finding};
use super::histogram::Histogram;
use super::ranking::Call;
use super::tally::Tally;
use super::{Calls, Subject};
use crate::count::{Count, sum_of};
use crate::report::table::{self, plain};
use crate::stacks::{FunctionId, file_name};
use crate::text::{counted, elapsed, grouped};

const BAR_WIDTH: u64 = 40;
const SPARK_WIDTH: usize = 12;
const SPARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// A longer path is shown without its middle.
const LONGEST_PATH: usize = 12;

/// A histogram in one cell. Both axes are logarithmic, so that a single outlier shows.
fn spark(histogram: &Histogram, greatest: u64) -> String {
    let bits = |value: u64| value.checked_ilog2().map_or(0, |power| power as usize + 1);
    let mut counts = [0_u64; SPARK_WIDTH];
    for (least, count) in histogram.octaves() {
        counts[bits(least) * SPARK_WIDTH / (bits(greatest) + 1)].grow(count);
    }
    let most = counts.into_iter().map(bits).max().unwrap_or(0).max(2);
    let height = |count| SPARKS[(bits(count) - 1) * (SPARKS.len() - 1) / (most - 1)];
    counts.into_iter().map(|count| if count == 0 { '·' } else { height(count) }).collect()
}

impl Calls {
    /// Writes the first `limit` functions as a table, and then what else the options asked for.
    pub fn write_text(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        self.write_clock(out)?;
        if self.is_emulated {
            writeln!(out, "The trace is emulated, so its time is a model.")?;
        }
        writeln!(out)?;
        let (shown, hidden) = self.rows.split_at(limit.min(self.rows.len()));
        self.write_rows(out, shown)?;
        if !hidden.is_empty() {
            writeln!(out, "\n{}", counted(hidden.len() as u64, "more function"))?;
        }
        if self.options.subject != Subject::Everything {
            for (id, tally) in shown.iter().filter(|row| row.1.calls() > 0) {
                writeln!(out, "\n{}", plain(&self.name(*id)))?;
                self.write_histogram(out, self.lengths(tally))?;
            }
        }
        if !self.slowest.is_empty() {
            writeln!(out, "\nThe slowest; `auxtrace script --tid TID --time RANGE` shows each:\n")?;
            let calls = self.slowest.iter().enumerate().map(|(nth, call)| {
                let origin = self.origins.get(nth).map(|name| format!(" in {name}"));
                (call, self.name(call.function) + origin.as_deref().unwrap_or_default())
            });
            self.write_calls(out, calls)?;
        }
        self.write_triggers(out)?;
        match &self.explanation {
            Some(explanation) => self.write_explanation(out, explanation),
            None if self.options.explain => {
                writeln!(out, "\nNothing was seen whole, so there is nothing to explain.")
            }
            None => Ok(()),
        }
    }

    fn write_clock(&self, out: &mut impl Write) -> io::Result<()> {
        let Some(clock) = self.clock else {
            return writeln!(out, "The trace has no time, so lengths are counts of instructions.");
        };
        match clock.resolution.map(|step| elapsed(step, clock.base)) {
            Some(step) => {
                writeln!(out, "The clock's resolution is {step}; <{step} marks what is shorter.")
            }
            None => writeln!(
                out,
                "The clock moves only while tracing is off, so running code takes no time."
            ),
        }
    }

    /// A time, or a count of instructions if the trace has none.
    fn amount(&self, amount: u64) -> String {
        self.clock.map_or_else(|| grouped(amount), |clock| elapsed(amount, clock.base))
    }

    /// The same for the length of a call, which may be too short to tell.
    fn length(&self, length: Option<u64>) -> String {
        match (length, self.resolution()) {
            (None, _) => "-".to_owned(),
            (_, Some(step)) if self.is_too_short(length) => format!("<{}", self.amount(step)),
            (Some(length), _) => self.amount(length),
        }
    }

    fn write_rows(&self, out: &mut impl Write, rows: &[(FunctionId, Tally)]) -> io::Result<()> {
        let greatest = rows.iter().filter_map(|row| self.lengths(&row.1).max()).max().unwrap_or(0);
        let [count, image, name] = if self.is_of_spans() {
            ["Spans", "", "Marks"]
        } else {
            ["Calls", "Image", "Function"]
        };
        let titles = [count, "Cut", "p50", "p99", "Max", "Total", "Histogram", image, name];
        let mut lines = Vec::new();
        for (id, tally) in rows {
            let lengths = self.lengths(tally);
            let mut cells = vec![grouped(tally.calls()), grouped(tally.cut)];
            cells.extend(lengths.figures().map(|(_, length)| self.length(length)));
            cells.push(spark(lengths, greatest));
            cells.push(plain(file_name(self.functions[id.index()].image_name())));
            cells.push(plain(&self.name(*id)));
            lines.push(cells);
        }
        table::write(out, &titles, 6, || lines.iter().cloned())
    }

    fn write_histogram(&self, out: &mut impl Write, lengths: &Histogram) -> io::Result<()> {
        let last_of = |least: u64| least.checked_mul(2).map_or(u64::MAX, |next| next.max(1) - 1);
        let mut octaves = lengths.octaves();
        let short = octaves.partition_point(|it| self.is_too_short(Some(last_of(it.0))));
        // The first row ends where an octave does, which is mostly below the resolution.
        let bound = (0..64).map(|it| 1 << it).find(|&it| !self.is_too_short(Some(last_of(it))));
        let count = sum_of(octaves.drain(..short).map(|(_, count)| count));
        octaves.splice(..0, (count > 0).then_some((0, count)));
        let most = octaves.iter().map(|&(_, count)| count).max().unwrap_or(1);
        let row = |&(least, count): &(u64, u64)| {
            let bar = (u128::from(count) * u128::from(BAR_WIDTH)).div_ceil(most.into());
            let range = match least {
                0 if short > 0 => format!("<{}", self.amount(bound.unwrap_or(u64::MAX))),
                0 => self.amount(0),
                _ => format!("{} to {}", self.amount(least), self.amount(last_of(least))),
            };
            vec![format!("  {range}"), grouped(count), "█".repeat(bar as usize)]
        };
        let count = if self.is_of_spans() { "Spans" } else { "Calls" };
        table::write(out, &["Length", count, ""], 2, || octaves.iter().map(row))
    }

    fn write_calls<'a>(
        &self,
        out: &mut impl Write,
        calls: impl Iterator<Item = (&'a Call, String)>,
    ) -> io::Result<()> {
        let titles = ["Time", "Instructions", "TID", "Range", ""];
        let mut lines = Vec::new();
        for (call, name) in calls {
            let range = self.clock.and(call.time_range());
            lines.push(vec![
                self.length(range.as_ref().map(|_| call.length.time)),
                grouped(call.length.instructions),
                call.tid().map_or_else(|| "-".to_owned(), |tid| tid.to_string()),
                range.unwrap_or_else(|| "-".to_owned()),
                plain(&name),
            ]);
        }
        table::write(out, &titles, 3, || lines.iter().cloned())
    }

    fn write_explanation(&self, out: &mut impl Write, it: &Explanation) -> io::Result<()> {
        let name = plain(&self.name(it.calls[0].function));
        let what = if self.is_of_spans() { "span from" } else { "call of" };
        writeln!(out, "\nThe slowest {what} {name}, beside a typical one:\n")?;
        self.write_calls(out, it.calls.iter().zip(["slowest", "typical"].map(String::from)))?;
        if self.clock.is_some() && !it.is_by_time {
            writeln!(out, "\nThe clock cannot tell them apart, so instructions are compared.")?;
        }
        let base = self.clock.map_or(TimeBase::Nanoseconds, |clock| clock.base);
        let amount = |amount| if it.is_by_time { elapsed(amount, base) } else { grouped(amount) };
        let titles = ["Slowest", "Count", "Typical", "Count", "Spent in"];
        let mut lines = Vec::new();
        for (&cause, costs) in &it.causes {
            let count =
                |count| if cause == Cause::OwnCode { String::new() } else { grouped(count) };
            let cells = costs.iter().flat_map(|&cost| [amount(it.amount(cost)), count(cost.count)]);
            lines.push(cells.chain([cause.names().1.to_owned()]).collect());
        }
        writeln!(out)?;
        table::write(out, &titles, 4, || lines.iter().cloned())?;
        super::takers::write_text(&it.takers[0], out)?;
        if it.findings.is_empty() {
            return writeln!(out, "\nNothing sets the slowest apart.");
        }
        let unit = if it.is_by_time { "" } else { " instructions" };
        writeln!(out, "\nThe slowest took {}{unit} more:\n", amount(it.excess))?;
        let row = |finding: &Finding| {
            let share = 100.0 * finding.excess as f64 / it.excess.max(1) as f64;
            let cause = finding.cause.names().1.to_owned();
            let excess = format!("+{}", amount(finding.excess));
            vec![excess, format!("{share:.0}%"), cause, self.describe(it, finding)]
        };
        table::write(out, &["More", "Share", "Cause", "Where"], 2, || it.findings.iter().map(row))
    }

    /// Where it happened, and how often and how much beside the typical call.
    fn describe(&self, it: &Explanation, finding: &Finding) -> String {
        if let (Cause::Frequency, [Some(slow), Some(typical)]) = (finding.cause, it.ratios) {
            return format!("mean core-to-bus ratio {slow:.1} against {typical:.1}");
        }
        let mut names = self.path(it, finding);
        if names.len() > LONGEST_PATH {
            let middle = LONGEST_PATH / 2..names.len() - LONGEST_PATH / 2;
            let note = format!("({} more)", grouped(middle.len() as u64));
            names.splice(middle, [note]);
        }
        let [slow, typical] = finding.costs;
        let mut facts = Vec::new();
        if slow.count != typical.count {
            facts.push(format!(
                "{} against {}",
                counted(slow.count, "time"),
                grouped(typical.count)
            ));
        }
        if slow.instructions > 0 {
            let instructions = counted(slow.instructions, "instruction");
            facts.push(format!("{instructions} against {}", grouped(typical.instructions)));
        }
        let path = plain(&names.join(" > "));
        if facts.is_empty() { path } else { format!("{path}: {}", facts.join("; ")) }
    }
}
