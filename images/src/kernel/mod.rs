//! A kernel and its modules, from `vmlinux` and copies of its files in `/proc`.

mod changes;
mod copy;
mod error;
mod kcore;
mod lists;
mod running;

use std::ops::Range;
use std::path::{Path, PathBuf};

pub use self::changes::KernelChange;
pub use self::error::{KernelError, KernelProblem};
use self::kcore::Kcore;
use self::lists::{Label, Module};
use crate::image::Source;
use crate::symbols::{SymbolTable, through_next_page};
use crate::{BuildId, Cause, Files, Images, Mapping};

/// The symbols by which a kernel is placed, the best first.
const ANCHORS: [&str; 2] = ["_text", "_stext"];
/// How far the last of a run of BPF programs is taken to reach: kallsyms gives no sizes.
const LAST_PROGRAM_BYTES: u64 = 256 << 10;

/// The files that describe one kernel. Any may be missing.
///
/// The kernel's code and symbols come from `vmlinux` if there is one. Otherwise, and for modules,
/// the code comes from `kcore` and the symbols from `kallsyms`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelFiles {
    /// The kernel as it was linked. It is moved to where `kallsyms`, or else `anchor`, says it ran.
    pub vmlinux: Option<PathBuf>,
    /// A copy of `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// A copy of `/proc/modules`.
    pub modules: Option<PathBuf>,
    /// `/proc/kcore`, or a copy of the code in it.
    pub kcore: Option<PathBuf>,
    /// A symbol, and the address that a recording gives for it. If `kallsyms` has it elsewhere,
    /// that is of another boot: the kernel's symbols are moved, and its modules and code left out.
    pub anchor: Option<(String, u64)>,
    /// The build ID that a recording gives, which `vmlinux` must have.
    pub build_id: Option<Vec<u8>>,
}

impl KernelFiles {
    /// Takes those of `kallsyms`, `modules` and `kcore` that are not yet named from `folder`, if
    /// they are there.
    #[doc(hidden)]
    pub fn complete_from(&mut self, files: &Files, folder: &Path) {
        let Self { kallsyms, modules, kcore, .. } = self;
        for (file, name) in [(kallsyms, "kallsyms"), (modules, "modules"), (kcore, "kcore")] {
            *file =
                file.take().or_else(|| Some(folder.join(name)).filter(|path| files.exists(path)));
        }
    }

    /// Reads the files, and gives the mappings; later ones hide earlier ones. `name` is for the
    /// kernel's own image. An image without code still has its symbols.
    pub fn load(&self, name: &str, images: &mut Images) -> Result<Vec<Mapping>, KernelError> {
        let files = images.files().clone();
        let read = |path| lists::read(&files, path);
        let text = self.kallsyms.as_deref().map(read).transpose()?.unwrap_or_default();
        let mut labels = match &self.kallsyms {
            Some(path) => lists::labels(&text).map_err(|problem| problem.at(path))?,
            None => Vec::new(),
        };
        let mut modules = self.read_modules(&files)?;
        let mut kcore = self.kcore.as_deref().map(|path| Kcore::open(&files, path)).transpose()?;
        if let Some(distance) = self.distance_moved(&labels).filter(|&distance| distance != 0) {
            labels.retain(|label| label.module.is_none());
            for label in &mut labels {
                label.address = label.address.wrapping_add(distance);
            }
            labels.sort_by_key(|label| label.address);
            (modules, kcore) = (Vec::new(), None);
        }
        let mut mappings = Vec::new();
        for (module, range) in parts(&labels, &modules) {
            if module.is_some() || self.vmlinux.is_none() {
                let code = kcore.as_mut().map(|kcore| kcore.code(&range)).transpose()?.flatten();
                mappings.push(place(module.unwrap_or(name), range, code, &labels, images));
            }
        }
        if let Some(path) = &self.vmlinux {
            let vmlinux = self.place_vmlinux(name, path, &labels, images);
            mappings.extend(vmlinux.map_err(|problem| problem.at(path))?);
        }
        Ok(mappings)
    }

    fn read_modules(&self, files: &Files) -> Result<Vec<Module>, KernelError> {
        let Some(path) = &self.modules else { return Ok(Vec::new()) };
        lists::modules(&lists::read(files, path)?).map_err(|problem| problem.at(path))
    }

    /// How far the anchor is from where `labels` have it.
    fn distance_moved(&self, labels: &[Label<'_>]) -> Option<u64> {
        let (name, address) = self.anchor.as_ref()?;
        let label = labels.iter().find(|it| it.module.is_none() && it.name == name)?;
        Some(address.wrapping_sub(label.address))
    }

    fn place_vmlinux(
        &self,
        name: &str,
        path: &Path,
        labels: &[Label<'_>],
        images: &mut Images,
    ) -> Result<Vec<Mapping>, KernelProblem> {
        let image = images.add(name, Source::File(path.to_owned()));
        let mut mappings = image
            .executable_mappings(None)
            .map_err(|missing| KernelProblem::Io(std::io::Error::other(missing.reason())))?;
        let first = mappings.first().ok_or(KernelProblem::NotElf)?.start;
        if let Some(recorded) = self.build_id.as_deref().and_then(BuildId::new)
            && let Some(found) = image.build_id().filter(|it| !it.is(recorded.as_bytes()))
        {
            return Err(KernelProblem::WrongBuildId { recorded, found: found.clone() });
        }
        let own = || labels.iter().filter(|label| label.module.is_none());
        let ran_at = |name: &str| match &self.anchor {
            Some((anchor, address)) if labels.is_empty() => (anchor == name).then_some(*address),
            _ => own().find(|label| label.name == name).map(|label| label.address),
        };
        let moved = |name| Some(ran_at(name)?.wrapping_sub(image.address_of(name)?));
        let by_symbol = ANCHORS.into_iter().find_map(moved);
        if by_symbol.zip(moved("_etext")).is_some_and(|(start, end)| start != end) {
            return Err(KernelProblem::OtherKernel);
        }
        // What is unpacked from a vmlinuz has no symbols. Its code begins at the anchor.
        let by_start = || Some(ANCHORS.into_iter().find_map(ran_at)?.wrapping_sub(first));
        let shift = by_symbol.or_else(by_start).unwrap_or(0);
        if image.address_of("_stext").is_none() && !labels.is_empty() {
            let offset = |address: u64| image.address_to_offset(address.wrapping_sub(shift));
            image.set_symbols(symbol_table(own(), offset));
        }
        for mapping in &mut mappings {
            let len = mapping.end - mapping.start;
            mapping.start = mapping.start.wrapping_add(shift);
            mapping.end = mapping.start.saturating_add(len);
        }
        Ok(mappings)
    }
}

/// Where the kernel and each module lie: as listed, or else as far as a run of symbols reaches.
fn parts<'a>(labels: &[Label<'a>], modules: &'a [Module]) -> Vec<(Option<&'a str>, Range<u64>)> {
    let is_listed = |label: &Label<'_>| {
        let after = modules.partition_point(|module| module.range.start <= label.address);
        modules[..after].last().is_some_and(|module| {
            module.range.contains(&label.address) && label.module == Some(&module.name)
        })
    };
    let mut parts: Vec<_> = modules.iter().map(|it| (Some(&*it.name), it.range.clone())).collect();
    let mut runs = labels.chunk_by(|a, b| a.module == b.module).peekable();
    while let Some(run) = runs.next() {
        let (first, last) = (&run[0], run[run.len() - 1].address);
        let next = runs.peek().map_or(u64::MAX, |next| next[0].address);
        if !is_listed(first) {
            // Data and the code that was freed after booting follow the kernel's text.
            let text_end = run.iter().find(|it| it.module.is_none() && it.name == "_etext");
            let last = text_end.map_or(last, |label| label.address);
            let is_bpf = first.module == Some("[bpf]");
            let reach = if is_bpf { LAST_PROGRAM_BYTES } else { through_next_page(last) };
            let end = last.saturating_add(reach).min(next);
            parts.push((first.module, first.address..end));
        }
    }
    parts
}

/// One part of the kernel: the `code` that is known of it, or else all of `range` without any.
fn place(
    name: &str,
    range: Range<u64>,
    code: Option<(u64, Vec<u8>)>,
    labels: &[Label<'_>],
    images: &mut Images,
) -> Mapping {
    let (Range { start, end }, image) = match code {
        Some((start, bytes)) => (start..start + bytes.len() as u64, images.add_bytes(name, bytes)),
        None => (range, images.add_absent(name, Cause::Kernel)),
    };
    let [from, to] = [start, end].map(|edge| labels.partition_point(|it| it.address < edge));
    image.set_symbols(symbol_table(labels[from..to].iter(), |address| Some(address - start)));
    Mapping::new(start, end, 0, image)
}

fn symbol_table<'a>(
    labels: impl Iterator<Item = &'a Label<'a>>,
    offset: impl Fn(u64) -> Option<u64>,
) -> SymbolTable {
    SymbolTable::listed(labels.filter_map(|it| Some((offset(it.address)?, it.binding, it.name))))
}
