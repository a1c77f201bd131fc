//! Makes a trace of each part of a pipe, and of what is left of those before it.

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use auxtrace_images::{Images, Mapping};
use auxtrace_perf_data::{PerfData, PipePart, TimeConv, Warning as FileWarning};

use super::past::Past;
use super::tails::Tails;
use crate::input::perf::Parts;
use crate::input::{
    Input, OpenError, OpenOptions, OpenProblem, STDIN, Warning, WarningKind, code, kernel,
};
use crate::instalment::Instalment;
use crate::sideband::Sideband;
use crate::trace::{Facts, Losses, Recording, Trace};

pub(super) struct Series {
    images: Images,
    supplied: Vec<Mapping>,
    parts: Parts,
    past: Past,
    tails: Tails,
    clock: Option<TimeConv>,
    /// The parts with records that are not yet due, each with its latest time. The newest is last.
    held: Vec<(u64, PerfData)>,
    /// The time of the last mark.
    complete: u64,
    losses: Losses,
    warnings: Vec<Warning>,
}

impl Series {
    /// `None` if the trace cannot be placed among the marks.
    pub fn begin(
        part: &PipePart,
        options: &OpenOptions,
    ) -> Result<Option<(Self, Trace)>, OpenError> {
        let mut images = Images::new(code::search_paths(&[STDIN.into()], ".".into(), options));
        let mut series = Self {
            supplied: code::load(options, &mut images)?,
            images,
            parts: Parts::default(),
            past: Past::default(),
            tails: Tails::default(),
            clock: None,
            held: Vec::new(),
            complete: 0,
            losses: Losses::default(),
            warnings: Vec::new(),
        };
        let mut input = series.read(PerfData::parse(part.bytes.clone()), part, options)?;
        let is_stitched = input.streams.iter().any(|stream| stream.is_stitched);
        if !input.history.timed || !input.has_trace() || is_stitched {
            return Ok(None);
        }
        series.past.note_kernel_changes(&input.history);
        kernel::describe(&mut input, options, &mut series.images)?;
        series.clock = input.clock;
        let trace = series.assemble(input, part);
        Ok(Some((series, trace)))
    }

    /// `is_finished` if the recorder has said so.
    pub fn add(
        &mut self,
        part: &PipePart,
        is_finished: bool,
        options: &OpenOptions,
    ) -> Result<Trace, OpenError> {
        let (_, newest) = self.held.last().expect("`begin` has read a part");
        let mut input = self.read(newest.parse_next_part(part), part, options)?;
        if part.mark.is_none() && !is_finished {
            input.warn(WarningKind::File(FileWarning::Unfinished));
        }
        self.past.patch_kernel(&mut input.history, &mut self.images);
        Ok(self.assemble(input, part))
    }

    fn read(
        &mut self,
        data: Result<PerfData, auxtrace_perf_data::Error>,
        part: &PipePart,
        options: &OpenOptions,
    ) -> Result<Input, OpenError> {
        let at_input = |problem: OpenProblem| problem.at(Path::new(STDIN));
        let data = data.map_err(OpenProblem::PerfData).map_err(at_input)?;
        let (earlier, is_last) = (&mut self.past.history, part.mark.is_none());
        let read = self.parts.read(&data, is_last, earlier, &mut self.images);
        let mut input = read.map_err(at_input)?;
        input.join_rings(options)?;
        self.past.note_exits(&data);
        self.held.retain(|(latest, _)| *latest >= self.complete);
        self.held.push((input.facts.span.as_ref().map_or(0, |span| *span.end()), data));
        let recording = |(_, data): &(u64, PerfData)| Recording {
            path: PathBuf::from(STDIN),
            data: data.clone(),
        };
        input.facts.recordings = self.held.iter().map(recording).collect();
        Ok(input)
    }

    fn assemble(&mut self, mut input: Input, part: &PipePart) -> Trace {
        let until = part.mark.map(|mark| mark.time.max(self.complete));
        self.past.add(mem::take(&mut input.history));
        let fresh_gaps = self.tails.align(&mut input.streams);
        let instalment = Instalment { from: self.complete, until, fresh_gaps };
        let mut trace = Trace {
            kind: input.kind,
            streams: input.streams,
            pt: input.pt,
            clock: self.clock,
            sideband: Sideband::new(self.past.history.clone(), self.supplied.clone()),
            facts: Facts { instalment: Some(instalment), ..input.facts },
            tsc_offsets: Vec::new(),
            guests: OnceLock::new(),
        };
        let (from, until) = (self.complete, until.unwrap_or(u64::MAX));
        if self.tails.advance(&trace, from..until, &mut self.parts.rings) {
            trace.facts.warnings.push(WarningKind::LateTrace.at(Path::new(STDIN)));
        }
        self.past.forget(until, &self.tails);
        self.complete = until;
        self.sum_up(&mut trace.facts);
        trace
    }

    /// Gives `facts` the warnings and losses of all parts so far.
    fn sum_up(&mut self, facts: &mut Facts) {
        // A hole shows for as long as it is in a tail, so holes cannot be added up.
        let aux_bytes = self.losses.aux_bytes.max(facts.losses.aux_bytes);
        self.losses.add(facts.losses);
        self.losses.aux_bytes = aux_bytes;
        for warning in facts.warnings.drain(..) {
            // A part may well have no trace.
            if warning.kind != WarningKind::NoAuxData && !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        let lost = WarningKind::for_losses(self.losses).map(|kind| kind.at(Path::new(STDIN)));
        facts.warnings = self.warnings.iter().cloned().chain(lost).collect();
        facts.losses = self.losses;
    }
}
