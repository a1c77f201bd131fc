//! Fits a clock to one guest's TSC packets.
//!
//! Each packet was written between two host times, so for a given scale it confines the offset to
//! an interval. Packets in a row whose intervals meet share an offset, and make an **epoch**. A
//! scale other than 1 is believed only if it needs fewer epochs.

use super::host_time::Timed;
use super::{ClockSource, GuestClock};
use crate::pt::{TSC_MASK, distance, widen};

/// How far rounding, and the hardware's own alignment of TSC and crystal, can put a time out.
const NOISE: f64 = 8.0;
/// A guest runs at no less than this part of the host's rate, nor at more than its inverse.
const MIN_SCALE: f64 = 1.0 / 64.0;

/// A reading, counted from the first so that `f64` holds it exactly.
#[derive(Clone, Copy)]
struct Point {
    guest: f64,
    earliest: f64,
    latest: f64,
}

impl Point {
    fn middle(self) -> f64 {
        self.earliest.midpoint(self.latest)
    }

    fn slack(self) -> f64 {
        (self.latest - self.earliest) / 2.0
    }

    /// The offsets that fit it.
    fn offsets(self, scale: f64) -> (f64, f64) {
        (self.guest - scale * self.latest, self.guest - scale * self.earliest)
    }
}

#[derive(Clone, Copy)]
struct Scale {
    value: f64,
    error: f64,
}

const UNSCALED: Scale = Scale { value: 1.0, error: 0.0 };

pub(super) fn apply_given(
    readings: &mut [&mut Timed],
    offset: u64,
    source: ClockSource,
) -> GuestClock {
    for timed in readings.iter_mut() {
        timed.host = Some(widen(timed.reading.tsc.wrapping_sub(offset) & TSC_MASK, timed.near));
    }
    let misfits = readings.iter().filter(|it| source == ClockSource::Given && it.is_misplaced());
    GuestClock {
        misfits: misfits.count() as u64,
        since: readings.iter().filter_map(|timed| timed.host).min().unwrap_or(0),
        offset,
        offset_error: 0,
        scale: 1.0,
        scale_error: 0.0,
        readings: readings.len() as u64,
        source,
    }
}

/// The guest's clocks, if the host's readings bound them. It gives each reading its host time.
pub(super) fn learn(readings: &mut [&mut Timed]) -> Vec<GuestClock> {
    readings.sort_by_key(|timed| timed.bounds.earliest.or(timed.bounds.latest));
    let Some(first) = readings.iter().find(|timed| timed.bounds.earliest.is_some()) else {
        return Vec::new();
    };
    let origin = (first.bounds.earliest.unwrap_or(0), first.reading.tsc);
    let host = |time: u64| time.wrapping_sub(origin.0) as i64 as f64;
    let point = |timed: &&mut Timed| Point {
        guest: distance(timed.reading.tsc, origin.1) as f64,
        earliest: timed.bounds.earliest.map_or(f64::NEG_INFINITY, host),
        latest: timed.bounds.latest.map_or(f64::INFINITY, host),
    };
    let points: Vec<Point> = readings.iter().map(point).collect();
    let unscaled = epochs(&points, UNSCALED);
    let scaled = (unscaled.len() > 1).then(|| estimate_scale(&points)).flatten();
    let (scale, epochs) = scaled
        .map(|scale| (scale, epochs(&points, scale)))
        .filter(|(_, epochs)| epochs.len() < unscaled.len())
        .unwrap_or((UNSCALED, unscaled));
    let mut start = 0;
    let describe = |len: usize| {
        start += len;
        settle(&mut readings[start - len..start], &points[start - len..start], scale, origin)
    };
    epochs.into_iter().filter_map(describe).collect()
}

/// How many points each epoch has.
fn epochs(points: &[Point], scale: Scale) -> Vec<usize> {
    let mut lengths: Vec<usize> = Vec::new();
    let (mut low, mut high, mut first) = (f64::INFINITY, f64::NEG_INFINITY, 0.0);
    for point in points {
        let (own_low, own_high) = point.offsets(scale.value);
        let drift = scale.error * (point.guest - first).abs() / scale.value;
        let tolerance = NOISE * scale.value.max(1.0) + drift;
        (low, high) = (low.max(own_low - tolerance), high.min(own_high + tolerance));
        match lengths.last_mut() {
            Some(len) if low <= high => *len += 1,
            _ => {
                (low, high, first) = (own_low - NOISE, own_high + NOISE, point.guest);
                lengths.push(1);
            }
        }
    }
    lengths
}

/// The slope across the longest row of points that roughly follow the commonest slope.
fn estimate_scale(points: &[Point]) -> Option<Scale> {
    let slope = |from: Point, to: Point| {
        let span = to.middle() - from.middle();
        let value = (to.guest - from.guest) / span;
        Scale { value, error: value.max(1.0) * (from.slack() + to.slack() + 2.0) / span }
    };
    let bounded: Vec<Point> = points.iter().copied().filter(|it| it.slack().is_finite()).collect();
    let mut slopes: Vec<Scale> = bounded.windows(2).map(|pair| slope(pair[0], pair[1])).collect();
    slopes.retain(|slope| slope.value.is_finite());
    slopes.sort_by(|one, other| one.value.total_cmp(&other.value));
    let common = *slopes.get(slopes.len() / 2)?;
    let follows = |from: &Point, to: &Point| {
        let own = slope(*from, *to);
        !own.value.is_finite()
            || (own.value - common.value).abs() <= 4.0 * (own.error + common.error)
    };
    // Two points have a slope whatever happened between them.
    let row = bounded.chunk_by(follows).max_by_key(|row| row.len()).filter(|row| row.len() > 2)?;
    let scale = slope(row[0], row[row.len() - 1]);
    let is_plausible = (MIN_SCALE..=MIN_SCALE.recip()).contains(&scale.value);
    (is_plausible && scale.error < (scale.value - 1.0).abs()).then(|| simplify(scale))
}

/// A scale is a ratio of two frequencies. Where a simple one is far closer than chance would put
/// it, that is the scale.
fn simplify(scale: Scale) -> Scale {
    let denominators = (1..=10_000).map(f64::from).take_while(|it| it * it * scale.error < 0.01);
    denominators
        .map(|denominator| (scale.value * denominator).round() / denominator)
        .find(|simple| (simple - scale.value).abs() <= scale.error)
        .map_or(scale, |value| Scale { value, ..scale })
}

/// Describes an epoch, and gives its readings their host times. `origin` is the host's and the
/// guest's TSC from which the points count.
fn settle(
    readings: &mut [&mut Timed],
    points: &[Point],
    scale: Scale,
    origin: (u64, u64),
) -> Option<GuestClock> {
    let offsets = || points.iter().map(|point| point.offsets(scale.value));
    let low = offsets().map(|(low, _)| low).fold(f64::NEG_INFINITY, f64::max);
    let high = offsets().map(|(_, high)| high).fold(f64::INFINITY, f64::min);
    if !(high - low).is_finite() {
        return None;
    }
    let mut exact: Vec<f64> = offsets().filter(|(low, high)| low >= high).map(|it| it.0).collect();
    exact.sort_by(f64::total_cmp);
    let offset = exact.get(exact.len() / 2).copied().unwrap_or(low.midpoint(high)).round();
    for (timed, point) in readings.iter_mut().zip(points) {
        let mut host = (point.guest - offset) / scale.value;
        if scale.error > 0.0 {
            host = host.max(point.earliest).min(point.latest);
        }
        timed.host = Some(origin.0.wrapping_add_signed(host.round() as i64));
        timed.error = ((high - low) / 2.0 / scale.value) as u64;
    }
    // The whole part apart, so that an unscaled offset is exact at any host time.
    let excess = ((scale.value - 1.0) * origin.0 as f64).round() as i128 as u64;
    let whole = origin.1.wrapping_add_signed(offset as i64).wrapping_sub(excess);
    let error = (high - offset).abs().max((low - offset).abs()) + scale.error * origin.0 as f64;
    Some(GuestClock {
        since: readings[0].host?,
        offset: distance(whole, origin.0) as u64,
        offset_error: error.ceil() as u64,
        scale: scale.value,
        scale_error: scale.error,
        readings: readings.len() as u64,
        misfits: 0,
        source: readings.iter().map(|timed| timed.source).min()?,
    })
}
