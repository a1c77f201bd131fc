//! Records and packets with their offsets, as text. No code is needed.

mod packets;
mod records;

use std::io::{self, Write};

use auxtrace_decode::flow::Thread;
use auxtrace_decode::{Selection, Stream, Trace};
use auxtrace_perf_data::{CpuMode, RawRecord};

use crate::Problems;
use crate::text::{counted, escape, stream_name};

/// Writes the events and records of each `perf.data` file, in the file's order.
///
/// A record is left out if it names a CPU, thread or time that `selection` does not have.
pub fn write_records(out: &mut impl Write, trace: &Trace, selection: &Selection) -> io::Result<()> {
    for recording in trace.recordings() {
        writeln!(out, "# {}", escape(recording.path.as_os_str().as_encoded_bytes()))?;
        for (index, event) in recording.data.events().iter().enumerate() {
            writeln!(out, "# event {index}:{}", records::event(event))?;
        }
        for record in recording.data.records() {
            let id = record.sample_id();
            let thread = id.pid.zip(id.tid).map(|(pid, tid)| Thread { pid, tid });
            if is_selected(selection, id.cpu, thread)
                && has_machine_of(selection, &record)
                && selection.has_time(id.time.unwrap_or(0))
            {
                writeln!(out, "{}", records::record(record))?;
            }
        }
    }
    Ok(())
}

/// Writes the packets of each stream as the decoder sees them, joined across records.
///
/// A stream is left out if it is that of a CPU or thread that `selection` does not have,
/// and so are the packets of other machines. The result counts the bad packets and gaps.
pub fn write_packets(
    out: &mut impl Write,
    trace: &Trace,
    selection: &Selection,
) -> io::Result<Problems> {
    let mut problems = Problems::default();
    for (index, stream) in selected_streams(trace, selection) {
        writeln!(out, "# {}: {}", stream_name(index, stream), counted(stream.bytes(), "byte"))?;
        packets::write(out, index, stream, selection, &mut problems)?;
    }
    Ok(problems)
}

/// The streams that [`write_packets`] writes, each with its index.
pub(crate) fn selected_streams<'a>(
    trace: &'a Trace,
    selection: &Selection,
) -> impl Iterator<Item = (usize, &'a Stream)> {
    let streams = trace.streams().iter().enumerate();
    streams.filter(|(_, stream)| is_selected(selection, stream.cpu(), stream.thread()))
}

/// A record says whether it is a guest's, but not which guest's.
pub(crate) fn has_machine_of(selection: &Selection, record: &RawRecord<'_>) -> bool {
    let mode = record.misc().cpu_mode();
    selection.has_machine(matches!(mode, CpuMode::GUEST_KERNEL | CpuMode::GUEST_USER), None)
}

/// What names no CPU or thread may concern any.
fn is_selected(selection: &Selection, cpu: Option<u32>, thread: Option<Thread>) -> bool {
    (cpu.is_none() || selection.has_cpu(cpu)) && (thread.is_none() || selection.has_thread(thread))
}
