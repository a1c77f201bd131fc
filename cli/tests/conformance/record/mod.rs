//! `auxtrace record` on this machine's kernel, with a software event, and perf as the reader.

mod code;
mod lifecycle;
mod outputs;
mod privilege;
mod samples;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::run::{Printed, auxtrace, command};

/// A folder that holds the program `phases`.
struct Bench(TempDir);

/// A sample, as perf reads it.
#[derive(Debug)]
struct Sample {
    thread: String,
    /// Innermost first.
    stack: Vec<String>,
}

impl Bench {
    fn new() -> Self {
        let bench = Self(TempDir::new().unwrap());
        fs::write(bench.path("phases.c"), include_str!("phases.c")).unwrap();
        command("cc", bench.folder(), "-O0 -g -Wl,--build-id -o phases phases.c").text();
        bench
    }

    fn folder(&self) -> &Path {
        self.0.path()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Takes a sample for each millisecond in user mode, unless `arguments` give another `-c`.
    fn record(&self, arguments: &str) -> Command {
        auxtrace(self.folder(), &format!("record -e cpu-clock:u -c 1000000 {arguments}"))
    }

    fn stats(&self, file: &str) -> Value {
        auxtrace(self.folder(), "stats --json").arg(file).json()
    }

    fn perf(&self, arguments: &str) -> String {
        command("perf", self.folder(), arguments).env("HOME", self.folder()).text()
    }

    fn samples(&self, file: &str) -> Vec<Sample> {
        let mut samples: Vec<Sample> = Vec::new();
        let text = self.perf(&format!("script -F comm,ip,sym --no-inline -i {file}"));
        for line in text.lines().filter(|line| !line.is_empty()) {
            let mut words = line.split_whitespace().map(str::to_owned);
            if !line.starts_with('\t') {
                samples.push(Sample { thread: words.next().unwrap(), stack: Vec::new() });
            }
            samples.last_mut().unwrap().stack.extend(words.nth(1));
        }
        samples
    }

    /// The files of a rotated `perf.data`, by name.
    fn series(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder()).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name.starts_with("perf.data.")).collect();
        names.sort();
        names
    }
}

fn count_in(samples: &[Sample], function: &str) -> usize {
    samples.iter().filter(|sample| sample.stack.first().is_some_and(|top| top == function)).count()
}

/// A recorder that is running.
struct Running {
    child: Child,
    messages: BufReader<ChildStderr>,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let pipes = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = pipes.spawn().unwrap();
        Self { messages: BufReader::new(child.stderr.take().unwrap()), child }
    }

    /// Waits for a line on standard error that holds `words`.
    #[track_caller]
    fn expect(&mut self, words: &str) {
        let mut seen = String::new();
        while !seen.contains(words) {
            assert!(self.messages.read_line(&mut seen).unwrap() > 0, "no {words:?} in {seen:?}");
        }
    }

    fn resume(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"x").unwrap();
    }

    fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).text();
    }

    /// Waits for it with its input still open.
    fn status(&mut self) -> Option<i32> {
        let _input = self.child.stdin.take();
        self.child.wait().unwrap().code()
    }
}
