//! A recording that is read while it is made.

mod past;
mod series;
mod tails;

use std::io::Read;
use std::path::Path;

use auxtrace_images::Files;
use auxtrace_perf_data::{Pipe, PipePart};

use self::series::Series;
use super::{OpenError, OpenOptions, OpenProblem, STDIN, Sources};
use crate::trace::Trace;

/// Reads a pipe as a series of traces, each of which reports an instalment of its time.
///
/// Decoding them all gives the flow of the whole recording, once. Each ends at one of the marks that
/// `auxtrace record` writes to a pipe, and holds only the trace and the sideband that it needs.
pub struct Live<R> {
    pipe: Pipe<R>,
    options: OpenOptions,
    first: PipePart,
    /// `None` if there are no marks, or they are of no use.
    series: Option<Series>,
}

impl<R: Read> Live<R> {
    /// Waits for the first mark, or for the end of any other input that [`Trace::open`] takes.
    ///
    /// Gives the first instalment too, unless the input can only be read [whole](Self::into_whole):
    /// it has no marks, its trace has no time or is of snapshots, or `options` choose a source or
    /// describe guests.
    pub fn open(reader: R, options: &OpenOptions) -> Result<(Self, Option<Trace>), OpenError> {
        let mut pipe = Pipe::new(reader);
        let first = pipe.next_part().map_err(unreadable)?;
        let is_plain = options.trace_id.is_none()
            && options.buffer.is_none()
            && options.tsc_offsets.is_empty()
            && !options.guests.is_given();
        let begun =
            if is_plain && first.mark.is_some() { Series::begin(&first, options)? } else { None };
        let (series, trace) = begun.unzip();
        Ok((Self { pipe, options: options.clone(), first, series }, trace))
    }

    /// Whether the input has marks, and so has yet to be read to its end.
    pub fn has_marks(&self) -> bool {
        self.first.mark.is_some()
    }

    /// Waits for the next instalment. The last one has the warnings and losses of them all.
    pub fn next_instalment(&mut self) -> Result<Option<Trace>, OpenError> {
        let Some(series) = &mut self.series else { return Ok(None) };
        let part = self.pipe.next_part().map_err(unreadable)?;
        let trace = series.add(&part, self.pipe.is_finished(), &self.options)?;
        self.series.take_if(|_| part.mark.is_none());
        Ok(Some(trace))
    }

    /// Waits for the end, and opens all of the input. Call it before any
    /// [`next_instalment`](Self::next_instalment), which uses input up.
    pub fn into_whole(self) -> Result<Trace, OpenError> {
        let bytes = self.pipe.into_whole(self.first).map_err(unreadable)?;
        let sources = Sources::new(vec![STDIN.into()], &self.options, Files::default());
        Ok(sources.open_loaded(vec![(STDIN.into(), bytes)])?.0)
    }
}

fn unreadable(error: std::io::Error) -> OpenError {
    OpenProblem::Io(error).at(Path::new(STDIN))
}
