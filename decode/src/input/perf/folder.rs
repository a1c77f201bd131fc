//! The folders of `perf record --threads`: a file with the header, and numbered files of records.

use std::collections::BTreeSet;
use std::path::Path;

use auxtrace_images::Files;
use auxtrace_perf_data::{Bytes, FeatureId, PerfData};

use crate::input::files::load_companion;
use crate::input::{OpenError, OpenProblem, folder_of};
use crate::trace::Recording;

/// The file with the header and, if it heads a folder, the files of records beside it.
pub(in crate::input) fn parse_files(
    files: &Files,
    path: &Path,
    bytes: Bytes,
) -> Result<Vec<Recording>, OpenError> {
    let data = PerfData::parse(bytes).map_err(|error| OpenProblem::PerfData(error).at(path))?;
    let mut parts = Vec::new();
    if heads_folder(&data) {
        let names = files.names_in(&folder_of(path));
        for number in names.iter().filter_map(|name| number_of(name)).collect::<BTreeSet<_>>() {
            let path = path.with_file_name(format!("data.{number}"));
            let data = PerfData::from_records(load_companion(files, &path)?, data.events())
                .map_err(|error| OpenProblem::PerfData(error).at(&path))?;
            parts.push(Recording { path, data });
        }
    }
    parts.insert(0, Recording { path: path.to_owned(), data });
    Ok(parts)
}

/// The first file of records that a folder is seen to lack. The header does not count them, so
/// the loss of only the last ones does not show.
pub(super) fn first_missing(files: &[Recording]) -> Option<u32> {
    let (_, parts) = files.split_first().filter(|(head, _)| heads_folder(&head.data))?;
    let mut numbered = (0..).zip(parts);
    let skipped = numbered.find(|(number, part)| number_of(&part.path) != Some(*number));
    skipped.map(|(number, _)| number).or(parts.is_empty().then_some(0))
}

fn heads_folder(data: &PerfData) -> bool {
    data.features().get(FeatureId::DIR_FORMAT).is_some()
}

fn number_of(path: &Path) -> Option<u32> {
    let digits = path.file_name()?.to_str()?.strip_prefix("data.")?;
    digits.parse().ok().filter(|number: &u32| number.to_string() == digits)
}
