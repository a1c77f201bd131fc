//! `perf.data` as a file, a pipe and compressed records, read by each command.

#![no_main]

use auxtrace_decode::{Live, OpenOptions};
use auxtrace_fuzz::{Folder, accepted, commands, split};
use auxtrace_perf_data::{Bytes, PerfData, RecordType};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    run(input);
});

fn run(input: &[u8]) -> Option<()> {
    let (&[choice, command], bytes) = input.split_first_chunk()?;
    match choice % 4 {
        0 => open(bytes, command),
        1 => open(&with_compressed_records(bytes), command),
        2 => follow(bytes, command),
        _ => parse(bytes),
    }
}

fn open(bytes: &[u8], command: u8) -> Option<()> {
    let folder = Folder::with_programs();
    folder.write("perf.data", bytes);
    commands::run(&folder.open("perf.data")?, command);
    Some(())
}

/// The first piece as it is, and the rest compressed, in records that cut it anywhere.
fn with_compressed_records(bytes: &[u8]) -> Vec<u8> {
    let (head, records) = split(bytes);
    let mut pipe = head.to_vec();
    for part in zstd::bulk::compress(records, 1).unwrap().chunks(200) {
        pipe.extend(RecordType::COMPRESSED.0.to_le_bytes());
        pipe.extend([0, 0]);
        pipe.extend((8 + part.len() as u16).to_le_bytes());
        pipe.extend(part);
    }
    pipe
}

/// As from a recorder that is still running.
fn follow(bytes: &[u8], command: u8) -> Option<()> {
    let folder = Folder::with_programs();
    let mut options = OpenOptions::default();
    options.symfs = Some(folder.path(""));
    let (mut live, first) = accepted(Live::open(bytes, &options))?;
    let Some(mut trace) = first else {
        commands::run(&accepted(live.into_whole())?, command);
        return Some(());
    };
    loop {
        commands::run(&trace, command);
        trace = accepted(live.next_instalment())??;
    }
}

fn parse(bytes: &[u8]) -> Option<()> {
    let data = accepted(PerfData::parse(Bytes::copy_from_slice(bytes)))?;
    for raw in data.records() {
        std::hint::black_box((raw.sample_id(), accepted(raw.parse())));
    }
    let all = data.features();
    std::hint::black_box((
        (all.hostname(), all.os_release(), all.arch(), all.cpuid(), all.cmdline()),
        (all.cpu_counts(), all.pmu_mappings(), all.auxtrace_index(), all.tracing_data()),
        (all.build_ids().count(), all.bpf_functions().count(), all.clock_data(), all.series_part()),
    ));
    Some(())
}
