//! Finds tracefs, for tracepoints and uprobes.

use std::io::ErrorKind;

use super::{Folder, Machine};
use crate::doctor::Fault;

const USUAL_MOUNTS: [&str; 2] = ["sys/kernel/tracing", "sys/kernel/debug/tracing"];

impl Machine {
    /// The first mount that can be read. `name` says in a refusal what needs it.
    pub fn tracefs(&self, name: &str) -> Result<Folder, Fault> {
        let mounts = self.mount_points("tracefs", None);
        let mounted = mounts.iter().filter_map(|place| place.strip_prefix('/'));
        let mut forbidden = None;
        for place in mounted.chain(USUAL_MOUNTS) {
            let folder = self.root.join(place);
            match folder.bytes("events/header_page") {
                Ok(_) => return Ok(folder),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    forbidden = forbidden.or(Some(place));
                }
                Err(_) => {}
            }
        }
        Err(match forbidden {
            Some(place) => Fault::new(
                format!("{name} needs tracefs, and there is no permission to read /{place}"),
                format!("run as root, or `mount -o remount,mode=750,gid=GROUP /{place}`"),
            ),
            None => Fault::new(
                format!("{name} needs tracefs, which is not mounted"),
                "as root, `mount -t tracefs nodev /sys/kernel/tracing`",
            ),
        })
    }
}
