//! `-G`: finds a control group's folder.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::doctor::Fault;
use crate::machine::Machine;

/// `name` is a path below the root group, as in perf, or the folder's whole path.
pub(super) fn open(name: &Path, machine: &Machine) -> Result<File, Fault> {
    let root = hierarchy(machine).ok_or_else(|| {
        let fix = "mount -t cgroup2 none /sys/fs/cgroup";
        Fault::new("-G needs a cgroup file system, and none is mounted", fix)
    })?;
    let below = name.strip_prefix(&root).or(name.strip_prefix("/")).unwrap_or(name);
    // The dot makes anything but a folder fail.
    File::open(root.join(below).join(".")).map_err(|error| {
        let problem = format!("cannot open the cgroup {}: {error}", name.display());
        Fault::new(problem, format!("name a folder under {}", root.display()))
    })
}

/// The `perf_event` controller is in the unified hierarchy, unless an older one has claimed it.
fn hierarchy(machine: &Machine) -> Option<PathBuf> {
    let older = machine.mount_points("cgroup", Some("perf_event"));
    older.into_iter().chain(machine.mount_points("cgroup2", None)).next().map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::fake::Fake;

    #[test]
    fn an_older_hierarchy_counts_only_with_the_controller() {
        let hierarchy =
            |mounts: &str| hierarchy(&Fake::bare().with("proc/mounts", mounts).machine());
        let mounts = "cgroup /cpu cgroup rw,cpu 0 0\nnone /two cgroup2 rw 0 0\n";
        assert_eq!(hierarchy(mounts), Some("/two".into()));
        let claimed = format!("{mounts}cgroup /perf cgroup rw,perf_event 0 0\n");
        assert_eq!(hierarchy(&claimed), Some("/perf".into()));
        assert_eq!(hierarchy("proc /proc proc rw 0 0"), None);
    }
}
