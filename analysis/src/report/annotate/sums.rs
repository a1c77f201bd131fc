//! The functions of one name in shards and in recordings, and how they add up.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Annotation;
use super::ran::Ran;
use crate::parts::{ImageKey, Kind};
use crate::report::profiler::Profile;
use crate::report::rows::LineProblems;
use crate::report::timeline::TimeLog;
use crate::report::{Options, Totals};
use crate::stacks::Function;
use crate::{Problems, UnknownFunction};

pub(crate) struct Sharded;

/// A function's image, by identity, path and number in its trace, and its start in that.
type Home = (Option<ImageKey>, String, usize, u64);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Found {
    functions: BTreeMap<Home, Ran>,
    /// Of all that ran, if none had the name.
    names: BTreeSet<String>,
    line_problems: LineProblems,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Total {
    pub(super) found: Found,
    pub(super) totals: Totals,
    pub(super) is_one_recording: bool,
}

impl Found {
    /// Images are identified only for a part, since that may take a while.
    pub(super) fn new(profile: &Profile, options: &Options, name: &str, is_part: bool) -> Self {
        let functions = &profile.functions;
        let (mut found, mut has_run) = (BTreeMap::new(), vec![false; functions.len()]);
        let is_named: Vec<_> = functions.iter().map(|function| function.name() == name).collect();
        for site in &profile.sites.all {
            let index = site.spot.function.index();
            let Function::Code { image, start, .. } = &functions[index] else { continue };
            if !options.admits_image(image.name()) {
                continue;
            }
            has_run[index] |= site.mode.is_some();
            if is_named[index] {
                let (.., ran) =
                    found.entry(index).or_insert_with(|| (image, *start, Ran::default()));
                ran.count(start + u64::from(site.spot.offset), site.mode, site.cost, site.calls);
            }
        }
        let listed = || found.iter().filter(|(index, _)| has_run[**index]).map(|(_, it)| it.0);
        let (line_problems, is_none_listed) =
            (LineProblems::of(listed()), listed().next().is_none());
        let known = functions.iter().zip(has_run).filter(|(_, has_run)| *has_run && is_none_listed);
        let names = known.map(|(function, _)| function.name().into_owned()).collect();
        let functions = found.into_values().map(|(image, start, mut ran)| {
            ran.copy_code(image, start);
            let identity = is_part.then(|| ImageKey::of(image));
            ((identity, image.name().to_owned(), image.id().index(), start), ran)
        });
        Self { functions: functions.collect(), names, line_problems }
    }

    fn add(&mut self, other: Self) {
        for (home, ran) in other.functions {
            self.functions.entry(home).or_default().add(ran);
        }
        self.names.extend(other.names);
        self.line_problems.add(other.line_problems);
    }
}

impl Kind for Sharded {
    type Settings = (Options, String);
    type Piece = (Found, TimeLog);
    type Total = Total;
    type Output = Result<Annotation, UnknownFunction>;

    fn command((options, name): &Self::Settings) -> String {
        format!("{} --annotate {name}", options.command())
    }

    fn join(_: &Self::Settings, (found, log): &mut Self::Piece, next: Self::Piece) {
        found.add(next.0);
        log.append(next.1);
    }

    fn fold(_: &Self::Settings, (found, log): Self::Piece) -> Total {
        Total { found, totals: log.totals(), is_one_recording: true }
    }

    fn add(_: &Self::Settings, total: &mut Total, other: Total) {
        total.found.add(other.found);
        total.totals.add(other.totals);
        total.is_one_recording = false;
    }

    fn finish((_, name): Self::Settings, total: Total) -> Self::Output {
        total.into_annotation(name, Problems::default())
    }
}

impl Total {
    pub(super) fn into_annotation(
        self,
        name: String,
        problems: Problems,
    ) -> Result<Annotation, UnknownFunction> {
        let Self { found: Found { functions, names, line_problems }, totals, .. } = self;
        // Among recordings, a build goes by the first of its paths.
        let (mut firsts, mut merged) = (BTreeMap::new(), BTreeMap::<_, Ran>::new());
        for ((identity, path, number, start), ran) in functions {
            let mut image = (path, number);
            if !self.is_one_recording {
                image = firsts.entry(identity.clone()).or_insert(image).clone();
            }
            merged.entry((image, start, identity)).or_default().add(ran);
        }
        let listings = merged.into_iter().map(|(((path, _), start, _), ran)| ran.list(path, start));
        let listings: Vec<_> = listings.filter(|listing| !listing.lines.is_empty()).collect();
        if listings.is_empty() {
            return Err(UnknownFunction::among(&name, names));
        }
        Ok(Annotation {
            name,
            listings,
            totals,
            problems,
            line_problems: line_problems.into_list(),
        })
    }
}
