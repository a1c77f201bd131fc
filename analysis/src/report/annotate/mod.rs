//! One function's instructions, each with how often it ran.

mod ran;
mod sums;

use std::io::{self, Write};

use auxtrace_decode::Decoder;
use serde_json::{Value, json};

use self::ran::Place;
pub(crate) use self::sums::Sharded;
use self::sums::{Found, Total};
use super::profiler::Profile;
use super::sites::Grain;
use super::table::{self, plain, short_line};
use super::{Amount, Options, Totals};
use crate::parts::Part;
use crate::text::counted;
use crate::{Problems, UnknownFunction, json};

/// The code of every function of one name that ran, with counts and source lines.
pub struct Annotation {
    name: String,
    listings: Vec<Listing>,
    totals: Totals,
    problems: Problems,
    line_problems: Vec<String>,
}

struct Listing {
    image: String,
    own: Amount,
    calls: u64,
    lines: Vec<Line>,
}

struct Line {
    own: Amount,
    text: String,
    place: Place,
}

impl Annotation {
    /// Runs `decoder`. Of the `options`, only the choice of images and threads applies.
    pub fn new(
        decoder: &Decoder<'_>,
        options: &Options,
        name: &str,
    ) -> Result<Self, UnknownFunction> {
        let profile = Profile::new(decoder, options, Grain::Instruction);
        let found = Found::new(&profile, options, name, false);
        let total = Total { found, totals: profile.totals, is_one_recording: true };
        total.into_annotation(name.to_owned(), profile.problems)
    }

    /// Counts the shard that `decoder` has.
    pub fn part(decoder: &Decoder<'_>, options: &Options, name: &str) -> Part {
        let (profile, log) = Profile::logged(decoder, options, Grain::Instruction);
        let piece = (Found::new(&profile, options, name, true), log);
        Part::new::<Sharded>(decoder, &profile.problems, (options.clone(), name.to_owned()), piece)
    }

    /// What could not be decoded.
    pub fn problems(&self) -> &Problems {
        &self.problems
    }

    /// A message for each image whose source lines could not all be read.
    pub fn line_problems(&self) -> &[String] {
        &self.line_problems
    }

    /// As [`Report::has_mixed_units`](super::Report::has_mixed_units).
    pub fn has_mixed_units(&self) -> bool {
        self.totals.has_mixed_units
    }

    /// Writes the totals, and a table for each function. Shares are of that function.
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        self.totals.write_text(out)?;
        for Listing { image, own, calls, lines } in &self.listings {
            let (instructions, calls) =
                (counted(own.instructions, "instruction"), counted(*calls, "call"));
            let (name, image) = (plain(&self.name), plain(image));
            writeln!(out, "\n{name} in {image}: {instructions}, {calls}\n")?;
            let mut titles = self.totals.titles("Count", "Time");
            titles.push("Address");
            let numbers = titles.len();
            titles.extend(["Instruction", "Line"]);
            table::write(out, &titles, numbers, || lines.iter().map(|it| self.cells(it, *own)))?;
        }
        Ok(())
    }

    /// Writes the same as one JSON object.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let mut report = self.totals.to_json();
        let functions = self.listings.iter().map(|listing| {
            json!({
                "name": plain(&self.name),
                "image": plain(&listing.image),
                "instructions": listing.own.instructions,
                "time": self.totals.time(listing.own.time),
                "calls": listing.calls,
                "code": listing.lines.iter().map(|line| self.line_json(line)).collect::<Value>(),
            })
        });
        report["functions"] = functions.collect();
        json::write(out, &report)
    }

    fn cells(&self, line: &Line, whole: Amount) -> Vec<String> {
        let Place { address, line: place, inlined, .. } = &line.place;
        let place = place.as_ref().map(|(file, line)| short_line(file, *line));
        let inlined = inlined.as_ref().map(|name| format!(" {} (inlined)", plain(name)));
        let mut cells = self.totals.cells(line.own, whole);
        let source = place.into_iter().chain(inlined).collect();
        cells.extend([format!("{address:x}"), line.text.clone(), source]);
        cells
    }

    fn line_json(&self, Line { own, text, place }: &Line) -> Value {
        json!({
            "address": format!("{:#x}", place.address),
            "count": own.instructions,
            "time": self.totals.time(own.time),
            "text": text,
            "file": place.line.as_ref().map(|(file, _)| plain(file)),
            "line": place.line.as_ref().map(|(_, line)| line),
            "inlined": place.inlined.as_deref().map(plain),
        })
    }
}
