//! What may be packed. A trace names files, and must not be able to have private ones sent away.

use std::path::{Path, PathBuf};

use auxtrace_images::{Files, KernelFiles, Need};

use super::options::named_paths;
use crate::input::{Sources, folder_of};
use crate::trace::InputKind;

const ELF_RELOCATABLE: u16 = 1;
const ELF_EXECUTABLE: u16 = 2;
const ELF_SHARED: u16 = 3;

pub(super) struct Policy {
    /// What the user named, as it was spelt.
    named: Vec<PathBuf>,
    /// The real paths of those, and of the folders that make up inputs.
    roots: Vec<PathBuf>,
    files: Files,
}

impl Policy {
    /// `given` is what the user asked to open, and `opened` what that came to.
    pub fn new(given: &Sources, opened: &Sources, kind: InputKind) -> Self {
        let mut named = named_paths(&given.options);
        let (mut roots, mut running) = (Vec::new(), Vec::new());
        if !opened.files.is_packed() {
            named.extend(given.paths.iter().cloned());
            if kind == InputKind::PerfData {
                // A recording names no file by these paths. They are read if its kernel still runs.
                let KernelFiles { kallsyms, modules, .. } = KernelFiles::running();
                running.extend([kallsyms, modules].into_iter().flatten());
            }
            let is_bundle = matches!(kind, InputKind::LldbBundle | InputKind::ArmSnapshot);
            let heads =
                given.paths.iter().filter(|it| !it.is_dir() && (is_bundle || it.ends_with("data")));
            roots.extend(heads.map(|path| folder_of(path)));
        }
        let roots = roots.iter().chain(&named).filter_map(|it| it.canonicalize().ok()).collect();
        named.append(&mut running);
        Self { named, roots, files: opened.files.clone() }
    }

    /// Says why not.
    pub fn allows(&self, need: &Need, bytes: &[u8]) -> Result<(), &'static str> {
        let is_code = matches!(elf_type(bytes), Some(ELF_EXECUTABLE | ELF_SHARED));
        match need {
            _ if is_code || bytes.is_empty() || self.files.holds(need) => Ok(()),
            Need::Debug(_) if elf_type(bytes) == Some(ELF_RELOCATABLE) => Ok(()),
            Need::File(path) if self.is_named(path) => Ok(()),
            Need::Code(name) if describes_jit_code(&name.path, bytes) => Ok(()),
            Need::File(_) => Err("it is no executable, and lies outside the trace's folder"),
            _ => Err("it is no ELF executable or library"),
        }
    }

    /// Whether `need` is for a kernel's memory that the user neither saved nor named.
    pub fn is_unasked_memory(&self, need: &Need) -> bool {
        matches!(need, Need::File(path) if path.ends_with("kcore") && !self.is_named(path))
            && !self.files.holds(need)
    }

    fn is_named(&self, path: &Path) -> bool {
        let is_inside = |real: PathBuf| self.roots.iter().any(|root| real.starts_with(root));
        self.named.iter().any(|it| it == path || *it == Path::new(".").join(path))
            || path.canonicalize().is_ok_and(is_inside)
    }
}

fn elf_type(bytes: &[u8]) -> Option<u16> {
    const BIG_ENDIAN: u8 = 2;
    let header = bytes.strip_prefix(b"\x7fELF")?.get(..14)?;
    let kind = [header[12], header[13]];
    Some(if header[1] == BIG_ENDIAN { u16::from_be_bytes(kind) } else { u16::from_le_bytes(kind) })
}

/// A jitdump, or a `perf-PID.map`, whose first line is `START SIZE NAME`.
fn describes_jit_code(path: &Path, bytes: &[u8]) -> bool {
    const ENOUGH: usize = 256;
    let start = auxtrace_text::decode(&bytes[..bytes.len().min(ENOUGH)]);
    let words = start.trim_start().split([' ', '\t']).filter(|word| !word.is_empty());
    let is_map = is_perf_map(path) && words.take(2).filter_map(auxtrace_text::hex).count() == 2;
    is_map || bytes.starts_with(b"DTiJ") || bytes.starts_with(b"JiTD")
}

pub(super) fn is_perf_map(path: &Path) -> bool {
    let pid = || path.to_str()?.strip_prefix("/tmp/perf-")?.strip_suffix(".map");
    pid().is_some_and(|pid| pid.parse::<i32>().is_ok())
}
