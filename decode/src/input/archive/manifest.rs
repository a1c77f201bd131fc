//! An archive's first member, which says what the others are. `docs/formats.md` defines it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use auxtrace_images::{Need, RecordedName};
use auxtrace_storage::Limit;
use serde::{Deserialize, Serialize};

use super::container::Member;
use super::options::Options;
use crate::input::OpenProblem;

pub(super) const NAME: &str = "auxtrace-archive.json";
pub(in crate::input) const VERSION: u64 = 1;
const SIZE: Limit = Limit::bytes(64 << 20, "an archive's manifest");

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub version: u64,
    pub inputs: Vec<Name>,
    pub options: Options,
    /// The size of each other member.
    pub members: BTreeMap<String, u64>,
    pub entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub role: Role,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// Why there is no member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(super) enum Role {
    File {
        path: Name,
    },
    Folder {
        path: Name,
    },
    Code {
        path: Name,
        build_id: Option<String>,
        root: Option<Name>,
    },
    Debug {
        of: String,
    },
    #[serde(other)]
    Unknown,
}

/// A path: text if it is UTF-8, and else a list of bytes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Name {
    Text(String),
    Bytes(Vec<u8>),
}

impl Manifest {
    pub fn read(member: Member<'_>) -> Result<Self, OpenProblem> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let damaged = |why: &dyn std::fmt::Display| {
            OpenProblem::DamagedArchive(format!("{NAME} cannot be read: {why}"))
        };
        SIZE.check(member.size).map_err(OpenProblem::Unpacking)?;
        let mut text = Vec::new();
        { member }.read_to_end(&mut text).map_err(|error| damaged(&error))?;
        match serde_json::from_slice(&text).map_err(|error| damaged(&error))? {
            Versioned { version } if version > VERSION => Err(OpenProblem::NewerArchive(version)),
            Versioned { .. } => serde_json::from_slice(&text).map_err(|error| damaged(&error)),
        }
    }
}

impl Role {
    pub fn of(need: &Need) -> Self {
        match need {
            Need::File(path) => Self::File { path: Name::of(path) },
            Need::Folder(path) => Self::Folder { path: Name::of(path) },
            Need::Code(RecordedName { path, build_id, guest }) => Self::Code {
                path: Name::of(path),
                build_id: build_id.clone(),
                root: guest.as_ref().map(Name::of),
            },
            Need::Debug(of) => Self::Debug { of: of.clone() },
            _ => Self::Unknown,
        }
    }

    pub fn need(self) -> Option<Need> {
        Some(match self {
            Self::File { path } => Need::File(path.into()),
            Self::Folder { path } => Need::Folder(path.into()),
            Self::Code { path, build_id, root } => Need::Code(RecordedName {
                path: path.into(),
                build_id,
                guest: root.map(Into::into),
            }),
            Self::Debug { of } => Need::Debug(of),
            Self::Unknown => return None,
        })
    }
}

impl Name {
    pub fn of(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref().as_os_str();
        path.to_str()
            .map_or_else(|| Self::Bytes(path.as_bytes().into()), |it| Self::Text(it.into()))
    }
}

impl From<Name> for PathBuf {
    fn from(name: Name) -> Self {
        match name {
            Name::Text(text) => text.into(),
            Name::Bytes(bytes) => OsString::from_vec(bytes).into(),
        }
    }
}
