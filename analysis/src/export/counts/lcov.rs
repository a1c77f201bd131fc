//! Counts for source lines and functions, as an lcov tracefile.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashMap;

use super::{Binary, BinaryError};
use crate::count::Count;
use crate::escape;

/// How often each line that has code ran, also those that never did.
#[derive(Debug)]
pub struct Coverage {
    sources: BTreeMap<PathBuf, Source>,
    damage: Option<String>,
}

#[derive(Debug, Default)]
struct Source {
    lines: BTreeMap<u32, u64>,
    /// By name: the first line, and the count of the first instruction.
    functions: BTreeMap<String, (u32, u64)>,
}

impl Binary<'_> {
    /// Finds the lines of its code.
    ///
    /// Within a function, a line counts as often as its instruction that ran most. Its copies in
    /// several functions, through inlining or templates, add up.
    pub fn coverage(&self) -> Result<Coverage, BinaryError> {
        let (table, heat) =
            (self.outline.lines().map_err(BinaryError::NoLines)?, self.tally.heat());
        let mut sources = BTreeMap::<PathBuf, Source>::new();
        for (name, row) in &table.functions {
            let source = sources.entry(tidy(&table.sources[row.source as usize])).or_default();
            let (_, calls) = source.functions.entry(name.clone()).or_insert((row.line, 0));
            calls.grow(heat.peak(row.start, row.start.saturating_add(1)));
        }
        let mut peaks = vec![FxHashMap::<(u32, u64), u64>::default(); table.sources.len()];
        for row in &table.rows {
            let peak = peaks[row.source as usize].entry((row.line, row.function)).or_default();
            *peak = heat.peak(row.start, row.start.saturating_add(row.length)).max(*peak);
        }
        for (file, peaks) in table.sources.iter().zip(peaks).filter(|it| !it.1.is_empty()) {
            let lines = &mut sources.entry(tidy(file)).or_default().lines;
            for ((line, _), count) in peaks {
                lines.entry(line).or_default().grow(count);
            }
        }
        Ok(Coverage { sources, damage: table.damage.clone() })
    }
}

impl Coverage {
    /// Why some lines are left out, if any are.
    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }

    /// Writes what `genhtml` reads.
    pub fn write_lcov(&self, mut out: impl Write) -> io::Result<()> {
        for (path, Source { lines, functions }) in &self.sources {
            writeln!(out, "TN:\nSF:{}", escape(path.as_os_str().as_encoded_bytes()))?;
            // A comma would end the name.
            let field = |name: &str| escape(name.as_bytes()).replace(',', r"\x2c");
            for (name, (line, _)) in functions {
                writeln!(out, "FN:{line},{}", field(name))?;
            }
            for (name, (_, count)) in functions {
                writeln!(out, "FNDA:{count},{}", field(name))?;
            }
            let called = functions.values().filter(|(_, count)| *count > 0).count();
            writeln!(out, "FNF:{}\nFNH:{called}", functions.len())?;
            for (line, count) in lines {
                writeln!(out, "DA:{line},{count}")?;
            }
            let hit = lines.values().filter(|count| **count > 0).count();
            writeln!(out, "LF:{}\nLH:{hit}\nend_of_record", lines.len())?;
        }
        Ok(())
    }
}

/// One spelling for `./a/./b` and `a/b`. A `..` stays, since it may follow a link.
fn tidy(path: &str) -> PathBuf {
    Path::new(path).components().filter(|part| *part != Component::CurDir).collect()
}
