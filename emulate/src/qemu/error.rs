//! Why a program cannot be emulated.

use std::io;
use std::path::PathBuf;

/// Why a program cannot be emulated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No executable file has the program's name.
    #[error("cannot run {}: there is no executable file of that name", .0.display())]
    NoProgram(PathBuf),
    /// The program, its loader or the sysroot cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The program starts with `#!`.
    #[error(
        "{path} is a script, and QEMU runs only machine code: name its interpreter, as in \
         `{interpreter} {path}`"
    )]
    Script {
        /// The program.
        path: String,
        /// Its first line.
        interpreter: String,
    },
    /// The program or its loader is damaged, or something else.
    #[error("{} is not an ELF program", .0.display())]
    NotElf(PathBuf),
    /// The program's instruction set has no encoder.
    #[error("{} is for {name}; only x86-64 and aarch64 programs can be emulated", path.display())]
    Architecture {
        /// The program.
        path: PathBuf,
        /// What it was built for.
        name: String,
    },
    /// The program's dynamic loader is not there, or is for another architecture.
    #[error(
        "{} needs the loader {}, which is missing: give --sysroot the folder that holds it, such \
         as /usr/aarch64-linux-gnu", path.display(), loader.display()
    )]
    NoLoader {
        /// The program.
        path: PathBuf,
        /// As the program names it.
        loader: PathBuf,
    },
    /// QEMU is not installed.
    #[error("cannot find {}: install the package qemu-user", .0.display())]
    NoQemu(PathBuf),
    /// What was named as QEMU is not its user-mode emulator for the program.
    #[error("{} is not {expected}, which is in the package qemu-user", path.display())]
    WrongQemu {
        /// What was named.
        path: PathBuf,
        /// What the program needs.
        expected: &'static str,
    },
    /// QEMU runs no program on this model of processor.
    #[error(
        "cannot emulate the processor `{cpu}` ({reason}); give --qemu-cpu one that `{} -cpu help` \
         lists", qemu.display()
    )]
    Cpu {
        /// The emulator.
        qemu: PathBuf,
        /// The model, with any features.
        cpu: String,
        /// What QEMU said.
        reason: String,
    },
    /// The system refused something.
    #[error("cannot prepare the emulator: {0}")]
    Io(#[from] io::Error),
}
