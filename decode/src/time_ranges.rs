//! The text of `--time`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::time_of_day::DayRange;
use crate::{Trace, WallClock};

const NANOSECOND_DIGITS: usize = 9;

/// Times as perf's `--time` spells them.
///
/// Either `START,STOP` in seconds, with either end left out and several ranges separated by
/// spaces; or shares of the recording separated by commas: `10%/2` is its second tenth, and
/// `0%-10%` and `10%` its first. Beyond perf, `START` and `STOP` may be times of day: `14:05:09.25`
/// in the local zone, or `2026-03-01T14:05:09+01:00`.
#[derive(Clone, Debug, PartialEq)]
pub struct TimeRanges(Ranges);

#[derive(Clone, Debug, PartialEq)]
enum Ranges {
    Absolute(Vec<RangeInclusive<u64>>),
    Percent(Vec<(f64, f64)>),
    OfDay(Vec<DayRange>),
}

/// Why [`TimeRanges`] cannot be read or applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TimeRangeError {
    /// The text is no range.
    #[error(
        "expected START,STOP in seconds (12.5,12.75) or as times of day (14:05:09.5,14:05:10 or \
         2026-03-01T14:05:09Z,), or a share: 10%/2, 0%-10%"
    )]
    Syntax,
    /// A range stops before it starts.
    #[error("the range stops before it starts")]
    Backwards,
    /// A share lies outside the recording.
    #[error("the share is not within 0% to 100%")]
    OutsideRecording,
    /// There is no span to take a share of.
    #[error("the recording does not say when it began and ended; give the times in seconds")]
    NoSpan,
    /// Nothing ties the trace to the time of day.
    #[error("the recording does not tell the time of day; give the times in seconds")]
    NoClock,
    /// The local clocks were put forward over that time.
    #[error("the local zone has no such time; add a zone, such as Z or +01:00")]
    NoSuchTime,
}

impl TimeRanges {
    /// The ranges in nanoseconds on the clock of `trace`.
    pub fn resolve_in(&self, trace: &Trace) -> Result<Vec<RangeInclusive<u64>>, TimeRangeError> {
        let Ranges::OfDay(ranges) = &self.0 else { return self.resolve(trace.time_span()) };
        let clock = WallClock::of(trace).ok_or(TimeRangeError::NoClock)?;
        ranges.iter().map(|range| range.resolve(&clock, trace.time_span())).collect()
    }

    /// The ranges in nanoseconds. Shares are taken of `span`, which
    /// [`Trace::time_span`](crate::Trace::time_span) gives. Times of day need
    /// [`resolve_in`](Self::resolve_in).
    pub fn resolve(
        &self,
        span: Option<RangeInclusive<u64>>,
    ) -> Result<Vec<RangeInclusive<u64>>, TimeRangeError> {
        let shares = match &self.0 {
            Ranges::Absolute(ranges) => return Ok(ranges.clone()),
            Ranges::Percent(shares) => shares,
            Ranges::OfDay(_) => return Err(TimeRangeError::NoClock),
        };
        let (first, last) = span.ok_or(TimeRangeError::NoSpan)?.into_inner();
        let length = last.saturating_sub(first) as f64;
        let at = |percent: f64| first.saturating_add((percent / 100.0 * length).round() as u64);
        // Neighbouring shares have no time in common.
        let end = |percent| if at(percent) >= last { last } else { at(percent).saturating_sub(1) };
        Ok(shares.iter().map(|&(from, to)| at(from)..=end(to)).collect())
    }
}

impl FromStr for TimeRanges {
    type Err = TimeRangeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().is_empty() {
            return Err(TimeRangeError::Syntax);
        }
        Ok(Self(if text.contains('%') {
            Ranges::Percent(text.split(',').map(share).collect::<Result<_, _>>()?)
        } else if text.contains(':') {
            Ranges::OfDay(DayRange::parse_list(text)?)
        } else {
            // A space beside a comma does not end a range.
            let text = text.split(',').map(str::trim).collect::<Vec<_>>().join(",");
            Ranges::Absolute(text.split_whitespace().map(absolute).collect::<Result<_, _>>()?)
        }))
    }
}

fn absolute(text: &str) -> Result<RangeInclusive<u64>, TimeRangeError> {
    let (start, stop) = text.split_once(',').unwrap_or((text, ""));
    let start = nanoseconds(start).ok_or(TimeRangeError::Syntax)?;
    match nanoseconds(stop).ok_or(TimeRangeError::Syntax)? {
        0 => Ok(start..=u64::MAX),
        stop if stop < start => Err(TimeRangeError::Backwards),
        stop => Ok(start..=stop),
    }
}

/// Reads seconds exactly, which a float would not. Empty text is 0.
fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    if fraction.len() > NANOSECOND_DIGITS {
        return None;
    }
    format!("0{whole}{fraction:0<NANOSECOND_DIGITS$}").parse().ok()
}

fn share(text: &str) -> Result<(f64, f64), TimeRangeError> {
    let percent = |text: &str| {
        let number = text.trim().strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
        number.ok_or(TimeRangeError::Syntax)
    };
    let (from, to) = if let Some((from, to)) = text.split_once('-') {
        (percent(from)?, percent(to)?)
    } else {
        let (size, nth) = text.split_once('/').unwrap_or((text, "1"));
        let nth = f64::from(nth.trim().parse::<u32>().map_err(|_| TimeRangeError::Syntax)?);
        (percent(size)? * (nth - 1.0), percent(size)? * nth)
    };
    if ![from, to].iter().all(|percent| (0.0..=100.0).contains(percent)) {
        return Err(TimeRangeError::OutsideRecording);
    }
    if to < from { Err(TimeRangeError::Backwards) } else { Ok((from, to)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str) -> Result<Vec<RangeInclusive<u64>>, TimeRangeError> {
        text.parse::<TimeRanges>()?.resolve(Some(1000..=2000))
    }

    #[test]
    fn seconds_are_read_exactly() {
        let exact = 9_007_199_254_740_993;
        assert_eq!(resolve("9007199.254740993,").unwrap(), [exact..=u64::MAX]);
        assert_eq!(resolve(" 2 , 3 ").unwrap(), [2_000_000_000..=3_000_000_000]);
        assert_eq!(resolve(",.5 2,3").unwrap(), [0..=500_000_000, 2_000_000_000..=3_000_000_000]);
    }

    #[test]
    fn shares_tile_the_recording() {
        assert_eq!(resolve("10%,10%/2,90%-100%").unwrap(), [1000..=1099, 1100..=1199, 1900..=2000]);
    }

    #[test]
    fn bad_ranges_are_refused() {
        for text in ["", "a,b", "1,2,3", "1.0000000001,", "-1,", "99999999999,", "10%/x", "5-10%"] {
            assert_eq!(resolve(text), Err(TimeRangeError::Syntax), "{text}");
        }
        for text in ["10%/11", "10%/0", "0%-101%", "NaN%"] {
            assert_eq!(resolve(text), Err(TimeRangeError::OutsideRecording), "{text}");
        }
        assert_eq!(resolve("2,1"), Err(TimeRangeError::Backwards));
        assert_eq!("5%".parse::<TimeRanges>().unwrap().resolve(None), Err(TimeRangeError::NoSpan));
    }
}
