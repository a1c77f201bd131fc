//! What `perf archive` writes: a part of perf's cache, as a `.tar.bz2`.
//!
//! Its files are stashed, so the names in it never become paths on disk.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use auxtrace_storage::{Limit, stash};
use bytes::Bytes;
use bzip2::read::MultiBzDecoder;

use super::{Notices, Part};
use crate::contents::{Contents, open_regular};
use crate::elf::Layout;
use crate::{BuildId, Cause, Place};

const UNPACKED: Limit = Limit::bytes(4 << 30, "what `perf archive` packed");

pub(super) struct PerfArchive {
    pub(super) path: PathBuf,
    members: OnceLock<Vec<Member>>,
}

struct Member {
    name: PathBuf,
    id: BuildId,
    bytes: Bytes,
}

impl PerfArchive {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, members: OnceLock::new() }
    }

    pub(super) fn find<'a>(
        &'a self,
        id: &'a BuildId,
        part: Part,
        notices: &Notices,
    ) -> impl Iterator<Item = Result<Contents, Cause>> + use<'a> {
        let members = self.members.get_or_init(|| {
            read(&self.path).unwrap_or_else(|error| {
                notices.add(format_args!(
                    "{} was skipped, since it cannot be read as the output of `perf archive` \
                     ({error}); make or copy it again",
                    self.path.display()
                ));
                Vec::new()
            })
        });
        let is_wanted = move |member: &&Member| {
            member.id.as_recorded() == id.as_recorded()
                && (part == Part::Debug || !member.name.ends_with("debug"))
        };
        members.iter().filter(is_wanted).map(|member| {
            let mut path = self.path.clone().into_os_string();
            path.extend(["!/".as_ref(), member.name.as_os_str()]);
            Ok(Contents::shared(member.bytes.clone(), path.into()).at(Place::PerfArchive))
        })
    }
}

impl fmt::Debug for PerfArchive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

/// Files are known by the IDs inside them, whatever they are called.
fn read(path: &Path) -> io::Result<Vec<Member>> {
    let mut archive =
        tar::Archive::new(MultiBzDecoder::new(open_regular(path)?).take(UNPACKED.most() + 1));
    let mut members = Vec::new();
    for entry in archive.entries()? {
        let mut entry = entry?;
        UNPACKED.check(entry.raw_file_position().saturating_add(entry.size()))?;
        if entry.header().entry_type().is_file() {
            let mut bytes = Vec::new();
            if entry.read_to_end(&mut bytes)? as u64 != entry.size() {
                return Err(io::Error::other("it is cut short"));
            }
            if let Some(id) = Layout::parse(&bytes).and_then(|layout| layout.build_id) {
                let (name, bytes) = (entry.path()?.into_owned(), stash(bytes));
                members.push(Member { name, id, bytes });
            }
        }
    }
    // A block's checksum is only tested at its end, so nothing counts until all is read.
    let mut rest = archive.into_inner();
    io::copy(&mut rest, &mut io::sink())?;
    UNPACKED.check(UNPACKED.most() + 1 - rest.limit())?;
    Ok(members)
}
