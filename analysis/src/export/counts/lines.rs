//! The lines and functions of a file's code, whether or not they ran.

use auxtrace_images::{Image, LineRow};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct LineTable {
    pub sources: Vec<String>,
    pub rows: Vec<Row>,
    /// Each name as the linker knew it, with the row at which that function begins.
    pub functions: Vec<(String, Row)>,
    /// Why some lines are left out.
    pub damage: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Row {
    /// An index into the sources.
    pub source: u32,
    pub line: u32,
    /// The file offset of its code.
    pub start: u64,
    pub length: u64,
    /// The file offset of the function that holds it.
    pub function: u64,
}

impl LineTable {
    pub fn read(image: &Image) -> Result<Self, String> {
        let lines = image.lines().map_err(ToString::to_string)?;
        let (mut table, mut sources) = (Self::default(), FxHashMap::default());
        let mut functions = FxHashSet::default();
        let mut extent = image.extent_at(0);
        for LineRow { line, offsets, .. } in lines.rows().filter(|row| row.line.line != 0) {
            if !(extent.start..extent.end).contains(&offsets.start) {
                extent = image.extent_at(offsets.start);
            }
            let source = *sources.entry(line.file).or_insert_with_key(|file| {
                table.sources.push(file.to_string());
                table.sources.len() as u32 - 1
            });
            let (start, length) = (offsets.start, offsets.end - offsets.start);
            let row = Row { source, line: line.line, start, length, function: extent.start };
            if start == extent.start
                && let Some(name) = extent.symbol.and_then(|index| image.linkage_name(index))
                && functions.insert(start)
            {
                table.functions.push((name.into_owned(), row));
            }
            table.rows.extend((length > 0).then_some(row));
        }
        match lines.damage().map(ToString::to_string) {
            Some(damage) if table.rows.is_empty() && table.functions.is_empty() => Err(damage),
            damage => Ok(Self { damage, ..table }),
        }
    }

    pub fn is_sound(&self) -> bool {
        let mut rows = self.rows.iter().chain(self.functions.iter().map(|(_, row)| row));
        rows.all(|row| (row.source as usize) < self.sources.len())
    }
}
