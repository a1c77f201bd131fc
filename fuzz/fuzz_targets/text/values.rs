//! The values of options. Each text goes to every parser.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::LazyLock;

use auxtrace_analysis::{calls, report, script};
use auxtrace_capture as capture;
use auxtrace_decode::{self as decode, OpenOptions, TimeRanges, Trace};
use auxtrace_fuzz::{accepted, commands};

static TRACE: LazyLock<Trace> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/threads/perf.data");
    Trace::open([path], &OpenOptions::default()).unwrap()
});

fn read<T: FromStr<Err: Display>>(text: &str) -> Option<T> {
    accepted(text.parse())
}

pub fn parse(text: &str) {
    read::<calls::Mark>(text);
    read::<report::SortKey>(text);
    read::<capture::ByteSize>(text).map(|size| size.to_string());
    read::<capture::CallGraph>(text);
    read::<capture::Control>(text);
    read::<capture::CpuList>(text);
    read::<capture::Delay>(text);
    read::<capture::Duty>(text);
    read::<capture::Frequency>(text);
    read::<capture::RingSizes>(text);
    read::<capture::Snapshot>(text);
    read::<capture::SwitchOutput>(text);
    accepted(capture::Trigger::parse_slower(text));
    read::<decode::AddressRange>(text);
    read::<decode::CpuModel>(text);
    read::<decode::ElfFile>(text);
    read::<decode::GuestData>(text);
    read::<decode::RawFile>(text);
    read::<decode::Shard>(text);
    read::<decode::vm::TscOffset>(text);
    if let Some(times) = read::<TimeRanges>(text) {
        accepted(times.resolve_in(&TRACE));
        accepted(times.resolve(Some(1..=u64::MAX)));
    }
    let mut options = script::Options::default();
    if let Some(itrace) = read(text) {
        options.itrace = itrace;
    } else if accepted(options.fields.apply(text)).is_none() {
        return;
    }
    commands::script(&TRACE, &options);
}
