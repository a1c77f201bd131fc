//! The text that compilers' profile tools read in place of sampled branch records.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::Binary;
use super::edges::write_edges;
use super::outline::NOT_KEPT;
use super::tally::summed;
use crate::count::Count;
use crate::crew::Crew;

/// `llvm-profgen` rounds the code's start down to this, whatever the machine's page size.
const PROFGEN_PAGE: u64 = 0x1000;
/// The address by which `llvm-profgen` means any place outside the binary.
const PROFGEN_OUTSIDE: u64 = 1;
/// The same for `AutoFDO` and BOLT.
const OUTSIDE: u64 = 0;

type Pairs = Vec<((u64, u64), u64)>;

impl Binary<'_> {
    /// Writes what `llvm-profgen --unsymbolized-profile` reads.
    pub fn write_llvm_profgen(&self, mut out: impl Write) -> io::Result<()> {
        let base = self.outline.layout.code_start.unwrap_or(0) & !(PROFGEN_PAGE - 1);
        let runs = self.tally.sorted_runs().into_iter().filter_map(|(run, count)| {
            Some(((self.address(run.first)?, self.address(run.last)?), count))
        });
        let branches = self.inner_branches().chain(self.entries(PROFGEN_OUTSIDE)?);
        for (mut pairs, sign) in [(runs.collect(), "-"), (summed(branches), "->")] {
            for ((from, to), _) in &mut pairs {
                (*from, *to) = (from.wrapping_sub(base), to.wrapping_sub(base));
            }
            write_section(&pairs, sign, &mut out)?;
        }
        Ok(())
    }

    /// Writes what `create_llvm_prof` and `create_gcov` read with `--profiler=text`.
    pub fn write_autofdo(&self, mut out: impl Write) -> io::Result<()> {
        let blocks =
            self.tally.blocks().into_iter().map(|(it, count)| ((it.first, it.last), count));
        write_section(&blocks.collect(), "-", &mut out)?;
        // There are no samples of single addresses.
        writeln!(out, "0")?;
        let jumps = self.tally.jumps.iter();
        let jumps = jumps.map(|(jump, &count)| ((jump.from, jump.to.unwrap_or(OUTSIDE)), count));
        write_section(&summed(jumps), "->", &mut out)
    }

    /// Writes what `perf2bolt --pa` reads.
    pub fn write_bolt(&self, mut out: impl Write) -> io::Result<()> {
        let exits = self.tally.jumps.iter().filter(|(jump, _)| jump.to.is_none());
        let exits =
            exits.filter_map(|(it, &count)| Some(((self.address(it.from)?, OUTSIDE), count)));
        let branches = self.inner_branches().chain(exits).chain(self.entries(OUTSIDE)?);
        for ((from, to), count) in summed(branches) {
            // The trace does not say which were mispredicted.
            writeln!(out, "B {from:x} {to:x} {count} 0")?;
        }
        for ((first, last, kind), count) in summed(self.fall_throughs()) {
            if let Some((first, last)) = self.address(first).zip(self.address(last)) {
                writeln!(out, "{kind} {first:x} {last:x} {count}")?;
            }
        }
        Ok(())
    }

    /// Writes a `FROM TO COUNT` line for each branch within the file, by the file's own addresses.
    pub fn write_edges(&self, out: impl Write) -> io::Result<()> {
        write_edges(&summed(self.inner_branches()), &Crew::new(1), out)
    }

    fn inner_branches(&self) -> impl Iterator<Item = ((u64, u64), u64)> {
        self.tally.jumps.iter().filter_map(|(jump, &count)| {
            Some(((self.address(jump.from)?, self.address(jump.to?)?), count))
        })
    }

    /// How often each function was entered from another file, or from code that was not traced.
    fn entries(&self, outside: u64) -> io::Result<Pairs> {
        let is_entry = self.outline.entry_test().ok_or_else(|| io::Error::other(NOT_KEPT))?;
        let entries = self.tally.arrivals(|_| true).into_iter().filter(|&(at, _)| is_entry(at));
        Ok(entries.filter_map(|(at, count)| Some(((outside, self.address(at)?), count))).collect())
    }

    /// BOLT's records of runs. It counts the edges between the blocks inside an `F`, and for an
    /// `f` also that from the call before it.
    fn fall_throughs(&self) -> Vec<((u64, u64, char), u64)> {
        let mut returns = self.tally.arrivals(|jump| !jump.is_return);
        returns.retain(|offset, _| self.tally.return_sites.contains(offset));
        // Flow that is cut just after a branch that was not taken has still gone that way.
        let mut cut_forks = FxHashMap::<u64, u64>::default();
        let mut records = Vec::new();
        for (run, count) in self.tally.sorted_runs() {
            let returned = returns.get_mut(&run.first).map_or(0, |left| {
                let returned = count.min(*left);
                *left -= returned;
                returned
            });
            records.push(((run.first, run.last, 'f'), returned));
            records.push(((run.first, run.last, 'F'), count - returned));
            if self.tally.forks.contains_key(&run.last) {
                cut_forks.entry(run.last).or_default().grow(count);
            }
        }
        for (jump, &count) in &self.tally.jumps {
            cut_forks.entry(jump.from).and_modify(|left| *left = left.saturating_sub(count));
        }
        records.extend(cut_forks.iter().map(|(at, &n)| ((*at, self.tally.forks[at], 'F'), n)));
        records.retain(|(_, count)| *count > 0);
        records
    }
}

fn write_section(pairs: &Pairs, sign: &str, mut out: impl Write) -> io::Result<()> {
    writeln!(out, "{}", pairs.len())?;
    pairs.iter().try_for_each(|((from, to), count)| writeln!(out, "{from:x}{sign}{to:x}:{count}"))
}
