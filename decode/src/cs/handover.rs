//! Where one chunk hands over to the next.
//!
//! An A-Sync is not enough to decode from: atoms may follow it before any address does. A chunk takes
//! over at the first address whose context is known after the trace has restated itself. Both it and
//! its predecessor find that place with a [`Handover`], from the same elements.

use super::element::{Element, Sink};
use super::{Unit, read};
use crate::stream::Run;

/// How far past its end a chunk reads. An A-Sync whose handover is further away is no border.
pub(super) const REACH: usize = 2048;

#[derive(Default)]
pub(super) struct Handover {
    /// The position of the last `Sync`, until its handover.
    sync: Option<usize>,
    has_state: bool,
    has_address: bool,
}

impl Handover {
    /// Whether a `Sync` waits for its handover.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.sync.is_some()
    }

    /// If flow can be taken up after `element`, the position of the `Sync` that allows it.
    #[inline]
    pub fn after(&mut self, position: usize, element: &Element) -> Option<usize> {
        match element {
            Element::Sync { .. } => *self = Self { sync: Some(position), ..Self::default() },
            _ if self.sync.is_none() => return None,
            Element::State(_) => self.has_state = true,
            Element::Address(_) => self.has_address = true,
            Element::Timestamp(_) | Element::Cycles(_) => {}
            Element::Bad | Element::Overflow | Element::Discard => self.sync = None,
            _ => self.has_address = false,
        }
        self.sync.take_if(|_| self.has_state && self.has_address)
    }
}

/// Looks for a handover, and for the first time.
#[derive(Default)]
struct Probe {
    handover: Handover,
    hands_over: bool,
    time: Option<u64>,
    wants_time: bool,
}

impl Sink for Probe {
    fn take(&mut self, position: usize, element: Element) {
        self.hands_over |= self.handover.after(position, &element).is_some();
        if let Element::Timestamp(time) = element {
            self.time.get_or_insert(time);
        }
    }

    fn is_done(&self) -> bool {
        self.hands_over && (self.time.is_some() || !self.wants_time)
    }
}

fn probe(unit: &Unit, run: &Run, position: usize, reach: usize) -> Probe {
    let mut probe = Probe { wants_time: unit.has_timestamps(), ..Probe::default() };
    read::elements(unit, &run.read(position..position + reach), false, &mut probe);
    probe
}

/// The first A-Sync at or after `from` at which a chunk can start. The first of a run needs no
/// handover, since nothing precedes it.
pub(crate) fn find_sync(unit: &Unit, run: &Run, mut from: usize) -> Option<usize> {
    let is_first = from == 0;
    loop {
        let found = run.find(from, |bytes| unit.find_async(bytes))?;
        if is_first || probe(unit, run, found, REACH).is_done() {
            return Some(found);
        }
        from = found + 1;
    }
}

/// The first timestamp of the chunk at `position`.
pub(crate) fn time_at_sync(unit: &Unit, run: &Run, position: usize) -> Option<u64> {
    unit.has_timestamps().then(|| probe(unit, run, position, 32 * REACH).time).flatten()
}

struct LastTime(Option<u64>);

impl Sink for LastTime {
    fn take(&mut self, _: usize, element: Element) {
        if let Element::Timestamp(time) = element {
            self.0 = Some(time);
        }
    }

    fn is_done(&self) -> bool {
        false
    }
}

/// The last timestamp of `run`.
pub(crate) fn time_at_end(unit: &Unit, run: &Run) -> Option<u64> {
    let start = find_sync(unit, run, 0).filter(|_| unit.has_timestamps())?;
    let mut last = LastTime(None);
    read::elements(unit, &run.read(start..run.len()), true, &mut last);
    last.0
}
