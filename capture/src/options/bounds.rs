//! When to trace, and when to stop.

use std::ops::Range;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::{ByteSize, Options, ParseError};

/// Limits on a recording. Names, mappings and switches are recorded even while tracing is off.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bounds {
    /// `-D`.
    pub delay: Option<Delay>,
    /// `--duration`: stop this long after the start.
    pub duration: Option<Duration>,
    /// `--max-size`: stop once this much has been written, in all files together.
    pub max_size: Option<ByteSize>,
    /// `--duty`.
    pub duty: Option<Duty>,
    /// `--control`.
    pub control: Option<Control>,
}

impl Bounds {
    /// How long after the start tracing is first on; [`Duration::MAX`] if only on request.
    pub(crate) fn first_on(&self) -> Duration {
        let first = |delay: &Delay| delay.windows.first().map_or(Duration::MAX, |it| it.start);
        self.delay.as_ref().map_or(Duration::ZERO, first)
    }
}

impl Options {
    /// Whether the first window waits for the schedule's clock, which starts only when the running
    /// processes have been described. A command waits for that itself.
    pub(crate) fn waits_for_schedule(&self) -> bool {
        let Bounds { delay, duration, duty, .. } = &self.bounds;
        self.target.command.is_empty() && (delay.is_some() || duration.is_some() || duty.is_some())
    }
}

/// When tracing is on, in milliseconds: after `500`, during `10-20,30-40`, or with `-1` on request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delay {
    /// Rising and apart.
    pub(crate) windows: Vec<Range<Duration>>,
}

impl Delay {
    fn windows(text: &str) -> Option<Vec<Range<Duration>>> {
        let time = |text: &str| auxtrace_text::duration_in(text, Duration::from_millis(1));
        if text.trim() == "-1" {
            return Some(Vec::new());
        }
        if let Some(start) = time(text) {
            return Some(std::iter::once(start..Duration::MAX).collect());
        }
        let window = |part: &str| {
            let (start, end) = part.split_once('-')?;
            Some(time(start)?..time(end)?).filter(|window| !window.is_empty())
        };
        let windows: Vec<_> = text.split(',').map(window).collect::<Option<_>>()?;
        windows.is_sorted_by(|one, next| one.end < next.start).then_some(windows)
    }
}

impl FromStr for Delay {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let expected = "milliseconds, -1, or rising ranges of milliseconds such as 10-20,30-40";
        let windows = Self::windows(text).ok_or_else(|| ParseError::new(text, expected))?;
        Ok(Self { windows })
    }
}

/// How long to trace in each period: `10ms/10s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Duty {
    pub(crate) on: Duration,
    pub(crate) period: Duration,
}

impl FromStr for Duty {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let time = auxtrace_text::duration;
        let expected = "a time of 1ms or more and a longer period, such as 10ms/10s";
        (text.split_once('/'))
            .and_then(|(on, period)| Some(Self { on: time(on)?, period: time(period)? }))
            .filter(|duty| Duration::from_millis(1) <= duty.on && duty.on < duty.period)
            .ok_or_else(|| ParseError::new(text, expected))
    }
}

/// Where commands come from, and where they are acknowledged: `fifo:CTL[,ACK]` or `fd:CTL[,ACK]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Named pipes that exist already.
    Fifos(PathBuf, Option<PathBuf>),
    /// Descriptors that are open when recording starts. They stay open.
    Descriptors(RawFd, Option<RawFd>),
}

impl Control {
    fn parse(text: &str) -> Option<Self> {
        let (form, ends) = text.trim_start().split_once(':')?;
        let (commands, acks) = ends.split_once(',').unwrap_or((ends, ""));
        let acks = Some(acks).filter(|acks| !acks.is_empty());
        match form {
            _ if commands.is_empty() => None,
            "fifo" => Some(Self::Fifos(commands.into(), acks.map(PathBuf::from))),
            "fd" => {
                let acks = acks.map(|it| it.trim().parse()).transpose().ok()?;
                Some(Self::Descriptors(commands.trim().parse().ok()?, acks))
            }
            _ => None,
        }
    }
}

impl FromStr for Control {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        Self::parse(text).ok_or_else(|| ParseError::new(text, "fifo:CTL[,ACK] or fd:CTL[,ACK]"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_may_have_units() {
        assert_eq!("1s-2.5S, 3000 - 1m".parse::<Delay>(), "1000-2500,3000-60000".parse());
        assert_eq!(Delay::windows("1s").unwrap()[0].start, Duration::from_secs(1));
    }

    #[test]
    fn mistakes_are_refused() {
        for text in ["", "-2", "5-5", "9-3", "1-5,5-9", "1-5,9", "1x"] {
            assert!(text.parse::<Delay>().is_err(), "{text}");
        }
        for text in ["10ms", "1s/1s", "0ms/1s", "10/100", "10us/1s"] {
            assert!(text.parse::<Duty>().is_err(), "{text}");
        }
        for text in ["ctl", "fd:", "fd:x", "fd:3,4,5", "fifo:,ack", "tcp:1"] {
            assert!(text.parse::<Control>().is_err(), "{text}");
        }
    }
}
