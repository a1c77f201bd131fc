//! `DynamoRIO`'s coverage log: a table of modules as text, then their blocks in binary.

use std::io::{self, Write};

use super::outline::Outline;
use super::tally::Tally;
use super::{Binary, Counts};
use crate::escape;

impl Counts {
    /// Writes the blocks that ran in every file, in drcov's version 2.
    pub fn write_drcov(&self, out: impl Write) -> io::Result<()> {
        let mut modules: Vec<_> = self.files.values().map(|it| (&it.outline, &it.tally)).collect();
        modules.sort_by_key(|(outline, _)| &outline.name);
        write(&modules, out)
    }
}

impl Binary<'_> {
    /// Writes the blocks that ran in this file, in drcov's version 2.
    pub fn write_drcov(&self, out: impl Write) -> io::Result<()> {
        write(&[(&self.outline, self.tally)], out)
    }
}

fn write(modules: &[(&Outline, &Tally)], mut out: impl Write) -> io::Result<()> {
    let too_large = |what: String| io::Error::other(format!("{what}; choose one with --binary"));
    writeln!(out, "DRCOV VERSION: 2\nDRCOV FLAVOR: drcov")?;
    writeln!(out, "Module Table: version 2, count {}", modules.len())?;
    writeln!(out, "Columns: id, base, end, entry, checksum, timestamp, path")?;
    let mut records = Vec::new();
    for (id, (Outline { name, layout, .. }, tally)) in modules.iter().enumerate() {
        let id = u16::try_from(id).map_err(|_| too_large("drcov holds 65,536 files".into()))?;
        let (base, mut end) = layout.extent;
        for (block, _) in tally.blocks() {
            let start = layout.address(block.first).unwrap_or(block.first);
            let block_end = start.saturating_add(block.end - block.first);
            end = end.max(block_end);
            for start in (start..block_end).step_by(u16::MAX.into()) {
                let offset = u32::try_from(start.wrapping_sub(base)).map_err(|_| {
                    too_large(format!("drcov holds files of 4 GiB, and {name} is larger"))
                })?;
                records.push((id, offset, u16::try_from(block_end - start).unwrap_or(u16::MAX)));
            }
        }
        // Readers split the line at commas.
        let path = escape(name.as_bytes()).replace(',', r"\x2c");
        writeln!(
            out,
            "{id}, {base:#018x}, {end:#018x}, {0:#018x}, {0:#010x}, {0:#010x}, {path}",
            0
        )?;
    }
    writeln!(out, "BB Table: {} bbs", records.len())?;
    for (id, offset, size) in records {
        out.write_all(&offset.to_le_bytes())?;
        out.write_all(&size.to_le_bytes())?;
        out.write_all(&id.to_le_bytes())?;
    }
    Ok(())
}
