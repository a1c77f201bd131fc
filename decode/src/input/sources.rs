//! Opening inputs, or those in an archive.

use std::path::{Path, PathBuf};

use auxtrace_images::Files;
use auxtrace_perf_data::Bytes;

use super::{OpenError, OpenOptions, OpenProblem, Warning, archive, compressed, files};
use crate::trace::Trace;

/// All that decides what a trace is opened from.
#[derive(Clone)]
pub(super) struct Sources {
    pub paths: Vec<PathBuf>,
    pub options: OpenOptions,
    pub files: Files,
    /// What is wrong with the archive that they are in.
    pub warnings: Vec<Warning>,
}

impl Sources {
    pub fn new(paths: Vec<PathBuf>, options: &OpenOptions, files: Files) -> Self {
        Self { paths, options: options.clone(), files, warnings: Vec::new() }
    }

    /// Also gives what it opened in the end, which is something else if the input is an archive.
    pub fn open(self) -> Result<(Trace, Self), OpenError> {
        self.paths.first().ok_or_else(|| OpenProblem::NoInput.at(Path::new(".")))?;
        let loaded = self.paths.iter().map(|path| files::load_input(&self.files, path));
        let loaded = loaded.collect::<Result<Vec<_>, _>>()?;
        self.open_loaded(loaded)
    }

    /// As [`open`](Self::open), given the file that each path led to.
    pub fn open_loaded(
        self,
        mut loaded: Vec<(PathBuf, Bytes)>,
    ) -> Result<(Trace, Self), OpenError> {
        let (mut warnings, mut is_compressed) = (self.warnings.clone(), false);
        for (path, bytes) in &mut loaded {
            is_compressed |= compressed::unpack(path, bytes, &mut warnings)?;
        }
        let is_archive = |bytes| !self.files.is_packed() && archive::is_archive(bytes);
        let Some(index) = loaded.iter().position(|(_, bytes)| is_archive(bytes)) else {
            let mut trace = super::open_loaded(&self.paths, loaded, &self.options, &self.files)?;
            trace.facts.warnings.splice(..0, warnings);
            trace.facts.is_compressed = is_compressed;
            trace.facts.is_archived = self.files.is_packed();
            return Ok((trace, self));
        };
        let (path, bytes) = &loaded[index];
        if let Some((other, _)) = loaded.get(usize::from(index == 0)) {
            let (other, reason) = (other.clone(), "an archive is read alone");
            return Err(OpenProblem::Incompatible { other, reason }.at(path));
        }
        let inside = archive::unpack(path, bytes, &self.options, &self.files)?;
        inside.open().map_err(|error| OpenProblem::InArchive(Box::new(error)).at(path))
    }
}
