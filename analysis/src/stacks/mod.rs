//! Call stacks for each thread, in parallel.
//!
//! ```text
//!   workers:  flow ─► Matcher ─► Watcher    calls that begin and end within a segment
//!                        │
//!                       Log                 frames left open, and moves that need the whole stack
//!                        ▼
//!   one thread:       Replay ──► Observer   those, in each thread's order, and all repair
//! ```
//! A **burst** is one thread's flow on one stream without a break. A **segment** is a part of it in
//! which every move could be made without knowing the frames from before the segment.
//!
//! [`tree`] and [`ordered`] are built on this, and `docs/stacks.md` has the rules of repair.
//! [`shards`] runs the two halves in different processes.

pub(crate) mod entries;
mod fibers;
mod frame;
mod functions;
mod history;
mod log;
mod matcher;
mod observer;
pub(crate) mod ordered;
mod plans;
mod repair;
mod replay;
pub(crate) mod shards;
#[cfg(test)]
mod tests;
pub(crate) mod tree;
mod turns;

use std::convert::Infallible;

use auxtrace_decode::flow::Context;
use auxtrace_decode::{Decoder, Sideband};

pub(crate) use self::fibers::DEPTH;
pub(crate) use self::frame::{Ending, Frame, Link, Moment};
use self::functions::{Finder, Place};
pub(crate) use self::functions::{Function, FunctionId, Functions, file_name};
pub(crate) use self::history::History;
pub(crate) use self::log::{Log, Pause, Track};
pub(crate) use self::matcher::{Matcher, Watcher};
pub(crate) use self::observer::{Away, Observer};
pub(crate) use self::replay::Replay;
use crate::Problems;

/// Runs `decoder` with a watcher on each worker, and gives them back with the observer.
pub(crate) fn run<W: Watcher + Send, O: Observer<Work = W::Work>>(
    decoder: &Decoder<'_>,
    functions: &Functions,
    new_watcher: impl Fn() -> W + Sync,
    observer: O,
) -> (Vec<W>, O, Problems) {
    let sideband = decoder.trace().sideband();
    let mut replay = Replay::new(sideband, functions, observer);
    let Ok(matchers) = decoder.run(
        || Matcher::new(sideband, functions, new_watcher()),
        |chunk, log| {
            replay.join(chunk, log);
            Ok::<(), Infallible>(())
        },
    );
    let (observer, problems) = replay.finish();
    (matchers.into_iter().map(Matcher::into_watcher).collect(), observer, problems)
}

/// Looks an address up the slow way, for want of a path that starts there.
fn place_at(
    sideband: &Sideband,
    finder: &mut Finder<'_>,
    context: &Context,
    time: u64,
    address: u64,
) -> Place {
    let view = sideband.view(context, if sideband.is_timed() { time } else { u64::MAX });
    sideband.address_spaces().find(view, address).map_or(Place::UNKNOWN, |mapping| {
        finder.place(&mapping.image, mapping.offset_of(address)).0
    })
}
