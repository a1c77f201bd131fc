//! `Region` with whatever this machine has. A software event takes the same path as a trace.

use std::fs;
use std::hint::black_box;
use std::panic::catch_unwind;
use std::path::Path;
use std::thread;

use auxtrace_capture::{Diagnosis, Options, Region};
use auxtrace_decode::{OpenOptions, Trace};
use auxtrace_perf_data::Record;

use super::{capture, describe, longest_collatz};

fn described(path: &Path) -> String {
    let mut text = Vec::new();
    describe(path, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn sampling(path: &Path) -> Options {
    let mut options = Options::default();
    (options.events, options.output) = (vec!["cpu-clock:u".into()], path.into());
    options
}

/// How many samples are in functions whose names end so.
fn samples_in(path: &Path, function: &str) -> usize {
    let trace = Trace::open([path], &OpenOptions::default()).unwrap();
    assert!(trace.is_whole(), "{:?}", trace.warnings());
    let spaces = trace.sideband().address_spaces();
    let is_inside = |record: Record<'_>| {
        let Record::Sample(sample) = record else { return None };
        let (ip, id) = (sample.ip?, sample.sample_id);
        let mapping = spaces.find(spaces.view(id.pid?, id.time?), ip)?;
        Some(mapping.image.symbol_at(mapping.offset_of(ip))?.name.ends_with(function))
    };
    let records = trace.recordings()[0].data.records();
    records.filter(|record| is_inside(record.parse().unwrap()) == Some(true)).count()
}

#[inline(never)]
fn elsewhere() {
    let mut left = 5_000_000;
    while black_box(left) > 0 {
        left -= 1;
    }
}

#[test]
fn the_region_is_traced_or_doctor_says_why_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("region.data");
    let result = capture(None, &path);
    if let Some(fault) = Diagnosis::of_this_machine().faults.last() {
        let error = result.unwrap_err().to_string();
        assert!(error.ends_with(&fault.to_string()), "{error}");
        assert!(!path.exists());
    } else {
        result.unwrap();
        assert!(described(&path).contains("longest_collatz"));
    }
}

#[test]
fn a_trace_is_described_by_function() {
    let demo = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/demo/perf.data");
    let text = described(&demo);
    assert!(text.starts_with("1,950,833 instructions") && text.contains("is_prime"), "{text}");
}

#[test]
fn options_that_need_a_supervisor_are_refused() {
    let mut options = Options::default();
    options.target.all_cpus = true;
    let error = Region::start(&options).err().unwrap();
    assert!(error.to_string().contains("cannot have a target"), "{error}");
}

#[test]
#[ignore = "needs perf events"]
fn the_example_samples_its_region() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("region.data");
    // 26,623 takes 307 steps: OEIS A006877 and A006878.
    assert_eq!(capture(Some("cpu-clock:u".into()), &path).unwrap(), 307);
    assert!(samples_in(&path, "longest_collatz") > 0);
    assert!(described(&path).ends_with(" samples, and no trace\n"));
}

#[test]
#[ignore = "needs perf events"]
fn other_threads_and_times_are_left_out() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("region.data");
    elsewhere();
    let region = Region::start(&sampling(&path)).unwrap();
    thread::spawn(elsewhere).join().unwrap();
    black_box(longest_collatz(black_box(30_000)));
    region.finish().unwrap();
    elsewhere();
    assert!(samples_in(&path, "longest_collatz") > 0);
    assert_eq!(samples_in(&path, "elsewhere"), 0);
}

#[test]
#[ignore = "needs perf events"]
fn a_panic_completes_the_file_and_the_earlier_one_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("region.data");
    fs::write(&path, "earlier").unwrap();
    let result = catch_unwind(|| {
        let _region = Region::start(&sampling(&path)).unwrap();
        elsewhere();
        panic!("inside the region");
    });
    assert_eq!(result.unwrap_err().downcast_ref(), Some(&"inside the region"));
    assert!(samples_in(&path, "elsewhere") > 0);
    assert_eq!(fs::read(folder.path().join("region.data.old")).unwrap(), b"earlier");
}
