//! Formats made from counts alone: compilers' profiles and coverage.
//!
//! ```
//! use auxtrace_analysis::export::counts::Counts;
//! use auxtrace_decode::{Decoder, OpenOptions, Trace};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/demo"))?;
//! let trace = Trace::open(["perf.data"], &OpenOptions::default())?;
//! let mut counts = Counts::default();
//! assert!(counts.add(&Decoder::new(&trace)).is_empty());
//!
//! let mut text = Vec::new();
//! counts.main_binary()?.coverage()?.write_lcov(&mut text)?;
//! assert!(String::from_utf8(text)?.contains("FNDA:2000,is_prime\n"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod binary;
mod borders;
mod compilers;
mod counter;
mod drcov;
pub(crate) mod edges;
mod lcov;
mod lines;
mod outline;
pub(crate) mod sharded;
mod table;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::hash::Hash;

use auxtrace_decode::Decoder;
use auxtrace_images::ImageId;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize, Serializer};

pub use self::binary::{Binary, BinaryError};
use self::counter::{Counter, Tallies};
pub use self::edges::Edges;
pub use self::lcov::Coverage;
use self::outline::Outline;
pub use self::sharded::{Format, Merged};
use self::tally::Tally;
use crate::Problems;
use crate::count::Count;
use crate::parts::ImageKey;

/// How often each piece of each file's code ran, over any number of traces.
#[derive(Debug, Default)]
pub struct Counts {
    files: BTreeMap<ImageKey, File>,
}

#[derive(Debug, Serialize, Deserialize)]
struct File {
    /// Each path under which it ran. There is at least one.
    names: BTreeSet<String>,
    outline: Outline,
    tally: Tally,
}

impl Counts {
    /// Runs `decoder` and adds what it finds. Returns what could not be decoded.
    pub fn add(&mut self, decoder: &Decoder<'_>) -> Problems {
        let mut spanning = Tallies::default();
        let mut open = vec![None; decoder.trace().streams().len()];
        let Ok(counters) = decoder.run(Counter::default, |chunk, borders| {
            borders.join(&mut open[chunk.stream], |piece| spanning.add_run(piece));
            Ok::<(), Infallible>(())
        });
        open.into_iter().flatten().for_each(|piece| spanning.add_run(piece));
        self.add_counters(spanning, counters, |_, _| {})
    }

    /// Adds what the workers of one trace counted to `all`, and that to these counts.
    fn add_counters(
        &mut self,
        mut all: Tallies,
        counters: Vec<Counter>,
        mut identified: impl FnMut(ImageId, &ImageKey),
    ) -> Problems {
        let mut problems = Problems::default();
        for mut counter in counters {
            problems.merge(&counter.problems);
            for (id, image) in std::mem::take(&mut counter.tallies.images) {
                all.of(id).merge(std::mem::take(counter.tallies.of(id)));
                all.images.insert(id, image);
            }
        }
        for (id, image) in std::mem::take(&mut all.images) {
            let (identity, tally) = (ImageKey::of_file(&image), std::mem::take(all.of(id)));
            identified(id, &identity);
            let names = [image.name().to_owned()].into();
            File { names, outline: Outline::of(image), tally }.add_to(&mut self.files, identity);
        }
        problems
    }
}

impl File {
    fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    fn add_to(self, files: &mut BTreeMap<ImageKey, Self>, identity: ImageKey) {
        match files.entry(identity) {
            Entry::Vacant(place) => drop(place.insert(self)),
            Entry::Occupied(known) => {
                let known = known.into_mut();
                known.names.extend(self.names);
                known.outline.merge(self.outline);
                known.tally.merge(self.tally);
            }
        }
    }
}

/// Writes a hashed collection in order, so that a part's bytes do not depend on the threads.
fn in_order<T, S>(items: T, out: S) -> Result<S::Ok, S::Error>
where
    T: IntoIterator<Item: Ord + Serialize>,
    S: Serializer,
{
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort_unstable();
    items.serialize(out)
}

fn add_counts<K: Eq + Hash>(sums: &mut FxHashMap<K, u64>, mut more: FxHashMap<K, u64>) {
    if more.len() > sums.len() {
        std::mem::swap(sums, &mut more);
    }
    for (key, count) in more {
        sums.entry(key).or_default().grow(count);
    }
}
