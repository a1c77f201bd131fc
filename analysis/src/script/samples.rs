//! What would be lines, as samples for `inject`.

use std::ops::Range;
use std::sync::Arc;

use auxtrace_decode::{Decoder, Selection};
use auxtrace_perf_data::RawRecord;

use super::callers::{Past, Reach};
use super::listing::{Form, Made};
use super::merge::{Loan, Output};
use super::records::{Entry, Records};
use super::tail::Starts;
use super::{Itrace, Options, Plan, ScriptError};
use crate::Problems;

/// Takes samples and records in time order.
pub(crate) trait Taker {
    type Error: From<ScriptError>;

    fn sample(&mut self, sample: &Made, past: &Past) -> Result<(), Self::Error>;

    /// `file` is its place among the trace's recordings.
    fn record(&mut self, record: &RawRecord<'_>, file: usize) -> Result<(), Self::Error>;
}

/// Gives `taker` every record, and the samples that `itrace` asks for.
pub(crate) fn make_samples<T: Taker>(
    decoder: Decoder<'_>,
    selection: &Selection,
    itrace: &Itrace,
    taker: &mut T,
) -> Result<Problems, T::Error> {
    let options = Options { itrace: itrace.clone(), ..Options::default() };
    let mut plan = Plan::new(decoder.trace(), &options)?;
    plan.layouts.defer_all();
    (plan.lists_lines, plan.makes_text) = (true, false);
    let decoder = plan.prepare(decoder, selection);
    let mut output = Handover { taker, reach: itrace.made, past: Past::default() };
    let (records, (carries, _)) = (Records::new(&plan, |_| true), plan.carries(&decoder));
    plan.run(&decoder, (&carries, &Starts::default()), records, &mut output)
}

struct Handover<'a, T> {
    taker: &'a mut T,
    reach: Reach,
    past: Past,
}

impl<T: Taker> Output for Handover<'_, T> {
    type Error = T::Error;

    fn flow(&mut self, page: &Arc<Loan>, bytes: Range<usize>) -> Result<(), T::Error> {
        for line in &page.listing.lines[page.listing.lines_in(bytes)] {
            if let Form::Sample(index) = line.shape.form {
                page.recall(index as usize, self.reach, &mut self.past);
                self.taker.sample(&page.listing.samples[index as usize], &self.past)?;
            }
        }
        Ok(())
    }

    fn record(&mut self, entry: &Entry<'_>) -> Result<(), T::Error> {
        self.taker.record(&entry.record, entry.file)
    }
}
