//! Reading standard input while a recorder writes it.

use std::fs::File;
use std::io::{self, StdinLock};
use std::os::fd::AsFd;
use std::path::Path;

use auxtrace_decode::{Live, Selection, Trace};

use super::{Reading, SearchReport, Session};
use crate::exit::note;

/// What standard input turned out to be.
#[expect(clippy::large_enum_variant, reason = "there is only one")]
pub enum Piped {
    Whole(Session),
    /// With its first instalment.
    Live(Feed, Trace),
}

/// A recording that goes on.
pub struct Feed {
    pub live: Live<StdinLock<'static>>,
    pub selection: Selection,
    pub jobs: usize,
    search: SearchReport,
}

impl Reading {
    /// As `open_for_tracepoints`, but does not wait for the end of a pipe that has marks,
    /// unless `obstacle` names an option that needs it.
    pub fn open_live(
        &self,
        obstacle: impl FnOnce(&Trace) -> Option<&'static str>,
    ) -> anyhow::Result<Piped> {
        let inputs = self.paths()?;
        if inputs != [Path::new("-")] || is_stdin_a_file()? {
            return self.open_for_tracepoints().map(Piped::Whole);
        }
        self.check_folders()?;
        let options = self.options();
        let search = SearchReport(options.stores.notices().clone());
        let (live, first) = Live::open(io::stdin().lock(), &options)?;
        let obstacle = match first {
            Some(_) if self.time.is_some() => Some("--time"),
            Some(_) if self.machines.names_vcpus() => Some("a selection of vCPUs"),
            Some(first) => {
                let found = obstacle(&first);
                if found.is_none() {
                    let (selection, jobs) = (self.selection(&first)?, self.job_count());
                    return Ok(Piped::Live(Feed { live, selection, jobs, search }, first));
                }
                found
            }
            None => live.has_marks().then_some("a trace without time, with guests or by source"),
        };
        if let Some(obstacle) = obstacle {
            note(format!("{obstacle} needs the whole input, so nothing is printed before it ends"));
        }
        self.session(live.into_whole()?, inputs, search, true).map(Piped::Whole)
    }

    /// Prints what was wrong with the recording whose last instalment this is.
    pub fn close_live(&self, feed: Feed, last: Trace) -> anyhow::Result<Session> {
        self.session(last, self.paths()?, feed.search, true)
    }
}

fn is_stdin_a_file() -> io::Result<bool> {
    Ok(File::from(io::stdin().as_fd().try_clone_to_owned()?).metadata()?.is_file())
}
