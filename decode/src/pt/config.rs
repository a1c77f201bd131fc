//! What the decoder needs to know about the processor that made a trace.

use std::ops::RangeInclusive;
use std::str::FromStr;

/// An Intel processor, as CPUID names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuModel {
    /// The display family.
    pub family: u16,
    /// The display model.
    pub model: u8,
    /// The stepping.
    pub stepping: u8,
}

/// A CPU model that is not written as `FAMILY/MODEL[/STEPPING]`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("expected FAMILY/MODEL/STEPPING in decimal or 0x hex, such as 6/85/4")]
#[non_exhaustive]
pub struct ParseCpuModelError;

impl FromStr for CpuModel {
    type Err = ParseCpuModelError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        fn number<T: TryFrom<u64>>(text: &str) -> Result<T, ParseCpuModelError> {
            auxtrace_text::number(text).and_then(|it| it.try_into().ok()).ok_or(ParseCpuModelError)
        }
        let (family, model, stepping) = match text.split('/').collect::<Vec<_>>()[..] {
            [family, model] => (family, model, "0"),
            [family, model, stepping] => (family, model, stepping),
            _ => return Err(ParseCpuModelError),
        };
        Ok(Self { family: number(family)?, model: number(model)?, stepping: number(stepping)? })
    }
}

/// How a trace was configured, as far as its recording says.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Config {
    pub cpu: Option<CpuModel>,
    /// TSC ticks per crystal tick, as numerator and denominator; neither is 0.
    pub tsc_per_crystal: Option<(u32, u32)>,
    /// An MTC packet comes every 2^N crystal ticks; at most 15.
    pub mtc_period: Option<u8>,
    /// TSC ticks per bus cycle.
    pub nominal_ratio: Option<u8>,
    /// Set if the trace holds no branches, only events.
    pub branches_off: bool,
    /// Set if MODE packets carry the interrupt flag.
    pub event_trace: bool,
    /// The address filters, outside which nothing is traced. Empty if there are none.
    pub filters: Vec<Filter>,
}

/// A range of code to which tracing was limited.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Filter {
    /// The file into which `range` counts; `None` if it holds addresses.
    pub file: Option<String>,
    pub range: RangeInclusive<u64>,
}
