//! Records for what exists before a recording starts, of which the kernel sends none.

mod bpf;
mod kernel;
mod tasks;
mod vcpus;

use auxtrace_perf_data::{Attr, Misc, Origin, Record, SampleId};

pub use bpf::bpf_code;
pub use kernel::kernel;
pub use tasks::{Maps, name, parse_mapping, tasks, threads_of};

/// Encodes records as one event would.
pub struct Synthesizer<'a> {
    attr: &'a Attr,
    emit: &'a mut dyn FnMut(&[u8]),
    bytes: Vec<u8>,
}

impl<'a> Synthesizer<'a> {
    pub fn new(attr: &'a Attr, emit: &'a mut dyn FnMut(&[u8])) -> Self {
        Self { attr, emit, bytes: Vec::new() }
    }

    /// Readers take a trailer of zeros to mean the first event, before the recording.
    pub fn put(&mut self, record: &Record<'_>, misc: Misc) {
        self.put_from(record, misc, SampleId::default());
    }

    pub fn put_from(&mut self, record: &Record<'_>, misc: Misc, sample_id: SampleId) {
        self.bytes.clear();
        // Only a path of 64 KiB fails to encode, and no such file could be opened.
        if record.encode(&Origin { attr: self.attr, misc, sample_id }, &mut self.bytes).is_ok() {
            (self.emit)(&self.bytes);
        }
    }
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}
