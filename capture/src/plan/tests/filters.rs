use std::fs;
use std::process::Command;

use auxtrace_perf_data::{AuxtraceInfo, TimeConv};
use tempfile::TempDir;

use super::{assert_refuses, plan, run, with_info};
use crate::machine::fake::Fake;

const MARK: &str = "<the code starts here>";

/// Builds a program whose symbols lie at known distances from [`MARK`], with addresses that differ
/// from their file offsets. Gives its path, and the offset of the mark.
fn program(folder: &TempDir) -> (String, usize) {
    let symbol = |name, size| {
        format!(".type {name}, %function\n{name}: .zero {size}\n.size {name}, {size}\n")
    };
    let first = format!(
        ".text\n.globl _start\n_start: .ascii \"{MARK}\"\n.org 0x20\n{}{}{}",
        symbol("first", 0x10),
        symbol("twin", 0x8),
        symbol("last", 0x28)
    );
    let folder = fs::canonicalize(folder).unwrap();
    fs::write(folder.join("a.s"), first).unwrap();
    fs::write(
        folder.join("b.s"),
        format!(".text\n{}.weak alias\n.set alias, twin\n", symbol("twin", 0x4)),
    )
    .unwrap();
    run(Command::new("cc")
        .current_dir(&folder)
        .args("-nostdlib -static -o program a.s b.s".split(' ')));
    let path = folder.join("program");
    let bytes = fs::read(&path).unwrap();
    let mark = bytes.windows(MARK.len()).position(|window| window == MARK.as_bytes()).unwrap();
    (path.to_str().unwrap().to_owned(), mark)
}

fn filter(fake: &Fake, words: &str) -> String {
    plan(fake, words).events[0].filter.clone().unwrap()
}

#[test]
fn symbols_become_file_offsets() {
    let (folder, fake) = (TempDir::new().unwrap(), Fake::skylake());
    let (path, mark) = program(&folder);
    let at = |offset: usize, size: usize| format!("{:#x}/{size:#x}@{path}", mark + offset);
    let whole = fs::metadata(&path).unwrap().len();
    for (text, expected) in [
        ("filter first @ FILE", format!("filter {}", at(0x20, 0x10))),
        ("filter alias @ FILE", format!("filter {}", at(0x60, 4))),
        ("filter first/last@FILE", format!("filter {}", at(0x20, 0x40))),
        ("filter first / 4 @FILE", format!("filter {}", at(0x20, 4))),
        ("filter * @ FILE", format!("filter 0x0/{whole:#x}@{path}")),
        ("filter 0x10/32 @ FILE", format!("filter 0x10/0x20@{path}")),
        (
            "filter twin #2 @ FILE , tracestop twin#1 @ FILE",
            format!("filter {},stop {}", at(0x60, 4), at(0x30, 8)),
        ),
    ] {
        let plan = plan(&fake, &format!("--filter {}", text.replace("FILE", &path)));
        assert_eq!(plan.events[0].filter.as_ref(), Some(&expected));
        with_info(&plan, TimeConv::default(), |info| {
            assert!(matches!(info, AuxtraceInfo::IntelPt(pt) if pt.filter == expected.as_bytes()));
        });
    }
    assert_eq!(
        filter(&Fake::juno(&[0]), &format!("--filter start first @ {path} stop last @ {path}")),
        format!("start {:#x}@{path},stop {:#x}@{path}", mark + 0x20, mark + 0x38)
    );
}

#[test]
fn bad_filters_are_refused_with_what_would_do() {
    let folder = TempDir::new().unwrap();
    let (path, _) = program(&folder);
    for (text, problem, fix) in [
        ("filter firts @ FILE", "no symbol `firts`", "such as: first"),
        ("filter twin @ FILE", "2 of `twin`", "`twin #2`"),
        ("filter twin #3 @ FILE", "2 of `twin`", "`twin #1`"),
        ("filter last / first @ FILE", "extent", "later symbol"),
        ("filter 0x10 @ FILE", "extent", "size"),
        ("filter 2 / 0xffffffffffffffff @ FILE", "extent", "size"),
        ("filter first @ FILE.none", "No such file", "a program"),
        ("filter first @ /", "not a readable ELF", "a program"),
        ("filter first @ FILE; -a", "whole CPUs", "-p"),
        ("filter first", "names no file", "@ FILE"),
        ("start first @ FILE", "kinds of filter", "tracestop"),
        ("filter a filter b filter c", "takes 2", "FIRST / LAST"),
        ("first @ FILE", "not an address filter", "tracestop"),
        ("filter first @", "not an address filter", "tracestop"),
    ] {
        let words = format!("--filter {}", text.replace("FILE", &path));
        assert_refuses(&Fake::skylake(), &[(&words, problem, fix)]);
    }
    assert_refuses(&Fake::juno(&[0]), &[("--filter filter a, start b", "kinds", "either")]);
}

#[test]
fn a_kernel_symbol_reaches_to_the_next() {
    let words = "-e intel_pt//k; --filter filter schedule";
    let symbols = "ffffffff81000100 T schedule\nffffffff81000100 t alias\nffffffff81000180 t next";
    let fake = Fake::skylake().with("proc/kallsyms", symbols);
    assert_eq!(filter(&fake, words), "filter 0xffffffff81000100/0x80");
    let fake = fake.with("proc/kallsyms", "0000000000000000 T schedule");
    assert_refuses(&fake, &[(words, "hides", "kptr_restrict=0")]);
}

#[test]
fn tracing_is_restarted_only_where_that_changes_nothing() {
    let program = std::env::current_exe().unwrap();
    let in_file = format!("--filter filter 0x10/4 @ {}", program.display());
    let in_kernel = "-e intel_pt//k; --filter filter 0xffffffff81000000/16";
    for (words, expected) in [
        ("", Some("")),
        (in_kernel, Some("filter 0xffffffff81000000/0x10")),
        (&format!("{in_kernel}, tracestop 0xffffffff82000000/16"), None),
        (&in_file, None),
        ("-S", None),
        ("-e cpu-clock:u", None),
    ] {
        assert_eq!(plan(&Fake::skylake(), words).restarting_filter(), expected, "{words}");
    }
    assert_eq!(plan(&Fake::juno(&[0]), "").restarting_filter(), None);
}
