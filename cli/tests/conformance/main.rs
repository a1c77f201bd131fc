//! The command line against judges that share no code with it: an emulator's record of what ran,
//! perf, and libipt's figures for traces from real hardware.

mod archives;
mod call_trace;
mod calls;
#[cfg(target_os = "linux")]
mod clocks;
mod columns;
mod coresight;
mod corpus;
mod corpus_flow;
mod corpus_packets;
mod corpus_stitching;
mod counts;
mod demo;
mod docs;
#[path = "../cli/elf.rs"]
mod elf;
mod emulated;
#[cfg(target_os = "linux")]
mod emulation;
mod guests;
mod inject;
mod mktrace;
mod perf;
mod perf_recordings;
#[cfg(target_os = "linux")]
mod record;
mod report;
mod rig;
mod run;
#[cfg(target_os = "linux")]
mod self_test;
mod shards;
mod snapshots;
mod stacks;
mod symbols;
mod tracepoints;
mod viewers;
