//! Counts as partial results.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsStr;

use auxtrace_decode::Decoder;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::binary::copy_at;
use super::borders::{Borders, Piece};
use super::counter::{Counter, Tallies};
use super::outline::Outline;
use super::{Binary, BinaryError, Counts, File};
use crate::count::Count;
use crate::parts::{ImageKey, Kind, Part};

/// What a partial result is for, which decides what it keeps of the binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// [`Binary::write_llvm_profgen`].
    LlvmProfgen,
    /// [`Binary::write_autofdo`].
    Autofdo,
    /// [`Binary::write_bolt`].
    Bolt,
    /// [`Binary::coverage`].
    Lcov,
    /// [`Binary::write_drcov`] and [`Counts::write_drcov`].
    Drcov,
    /// [`Binary::write_edges`].
    Edges,
}

/// The counts of parts that lack no shard.
#[derive(Debug)]
pub struct Merged {
    settings: Settings,
    counts: Counts,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    format: Format,
    wanted: Option<String>,
    /// Of the file at the path `wanted`, if there is one.
    copy: Option<ImageKey>,
}

/// Some shards in a row.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stretch {
    files: Files,
    /// By stream. An image is known by its number in the trace, too, as it is without shards.
    borders: BTreeMap<usize, Borders<(usize, ImageKey)>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Files(BTreeMap<ImageKey, File>);

pub(crate) struct Sharded;

impl Counts {
    /// Runs `decoder` on its shard. `wanted` is as for [`binary`](Self::binary); without it, the
    /// part is for the [`main_binary`](Self::main_binary) of all that it will be merged with.
    pub fn part(decoder: &Decoder<'_>, format: Format, wanted: Option<&OsStr>) -> Part {
        let (mut spanning, mut borders) = (Tallies::default(), BTreeMap::new());
        let Ok(counters) = decoder.run(Counter::default, |chunk, next| {
            let so_far = borders.entry(chunk.stream).or_insert(Borders::EMPTY);
            so_far.append(next, |piece| spanning.add_run(piece));
            Ok::<(), Infallible>(())
        });
        let (mut counts, mut identities) = (Self::default(), FxHashMap::default());
        let problems = counts.add_counters(spanning, counters, |id, identity| {
            identities.insert(id, identity.clone());
        });
        let borders = borders.into_iter().map(|(stream, ends)| {
            (stream, ends.map(|image| (image.index(), identities[&image].clone())))
        });

        let copy = wanted.and_then(copy_at);
        let settings = Settings {
            format,
            wanted: wanted.map(|it| it.to_string_lossy().into_owned()),
            copy: copy.as_deref().map(ImageKey::of_file),
        };
        if let Some((identity, copy)) = settings.copy.as_ref().zip(copy)
            && let Some(file) = counts.files.get_mut(identity)
        {
            file.outline = Outline::of(copy);
        }
        settings.keep_details(&mut counts);
        let stretch = Stretch { files: Files(counts.files), borders: borders.collect() };
        Part::new::<Sharded>(decoder, &problems, settings, stretch)
    }
}

impl Settings {
    /// Whichever file the merge chooses, some part has seen the reason, and kept its details.
    fn keep_details(&self, counts: &mut Counts) {
        let is_alone = counts.files.len() == 1;
        for (identity, file) in &mut counts.files {
            let may_be_chosen = match (&self.copy, &self.wanted) {
                (Some(copy), _) => copy == identity,
                (None, Some(text)) => file.is_called(identity, text),
                (None, None) => is_alone || file.is_program(),
            };
            match self.format {
                Format::LlvmProfgen | Format::Bolt if may_be_chosen => file.outline.keep_entries(),
                Format::Lcov if may_be_chosen => file.outline.keep_lines(),
                _ => {}
            }
        }
    }
}

impl Merged {
    /// What the parts were made for.
    pub fn format(&self) -> Format {
        self.settings.format
    }

    /// The counts. They hold the functions and lines only that the format needs, of its binary.
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    /// The file that was wanted, if the parts name one.
    pub fn binary(&self) -> Result<Option<Binary<'_>>, BinaryError> {
        let Settings { wanted, copy, .. } = &self.settings;
        wanted.as_ref().map(|text| self.counts.find(text, copy.as_ref())?.binary()).transpose()
    }
}

impl Files {
    fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(identity, file)| file.add_to(&mut self.0, identity));
    }

    fn add_run(&mut self, Piece { image: (_, image), run, .. }: Piece<(usize, ImageKey)>) {
        if let Some(file) = self.0.get_mut(&image) {
            file.tally.runs.entry(run).or_default().grow(1);
        }
    }

    fn is_sound(&self) -> bool {
        self.0
            .values()
            .all(|it| !it.names.is_empty() && it.outline.is_sound() && it.tally.is_sound())
    }
}

impl Kind for Sharded {
    type Settings = Settings;
    type Piece = Stretch;
    type Total = Files;
    type Output = Merged;

    fn command(settings: &Settings) -> String {
        let format = match settings.format {
            Format::LlvmProfgen => "llvm-profgen",
            Format::Autofdo => "autofdo",
            Format::Bolt => "bolt",
            Format::Lcov => "lcov",
            Format::Drcov => "drcov",
            Format::Edges => "edges",
        };
        match (&settings.wanted, &settings.copy) {
            (Some(path), Some(copy)) => {
                format!("export --format {format} --binary {path} ({copy})")
            }
            (Some(text), None) => format!("export --format {format} --binary {text}"),
            (None, _) => format!("export --format {format}"),
        }
    }

    fn join(_: &Settings, stretch: &mut Stretch, next: Stretch) {
        stretch.files.merge(next.files);
        for (stream, next) in next.borders {
            let so_far = stretch.borders.entry(stream).or_insert(Borders::EMPTY);
            so_far.append(next, |piece| stretch.files.add_run(piece));
        }
    }

    fn fold(_: &Settings, Stretch { mut files, borders }: Stretch) -> Files {
        let ends = borders.into_values().flat_map(|it| [it.head, it.tail]);
        ends.flatten().for_each(|piece| files.add_run(piece));
        files
    }

    fn add(_: &Settings, total: &mut Files, other: Files) {
        total.merge(other);
    }

    fn finish(settings: Settings, total: Files) -> Merged {
        Merged { settings, counts: Counts { files: total.0 } }
    }

    fn is_sound(_: &Settings, total: Option<&Files>, stretches: &[&Stretch]) -> bool {
        total.is_none_or(Files::is_sound)
            && stretches.iter().all(|Stretch { files, borders }| {
                let mut ends = borders.values().flat_map(|it| [&it.head, &it.tail]).flatten();
                files.is_sound()
                    && ends.all(|it| it.run.is_sound() && files.0.contains_key(&it.image.1))
            })
    }
}
