//! Running the command in a scratch folder.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process;
use std::time::Duration;

use assert_cmd::Command;
use assert_cmd::cargo::CommandCargoExt;
use serde_json::Value;
use tempfile::TempDir;

/// Only there so that a hang fails the test.
const PATIENCE: Duration = Duration::from_mins(2);
const HIDDEN_VARIABLES: [&str; 4] = ["DEBUGINFOD_", "PERF_BUILDID_DIR", "XDG_CACHE_HOME", "_PROXY"];

/// The binary, behind the target's runner if Cargo's environment names one.
pub fn auxtrace() -> process::Command {
    process::Command::cargo_bin("auxtrace").unwrap()
}

/// A shell that runs `script`, in which `"$@"` starts the binary.
pub fn shell_with_auxtrace(script: &str) -> process::Command {
    let (mut shell, binary) = (process::Command::new("sh"), auxtrace());
    shell.args(["-c", script, "sh"]).arg(binary.get_program()).args(binary.get_args());
    shell
}

/// A file of the demo: `demo`, `perf.data` or `perf.truth.json`.
pub fn demo(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/demo").join(name)
}

/// The values of some keys in each entry of a list.
pub fn pick(list: &(impl Clone + Into<Value>), keys: &[&str]) -> Value {
    let list: Value = list.clone().into();
    let entries = list.as_array().unwrap().iter();
    entries.map(|entry| keys.iter().map(|&key| entry[key].clone()).collect::<Value>()).collect()
}

/// A folder with the demo's programs, one of its traces as `perf.data`, and that trace's truth.
pub fn demo_trace(name: &str) -> (Scratch, Value) {
    let read = |name: &str| fs::read(demo(name)).unwrap();
    let scratch = Scratch::with(&[("demo", &read("demo")), ("demo-arm64", &read("demo-arm64"))]);
    scratch.write("perf.data", read(&format!("{name}.data")));
    (scratch, serde_json::from_slice(&read(&format!("{name}.truth.json"))).unwrap())
}

/// A folder to run in, which is removed afterwards.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder that holds these files.
    pub fn with(files: &[(&str, &[u8])]) -> Self {
        let scratch = Self::new();
        for (name, bytes) in files {
            scratch.write(name, bytes);
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// Builds `a.out`, with no library and with its code at 0x1000.
    pub fn link(&self, entry: &str, arguments: &[impl AsRef<OsStr>]) {
        let mut cc = Command::new("cc");
        cc.args(["-nostdlib", "-static", &format!("-Wl,-e,{entry},-Ttext=0x1000,--build-id=none")]);
        cc.args(arguments).current_dir(self.0.path()).assert().success();
    }

    /// Runs `auxtrace` with the space-separated `arguments`.
    pub fn run(&self, arguments: &str) -> Run {
        self.pipe(arguments, Vec::new())
    }

    pub fn pipe(&self, arguments: &str, stdin: Vec<u8>) -> Run {
        self.launch(&[], arguments, stdin)
    }

    /// Runs it with these environment variables too.
    pub fn run_with(&self, variables: &[(&str, &str)], arguments: &str) -> Run {
        self.launch(variables, arguments, Vec::new())
    }

    /// It sees none of the user's caches, servers and proxies.
    pub fn launch(&self, variables: &[(&str, &str)], arguments: &str, stdin: Vec<u8>) -> Run {
        let mut command = Command::from_std(auxtrace());
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if HIDDEN_VARIABLES.iter().any(|part| upper.contains(part)) {
                command.env_remove(name);
            }
        }
        let output = command
            .env("HOME", self.path("home"))
            .envs(variables.iter().copied())
            .current_dir(self.0.path())
            .args(arguments.split(' ').filter(|argument| !argument.is_empty()))
            .write_stdin(stdin)
            .timeout(PATIENCE)
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}

#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Run {
    /// The output of a run that must have succeeded.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, Some(0), "{self:?}");
        serde_json::from_str(&self.out).unwrap()
    }

    /// The count from a `stats --json` that must have had nothing to warn of.
    #[track_caller]
    pub fn instructions(&self) -> u64 {
        assert_eq!(self.err, "");
        self.json()["instructions"].as_u64().unwrap()
    }

    /// Checks that it printed nothing but one line of error, which holds `words`.
    #[track_caller]
    pub fn assert_fails(&self, status: i32, words: &str) {
        assert_eq!((self.status, &*self.out), (Some(status), ""), "{self:?}");
        assert!(self.err.starts_with("auxtrace: error: ") && self.err.contains(words), "{self:?}");
        assert_eq!(self.err.lines().count(), 1, "{self:?}");
    }

    /// Checks that exactly one warning holds `words`.
    #[track_caller]
    pub fn assert_warns(&self, words: &str) {
        let warnings = self.err.lines().filter(|line| line.starts_with("auxtrace: warning: "));
        assert_eq!(warnings.filter(|line| line.contains(words)).count(), 1, "{self:?}");
    }
}
