//! Prints a recording while it is made, an instalment at a time.

use std::cell::RefCell;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use auxtrace_decode::flow::Thread;
use auxtrace_decode::{Decoder, Selection, Trace};

use super::callers::{Bases, Chosen, Reach};
use super::finish::{Finisher, OUTPUT_BUFFER_BYTES};
use super::probes::Probes;
use super::records::{Records, is_shown};
use super::sampler::Carry;
use super::tail::Starts;
use super::times::Rebaser;
use super::{Options, Plan, ScriptError};
use crate::Problems;
use crate::stacks::{Functions, History, Replay, Track};

/// Where a stream's lines stood when an instalment ended.
#[derive(Clone, Copy, Default)]
pub(super) struct Bookmark {
    pub carry: Carry,
    pub frequency: Option<u8>,
    /// On Arm, the last instruction.
    pub last: Option<u64>,
}

/// The instalment in hand. The replay of stacks outlasts it.
struct Current(RefCell<Trace>);

impl History for Current {
    fn has_exec(&self, thread: Thread, time: Range<u64>) -> bool {
        self.0.borrow().sideband().has_exec(thread, time)
    }

    fn is_remapped(&self, track: &Track, address: u64, pause: Range<u64>) -> bool {
        self.0.borrow().sideband().is_remapped(track, address, pause)
    }

    fn switched_out(&self, thread: Thread, time: Range<u64>) -> Vec<Range<u64>> {
        History::switched_out(self.0.borrow().sideband(), thread, time)
    }
}

/// The option, if there is one, that [`write_live`] cannot honour. `first` is the first instalment.
pub fn needs_whole_trace(first: &Trace, options: &Options) -> Option<&'static str> {
    let has_ipc = Plan::new(first, options).is_ok_and(|plan| plan.meters.contains(&true));
    let needs = [
        (options.last.is_some(), "--last"),
        (options.itrace.timeless, "--itrace=Z"),
        (options.itrace.recorded != Reach::NONE, "--itrace=G or L"),
        (options.fields.has_time_of_day(), "the tod field"),
        (has_ipc, "the ipc field"),
    ];
    needs.into_iter().find(|(is_given, _)| *is_given).map(|(_, name)| name)
}

/// As [`write`](super::write), for the instalments of a [`Live`](auxtrace_decode::Live) recording:
/// `first`, and those from `next`. Flushes after each, and returns the last with the problems of all.
pub fn write_live<E: From<ScriptError>>(
    first: Trace,
    mut next: impl FnMut() -> Result<Option<Trace>, E>,
    jobs: usize,
    selection: &Selection,
    options: &Options,
    out: impl Write,
) -> Result<(Trace, Problems), E> {
    let reach = Plan::new(&first, options)?.reach();
    let mut bookmarks = vec![Bookmark::default(); first.streams().len()];
    let current = Current(RefCell::new(first));
    let (functions, probes) = (Arc::new(Functions::default()), Probes::default());
    let bases = Bases::new(Chosen::new(&options.graph_functions, &functions), reach, &probes);
    let mut replay = Replay::new(&current, &functions, bases);
    let mut sheet = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, Rebaser::new(out, options));
    let (mut problems, mut column) = (Problems::default(), 0);
    loop {
        let trace = current.0.borrow();
        let mut plan = Plan::new(&trace, options)?;
        plan.functions = Arc::clone(&functions);
        plan.bookmarks.clone_from(&bookmarks);
        let decoder = plan.prepare(Decoder::new(&trace).jobs(jobs), selection);
        let (carries, ends) = plan.carries(&decoder);
        bookmarks.iter_mut().zip(ends).for_each(|(bookmark, end)| bookmark.carry = end);
        let records = Records::new(&plan, |kind| is_shown(kind, options));
        let mut finisher = Finisher::new(&plan, selection, jobs, sheet);
        finisher.completer.column = column;
        let (known, lasting) = ((&carries[..], &Starts::default()), (&mut replay, &mut *bookmarks));
        let found = plan.resume(&decoder, known, lasting, records, &mut finisher);
        problems.merge(&found.map_err(ScriptError::from)?);
        (sheet, column) = (finisher.sheet, finisher.completer.column);
        sheet.flush().map_err(ScriptError::from)?;
        let Some(later) = next()? else {
            plan.check_graph_functions().map_err(ScriptError::from)?;
            break;
        };
        bookmarks = renumber(&trace, &later, &bookmarks, &mut problems);
        drop(trace);
        current.0.replace(later);
    }
    drop(replay);
    Ok((current.0.into_inner(), problems))
}

/// A CPU's stream appears when it first has trace, which may move those of other CPUs up.
fn renumber(
    old: &Trace,
    new: &Trace,
    marks: &[Bookmark],
    problems: &mut Problems,
) -> Vec<Bookmark> {
    let mut moved = vec![Bookmark::default(); new.streams().len()];
    let place = |index: usize| {
        let found = new.streams().iter().position(|it| it.is_same_source(&old.streams()[index]));
        found.expect("no stream leaves a series")
    };
    for (index, mark) in marks.iter().enumerate() {
        moved[place(index)] = *mark;
    }
    problems.renumber_streams(place);
    moved
}
