//! What could not be decoded, and what to do about it.

use std::collections::{BTreeMap, btree_map};
use std::fmt::Write;

use auxtrace_decode::flow::{DecodeError, ErrorCause, Event, GapCause};
use auxtrace_decode::packets::{Entry, Item};
use auxtrace_decode::vm::Guests;
use auxtrace_decode::{TimeBase, Trace};
use serde::{Deserialize, Serialize};

use crate::count::Count;
use crate::stacks::DEPTH;
use crate::text::{counted, elapsed, escape};
use crate::vm_time::vcpu_name;

/// How often something happened, and where first.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Tally {
    count: u64,
    stream: usize,
    offset: u64,
    ip: Option<u64>,
    /// How long they are known to last.
    time: u64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        let (count, time) =
            (self.count.saturating_add(other.count), self.time.saturating_add(other.time));
        let place = |tally: &Self| (tally.stream, tally.offset, tally.ip);
        if place(&other) < place(self) {
            *self = other;
        }
        (self.count, self.time) = (count, time);
    }

    fn describe(&self, noun: &str, base: Option<TimeBase>, names_stream: bool) -> String {
        let which = if self.count == 1 { "" } else { ", the first" };
        let mut text = counted(self.count, noun).to_string();
        if let Some(base) = base.filter(|_| self.time > 0) {
            let _ = write!(text, " lasting {}", elapsed(self.time, base));
        }
        let _ = write!(text, "{which} at offset {:#x}", self.offset);
        if names_stream {
            let _ = write!(text, " of stream {}", self.stream);
        }
        if let Some(ip) = self.ip {
            let _ = write!(text, " (address {ip:#x})");
        }
        text
    }
}

/// [`Problems`] in words, which need no trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Explained {
    /// By the cause's name and the image's.
    errors: BTreeMap<(String, String), (String, Tally)>,
    /// By the cause's place in its list.
    gaps: BTreeMap<u8, (String, Tally)>,
    /// Of mistimed guests, and of stacks that were cut.
    notes: Vec<String>,
    may_be_errata: bool,
    has_several_streams: bool,
    #[serde(with = "crate::parts::time_base")]
    time_base: Option<TimeBase>,
}

impl Explained {
    /// Adds those of another shard of the same trace.
    pub fn merge(&mut self, other: Self) {
        other.errors.into_iter().for_each(|(key, found)| add(&mut self.errors, key, found));
        other.gaps.into_iter().for_each(|(key, found)| add(&mut self.gaps, key, found));
        // A shard that meets no guest does not look for any.
        if self.notes.is_empty() {
            self.notes = other.notes;
        }
        self.may_be_errata |= other.may_be_errata;
    }

    pub fn is_empty(&self) -> bool {
        self.errors.is_empty() && self.gaps.is_empty()
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |noun, (remedy, tally): &(String, Tally)| {
            format!("{}: {remedy}", tally.describe(noun, self.time_base, self.has_several_streams))
        };
        let hint = "the processor is unknown, so its errata were not worked around; \
                    name it with --cpu-model FAMILY/MODEL/STEPPING";
        (self.errors.values().map(|found| line("decode error", found)))
            .chain(self.gaps.values().map(|found| line("gap", found)))
            .chain(self.notes.iter().cloned())
            .chain(self.may_be_errata.then(|| hint.to_owned()))
            .collect()
    }
}

/// Keeps the cause of the first: two builds of a file share a name, and which one is described
/// must not be chance.
fn add<K: Ord, C>(all: &mut BTreeMap<K, (C, Tally)>, key: K, (cause, tally): (C, Tally)) {
    match all.entry(key) {
        btree_map::Entry::Vacant(place) => drop(place.insert((cause, tally))),
        btree_map::Entry::Occupied(place) => {
            let (kept, known) = place.into_mut();
            if (tally.stream, tally.offset) < (known.stream, known.offset) {
                *kept = cause;
            }
            known.add(tally);
        }
    }
}

/// A tally of decode errors and gaps by cause. The order of recording and merging does not matter.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    /// By the cause's name and, for missing code, the image's.
    errors: BTreeMap<(&'static str, String), (ErrorCause, Tally)>,
    gaps: BTreeMap<GapCause, Tally>,
    has_cut_stack: bool,
}

impl Problems {
    /// Counts `event` if it is an error or a gap. `stream` is that of the chunk that holds it.
    #[inline]
    pub fn record(&mut self, event: &Event, stream: usize) {
        match *event {
            Event::Error(DecodeError { ref cause, stream, offset, ip, .. }) => {
                self.add_error(cause, Tally { count: 1, stream, offset, ip, time: 0 });
            }
            Event::Gap { cause, offset, ip, length, .. } => {
                self.add_gap(
                    cause,
                    Tally { count: 1, stream, offset, ip, time: length.unwrap_or(0) },
                );
            }
            _ => {}
        }
    }

    /// Adds another tally to this one.
    pub fn merge(&mut self, other: &Self) {
        other.errors.values().for_each(|(cause, tally)| self.add_error(cause, *tally));
        other.gaps.iter().for_each(|(cause, tally)| self.add_gap(*cause, *tally));
        self.has_cut_stack |= other.has_cut_stack;
    }

    pub(crate) fn note_cut_stack(&mut self) {
        self.has_cut_stack = true;
    }

    /// Gives each stream the number that it has in a later instalment.
    pub(crate) fn renumber_streams(&mut self, place: impl Fn(usize) -> usize) {
        for (_, tally) in self.errors.values_mut() {
            tally.stream = place(tally.stream);
        }
        for tally in self.gaps.values_mut() {
            tally.stream = place(tally.stream);
        }
    }

    /// Whether there was neither an error nor a gap, other than time that was switched off.
    pub fn is_empty(&self) -> bool {
        self.errors.is_empty() && self.unwanted_gaps().next().is_none()
    }

    /// One printable line for each cause and each missing file, with its count and its remedy.
    pub fn summary(&self, trace: &Trace) -> Vec<String> {
        self.explained(trace).lines()
    }

    pub(crate) fn explained(&self, trace: &Trace) -> Explained {
        let errors = self.errors.iter().map(|((name, image), (cause, tally))| {
            (((*name).to_owned(), image.clone()), (explain_error(cause, trace), *tally))
        });
        let gaps = (self.unwanted_gaps())
            .map(|(&cause, &tally)| (cause as u8, (gap_remedy(cause, trace).to_owned(), tally)));
        let lacks_code = |cause: &ErrorCause| match cause {
            ErrorCause::Unmapped => !trace.sideband().has_mappings(),
            _ => matches!(cause, ErrorCause::MissingCode(_) | ErrorCause::NoGuestCode),
        };
        let may_be_errata = trace.cpu_model().is_none()
            && !trace.is_coresight()
            && self.errors.values().any(|(cause, _)| !lacks_code(cause));
        let cut = self.has_cut_stack.then(|| {
            format!("a call stack grew past {DEPTH}, so its calls were cut short and it began anew")
        });
        Explained {
            errors: errors.collect(),
            gaps: gaps.collect(),
            notes: mistimed_guests(trace).chain(cut).collect(),
            may_be_errata,
            has_several_streams: trace.streams().len() > 1,
            time_base: Some(trace.time_base()),
        }
    }

    /// Counts `entry` if it is a bad packet or a gap.
    pub(crate) fn record_entry(&mut self, entry: &Entry<'_>, stream: usize) {
        let tally = Tally { count: 1, stream, offset: entry.offset, ip: None, time: 0 };
        match entry.item {
            Item::Bad => self.add_error(&ErrorCause::BadPacket, tally),
            Item::Gap(cause) => self.add_gap(cause, tally),
            _ => {}
        }
    }

    pub(crate) fn errors_by_cause(&self) -> BTreeMap<&'static str, u64> {
        let mut counts = BTreeMap::<_, u64>::new();
        for ((name, _), (_, tally)) in &self.errors {
            counts.entry(*name).or_default().grow(tally.count);
        }
        counts
    }

    pub(crate) fn gaps_by_cause(&self) -> BTreeMap<&'static str, u64> {
        self.gaps.iter().map(|(cause, tally)| (explain_gap(*cause).0, tally.count)).collect()
    }

    fn unwanted_gaps(&self) -> impl Iterator<Item = (&GapCause, &Tally)> {
        self.gaps.iter().filter(|(cause, _)| **cause != GapCause::SwitchedOff)
    }

    fn add_error(&mut self, cause: &ErrorCause, tally: Tally) {
        let image = match cause {
            ErrorCause::MissingCode(image) => image.name().to_owned(),
            _ => String::new(),
        };
        add(&mut self.errors, (cause.name(), image), (cause.clone(), tally));
    }

    fn add_gap(&mut self, cause: GapCause, tally: Tally) {
        self.gaps.entry(cause).and_modify(|known| known.add(tally)).or_insert(tally);
    }
}

fn mistimed_guests(trace: &Trace) -> impl Iterator<Item = String> {
    let vcpus = trace.guests_seen().into_iter().flat_map(Guests::vcpus);
    vcpus.filter(|vcpu| vcpu.is_uncorrected() || vcpu.has_wrong_offset()).map(|vcpu| {
        let fault = if vcpu.is_uncorrected() {
            "cannot be learnt, so its times are uncorrected; give it with --tsc-offset, or trace \
             the host too"
        } else {
            "is not what --tsc-offset says, going by the host's clock, so its times are wrong; \
             leave that option out to have it learnt"
        };
        format!("the TSC offset of {} {fault}", vcpu_name(vcpu))
    })
}

fn explain_error(cause: &ErrorCause, trace: &Trace) -> String {
    let remedy = match cause {
        ErrorCause::MissingCode(image) => {
            let text = match image.bytes() {
                Err(missing) => missing.to_string(),
                Ok(_) => format!(
                    "{} ends before the code that ran; supply the whole file with --symfs DIR",
                    image.name()
                ),
            };
            return escape(text.as_bytes()).into_owned();
        }
        ErrorCause::NoGuestCode => {
            "give its kernel with --guestvmlinux, --guestkallsyms and --guestmodules or with \
             --guestmount, its processes with --guest-data, or --guest-code if the hypervisor \
             process has it mapped"
        }
        ErrorCause::Unmapped if trace.is_raw() => {
            "a raw trace names no code, so give it with --elf FILE[:BASE] or --raw FILE:BASE"
        }
        ErrorCause::Unmapped if trace.is_coresight() && trace.recordings().is_empty() => {
            "the snapshot's memory dumps lack it, so give it with --elf FILE[:BASE] or --raw FILE:BASE"
        }
        ErrorCause::Unmapped => {
            "the recording lacks its mapping; give the code with --elf FILE:BASE or --raw FILE:BASE"
        }
        ErrorCause::BadPacket | ErrorCause::UnexpectedPacket => {
            "the trace is damaged there, and `auxtrace dump` shows how"
        }
        _ if trace.is_raw() => {
            "check that --elf and --raw give the files that ran, and their bases"
        }
        _ if trace.is_coresight() && trace.recordings().is_empty() => {
            "check that the snapshot's memory dumps hold the code that ran, at its addresses"
        }
        _ => "if a file has changed since it ran, supply the old one with --symfs DIR",
    };
    format!("{cause}; {remedy}")
}

fn gap_remedy(cause: GapCause, trace: &Trace) -> &'static str {
    match cause {
        GapCause::Overflow if trace.is_coresight() => {
            "the trace unit made trace faster than its sink took it; \
             record without cycacc, or trace less code with an address filter"
        }
        GapCause::UnknownReturn if trace.is_coresight() => {
            "a return's call was not decoded; mend the errors before it, or record without retstack"
        }
        GapCause::ConflictingSnapshots if trace.is_coresight() => {
            "two snapshots contradict each other, so execution may be repeated; \
             `auxtrace stitch` lists them"
        }
        _ => explain_gap(cause).1,
    }
}

/// The cause's fixed name, and what it means with its remedy.
pub(crate) fn explain_gap(cause: GapCause) -> (&'static str, &'static str) {
    match cause {
        GapCause::Overflow => (
            "overflow",
            "the processor made trace faster than it could write it; \
             record without cyc, or trace less code with an address filter",
        ),
        GapCause::LostData => (
            "lost_data",
            "a buffer was full; after truncations record with a larger -m,SIZE, and otherwise with \
             a larger --user-buffer-size or --history",
        ),
        GapCause::SwitchedOff => ("switched_off", "tracing was switched off, as was asked"),
        GapCause::BetweenSnapshots => (
            "between_snapshots",
            "execution fell between two snapshots; take larger ones, or take them more often",
        ),
        GapCause::ConflictingSnapshots => (
            "conflicting_snapshots",
            "two snapshots have an equal TSC but different bytes, so one is damaged and execution \
             may be repeated; `auxtrace stitch` lists them",
        ),
        GapCause::WithoutPath => (
            "without_path",
            "the trace unit counted instructions without tracing their path; record with Q elements off",
        ),
        GapCause::UnknownReturn => (
            "unknown_return",
            "a return's call was not decoded; mend the errors before it, or record with noretcomp",
        ),
        GapCause::AfterError => {
            ("after_error", "flow was lost again after a decode error; mend that first")
        }
        _ => ("other", "execution is missing"),
    }
}
