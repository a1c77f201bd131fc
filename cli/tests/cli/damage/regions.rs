//! The parts of a sound file, so that its small headers are hit as often as its large contents.

use std::ops::Range;

use auxtrace_perf_data::{Format, PerfData, RecordType, is_perf_data};

type Classes = Vec<Vec<Range<usize>>>;

/// Regions by class, none of which is empty.
pub fn regions(bytes: &[u8]) -> Classes {
    let mut classes = if is_perf_data(bytes) {
        of_recording(bytes)
    } else if bytes.starts_with(b"\x7fELF") {
        of_executable(bytes)
    } else {
        Vec::new()
    };
    classes.push(vec![0..bytes.len(), 0..bytes.len().min(64)]);
    for class in &mut classes {
        class.retain(|region| !region.is_empty() && region.end <= bytes.len());
    }
    classes.retain(|class| !class.is_empty());
    classes
}

fn number(bytes: &[u8], at: usize, width: usize) -> usize {
    bytes[at..at + width].iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
}

/// The offset and the size that stand at `at`.
fn section(bytes: &[u8], at: usize) -> Range<usize> {
    let start = number(bytes, at, 8);
    start..start + number(bytes, at + 8, 8)
}

/// The header, the features, the trace, the records, and those among them that describe the trace.
fn of_recording(bytes: &[u8]) -> Classes {
    let data = PerfData::parse(bytes.to_vec().into()).unwrap();
    let [mut header, mut features, mut trace, mut records, mut setup] = [const { Vec::new() }; 5];
    for record in data.records() {
        let start = record.offset() as usize;
        let end = start + record.bytes().len();
        trace.push(end..end + record.payload().len());
        records.push(start..end + record.payload().len());
        match record.kind() {
            RecordType::ATTR => header.push(start..end),
            RecordType::FEATURE => features.push(start..end),
            RecordType::AUXTRACE_INFO
            | RecordType::TIME_CONV
            | RecordType::AUXTRACE
            | RecordType::AUX => {
                setup.push(start..end);
            }
            _ => {}
        }
    }
    if data.format() == Format::File {
        header = vec![0..104, section(bytes, 24)];
        let count: u32 = bytes[72..104].iter().map(|byte| byte.count_ones()).sum();
        let start = section(bytes, 40).end;
        let table = start..start + 16 * count as usize;
        features = table.clone().step_by(16).map(|at| section(bytes, at)).chain([table]).collect();
    }
    vec![header, features, trace, records, setup]
}

/// The file's header, those of its segments and of its sections, and the sections.
fn of_executable(bytes: &[u8]) -> Classes {
    let entries = |start, count, size| -> Vec<_> {
        let start = number(bytes, start, 8);
        (0..number(bytes, count, 2))
            .map(|nth| start + nth * size..start + (nth + 1) * size)
            .collect()
    };
    let (mut headers, sections) = (entries(32, 56, 56), entries(40, 60, 64));
    headers.push(16..64);
    let contents: Vec<_> = sections.iter().map(|it| section(bytes, it.start + 24)).collect();
    vec![headers, sections, contents.clone(), contents]
}
