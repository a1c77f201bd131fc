//! A reader's folder, in which the names that the manual uses exist.
//!
//! | Name | Is |
//! | --- | --- |
//! | `app.c`, `app`, `server` | One program, with the functions that examples name |
//! | `requests.c` | The program with one slow request |
//! | `app-arm64`, also in `binary_cache` | The same for AArch64 |
//! | `crashes` | The same, which then dies of SIGSEGV |
//! | `perf.data`, `runs/*.data` | Emulated recordings of `app` |
//! | `testdata/demo`, `demo`, `trace.pt` | The demo, its program, and its raw Intel PT |
//! | `snapshot` | An Arm snapshot folder |
//! | `$PID` | A running `server` |

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Output, Stdio};
use std::{env, fs};

use tempfile::TempDir;

use crate::corpus_flow::copy_tree;
use crate::guests::payloads;
use crate::run::{Printed, auxtrace, command, shared, workspace};
use crate::tracepoints::{MOUNT, in_private};

/// What every page starts from.
pub struct Stock {
    root: TempDir,
    server: Child,
}

impl Stock {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("stock");
        copy_tree(&workspace().join("testdata/demo"), &folder.join("testdata/demo"));
        copy_tree(&shared("corpus/coresight/juno_r1_1"), &folder.join("snapshot"));
        let trace = payloads(&folder.join("testdata/demo/perf.data")).concat();
        fs::write(folder.join("trace.pt"), trace).unwrap();
        fs::write(folder.join("app.c"), include_str!("app.c")).unwrap();
        fs::write(folder.join("requests.c"), include_str!("../calls/requests.c")).unwrap();
        for name in ["binary_cache", "runs", "../bin"] {
            fs::create_dir(folder.join(name)).unwrap();
        }

        // Linked statically, so that no command spends its time on the C library's debug file.
        command("gcc", &folder, "-O1 -g -static -o app app.c").text();
        command("gcc", &folder, "-O1 -g -static -DCRASHES -o crashes app.c").text();
        command("aarch64-linux-gnu-gcc", &folder, "-O1 -g -o app-arm64 app.c").text();
        for (from, to) in [
            ("app", "server"),
            ("app-arm64", "binary_cache/app-arm64"),
            ("testdata/demo/demo", "demo"),
        ] {
            fs::copy(folder.join(from), folder.join(to)).unwrap();
        }
        for file in ["perf.data", "runs/1.data", "runs/2.data"] {
            auxtrace(&folder, &format!("record --emulate -o {file} -- ./app")).text();
        }

        let bin = root.path().join("bin");
        symlink(env!("CARGO_BIN_EXE_auxtrace"), bin.join("auxtrace")).unwrap();
        let mut server = command(folder.join("server"), &folder, "--wait");
        Self { server: server.stdin(Stdio::piped()).spawn().unwrap(), root }
    }

    pub fn desk(&self, name: &str) -> Desk<'_> {
        let folder = self.root.path().join(name);
        copy_tree(&self.root.path().join("stock"), &folder);
        Desk { stock: self, folder }
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        let _ = self.server.wait();
    }
}

/// One page's copy.
pub struct Desk<'a> {
    stock: &'a Stock,
    folder: PathBuf,
}

impl Desk<'_> {
    /// Runs a line in bash. `sudo` stands for root, which the test already is, and for tracefs.
    pub fn run(&self, line: &str) -> Output {
        let (mount, line) = line.strip_prefix("sudo ").map_or((":", line), |line| (MOUNT, line));
        let script = format!("{mount}; exec timeout 120 bash -eo pipefail -c \"$0\"");
        let bin = self.stock.root.path().join("bin");
        // Debian has LLVM's programs under their plain names only there.
        let first = [bin, Path::new("/usr/lib/llvm-19/bin").into()];
        let rest = env::var_os("PATH").unwrap();
        let path = env::join_paths(first.into_iter().chain(env::split_paths(&rest))).unwrap();
        let mut shell = in_private(&self.folder, &script);
        shell.arg(line).env("PATH", path).env("PID", self.stock.server.id().to_string());
        shell.output().unwrap()
    }
}
