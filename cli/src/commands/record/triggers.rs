//! The options of `auxtrace record` that take snapshots by themselves.

use std::time::Duration;

use auxtrace_capture::{Options, Snapshot, Trigger};
use clap::ArgGroup;

use crate::values;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Triggers")]
#[command(group(ArgGroup::new("a_trigger").args(["trigger", "trigger_slower"]).multiple(true)))]
pub struct Triggers {
    /// Take a snapshot when this function is reached: NAME, NAME#N or NAME@FILE; implies -S
    #[arg(long, value_name = "SYMBOL")]
    #[arg(value_parser = values::name)]
    trigger: Vec<String>,

    /// Take a snapshot when a call has lasted longer than this, such as handle:5ms; implies -S
    #[arg(long, value_name = "FUNCTION:DURATION", value_parser = Trigger::parse_slower)]
    trigger_slower: Vec<Trigger>,

    /// Remove the triggers after N snapshots; without a command, also stop recording
    #[arg(long, value_name = "N", requires = "a_trigger", value_parser = values::within::<u64>(1..))]
    trigger_count: Option<u64>,

    /// Wait this long before each snapshot, and ignore triggers meanwhile
    #[arg(long, value_name = "DURATION", requires = "a_trigger")]
    #[arg(value_parser = duration)]
    trigger_delay: Option<Duration>,
}

impl Triggers {
    /// Call it once the ways of keeping snapshots are set.
    pub fn apply(self, options: &mut Options) {
        let reached = self.trigger.iter().map(|function| Trigger::reached(function));
        options.triggers = reached.chain(self.trigger_slower).collect();
        options.trigger_count = self.trigger_count;
        options.trigger_delay = self.trigger_delay.unwrap_or_default();
        if !options.triggers.is_empty() && !options.overwrite && options.history.is_none() {
            options.snapshot.get_or_insert_with(Snapshot::default);
        }
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    auxtrace_text::duration(text).ok_or("expected a time with its unit, such as 5ms")
}
