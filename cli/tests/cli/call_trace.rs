//! `script`'s stacks and `--last`, on programs whose calls are known from their source.

use auxtrace_pt_packets::{Ip, Packet, Tnt};

use crate::support::{Scratch, demo, demo_trace};

const DEMOS: [&str; 2] = ["perf.data", "arm64.data"];

fn script(input: &str, arguments: &str) -> String {
    let run = Scratch::new().run(&format!("script {arguments} {}", demo(input).display()));
    assert_eq!(run.status, Some(0), "{run:?}");
    run.out
}

/// The depth and name of each line that has the flag `call`.
fn calls(input: &str, arguments: &str) -> Vec<(usize, String)> {
    let text = script(input, &format!("--itrace=c -F flags,callindent {arguments}"));
    let names = text.lines().filter(|line| line.starts_with("  call ")).map(|line| &line[24..]);
    names.map(|it| ((it.len() - it.trim_start().len()) / 4, it.trim().to_owned())).collect()
}

#[test]
fn calls_are_as_deep_as_the_source_has_them() {
    for input in DEMOS {
        let calls = calls(input, "");
        let count =
            |depth, name: &str| calls.iter().filter(|it| it.0 == depth && it.1 == name).count();
        assert_eq!((count(3, "next_random"), count(3, "is_prime")), (2000, 2000), "{input}");
        let outer: Vec<_> = calls.iter().filter(|it| it.0 <= 2).map(|it| &*it.1).collect();
        let expected = ["main", "fill", "quicksort", "count_primes", "print_number", "system_call"];
        assert_eq!(outer, expected, "{input}");
        assert_eq!(calls, self::calls(input, "-j 3"));
    }
}

#[test]
fn a_graph_holds_only_what_its_functions_call() {
    for input in DEMOS {
        let mut calls = calls(input, "--graph-function fill,print_number");
        assert_eq!(calls.len(), 2003, "{input}");
        calls.dedup();
        let names: Vec<_> = calls.iter().map(|it| &*it.1).collect();
        assert_eq!(names, ["fill", "next_random", "print_number", "system_call"]);
    }
}

#[test]
fn an_unknown_function_is_answered_with_near_names() {
    let arguments =
        format!("script --call-trace --graph-function quiksort {}", demo("perf.data").display());
    Scratch::new().run(&arguments).assert_fails(1, "quicksort");
}

#[test]
fn a_call_chain_leads_back_to_the_start() {
    for input in DEMOS {
        let text = script(input, "--itrace=i50000ig -F ip,sym -S is_prime");
        let names: Vec<_> = text.lines().filter_map(|it| it.split_whitespace().nth(1)).collect();
        assert!(names.len() >= 8);
        for chain in names.chunks(4) {
            assert_eq!(chain, ["is_prime", "count_primes", "main", "_start"], "{input}");
        }
    }
}

#[test]
fn a_branch_stack_is_the_branches_before_its_sample() {
    for input in DEMOS {
        let mut branches = Vec::new();
        for line in script(input, "--itrace=i1009ibl70 -F ip,addr,brstack -j 2").lines() {
            let words: Vec<_> = line.split_whitespace().collect();
            if let [from, "=>", to] = words[..] {
                branches.push(format!("0x{from}/0x{to}/-/-/-/0/"));
            } else {
                let expected: Vec<_> = branches.iter().rev().take(70).map(String::as_str).collect();
                assert_eq!(words[2..], expected[..], "{input}");
            }
        }
        assert!(branches.len() > 100_000);
    }
}

#[test]
fn a_source_line_is_the_one_that_holds_the_call() {
    let source = std::fs::read_to_string(demo("demo.c")).unwrap();
    let number = source.lines().position(|line| line.contains("\tfill(numbers")).unwrap() + 1;
    let text = script("perf.data", "--itrace=c -F ip,addr,sym,srcline -S main");
    assert!(text.contains(&format!(" fill\n  demo.c:{number}\n")), "{text}");
}

#[test]
fn damaged_dwarf_gets_one_warning_and_absent_dwarf_none() {
    let (scratch, _) = demo_trace("perf");
    let listing = |jobs| scratch.run(&format!("script --itrace=i100000i -F ip,srcline -j {jobs}"));
    let mut file = std::fs::read(demo("demo")).unwrap();
    // By `readelf -S`: `.debug_line`, and then `.debug_info` too.
    for section in [0x2a88..0x2d0b, 0x2207..0x28a5] {
        file[section].fill(0xff);
        scratch.write("demo", &file);
        for run in [1, 3].map(listing) {
            run.assert_warns("demo has damaged DWARF");
            assert_eq!((run.status, run.err.lines().count()), (Some(0), 1));
            assert!(run.out.contains("demo[") && !run.out.contains("demo.c:"));
        }
        scratch.run("report --sort srcline").assert_warns("demo has damaged DWARF");
    }
    let name = file.windows(12).position(|it| it == b".debug_line\0").unwrap();
    file[name] = b'_';
    scratch.write("demo", &file);
    assert_eq!(listing(1).err, "");
}

#[test]
fn the_last_lines_are_the_end_of_the_whole_listing() {
    // The second and third need more of the trace than is first tried; the third has too few lines.
    for (input, listing, count) in [
        ("perf.data", "--call-ret-trace", 30),
        ("perf.data", "--itrace=i9973ig2 -F ip,sym -G", 100),
        ("arm64.data", "--call-trace -S main", 10),
    ] {
        let whole = script(input, listing);
        let whole: Vec<_> = whole.lines().map(str::trim_end).collect();
        let last = script(input, &format!("{listing} --last {count}"));
        let last: Vec<_> = last.lines().map(str::trim_end).collect();
        assert!(!last.is_empty());
        assert_eq!(last, whole[whole.len().saturating_sub(count)..], "{listing}");
    }
}

#[test]
fn images_are_padded_as_by_perf() {
    let line = format!(": ({:50})\t    {:28}\n", "/tmp/auxtrace-demo/demo", "main");
    assert!(script("perf.data", "--call-trace -S _start").contains(&line));
}

#[test]
fn a_million_nested_calls_make_short_lines() {
    const CALLS: usize = 1_000_020;
    // `jz` over a call to the `jz`; it is never taken.
    let code = [0x74, 0x05, 0xe8, 0xf9, 0xff, 0xff, 0xff];
    let start = [Packet::Psb, Packet::PsbEnd, Packet::TipPge(Ip::Full(0x1000))];
    let turns = std::iter::repeat_n(Packet::ShortTnt(Tnt { bits: 0, count: 6 }), CALLS / 6 + 1);
    let trace: Vec<u8> =
        start.into_iter().chain(turns).flat_map(|it| it.encode().unwrap().to_vec()).collect();
    let scratch = Scratch::with(&[("code", &code), ("trace", &trace)]);
    let run = scratch.run("script trace --raw code:0x1000 --itrace=c -F callindent --max-stack 2");
    let line = run.out.lines().nth(CALLS - 1).unwrap();
    assert_eq!(line.trim_end(), format!("        [{CALLS}] {:16x}", 0x1000));
    assert!(run.out.len() < CALLS * 70);
}
