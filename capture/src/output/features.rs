//! What a recording says about its machine, where its source has not said it.

use std::env;

use auxtrace_images::KernelFiles;
use auxtrace_perf_data::{BuildId, CpuCounts, CpuMode, FeatureId, Features, WriteError};

use crate::machine::{Folder, Machine};
use crate::plan::Pmu;

const CPUINFO: &str = "proc/cpuinfo";
/// A pipe carries each feature in one record, so a long command line is cut.
const MAX_CMDLINE: usize = 48 << 10;

/// Adds the sections about this machine that `features` lacks.
pub fn describe_machine(features: &mut Features) -> Result<(), WriteError> {
    let own = of_this_machine()?;
    for (id, section) in own.iter() {
        if features.get(id).is_none() {
            features.set(id, section.to_vec());
        }
    }
    Ok(())
}

fn of_this_machine() -> Result<Features, WriteError> {
    let mut features = Features::default();
    features.set_text(FeatureId::VERSION, concat!("auxtrace ", env!("CARGO_PKG_VERSION")));
    if let Ok(names) = nix::sys::utsname::uname() {
        features.set_text(FeatureId::HOSTNAME, &names.nodename().to_string_lossy());
        features.set_text(FeatureId::OSRELEASE, &names.release().to_string_lossy());
        features.set_text(FeatureId::ARCH, &names.machine().to_string_lossy());
    }
    let machine = Machine::host();
    if let Some(name) = machine.root.value(CPUINFO, "model name") {
        features.set_text(FeatureId::CPUDESC, &name);
    }
    if let Some(cpuid) = cpuid(&machine.root) {
        features.set_text(FeatureId::CPUID, &cpuid);
    }
    if let Some(counts) = cpu_counts(&machine) {
        features.set_cpu_counts(counts);
    }
    features.set_cmdline(&cmdline());
    features.set_pmu_mappings(&pmus(&machine));
    if let Some(id) = KernelFiles::running_build_id() {
        let id = &id.as_bytes()[..id.as_bytes().len().min(20)];
        let path = b"[kernel.kallsyms]";
        features.set_build_ids([BuildId { cpu_mode: CpuMode::KERNEL, pid: -1, id, path }])?;
    }
    Ok(features)
}

fn cpuid(root: &Folder) -> Option<String> {
    let x86 =
        ["vendor_id", "cpu family", "model\t", "stepping"].map(|key| root.value(CPUINFO, key));
    let x86: Option<Vec<_>> = x86.into_iter().collect();
    x86.map(|parts| parts.join(","))
        .or_else(|| root.text("sys/devices/system/cpu/cpu0/regs/identification/midr_el1"))
}

fn cpu_counts(machine: &Machine) -> Option<CpuCounts> {
    let present = machine.present_cpus();
    let online = machine.online_cpus().as_slice().len() as u32;
    Some(CpuCounts { available: present.as_slice().last()? + 1, online })
}

fn cmdline() -> Vec<String> {
    let mut size = 0;
    let fits = |word: &String| {
        // Each has a length, and is padded to 64 bytes.
        size += 4 + (word.len() + 1).next_multiple_of(64);
        size <= MAX_CMDLINE
    };
    env::args_os().map(|word| word.to_string_lossy().into_owned()).take_while(fits).collect()
}

fn pmus(machine: &Machine) -> Vec<(u32, String)> {
    let pmus = Pmu::names(machine).into_iter().filter_map(|name| Pmu::find(machine, &name));
    pmus.map(|pmu| (pmu.number, pmu.name)).collect()
}
