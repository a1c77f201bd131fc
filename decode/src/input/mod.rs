//! From files to a [`Trace`].

mod archive;
mod code;
mod combine;
mod compressed;
mod continuous;
mod coresight;
mod error;
mod files;
mod guests;
mod kernel;
mod live;
mod lldb;
mod options;
mod perf;
mod ring;
mod snapshot;
mod sources;
mod warning;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use auxtrace_images::{Files, Images, Mapping};
use auxtrace_perf_data::{Bytes, TimeConv};

pub use self::archive::{Archive, ArchiveItem};
pub use self::error::{OpenError, OpenProblem};
pub use self::guests::{GuestData, GuestOptions};
pub use self::live::Live;
pub use self::options::{AddressRange, ElfFile, OpenOptions, ParseOptionError, RawFile};
use self::ring::Ring;
use self::sources::Sources;
pub use self::warning::{Warning, WarningKind};
use crate::pt::config::Config;
use crate::sideband::{History, Sideband};
use crate::stream::{Run, Segment, Stream};
use crate::trace::{Facts, InputKind, Trace};

/// The path that stands for standard input.
const STDIN: &str = "-";

/// What one input adds to a trace.
struct Input {
    path: PathBuf,
    kind: InputKind,
    streams: Vec<Stream>,
    /// Streams to be, once the options have completed `pt`.
    rings: Vec<Ring>,
    /// The trace IDs that were not read, because another was asked for.
    other_ids: Vec<u8>,
    pt: Config,
    clock: Option<TimeConv>,
    history: History,
    facts: Facts,
}

impl Input {
    fn new(path: &Path, kind: InputKind) -> Self {
        Self {
            path: path.to_owned(),
            kind,
            streams: Vec::new(),
            rings: Vec::new(),
            other_ids: Vec::new(),
            pt: Config::default(),
            clock: None,
            history: History::default(),
            facts: Facts::default(),
        }
    }

    fn raw(path: &Path, packets: Bytes) -> Self {
        Self { streams: vec![whole_stream(packets)], ..Self::new(path, InputKind::RawPt) }
    }

    fn warn(&mut self, kind: WarningKind) {
        self.facts.warnings.push(kind.at(&self.path));
    }

    /// Each stream, though those of rings have no bytes yet.
    fn all_streams(&self) -> impl Iterator<Item = &Stream> {
        self.streams.iter().chain(self.rings.iter().map(|ring| &ring.stream))
    }

    fn has_trace(&self) -> bool {
        self.all_streams().next().is_some()
    }

    /// Keeps the streams of the trace ID that was asked for.
    fn select(&mut self, options: &OpenOptions) -> Result<(), OpenProblem> {
        if options.buffer.is_some() && self.kind != InputKind::ArmSnapshot {
            return Err(OpenProblem::NoBuffers);
        }
        let Some(id) = options.trace_id else { return Ok(()) };
        let mut found = std::mem::take(&mut self.other_ids);
        found.extend(self.streams.iter().filter_map(Stream::trace_id));
        found.sort_unstable();
        found.dedup();
        self.streams.retain(|stream| stream.trace_id() == Some(id));
        if self.streams.is_empty() { Err(OpenProblem::NoSuchTraceId { id, found }) } else { Ok(()) }
    }

    /// Makes streams of its rings, and puts the streams in order.
    fn join_rings(&mut self, options: &OpenOptions) -> Result<(), OpenError> {
        self.pt = options.configure(std::mem::take(&mut self.pt));
        let rings = std::mem::take(&mut self.rings).into_iter();
        let holes = rings.map(|ring| ring.join(self, options)).fold(0, u64::saturating_add);
        // A recorder's own count includes these holes, and any at either end.
        self.facts.losses.aux_bytes = self.facts.losses.aux_bytes.max(holes);
        self.select(options).map_err(|problem| problem.at(&self.path))?;
        let faults = WarningKind::for_seams(self.streams.iter().flat_map(Stream::seams));
        self.facts.warnings.extend(faults.map(|kind| kind.at(&self.path)));
        self.streams.sort_by_key(|stream| (stream.cpu, stream.thread.map(|thread| thread.tid)));
        Ok(())
    }

    fn into_trace(
        mut self,
        supplied: Vec<Mapping>,
        mut images: Images,
        options: &OpenOptions,
    ) -> Result<Trace, OpenError> {
        self.join_rings(options)?;
        kernel::describe(&mut self, options, &mut images)?;
        let anchor = self.history.guest_anchor.take();
        let mut trace = Trace {
            kind: self.kind,
            streams: self.streams,
            pt: self.pt,
            clock: self.clock,
            sideband: Sideband::new(self.history, supplied.clone()),
            facts: self.facts,
            tsc_offsets: options.tsc_offsets.clone(),
            guests: OnceLock::new(),
        };
        let mut guests = guests::Sources { options: &options.guests, images, supplied, anchor };
        guests.describe(&mut trace)?;
        trace.facts.images = guests.images.all().to_vec();
        Ok(trace)
    }
}

pub(crate) fn open(paths: &[PathBuf], options: &OpenOptions) -> Result<Trace, OpenError> {
    Ok(Sources::new(paths.to_vec(), options, Files::default()).open()?.0)
}

/// `loaded` are the files that `paths` led to: one or more.
fn open_loaded(
    paths: &[PathBuf],
    loaded: Vec<(PathBuf, Bytes)>,
    options: &OpenOptions,
    files: &Files,
) -> Result<Trace, OpenError> {
    let mut images =
        Images::new(code::search_paths(paths, input_folder(files, &paths[0]), options))
            .with_files(files.clone());
    let supplied = code::load(options, &mut images)?;
    let mut inputs = read(loaded, options, &mut images)?;
    for input in &mut inputs {
        WarningKind::for_losses(input.facts.losses).for_each(|kind| input.warn(kind));
    }
    combine::all(inputs)?.into_trace(supplied, images, options)
}

pub(crate) fn from_memory(
    packets: Bytes,
    code: impl IntoIterator<Item = (u64, Vec<u8>)>,
    options: &OpenOptions,
) -> Result<Trace, OpenError> {
    let mut images = Images::default();
    let mut supplied = code::load(options, &mut images)?;
    for (start, bytes) in code {
        let end = start.saturating_add(bytes.len() as u64);
        let image = images.add_bytes(&format!("[code at {start:#x}]"), bytes);
        supplied.push(Mapping::new(start, end, 0, image));
    }
    Input::raw(Path::new(""), packets).into_trace(supplied, images, options)
}

/// The files of one rotated recording make one input.
fn read(
    mut loaded: Vec<(PathBuf, Bytes)>,
    options: &OpenOptions,
    images: &mut Images,
) -> Result<Vec<Input>, OpenError> {
    let source = images.files().clone();
    let (mut recordings, mut others) = (Vec::new(), Vec::new());
    // A file without a header needs its siblings'.
    loaded.sort_by_key(|(_, bytes)| !auxtrace_perf_data::is_perf_data(bytes));
    for (path, bytes) in loaded {
        if perf::gather_headless(&mut recordings, &path, &bytes)? {
            continue;
        }
        // Whatever is wrong with a file of that name, the snapshot's reader says it best.
        let is_snapshot = path.ends_with(snapshot::ENTRY);
        let kind = if is_snapshot { Ok(InputKind::ArmSnapshot) } else { files::recognise(&bytes) };
        match kind.map_err(|problem| problem.at(&path))? {
            InputKind::PerfData => {
                perf::gather(&mut recordings, perf::parse_files(&source, &path, bytes)?);
            }
            InputKind::LldbBundle => others.push(lldb::read(&path, &bytes, options, images)?),
            InputKind::ArmSnapshot => {
                let read = || snapshot::read(&path, &bytes, options, images);
                others.push(coresight::splitting_on(options.threads, read)?);
            }
            InputKind::RawPt => others.push(Input::raw(&path, bytes)),
        }
    }
    let recordings = recordings.into_iter().map(|files| perf::read(files, options.threads, images));
    recordings.chain(others.into_iter().map(Ok)).collect()
}

/// The folder in which the files that go with an input are.
fn input_folder(files: &Files, path: &Path) -> PathBuf {
    if files.is_dir(path) { path.to_owned() } else { folder_of(path) }
}

/// The folder that holds a file.
fn folder_of(path: &Path) -> PathBuf {
    match path.parent() {
        Some(parent) if parent != Path::new("") => parent.to_owned(),
        _ => PathBuf::from("."),
    }
}

fn whole_stream(bytes: Bytes) -> Stream {
    let mut run = Run::default();
    run.push(Segment { bytes, offset: 0, reference: None });
    Stream { runs: vec![run], ..Stream::default() }
}
