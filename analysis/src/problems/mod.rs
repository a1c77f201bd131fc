//! Counts what could not be decoded.

mod remedies;

use std::collections::{BTreeMap, btree_map};
use std::fmt::Write;

use auxtrace_decode::flow::{DecodeError, ErrorCause, Event, GapCause};
use auxtrace_decode::packets::{Entry, Item};
use auxtrace_decode::{Selection, TimeBase, Trace};
use serde::{Deserialize, Serialize};

pub(crate) use self::remedies::explain_gap;
use self::remedies::{explain_error, gap_remedy, mistimed_guests};
use crate::count::Count;
use crate::stacks::DEPTH;
use crate::text::{counted, elapsed};

/// What is said of a trace of which nothing is selected.
#[doc(hidden)]
pub const NOTHING_SELECTED: &str = "the selection holds none of the trace; `auxtrace stats` gives \
    its times and CPUs, and `auxtrace report --sort tgid,tid` its threads";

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
    has_met_trace: bool,
}

impl Problems {
    /// Counts `event` if it is an error or a gap. `stream` is that of the chunk that holds it.
    #[inline]
    pub fn record(&mut self, event: &Event, stream: usize) {
        self.has_met_trace |= !matches!(event, Event::Context(_) | Event::Deselected);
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
        self.has_met_trace |= other.has_met_trace;
    }

    /// Whether the pass that they are of met none of `trace`, because of `selection`.
    #[doc(hidden)]
    pub fn is_nothing_selected(&self, trace: &Trace, selection: &Selection) -> bool {
        !self.has_met_trace && !trace.streams().is_empty() && *selection != Selection::default()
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
        self.has_met_trace = true;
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
