//! A source that does as it is told, and a recording of what the reader makes of it.

use std::io::{self, Cursor};
use std::os::fd::BorrowedFd;
use std::sync::mpsc;
use std::time::Duration;

use auxtrace_perf_data::{
    Attr, AttrFlags, Auxtrace, AuxtraceInfo, Comm, Event, IdIndex, IdIndexEntry, IntelPtInfo, Misc,
    Origin, PerfData, Preamble, Record, Sample, SampleId, SampleType, UserStack, Writer,
};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::entry::Entry;
use crate::reader::{Command, Config, Item, Mark, Outcome, Reader, Receiver};
use crate::source::{Description, Piece, Sink, Source, State};

/// Its levels are 24 KiB, 16 KiB and 3 KiB.
pub const BUFFER_SIZE: usize = 96 << 10;
pub const PIECE: Piece = Piece { ring: 3, cpu: 1, tid: -1, offset: 0, reference: 9 };
pub const TRACE_ID: u64 = 20;
pub const STACK_ROOM: usize = 4096;

pub type Step = Box<dyn FnOnce(&mut dyn Sink) -> io::Result<()> + Send>;

fn attr(more: SampleType) -> Attr {
    Attr {
        pmu_type: 1,
        sample_period: 1,
        sample_type: SampleType::IDENTIFIER | SampleType::TID | SampleType::TIME | more,
        flags: AttrFlags::SAMPLE_ID_ALL,
        ..Attr::default()
    }
}

/// Its samples have fields on both sides of the stack.
fn sampler() -> Attr {
    attr(SampleType::IP | SampleType::STACK_USER | SampleType::DATA_SRC)
}

fn encode(record: &Record<'_>, attr: &Attr, sample_id: SampleId) -> Vec<u8> {
    let mut bytes = Vec::new();
    record.encode(&Origin { attr, misc: Misc(2), sample_id }, &mut bytes).unwrap();
    bytes
}

fn sample_id(pid: i32) -> SampleId {
    SampleId {
        pid: Some(pid),
        tid: Some(pid),
        time: Some(500),
        id: Some(10),
        ..SampleId::default()
    }
}

pub fn encoded(record: &Record<'_>) -> Vec<u8> {
    encode(record, &sampler(), sample_id(7))
}

/// 48 bytes.
pub fn comm() -> Vec<u8> {
    encoded(&Record::Comm(Comm { pid: 7, tid: 7, is_exec: false, name: b"name" }))
}

pub fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8 + 1).collect()
}

pub fn sample(pid: i32, dyn_size: u64) -> Vec<u8> {
    let stack = pattern(STACK_ROOM);
    let mut sample = Sample::default();
    (sample.sample_id, sample.ip, sample.data_src) = (sample_id(pid), Some(0x1000), Some(0xabc));
    sample.stack_user = UserStack { data: &stack, dyn_size };
    encoded(&Record::Sample(sample))
}

/// Gives a record as if it wrapped.
pub fn put(sink: &mut dyn Sink, record: &[u8]) {
    sink.record(record.split_at(record.len() / 16 * 8).into());
}

struct Script {
    description: Description,
    steps: mpsc::Receiver<Step>,
    snapshot: Vec<u8>,
    state: State,
    clock: u64,
    drained: mpsc::Sender<()>,
}

impl Source for Script {
    fn description(&self) -> Description {
        self.description.clone()
    }

    fn start(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        put(sink, &comm());
        Ok(())
    }

    fn wait(&mut self, wake: BorrowedFd<'_>, _timeout: Duration) -> io::Result<State> {
        if self.state == State::Running {
            poll(&mut [PollFd::new(wake, PollFlags::POLLIN)], PollTimeout::NONE)?;
        }
        Ok(self.state)
    }

    fn drain(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let _ = self.drained.send(());
        self.steps.try_iter().try_for_each(|step| step(sink))
    }

    /// Its clock counts the calls, and each finds a piece that no round did.
    fn catch_up(&mut self, sink: &mut dyn Sink) -> io::Result<Option<u64>> {
        sink.trace(Piece { offset: self.clock * 8, ..PIECE }, [b"lingered", &[]]);
        self.clock += 1;
        Ok(Some(self.clock))
    }

    fn snapshot(&mut self, sink: &mut dyn Sink) -> io::Result<Option<Duration>> {
        sink.trace(PIECE, self.snapshot.split_at(1001).into());
        Ok(Some(Duration::from_secs(2)))
    }

    /// CPU 0 going means the end; CPU 9 cannot be had.
    fn set_cpu(&mut self, cpu: u32, _online: bool, _sink: &mut dyn Sink) -> io::Result<()> {
        match cpu {
            0 => self.state = State::Finished,
            9 => return Err(io::Error::other("no such CPU")),
            _ => self.description.events[0].ids.push(100 + u64::from(cpu)),
        }
        Ok(())
    }

    fn stop(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn description() -> Description {
    let entry = [IdIndexEntry { id: TRACE_ID, idx: PIECE.ring.into(), cpu: 1, tid: -1 }];
    let index = Record::IdIndex(IdIndex { entries: entry[..].into(), ..IdIndex::default() });
    let mut info = IntelPtInfo::default();
    info.pmu_type = 8;
    Description {
        events: vec![
            Event::new("cpu-clock", sampler(), vec![10]),
            Event::new("dummy", Attr { config: 9, ..attr(SampleType::CPU) }, vec![TRACE_ID]),
        ],
        records: [index, Record::AuxtraceInfo(AuxtraceInfo::IntelPt(info))]
            .iter()
            .flat_map(encoded)
            .collect(),
        ..Description::default()
    }
}

/// A running reader, whose receiver reads only when asked to.
pub struct Run {
    pub reader: Reader,
    pub receiver: Receiver,
    /// Tells of the start of each drain.
    pub drains: mpsc::Receiver<()>,
    /// How many pieces of trace have been received.
    pub pieces: u64,
    steps: mpsc::Sender<Step>,
    writer: Writer<Cursor<Vec<u8>>>,
}

impl Run {
    /// Returns once the reader has started and the buffer is empty.
    pub fn start(config: Config) -> Self {
        let (sender, steps) = mpsc::channel();
        let (description, snapshot) = (description(), pattern(3 * BUFFER_SIZE + 5));
        let preamble = Preamble::new(&description.events, &description.features);
        let mut writer = Writer::file(Cursor::new(Vec::new()), &preamble).unwrap();
        writer.write_encoded(&description.records).unwrap();
        let (drained, drains) = mpsc::channel();
        let script =
            Script { description, steps, snapshot, state: State::Running, clock: 0, drained };
        // The reader must round this down, or words would wrap.
        let config = Config { buffer_size: BUFFER_SIZE + 8, ..config };
        let (reader, receiver) = Reader::spawn(Box::new(script), config).unwrap();
        let mut run = Self { reader, receiver, drains, pieces: 0, steps: sender, writer };
        assert!(matches!(run.next_mark(), Some(Mark::Described(_))));
        assert!(matches!(run.next_mark(), Some(Mark::Started)));
        assert!(run.receiver.receive(Duration::ZERO).is_none());
        run
    }

    pub fn send(&self, command: Command) {
        self.reader.commands().send(command);
    }

    pub fn queue(&self, step: Step) {
        self.steps.send(step).unwrap();
        self.send(Command::Sync);
    }

    /// Runs `step` in a round during which nothing is received, then receives up to a sync.
    pub fn stalled(&mut self, step: impl FnOnce(&mut dyn Sink) + Send + 'static) {
        let (done, is_done) = mpsc::channel();
        self.queue(Box::new(move |sink| {
            step(sink);
            done.send(()).map_err(io::Error::other)
        }));
        is_done.recv().unwrap();
        assert!(matches!(self.next_mark(), Some(Mark::Synced)));
        assert!(self.receiver.receive(Duration::ZERO).is_none());
    }

    /// Saves entries up to the next mark other than a round's end; `None` at the end.
    pub fn next_mark(&mut self) -> Option<Mark> {
        loop {
            match self.receiver.receive(Duration::from_mins(1)).expect("the reader is stuck") {
                Item::Entry(Entry::Record(record)) => self.writer.write_encoded(record).unwrap(),
                Item::Entry(Entry::Trace(piece, [data, wrapped])) => {
                    let Piece { ring: idx, cpu, tid, offset, reference } = piece;
                    let piece = Auxtrace { offset, reference, idx, tid, cpu, data };
                    self.writer.write_auxtrace(&piece, &[wrapped]).unwrap();
                    self.pieces += 1;
                }
                Item::Mark(Mark::RoundEnd) => {}
                Item::Mark(mark) => return Some(mark),
                Item::End => return None,
            }
        }
    }

    pub fn finish(mut self) -> Saved {
        self.send(Command::Stop { snapshot: false });
        while self.next_mark().is_some() {}
        let bytes = self.writer.finish().unwrap().into_inner();
        let data = PerfData::parse(bytes.clone().into()).unwrap();
        Saved { outcome: self.reader.join(), data, bytes }
    }
}

pub struct Saved {
    pub outcome: Outcome,
    pub data: PerfData,
    pub bytes: Vec<u8>,
}

impl Saved {
    pub fn find<'a, T>(&'a self, pick: impl Fn(Record<'a>) -> Option<T>) -> Vec<T> {
        self.data.records().filter_map(|record| pick(record.parse().unwrap())).collect()
    }

    /// Each sample's room for its stack and its `dyn_size`, having checked the rest of it.
    pub fn stacks(&self) -> Vec<(usize, u64)> {
        self.find(|record| {
            let Record::Sample(sample) = record else { return None };
            let UserStack { data, dyn_size } = sample.stack_user;
            assert_eq!((sample.ip, sample.data_src), (Some(0x1000), Some(0xabc)));
            assert_eq!(data, pattern(data.len()));
            Some((data.len(), dyn_size))
        })
    }

    pub fn pieces(&self) -> Vec<Auxtrace<'_>> {
        self.find(|record| if let Record::Auxtrace(piece) = record { Some(piece) } else { None })
    }
}
