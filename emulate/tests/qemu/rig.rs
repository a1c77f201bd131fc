//! Builds the test program, and runs it in each way that QEMU can tell about it.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

use auxtrace_emulate::qemu::{FrontEnd, Options, Progress, Run};
use auxtrace_isa::Mode;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use object::{Object, ObjectSymbol};

use crate::observed::Observed;

pub const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/tools");
const SCRATCH: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/qemu");

pub struct Target {
    pub name: &'static str,
    pub cpu: &'static str,
    mode: Mode,
    pub dynamic: PathBuf,
    pub standalone: PathBuf,
}

pub static TARGETS: LazyLock<[Target; 2]> = LazyLock::new(|| {
    fs::create_dir_all(SCRATCH).unwrap();
    [("x86_64", "max", Mode::X86_64), ("aarch64", "cortex-a53", Mode::A64)].map(
        |(name, cpu, mode)| {
            let [dynamic, standalone] = ["-no-pie", "-static"].map(|linking| {
                let path = Path::new(SCRATCH).join(format!("{name}{linking}"));
                let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/qemu/program.c");
                let mut gcc = Command::new(format!("{name}-linux-gnu-gcc"));
                succeed(gcc.args(["-O1", "-pthread", linking, source, "-o"]).arg(&path));
                path
            });
            Target { name, cpu, mode, dynamic, standalone }
        },
    )
});

/// The folder of a static QEMU, which loads no plugin. The first use unpacks it into the user's cache.
static STATIC_QEMU: LazyLock<PathBuf> = LazyLock::new(|| {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    let cache = cache.map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let folder = cache.join("auxtrace/static-qemu");
    fs::create_dir_all(&folder).unwrap();
    let complete = folder.join("complete");
    if !complete.exists() {
        let backports = concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/backports");
        succeed(Command::new(backports).arg(&folder).arg("qemu-user"));
        File::create(complete).unwrap();
    }
    folder.join("usr/bin")
});

pub fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Plugin,
    ForcedLog,
    StaticQemu,
}

pub struct Outcome {
    pub way: Way,
    pub seen: Observed,
    pub status: ExitStatus,
    pub output: String,
    /// What the program's working folder holds afterwards.
    pub litter: usize,
    program: Vec<u8>,
}

impl Outcome {
    pub fn address_of(&self, name: &str) -> u64 {
        let file = object::File::parse(self.program.as_slice()).unwrap();
        file.symbol_by_name(name).unwrap().address()
    }

    pub fn calls(&self, name: &str) -> Vec<usize> {
        self.seen.counts(self.address_of(name))
    }
}

/// Runs the dynamic program on each architecture, in each way.
pub fn each_way(argument: &str, check: impl Fn(&Outcome)) {
    for target in &*TARGETS {
        for way in [Way::Plugin, Way::ForcedLog, Way::StaticQemu] {
            check(&emulate(target, &target.dynamic, argument, way));
        }
    }
}

pub fn emulate(target: &Target, program: &Path, argument: &str, way: Way) -> Outcome {
    println!("{} {way:?}", target.name);
    let mut options = Options::default();
    options.qemu =
        (way == Way::StaticQemu).then(|| STATIC_QEMU.join(format!("qemu-{}", target.name)));
    options.sysroot = (target.mode == Mode::A64).then(|| "/usr/aarch64-linux-gnu".into());
    (options.cpu, options.seed) = (Some(target.cpu.into()), Some(1));
    options.force_log = way == Way::ForcedLog;
    let folder = tempfile::tempdir().unwrap();
    let mut command = vec![program.into(), argument.into()];
    command.extend(matches!(argument, "crash" | "null").then(|| folder.path().into()));
    let mut run = Run::prepare(&options, &command).unwrap();
    assert_eq!(run.front_end() == FrontEnd::Plugin, way == Way::Plugin);

    let output = tempfile::NamedTempFile::new().unwrap();
    let mut qemu = Command::new(&run.command()[0]);
    qemu.args(&run.command()[1..]).env_clear().envs(environment());
    let mut child = qemu.stdout(File::create(&output).unwrap()).spawn().unwrap();
    run.started(child.id());
    let mut seen = Observed::new(target.mode);
    while run.take(&mut seen).unwrap() != Progress::Finished {
        poll(&mut [PollFd::new(run.descriptor(), PollFlags::POLLIN)], PollTimeout::NONE).unwrap();
    }
    run.finish(&mut seen).unwrap();
    assert!(seen.all_have_exited() && seen.addresses.contains_key(&child.id()));
    Outcome {
        way,
        seen,
        status: child.wait().unwrap(),
        output: fs::read_to_string(&output).unwrap(),
        litter: fs::read_dir(&folder).unwrap().count(),
        program: fs::read(program).unwrap(),
    }
}

/// One that Python, and so mktrace, passes on unchanged.
pub fn environment() -> [(&'static str, &'static str); 2] {
    [("LC_ALL", "C.UTF-8"), ("PATH", "/usr/bin:/bin")]
}
