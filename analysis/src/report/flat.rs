//! Flat profiles of shards and of several recordings, and their sums.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use auxtrace_decode::Decoder;
use auxtrace_images::Image;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::profiler::Profile;
use super::rows::{self, LineProblems, Sum};
use super::timeline::TimeLog;
use super::{Key, Options, Report, Totals, unknown_function};
use crate::Problems;
use crate::parts::{ImageKey, Kind};
use crate::stacks::Function;

pub(crate) struct Sharded;

#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    sums: Sums,
    log: TimeLog,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Total {
    sums: Sums,
    totals: Totals,
    is_one_recording: bool,
}

/// An image and its path, which the keys leave out.
type ImageAt = (Option<ImageKey>, Option<Arc<str>>);

#[derive(Default, Serialize, Deserialize)]
struct Sums {
    rows: BTreeMap<ImageAt, BTreeMap<Key, Sum>>,
    line_problems: LineProblems,
    /// Of the functions that ran, if some were asked for by name.
    names: BTreeSet<String>,
}

impl Piece {
    pub(super) fn new(decoder: &Decoder<'_>, options: &Options) -> (Self, Problems) {
        let (profile, log) = Profile::logged(decoder, options, options.grain());
        let (found, line_problems) = rows::group(&profile, options, Image::id);
        let mut images = FxHashMap::default();
        let mut sums = Sums { line_problems, ..Sums::default() };
        for function in &profile.functions {
            if let Function::Code { image, .. } = function {
                images.entry(image.id()).or_insert_with(|| ImageKey::of(image));
                sums.names.extend((!options.symbols.is_empty()).then(|| function.name().into()));
            }
        }
        for ((image, mut key), sum) in found {
            let place = (image.map(|id| images[&id].clone()), key.image.take());
            sums.rows.entry(place).or_default().entry(key).or_default().add(sum);
        }
        (Self { sums, log }, profile.problems)
    }
}

impl Kind for Sharded {
    type Settings = Options;
    type Piece = Piece;
    type Total = Total;
    type Output = Report;

    fn command(options: &Options) -> String {
        options.command()
    }

    fn join(_: &Options, piece: &mut Piece, next: Piece) {
        piece.sums.add(next.sums);
        piece.log.append(next.log);
    }

    fn fold(_: &Options, Piece { sums, log }: Piece) -> Total {
        Total { sums, totals: log.totals(), is_one_recording: true }
    }

    fn add(_: &Options, total: &mut Total, other: Total) {
        total.sums.add(other.sums);
        total.totals.add(other.totals);
        total.is_one_recording = false;
    }

    fn finish(options: Options, Total { sums, totals, is_one_recording }: Total) -> Report {
        let Sums { rows, line_problems, names } = sums;
        let keyed = rows.into_iter().flat_map(|((image, path), rows)| {
            let row = move |(key, sum)| (image.clone(), Key { image: path.clone(), ..key }, sum);
            rows.into_iter().map(row)
        });
        let rows = if is_one_recording { by_path(keyed) } else { by_build(keyed) };
        let unknown_function = unknown_function(&options, &rows, || names.iter().map(Into::into));
        let report = Report {
            options,
            rows,
            graphs: Vec::new(),
            totals,
            problems: Problems::default(),
            line_problems: line_problems.into_list(),
            unknown_function,
            threads: 1,
        };
        report.ranked()
    }
}

impl Sums {
    fn add(&mut self, other: Self) {
        for (image, rows) in other.rows {
            let ours = self.rows.entry(image).or_default();
            for (key, sum) in rows {
                ours.entry(key).or_default().add(sum);
            }
        }
        self.line_problems.add(other.line_problems);
        self.names.extend(other.names);
    }
}

/// Within one recording, a path is an image.
fn by_path(keyed: impl Iterator<Item = (Option<ImageKey>, Key, Sum)>) -> Vec<super::Row> {
    let mut sums = FxHashMap::<Key, Sum>::default();
    keyed.for_each(|(_, key, sum)| sums.entry(key).or_default().add(sum));
    sums.into_iter().filter_map(|(key, sum)| sum.row(key)).collect()
}

/// Each build goes by the first of its paths, and each function by a symbol if any machine had one.
/// `keyed` is in the order of builds and paths.
fn by_build(keyed: impl Iterator<Item = (Option<ImageKey>, Key, Sum)>) -> Vec<super::Row> {
    let mut paths = BTreeMap::new();
    let mut sums = BTreeMap::<_, (Option<(bool, Arc<str>)>, Sum)>::new();
    for (image, mut key, sum) in keyed {
        let is_nameless = key.is_nameless();
        // Pieces of generated code may have the same bytes and differ only in name.
        let goes_by_offset =
            is_nameless || (matches!(image, Some(ImageKey::BuildId(_))) && !key.is_inlined);
        let name = key.function.take_if(|_| goes_by_offset).map(|name| (is_nameless, name));
        if image.is_some() {
            let first_path = paths.entry(image.clone()).or_insert(key.image.take());
            key.image.clone_from(first_path);
        }
        let (best, total) = sums.entry((key, name.is_some(), image)).or_default();
        *best = best.take().into_iter().chain(name).min();
        total.add(sum);
    }
    let rows = sums.into_iter().filter_map(|((key, ..), (name, sum))| {
        sum.row(Key { function: name.map(|(_, name)| name).or(key.function), ..key })
    });
    rows.collect()
}
