//! Libraries inside APKs, and the index of simpleperf's `binary_cache`.

use std::ffi::OsStr;
use std::io::{self, Cursor};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use auxtrace_storage::Limit;
use auxtrace_text::{decode, lines};
use rustc_hash::FxHashMap;
use zip::{CompressionMethod, ZipArchive};

use crate::BuildId;
use crate::build_id::RECORDED_LEN;
use crate::contents::open_regular;

const APK: &[u8] = b".apk";
const SEPARATOR: &str = "!/";
const LIST: Limit = Limit::bytes(16 << 20, "a list of build IDs");

/// An ELF file that an APK stores uncompressed, as it must for the loader to map it.
#[derive(Debug)]
pub(crate) struct Library {
    pub(crate) name: String,
    pub(crate) bytes: Range<usize>,
}

impl Library {
    /// As simpleperf spells it: `base.apk!/lib/arm64-v8a/libx.so`.
    pub(crate) fn path_in(&self, apk: &Path) -> PathBuf {
        let mut path = apk.as_os_str().to_owned();
        path.extend([SEPARATOR, &self.name].map(OsStr::new));
        path.into()
    }
}

pub(crate) fn is_apk(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(APK) && split(path).is_none()
}

/// The APK and the name in it, of a path that leads into one.
pub(crate) fn split(path: &Path) -> Option<(&Path, &str)> {
    let (path, mark) = (path.as_os_str().as_bytes(), [APK, SEPARATOR.as_bytes()].concat());
    let at = path.windows(mark.len()).position(|window| window == mark)?;
    let name = str::from_utf8(&path[at + mark.len()..]).ok()?;
    Some((Path::new(OsStr::from_bytes(&path[..at + APK.len()])), name))
}

pub(crate) fn libraries(apk: &[u8]) -> io::Result<Vec<Library>> {
    let mut zip = ZipArchive::new(Cursor::new(apk))?;
    let entries = 0..zip.len();
    let library = |index| {
        let entry = zip.by_index_raw(index).ok()?;
        let start = usize::try_from(entry.data_start()?).ok()?;
        let bytes = start..start.checked_add(entry.compressed_size().try_into().ok()?)?;
        let is_library = entry.compression() == CompressionMethod::Stored
            && apk.get(bytes.clone())?.starts_with(&object::elf::ELFMAG);
        is_library.then_some(Library { name: entry.name().ok()?.into(), bytes })
    };
    Ok(entries.filter_map(library).collect())
}

/// An APK with zeros in place of all but its directory, and what shows where its libraries are.
pub fn apk_index(path: &Path, apk: &[u8]) -> Option<Vec<u8>> {
    let libraries = is_apk(path).then(|| libraries(apk))?.ok().filter(|it| !it.is_empty())?;
    let mut zip = ZipArchive::new(Cursor::new(apk)).ok()?;
    let mut index = vec![0; apk.len()];
    let directory = zip.central_directory_start() as usize..apk.len();
    index.get_mut(directory.clone())?.copy_from_slice(&apk[directory]);
    for library in libraries {
        let entry = zip.by_index_raw(zip.index_for_name(&library.name)?).ok()?;
        let head = entry.header_start() as usize..library.bytes.start + object::elf::ELFMAG.len();
        index.get_mut(head.clone())?.copy_from_slice(&apk[head]);
    }
    Some(index)
}

/// The files that a `build_id_list` names, in lines of `0xID=PATH`.
#[derive(Debug, Default)]
pub(crate) struct BuildIdList(FxHashMap<[u8; RECORDED_LEN], PathBuf>);

impl BuildIdList {
    /// Other lines are passed over: what the list leads to is checked anyway.
    pub(crate) fn read(list: &Path) -> io::Result<Self> {
        let bytes = LIST.read(open_regular(list)?)?;
        let entry = |(_, line): (usize, &str)| {
            let (id, path) = line.split_once('=')?;
            let id =
                BuildId::from_hex(id.trim_end().to_ascii_lowercase().trim_start_matches("0x"))?;
            // The list may have been made on Windows.
            Some((id.as_recorded(), list.parent()?.join(path.trim().replace('\\', "/"))))
        };
        Ok(Self(lines(&decode(&bytes)).filter_map(entry).collect()))
    }

    pub(crate) fn get(&self, id: &BuildId) -> Option<PathBuf> {
        self.0.get(&id.as_recorded()).cloned()
    }
}
