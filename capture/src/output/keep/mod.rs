//! Puts into the recording what a reader would not find later: the vDSO, files that are not at
//! their path on this machine, jitdump files and perf maps.

mod process;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use auxtrace_images::{BuildId, is_anonymous, jitdump, own_vdso, perf_map};
use auxtrace_perf_data::{FileKey, KeptFile, Mmap, Record, WriteError, Writer};
use auxtrace_storage::Limit;
use rustc_hash::FxHashMap;

use self::process::PerfMapPlace;
use crate::options::Options;

/// Bounds memory on a machine that runs new programs for ever.
const FILES: Limit = Limit::count(100_000, "mapped files of code");
/// Leaves descriptors for events and for the recording itself.
const OPEN: Limit = Limit::count(512, "files held open for copying");
const ELF_MAGIC: [u8; 4] = *b"\x7fELF";

/// A [`FileKey`] that owns its path.
type Key = (Box<[u8]>, u64, u64);

enum Source {
    /// Nothing is to be written.
    Nothing,
    /// It could not be read, and its path leads to another file.
    Lost,
    Memory(Vec<u8>),
    Code(File),
    Jitdump(File),
    PerfMap(PerfMapPlace),
}

impl Source {
    fn is_open(&self) -> bool {
        matches!(self, Self::Code(_)) || self.grows()
    }

    fn grows(&self) -> bool {
        matches!(self, Self::Jitdump(_) | Self::PerfMap(_))
    }
}

struct Known {
    source: Source,
    /// That of a file which is not at its path here.
    build_id: Option<Box<[u8]>>,
    /// The number of the last file of the recording that needed it.
    needed_in: Option<u64>,
}

#[derive(Default)]
pub struct Keeper {
    known: FxHashMap<Key, Known>,
    open: usize,
    /// Whether there will be later files, which need their own copies.
    is_series: bool,
    file_number: u64,
    /// How much of the current file is copies.
    written: u64,
    /// The most that one file may hold of other files' bytes, and how much of that is used.
    limit: u64,
    used: u64,
    /// How many files did not fit.
    left_out: u64,
    /// The limits that have been warned of.
    passed: Vec<Limit>,
}

impl Keeper {
    pub fn new(options: &Options) -> Self {
        let limit = options.keep_files.map_or(0, |size| size.0);
        Self { is_series: options.switch_output.is_some(), limit, ..Self::default() }
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    /// Takes hold of what `mmap` needs. Call it early: the process must still live. Gives a warning
    /// the first time that each limit prevents it.
    pub fn watch(&mut self, mmap: &Mmap<'_>) -> Option<String> {
        let key = key_of(mmap).filter(|key| !self.known.contains_key(key))?;
        if self.known.len() as u64 >= FILES.most() {
            return self.warning(FILES);
        }
        let (mut source, build_id) = find(mmap);
        let is_refused = source.is_open() && self.open as u64 >= OPEN.most();
        if is_refused {
            source = if source.grows() { Source::Nothing } else { Source::Lost };
        }
        self.open += usize::from(source.is_open());
        self.known.insert(key, Known { source, build_id, needed_in: None });
        // With no room for copies, none is missed.
        if is_refused && self.limit > 0 { self.warning(OPEN) } else { None }
    }

    fn warning(&mut self, limit: Limit) -> Option<String> {
        (!self.passed.contains(&limit)).then(|| {
            self.passed.push(limit);
            format!(
                "past {limit}, containers', deleted and JIT code is not copied; trace fewer \
                 processes, or use --switch-output"
            )
        })
    }

    /// The build ID of a watched file that is not at its path here.
    pub fn build_id(&self, mmap: &Mmap<'_>) -> Option<&[u8]> {
        self.known.get(&key_of(mmap)?)?.build_id.as_deref()
    }

    /// Whether [`finish`](Self::finish) would have something to write.
    pub fn has_growing(&self) -> bool {
        self.open > 0
            && self.known.values().any(|known| match &known.source {
                Source::PerfMap(place) => place.open().is_some(),
                source => source.grows(),
            })
    }

    /// Makes sure that the current file gets what was found for `mmap`.
    pub fn keep(
        &mut self,
        mmap: &Mmap<'_>,
        out: &mut Writer<impl Write>,
    ) -> Result<(), WriteError> {
        let Some(key) = key_of(mmap) else { return Ok(()) };
        let Some(known) = self.known.get_mut(&key) else { return Ok(()) };
        let is_new = known.needed_in.replace(self.file_number) != Some(self.file_number);
        if is_new && !known.source.grows() {
            let start = out.position();
            self.left_out += write(&key, &known.source, self.limit, &mut self.used, out)?;
            self.written += out.position() - start;
            if !self.is_series {
                self.open -= usize::from(known.source.is_open());
                known.source = Source::Nothing;
            }
        }
        Ok(())
    }

    /// Ends a file with what grows, as it is by now, and lets go of what that file did not need.
    /// Says how many files did not fit.
    pub fn finish(&mut self, out: &mut Writer<impl Write>) -> Result<u64, WriteError> {
        let current = self.file_number;
        self.known.retain(|_, known| known.needed_in.is_none_or(|number| number == current));
        self.open = self.known.values().filter(|known| known.source.is_open()).count();
        (self.file_number, self.written) = (current + 1, 0);
        let (mut used, mut left_out) = (mem::take(&mut self.used), mem::take(&mut self.left_out));
        let due = self.known.iter().filter(|(_, it)| it.needed_in.is_some() && it.source.grows());
        for (key, known) in due {
            left_out += write(key, &known.source, self.limit, &mut used, out)?;
        }
        Ok(left_out)
    }
}

fn key_of(mmap: &Mmap<'_>) -> Option<Key> {
    let FileKey { path, device, inode } = FileKey::of(mmap);
    if mmap.is_data || mmap.pid <= 0 {
        None
    } else if inode != 0 || mmap.path == FileKey::VDSO {
        Some((path.into(), device, inode))
    } else {
        is_anonymous(path).then(|| (perf_map::path(mmap.pid).as_bytes().into(), 0, 0))
    }
}

fn find(mmap: &Mmap<'_>) -> (Source, Option<Box<[u8]>>) {
    let key @ FileKey { path, inode, .. } = FileKey::of(mmap);
    let source = match path {
        FileKey::VDSO => own_vdso().map(Source::Memory),
        FileKey::VDSO_32 => {
            process::vdso(mmap).filter(|it| it.starts_with(&ELF_MAGIC)).map(Source::Memory)
        }
        _ if inode == 0 => PerfMapPlace::of(mmap.pid).map(Source::PerfMap),
        _ if jitdump::is_marker(path) => {
            process::mapped_file(mmap).or_else(|| process::file_here(key)).map(Source::Jitdump)
        }
        _ => return find_code(mmap, inode),
    };
    (source.unwrap_or(Source::Nothing), None)
}

fn find_code(mmap: &Mmap<'_>, inode: u64) -> (Source, Option<Box<[u8]>>) {
    let path = Path::new(OsStr::from_bytes(mmap.path));
    let here = fs::metadata(path).ok();
    let mapped = process::mapped_file(mmap).and_then(|it| Some((it.metadata().ok()?, it)));
    let is_here = here.as_ref().is_some_and(|here| match &mapped {
        Some((there, _)) => (here.dev(), here.ino()) == (there.dev(), there.ino()),
        None => process::is_same_inode(here.ino(), inode),
    });
    if is_here {
        return (Source::Nothing, None);
    }
    // Other files are shared memory as a rule, and one copy would miss the changes to their code.
    let Some((_, file)) = mapped.filter(|(_, file)| is_elf(file)) else {
        return (if here.is_some() { Source::Lost } else { Source::Nothing }, None);
    };
    let build_id = BuildId::of_file(&process::path_of(&file));
    (Source::Code(file), build_id.map(|id| id.as_bytes().into()))
}

fn is_elf(file: &File) -> bool {
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, 0).is_ok() && magic == ELF_MAGIC
}

/// Says how many files it left out, because `used` would pass `limit`.
fn write(
    key: &Key,
    source: &Source,
    limit: u64,
    used: &mut u64,
    out: &mut Writer<impl Write>,
) -> Result<u64, WriteError> {
    let key = FileKey { path: &key.0, device: key.1, inode: key.2 };
    let mut put = |size, offset, bytes: &[u8]| {
        out.write(&Record::KeptFile(KeptFile::new(key, size, offset, bytes)))
    };
    let offsets = |size| (0..size).step_by(KeptFile::PIECE_SIZE);
    let mut copy = |file: &File| {
        let size = file.metadata().map_or(0, |it| it.len());
        if size > limit - *used {
            if !source.grows() {
                put(0, 0, &[])?;
            }
            return Ok(1);
        }
        *used += size;
        let mut buffer = vec![0; KeptFile::PIECE_SIZE];
        for offset in offsets(size) {
            let piece = &mut buffer[..KeptFile::PIECE_SIZE.min((size - offset) as usize)];
            // A reader sees that the copy is incomplete.
            if file.read_exact_at(piece, offset).is_err() {
                break;
            }
            put(size, offset, piece)?;
        }
        Ok(0)
    };
    match source {
        Source::Nothing => Ok(0),
        Source::Code(file) | Source::Jitdump(file) => copy(file),
        Source::PerfMap(place) => place.open().map_or(Ok(0), |file| copy(&file)),
        Source::Lost => put(0, 0, &[]).map(|()| 0),
        Source::Memory(bytes) => {
            let size = bytes.len() as u64;
            let mut pieces = offsets(size).zip(bytes.chunks(KeptFile::PIECE_SIZE));
            pieces.try_for_each(|(offset, piece)| put(size, offset, piece)).map(|()| 0)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each process with generated code may have a perf map. No real one has such a number.
    fn generated(nth: i32) -> Mmap<'static> {
        let pid = (1 << 23) + nth;
        Mmap { pid, tid: pid, path: b"//anon", ..Mmap::default() }
    }

    #[test]
    fn each_limit_is_named_once() {
        let mut keeper = Keeper { limit: 1, ..Keeper::default() };
        let mut warnings = |from, to| -> Vec<_> {
            (from..to).filter_map(|nth| keeper.watch(&generated(nth))).collect()
        };
        assert!(warnings(0, 512).is_empty());
        let [open] = &warnings(512, 520)[..] else { panic!("not one warning") };
        assert!(open.contains("the limit of 512 files held open"), "{open}");

        let idle = || Known { source: Source::Nothing, build_id: None, needed_in: None };
        keeper.known.extend((521..100_000).map(|inode| ((Box::default(), 0, inode), idle())));
        let [last, first_over, next] = [520, 521, 522].map(|nth| keeper.watch(&generated(nth)));
        assert!(first_over.unwrap().contains("the limit of 100000 mapped files"));
        assert_eq!([last, next], [None, None]);
    }
}
