//! A recording in which each run of snapshots is one AUXTRACE record.

use std::collections::BTreeMap;
use std::io::{Seek, Write};

use auxtrace_perf_data::{
    Auxtrace, AuxtraceInfo, Features, Origin, RawRecord, Record, RecordType, Sample, WriteError,
    Writer,
};
use auxtrace_storage::addresses;

use super::{RewriteError, rewrite};
use crate::stream::Stream;
use crate::trace::Trace;
use crate::vm::{CORRECTED, is_corrected_copy};

/// Writes `trace` as one `perf.data` in which no byte of trace occurs twice. AUX samples stay, without
/// their trace.
pub fn write_stitched(trace: &Trace, out: impl Write + Seek) -> Result<(), RewriteError> {
    // CoreSight is stitched, and so written, in its frames.
    let is_coresight = !trace.facts.sinks.is_empty();
    let mut runs = Runs::new(if is_coresight { &trace.facts.sinks } else { trace.streams() });
    runs.keeps_offsets = is_coresight;
    // The first file's mark would speak for files that are not corrected.
    let unmark = |features: &mut Features| {
        let mark = features.get(CORRECTED);
        if trace.recordings().iter().any(|it| it.data.features().get(CORRECTED) != mark) {
            features.remove(CORRECTED);
        }
    };
    let writer = rewrite(trace, out, unmark, |writer, record| runs.write(writer, record))?;
    writer.finish()?.flush()?;
    Ok(())
}

/// Whether perf may skip trace in the stitched copy. It looks for an overlap after each gap, and
/// takes a guest's TSC for the host's.
pub fn stitched_copy_misleads_perf(trace: &Trace) -> bool {
    trace.streams().iter().any(|stream| stream.has_unordered_tsc && stream.runs.len() > 1)
        && !is_corrected_copy(trace)
}

struct Runs<'a> {
    streams: &'a [Stream],
    /// The stream and run that end with the segment at each address.
    ends: BTreeMap<usize, (usize, usize)>,
    /// How many of each stream's runs are written.
    written: Vec<usize>,
    is_stitched: bool,
    /// AUX records name CoreSight's fragments by their offsets.
    keeps_offsets: bool,
}

impl<'a> Runs<'a> {
    fn new(streams: &'a [Stream]) -> Self {
        let mut ends = BTreeMap::new();
        for (index, stream) in streams.iter().enumerate().filter(|(_, it)| it.is_stitched) {
            for (number, run) in stream.runs.iter().enumerate() {
                let last = run.segments().last();
                ends.extend(last.map(|(_, last)| (addresses(&last.bytes).start, (index, number))));
            }
        }
        let is_stitched = streams.iter().any(|stream| stream.is_stitched);
        Self { streams, ends, written: vec![0; streams.len()], is_stitched, keeps_offsets: false }
    }

    /// A run takes the place of the record that ends it, and so follows all its sideband.
    fn write<W: Write>(
        &mut self,
        writer: &mut Writer<W>,
        raw: &RawRecord<'_>,
    ) -> Result<(), WriteError> {
        let kinds = [RecordType::AUXTRACE, RecordType::SAMPLE, RecordType::AUXTRACE_INFO];
        let may_change = kinds.contains(&raw.kind());
        let record = (self.is_stitched && may_change).then(|| raw.parse().ok()).flatten();
        let trace = match (record, raw.event()) {
            // Runs of AUX samples start anywhere and have gaps between them, as snapshots do.
            (Some(Record::AuxtraceInfo(AuxtraceInfo::IntelPt(mut info))), _) if !info.snapshot => {
                info.snapshot = true;
                return writer.write(&Record::AuxtraceInfo(AuxtraceInfo::IntelPt(info)));
            }
            (Some(Record::Auxtrace(piece)), _) => piece.data,
            (Some(Record::Sample(sample)), Some(event)) if !sample.aux.is_empty() => {
                let origin =
                    Origin { attr: &event.attr, misc: raw.misc(), sample_id: raw.sample_id() };
                let trace = sample.aux;
                let mut bare: Sample<'_> = sample;
                bare.aux = &[];
                writer.write_from(&origin, &Record::Sample(bare))?;
                trace
            }
            _ => return writer.copy(raw),
        };
        for (_, &(index, last)) in self.ends.range(addresses(trace)) {
            let stream = &self.streams[index];
            let first = self.written[index];
            self.written[index] = first.max(last + 1);
            for run in stream.runs.iter().take(last + 1).skip(first) {
                let parts: Vec<&[u8]> =
                    run.segments().iter().map(|(_, it)| &it.bytes[..]).collect();
                let piece = Auxtrace {
                    // Equal offsets claim nothing about how runs fit.
                    offset: if self.keeps_offsets { run.offset_at(0) } else { 0 },
                    reference: run.reference_at(run.len()).unwrap_or(0),
                    idx: stream.ring.0,
                    tid: stream.ring.1,
                    cpu: stream.cpu.map_or(-1, |cpu| cpu as i32),
                    data: &[],
                };
                writer.write_auxtrace(&piece, &parts)?;
            }
        }
        Ok(())
    }
}
