//! The `auxtrace` command, run as a user runs it.

#![cfg_attr(
    not(all(target_arch = "x86_64", target_os = "linux")),
    allow(dead_code, reason = "tests that build x86 programs with `cc` are left out")
)]

mod archives;
mod arm;
mod arm_snapshots;
mod bad_input;
mod bundles;
mod call_trace;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod calls;
mod compressed;
mod counts;
mod damage;
mod doctor;
mod dump;
mod elf;
mod emulation;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod finding_code;
mod flames;
mod folders;
mod guest_code;
mod guests;
mod inject;
mod inputs;
mod jit;
mod kernel_code;
mod length;
mod limits;
mod live;
mod losses;
mod manual;
mod outputs;
mod recording;
mod report;
mod report_views;
mod script;
mod seeking;
mod selections;
mod shards;
mod sideband;
mod snapshots;
mod spellings;
mod stats;
mod stored;
mod support;
mod triggers;
mod usage;
