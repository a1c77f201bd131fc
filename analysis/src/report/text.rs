//! A report as a table, or as a tree.

use std::io::{self, Write};

use super::graph::{Branch, Graph};
use super::table::{self, percent, plain, short_line};
use super::{Amount, Key, Owner, Report, Row, SortKey, View};
use crate::count::sum_of;
use crate::stacks::file_name;
use crate::text::{counted, elapsed, escape, grouped};

const UNKNOWN: &str = "[unknown]";
/// Deeper frames get their depth as a number, or else output would grow with its square.
const DEEPEST_INDENT: usize = 40;

impl Report {
    /// Writes the totals, then the first `limit` rows or the first `limit` lines of each tree.
    pub fn write_text(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        self.totals.write_text(out)?;
        if let View::CallGraph { .. } = self.options.view {
            return self.graphs.iter().try_for_each(|graph| self.write_graph(out, graph, limit));
        }
        let (shown, hidden) = self.split_rows(limit);
        if !shown.is_empty() {
            let mut titles = self.number_titles();
            let numbers = titles.len();
            titles.extend(self.options.sort.iter().map(|&key| title(key)));
            writeln!(out)?;
            table::write(out, &titles, numbers, || shown.iter().map(|row| self.row_cells(row)))?;
        }
        if !hidden.is_empty() {
            let instructions = sum_of(hidden.iter().map(|row| row.own.instructions));
            let share = percent(instructions, self.totals.instructions);
            let by_function = self.options.sort.last() == Some(&SortKey::Function);
            let noun = if by_function { "more function" } else { "more row" };
            writeln!(
                out,
                "\n{}, with {share} of the instructions",
                counted(hidden.len() as u64, noun)
            )?;
        }
        Ok(())
    }

    fn write_graph(&self, out: &mut impl Write, graph: &Graph, limit: usize) -> io::Result<()> {
        writeln!(out)?;
        let facts =
            self.options.sort.iter().filter_map(|&key| {
                Some(format!("{} {}", title(key), owner_cell(&graph.owner, key)?))
            });
        if self.options.sorts_by_thread() {
            writeln!(out, "{}", facts.collect::<Vec<_>>().join(", "))?;
        }
        let (shown, hidden) = graph.branches.split_at(limit.min(graph.branches.len()));
        let mut titles = self.number_titles();
        let numbers = titles.len();
        titles.extend([SortKey::Image, SortKey::Function].map(title));
        table::write(out, &titles, numbers, || shown.iter().map(|it| self.branch_cells(it)))?;
        if !hidden.is_empty() {
            writeln!(out, "\n{}", counted(hidden.len() as u64, "more stack"))?;
        }
        Ok(())
    }

    fn number_titles(&self) -> Vec<&'static str> {
        let mut titles = if matches!(self.options.view, View::Flat | View::Inlined) {
            self.totals.titles("Instructions", "Time")
        } else {
            let own_time = self.totals.time_base.map(|_| "Self time");
            self.totals
                .titles("Total", "Total time")
                .into_iter()
                .chain(["Self"])
                .chain(own_time)
                .collect()
        };
        titles.push("Calls");
        titles
    }

    fn number_cells(&self, own: Amount, total: Option<Amount>, entries: u64) -> Vec<String> {
        let overall = &self.totals;
        let mut cells = match total {
            None => overall.cells(own, overall.traced()),
            Some(total) => (overall.cells(total, overall.whole()).into_iter())
                .chain([grouped(own.instructions)])
                .chain(overall.time_base.map(|base| elapsed(own.time, base)))
                .collect(),
        };
        cells.push(grouped(entries));
        cells
    }

    fn row_cells(&self, row: &Row) -> Vec<String> {
        let mut cells = self.number_cells(row.own, row.total, row.calls);
        let keys = self.options.sort.iter().map(|&by| key_cell(&row.key, by));
        cells.extend(keys.map(|cell| cell.unwrap_or_else(|| UNKNOWN.to_owned())));
        cells
    }

    fn branch_cells(&self, branch: &Branch) -> Vec<String> {
        let Branch { depth, is_inferred, calls, own, total, .. } = *branch;
        let indent = "  ".repeat(depth.min(DEEPEST_INDENT));
        let number = if depth > DEEPEST_INDENT { format!("[{depth}] ") } else { String::new() };
        let mark = if is_inferred { " (inferred)" } else { "" };
        let mut cells = self.number_cells(own, Some(total), calls);
        cells.push(plain(file_name(&branch.image)));
        cells.push(format!("{indent}{number}{}{mark}", plain(&branch.name)));
        cells
    }
}

fn title(key: SortKey) -> &'static str {
    match key {
        SortKey::Function => "Function",
        SortKey::Image => "Image",
        SortKey::Comm => "Command",
        SortKey::Process => "Process",
        SortKey::Thread => "Thread",
        SortKey::Line => "Line",
        SortKey::File => "File",
    }
}

fn key_cell(key: &Key, by: SortKey) -> Option<String> {
    let mark = if key.is_inlined { " (inlined)" } else { "" };
    let function = || Some(plain(key.function.as_ref()?) + mark);
    match by {
        SortKey::Function => function(),
        SortKey::Image => Some(plain(file_name(key.image.as_ref()?))),
        SortKey::Line => key
            .file
            .as_ref()
            .zip(key.line)
            .map(|(file, line)| short_line(file, line))
            .or_else(function),
        SortKey::File => key.file.as_deref().map(plain),
        SortKey::Comm | SortKey::Process | SortKey::Thread => owner_cell(&key.owner, by),
    }
}

/// `None` for a key that is not about threads.
fn owner_cell(owner: &Owner, by: SortKey) -> Option<String> {
    let known = match by {
        SortKey::Comm => owner.comm.as_ref().map(|comm| escape(comm).into_owned()),
        SortKey::Process => owner.pid.map(|pid| pid.to_string()),
        SortKey::Thread => owner.tid.map(|tid| tid.to_string()),
        _ => return None,
    };
    Some(known.unwrap_or_else(|| UNKNOWN.to_owned()))
}
