//! `export`'s formats that are made from counts. `demo.c` says what they must hold.

use std::fs;

use serde_json::Value;

use crate::support::{Scratch, demo};

const TEXT_FORMATS: [&str; 5] = ["llvm-profgen", "autofdo", "bolt", "lcov", "edges"];

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    for name in ["demo", "demo-arm64", "perf.data", "arm64.data"] {
        scratch.write(name, fs::read(demo(name)).unwrap());
    }
    scratch
}

fn export(scratch: &Scratch, arguments: &str) -> String {
    let run = scratch.run(&format!("export --format {arguments}"));
    assert_eq!(run.status, Some(0), "{run:?}");
    run.out
}

fn total(edges: &str) -> u64 {
    edges.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    let places: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(old)).collect();
    assert!(!places.is_empty());
    for at in places {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
}

#[test]
fn edges_add_up_to_the_taken_branches() {
    let scratch = scratch();
    for name in ["perf", "arm64"] {
        let truth = fs::read(demo(&format!("{name}.truth.json"))).unwrap();
        let truth: Value = serde_json::from_slice(&truth).unwrap();
        let edges = export(&scratch, &format!("edges {name}.data"));
        assert_eq!(total(&edges), truth["taken_branches"]);
    }
}

#[test]
fn lcov_counts_calls_and_lines() {
    let source = fs::read_to_string(demo("demo.c")).unwrap();
    let line = source.lines().position(|line| line.contains("* 1664525")).unwrap() + 1;
    for input in ["perf.data", "arm64.data"] {
        let lcov = export(&scratch(), &format!("lcov {input}"));
        for row in ["SF:demo.c", "FNDA:2000,is_prime", "FNDA:1,main", &format!("DA:{line},2000")] {
            assert!(lcov.lines().any(|line| line == row), "{row} in {lcov}");
        }
    }
}

#[test]
fn the_only_program_is_chosen_and_named() {
    let scratch = scratch();
    for format in &TEXT_FORMATS[..4] {
        let run = scratch.run(&format!("export --format {format}"));
        assert!(
            run.err.starts_with("auxtrace: note: exporting /tmp/auxtrace-demo/demo;"),
            "{run:?}"
        );
        let named = scratch.run(&format!("export --format {format} --binary demo -o - -j 3"));
        assert_eq!((&*named.out, &*named.err), (&*run.out, ""));
        assert_eq!(export(&scratch, &format!("{format} -o out")), "");
        assert_eq!(fs::read_to_string(scratch.path("out")).unwrap(), run.out);
    }
}

#[test]
fn of_two_programs_one_must_be_named() {
    let scratch = scratch();
    let both = "export --format bolt perf.data arm64.data";
    let run = scratch.run(both);
    run.assert_fails(1, "--binary PATH|BUILD-ID; these ran: /tmp/auxtrace-demo/demo (");
    let id = &run.err.split_once("demo-arm64 (").unwrap().1[..40];
    let alone = export(&scratch, "bolt arm64.data");
    for name in [id, &id[..8], "demo-arm64", "/tmp/auxtrace-demo/demo-arm64"] {
        assert_eq!(scratch.run(&format!("{both} --binary {name}")).out, alone, "{name}");
    }
    scratch.run(&format!("{both} --binary other")).assert_fails(1, "no code of other ran");
    // A file of the right name is not enough.
    let run = scratch.run("export --format bolt arm64.data --binary demo");
    run.assert_fails(1, "no code of demo ran");
}

#[test]
fn recordings_are_summed_by_build_id() {
    let scratch = scratch();
    let mut moved = fs::read(demo("perf.data")).unwrap();
    replace(&mut moved, b"auxtrace-demo/demo", b"auxtrace-demo/copy");
    scratch.write("other/perf.data", moved);
    scratch.write("other/copy", fs::read(demo("demo")).unwrap());
    let inputs = "perf.data other/perf.data perf.data";
    assert!(export(&scratch, &format!("lcov {inputs}")).contains("FNDA:6000,is_prime\n"));
    let once = total(&export(&scratch, "edges"));
    assert_eq!(total(&export(&scratch, &format!("edges {inputs}"))), 3 * once);
}

#[test]
fn drcov_lists_each_file() {
    let scratch = scratch();
    export(&scratch, "drcov perf.data arm64.data -o log");
    let log = drcov::from_file(scratch.path("log")).unwrap();
    let modules: Vec<_> = log.modules.iter().map(|it| (&*it.path, it.base)).collect();
    let paths = ["/tmp/auxtrace-demo/demo", "/tmp/auxtrace-demo/demo-arm64"];
    assert_eq!(modules, paths.map(|path| (path, 0x40_0000)));
    for (id, name) in [(0, "demo"), (1, "demo-arm64")] {
        let entry = fs::read(demo(name)).unwrap()[24..32].try_into().map(u64::from_le_bytes);
        let start = u32::try_from(entry.unwrap() - 0x40_0000).unwrap();
        assert!(log.basic_blocks.iter().any(|it| (it.module_id, it.start) == (id, start)));
    }
}

#[test]
fn hostile_names_stay_text() {
    let mut program = fs::read(demo("demo")).unwrap();
    replace(&mut program, b"is_prime", b"a,\nDA:\x1b\xff");
    replace(&mut program, b"demo.c", b"\nSF:/x");
    let mut recording = fs::read(demo("perf.data")).unwrap();
    replace(&mut recording, b"auxtrace-demo/", b"a, 1\nBB Table/");
    let scratch = Scratch::with(&[("demo", &program), ("perf.data", &recording)]);
    let run = scratch.run("export --format lcov");
    assert_eq!(run.err.lines().count(), 1, "{run:?}");
    assert!(run.out.contains("FNDA:2000,a\\x2c\\x0aDA:\\x1b\u{fffd}\n"), "{run:?}");
    assert_eq!(run.out.lines().filter(|line| line.starts_with("SF:")).count(), 1);
    export(&scratch, "drcov -o log");
    let log = drcov::from_file(scratch.path("log")).unwrap();
    assert_eq!(log.modules[0].path, r"/tmp/a\x2c 1\x0aBB Table/demo");
}

#[test]
fn wrong_outputs_are_refused() {
    let scratch = scratch();
    scratch.run("export --format drcov").assert_fails(1, "name a file with -o");
    scratch.run("export --format edges -o perf.data").assert_fails(1, "is an input");
    scratch.run("export --format bolt --binary demo -o demo").assert_fails(1, "is an input");
    let run = scratch.run("export --format bolt --pid 1 -o out");
    run.assert_warns("the selection holds none");
    assert!(run.status == Some(1) && run.err.contains("error: no instruction was"), "{run:?}");
    assert!(!scratch.path("out").exists());
}
