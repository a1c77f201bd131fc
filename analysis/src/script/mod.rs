//! Control flow, samples and records as text, in the columns of `perf script`.
//!
//! ```no_run
//! use auxtrace_analysis::script::{self, Options};
//! use auxtrace_decode::{Decoder, OpenOptions, Selection, Trace};
//!
//! let trace = Trace::open(["perf.data"], &OpenOptions::default())?;
//! let mut options = Options::default();
//! options.itrace = "be".parse()?;
//! options.fields.apply("time,ip,addr,sym,flags")?;
//! script::write(Decoder::new(&trace), &Selection::default(), &options, std::io::stdout())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

/// Formats into a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        let _ = write!($out, $($format)*);
    }};
}

mod backlog;
mod cache;
mod callers;
mod completer;
mod error;
mod fields;
mod finish;
mod flags;
mod header;
mod itrace;
mod layout;
mod line;
mod listing;
mod live;
mod merge;
mod pen;
mod place;
mod plan;
mod printer;
mod probes;
mod records;
mod sampler;
mod samples;
mod snippet;
mod stack_columns;
mod stacked;
mod synth;
mod tail;
mod times;

use std::io::Write;
use std::num::NonZeroUsize;

use auxtrace_decode::{Decoder, Selection};

pub(crate) use self::callers::Past;
pub use self::error::{ScriptError, SyntaxError};
pub use self::fields::Fields;
pub use self::header::write_header;
pub use self::itrace::Itrace;
pub(crate) use self::layout::modifiers;
pub(crate) use self::listing::{Kind, Made, Subject};
pub use self::live::{needs_whole_trace, write_live};
use self::plan::Plan;
pub(crate) use self::samples::{Taker, make_samples};
use self::times::Rebaser;
pub use self::times::Since;
use crate::Problems;

const NANOSECONDS: u64 = 1_000_000_000;

/// What to print. Members are named after perf's options, and have their defaults.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent switches")]
pub struct Options {
    /// Which lines to make from the trace.
    pub itrace: Itrace,
    /// Their columns.
    pub fields: Fields,
    /// Whether times have nine decimals rather than six.
    pub nanoseconds: bool,
    /// What times count from.
    pub since: Since,
    /// Whether to print a sample's own address rather than its call chain.
    pub hide_call_graph: bool,
    /// How many frames of a call chain to print, and how many calls deep to indent.
    pub max_stack: usize,
    /// The least width of an image's name in the `callindent` column. `--call-trace` makes it 50.
    pub dso_width: usize,
    /// If there are any, only the flow within calls of these functions.
    pub graph_functions: Vec<String>,
    /// Only this many lines from the end of each thread's flow, and as many of its records.
    pub last: Option<NonZeroUsize>,
    /// If there are any, only lines in these symbols, or at these `0x` addresses.
    pub symbols: Vec<String>,
    /// If there are any, only lines in images with these paths or file names.
    pub dsos: Vec<String>,
    /// If there are any, only lines of threads with these names.
    pub comms: Vec<String>,
    /// Whether to print context switches.
    pub show_switch_events: bool,
    /// Whether to print forks, exits and new names.
    pub show_task_events: bool,
    /// Whether to print new mappings.
    pub show_mmap_events: bool,
    /// Whether to print losses of records.
    pub show_lost_events: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            itrace: Itrace::default(),
            fields: Fields::default(),
            nanoseconds: false,
            since: Since::Zero,
            hide_call_graph: false,
            max_stack: 127,
            dso_width: 0,
            graph_functions: Vec::new(),
            last: None,
            symbols: Vec::new(),
            dsos: Vec::new(),
            comms: Vec::new(),
            show_switch_events: false,
            show_task_events: false,
            show_mmap_events: false,
            show_lost_events: false,
        }
    }
}

/// Writes the selected part of the decoder's trace, and returns what could not be decoded.
///
/// `out` needs no buffer of its own. The decoder's selection, detail, use of time and chunk size
/// are replaced.
pub fn write(
    decoder: Decoder<'_>,
    selection: &Selection,
    options: &Options,
    out: impl Write,
) -> Result<Problems, ScriptError> {
    let plan = Plan::new(decoder.trace(), options)?;
    plan.write(&plan.prepare(decoder, selection), selection, Rebaser::new(out, options))
}
