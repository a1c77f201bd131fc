use std::fmt::Debug;
use std::str::FromStr;
use std::time::Duration;

use super::*;
use crate::machine::page_size;

#[track_caller]
fn parsed<T: FromStr<Err = ParseError>>(text: &str) -> T {
    text.parse().unwrap()
}

#[track_caller]
fn assert_refuses<T: FromStr<Err = ParseError> + Debug>(texts: &[&str], words: &str) {
    for text in texts {
        let message = text.parse::<T>().expect_err(text).to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn sizes_are_in_powers_of_1024() {
    for (text, bytes) in [("100", 100), ("2k", 2048), ("4MiB", 4 << 20), ("3GB", 3 << 30)] {
        assert_eq!(parsed::<ByteSize>(text), ByteSize(bytes));
        assert_eq!(parsed::<ByteSize>(&ByteSize(bytes).to_string()), ByteSize(bytes));
    }
    assert_refuses::<ByteSize>(&["", "0", "-1", "1,5M", "4X", "M", "99999999999G"], "such as");
}

#[test]
fn ring_sizes_are_pages_or_bytes_and_powers_of_two() {
    let sizes = |text| {
        let RingSizes { data, aux } = parsed(text);
        (data.map(|size| size.0), aux.map(|size| size.0))
    };
    assert_eq!(sizes("8"), (Some(8 * page_size()), None));
    assert_eq!(sizes(",64K"), (None, Some(64 << 10)));
    assert_eq!(sizes("1M,4MiB"), (Some(1 << 20), Some(4 << 20)));
    assert_refuses::<RingSizes>(&["3M", "1M,3000K"], "use 2M or 4M");
    assert_refuses::<RingSizes>(&["512B"], "a page or more");
    assert_refuses::<RingSizes>(&["0", "1,2,4", "x", "9223372036854775809B"], "give pages");
    assert_refuses::<RingSizes>(&["", ","], "DATA,AUX");
}

#[test]
fn switch_output_tells_minutes_from_megabytes() {
    assert_eq!(parsed::<SwitchOutput>("2M"), SwitchOutput::Size(ByteSize(2 << 20)));
    assert_eq!(parsed::<SwitchOutput>("2m"), SwitchOutput::Time(Duration::from_mins(2)));
    assert_eq!(parsed::<SwitchOutput>(" 2 mb"), SwitchOutput::Size(ByteSize(2 << 20)));
    assert_eq!(parsed::<SwitchOutput>("2 min"), SwitchOutput::Time(Duration::from_mins(2)));
    assert_eq!(parsed::<SwitchOutput>("signal"), SwitchOutput::Signal);
    assert_refuses::<SwitchOutput>(&["2", "0s", "soon", "999999999999999d"], "`signal`");
}

#[test]
fn snapshots_call_graphs_and_frequencies_are_spelt_as_in_perf() {
    assert_eq!(parsed::<Snapshot>(""), Snapshot::default());
    assert_eq!(parsed::<Snapshot>("e4096"), Snapshot { at_exit: true, size: Some(ByteSize(4096)) });
    assert_eq!(parsed::<Snapshot>("0x100000").size, Some(ByteSize(1 << 20)));
    assert_refuses::<Snapshot>(&["ee", "x"], "`e`");
    assert_eq!(parsed::<CallGraph>("dwarf"), CallGraph::Dwarf(8192));
    assert_eq!(parsed::<CallGraph>("dwarf,1001"), CallGraph::Dwarf(1008));
    assert_refuses::<CallGraph>(&["lbr", "dwarf,0", "dwarf,65529"], "65528");
    assert_eq!(parsed::<Frequency>("max"), Frequency::Max);
    assert_refuses::<Frequency>(&["0", "fast"], "`max`");
}

#[test]
fn cpu_lists_are_sorted_and_bounded() {
    let cpus: CpuList = parsed("5, 0-2,1 ");
    assert_eq!((cpus.as_slice(), &*cpus.to_string()), (&[0, 1, 2, 5][..], "0-2,5"));
    assert_refuses::<CpuList>(&["", "2-1", "1,", "-1", "0-4000000000"], "0,2-5");
}
