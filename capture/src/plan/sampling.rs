//! Events that take samples.

use auxtrace_perf_data::{Attr, AttrFlags, SampleType};

use super::pmu::Pmu;
use super::spec::{Spec, Term};
use super::{Context, Direction, PlannedEvent, aux_action, breakpoint, modifiers};
use crate::doctor::Fault;
use crate::options::{CallGraph, Frequency};

const HARDWARE: u32 = 0;
pub(crate) const SOFTWARE: u32 = 1;
pub(crate) const TRACEPOINT: u32 = 2;
const RAW: u32 = 4;

/// The software event that counts nothing.
pub(crate) const DUMMY: u64 = 9;

const DEFAULT_FREQUENCY: u64 = 4000;

/// The events that every kernel numbers alike, by their names and aliases.
const NAMED: &[(&[&str], u32, u64)] = &[
    (&["cpu-clock"], SOFTWARE, 0),
    (&["task-clock"], SOFTWARE, 1),
    (&["page-faults", "faults"], SOFTWARE, 2),
    (&["context-switches", "cs"], SOFTWARE, 3),
    (&["cpu-migrations", "migrations"], SOFTWARE, 4),
    (&["minor-faults"], SOFTWARE, 5),
    (&["major-faults"], SOFTWARE, 6),
    (&["alignment-faults"], SOFTWARE, 7),
    (&["emulation-faults"], SOFTWARE, 8),
    (&["dummy"], SOFTWARE, DUMMY),
    (&["cycles", "cpu-cycles"], HARDWARE, 0),
    (&["instructions"], HARDWARE, 1),
    (&["cache-references"], HARDWARE, 2),
    (&["cache-misses"], HARDWARE, 3),
    (&["branches", "branch-instructions"], HARDWARE, 4),
    (&["branch-misses"], HARDWARE, 5),
    (&["bus-cycles"], HARDWARE, 6),
    (&["stalled-cycles-frontend"], HARDWARE, 7),
    (&["stalled-cycles-backend"], HARDWARE, 8),
    (&["ref-cycles"], HARDWARE, 9),
];

/// PMUs that give nothing but AUX data of a kind that is not recorded.
const OTHER_TRACERS: [&str; 3] = ["intel_bts", "arm_spe", "hisi_ptt"];

/// The registers that unwinding may need. x86-64 cannot sample DS, ES, FS and GS.
const USER_REGISTERS: Option<u64> = if cfg!(target_arch = "x86_64") {
    Some(0x00ff_0fff)
} else if cfg!(target_arch = "aarch64") {
    Some((1 << 33) - 1)
} else {
    None
};

#[derive(Clone, Copy)]
enum Rate {
    Period(u64),
    Frequency(Frequency),
}

pub(super) fn plan(spec: &Spec, context: &mut Context<'_>) -> Result<PlannedEvent, Fault> {
    let options = context.options;
    let (attr, pmu) = identify(spec, context)?;
    let mut event = PlannedEvent::new(&spec.text, attr);
    event.cpus = pmu.as_ref().and_then(|pmu| pmu.folder.parse("cpus"));
    let mut rate = options.period.map(Rate::Period).or(options.frequency.map(Rate::Frequency));
    if attr.pmu_type == breakpoint::PMU {
        rate = Some(Rate::Period(options.period.unwrap_or(1)));
    }
    for term in spec.terms.iter().flatten() {
        match (term.name.as_str(), &pmu) {
            ("period", _) => rate = Some(Rate::Period(term.number()?)),
            ("freq", _) => rate = Some(Rate::Frequency(Frequency::Hertz(term.number()?))),
            ("name" | aux_action::TERM, _) | (_, Some(_)) => apply(term, pmu.as_ref(), &mut event)?,
            (name, None) => {
                let problem = format!("{} has no term `{name}`", spec.name);
                return Err(Fault::new(problem, "use one of: period, freq, name, aux-action"));
            }
        }
    }
    event.attr.flags = modifiers::flags(spec, context)?;
    if spec.is_tracepoint() {
        // As in perf, every hit is a sample unless a rate is given.
        let period = if rate.is_none() { SampleType::PERIOD } else { SampleType::default() };
        event.attr.sample_type = SampleType::RAW | period;
        event.filter.clone_from(&spec.filter);
        rate = rate.or(Some(Rate::Period(1)));
    }
    set_rate(&mut event, rate, context)?;
    set_call_graph(&mut event.attr, options.call_graph)?;
    if let Some(size) = options.aux_sample {
        event.attr.sample_type = event.attr.sample_type | SampleType::AUX;
        event.attr.aux_sample_size = size.0 as u32;
    }
    if options.overwrite {
        event.ring = Direction::Backward;
    }
    Ok(event)
}

/// Applies `name=`, a term of the PMU, or the terms of one of its named events.
pub(super) fn apply(term: &Term, pmu: Option<&Pmu>, event: &mut PlannedEvent) -> Result<(), Fault> {
    if term.name == aux_action::TERM {
        return aux_action::apply(term, event);
    }
    let Some(pmu) = pmu.filter(|_| term.name != "name") else {
        let name = term.value.clone().filter(|name| !name.is_empty());
        event.name = name.ok_or_else(|| Fault::new("`name` has no value", "write name=NAME"))?;
        return Ok(());
    };
    let alias = pmu.folder.join("events").text(&term.name).filter(|_| term.value.is_none());
    let terms = alias.map_or_else(|| vec![term.clone()], |terms| Term::parse_list(&terms));
    terms.iter().try_for_each(|term| pmu.set(&mut event.attr, &term.name, term.number()?))
}

/// Whether every kernel has an event of this name.
pub(super) fn is_named(name: &str) -> bool {
    NAMED.iter().any(|(names, ..)| names.contains(&name))
}

fn identify(spec: &Spec, context: &Context<'_>) -> Result<(Attr, Option<Pmu>), Fault> {
    let name = spec.name.as_str();
    let attr = |pmu_type, config| Attr { pmu_type, config, ..Attr::default() };
    if let Some(id) = spec.tracepoint {
        return Ok((attr(TRACEPOINT, id), None));
    }
    if let Some(&(_, pmu_type, config)) = NAMED.iter().find(|(names, ..)| names.contains(&name)) {
        return Ok((attr(pmu_type, config), None));
    }
    if let Some(place) = name.strip_prefix(breakpoint::PREFIX) {
        return Ok((breakpoint::attr(place)?, None));
    }
    if let Some(Ok(config)) = name.strip_prefix('r').map(|hex| u64::from_str_radix(hex, 16)) {
        return Ok((attr(RAW, config), None));
    }
    if OTHER_TRACERS.iter().any(|tracer| name.starts_with(tracer)) {
        return Err(Fault::new(format!("{name} cannot be recorded"), "use intel_pt or cs_etm"));
    }
    if spec.terms.is_none() {
        let names: Vec<_> = NAMED.iter().map(|(names, ..)| names[0]).collect();
        let fix =
            format!("use SYSTEM:TRACEPOINT, PMU/TERMS/, rHEX, or one of: {}", names.join(", "));
        return Err(Fault::new(format!("there is no event `{}`", spec.text), fix));
    }
    let pmu = Pmu::find(context.machine, name).ok_or_else(|| {
        let fix = format!("use one of: {}", Pmu::names(context.machine).join(", "));
        Fault::new(format!("this machine has no PMU `{name}`"), fix)
    })?;
    Ok((attr(pmu.number, 0), Some(pmu)))
}

fn set_rate(
    event: &mut PlannedEvent,
    rate: Option<Rate>,
    context: &mut Context<'_>,
) -> Result<(), Fault> {
    let most = context.machine.max_sample_rate().unwrap_or(DEFAULT_FREQUENCY);
    let attr = &mut event.attr;
    attr.sample_period = match rate {
        Some(Rate::Period(period)) => period,
        Some(Rate::Frequency(Frequency::Hertz(hertz))) if hertz <= most => hertz,
        Some(Rate::Frequency(Frequency::Hertz(hertz))) => {
            context.notes.push(format!(
                "sampling {} at {most} Hz, not {hertz}: that is kernel.perf_event_max_sample_rate",
                event.name
            ));
            most
        }
        Some(Rate::Frequency(Frequency::Max)) => most,
        None => DEFAULT_FREQUENCY.min(most),
    };
    if attr.sample_period.cast_signed() <= 0 {
        let problem = format!("{} cannot be sampled at {}", event.name, attr.sample_period);
        return Err(Fault::new(problem, "give a period or frequency from 1 to 2^63 - 1"));
    }
    // With a fixed period, asking for PERIOD makes a software event sample every occurrence.
    if !matches!(rate, Some(Rate::Period(_))) {
        attr.flags = attr.flags | AttrFlags::FREQ;
        attr.sample_type = attr.sample_type | SampleType::PERIOD;
    }
    Ok(())
}

fn set_call_graph(attr: &mut Attr, call_graph: Option<CallGraph>) -> Result<(), Fault> {
    if call_graph.is_some() {
        attr.sample_type = attr.sample_type | SampleType::CALLCHAIN;
    }
    if let Some(CallGraph::Dwarf(stack_size)) = call_graph {
        attr.sample_regs_user = USER_REGISTERS.ok_or_else(|| {
            Fault::new("--call-graph dwarf needs x86-64 or AArch64", "use --call-graph fp")
        })?;
        attr.sample_stack_user = stack_size;
        attr.sample_type = attr.sample_type | SampleType::REGS_USER | SampleType::STACK_USER;
        attr.flags = attr.flags | AttrFlags::EXCLUDE_CALLCHAIN_USER;
    }
    Ok(())
}
