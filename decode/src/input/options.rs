//! What a user can add to a trace: its code, and what a raw trace does not say.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use auxtrace_text::{address, address_range, number};

use crate::pt::config::{Config, CpuModel, Filter};

const MAX_MTC_PERIOD: u8 = 15;

/// How to open a trace. What is set here overrides what the input says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenOptions {
    /// The folder that stands for the traced machine's root.
    pub symfs: Option<PathBuf>,
    /// The kernel, as it was linked. A `kcore` goes before it.
    pub vmlinux: Option<PathBuf>,
    /// A copy of `/proc/kallsyms`. Under that name, `kcore` and `modules` beside it count too.
    pub kallsyms: Option<PathBuf>,
    /// Where files are kept by build ID. Those beside the input and under `symfs` are added.
    pub stores: auxtrace_images::Stores,
    /// ELF files to load into every process.
    pub elf_files: Vec<ElfFile>,
    /// Raw code to load into every process.
    pub raw_files: Vec<RawFile>,
    /// The processor that made the trace.
    pub cpu_model: Option<CpuModel>,
    /// An MTC packet comes every 2^N crystal ticks. Ignored above 15.
    pub mtc_period: Option<u8>,
    /// TSC ticks per bus cycle. Ignored if 0.
    pub nominal_ratio: Option<u8>,
    /// TSC ticks per crystal tick: EBX and EAX of CPUID leaf 0x15. Ignored if either is 0.
    pub tsc_per_crystal: Option<(u32, u32)>,
    /// The address filters, outside which nothing was traced.
    pub filters: Vec<AddressRange>,
    /// Guests' TSC offsets, in place of those that would be learnt.
    pub tsc_offsets: Vec<crate::vm::TscOffset>,
    /// Where guests' code is.
    pub guests: super::GuestOptions,
    /// Do not order snapshots by their TSC values. A trace with guests needs no telling.
    pub unordered_tsc: bool,
    /// Read only this buffer of an Arm snapshot.
    pub buffer: Option<String>,
    /// Read only the CoreSight trace with this ID.
    pub trace_id: Option<u8>,
    /// How many threads may split CoreSight frames, if not one for each core.
    pub threads: Option<std::num::NonZeroUsize>,
}

impl OpenOptions {
    /// The input's configuration with ours laid over it, and impossible values dropped.
    pub(super) fn configure(&self, input: Config) -> Config {
        let filter = |range: &AddressRange| Filter { file: None, range: range.0.clone() };
        let filters: Vec<_> = self.filters.iter().map(filter).collect();
        Config {
            cpu: self.cpu_model.or(input.cpu),
            tsc_per_crystal: (self.tsc_per_crystal.into_iter().chain(input.tsc_per_crystal))
                .find(|&(numerator, denominator)| numerator != 0 && denominator != 0),
            mtc_period: (self.mtc_period.into_iter().chain(input.mtc_period))
                .find(|&period| period <= MAX_MTC_PERIOD),
            nominal_ratio: (self.nominal_ratio.into_iter().chain(input.nominal_ratio))
                .find(|&ratio| ratio != 0),
            filters: if filters.is_empty() { input.filters } else { filters },
            ..input
        }
    }
}

/// An ELF file to load, written `FILE[:BASE]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ElfFile {
    /// The file.
    pub path: PathBuf,
    /// Where its lowest segment goes; `None` for the address at which it was linked.
    pub base: Option<u64>,
}

impl ElfFile {
    /// The file at `path`, loaded at `base`.
    pub fn new(path: impl Into<PathBuf>, base: Option<u64>) -> Self {
        Self { path: path.into(), base }
    }
}

/// Bytes of a file to load as code, written `FILE[:FROM[-TO]]:BASE`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawFile {
    /// The file.
    pub path: PathBuf,
    /// The offset of the first byte.
    pub from: u64,
    /// The offset after the last; `None` for the file's end.
    pub to: Option<u64>,
    /// The address of the first byte.
    pub base: u64,
}

impl RawFile {
    /// The whole file at `path`, loaded at `base`.
    pub fn new(path: impl Into<PathBuf>, base: u64) -> Self {
        Self { path: path.into(), from: 0, to: None, base }
    }
}

/// The addresses from a first to a last, written `FIRST-LAST`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddressRange(pub RangeInclusive<u64>);

/// Text that is no [`ElfFile`], [`RawFile`] or [`AddressRange`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}, with numbers in decimal or 0x hex; an address such as 401000 needs its 0x")]
pub struct ParseOptionError(pub(crate) &'static str);

impl FromStr for ElfFile {
    type Err = ParseOptionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (path, base) = match split_suffix(text, address) {
            Some((path, base)) => (path, Some(base)),
            None => (text, None),
        };
        let is_ambiguous = base.is_none() && split_suffix(text, number).is_some();
        if path.is_empty() || is_ambiguous {
            Err(ParseOptionError("FILE[:BASE]"))
        } else {
            Ok(Self::new(path, base))
        }
    }
}

impl FromStr for RawFile {
    type Err = ParseOptionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let error = ParseOptionError("FILE[:FROM[-TO]]:BASE, FROM below TO");
        let (rest, base) = split_suffix(text, address).ok_or(error.clone())?;
        let offsets = |text: &str| match text.split_once('-') {
            Some((from, to)) => Some((number(from)?, Some(number(to)?))),
            None => Some((number(text)?, None)),
        };
        let (path, (from, to)) = split_suffix(rest, offsets).unwrap_or((rest, (0, None)));
        if path.is_empty() || to.is_some_and(|to| to <= from) {
            return Err(error);
        }
        Ok(Self { path: path.into(), from, to, base })
    }
}

impl FromStr for AddressRange {
    type Err = ParseOptionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        address_range(text).map(Self).ok_or(ParseOptionError("FIRST-LAST"))
    }
}

/// Splits off what follows the last colon, unless that is part of the file's name.
fn split_suffix<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<(&str, T)> {
    let (rest, suffix) = text.rsplit_once(':')?;
    Some((rest, parse(suffix)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colon_in_a_name_is_no_base() {
        assert_eq!("a:b".parse(), Ok(ElfFile::new("a:b", None)));
        assert_eq!("a:b:0x10".parse(), Ok(ElfFile::new("a:b", Some(16))));
        assert_eq!("a:b:10".parse(), Ok(RawFile::new("a:b", 10)));
    }

    #[test]
    fn raw_files_take_offsets() {
        let whole = RawFile::new("lib-2.so", 0x7000);
        assert_eq!("lib-2.so:16:0x7000".parse(), Ok(RawFile { from: 16, ..whole.clone() }));
        assert_eq!(
            "lib-2.so:1-0x20:0x7000".parse(),
            Ok(RawFile { from: 1, to: Some(32), ..whole })
        );
        for text in ["code", ":1", "code:ff", "code:2-2:0", "code:1-2"] {
            assert!(text.parse::<RawFile>().is_err(), "{text}");
        }
    }
}
