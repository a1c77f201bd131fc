//! A tracepoint's format and print expression, with a sample for it.

#![no_main]

use auxtrace_analysis::{script, tracepoints};
use auxtrace_fuzz::{Folder, commands, split};
use auxtrace_perf_data::{
    Attr, CpuMode, Event, FeatureId, Features, Origin, Preamble, Record, Sample, SampleId,
    SampleType, TracingData, Writer,
};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input);
});

fn run(input: &[u8]) -> Option<()> {
    let (&choice, rest) = input.split_first()?;
    let (format, rest) = split(rest);
    let (raw, strings) = split(rest);
    let mut data = TracingData::default();
    (data.formats, data.strings) = (vec![(&b"any"[..], format)], strings);
    data.long_size = if choice & 1 == 0 { 8 } else { 4 };
    // The section itself, instead of one format in a sound section.
    let section = if choice & 2 == 0 { data.encode() } else { format.to_vec() };

    let folder = Folder::default();
    folder.write("perf.data", recording(section, raw)?);
    let trace = folder.open("perf.data")?;
    tracepoints::warnings(&trace);
    commands::script(&trace, &script::Options::default());
    Some(())
}

/// One sample of the tracepoint whose ID is 1.
fn recording(section: Vec<u8>, raw: &[u8]) -> Option<Vec<u8>> {
    let sample_type = SampleType::TID | SampleType::TIME | SampleType::RAW;
    let attr = Attr { pmu_type: 2, config: 1, sample_type, ..Attr::default() };
    let (events, mut features) = ([Event::new("any:event", attr, vec![1])], Features::default());
    features.set(FeatureId::TRACING_DATA, section);
    let out = std::io::Cursor::new(Vec::new());
    let mut writer = Writer::file(out, &Preamble::new(&events, &features)).ok()?;
    let sample_id = SampleId { pid: Some(1), tid: Some(1), time: Some(1), ..SampleId::default() };
    let mut sample = Sample::default();
    (sample.sample_id, sample.raw) = (sample_id, raw);
    let origin = Origin { attr: &attr, misc: CpuMode::KERNEL.into(), sample_id };
    writer.write_from(&origin, &Record::Sample(sample)).ok()?;
    Some(writer.finish().ok()?.into_inner())
}
