//! Says why the filters of `script` left no line.

use std::fs::File;
use std::io::{self, Write};

use auxtrace_analysis::report::{self, Report};
use auxtrace_analysis::script::Options;
use auxtrace_analysis::{Problems, UnknownFunction};
use auxtrace_decode::Selection;

use crate::reading::Session;
use crate::warn;

/// The output, and whether anything has gone there.
pub struct Watched {
    file: File,
    is_silent: bool,
}

impl Watched {
    pub fn new(file: File) -> Self {
        Self { file, is_silent: true }
    }

    /// A name in `--symbols` that never ran. Finding it takes another pass, so that is made only
    /// if no line may have matched: those of errors and gaps pass any filter.
    pub fn unknown_symbol(
        &self,
        session: &Session,
        options: &Options,
        problems: &Problems,
    ) -> Option<UnknownFunction> {
        let mut wanted = report::Options::default();
        let names = options.symbols.iter().filter(|name| auxtrace_text::hex(name).is_none());
        wanted.symbols.extend(names.cloned());
        let may_lack_lines = self.is_silent || (!problems.is_empty() && options.last.is_none());
        let has_flow = !session.trace.streams().is_empty()
            && !problems.is_nothing_selected(&session.trace, &session.selection);
        if wanted.symbols.is_empty() || !may_lack_lines || !has_flow {
            return None;
        }
        Report::new(&session.decoder(), &wanted).unknown_function().cloned()
    }

    pub fn warn_if_silent(&self, session: &Session, options: &Options, problems: &Problems) {
        let Session { trace, selection, .. } = session;
        // The session tells of that.
        if !self.is_silent || problems.is_nothing_selected(trace, selection) {
            return;
        }
        if [&options.symbols, &options.dsos, &options.comms].iter().any(|it| !it.is_empty()) {
            warn("no line matches --symbols, --dsos and --comms; each takes whole names");
        } else if trace.streams().is_empty() && *selection != Selection::default() {
            warn("the selection holds no sample");
        }
    }
}

impl Write for Watched {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_silent &= bytes.is_empty();
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
