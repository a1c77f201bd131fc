//! The seams between a trace's snapshots, samples and files.

use std::io::{self, Write};

use auxtrace_decode::stitch::{Seam, SeamKind, gap_length};
use auxtrace_decode::{Selection, Stream, Trace};
use serde_json::{Value, json};

use crate::dump::selected_streams;
use crate::json;
use crate::text::{counted, elapsed, grouped, stream_name};

/// What stitching found and did.
pub struct Seams<'a> {
    trace: &'a Trace,
    streams: Vec<(usize, &'a Stream)>,
}

impl<'a> Seams<'a> {
    /// Those of the selected streams.
    pub fn new(trace: &'a Trace, selection: &Selection) -> Self {
        Self { trace, streams: selected_streams(trace, selection).collect() }
    }

    /// Whether the trace has streams, and the selection none of them.
    pub fn is_nothing_selected(&self) -> bool {
        self.streams.is_empty() && !self.trace.streams().is_empty()
    }

    /// Whether execution may be missing or repeated at any.
    pub fn has_gaps(&self) -> bool {
        self.all().any(|(_, seam)| seam.is_gap())
    }

    /// Writes a table, and the totals.
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for &(index, stream) in self.streams.iter().filter(|(_, it)| !it.seams().is_empty()) {
            writeln!(out, "{}", stream_name(index, stream))?;
            let heading = "  Earlier ends  Later starts  Kind         Evidence     Dropped";
            writeln!(out, "{heading}")?;
            for seam in stream.seams() {
                let end = seam.earlier_end.map_or_else(|| "-".into(), |end| format!("{end:#x}"));
                writeln!(
                    out,
                    "  {end:>12}  {:>#12x}  {:<11}  {:<8}  {:>10}{}",
                    seam.later_start,
                    seam.kind.name(),
                    seam.evidence.name(),
                    grouped(seam.duplicate_bytes),
                    self.remarks(index, seam),
                )?;
            }
            writeln!(out)?;
        }
        if self.has_unordered_tsc() {
            writeln!(
                out,
                "Out-of-order-TSC mode is on: TSC values align snapshots, but do not order them."
            )?;
        }
        writeln!(
            out,
            "{} and {}; {} dropped, and {} left",
            counted(self.count(Seam::is_overlap), "overlap"),
            counted(self.count(Seam::is_gap), "gap"),
            counted(self.duplicate_bytes(), "duplicate byte"),
            grouped(self.bytes()),
        )
    }

    /// Writes one JSON object.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let seam = |(index, seam): (usize, &Seam)| {
            let stream = &self.trace.streams()[index];
            json!({
                "stream": index,
                "cpu": stream.cpu(),
                "tid": stream.thread().map(|thread| thread.tid),
                "earlier_end": seam.earlier_end,
                "later_start": seam.later_start,
                "kind": seam.kind.name(),
                "ambiguous": seam.is_ambiguous,
                "evidence": seam.evidence.name(),
                "duplicate_bytes": seam.duplicate_bytes,
                "unusable_bytes": seam.unusable_bytes,
                "out_of_order": seam.out_of_order,
                "gap_time": gap_length(self.trace, index, seam),
            })
        };
        let value = json!({
            "version": json::VERSION,
            "overlaps": self.count(Seam::is_overlap),
            "gaps": self.count(Seam::is_gap),
            "ambiguous_seams": self.count(|seam| seam.is_ambiguous),
            "duplicate_bytes": self.duplicate_bytes(),
            "bytes": self.bytes(),
            "ooo_tsc": self.has_unordered_tsc(),
            "time_unit": json::time_unit(self.trace.time_base()),
            "seams": self.all().map(seam).collect::<Value>(),
        });
        json::write(out, &value)
    }

    fn all(&self) -> impl Iterator<Item = (usize, &'a Seam)> {
        self.streams
            .iter()
            .flat_map(|&(index, it)| it.seams().iter().map(move |seam| (index, seam)))
    }

    fn has_unordered_tsc(&self) -> bool {
        self.streams.iter().any(|(_, stream)| stream.has_unordered_tsc())
    }

    fn count(&self, test: impl Fn(&Seam) -> bool) -> u64 {
        self.all().filter(|(_, seam)| test(seam)).count() as u64
    }

    fn duplicate_bytes(&self) -> u64 {
        self.all().map(|(_, seam)| seam.duplicate_bytes).sum()
    }

    fn bytes(&self) -> u64 {
        let unusable: u64 = self.all().map(|(_, seam)| seam.unusable_bytes).sum();
        unusable + self.streams.iter().map(|(_, stream)| stream.bytes()).sum::<u64>()
    }

    fn remarks(&self, stream: usize, seam: &Seam) -> String {
        let length = gap_length(self.trace, stream, seam);
        let remarks = [
            seam.is_ambiguous.then(|| "ambiguous: the trace repeats itself".into()),
            length.map(|time| format!("{} missing", elapsed(time, self.trace.time_base()))),
            (seam.kind == SeamKind::Conflict).then(|| "equal TSC, different bytes".into()),
            (seam.kind == SeamKind::NoSync)
                .then(|| format!("{} cannot be decoded", counted(seam.unusable_bytes, "byte"))),
            seam.out_of_order.then(|| "out of order in the file".into()),
        ];
        remarks.into_iter().flatten().flat_map(|remark| ["  ".to_owned(), remark]).collect()
    }
}
