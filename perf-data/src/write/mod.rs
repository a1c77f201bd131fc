//! Writing a recording.

mod encode;
mod features;
mod head;
mod index;
mod put;
mod sample;
mod sink;

use std::io::{self, Seek, SeekFrom, Write};

pub use encode::Origin;

use crate::frame::Frame;
use crate::layout::FileHeader;
use crate::{
    Attr, Auxtrace, Event, FeatureId, Features, Misc, RawRecord, Record, RecordType, SampleId,
    WriteError,
};
use index::AuxtraceIndex;
use put::{build, padding};
use sink::Sink;

/// Sections that describe how a file was laid out, and so cannot be carried into another.
const LAYOUT_FEATURES: [FeatureId; 4] =
    [FeatureId::EVENT_DESC, FeatureId::AUXTRACE, FeatureId::COMPRESSED, FeatureId::DIR_FORMAT];

/// What a recording says before its first record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Preamble<'a> {
    /// Its events.
    pub events: &'a [Event],
    /// The features known at the start. The writer makes `EVENT_DESC`, `AUXTRACE` and `COMPRESSED`
    /// itself, and drops `DIR_FORMAT`.
    pub features: &'a Features,
    /// The zstd level for the kernel's records. Trace is never compressed.
    pub compression: Option<i32>,
}

impl<'a> Preamble<'a> {
    /// The start of an uncompressed recording.
    pub fn new(events: &'a [Event], features: &'a Features) -> Self {
        Self { events, features, compression: None }
    }

    fn all_features(&self, with_ids: bool) -> Features {
        let mut features = portable(self.features);
        features.set(FeatureId::EVENT_DESC, head::event_desc(self.events, with_ids));
        if let Some(level) = self.compression {
            features.set(FeatureId::COMPRESSED, sink::compression_feature(level));
        }
        features
    }
}

fn portable(features: &Features) -> Features {
    let mut features = features.clone();
    for id in LAYOUT_FEATURES {
        features.remove(id);
    }
    features
}

/// Writes a recording, with no allocation for each record.
///
/// Each record is a write or two, so wrap a file in a [`BufWriter`](io::BufWriter). Whatever has
/// been [flushed](Self::flush) can be read even if [`finish`](Self::finish) never comes. After
/// [`WriteError::Io`] the output may end inside a record: write no more.
pub struct Writer<W> {
    sink: Sink<W>,
    first_attr: Attr,
    scratch: Vec<u8>,
    /// Absent in the pipe format.
    file: Option<FileState<W>>,
}

struct FileState<W> {
    header: FileHeader,
    features: Features,
    index: AuxtraceIndex,
    /// Lets a pipe's writer do without `Seek`.
    seek: fn(&mut W, SeekFrom) -> io::Result<u64>,
}

impl<W: Write + Seek> Writer<W> {
    /// Starts the file format, in an empty `out`.
    pub fn file(out: W, preamble: &Preamble<'_>) -> Result<Self, WriteError> {
        let features = preamble.all_features(true);
        let (header, head) = head::file_head(preamble.events, &features);
        let file = FileState { header, features, index: AuxtraceIndex::new()?, seek: W::seek };
        Self::start(out, preamble, &head, Some(file))
    }
}

impl<W: Write> Writer<W> {
    /// Starts the pipe format.
    pub fn pipe(out: W, preamble: &Preamble<'_>) -> Result<Self, WriteError> {
        let mut head = head::pipe_head(preamble.events)?;
        put_all_features(&mut head, &preamble.all_features(false))?;
        Self::start(out, preamble, &head, None)
    }

    fn start(
        out: W,
        preamble: &Preamble<'_>,
        head: &[u8],
        file: Option<FileState<W>>,
    ) -> Result<Self, WriteError> {
        let mut writer = Self {
            sink: Sink::new(out, preamble.compression)?,
            first_attr: preamble.events.first().map(|event| event.attr).unwrap_or_default(),
            scratch: Vec::new(),
            file,
        };
        writer.sink.write_plain(head)?;
        writer.flush()?;
        Ok(writer)
    }

    /// Writes a record that needs no [`Origin`]. One of the kernel's types gets the first event's
    /// layout, no CPU mode and a trailer of zeros, which puts it before all others in time.
    pub fn write(&mut self, record: &Record<'_>) -> Result<(), WriteError> {
        let attr = self.first_attr;
        self.write_from(
            &Origin { attr: &attr, misc: Misc(0), sample_id: SampleId::default() },
            record,
        )
    }

    /// Writes any record.
    pub fn write_from(
        &mut self,
        origin: &Origin<'_>,
        record: &Record<'_>,
    ) -> Result<(), WriteError> {
        if let Record::Auxtrace(piece) = record {
            return self.write_auxtrace(piece, &[]);
        }
        self.with_scratch(|writer, bytes| {
            record.encode(origin, bytes)?;
            writer.write_encoded(bytes)
        })
    }

    /// Writes one piece of trace that is `piece.data` followed by `more`, as when it crosses the end
    /// of a ring, and pads it to eight bytes.
    pub fn write_auxtrace(
        &mut self,
        piece: &Auxtrace<'_>,
        more: &[&[u8]],
    ) -> Result<(), WriteError> {
        let len = piece.data.len() + more.iter().map(|part| part.len()).sum::<usize>();
        self.write_trace(piece, &[&[piece.data], more, &[&[0; 8][..padding(len)]]])
    }

    /// Writes whole records as they are, such as those from a ring or from [`Record::encode`].
    pub fn write_encoded(&mut self, records: &[u8]) -> Result<(), WriteError> {
        let mut offset = 0;
        while offset < records.len() {
            let frame = Frame::whole(&records[offset..]).filter(|frame| !frame.is_compressed());
            let frame = frame.ok_or(WriteError::NotRecords { offset })?;
            self.emit(frame.header.kind, frame.bytes, frame.payload)?;
            offset += frame.len();
        }
        Ok(())
    }

    /// Writes a record of another recording as it is; a cut payload becomes a shorter one.
    ///
    /// Records that the reader turns into events and features are skipped: pass those to the
    /// [`Preamble`], and the copy is right in either format.
    pub fn copy(&mut self, record: &RawRecord<'_>) -> Result<(), WriteError> {
        match record.kind() {
            RecordType::ATTR
            | RecordType::FEATURE
            | RecordType::TRACING_DATA
            | RecordType::BUILD_ID => Ok(()),
            RecordType::AUXTRACE => match record.parse() {
                Ok(Record::Auxtrace(piece)) => self.write_trace(&piece, &[&[piece.data]]),
                _ => Err(WriteError::BadField("an AUXTRACE record is too short")),
            },
            kind => self.emit(kind, record.bytes(), &[]),
        }
    }

    /// Adds or replaces features that were not known at the start, such as build IDs.
    pub fn add_features(&mut self, features: &Features) -> Result<(), WriteError> {
        let features = portable(features);
        if let Some(file) = &mut self.file {
            for (id, section) in features.iter() {
                file.features.set(id, section.to_vec());
            }
            return Ok(());
        }
        self.with_scratch(|writer, bytes| {
            put_all_features(bytes, &features)?;
            Ok(writer.sink.write_plain(bytes)?)
        })
    }

    /// The bytes written so far, apart from records that wait to be compressed.
    pub fn position(&self) -> u64 {
        self.sink.position
    }

    /// Hands every record so far to the output, and flushes that.
    pub fn flush(&mut self) -> Result<(), WriteError> {
        self.sink.end_batch()?;
        Ok(self.sink.out.flush()?)
    }

    /// Completes the recording, and gives back the flushed output.
    pub fn finish(mut self) -> Result<W, WriteError> {
        self.sink.end_batch()?;
        if let Some(mut file) = self.file.take() {
            if file.index.is_needed {
                file.features.set(FeatureId::AUXTRACE, file.index.finish()?);
            }
            let table = head::feature_table(&mut file.header, self.position(), &file.features);
            self.sink.write_plain(&table)?;
            for (_, section) in file.features.iter() {
                self.sink.write_plain(section)?;
            }
            // The header comes last, so that it never points at what is not there.
            (file.seek)(&mut self.sink.out, SeekFrom::Start(0))?;
            self.sink.out.write_all(&build(|header| {
                header.put(file.header);
            }))?;
        }
        self.flush()?;
        Ok(self.sink.out)
    }

    fn write_trace(&mut self, piece: &Auxtrace<'_>, groups: &[&[&[u8]]]) -> Result<(), WriteError> {
        let parts = || groups.iter().copied().flatten();
        self.with_scratch(|writer, bytes| {
            encode::put_record(bytes, RecordType::AUXTRACE, Misc(0), |body| {
                encode::put_auxtrace(body, piece, parts().map(|part| part.len()).sum());
                Ok(())
            })?;
            writer.emit(RecordType::AUXTRACE, bytes, &[])?;
            Ok(parts().try_for_each(|part| writer.sink.write_plain(part))?)
        })
    }

    fn emit(&mut self, kind: RecordType, record: &[u8], payload: &[u8]) -> Result<(), WriteError> {
        if kind.is_kernel() {
            return Ok(self.sink.write_compressible(record)?);
        }
        self.sink.end_batch()?;
        if let Some(file) = &mut self.file {
            file.index.note(kind, self.sink.position, record.len())?;
        }
        self.sink.write_plain(record)?;
        Ok(self.sink.write_plain(payload)?)
    }

    fn with_scratch(
        &mut self,
        job: impl FnOnce(&mut Self, &mut Vec<u8>) -> Result<(), WriteError>,
    ) -> Result<(), WriteError> {
        let mut scratch = std::mem::take(&mut self.scratch);
        scratch.clear();
        let result = job(self, &mut scratch);
        self.scratch = scratch;
        result
    }
}

fn put_all_features(out: &mut Vec<u8>, features: &Features) -> Result<(), WriteError> {
    features.iter().try_for_each(|(id, _)| features::put_feature_records(out, features, id))
}
