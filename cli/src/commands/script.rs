//! `auxtrace script`.

mod unmatched;

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::AsFd;

use auxtrace_analysis::script::{self, Fields, Itrace, Options, Since, SyntaxError};
use auxtrace_analysis::tracepoints;
use auxtrace_decode::Trace;
use clap::{ArgMatches, FromArgMatches};

use self::unmatched::Watched;
use crate::reading::Piped;
use crate::{Outcome, Reading, values};

const FILTERS: &str = "Filtering lines";
const RECORDS: &str = "Showing records";
/// The width to which perf pads the names of images in `--call-trace`.
const CALL_TRACE_DSO_WIDTH: usize = 50;

#[derive(clap::Args, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are perf's switches")]
#[expect(rustdoc::broken_intra_doc_links, reason = "brackets in help mark what is optional")]
pub struct Args {
    /// What to make lines of [default: cxwpe; be for Arm]
    ///
    /// i[PERIOD] instructions, every PERIOD in i (instructions), t (ticks), ns, us or ms [default:
    /// 100us]; b branches; c calls; r returns; x transactions; w ptwrite; p power, frequency and
    /// PSB; e errors and gaps; g[N] call chains [16] and l[N] last branches [64] for instructions;
    /// G[N] and L[N] the same for recorded samples; q only the addresses in the trace, qq only those at each PSB; Z ignore time
    #[arg(long, value_name = "LETTERS", value_parser = itrace_letters)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "cxwpe")]
    itrace: Vec<String>,

    #[command(flatten)]
    columns: Columns,

    /// Print assembly in place of each instruction's bytes
    #[arg(long)]
    xed: bool,

    /// Print times with nine decimals, not six
    #[arg(long)]
    ns: bool,

    /// Print times since the first line
    #[arg(long, conflicts_with = "deltatime")]
    reltime: bool,

    /// Print times since the line before
    #[arg(long)]
    deltatime: bool,

    /// Print a sample's own address, not its call chain
    #[arg(short = 'G', long)]
    hide_call_graph: bool,

    /// Print at most N frames of a call chain, and indent at most N calls deep
    #[arg(long, value_name = "N", default_value_t = Options::default().max_stack)]
    #[arg(value_parser = values::number::<usize>)]
    max_stack: usize,

    /// First print what the recording says about itself
    #[arg(long)]
    header: bool,

    /// Print only that
    #[arg(long)]
    header_only: bool,

    /// Only what runs within calls of these functions
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = FILTERS)]
    #[arg(value_parser = values::name)]
    graph_function: Vec<String>,

    /// Only the last N lines of each thread
    #[arg(long, value_name = "N", help_heading = FILTERS)]
    #[arg(value_parser = values::above_zero)]
    last: Option<NonZeroUsize>,

    /// Only these symbols, or these addresses in hex
    #[arg(short = 'S', long, value_name = "NAMES", value_delimiter = ',', help_heading = FILTERS)]
    #[arg(value_parser = values::name)]
    symbols: Vec<String>,

    /// Only these executables and libraries, by path or file name
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = FILTERS)]
    #[arg(value_parser = values::name)]
    dsos: Vec<String>,

    /// Only threads with these names
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',', help_heading = FILTERS)]
    #[arg(value_parser = values::thread_name)]
    comms: Vec<String>,

    /// Context switches
    #[arg(long, help_heading = RECORDS)]
    show_switch_events: bool,

    /// Forks, exits and new thread names
    #[arg(long, help_heading = RECORDS)]
    show_task_events: bool,

    /// New mappings
    #[arg(long, help_heading = RECORDS)]
    show_mmap_events: bool,

    /// Losses of records
    #[arg(long, help_heading = RECORDS)]
    show_lost_events: bool,

    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args, Debug)]
struct ColumnArgs {
    /// The columns: FIELD,... replaces them, and +FIELD,-FIELD,... edits them
    ///
    /// The fields are comm pid tid cpu tod time period event ip addr sym symoff dso flags insn insnlen
    /// disasm ipc synth brstack brstacksym callindent srcline trace machine_pid vcpu. A prefix hw:, sw:,
    /// trace:, raw:, break: or synth: limits the list to one type of event.
    #[arg(short = 'F', long, value_name = "FIELDS", allow_hyphen_values = true)]
    #[arg(value_parser = field_list)]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    fields: Vec<String>,

    /// Print every instruction, with its bytes or its assembly
    #[arg(long, value_name = "FORM", value_parser = ["raw", "disasm"])]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "raw")]
    insn_trace: Option<String>,

    /// Print calls, indented by their depth
    #[arg(long)]
    call_trace: bool,

    /// Print calls and returns, indented by their depth
    #[arg(long)]
    call_ret_trace: bool,
}

/// The lists of fields in the order of the command line, with those of presets among them.
#[derive(Debug)]
struct Columns {
    lists: Vec<String>,
    /// The letters of `--itrace` that the presets stand for.
    letters: Vec<&'static str>,
    call_trace: bool,
}

impl FromArgMatches for Columns {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ColumnArgs { fields, insn_trace, call_trace, call_ret_trace } =
            ColumnArgs::from_arg_matches(matches)?;
        let insn = if insn_trace.as_deref() == Some("disasm") { "+disasm" } else { "+insn" };
        let presets = [
            (insn_trace.is_some(), "insn_trace", insn, "i0nse"),
            (call_trace, "call_trace", "-ip,-addr,+callindent", "cewp"),
            (call_ret_trace, "call_ret_trace", "-ip,-addr,+callindent,+flags", "crewp"),
        ];
        let mut lists: Vec<_> =
            matches.indices_of("fields").into_iter().flatten().zip(fields).collect();
        let mut letters = Vec::new();
        for (_, name, list, implied) in presets.into_iter().filter(|preset| preset.0) {
            lists.push((matches.index_of(name).unwrap_or(0), format!("{list},-event,-period")));
            letters.push(implied);
        }
        lists.sort();
        Ok(Self { lists: lists.into_iter().map(|(_, list)| list).collect(), letters, call_trace })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|columns| *self = columns)
    }
}

impl clap::Args for Columns {
    fn augment_args(command: clap::Command) -> clap::Command {
        ColumnArgs::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        ColumnArgs::augment_args_for_update(command)
    }
}

fn itrace_letters(text: &str) -> Result<String, SyntaxError> {
    text.parse::<Itrace>().map(|_| text.to_owned())
}

fn field_list(text: &str) -> Result<String, SyntaxError> {
    Fields::default().apply(text).map(|()| text.to_owned())
}

impl Args {
    fn options(&self) -> Result<Options, SyntaxError> {
        let mut options = Options::default();
        let implied = &self.columns.letters;
        let letters: Vec<_> =
            implied.iter().copied().chain(self.itrace.iter().map(|it| &**it)).collect();
        if !letters.is_empty() {
            options.itrace = Itrace::from_parts(letters)?;
        }
        self.columns.lists.iter().try_for_each(|list| options.fields.apply(list))?;
        if self.xed {
            options.fields.disassemble();
        }
        options.nanoseconds = self.ns || !implied.is_empty();
        options.since = match (self.reltime, self.deltatime) {
            (true, _) => Since::FirstLine,
            (_, true) => Since::PreviousLine,
            _ => Since::Zero,
        };
        options.dso_width = if self.columns.call_trace { CALL_TRACE_DSO_WIDTH } else { 0 };
        options.graph_functions.clone_from(&self.graph_function);
        options.last = self.last;
        options.hide_call_graph = self.hide_call_graph;
        options.max_stack = self.max_stack;
        options.symbols.clone_from(&self.symbols);
        options.dsos.clone_from(&self.dsos);
        options.comms.clone_from(&self.comms);
        options.show_switch_events = self.show_switch_events;
        options.show_task_events = self.show_task_events;
        options.show_mmap_events = self.show_mmap_events;
        options.show_lost_events = self.show_lost_events;
        Ok(options)
    }
}

pub fn run(args: &Args) -> anyhow::Result<Outcome> {
    let given = args.options()?;
    let options_for = |trace: &Trace| {
        let mut options = given.clone();
        if args.itrace.is_empty() && args.columns.letters.is_empty() {
            options.itrace = Itrace::default_for(trace);
        }
        options
    };
    let has_header = args.header || args.header_only;
    let obstacle = |first: &Trace| {
        let other = script::needs_whole_trace(first, &options_for(first));
        has_header.then_some("--header").or(other)
    };
    // `Stdout` would search every piece for line ends.
    let mut out = Watched::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let session = match args.reading.open_live(obstacle)? {
        Piped::Whole(session) => session,
        Piped::Live(mut feed, first) => {
            tracepoints::warnings(&first).iter().for_each(crate::warn);
            let options = options_for(&first);
            let next = || anyhow::Ok(feed.live.next_instalment()?);
            let (last, problems) =
                script::write_live(first, next, feed.jobs, &feed.selection, &options, &mut out)?;
            let session = args.reading.close_live(feed, last)?;
            out.warn_if_silent(&session, &options, &problems);
            return Ok(session.finish(&problems));
        }
    };
    tracepoints::warnings(&session.trace).iter().for_each(crate::warn);
    if has_header {
        script::write_header(&session.trace, io::stdout().lock())?;
    }
    if args.header_only {
        return Ok(Outcome::Done);
    }
    let options = options_for(&session.trace);
    let problems = script::write(session.decoder(), &session.selection, &options, &mut out)?;
    match out.unknown_symbol(&session, &options, &problems) {
        Some(unknown) => crate::warn(unknown),
        None => out.warn_if_silent(&session, &options, &problems),
    }
    Ok(session.finish(&problems))
}
