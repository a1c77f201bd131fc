//! Running programs and comparing what they print.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use assert_cmd::assert::OutputAssertExt;
use assert_cmd::cargo::CommandCargoExt;
use serde_json::Value;

/// Thread counts that must all give one result: none to spare, a few, and more than most cores.
pub const JOBS: [&str; 3] = ["1", "2", "7"];

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A path inside the `shared` folder beside the workspace, which must exist.
pub fn shared(path: &str) -> PathBuf {
    let path = workspace().join("../shared").join(path);
    path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// `program`, to be run in `folder` with the space-separated `arguments`.
pub fn command(program: impl AsRef<Path>, folder: &Path, arguments: &str) -> Command {
    prepare(Command::new(program.as_ref()), folder, arguments)
}

/// The same for our binary, behind the target's runner if Cargo's environment names one.
pub fn auxtrace(folder: &Path, arguments: &str) -> Command {
    prepare(Command::cargo_bin("auxtrace").unwrap(), folder, arguments)
}

fn prepare(mut command: Command, folder: &Path, arguments: &str) -> Command {
    command.current_dir(folder).args(arguments.split_whitespace()).env("LC_ALL", "C");
    command.env_remove("DEBUGINFOD_URLS");
    command
}

/// Taking the standard output of a command that must succeed.
pub trait Printed {
    fn text(&mut self) -> String;

    #[track_caller]
    fn json(&mut self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }
}

impl Printed for Command {
    #[track_caller]
    fn text(&mut self) -> String {
        let output = self.output().unwrap_or_else(|error| panic!("{self:?}: {error}"));
        let checked = output.assert().append_context("command", format!("{self:?}")).success();
        String::from_utf8_lossy(&checked.get_output().stdout).into_owned()
    }
}

pub fn read_json(path: &Path) -> Value {
    let bytes = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_json::from_slice(&bytes).unwrap()
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16)
        .unwrap_or_else(|_| panic!("{text:?} is not an address"))
}

/// Compares long texts exactly, and shows only where they first differ.
#[track_caller]
pub fn assert_same_text(ours: &str, theirs: &str, what: &str) {
    assert!(!theirs.is_empty(), "{what}: the judge printed nothing");
    let (mut ours, mut theirs) = (ours.split_inclusive('\n'), theirs.split_inclusive('\n'));
    for number in 1.. {
        match (ours.next(), theirs.next()) {
            (None, None) => break,
            (ours, theirs) => assert_eq!(ours, theirs, "{what}: line {number}"),
        }
    }
}
