//! Events and filters, planned for machines made of files. Nothing is opened in the kernel.

#[expect(dead_code, reason = "the tests have more uses for it")]
#[path = "../../../capture/src/machine/fake.rs"]
mod fake;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use auxtrace_capture::Options;
use auxtrace_capture::internals::check_on;
use auxtrace_fuzz::accepted;

use self::fake::Fake;

/// What a [`Fake`] gives: its root.
struct Machine(PathBuf);

impl Machine {
    fn at(root: &Path) -> Self {
        Self(root.to_owned())
    }
}

static MACHINES: LazyLock<[Fake; 2]> = LazyLock::new(|| {
    let kallsyms = "ffffffff81000000 T _text\nffffffff81000100 t twin\nffffffff81000200 t twin";
    let tracefs = "header_page=page sched/sched_switch/id=1 sched/sched_switch/format=text";
    [Fake::skylake(), Fake::juno(&[0, 1])].map(|fake| {
        fake.with("proc/kallsyms", kallsyms).with_all("sys/kernel/tracing/events", tracefs)
    })
});

/// Each line is a letter for an option, and its value.
pub fn plan(machine: u8, text: &str) {
    let mut options = Options::default();
    options.target.command = vec!["true".into()];
    for (letter, value) in text.lines().filter_map(|line| line.split_at_checked(1)) {
        match letter {
            "e" => options.events.push(value.into()),
            "f" => options.filters.push(value.into()),
            "m" => options.ring_sizes = value.parse().unwrap_or_default(),
            "C" => options.target.cpus = value.parse().ok(),
            "S" => options.snapshot = value.parse().ok(),
            "F" => options.frequency = value.parse().ok(),
            "g" => options.call_graph = value.parse().ok(),
            "a" => options.aux_sample = value.parse().ok(),
            "h" => options.history = value.parse().ok(),
            _ => {}
        }
    }
    accepted(check_on(&MACHINES[usize::from(machine % 2)].machine().0, &options));
}
