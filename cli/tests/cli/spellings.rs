//! Options' values as people type them. A tab stands for a space, which would split the words.

use crate::recording::{SHORT_BURST, burst, programs};
use crate::support::demo_trace;

#[test]
fn addresses_and_numbers_take_hex_of_either_case() {
    let scratch = programs();
    scratch.write("pt", burst(1));
    for options in [
        "--raw short:0X1000 --mtc-freq 0x3 --nom-freq 0X1C -j \t1",
        "--raw short:00001000 --filter-range 1000-1FFF",
        "--raw short:\t4096\t --cpuid-0x15.eax 0x2 --cpuid-0x15.ebx 0xB0",
    ] {
        let run = scratch.run(&format!("stats --json pt {options}"));
        assert_eq!(run.instructions(), SHORT_BURST, "{options}");
    }
}

#[test]
fn an_address_that_may_be_hex_or_decimal_is_refused() {
    for option in ["--raw short:401000", "--elf short:401000", "--filter-range 401000-402000"] {
        programs().run(&format!("stats pt {option}")).assert_fails(2, "0x");
    }
}

#[test]
fn spaces_in_lists_and_ranges_change_nothing() {
    let (scratch, _) = demo_trace("perf");
    let lines = |options: &str| scratch.run(&format!("script --itrace=b {options}")).out;
    let window = "--time 4993.00001,4993.00002";
    for (typed, plain) in [
        ("--time 4993.00001,\t4993.00002".to_owned(), window.to_owned()),
        (format!("{window} -F \tip,\tsym --dsos x,\tdemo"), format!("{window} -F ip,sym")),
        (format!("{window} --comms x,\tdemo --last \t3"), format!("{window} --last 3")),
    ] {
        let expected = lines(&plain);
        assert!(!expected.is_empty() && lines(&typed) == expected, "{typed}");
    }
}
