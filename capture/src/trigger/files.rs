//! The files in which a trigger's function is looked for.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use auxtrace_images::{Image, Images};
use object::{Object, ObjectSection};

use crate::doctor::Fault;
use crate::plan::Scope;
use crate::session::find_program;
use crate::tracking::parse_mapping;

/// The program and its libraries.
pub struct Files {
    pub images: Vec<Arc<Image>>,
    /// Each mapping of code, with its file and offset. Empty unless one running process is traced.
    mappings: Vec<(PathBuf, Range<u64>, u64)>,
}

impl Files {
    pub fn of(scope: &Scope, command: &[OsString]) -> Self {
        let (mut paths, mut mappings) = (Vec::new(), Vec::new());
        match scope {
            Scope::System => {}
            Scope::Command => paths.extend(command.first().and_then(|name| locate(name))),
            Scope::Tasks { pids, tids } => {
                mappings.extend(pids.iter().chain(tids).flat_map(|&id| code_mappings(id)));
                paths.extend(mappings.iter().map(|(path, ..)| path.clone()));
                if pids.len() + tids.len() > 1 {
                    mappings.clear();
                }
            }
        }
        let mut all = Images::default();
        if let (Scope::Command, [program]) = (scope, &paths[..]) {
            paths.extend(libraries(&all.add_file(program)).unwrap_or_default());
        }
        let mut seen = rustc_hash::FxHashSet::default();
        paths.retain(|path| seen.insert(path.clone()));
        let images = paths.iter().map(|path| all.add_file(path));
        Self { images: images.filter(|image| image.is_32_bit().is_some()).collect(), mappings }
    }

    /// The known files of this name or path, or else the file at that path.
    pub fn named(&self, name: &str) -> Result<Vec<Arc<Image>>, Fault> {
        let known = self.images.iter().filter(|image| Path::new(image.name()).ends_with(name));
        let known: Vec<_> = known.cloned().collect();
        if !known.is_empty() {
            return Ok(known);
        }
        let unusable = |why: &dyn std::fmt::Display| {
            let fix = "after `@`, give the path of a program or a library";
            Fault::new(format!("cannot set a trigger in {name}: {why}"), fix)
        };
        let image = Images::default().add_file(fs::canonicalize(name).map_err(|e| unusable(&e))?);
        if image.is_32_bit().is_none() {
            return Err(unusable(&"it is not a readable ELF file"));
        }
        Ok(vec![image])
    }

    /// Where the running process has this byte of a file.
    pub fn address(&self, file: &str, offset: u64) -> Option<u64> {
        let mut own = self.mappings.iter().filter(|(path, ..)| path == Path::new(file));
        own.find_map(|(_, range, first)| {
            range.start.checked_add(offset.checked_sub(*first)?).filter(|at| range.contains(at))
        })
    }
}

fn locate(program: &OsStr) -> Option<PathBuf> {
    fs::canonicalize(find_program(program).ok()?).ok()
}

/// What the program's own loader says that it would load. That runs none of the program's code.
fn libraries(program: &Image) -> Option<Vec<PathBuf>> {
    let file = object::File::parse(program.bytes().ok()?).ok()?;
    let loader = file.section_by_name(".interp")?.data().ok()?.split(|&byte| byte == 0).next()?;
    let mut list = Command::new(OsStr::from_bytes(loader));
    let output = list.args(["--list", program.name()]).stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let paths = text.lines().filter_map(|line| {
        let (names, _address) = line.trim().rsplit_once(" (")?;
        fs::canonicalize(names.rsplit(" => ").next().filter(|path| path.contains('/'))?).ok()
    });
    Some(paths.collect())
}

fn code_mappings(task: i32) -> Vec<(PathBuf, Range<u64>, u64)> {
    let maps = fs::read(format!("/proc/{task}/maps")).unwrap_or_default();
    let all = maps.split(|&byte| byte == b'\n').filter_map(|line| parse_mapping(task, line));
    let code = all
        .filter(|mmap| !mmap.is_data && matches!(mmap.path, [b'/', second, ..] if *second != b'/'));
    code.map(|mmap| {
        let range = mmap.start..mmap.start + mmap.len;
        (as_seen_by(task, &String::from_utf8_lossy(mmap.path), &range), range, mmap.pgoff)
    })
    .collect()
}

/// A probe belongs to an inode, so a file that was replaced or is in a container needs a detour.
fn as_seen_by(task: i32, path: &str, Range { start, end }: &Range<u64>) -> PathBuf {
    let identity = |path: &str| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let detours =
        [format!("/proc/{task}/root{path}"), format!("/proc/{task}/map_files/{start:x}-{end:x}")];
    let detour = detours.into_iter().find(|detour| identity(detour).is_some());
    detour.filter(|detour| identity(detour) != identity(path)).unwrap_or_else(|| path.into()).into()
}
