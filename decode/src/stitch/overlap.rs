//! Decides how two buffers fit.

use super::matching::{self, MIN_MATCH};
use super::{Buffer, Evidence, SeamKind};
use crate::pt::{self, config::Config};

/// A match this many times as long as the next best outweighs it.
const DECISIVE_RATIO: usize = 8;
/// Bytes alone prove an overlap only from this length: a PSB+ is much the same everywhere.
pub(super) const SURE_MATCH: usize = 64;
/// Counting MTCs takes a pass for each match, so it is not tried on more than this many.
const MAX_TIMED_MATCHES: usize = 64;

pub(super) struct Fit {
    pub kind: SeamKind,
    pub evidence: Evidence,
    /// Where in the later buffer the earlier one ends, without its padding. It may be past the end.
    pub end: usize,
    /// How many of the earlier buffer's last bytes are padding.
    pub padding: usize,
    /// The later buffer's bytes before the last PSB+ that both hold whole.
    pub erasable: usize,
    pub is_ambiguous: bool,
}

impl Fit {
    /// That of a buffer which follows none.
    pub const FIRST: Self = Self::apart(SeamKind::Gap, Evidence::None);
    pub const BLANK: Self = Self::apart(SeamKind::Empty, Evidence::None);

    pub const fn apart(kind: SeamKind, evidence: Evidence) -> Self {
        Self { kind, evidence, end: 0, padding: 0, erasable: 0, is_ambiguous: false }
    }

    /// Nothing is proved of such a fit, so nothing may be erased for it.
    fn in_doubt(self) -> Self {
        Self { is_ambiguous: true, erasable: 0, ..self }
    }
}

pub(super) struct Judge<'a> {
    config: &'a Config,
    /// Whether offsets count without wrapping. perf's are positions in a ring.
    has_stream_offsets: bool,
}

impl<'a> Judge<'a> {
    pub fn new(config: &'a Config, buffers: &[Buffer]) -> Self {
        let longest = buffers.iter().map(|it| it.segment.bytes.len() as u64).max().unwrap_or(0);
        let has_stream_offsets = buffers.iter().all(|buffer| buffer.has_offset)
            && buffers.is_sorted_by_key(|buffer| buffer.segment.offset)
            && buffers.first().zip(buffers.last()).is_some_and(|(first, last)| {
                last.segment.offset >= longest && last.segment.offset > first.segment.offset
            });
        Self { config, has_stream_offsets }
    }

    pub fn fit(&self, earlier: &Buffer, later: &Buffer) -> Fit {
        let mut has_twin_tsc = false;
        if let Some(stamp) = earlier.last_stamp {
            let tail = earlier.sure_bytes().len().saturating_sub(stamp.position);
            // A later value does not end the search: it may be a guest's.
            let twins = pt::landmarks(&later.segment.bytes, self.config);
            for twin in twins.filter(|twin| twin.tsc == stamp.tsc).take(MAX_TIMED_MATCHES) {
                if agree(earlier, later, twin.position + tail) {
                    return joined(earlier, later, twin.position + tail, Evidence::Tsc);
                }
                has_twin_tsc = true;
            }
        }
        if has_twin_tsc {
            return Fit::apart(SeamKind::Conflict, Evidence::Tsc);
        }
        self.fit_without_shared_tsc(earlier, later)
    }

    fn fit_without_shared_tsc(&self, earlier: &Buffer, later: &Buffer) -> Fit {
        let (old, new) = (earlier.sure_bytes(), &later.segment.bytes[..]);
        let has_offsets = later.has_offset && earlier.segment.offset != later.segment.offset;
        let mut ends = self.ends_by_offsets(earlier, later).filter(|_| has_offsets);
        let by_offsets = ends.find(|&end| agree(earlier, later, end));
        if let (true, Some(end @ MIN_MATCH..)) = (self.has_stream_offsets, by_offsets) {
            return joined(earlier, later, end, Evidence::Offsets);
        }
        // An overlap that reached back past the last TSC would have shown it.
        let reach = earlier.last_stamp.map_or(0, |stamp| stamp.position.min(old.len()));
        let matches = matching::matches(&old[reach..], new);
        let distinct = matches.first().copied().filter(|&longest| {
            matches.get(1).is_none_or(|rival| longest >= rival * DECISIVE_RATIO)
                && !matching::recurs(old, new, longest)
        });
        match (distinct, by_offsets) {
            (Some(end), _) if by_offsets == distinct => {
                joined(earlier, later, end, Evidence::Offsets)
            }
            (Some(end @ SURE_MATCH..), None | Some(..MIN_MATCH)) => {
                joined(earlier, later, end, Evidence::Bytes)
            }
            (_, Some(end)) if matches.is_empty() || self.has_stream_offsets => {
                joined(earlier, later, end, Evidence::Offsets)
            }
            (_, None) if matches.is_empty() => unmatched(earlier, later),
            (_, None) if self.has_stream_offsets => Fit::apart(SeamKind::Gap, Evidence::Offsets),
            _ => match (self.only_match_on_time(earlier, later, &matches), by_offsets) {
                (Some(end), _) => joined(earlier, later, end, Evidence::Mtc),
                (None, Some(end)) => joined(earlier, later, end, Evidence::Offsets).in_doubt(),
                // The ring's positions speak against every match, and time has moved on.
                (None, None) if has_offsets && earlier.last_stamp.is_some() => {
                    unmatched(earlier, later).in_doubt()
                }
                (None, None) => joined(earlier, later, matches[0], Evidence::Bytes).in_doubt(),
            },
        }
    }

    /// Where the records' offsets say that `earlier` ends in `later`, for each size of ring that
    /// they could count in.
    fn ends_by_offsets(&self, earlier: &Buffer, later: &Buffer) -> impl Iterator<Item = usize> {
        let (from, to, len) =
            (earlier.segment.offset, later.segment.offset, later.segment.bytes.len());
        let sure = earlier.sure_bytes().len() as u64;
        let padding = earlier.segment.bytes.len() as u64 - sure;
        let ring_sizes = [len.max(1) as u64, len.next_power_of_two() as u64];
        let rings = if self.has_stream_offsets { [u64::MAX; 2] } else { ring_sizes };
        rings.into_iter().filter_map(move |ring| {
            let distance = i128::from(from) + i128::from(sure + padding) - i128::from(to);
            let padded_end = distance.rem_euclid(ring.into()) as u64;
            // If the later buffer starts among the zeros, they were trace or padding alike.
            let end = padded_end.saturating_sub(padding) as usize;
            // Round a ring, a position can come again by chance, so bytes must bear it out.
            let is_telling = end >= MIN_MATCH || distance == padded_end.into();
            (is_telling && padded_end <= len as u64 + padding).then_some(end)
        })
    }

    fn only_match_on_time(
        &self,
        earlier: &Buffer,
        later: &Buffer,
        ends: &[usize],
    ) -> Option<usize> {
        let stamp = earlier.last_stamp.filter(|it| !it.may_be_guest)?;
        let new = &later.segment.bytes[..];
        let next = pt::landmarks(new, self.config).next().filter(|it| !it.may_be_guest)?;
        let old = earlier.sure_bytes().get(stamp.position..)?;
        let mut on_time = ends.iter().copied().filter(|&end| {
            ends.len() <= MAX_TIMED_MATCHES
                && new.get(end..next.end).is_some_and(|rest| {
                    pt::keeps_time_across(
                        &[old, rest].concat(),
                        old.len() - end..old.len(),
                        self.config,
                    )
                })
        });
        on_time.next().filter(|_| on_time.next().is_none())
    }
}

/// Whether the two have the same bytes where they overlap, if `earlier` ends at `end` in `later`.
pub(super) fn agree(earlier: &Buffer, later: &Buffer, end: usize) -> bool {
    let (old, new) = (earlier.sure_bytes(), later.sure_bytes());
    let start = later.blank_start().max((end + earlier.blank_start()).saturating_sub(old.len()));
    let stop = end.min(new.len());
    start >= stop || new[start..stop] == old[start + old.len() - end..stop + old.len() - end]
}

/// The fit of two buffers that agree up to `sure_end`.
pub(super) fn joined(earlier: &Buffer, later: &Buffer, sure_end: usize, evidence: Evidence) -> Fit {
    let (old, new) = (earlier.sure_bytes(), &later.segment.bytes[..]);
    let doubtful = earlier.segment.bytes.len() - old.len();
    // The zeros that the later buffer has too were trace.
    let after = new.get(sure_end..).unwrap_or_default();
    let zeros = after.iter().take(doubtful).take_while(|&&byte| byte == 0).count();
    let is_spent = sure_end >= later.sure_bytes().len();
    let shared_sync = earlier.last_sync.filter(|sync| sure_end + sync.end <= old.len() + new.len());
    let erasable =
        shared_sync.map_or(0, |sync| (sure_end + sync.position).saturating_sub(old.len()));
    let fit = |kind, end, padding| Fit { end, padding, erasable, ..Fit::apart(kind, evidence) };
    if is_spent {
        // Its last zeros add nothing that could be told from padding.
        let is_same = old == later.sure_bytes();
        fit(if is_same { SeamKind::Identical } else { SeamKind::Contained }, sure_end + doubtful, 0)
    } else if sure_end == 0 {
        // Here only the offsets tell trace from padding.
        let padded_end = earlier.segment.offset.wrapping_add(earlier.segment.bytes.len() as u64);
        let padding = (padded_end.wrapping_sub(later.segment.offset) % 8) as usize;
        fit(SeamKind::Consecutive, 0, padding.min(doubtful))
    } else {
        fit(SeamKind::Overlap, sure_end + zeros, doubtful - zeros)
    }
}

/// The fit of a buffer that does not start with the end of `earlier`.
fn unmatched(earlier: &Buffer, later: &Buffer) -> Fit {
    let (old, new) = (earlier.sure_bytes(), later.sure_bytes());
    if later.last_stamp.is_some()
        && let Some(start) = matching::find(old, new)
    {
        return joined(earlier, later, old.len() - start, Evidence::Bytes);
    }
    let have_tsc = earlier.last_stamp.is_some() && later.last_stamp.is_some();
    Fit::apart(SeamKind::Gap, if have_tsc { Evidence::Tsc } else { Evidence::Bytes })
}
