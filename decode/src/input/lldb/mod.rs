//! The bundles that LLDB's `trace save` writes.

mod description;
mod modules;

use std::path::Path;

use auxtrace_images::{Files, Images};
use auxtrace_perf_data::{
    Attr, AttrFlags, Event, PerfData, Record, SampleId, SampleType, TimeConv,
};

pub(super) use self::description::resembles_bundle;
use self::description::{Bundle, Conversion, CpuInfo};
use self::modules::Loader;
use super::error::{OpenError, OpenProblem};
use super::files::load_companion;
use super::perf::switch_changes;
use super::{Input, OpenOptions, WarningKind, folder_of, whole_stream};
use crate::flow::Thread;
use crate::pt::config::CpuModel;
use crate::sideband::Change;
use crate::stream::Stream;
use crate::trace::InputKind;

pub(super) fn read(
    path: &Path,
    json: &[u8],
    options: &OpenOptions,
    images: &mut Images,
) -> Result<Input, OpenError> {
    let bundle = Bundle::parse(json).map_err(|reason| OpenProblem::Bundle(reason).at(path))?;
    let folder = folder_of(path);
    let files = images.files().clone();
    let stream = |file: &Path| load_companion(&files, &folder.join(file)).map(whole_stream);
    let mut loader = Loader { folder: &folder, symfs: options.symfs.as_deref(), images };

    let mut input = Input::new(path, InputKind::LldbBundle);
    input.pt.cpu = bundle.cpu_info.as_ref().and_then(cpu_model);
    input.clock = bundle.tsc_perf_zero_conversion.as_ref().and_then(clock);
    input.history.timed = input.clock.is_some();
    input.history.kernel.extend(bundle.kernel.iter().flat_map(|kernel| loader.kernel(kernel)));
    for process in bundle.processes.iter().flatten() {
        let pid = process.pid.0;
        let mappings = loader.modules(process.modules.as_deref().unwrap_or_default());
        let changes = mappings.into_iter().map(|mapping| (0, Change::Map { pid, mapping }));
        input.history.changes.extend(changes);
        for thread in process.threads.iter().flatten() {
            if let Some(file) = &thread.ipt_trace {
                let thread = Some(Thread { pid, tid: thread.tid.0 });
                input.streams.push(Stream { thread, ..stream(file)? });
            }
        }
    }
    for cpu in bundle.cpus.iter().flatten() {
        input.streams.push(Stream { cpu: Some(cpu.id.0), ..stream(&cpu.ipt_trace)? });
        if let Some(file) = &cpu.context_switch_trace {
            read_switches(&files, &folder.join(file), cpu.id.0, &mut input)?;
        }
    }
    if input.streams.is_empty() {
        return Err(OpenProblem::Bundle("no thread or CPU has an `iptTrace`".into()).at(path));
    }
    if input.clock.is_none() && input.facts.span.is_some() {
        let reason = "context switches need a `tscPerfZeroConversion`";
        return Err(OpenProblem::Bundle(reason.into()).at(path));
    }
    Ok(input)
}

fn cpu_model(info: &CpuInfo) -> Option<CpuModel> {
    let model = CpuModel { family: info.family.0, model: info.model.0, stepping: info.stepping.0 };
    // Only Intel makes this trace, so the vendor says no more than whether the model is known.
    let unknown = info.vendor.as_ref().is_some_and(|vendor| vendor.eq_ignore_ascii_case("unknown"));
    (!unknown).then_some(model)
}

fn clock(conversion: &Conversion) -> Option<TimeConv> {
    (conversion.mult.0 != 0).then(|| TimeConv {
        shift: conversion.shift.0.into(),
        mult: conversion.mult.0.into(),
        zero: conversion.zero.0,
        cap_user_time_zero: true,
        ..TimeConv::default()
    })
}

/// Reads a copy of one CPU's perf ring, whose records end in a thread and a time.
fn read_switches(files: &Files, path: &Path, cpu: u32, input: &mut Input) -> Result<(), OpenError> {
    let sample_type = SampleType::TID | SampleType::TIME;
    let attr = Attr { sample_type, flags: AttrFlags::SAMPLE_ID_ALL, ..Attr::default() };
    let data =
        PerfData::from_records(load_companion(files, path)?, &[Event::new("", attr, Vec::new())])
            .map_err(|error| OpenProblem::PerfData(error).at(path))?;
    let warnings = data.warnings().iter().cloned();
    input.facts.warnings.extend(warnings.map(|warning| WarningKind::File(warning).at(path)));
    for record in data.records() {
        input.facts.count(record.kind(), 1);
        let id = SampleId { cpu: Some(cpu), ..record.sample_id() };
        match (record.parse().map_err(|error| OpenProblem::PerfData(error).at(path))?, id.time) {
            (Record::Switch(switch), Some(time)) => {
                input.facts.note_time(time);
                input.history.changes.extend(switch_changes(switch, id).map(|it| (time, it)));
            }
            (Record::Lost(lost), _) => {
                let total = &mut input.facts.losses.kernel_records;
                *total = total.saturating_add(lost.count);
            }
            _ => {}
        }
    }
    Ok(())
}
