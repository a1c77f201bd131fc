//! The system calls and shared memory of perf events. Nothing outside needs `unsafe` to use them.

#![expect(unsafe_code, reason = "perf events have no safe interface")]

mod bpf;
mod event;
mod mapping;

pub use bpf::bpf_functions;
pub use event::{EventFd, raise_file_limit};
pub use mapping::Mapping;

/// The counter that trace hardware stamps its packets with, where user space can read it.
#[cfg_attr(target_arch = "x86_64", expect(clippy::unnecessary_wraps, reason = "Arm has none"))]
pub fn timestamp_counter() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}
