//! The self-test's result, in words that are fit to publish.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use auxtrace_analysis::escape;
use auxtrace_capture::Diagnosis;
use auxtrace_capture::internals::describe_machine;
use auxtrace_decode::Losses;
use auxtrace_perf_data::{FeatureId, Features};
use serde_json::{Map, Value, json};

use super::checks::Check;
use crate::commands::doctor::{to_json, write_facts, write_row};

const JSON_VERSION: u32 = 1;
const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Default)]
pub struct Verdict {
    pub is_emulated: bool,
    /// The trace event, with its terms.
    pub event: Option<String>,
    pub trace_bytes: u64,
    pub losses: Option<Losses>,
    pub checks: Vec<Check>,
    /// What the recorder and the decoder said.
    pub remarks: Vec<String>,
    /// Why there is nothing to check.
    pub obstacle: Option<String>,
    /// Files that those two may name.
    pub private_files: Vec<PathBuf>,
}

impl Verdict {
    pub fn passed(&self) -> bool {
        self.obstacle.is_none() && self.checks.iter().all(|check| check.passed)
    }

    pub fn write_text(&self, out: &mut impl Write, diagnosis: &Diagnosis) -> io::Result<()> {
        write_row(out, "auxtrace", RELEASE)?;
        for (label, _, value) in machine() {
            write_row(out, label, value.as_deref().unwrap_or("unknown"))?;
        }
        write_facts(out, diagnosis)?;
        if let Some(event) = &self.event {
            write_row(out, "Event", &escape(event.as_bytes()))?;
        }
        if let Some(losses) = self.losses {
            let lost = counts(losses).into_iter().filter(|&(_, count)| count > 0);
            let lost: Vec<_> = lost.map(|(name, count)| format!("{name}: {count}")).collect();
            write_row(out, "Trace", &format!("{} bytes", self.trace_bytes))?;
            let lost = if lost.is_empty() { "nothing".to_owned() } else { lost.join(", ") };
            write_row(out, "Lost", &lost)?;
        }
        if !self.checks.is_empty() {
            writeln!(out, "\n{:<6}{:<30}{:<10}Found", "", "Check", "Expected")?;
        }
        for Check { name, expected, found, passed } in &self.checks {
            let result = if *passed { "ok" } else { "FAIL" };
            writeln!(out, "{result:<6}{name:<30}{expected:<10}{found}")?;
        }
        writeln!(out)?;
        for remark in self.remarks.iter().chain(&self.obstacle) {
            writeln!(out, "{}\n", escape(self.public(remark).as_bytes()))?;
        }
        let result = if self.passed() { "PASSED" } else { "FAILED" };
        let caveat = " under emulation, which says nothing about trace hardware";
        writeln!(out, "The self-test {result}{}.", if self.is_emulated { caveat } else { "" })
    }

    pub fn to_json(&self, diagnosis: &Diagnosis) -> Value {
        let check = |Check { name, expected, found, passed }: &Check| json!({ "name": name, "expected": expected, "found": found, "passed": passed });
        let lost = |losses| -> Map<_, _> {
            counts(losses).into_iter().map(|(name, count)| (name.into(), count.into())).collect()
        };
        let mut verdict = json!({
            "version": JSON_VERSION,
            "passed": self.passed(),
            "emulated": self.is_emulated,
            "auxtrace": RELEASE,
            "event": self.event,
            "bytes": self.trace_bytes,
            "lost": self.losses.map(lost),
            "checks": self.checks.iter().map(check).collect::<Value>(),
            "remarks": self.remarks.iter().map(|text| self.public(text)).collect::<Value>(),
            "error": self.obstacle.as_ref().map(|text| self.public(text)),
            "doctor": to_json(diagnosis),
        });
        for (_, key, value) in machine() {
            verdict[key] = value.into();
        }
        verdict
    }

    /// `text` without the folders that may hold a user's name.
    fn public(&self, text: &str) -> String {
        let own = [std::env::home_dir(), Some(std::env::temp_dir())];
        let folders = self.private_files.iter().filter_map(|file| file.parent());
        let mut folders: Vec<_> = (folders.chain(own.iter().flatten().map(PathBuf::as_path)))
            .filter(|folder| folder.file_name().is_some())
            .map(Path::to_string_lossy)
            .collect();
        folders.sort_by_key(|folder| Reverse(folder.len()));
        folders.iter().fold(text.to_owned(), |text, folder| {
            text.replace(&format!("{}/", folder.trim_end_matches('/')), ".../")
        })
    }
}

/// Facts about this machine, each with its label and its key.
fn machine() -> [(&'static str, &'static str, Option<String>); 4] {
    let mut features = Features::default();
    // What it could not describe shows as unknown.
    let _ = describe_machine(&mut features);
    [
        ("Kernel", "kernel", features.os_release()),
        ("Architecture", "arch", features.arch()),
        ("Processor", "cpu_name", features.text(FeatureId::CPUDESC)),
        ("  model", "cpu_model", features.cpuid()),
    ]
}

fn counts(losses: Losses) -> [(&'static str, u64); 6] {
    [
        ("kernel_records", losses.kernel_records),
        ("other_records", losses.other_records),
        ("aux_bytes", losses.aux_bytes),
        ("aux_truncations", losses.aux_truncations),
        ("aux_partials", losses.aux_partials),
        ("map_timeouts", losses.map_timeouts),
    ]
}
