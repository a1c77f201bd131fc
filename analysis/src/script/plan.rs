//! The passes over a trace that the options call for.

use std::convert::Infallible;
use std::io::{BufWriter, Write};
use std::num::NonZeroUsize;
use std::sync::Arc;

use auxtrace_decode::{Chunk, Decoder, Detail, Selection, TimeBase, Trace, WallClock};

use super::callers::{Bases, Chosen, Reach};
use super::fields::Columns;
use super::finish::{Finisher, OUTPUT_BUFFER_BYTES, Sheet};
use super::itrace::Period;
use super::layout::Layouts;
use super::line::Renderer;
use super::live::Bookmark;
use super::merge::{Merger, Output, Page, Pool};
use super::printer::Printer;
use super::probes::{HANDLER_REACH, Probes};
use super::records::{Records, is_shown};
use super::sampler::{Carry, Rate};
use super::stacked::Stacked;
use super::synth::Nominal;
use super::tail::{Ends, Extents, Starts, Tails};
use super::{NANOSECONDS, Options, ScriptError};
use crate::stacks::{Functions, Replay};
use crate::{Problems, UnknownFunction};

/// A byte of trace can become thousands of text, and several chunks are held at a time.
const INSTRUCTIONS_CHUNK_BYTES: usize = 2 << 10;
const BRANCHES_CHUNK_BYTES: usize = 8 << 10;
const SPARSE_CHUNK_BYTES: usize = 32 << 10;
/// A worker's cache of code, to leave room for its text: its own part, and one that all share out.
const OWN_CODE_BYTES: usize = 18 << 20;
const SHARED_CODE_BYTES: usize = 64 << 20;
/// A guess at the instructions for each line, and the factor by which a guess that fell short grows.
const INSTRUCTIONS_PER_LINE: u64 = 256;

/// The options, as they apply to one trace.
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub(super) struct Plan<'a> {
    pub trace: &'a Trace,
    pub options: &'a Options,
    pub layouts: Layouts,
    /// Whether the code is Arm's rather than x86.
    pub is_arm: bool,
    /// Whether the flow's times are printed.
    pub is_timed: bool,
    /// Whether they can be compared with those of records.
    pub follows_sideband: bool,
    pub rate: Rate,
    /// Whether instructions and branches show IPC.
    pub meters: [bool; 2],
    pub nominal: Option<Nominal>,
    follows_stacks: bool,
    /// Whether the join looks at each line.
    pub lists_lines: bool,
    /// Whether lines become text, rather than samples.
    pub makes_text: bool,
    pub probes: Probes,
    pub functions: Arc<Functions>,
    /// By stream: what an earlier instalment left.
    pub bookmarks: Vec<Bookmark>,
    wall_clock: Option<WallClock>,
}

impl<'a> Plan<'a> {
    pub fn new(trace: &'a Trace, options: &'a Options) -> Result<Self, ScriptError> {
        let itrace = &options.itrace;
        let follows_sideband = itrace.follows_sideband(trace);
        let is_timed = follows_sideband || (!itrace.timeless && trace.recordings().is_empty());
        let layouts = Layouts::new(trace, options, is_timed)?;
        let rate = itrace.instructions.map_or(Rate::Never, |period| rate(period, trace, is_timed));
        let has_ipc = layouts.branches.columns.has(Columns::IPC);
        let meters = [has_ipc && rate != Rate::Never, has_ipc && itrace.branches];
        let hertz = trace.tsc_frequency().unwrap_or(0);
        let ratio = trace.nominal_ratio().filter(|&ratio| ratio != 0);
        let nominal = ratio.map(|ratio| Nominal { ratio, hertz });
        let mut machines = trace.recordings().iter().filter_map(|it| it.data.features().arch());
        let is_arm = trace.is_coresight()
            || machines.any(|name| name.starts_with("aarch64") || name.starts_with("arm"));
        let has_probes = follows_sideband && itrace.recorded != Reach::NONE;
        let follows_stacks = has_probes
            || itrace.made != Reach::NONE
            || !options.graph_functions.is_empty()
            || (itrace.branches && layouts.branches.columns.has(Columns::CALLINDENT));
        let wall_clock = || WallClock::of(trace).ok_or(ScriptError::NoTimeOfDay);
        Ok(Self {
            wall_clock: options.fields.has_time_of_day().then(wall_clock).transpose()?,
            trace,
            options,
            layouts,
            is_arm,
            is_timed,
            follows_sideband,
            rate,
            meters,
            nominal,
            follows_stacks,
            lists_lines: follows_stacks || options.last.is_some(),
            makes_text: true,
            probes: if has_probes { Probes::new(trace) } else { Probes::default() },
            functions: Arc::default(),
            bookmarks: vec![Bookmark::default(); trace.streams().len()],
        })
    }

    pub fn renderer(&self) -> Renderer<'_> {
        let (sideband, name_width) = (self.trace.sideband(), self.layouts.name_width);
        let wall_clock = self.wall_clock.as_ref();
        Renderer { sideband, options: self.options, wall_clock, name_width, is_arm: self.is_arm }
    }

    /// Whether code has lines each time that it runs.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.options.itrace.branches || self.rate == Rate::Instructions(1)
    }

    /// How far back any sample looks.
    pub fn reach(&self) -> Reach {
        let (made, recorded) = (self.options.itrace.made, self.options.itrace.recorded);
        let most =
            |made: usize, late| if late == 0 { made } else { made.max(late + HANDLER_REACH) };
        Reach {
            callers: most(made.callers, recorded.callers),
            branches: most(made.branches, recorded.branches),
        }
    }

    pub fn prepare<'d>(&self, decoder: Decoder<'d>, selection: &Selection) -> Decoder<'d> {
        let detail = match self.options.itrace.quickness {
            0 => Detail::Instructions,
            1 => Detail::Targets,
            _ => Detail::Syncs,
        };
        let is_sparse = !self.is_dense()
            && !matches!(self.rate, Rate::Instructions(..1000))
            && self.reach().branches == 0;
        let chunk_bytes = match self.rate {
            _ if is_sparse => SPARSE_CHUNK_BYTES,
            Rate::Never => BRANCHES_CHUNK_BYTES,
            _ => INSTRUCTIONS_CHUNK_BYTES,
        };
        let usual = decoder.cache_cap();
        let beside_text = OWN_CODE_BYTES + SHARED_CODE_BYTES / decoder.threads().max(1);
        decoder
            .cache_bytes(if is_sparse { usual } else { usual.min(beside_text) })
            .selection(selection.clone())
            .detail(detail)
            .ignore_time(self.options.itrace.timeless)
            .chunk_bytes(chunk_bytes)
    }

    pub fn write(
        &self,
        decoder: &Decoder<'_>,
        selection: &Selection,
        out: impl Write,
    ) -> Result<Problems, ScriptError> {
        let mut out = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, out);
        let (carries, _) = self.carries(decoder);
        let problems = if let Some(count) = self.options.last {
            let (tails, problems) = self.tails(decoder, selection, &carries, count)?;
            tails.write_to(&mut out)?;
            problems
        } else {
            let problems;
            (out, problems) =
                self.print(decoder, selection, (&carries, &Starts::default()), out)?;
            problems
        };
        out.flush()?;
        self.check_graph_functions()?;
        Ok(problems)
    }

    fn tails(
        &self,
        decoder: &Decoder<'_>,
        selection: &Selection,
        carries: &[Carry],
        count: NonZeroUsize,
    ) -> Result<(Tails, Problems), ScriptError> {
        // Stacks, periods and changes of frequency count from the start.
        let needs_no_past =
            !self.follows_stacks && carries.is_empty() && !self.options.itrace.power;
        let mut ends = Ends::new(count.get());
        while needs_no_past && let Some((decoder, starts)) = ends.of(decoder) {
            let tails = Tails::new(count.get());
            let (tails, problems) = self.print(&decoder, selection, (&[], &starts), tails)?;
            // The sideband does not say when a guest last ran.
            let guests = self.trace.guests_seen();
            if tails.has_guests() || guests.is_some_and(|it| !it.vcpus().is_empty()) {
                break;
            }
            if tails.is_full(&starts) {
                return Ok((tails, problems));
            }
            ends.grow(&tails, &starts);
        }
        let (extents, mut weight) = (Extents::new(decoder), count.get() as u64);
        loop {
            weight = weight.saturating_mul(INSTRUCTIONS_PER_LINE);
            let (starts, tails) = (extents.last(weight), Tails::new(count.get()));
            let (tails, problems) = self.print(decoder, selection, (carries, &starts), tails)?;
            if tails.is_full(&starts) {
                return Ok((tails, problems));
            }
        }
    }

    fn print<S: Sheet>(
        &self,
        decoder: &Decoder<'_>,
        selection: &Selection,
        known: (&[Carry], &Starts),
        sheet: S,
    ) -> Result<(S, Problems), ScriptError> {
        let records = Records::new(self, |kind| is_shown(kind, self.options));
        let mut finisher = Finisher::new(self, selection, decoder.threads(), sheet);
        let problems = self.run(decoder, known, records, &mut finisher)?;
        Ok((finisher.sheet, problems))
    }

    /// One pass, which gives `out` the flow and `records`.
    pub fn run<O: Output>(
        &self,
        decoder: &Decoder<'_>,
        known: (&[Carry], &Starts),
        records: Records<'_>,
        out: &mut O,
    ) -> Result<Problems, O::Error> {
        let chosen = Chosen::new(&self.options.graph_functions, &self.functions);
        let bases = Bases::new(chosen, self.reach(), &self.probes);
        let mut replay = Replay::new(self.trace.sideband(), &self.functions, bases);
        self.resume(decoder, known, (&mut replay, &mut self.bookmarks.clone()), records, out)
    }

    /// The same, from the stacks that earlier instalments left. Moves each stream's bookmark on.
    pub fn resume<O: Output>(
        &self,
        decoder: &Decoder<'_>,
        known: (&[Carry], &Starts),
        (replay, bookmarks): (&mut Replay<'_, Bases<'_>>, &mut [Bookmark]),
        records: Records<'_>,
        out: &mut O,
    ) -> Result<Problems, O::Error> {
        let pool = Pool::default();
        let mut merger = Merger::new(out, records, &pool, &self.bookmarks);
        let mut join = |chunk: &Chunk, page: Page| {
            if !self.trace.instalment().is_some_and(|it| it.defers(chunk.start_time)) {
                let bookmark = &mut bookmarks[chunk.stream];
                bookmark.last = page.last_instruction;
                bookmark.frequency = page.last_frequency.or(bookmark.frequency);
            }
            merger.push(chunk, page)
        };
        let printer = || Printer::new(self, known, Some(&pool), decoder.threads());
        let printers = if self.follows_stacks {
            let workers = decoder.run(
                || Stacked::new(self, printer(), &self.functions),
                |chunk, (page, log)| {
                    // The merger writes nothing from past the horizon, up to which all is replayed.
                    replay.join(chunk, log);
                    join(chunk, page)
                },
            )?;
            workers.into_iter().map(Stacked::into_printer).collect()
        } else {
            decoder.run(printer, |chunk, (page, _)| join(chunk, page))?
        };
        merger.finish()?;
        Ok(printers.iter().fold(Problems::default(), |mut problems, printer| {
            problems.merge(&printer.problems);
            problems
        }))
    }

    pub fn check_graph_functions(&self) -> Result<(), UnknownFunction> {
        let wanted = &self.options.graph_functions;
        let Some(first) = wanted.first() else { return Ok(()) };
        let names = self.functions.names();
        let has_run = wanted.iter().any(|name| names.contains(name));
        if has_run { Ok(()) } else { Err(UnknownFunction::among(first, names)) }
    }

    /// The state in which each chunk begins, and that in which each stream ends, from as few silent
    /// passes as the columns allow.
    pub fn carries(&self, decoder: &Decoder<'_>) -> (Vec<Carry>, Vec<Carry>) {
        let shows_period = self.layouts.instructions.columns.has(Columns::PERIOD);
        let needs_marks =
            self.meters.contains(&true) || (matches!(self.rate, Rate::Clock(_)) && shows_period);
        if !needs_marks && matches!(self.rate, Rate::Never | Rate::Instructions(1)) {
            return Default::default();
        }
        let totals = self.count(decoder, &[], Carry::add_totals);
        if needs_marks { self.count(decoder, &totals.0, Carry::add_marks) } else { totals }
    }

    fn count(
        &self,
        decoder: &Decoder<'_>,
        known: &[Carry],
        add: fn(Carry, Carry) -> Carry,
    ) -> (Vec<Carry>, Vec<Carry>) {
        let mut streams: Vec<_> = self.bookmarks.iter().map(|it| it.carry).collect();
        let (mut carries, starts) = (Vec::new(), Starts::default());
        let Ok(_) = decoder.run(
            || Printer::new(self, (known, &starts), None, decoder.threads()),
            |chunk, (_, end)| {
                let state = &mut streams[chunk.stream];
                carries.push(std::mem::replace(state, add(*state, end)));
                Ok::<(), Infallible>(())
            },
        );
        (carries, streams)
    }
}

/// Without a clock, an instruction is taken to last a nanosecond, or a tick.
fn rate(period: Period, trace: &Trace, is_timed: bool) -> Rate {
    match period {
        Period::Instructions(count) => Rate::Instructions(count),
        Period::Ticks(count) | Period::Nanoseconds(count) if !is_timed => Rate::Instructions(count),
        Period::Ticks(ticks) if trace.time_base() == TimeBase::Nanoseconds => {
            let hertz = trace.tsc_frequency().unwrap_or(NANOSECONDS).max(1);
            let nanoseconds = u128::from(ticks) * u128::from(NANOSECONDS) / u128::from(hertz);
            Rate::Clock(nanoseconds.try_into().unwrap_or(u64::MAX).max(1))
        }
        Period::Ticks(time) | Period::Nanoseconds(time) => Rate::Clock(time),
    }
}

#[cfg(test)]
mod tests {
    use auxtrace_decode::OpenOptions;

    use super::*;

    #[test]
    fn no_line_depends_on_chunks_threads_or_caches() {
        assert_same_however_cut("time,period,ip,addr,synth");
    }

    #[test]
    fn nor_does_ipc() {
        assert_same_however_cut("ip,ipc");
    }

    #[test]
    fn nor_do_stacks() {
        assert_same_for(&["cr", "i97ig5l9"], "time,callindent,ip,brstack");
    }

    fn assert_same_however_cut(fields: &str) {
        assert_same_for(&["bp", "i97ic", "i700ns"], fields);
    }

    fn assert_same_for(itraces: &[&str], fields: &str) {
        let demo = concat!(env!("CARGO_MANIFEST_DIR"), "/../testdata/demo/perf.data");
        let trace = Trace::open([demo], &OpenOptions::default()).unwrap();
        for letters in itraces {
            let mut options = Options { itrace: letters.parse().unwrap(), ..Options::default() };
            options.fields.apply(fields).unwrap();
            options.nanoseconds = true;
            let plan = Plan::new(&trace, &options).unwrap();
            let text = |decoder: Decoder<'_>| {
                let mut out = Vec::new();
                plan.write(&decoder, &Selection::default(), &mut out).unwrap();
                String::from_utf8(out).unwrap()
            };
            let whole = text(Decoder::new(&trace).jobs(1).chunk_bytes(1 << 30).plain(true));
            let cut = text(Decoder::new(&trace).jobs(5).chunk_bytes(1).cache_bytes(4 << 10));
            assert!(whole.lines().count() > 50, "{letters}");
            assert_eq!(whole.lines().zip(cut.lines()).find(|(a, b)| a != b), None, "{letters}");
            assert_eq!(whole.len(), cut.len(), "{letters}");
        }
    }
}
