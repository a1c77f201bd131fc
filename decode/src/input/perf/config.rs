//! How a recording says that Intel PT was set up.

use auxtrace_perf_data::{AttrFlags, Features, IntelPtInfo, PerfData, TimeConv};
use auxtrace_text::number;

use crate::input::Input;
use crate::pt::config::{CpuModel, Filter};
use crate::trace::{tells_time, tsc_frequency};

/// The event's `pt` term. Without it the kernel turns branch tracing on, whatever `branch` says.
const PASS_THROUGH: u64 = 1;
const BRANCH: u64 = 1 << 13;
const EVENT_TRACE: u64 = 1 << 31;
const BUS_HZ: u64 = 100_000_000;

/// Sets the input's event, clock and configuration. Says whether the trace's time is the records'.
pub(super) fn apply(
    info: &IntelPtInfo<'_>,
    time_conv: Option<TimeConv>,
    data: &PerfData,
    input: &mut Input,
) -> bool {
    let event = data.events().iter().find(|event| event.attr.pmu_type == info.pmu_type);
    let config = event.map(|event| event.attr.config);
    let clock = ([info.time_conv].into_iter().chain(time_conv)).find(tells_time);
    // Old recordings lack the ratio, which the TSC's rate gives too.
    let ratio = match info.max_non_turbo_ratio {
        0 => clock.map(|clock| tsc_frequency(&clock).saturating_add(BUS_HZ / 2) / BUS_HZ),
        ratio => Some(ratio.into()),
    };
    input.pt.nominal_ratio = ratio.and_then(|ratio| ratio.try_into().ok());
    input.pt.tsc_per_crystal = Some((info.tsc_ctc_numerator, info.tsc_ctc_denominator));
    input.pt.mtc_period =
        config.filter(|_| info.mtc_period_mask != 0).map(|config| info.mtc_period(config));
    input.pt.branches_off =
        config.is_some_and(|config| config & (PASS_THROUGH | BRANCH) == PASS_THROUGH);
    input.pt.event_trace = config.is_some_and(|config| config & EVENT_TRACE != 0);
    input.pt.filters = filters(&String::from_utf8_lossy(info.filter));
    input.clock = clock;
    input.facts.event = event.cloned();

    let other_clock = event.is_some_and(|event| event.attr.flags.contains(AttrFlags::USE_CLOCKID));
    clock.is_some() && !other_clock && config.is_some_and(|config| config & info.tsc_mask != 0)
}

pub(super) fn cpu_model(features: &Features) -> Option<CpuModel> {
    features.cpuid()?.strip_prefix("GenuineIntel,")?.replace(',', "/").parse().ok()
}

/// Reads the ranges that limit tracing, in the kernel's syntax: `filter START/SIZE[@FILE]`.
fn filters(text: &str) -> Vec<Filter> {
    let words: Vec<_> = text.split([' ', ',', '\n']).filter(|word| !word.is_empty()).collect();
    let filter = |pair: &[&str]| {
        let (range, file) = match pair[1].split_once('@') {
            Some((range, file)) => (range, Some(file.to_owned())),
            None => (pair[1], None),
        };
        let (start, size) = range.split_once('/')?;
        let start = number(start)?;
        Some(Filter { file, range: start..=start.saturating_add(number(size)?.checked_sub(1)?) })
    };
    words.windows(2).filter(|pair| pair[0] == "filter").filter_map(filter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ranges_that_limit_tracing_are_filters() {
        let text =
            "filter 0x1130/0x2b@/bin/a,stop 0x10/0x1@/bin/a, filter 0xffff0000/16 filter 1/0";
        let expected = [
            Filter { file: Some("/bin/a".into()), range: 0x1130..=0x115a },
            Filter { file: None, range: 0xffff_0000..=0xffff_000f },
        ];
        assert_eq!(filters(text), expected);
    }
}
