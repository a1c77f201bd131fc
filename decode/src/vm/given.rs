//! Offsets that need no learning: the user's, and those of a copy that is already corrected.

use std::str::FromStr;

use auxtrace_perf_data::FeatureId;
use auxtrace_text::{address, number};

use super::{ClockSource, Guests};
use crate::input::ParseOptionError;
use crate::trace::Trace;

/// The feature that marks a corrected copy: 64-bit words, the version and then the VMCS of each
/// vCPU that could not be corrected, with all ones for one that has none.
pub(crate) const CORRECTED: FeatureId = FeatureId(242);
const VERSION: u64 = 1;

/// A guest's TSC minus the host's, written `OFFSET[:VMCS,...]` as for perf.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TscOffset {
    /// Modulo 2^64.
    pub offset: u64,
    /// The vCPUs that it is for, by the page number or address of their VMCS. If there are none, it
    /// is for all that have no other.
    pub vmcs: Vec<u64>,
}

impl FromStr for TscOffset {
    type Err = ParseOptionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (offset, list) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
            let offset = signed_number(offset)?;
            let list = list.into_iter().flat_map(|list| list.split(','));
            Some(Self { offset, vmcs: list.map(address).collect::<Option<_>>()? })
        };
        parse().ok_or(ParseOptionError("OFFSET[:VMCS,...]"))
    }
}

/// A number that may be negative, modulo 2^64.
pub(crate) fn signed_number(text: &str) -> Option<u64> {
    match text.trim().strip_prefix('-') {
        Some(magnitude) => number(magnitude).map(u64::wrapping_neg),
        None => number(text),
    }
}

pub(super) fn offset(trace: &Trace, vmcs: Option<u64>) -> Option<(u64, ClockSource)> {
    if is_corrected(trace, vmcs) {
        return Some((0, ClockSource::AlreadyCorrected));
    }
    let is_own = |given: &&TscOffset| given.vmcs.iter().any(|&it| names(it, vmcs));
    let mut given = trace.tsc_offsets.iter().rev();
    let chosen = given.clone().find(is_own).or_else(|| given.find(|it| it.vmcs.is_empty()));
    chosen.map(|given| (given.offset, ClockSource::Given))
}

/// Whether `name` is the VMCS's page number, which is `vmcs`, or its address.
pub(super) fn names(name: u64, vmcs: Option<u64>) -> bool {
    vmcs.is_some_and(|page| name == page || name == page << 12)
}

fn is_corrected(trace: &Trace, vmcs: Option<u64>) -> bool {
    all_marks(trace, |left| left != vmcs.unwrap_or(u64::MAX))
}

/// Whether the files are copies in which every guest is corrected.
pub(crate) fn is_corrected_copy(trace: &Trace) -> bool {
    all_marks(trace, |_| false)
}

/// Whether every file is marked, and each VMCS that it left uncorrected passes `test`. Where only
/// some files of a series are corrected, learning finds a clock for each kind.
fn all_marks(trace: &Trace, test: impl Fn(u64) -> bool) -> bool {
    let passes = |mark: &[u8]| {
        let mut words = mark.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        words.next() == Some(VERSION) && words.all(&test)
    };
    let files = trace.recordings();
    !files.is_empty()
        && files.iter().all(|it| it.data.features().get(CORRECTED).is_some_and(passes))
}

/// The body of [`CORRECTED`] for a copy with these guests' times corrected.
pub(crate) fn corrected_mark(guests: &Guests) -> Vec<u8> {
    let left = guests.vcpus().iter().filter(|vcpu| vcpu.is_uncorrected());
    let words = std::iter::once(VERSION).chain(left.map(|vcpu| vcpu.vmcs.unwrap_or(u64::MAX)));
    words.flat_map(u64::to_le_bytes).collect()
}
