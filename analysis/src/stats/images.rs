//! The images that decoding needed: where each came from, or why it is missing.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use auxtrace_images::{Image, ImageId, Origin};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::text::{counted, escape};

/// Each image, with the errors that the lack of its code caused.
#[derive(Debug, Default)]
pub(super) struct Needed(BTreeMap<ImageId, (Arc<Image>, u64)>);

/// Each with its count of errors.
pub(super) type Rows = BTreeMap<Row, u64>;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Row {
    name: String,
    build_id: Option<String>,
    /// The kind of place, or the cause's name and its description.
    source: Result<String, (String, String)>,
    path: Option<String>,
    is_verified: bool,
}

impl Needed {
    pub fn add(&mut self, image: &Arc<Image>, errors: u64) {
        self.0.entry(image.id()).or_insert_with(|| (Arc::clone(image), 0)).1 += errors;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.values().for_each(|(image, errors)| self.add(image, *errors));
    }

    /// Images that would read alike, as the pieces of generated code do, make one row.
    pub fn rows(&self) -> Rows {
        let mut rows = BTreeMap::new();
        for (image, errors) in self.0.values() {
            *rows.entry(Row::of(image)).or_default() += errors;
        }
        rows
    }
}

impl Row {
    fn of(image: &Image) -> Self {
        let text = |bytes: &[u8]| escape(bytes).into_owned();
        let origin = image.origin();
        let path = |origin: Origin<'_>| Some(text(origin.path?.as_os_str().as_bytes()));
        Self {
            name: text(image.name().as_bytes()),
            build_id: image.build_id().or(image.recorded_build_id()).map(ToString::to_string),
            source: origin.map(|origin| origin.place.name().to_owned()).map_err(|missing| {
                (missing.cause.name().to_owned(), text(missing.cause.to_string().as_bytes()))
            }),
            path: origin.ok().and_then(path),
            is_verified: origin.is_ok_and(|origin| origin.is_verified),
        }
    }
}

pub(super) fn write_text(rows: &Rows, out: &mut impl Write) -> io::Result<()> {
    if !rows.is_empty() {
        writeln!(out, "\nImages")?;
    }
    for (row, &errors) in rows {
        write!(out, "  {}: ", row.name)?;
        match &row.source {
            Ok(place) => write!(out, "{}", place.replace('_', " "))?,
            Err((_, reason)) => write!(out, "missing ({reason})")?,
        }
        if let Some(path) = row.path.as_ref().filter(|&path| *path != row.name) {
            write!(out, ", {path}")?;
        }
        if row.is_verified {
            write!(out, ", build ID matches")?;
        } else if row.path.is_some() {
            write!(out, ", unverified")?;
        }
        if errors > 0 {
            write!(out, ", {}", counted(errors, "error"))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

pub(super) fn json(rows: &Rows) -> Value {
    let entry = |(row, errors): (&Row, &u64)| {
        let missing = row.source.as_ref().err();
        json!({
            "name": row.name,
            "build_id": row.build_id,
            "source": row.source.as_ref().ok(),
            "path": row.path,
            "verified": row.is_verified,
            "missing": missing.map(|(cause, _)| cause),
            "reason": missing.map(|(_, reason)| reason),
            "errors": errors,
        })
    };
    rows.iter().map(entry).collect()
}
