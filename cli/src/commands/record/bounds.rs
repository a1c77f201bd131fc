//! The options that say when `auxtrace record` traces, and when it stops.

use std::time::Duration;

use auxtrace_capture::{Bounds, ByteSize, Control, Delay, Duty};

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "When to trace")]
pub struct Limits {
    /// Trace after MS milliseconds, during ranges such as 10-20,30-40, or with -1 once enabled
    #[arg(short = 'D', long, value_name = "MS", allow_hyphen_values = true)]
    delay: Option<Delay>,

    /// Trace for a moment in each period, such as 10ms/10s
    #[arg(long, value_name = "ON/PERIOD")]
    duty: Option<Duty>,

    /// Stop after this long: seconds, or with a unit such as 500ms or 2h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,

    /// Stop once this much is written, such as 500M
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,

    /// Take enable, disable, snapshot, stop and ping from CTL, and acknowledge each on ACK
    #[arg(long, value_name = "fifo:CTL[,ACK]|fd:CTL[,ACK]")]
    control: Option<Control>,
}

impl From<Limits> for Bounds {
    fn from(limits: Limits) -> Self {
        let mut bounds = Self::default();
        bounds.delay = limits.delay;
        bounds.duty = limits.duty;
        bounds.duration = limits.duration;
        bounds.max_size = limits.max_size;
        bounds.control = limits.control;
        bounds
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    auxtrace_text::duration_in(text, Duration::from_secs(1))
        .filter(|time| !time.is_zero())
        .ok_or("expected a time above zero, such as 2.5, 500ms or 2h")
}
