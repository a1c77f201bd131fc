//! Uprobes, defined through tracefs.
//!
//! The `uprobe` PMU would need no definitions, but its events cannot be inherited: the kernel
//! reads their path again from the memory of the program, whose `fork` then fails.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use super::probes::{Role, Site};
use crate::doctor::Fault;
use crate::machine::Machine;

const GROUP: &str = "auxtrace_";

/// A definition. It does nothing without an open event, and can only be removed without one.
pub struct Uprobe {
    list: PathBuf,
    name: String,
    /// Its tracepoint.
    pub id: u64,
}

impl Uprobe {
    pub fn define_all(sites: &[Site]) -> Result<Vec<Self>, Fault> {
        let tracefs = Machine::host().tracefs("a uprobe")?;
        let (root, list) = (tracefs.path(), tracefs.path().join("uprobe_events"));
        check_writable(&list)?;
        remove_orphans(&list);
        let define = |site| Self::define(root, site).map_err(|error| explain(site, &error));
        sites.iter().map(define).collect()
    }

    fn define(root: &Path, site: &Site) -> io::Result<Self> {
        static DEFINED: AtomicU32 = AtomicU32::new(0);
        let number = DEFINED.fetch_add(1, Ordering::Relaxed);
        let name = format!("{GROUP}{}/trigger{number}", std::process::id());
        // A definition cannot hold a path with spaces.
        let file = File::open(&site.path)?;
        let kind = if site.role == Role::Returned { 'r' } else { 'p' };
        let (list, fd) = (root.join("uprobe_events"), file.as_raw_fd());
        append(&list, &format!("{kind}:{name} /proc/self/fd/{fd}:{:#x}\n", site.offset))?;
        let mut uprobe = Self { list, name, id: 0 };
        let id = fs::read_to_string(root.join("events").join(&uprobe.name).join("id"))?;
        uprobe.id = id.trim().parse().map_err(io::Error::other)?;
        Ok(uprobe)
    }
}

impl Drop for Uprobe {
    fn drop(&mut self) {
        remove(&self.list, &self.name);
    }
}

fn check_writable(list: &Path) -> Result<(), Fault> {
    append(list, "").map_err(|error| {
        if error.kind() == io::ErrorKind::NotFound {
            Fault::new("this kernel has no uprobes", "use a kernel with CONFIG_UPROBE_EVENTS")
        } else {
            let problem = format!("no permission to set uprobes in {}: {error}", list.display());
            Fault::new(problem, "run as root")
        }
    })
}

fn explain(site: &Site, error: &io::Error) -> Fault {
    let problem = format!("cannot set a uprobe at {:#x} in {}", site.offset, site.path.display());
    Fault::new(format!("{problem}: {error}"), "see error_log in tracefs for the kernel's reason")
}

/// Removes what recorders that were killed have left.
fn remove_orphans(list: &Path) {
    let text = fs::read_to_string(list).unwrap_or_default();
    for name in text.lines().filter_map(|line| line.get(2..)?.split(' ').next()) {
        let owner = name.strip_prefix(GROUP).and_then(|rest| rest.split_once("/trigger"));
        if owner.is_some_and(|(pid, _)| !Path::new("/proc").join(pid).exists()) {
            remove(list, name);
        }
    }
}

fn remove(list: &Path, name: &str) {
    // One that is still in use stays, until a later recorder finds it.
    let _ = append(list, &format!("-:{name}\n"));
}

/// Truncating the list would remove everybody's probes.
fn append(list: &Path, line: &str) -> io::Result<()> {
    OpenOptions::new().append(true).open(list)?.write_all(line.as_bytes())
}
