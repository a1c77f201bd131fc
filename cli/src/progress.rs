//! A line on the terminal that shows how far long work has come.
//!
//! The work only notes its state. A thread draws that, so a quick command draws nothing.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use auxtrace_decode::Progress;
use indicatif::{DecimalBytes, HumanDuration, ProgressBar, ProgressStyle};

const DELAY: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

static STATE: Mutex<State> =
    Mutex::new(State { is_on: false, steps: Vec::new(), passes: 0, line: None });

pub struct State {
    is_on: bool,
    /// Each is a part of the one before it. The last is shown.
    steps: Vec<Step>,
    /// How many times decoding has begun.
    passes: usize,
    line: Option<ProgressBar>,
}

struct Step {
    name: String,
    start: Instant,
    gauge: Gauge,
    total: Option<u64>,
}

/// What says how many bytes are done.
enum Gauge {
    None,
    Count(u64),
    LengthOf(File),
}

/// Ends its step when it is dropped.
#[must_use]
pub struct Shown(());

impl Drop for Shown {
    fn drop(&mut self) {
        erase().steps.pop();
    }
}

/// Shows progress from now on, if standard error is a terminal.
pub fn start() {
    let draw = || {
        thread::sleep(DELAY);
        while state().draw() {
            thread::sleep(TICK);
        }
    };
    if io::stderr().is_terminal() {
        state().is_on = true;
        // The work goes on without it.
        let _ = thread::Builder::new().name("progress".into()).spawn(draw);
    }
}

/// Erases the line for good.
pub fn stop() {
    erase().is_on = false;
}

/// Erases the line, until the result is dropped.
pub fn erase() -> MutexGuard<'static, State> {
    let mut state = state();
    if let Some(line) = state.line.take() {
        line.finish_and_clear();
    }
    state
}

/// Whether what goes to standard output may show on the terminal, if only through a pager.
pub fn output_may_be_seen() -> bool {
    let out = io::stdout().as_fd().try_clone_to_owned().map(File::from);
    let kind = out.and_then(|out| out.metadata()).map(|it| it.file_type());
    io::stdout().is_terminal() || !kind.is_ok_and(|kind| kind.is_file() || kind.is_char_device())
}

/// Work that cannot say how far it is.
pub fn busy(name: &str) -> Shown {
    erase().begin(name.into(), Gauge::None, None);
    Shown(())
}

/// Work that is done when `file` has about `total` bytes.
pub fn filling(file: &File, total: Option<u64>) -> Shown {
    erase().begin("writing".into(), file.try_clone().map_or(Gauge::None, Gauge::LengthOf), total);
    Shown(())
}

/// The hook for decoders.
pub fn decoding(progress: Progress) {
    match progress {
        Progress::Begun { bytes, .. } => {
            let mut state = erase();
            state.passes += 1;
            let name = match state.passes {
                1 => "decoding".into(),
                pass => format!("decoding, pass {pass}"),
            };
            state.begin(name, Gauge::Count(0), Some(bytes));
        }
        Progress::Joined { bytes, .. } => {
            if let Some(Step { gauge: Gauge::Count(done), .. }) = state().steps.last_mut() {
                *done += bytes;
            }
        }
        Progress::Ended => drop(Shown(())),
        _ => {}
    }
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn begin(&mut self, name: String, gauge: Gauge, total: Option<u64>) {
        self.steps.push(Step { name, start: Instant::now(), gauge, total });
    }

    /// Returns whether to go on.
    fn draw(&mut self) -> bool {
        let Some(step) = self.steps.last().filter(|_| self.is_on) else { return self.is_on };
        let done = match &step.gauge {
            Gauge::None => None,
            Gauge::Count(done) => Some(*done),
            Gauge::LengthOf(file) => file.metadata().ok().map(|it| it.len()),
        };
        let line = self.line.get_or_insert_with(|| {
            let template = match step.total {
                Some(_) => "{prefix} {wide_bar} {percent:>3}%  {msg}",
                None => "{prefix}: {wide_msg}",
            };
            let style = ProgressStyle::with_template(template);
            ProgressBar::new(step.total.unwrap_or(0))
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
                .with_prefix(step.name.clone())
        });
        line.set_position(done.unwrap_or(0));
        line.set_message(figures(done, step.total, step.start.elapsed()));
        // At the end of the line, the echo of Ctrl-C would wrap, and leave the bar behind.
        if !line.is_hidden() {
            let _ = io::stderr().write_all(b"\r");
        }
        true
    }
}

fn figures(done: Option<u64>, total: Option<u64>, elapsed: Duration) -> String {
    let Some(done) = done.filter(|&done| done > 0) else {
        return HumanDuration(elapsed).to_string();
    };
    let rate = done as f64 / elapsed.as_secs_f64();
    let speed = format!("{}/s", DecimalBytes(rate as u64));
    let seconds_left = total.map(|total| total.saturating_sub(done) as f64 / rate);
    match seconds_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        Some(left) => format!("{speed}, {} left", HumanDuration(left)),
        None => format!("{}, {speed}", DecimalBytes(done)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_from_the_rate_so_far() {
        let after = |done, total| figures(done, total, Duration::from_secs(4));
        assert_eq!(after(Some(8_000_000), Some(48_000_000)), "2.00 MB/s, 20 seconds left");
        assert_eq!(after(Some(8_000_000), None), "8.00 MB, 2.00 MB/s");
        assert_eq!(after(Some(0), Some(9)), "4 seconds");
    }
}
