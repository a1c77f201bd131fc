//! Holds elements back until the trace unit says that they really ran.
//!
//! Atoms, exceptions and a few others are **P0 elements**: commits and cancels count those. The rest
//! share the fate of the P0 element that follows or precedes them.

use std::collections::VecDeque;

use auxtrace_cs_packets::Atoms;

use super::element::{Address, Element, Sink};

/// Far more than any core has in flight, so that damage cannot grow the queue.
const MAX_HELD: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Held {
    position: usize,
    /// `None` for a P0 element that says nothing about flow, or that precedes the Trace Info.
    element: Option<Element>,
    is_p0: bool,
}

pub(super) struct Speculation {
    max_depth: u32,
    /// Only then does it matter what an atom said before it was corrected.
    has_return_stack: bool,
    depth: u32,
    /// Oldest first. Each atom is an entry of its own.
    held: VecDeque<Held>,
}

impl Speculation {
    pub fn new(max_depth: u32, has_return_stack: bool) -> Self {
        let max_depth = max_depth.min(MAX_HELD as u32 / 8);
        Self { max_depth, has_return_stack, depth: 0, held: VecDeque::new() }
    }

    /// Whether the unit traces only what is sure to run.
    #[inline]
    pub fn is_off(&self) -> bool {
        self.max_depth == 0
    }

    pub fn clear(&mut self) {
        self.held.clear();
        self.depth = 0;
    }

    /// Whether `count` P0 elements are waiting, as far as the unit can have that many.
    pub fn has_depth(&self, count: u32) -> bool {
        self.depth == count.min(self.max_depth)
    }

    /// Starts with `count` P0 elements that were traced before the decoder was listening.
    pub fn assume(&mut self, position: usize, count: u32, sink: &mut impl Sink) {
        for _ in 0..count.min(self.max_depth) {
            self.push_p0(position, None, sink);
        }
    }

    #[inline(never)]
    pub fn push(&mut self, position: usize, element: Element, sink: &mut impl Sink) {
        if self.is_off() {
            return sink.take(position, element);
        }
        self.held.push_back(Held { position, element: Some(element), is_p0: false });
        if self.held.len() > MAX_HELD {
            self.release_oldest(sink);
        }
    }

    #[inline]
    pub fn push_address(&mut self, position: usize, to: Address, sink: &mut impl Sink) {
        if self.is_off() {
            return sink.take(position, Element::Address(to));
        }
        self.drop_corrected_address();
        self.push(position, Element::Address(to), sink);
    }

    /// An address corrects one that no P0 element or Trace On has followed.
    fn drop_corrected_address(&mut self) {
        let is_state = |held: &Held| matches!(held.element, Some(Element::State(_)));
        let last = self.held.iter().rposition(|held| !is_state(held) && !held.is_time());
        if let Some(at) = last
            && matches!(self.held[at].element, Some(Element::Address(_)))
        {
            self.held.remove(at);
        }
    }

    #[inline]
    pub fn push_atoms(&mut self, position: usize, atoms: Atoms, sink: &mut impl Sink) {
        if self.is_off() {
            return sink.take(position, Element::Atoms(atoms));
        }
        self.hold_atoms(position, atoms);
        self.commit_excess(sink);
    }

    pub fn push_p0(&mut self, position: usize, element: Option<Element>, sink: &mut impl Sink) {
        self.held.push_back(Held { position, element, is_p0: true });
        self.depth += 1;
        self.commit_excess(sink);
    }

    /// Adds atoms that a cancel or a misprediction is about to act on.
    pub fn hold_atoms(&mut self, position: usize, atoms: Atoms) {
        for nth in (0..atoms.count).rev() {
            let atom = Element::Atoms(Atoms { bits: atoms.bits >> nth & 1, count: 1 });
            self.held.push_back(Held { position, element: Some(atom), is_p0: true });
        }
        self.depth += u32::from(atoms.count);
    }

    /// A unit says nothing of commits that its greatest depth implies.
    pub fn commit_excess(&mut self, sink: &mut impl Sink) {
        self.commit(self.depth.saturating_sub(self.max_depth), sink);
    }

    /// Returns whether that many were waiting.
    pub fn commit(&mut self, count: u32, sink: &mut impl Sink) -> bool {
        let Some(left) = self.depth.checked_sub(count) else { return false };
        while self.depth > left {
            self.release_oldest(sink);
        }
        true
    }

    /// Returns whether that many were waiting.
    pub fn cancel(&mut self, count: u32) -> bool {
        let Some(left) = self.depth.checked_sub(count) else { return false };
        let mut kept = Vec::new();
        while self.depth > left
            && let Some(held) = self.held.pop_back()
        {
            self.depth -= u32::from(held.is_p0);
            kept.extend(held.outlives_cancel().then_some(held));
        }
        self.held.extend(kept.into_iter().rev());
        true
    }

    /// Inverts the newest atom, whose target then no longer holds. Returns whether there was one.
    pub fn mispredict(&mut self) -> bool {
        for at in (0..self.held.len()).rev() {
            let held = &mut self.held[at];
            match &mut held.element {
                Some(Element::Atoms(atom)) if self.has_return_stack => {
                    held.element = Some(Element::Mispredicted { is_executed: atom.bits == 0 });
                }
                Some(Element::Atoms(atom)) => atom.bits ^= 1,
                Some(Element::Mispredicted { is_executed }) => {
                    let bits = u32::from(!*is_executed);
                    held.element = Some(Element::Atoms(Atoms { bits, count: 1 }));
                }
                Some(Element::Address(_)) => {
                    self.held.remove(at);
                    continue;
                }
                Some(_) => continue,
                None => {}
            }
            return true;
        }
        false
    }

    /// Passes on what follows the last commit for sure, and drops what may never have run.
    pub fn abandon(&mut self, sink: &mut impl Sink) {
        while self.held.front().is_some_and(|held| !held.is_p0) {
            self.release_oldest(sink);
        }
        for held in self.held.drain(..) {
            if let Some(element @ (Element::Timestamp(_) | Element::Cycles(_))) = held.element {
                sink.take(held.position, element);
            }
        }
        self.depth = 0;
    }

    fn release_oldest(&mut self, sink: &mut impl Sink) {
        let Some(held) = self.held.pop_front() else { return };
        self.depth -= u32::from(held.is_p0);
        if let Some(element) = held.element {
            sink.take(held.position, element);
        }
    }
}

impl Held {
    fn outlives_cancel(&self) -> bool {
        self.is_time() || matches!(self.element, Some(Element::Sync { .. }))
    }

    fn is_time(&self) -> bool {
        matches!(self.element, Some(Element::Timestamp(_) | Element::Cycles(_)))
    }
}
