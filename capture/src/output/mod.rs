//! Saves records as one `perf.data`, or as a series of them that each decode alone.

mod build_ids;
mod destination;
mod features;
mod kcore;
mod keep;
mod series;
mod tasks;
mod tracking;
mod turns;

use std::fs::File;
use std::io::BufWriter;
use std::mem;
use std::path::{Path, PathBuf};

use auxtrace_perf_data::{
    Auxtrace, Bytes, CpuMode, Features, Mmap, Preamble, ProgressMark, Record, RecordType,
    TriggerMark, WriteError, Writer,
};

pub use destination::{Destination, SetAside};
pub use features::describe_machine;

use crate::entry::{Entry, Header};
use crate::options::Options;
use crate::source::Description;
use build_ids::BuildIds;
use keep::Keeper;
use series::Series;
use tracking::{Tracking, with_parsed};

const WRITE_BUFFER: usize = 256 << 10;

/// A file of the recording that is complete.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedFile {
    /// Where it is; `-` for standard output.
    pub path: PathBuf,
    /// The size of its header and records.
    pub bytes: u64,
    /// How many of those bytes are trace.
    pub trace_bytes: u64,
    /// How many samples it holds.
    pub samples: u64,
    /// How many files it lacks copies of, because of [`Options::keep_files`].
    pub files_left_out: u64,
}

/// The file that is being written.
struct Current {
    writer: Writer<BufWriter<File>>,
    /// A second handle; `None` for a pipe or device.
    file: Option<File>,
    trace_bytes: u64,
    samples: u64,
}

pub struct Output {
    description: Description,
    compression: Option<i32>,
    path: PathBuf,
    is_stream: bool,
    /// `None` once it has been finished.
    current: Option<Current>,
    series: Option<Series>,
    /// Kept only if something will have to be repeated.
    tracking: Option<Tracking>,
    build_ids: BuildIds,
    /// `None` under emulation, whose processes are not what `/proc` shows.
    keeper: Option<Keeper>,
    marks: Marks,
}

/// What has become of the marks of progress.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Marks {
    None,
    Written,
    Stopped,
}

impl Output {
    /// Begins the first file. An earlier one of its name must have been [`SetAside`].
    pub fn create(
        destination: Destination,
        options: &Options,
        description: Description,
    ) -> Result<Self, WriteError> {
        let repeats = options.switch_output.is_some() || options.history.is_some();
        let mut output = Self {
            description: Description::default(),
            compression: options.compression,
            path: options.output.clone(),
            is_stream: matches!(destination, Destination::Stream { .. }),
            current: None,
            series: None,
            tracking: repeats.then(Tracking::default),
            build_ids: BuildIds::default(),
            keeper: (!description.features.is_emulated()).then(|| Keeper::new(options)),
            marks: Marks::None,
        };
        output.describe(description)?;
        let out = match destination {
            Destination::Stream { out, .. } => out,
            Destination::File if options.switch_output.is_some() => {
                let series = Series::new(&output.path, options.switch_max_files)?;
                output.series = Some(series);
                return output.begin_next().map(|()| output);
            }
            Destination::File if options.kcore => kcore::create_folder(&output.path)?,
            Destination::File => destination::create(&output.path)?,
        };
        output.begin(out).inspect_err(|_| output.discard())?;
        Ok(output)
    }

    /// Sets what files open with from now on.
    pub fn describe(&mut self, mut description: Description) -> Result<(), WriteError> {
        features::describe_machine(&mut description.features)?;
        if let Some(tracking) = &mut self.tracking {
            tracking.set_events(&description.events);
        }
        self.description = description;
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_emulated(&self) -> bool {
        self.description.features.is_emulated()
    }

    /// The size of the current file.
    pub fn written(&self) -> u64 {
        self.current.as_ref().map_or(0, |current| current.writer.position())
    }

    /// Without kept files: each file of a series has them, so they could fill it from the start.
    pub fn size(&self) -> u64 {
        self.written().saturating_sub(self.keeper.as_ref().map_or(0, Keeper::written))
    }

    pub fn write(&mut self, entry: Entry<'_>) -> Result<(), WriteError> {
        if let Entry::Record(record) = entry {
            self.note(record, false)?;
        }
        let Some(current) = &mut self.current else { return Ok(()) };
        match entry {
            Entry::Record(record) => {
                current.samples += u64::from(Header::of([record, &[]]).kind == RecordType::SAMPLE);
                current.writer.write_encoded(record)
            }
            Entry::Trace(piece, [data, wrapped]) => {
                let size = (data.len() + wrapped.len()) as u64;
                current.trace_bytes += size;
                if let Some(tracking) = &mut self.tracking {
                    tracking.turns.saved(piece.cpu as u32, piece.offset + size);
                }
                let (offset, reference, idx) = (piece.offset, piece.reference, piece.ring);
                let piece =
                    Auxtrace { offset, reference, idx, tid: piece.tid, cpu: piece.cpu, data };
                current.writer.write_auxtrace(&piece, &[wrapped])
            }
        }
    }

    pub fn mark(&mut self, mark: TriggerMark<'_>) -> Result<(), WriteError> {
        self.current.as_mut().map_or(Ok(()), |it| it.writer.write(&Record::Trigger(mark)))
    }

    /// A mark promises the code that ran, so none may follow a file that is saved last. Says
    /// whether that has just come about.
    pub fn stop_marks_if_code_is_due(&mut self) -> bool {
        let stops =
            self.marks != Marks::Stopped && self.keeper.as_ref().is_some_and(Keeper::has_growing);
        if stops {
            self.marks = Marks::Stopped;
        }
        stops
    }

    pub fn mark_progress(&mut self, time: u64) -> Result<(), WriteError> {
        let Some(current) = self.current.as_mut().filter(|_| self.marks != Marks::Stopped) else {
            return Ok(());
        };
        self.marks = Marks::Written;
        current.writer.write(&Record::Progress(ProgressMark::new(time)))
    }

    /// Keeps what later records need from this one. If it `has_expired`, it is never written.
    pub fn note(&mut self, record: &[u8], has_expired: bool) -> Result<(), WriteError> {
        if let Some(tracking) = &mut self.tracking {
            tracking.note(record, has_expired);
        }
        let written = with_mapping(record, |mmap, cpu_mode| {
            if let Some((keeper, current)) = self.keeper.as_mut().zip(self.current.as_mut()) {
                keeper.keep(mmap, &mut current.writer)?;
            }
            let foreign = self.keeper.as_ref().and_then(|keeper| keeper.build_id(mmap));
            match (self.build_ids.note(mmap, cpu_mode, foreign), &mut self.current) {
                // A pipe's reader cannot wait for the end.
                (Some(id), Some(current)) if self.is_stream => {
                    current.writer.write(&Record::BuildId(id))
                }
                _ => Ok(()),
            }
        });
        written.unwrap_or(Ok(()))
    }

    /// Takes note that the trace of `cpu` before `end` will never be written.
    pub fn note_expired_trace(&mut self, cpu: u32, end: u64) {
        if let Some(tracking) = &mut self.tracking {
            tracking.turns.cut(cpu, end);
        }
    }

    /// Takes hold of the file that a record maps, which may be gone when the record is written.
    /// May give a warning.
    pub fn watch(&mut self, record: &[u8]) -> Option<String> {
        with_mapping(record, |mmap, _| self.keeper.as_mut()?.watch(mmap))?
    }

    /// The time of a record, while there is tracking.
    pub fn time_of(&self, record: &[u8]) -> Option<u64> {
        self.tracking.as_ref()?.sample_id(record).time.filter(|&time| time > 0)
    }

    /// Writes the names and mappings that have been noted, dated `time`.
    pub fn repeat_tracking(&mut self, time: u64) -> Result<(), WriteError> {
        match (&mut self.tracking, &mut self.current) {
            (Some(tracking), Some(current)) => {
                tracking.repeat(time, &mut current.writer, |_, _| Ok(()))
            }
            _ => Ok(()),
        }
    }

    /// Hands everything to the kernel, where it outlives this process.
    pub fn flush(&mut self) -> Result<(), WriteError> {
        self.current.as_mut().map_or(Ok(()), |current| current.writer.flush())
    }

    /// Completes the current file, if there is one.
    pub fn finish(&mut self) -> Result<Option<SavedFile>, WriteError> {
        let open = self.keeper.as_mut().zip(self.current.as_mut());
        let files_left_out = open.map_or(Ok(0), |(keeper, it)| keeper.finish(&mut it.writer))?;
        if let Some(current) = self.current.as_mut().filter(|_| self.marks != Marks::None) {
            current.writer.write(&Record::Progress(ProgressMark::END))?;
        }
        self.flush()?;
        let Some(Current { mut writer, file, trace_bytes, samples }) = self.current.take() else {
            return Ok(None);
        };
        let bytes = writer.position();
        if let Some(file) = file {
            let mut features = Features::default();
            let known = self.description.features.build_ids();
            features.set_build_ids(known.chain(self.build_ids.iter()))?;
            writer.add_features(&features)?;
            // Part of a feature table would be taken for records.
            writer.finish().inspect_err(|_| drop(file.set_len(bytes)))?;
        }
        if let Some(series) = &mut self.series {
            series.retire(&self.path);
        }
        Ok(Some(SavedFile { path: self.path.clone(), bytes, trace_bytes, samples, files_left_out }))
    }

    /// Begins the next file of a series, after `finish`.
    pub fn begin_next(&mut self) -> Result<(), WriteError> {
        let Some(series) = &mut self.series else { return Ok(()) };
        let (file, path, part) = series.create_next()?;
        self.path = path;
        self.description.features.set_series_part(part);
        // A file without its header would only stop a reader of the series.
        self.begin(file).inspect_err(|_| self.discard())
    }

    /// Removes the current file.
    pub fn discard(&self) {
        if !self.is_stream {
            let _ = kcore::remove(&self.path);
        }
    }

    fn begin(&mut self, out: File) -> Result<(), WriteError> {
        let mut preamble = Preamble::new(&self.description.events, &self.description.features);
        preamble.compression = self.compression;
        let file = (!self.is_stream).then(|| out.try_clone()).transpose()?;
        let start = if self.is_stream { Writer::pipe } else { Writer::file };
        let mut writer = start(BufWriter::with_capacity(WRITE_BUFFER, out), &preamble)?;
        writer.write_encoded(&self.description.records)?;
        if let Some(tracking) = &mut self.tracking {
            let mut earlier = mem::take(&mut self.build_ids);
            tracking.repeat(0, &mut writer, |mmap, writer| {
                self.build_ids.take_from(&mut earlier, mmap.path);
                self.keeper.as_mut().map_or(Ok(()), |keeper| keeper.keep(mmap, writer))
            })?;
        }
        writer.flush()?;
        self.current = Some(Current { writer, file, trace_bytes: 0, samples: 0 });
        Ok(())
    }
}

/// Calls `job` if `record` is of a mapping.
fn with_mapping<T>(record: &[u8], job: impl FnOnce(&Mmap<'_>, CpuMode) -> T) -> Option<T> {
    if !matches!(Header::of([record, &[]]).kind, RecordType::MMAP | RecordType::MMAP2) {
        return None;
    }
    with_parsed(&Bytes::copy_from_slice(record), |raw, record| match record {
        Record::Mmap(mmap) => Some(job(&mmap, raw.misc().cpu_mode())),
        _ => None,
    })?
}
