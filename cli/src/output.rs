//! Output files, which appear whole or not at all.

use std::fs::{self, File, Metadata, Permissions};
use std::io::BufWriter;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use auxtrace_storage::{Draft, Place, was_mapped};

use crate::{progress, signals};

const WOULD_BE_LOST: &str = "is an input, and would be lost; name another output";

/// What a file holds, which decides who may read a new one. A replaced file keeps its mode,
/// unless it was another user's.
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
        let place = Place::find(path)?;
        if let Some(device) = place.existing.as_ref().filter(|existing| !existing.is_file()) {
            // It may lead to the terminal.
            progress::stop();
            let file = File::options().write(true).open(&place.path)?;
            ensure!(identity(&file.metadata()?) == identity(device), "it was replaced meanwhile");
            return produce(BufWriter::new(&file));
        }
        // Another user must not choose who may read this one's output.
        let existing = place.existing.as_ref().filter(|_| durable || !place.is_foreign());
        let mode = if content == Content::Export && existing.is_none() { 0o666 } else { 0o600 };
        let draft = Draft::new(place.folder(), mode)?;
        let file = draft.file();
        let result = produce(BufWriter::new(file))?;
        // Which files a trace leads to, such as its programs, is known only now.
        let is_input = !durable && place.existing.as_ref().is_some_and(was_mapped);
        ensure!(!is_input, "it {WOULD_BE_LOST}");
        if let Some(existing) = existing {
            if durable {
                // The only copy stays its owner's. This fails for all but root, who alone needs it.
                let _ = fchown(file, Some(existing.uid()), Some(existing.gid()));
            }
            file.set_permissions(Permissions::from_mode(existing.mode() & 0o777))?;
        }
        if durable {
            file.sync_all()?;
        }
        signals::stop_if_caught();
        draft.keep_as(&place.path)?;
        Ok(result)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Refuses an output that would replace an input.
pub fn check_apart(output: &Path, inputs: &[PathBuf]) -> anyhow::Result<()> {
    let identity = |path: &Path| fs::metadata(path).ok().as_ref().map(identity);
    if output == Path::new("-") {
        bail!("this output cannot go to standard output; name a file");
    }
    if identity(output).is_some_and(|output| inputs.iter().any(|it| identity(it) == Some(output))) {
        bail!("{} {WOULD_BE_LOST}", output.display());
    }
    Ok(())
}

fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}
