//! Code that the user supplies.

use std::path::{Path, PathBuf};

use auxtrace_images::{Images, Mapping, Missing, SearchPaths};

use super::error::{OpenError, OpenProblem};
use super::options::{ElfFile, OpenOptions, RawFile};

/// Unlike a file that a recording names, one that the user names must be there.
pub(super) fn load(options: &OpenOptions, images: &mut Images) -> Result<Vec<Mapping>, OpenError> {
    let mut mappings = Vec::new();
    for file in &options.elf_files {
        mappings.extend(load_elf(file, images)?);
    }
    for file in &options.raw_files {
        mappings.push(load_raw(file, images)?);
    }
    Ok(mappings)
}

fn load_elf(file: &ElfFile, images: &mut Images) -> Result<Vec<Mapping>, OpenError> {
    let image = images.add_file(&file.path);
    let mappings =
        image.executable_mappings(file.base).map_err(|missing| unreadable(&file.path, missing))?;
    if mappings.is_empty() { Err(OpenProblem::NoElfCode.at(&file.path)) } else { Ok(mappings) }
}

fn load_raw(file: &RawFile, images: &mut Images) -> Result<Mapping, OpenError> {
    let image = images.add_file(&file.path);
    let size = image.bytes().map_err(|missing| unreadable(&file.path, missing))?.len() as u64;
    let to = file.to.unwrap_or(size).min(size);
    if file.from >= to {
        return Err(OpenProblem::OffsetPastEnd { offset: file.from, size }.at(&file.path));
    }
    Ok(Mapping::new(file.base, file.base.saturating_add(to - file.from), file.from, image))
}

/// Where the code of the inputs at `paths` may be. `folder` holds the first.
pub(super) fn search_paths(
    paths: &[PathBuf],
    folder: PathBuf,
    options: &OpenOptions,
) -> SearchPaths {
    let mut stores = options.stores.clone();
    let symfs_cache = options.symfs.as_ref().map(|root| root.join(".debug"));
    for cache in symfs_cache.into_iter().chain([folder.join(".debug"), folder.clone()]) {
        stores.add_cache(cache);
    }
    let has_suffix = |path: &&PathBuf| {
        path.extension().is_some_and(|it| ["gz", "zst", "xz", "bz2"].iter().any(|end| it == *end))
    };
    // `perf archive` may have run before the input was compressed.
    let earlier = paths.iter().filter(has_suffix).map(|path| path.with_extension("tar.bz2"));
    let archives = paths.iter().map(|path| path.with_added_extension("tar.bz2")).chain(earlier);
    archives
        .filter(|archive| archive.exists())
        .for_each(|archive| stores.add_perf_archive(archive));
    let mut search = SearchPaths::new(options.symfs.clone(), Some(folder));
    search.stores = stores;
    let files = paths.iter().filter_map(|path| path.metadata().ok());
    let kept = files.filter(|file| file.is_file() || file.is_dir());
    search.recorded_at = kept.filter_map(|file| file.modified().ok()).max();
    search
}

fn unreadable(path: &Path, missing: &Missing) -> OpenError {
    OpenProblem::UnreadableCode(missing.reason()).at(path)
}
