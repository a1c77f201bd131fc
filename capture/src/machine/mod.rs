//! What the kernel says about the machine, in `/sys` and `/proc`.

#[cfg(test)]
pub(crate) mod fake;
mod tracefs;

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use nix::unistd::{SysconfVar, sysconf};

use crate::options::CpuList;

const CAP_IPC_LOCK: u32 = 14;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

pub(crate) fn page_size() -> u64 {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as u64)
}

/// A folder of small text files. Whatever cannot be read counts as absent.
#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, path: impl AsRef<Path>) -> Self {
        Self(self.0.join(path))
    }

    pub fn bytes(&self, path: &str) -> io::Result<Vec<u8>> {
        // Some of tracefs's files end after the first read, and without room that one is tiny.
        let mut bytes = Vec::with_capacity(1 << 13);
        fs::File::open(self.0.join(path))?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn text(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&fs::read(self.0.join(path)).ok()?).trim().to_owned())
    }

    pub fn parse<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    pub fn hex(&self, path: &str) -> Option<u64> {
        u64::from_str_radix(self.text(path)?.trim_start_matches("0x"), 16).ok()
    }

    /// What follows `key` on the first line that starts with it.
    pub fn value(&self, path: &str, key: &str) -> Option<String> {
        let text = self.text(path)?;
        let rest = text.lines().find_map(|line| line.strip_prefix(key))?;
        Some(rest.trim_start_matches([' ', '\t', ':']).to_owned())
    }

    /// The names in a subfolder, sorted.
    pub fn names(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.join(path)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
        names.sort();
        names
    }
}

/// The machine whose `sys` and `proc` are under a root.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub root: Folder,
}

impl Machine {
    pub fn host() -> Self {
        Self::at("/")
    }

    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: Folder(root.into()) }
    }

    pub fn online_cpus(&self) -> CpuList {
        self.root.parse("sys/devices/system/cpu/online").unwrap_or_default()
    }

    pub fn present_cpus(&self) -> CpuList {
        self.root.parse("sys/devices/system/cpu/present").unwrap_or_default()
    }

    /// Where file systems of this `kind` are mounted, with `option` if one is given.
    pub fn mount_points(&self, kind: &str, option: Option<&str>) -> Vec<String> {
        let place = |line: &str| {
            let [_, path, own_kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let has_option = option.is_none_or(|option| options.split(',').any(|it| it == option));
            (own_kind == kind && has_option).then(|| path.replace("\\040", " "))
        };
        self.root.text("proc/mounts").unwrap_or_default().lines().filter_map(place).collect()
    }

    /// `None` if the kernel has no perf events.
    pub fn paranoid(&self) -> Option<i32> {
        self.root.parse("proc/sys/kernel/perf_event_paranoid")
    }

    pub fn max_sample_rate(&self) -> Option<u64> {
        self.root.parse("proc/sys/kernel/perf_event_max_sample_rate")
    }

    /// Whether `perf_event_paranoid` does not apply to this process.
    pub fn is_privileged(&self) -> bool {
        self.has_capability(CAP_PERFMON) || self.has_capability(CAP_SYS_ADMIN)
    }

    /// How many bytes of rings this user may map; `None` if there is no limit.
    pub fn lockable(&self) -> Option<u64> {
        if self.has_capability(CAP_IPC_LOCK) || self.paranoid().is_some_and(|level| level < 0) {
            return None;
        }
        let limits = self.root.value("proc/self/limits", "Max locked memory")?;
        let own: u64 = limits.split_whitespace().next()?.parse().ok()?;
        let each_cpu: u64 = self.root.parse("proc/sys/kernel/perf_event_mlock_kb").unwrap_or(0);
        Some(own.saturating_add(each_cpu * 1024 * self.online_cpus().as_slice().len() as u64))
    }

    pub fn is_amd(&self) -> bool {
        let vendor = self.root.value("proc/cpuinfo", "vendor_id");
        matches!(vendor.as_deref(), Some("AuthenticAMD" | "HygonGenuine"))
    }

    pub fn is_arm(&self) -> bool {
        self.root.value("proc/cpuinfo", "CPU implementer").is_some()
    }

    /// x86 says so itself. On Arm, only the firmware's name for the machine tells.
    pub fn is_virtual(&self) -> bool {
        if let Some(flags) = self.root.value("proc/cpuinfo", "flags") {
            return flags.split(' ').any(|flag| flag == "hypervisor");
        }
        let names = ["sys/class/dmi/id/product_name", "sys/firmware/devicetree/base/compatible"];
        let mut names = names.iter().filter_map(|path| self.root.text(path));
        self.root.text("sys/hypervisor/type").is_some()
            || names.any(|name| ["virt", "kvm"].iter().any(|w| name.to_lowercase().contains(w)))
    }

    /// Whether a thread, or any thread of its process if `whole_process`, can still run.
    pub fn is_alive(&self, id: i32, whole_process: bool) -> bool {
        let tasks = self.root.join(format!("proc/{id}/task"));
        let threads = if whole_process { tasks.names("") } else { vec![id.to_string()] };
        let mut states = threads.iter().filter_map(|tid| tasks.join(tid).value("status", "State"));
        states.any(|state| !state.starts_with(['Z', 'X']))
    }

    /// Capabilities in a user namespace do not count: perf asks for them in the first one.
    fn has_capability(&self, number: u32) -> bool {
        let map = self.root.text("proc/self/uid_map");
        let effective = self.root.value("proc/self/status", "CapEff");
        let effective = effective.and_then(|bits| u64::from_str_radix(&bits, 16).ok());
        map.is_none_or(|map| map.split_whitespace().eq(["0", "0", "4294967295"]))
            && effective.is_some_and(|bits| bits >> number & 1 == 1)
    }
}
