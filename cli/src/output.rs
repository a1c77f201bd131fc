//! Output files, which appear whole or not at all.

use std::fs::{self, File};
use std::io::BufWriter;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use auxtrace_storage::Draft;

use crate::{progress, signals};

/// What a file holds, which decides who may read a new one. A replaced file keeps its mode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Follows the umask.
    Export,
    /// Private, as perf's are.
    Recording,
    /// A recording that replaces its input, so writing also waits for the disk.
    OnlyCopy,
}

/// Fills a file beside `path`, and renames it once it is complete. A device is written directly.
pub fn write<T>(
    path: &Path,
    content: Content,
    produce: impl FnOnce(BufWriter<&File>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let durable = content == Content::OnlyCopy;
    let attempt = || {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let existing = fs::metadata(&target).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            // It may lead to the terminal.
            progress::stop();
            return produce(BufWriter::new(&File::options().write(true).open(&target)?));
        }
        let folder = target.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let mode = if content == Content::Export && existing.is_none() { 0o666 } else { 0o600 };
        let draft = Draft::new(folder, mode)?;
        let file = draft.file();
        let result = produce(BufWriter::new(file))?;
        if let Some(existing) = existing {
            if durable {
                // The only copy stays its owner's. This fails for all but root, who alone needs it.
                let _ = fchown(file, Some(existing.uid()), Some(existing.gid()));
            }
            file.set_permissions(existing.permissions())?;
        }
        if durable {
            file.sync_all()?;
        }
        signals::stop_if_caught();
        draft.keep_as(&target)?;
        Ok(result)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Refuses an output that would replace an input.
pub fn check_apart(output: &Path, inputs: &[PathBuf]) -> anyhow::Result<()> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if output == Path::new("-") {
        bail!("this output cannot go to standard output; name a file");
    }
    if identity(output).is_some_and(|output| inputs.iter().any(|it| identity(it) == Some(output))) {
        bail!("{} is an input, and would be lost; name another output", output.display());
    }
    Ok(())
}
