//! `record --emulate` against mktrace's truth, perf, and programs whose calls are known.

mod live;
mod outputs;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::mktrace::fresh_folder;
use crate::perf;
use crate::run::{Printed, assert_same_text, auxtrace, command, hex, shared};

const SEGMENTATION_FAULT: i32 = 128 + 11;

#[derive(Clone, Copy)]
struct Target {
    name: &'static str,
    /// What the names of its compiler and disassembler start with.
    tools: &'static str,
    /// mktrace's name for it, and the processor that mktrace emulates.
    arch: &'static str,
    cpu: &'static str,
    options: &'static str,
}

const X86: Target = Target { name: "x86", tools: "", arch: "", cpu: "max", options: "" };
const ARM: Target = Target {
    name: "arm",
    tools: "aarch64-linux-gnu-",
    arch: "--arch arm64",
    cpu: "cortex-a53",
    options: "--sysroot /usr/aarch64-linux-gnu",
};

/// A folder with `scenes.c` built in it.
struct Stage {
    folder: PathBuf,
    target: Target,
    front_end: &'static str,
}

impl Stage {
    fn new(test: &str, target: Target, front_end: &'static str, linking: &str) -> Self {
        let folder = fresh_folder(&format!("emulation-{test}-{}{front_end}", target.name));
        fs::write(folder.join("scenes.c"), include_str!("scenes.c")).unwrap();
        let arguments = format!("-O1 -D_GNU_SOURCE -pthread {linking} -o scenes scenes.c");
        command(format!("{}gcc", target.tools), &folder, &arguments).text();
        Self { folder, target, front_end }
    }

    fn record(&self, arguments: &str) -> Command {
        self.auxtrace(&format!(
            "record --emulate {} {} {arguments}",
            self.target.options, self.front_end
        ))
    }

    fn auxtrace(&self, arguments: &str) -> Command {
        auxtrace(&self.folder, arguments)
    }

    /// The trace must have no errors or gaps.
    fn stats(&self, input: &str) -> Value {
        let stats = self.auxtrace(&format!("stats --json --strict {input}")).json();
        assert_eq!((&stats["errors"], &stats["emulated"]), (&0.into(), &true.into()));
        stats
    }

    fn calls(&self, function: &str, input: &str) -> u64 {
        let calls = self.auxtrace(&format!("calls --json -f {function} {input}")).json();
        calls["functions"][0]["calls"].as_u64().unwrap()
    }

    fn addresses(&self) -> Vec<u64> {
        self.auxtrace("script --itrace=i1i -F ip").text().lines().map(hex).collect()
    }

    fn assert_perf_agrees(&self) {
        let arguments = "--itrace=i1ie -F tid,ip";
        let ours = self.auxtrace(&format!("script {arguments}")).text();
        assert_same_text(&ours, &perf::script(&self.folder, arguments), arguments);
    }

    fn static_program_is_true(&self) {
        let Target { arch, cpu, .. } = self.target;
        let truth = format!("{arch} --ips -o truth.data -- ./scenes sort");
        let mktrace = command(shared("tools/mktrace/mktrace"), &self.folder, &truth);
        let ours = self.record(&format!("--qemu-cpu {cpu} --qemu-seed 1 -- ./scenes sort"));
        let [theirs, ours] = [mktrace, ours]
            .map(|mut it| it.env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C").text());
        assert_eq!(ours, theirs);
        let truth = fs::read_to_string(self.folder.join("truth.ips")).unwrap();
        let listed = |addresses: Vec<u64>| {
            let offsets =
                addresses.iter().map(|it| format!("{:x}\n", it.wrapping_sub(addresses[0])));
            offsets.collect::<String>()
        };
        let truth = listed(truth.lines().map(hex).collect());
        assert_same_text(&listed(self.addresses()), &truth, "addresses from the entry point");
        self.assert_perf_agrees();
    }

    fn threads_make_their_calls(&self) {
        self.record("-- ./scenes threads").text();
        assert_eq!(self.stats("")["threads"], 5);
        let mut calls = BTreeMap::new();
        for line in self.auxtrace("script --itrace=r -F tid,ip,sym").text().lines() {
            if let [tid, _, "work"] = line.split_whitespace().collect::<Vec<_>>()[..] {
                *calls.entry(tid.to_owned()).or_insert(0) += 1;
            }
        }
        let mut counts: Vec<_> = calls.into_values().collect();
        counts.sort_unstable();
        assert_eq!(counts, [1000, 2000, 3000, 4000]);
        assert_eq!(self.calls("work", ""), 10_000);
        self.assert_perf_agrees();
    }

    fn handlers_are_called(&self) {
        self.record("-- ./scenes signals").text();
        self.stats("");
        assert_eq!((self.calls("handler", ""), self.calls("work", "")), (7, 7));
        // On Arm a handler returns through code that no file holds, and so perf lacks.
        if self.target.name == X86.name {
            self.assert_perf_agrees();
        }
    }

    fn a_crash_ends_at_its_instruction(&self) {
        let status = self.record("-- ./scenes crash 50").output().unwrap().status;
        assert_eq!(status.code(), Some(SEGMENTATION_FAULT));
        self.stats("");
        assert_eq!(self.calls("work", ""), 50);
        self.assert_ends_before_the_store();
        self.assert_perf_agrees();
    }

    fn a_wild_call_shows_its_target(&self) {
        for target in [0, 0x120] {
            let status =
                self.record(&format!("-- ./scenes jump {target}")).output().unwrap().status;
            assert_eq!(status.code(), Some(SEGMENTATION_FAULT));
            self.stats("");
            let calls = self.auxtrace("script --itrace=c -F ip,sym,addr,flags").text();
            let last = calls.lines().rfind(|line| line.trim_start().starts_with("call"));
            let (from, to) = last.unwrap().split_once("=>").unwrap();
            assert_eq!(from.split_whitespace().nth(2), Some("main"));
            assert_eq!(to.split_whitespace().next().map(hex), Some(target));
        }
    }

    /// The program must be static.
    fn assert_ends_before_the_store(&self) {
        let objdump = format!("{}objdump", self.target.tools);
        let listing = command(objdump, &self.folder, "--disassemble=store scenes").text();
        let is_store = |line: &&str| {
            line.ends_with("(%rdi)") || line.contains("str\t") && line.ends_with("[x0]")
        };
        let before = listing.lines().take_while(|line| !is_store(line)).last().unwrap();
        assert_eq!(self.addresses().pop(), Some(hex(before.split_once(':').unwrap().0)));
    }

    fn generated_code_is_used_at_its_time(&self) {
        self.record("-- ./scenes generated 10").text();
        self.stats("");
        assert_eq!(self.calls("work", ""), 60);
    }
}

macro_rules! scenes {
    ($($module:ident $target:ident $front_end:literal,)*) => {$(
        mod $module {
            scenes!(@each $target $front_end:
                static_program_is_true "-static",
                threads_make_their_calls "",
                handlers_are_called "",
                a_crash_ends_at_its_instruction "-static",
                a_wild_call_shows_its_target "-static",
                generated_code_is_used_at_its_time "",
            );
        }
    )*};
    (@each $target:ident $front_end:literal: $($test:ident $linking:literal,)*) => {$(
        #[test]
        #[ignore = "needs qemu-user, cross compilers, mktrace and perf"]
        fn $test() {
            super::Stage::new(stringify!($test), super::$target, $front_end, $linking).$test();
        }
    )*};
}

scenes! {
    x86_plugin X86 "",
    x86_log X86 "--qemu-log",
    arm_plugin ARM "",
    arm_log ARM "--qemu-log",
}

#[test]
#[ignore = "needs qemu-user, python3 and perf"]
fn python_and_parallel_sort_decode_without_errors() {
    let stage = Stage::new("large", X86, "", "");
    // sort starts a thread only for this many lines.
    fs::write(stage.folder.join("lines"), "\n".repeat(1 << 17)).unwrap();
    for (program, threads) in
        [("/usr/bin/python3 -S -c __import__('_json')", 1), ("sort --parallel=2 lines", 2)]
    {
        stage.record(&format!("-- {program}")).text();
        assert_eq!(stage.stats("")["threads"], threads, "{program}");
        assert_eq!(perf::script(&stage.folder, "--itrace=e"), "", "{program}");
    }
}

#[test]
#[ignore = "needs qemu-user and cross compilers"]
fn a_processor_that_runs_nothing_is_refused_before_any_file_is_touched() {
    for (target, cpus) in [(X86, ["bad", "max,+bad", "qemu32"]), (ARM, ["bad", "max,bad", "help"])]
    {
        let stage = Stage::new("cpu", target, "", "-static");
        fs::write(stage.folder.join("perf.data"), "earlier").unwrap();
        for cpu in cpus {
            let output = stage.record(&format!("--qemu-cpu {cpu} -- ./scenes")).output().unwrap();
            let err = String::from_utf8_lossy(&output.stderr);
            assert!(err.contains(&format!("cannot emulate the processor `{cpu}`")), "{err}");
            assert_eq!(output.status.code(), Some(1));
            assert_eq!(fs::read(stage.folder.join("perf.data")).unwrap(), b"earlier");
        }
    }
}
