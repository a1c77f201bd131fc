//! Programs whose call counts follow from their source, traced by mktrace.

#[path = "../../cli/shards/stacks.rs"]
mod shards;

use std::collections::BTreeMap;
use std::fs;

use crate::mktrace::{Trace, fresh_folder};
use crate::run::{JOBS, Printed, command};

const FLOW: [(&str, u64); 16] = [
    ("probe", 7),
    ("recurse", 30 * 100),
    ("ping", 10_000),
    ("pong", 10_000),
    ("jump_back", 200),
    ("dive", 200 * 5),
    ("leaf", 200),
    ("call_pointer", 300),
    ("jump_to_pointer", 300),
    ("pointee", 600),
    ("compare", 40),
    ("red", 1),
    ("red_step", 50),
    ("blue_step", 50),
    ("yield", 100),
    ("schedule", 1),
];

const EXCEPTIONS: [(&str, u64); 7] = [
    ("probe", 21),
    ("attempt", 20),
    ("pass_on", 20),
    ("descend", 60),
    ("fail", 20),
    ("Guard::~Guard", 60),
    ("handled", 10),
];

struct Program(Trace);

impl Program {
    /// Small PSB periods make every kind of move meet a synchronisation point.
    fn traced(name: &'static str, compiler: &str, flags: &str, source: &str) -> Self {
        let folder = fresh_folder(name);
        let here = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conformance/stacks/");
        fs::copy(format!("{here}{source}"), folder.join(source)).unwrap();
        command(compiler, &folder, &format!("{flags} -o program {source}")).text();
        let arch = if compiler.starts_with("aarch64") { "--arch arm64" } else { "" };
        Self(Trace::of_command(folder, name, &format!("{arch} --psb-period 0"), "./program"))
    }

    fn assert_calls(&self, expected: &[(&str, u64)]) {
        let all =
            JOBS.map(|jobs| self.0.auxtrace(&format!("calls --json --strict -j {jobs}")).json());
        assert!(all.iter().all(|each| *each == all[0]));
        let marks = [expected[0].0, expected[1].0];
        let merged = shards::assert_stacks_merge(&self.0.folder.join(self.0.file()), None, marks);
        for functions in [&all[0], &merged].map(|it| it["functions"].as_array().unwrap()) {
            for &(name, calls) in expected {
                let found = functions.iter().filter(|function| function["name"] == name);
                let found: Vec<_> = found.map(|it| it["calls"].as_u64().unwrap()).collect();
                assert_eq!(found, [calls], "{name}");
            }
        }
    }

    /// Each function's distinct stacks, from the outermost frame to its caller.
    fn callers(&self) -> BTreeMap<String, Vec<Vec<String>>> {
        let mut callers = BTreeMap::<_, Vec<_>>::new();
        for line in self.0.auxtrace("export --format folded").text().lines() {
            let mut frames: Vec<_> =
                line.rsplit_once(' ').unwrap().0.split(';').map(String::from).collect();
            callers.entry(frames.pop().unwrap()).or_default().push(frames);
        }
        callers
    }

    /// `main` is always as deep as it began, and nothing is more than `most` deeper.
    fn assert_depth_returns(&self, main: &str, probe: &str, most: usize) {
        let callers = self.callers();
        let [outside] = &callers[main][..] else { panic!("{:?}", callers[main]) };
        assert_eq!(callers[probe], [[&outside[..], &[main.to_owned()]].concat()]);
        let deepest = callers.values().flatten().max_by_key(|stack| stack.len()).unwrap();
        assert!(deepest.len() <= outside.len() + most, "{deepest:?}");
    }

    fn assert_sole_caller(&self, expected: &[(&str, &str)]) {
        let callers = self.callers();
        for &(callee, caller) in expected {
            let found: Vec<_> = callers[callee].iter().map(|stack| stack.last().unwrap()).collect();
            assert_eq!(found, [caller], "{callee}");
        }
    }

    fn assert_flow(&self) {
        self.assert_calls(&FLOW);
        // A thunk may sit on top of the recursion.
        self.assert_depth_returns("main", "probe", 101);
        self.assert_sole_caller(&[("red_step", "red"), ("blue_step", "blue")]);
    }

    fn assert_exceptions(&self) {
        self.assert_calls(&EXCEPTIONS);
        self.assert_depth_returns("main", "probe", 24);
    }
}

#[test]
#[ignore = "needs mktrace"]
fn recursion_tail_calls_longjmp_and_coroutines() {
    for (name, flags) in [("stacks-c", "-O2"), ("stacks-c-static", "-O2 -static")] {
        Program::traced(name, "gcc", flags, "flow.c").assert_flow();
    }
}

#[test]
#[ignore = "needs mktrace"]
fn retpolines_and_return_thunks() {
    for (name, kind) in [("stacks-thunk", "thunk"), ("stacks-thunk-inline", "thunk-inline")] {
        let flags = format!(
            "-O2 -fcf-protection=none -fno-plt -mindirect-branch={kind} -mfunction-return={kind}"
        );
        Program::traced(name, "gcc", &flags, "flow.c").assert_flow();
    }
}

#[test]
#[ignore = "needs mktrace and an AArch64 compiler"]
fn the_same_on_arm64() {
    Program::traced("stacks-c-arm64", "aarch64-linux-gnu-gcc", "-O2", "flow.c").assert_flow();
}

#[test]
#[ignore = "needs mktrace"]
fn exceptions() {
    for (name, flags) in [("stacks-cc", "-O2"), ("stacks-cc-unoptimised", "-O0")] {
        Program::traced(name, "g++", flags, "exceptions.cc").assert_exceptions();
    }
}

#[test]
#[ignore = "needs mktrace and an AArch64 compiler"]
fn exceptions_on_arm64() {
    Program::traced("stacks-cc-arm64", "aarch64-linux-gnu-g++", "-O2", "exceptions.cc")
        .assert_exceptions();
}

#[test]
#[ignore = "needs mktrace"]
fn rust_panics() {
    let program = Program::traced("stacks-rust", "rustc", "-O --edition 2024", "panics.rs");
    program.assert_calls(&[
        ("panics::probe", 12),
        // Twice the 16th Fibonacci number, less one.
        ("panics::fibonacci", 1973),
        ("<panics::Square as panics::Shape>::area", 100),
        ("panics::attempt", 10),
        ("panics::fail", 40),
    ]);
    program.assert_depth_returns("panics::main", "panics::probe", 24);
}
