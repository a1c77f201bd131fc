//! Typed records as bytes.

use super::put::Put;
use super::sample::{put_sample, put_trailer};
use crate::layout::RecordHeader;
use crate::record::{BUILD_ID_SIZE, ERROR_MESSAGE_SIZE};
use crate::wire::{Fixed, to_array};
use crate::{
    Attr, Auxtrace, AuxtraceError, AuxtraceInfo, BuildId, FileId, IdIndex, IntelPtInfo, KeptFile,
    Misc, Mmap, ProgressMark, Record, RecordType, SampleId, SavedCode, Shed, TimeConv, TriggerMark,
    WriteError,
};

/// What a kernel record has besides its own fields. Other records ignore it.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// Its event, which decides the layout.
    pub attr: &'a Attr,
    /// Its CPU mode, and any flags that the typed record has no field for.
    pub misc: Misc,
    /// Its trailer; a sample has its own. Fields that the event needs and this lacks are 0.
    pub sample_id: SampleId,
}

impl Record<'_> {
    /// The type that it is written as.
    pub fn kind(&self) -> RecordType {
        match self {
            Self::Mmap(Mmap { details: None, .. }) => RecordType::MMAP,
            Self::Mmap(_) => RecordType::MMAP2,
            Self::Comm(_) => RecordType::COMM,
            Self::Fork(_) => RecordType::FORK,
            Self::Exit(_) => RecordType::EXIT,
            Self::Sample(_) => RecordType::SAMPLE,
            Self::Lost(_) => RecordType::LOST,
            Self::LostSamples(_) => RecordType::LOST_SAMPLES,
            Self::Aux(_) => RecordType::AUX,
            Self::ItraceStart(_) => RecordType::ITRACE_START,
            Self::Switch(switch) if switch.other.is_some() => RecordType::SWITCH_CPU_WIDE,
            Self::Switch(_) => RecordType::SWITCH,
            Self::Ksymbol(_) => RecordType::KSYMBOL,
            Self::BpfEvent(_) => RecordType::BPF_EVENT,
            Self::TextPoke(_) => RecordType::TEXT_POKE,
            Self::AuxOutputHwId(_) => RecordType::AUX_OUTPUT_HW_ID,
            Self::BuildId(_) => RecordType::BUILD_ID,
            Self::FinishedRound => RecordType::FINISHED_ROUND,
            Self::FinishedInit => RecordType::FINISHED_INIT,
            Self::IdIndex(_) => RecordType::ID_INDEX,
            Self::AuxtraceInfo(_) => RecordType::AUXTRACE_INFO,
            Self::Auxtrace(_) => RecordType::AUXTRACE,
            Self::AuxtraceError(_) => RecordType::AUXTRACE_ERROR,
            Self::ThreadMap(_) => RecordType::THREAD_MAP,
            Self::CpuMap(_) => RecordType::CPU_MAP,
            Self::Trigger(_)
            | Self::EventUpdate(_)
            | Self::Shed(_)
            | Self::Progress(_)
            | Self::SavedCode(_)
            | Self::KeptFile(_) => RecordType::EVENT_UPDATE,
            Self::TimeConv(_) => RecordType::TIME_CONV,
            Self::Other { kind, .. } => *kind,
        }
    }

    /// Appends the record, and any payload, to `out`. After an error `out` is as it was.
    pub fn encode(&self, origin: &Origin<'_>, out: &mut Vec<u8>) -> Result<(), WriteError> {
        let kind = self.kind();
        let misc = if kind.is_kernel() { origin.misc | self.misc() } else { self.misc() };
        put_record(out, kind, misc, |body| {
            self.put_fields(origin.attr, body)?;
            if kind.is_kernel() && kind != RecordType::SAMPLE {
                body.align();
                put_trailer(body, &origin.sample_id, origin.attr);
            }
            Ok(())
        })?;
        if let Self::Auxtrace(piece) = self {
            Put::new(out).bytes(piece.data).align();
        }
        Ok(())
    }

    /// The bits of `misc` that the record's fields stand for.
    fn misc(&self) -> Misc {
        let flag = |is_set, flag| if is_set { flag } else { Misc(0) };
        match self {
            Self::Mmap(mmap) => {
                let has_id =
                    mmap.details.is_some_and(|details| matches!(details.file, FileId::BuildId(_)));
                flag(mmap.is_data, Misc::MMAP_DATA) | flag(has_id, Misc::MMAP_BUILD_ID)
            }
            Self::Comm(comm) => flag(comm.is_exec, Misc::COMM_EXEC),
            Self::Switch(switch) => {
                flag(switch.is_out, Misc::SWITCH_OUT)
                    | flag(switch.is_preempted, Misc::SWITCH_OUT_PREEMPT)
            }
            Self::BuildId(build_id) => Misc::from(build_id.cpu_mode) | Misc::BUILD_ID_SIZE,
            _ => Misc(0),
        }
    }

    fn put_fields(&self, attr: &Attr, body: &mut Put<'_>) -> Result<(), WriteError> {
        match self {
            Self::Mmap(mmap) => put_mmap(body, mmap)?,
            Self::Comm(comm) => body.put(comm.pid).put(comm.tid).text(comm.name),
            Self::Fork(change) | Self::Exit(change) => body.put(*change),
            Self::Sample(sample) => put_sample(body, sample, attr)?,
            Self::Lost(lost) => body.put(*lost),
            Self::LostSamples(value) | Self::AuxOutputHwId(value) => body.put(*value),
            Self::Aux(aux) => body.put(*aux),
            Self::ItraceStart(task) => body.put(*task),
            Self::Switch(switch) => body.all(switch.other),
            Self::Ksymbol(symbol) => body
                .put(symbol.addr)
                .put(symbol.len)
                .put(symbol.kind)
                .put(symbol.flags)
                .text(symbol.name),
            Self::BpfEvent(event) => body.put(*event),
            Self::TextPoke(poke) => body
                .put(poke.addr)
                .put(poke.old.len() as u16)
                .put(poke.new.len() as u16)
                .bytes(poke.old)
                .bytes(poke.new),
            Self::BuildId(build_id) => put_build_id(body, build_id)?,
            Self::FinishedRound | Self::FinishedInit => body,
            Self::IdIndex(index) => put_id_index(body, index)?,
            Self::AuxtraceInfo(info) => put_info(body, info),
            Self::Auxtrace(piece) => {
                put_auxtrace(body, piece, piece.data.len().next_multiple_of(8))
            }
            Self::AuxtraceError(error) => put_error(body, error),
            Self::ThreadMap(threads) => body.counted(*threads),
            Self::CpuMap(cpus) => {
                body.put(0_u16).put(cpus.len() as u16).all(cpus.iter().map(|&cpu| cpu as u16))
            }
            Self::SavedCode(code) => {
                body.put(SavedCode::UPDATE_KIND).put(0_u64).all(code.header()).bytes(code.jitdump)
            }
            Self::KeptFile(file) => body
                .put(KeptFile::UPDATE_KIND)
                .put(0_u64)
                .all(file.header())
                .bytes(file.key.path)
                .bytes(file.bytes),
            Self::Trigger(mark) => body
                .put(TriggerMark::UPDATE_KIND)
                .put(0_u64)
                .all(mark.times())
                .all(mark.numbers())
                .bytes(mark.name),
            Self::EventUpdate(update) => body.put(update.kind).put(update.id).bytes(update.data),
            Self::Shed(shed) => body.put(Shed::UPDATE_KIND).put(0_u64).all(shed.words()),
            Self::Progress(mark) => {
                body.put(ProgressMark::UPDATE_KIND).put(0_u64).all(mark.words())
            }
            Self::TimeConv(time) => put_time_conv(body, time),
            Self::Other { body: bytes, .. } => body.bytes(bytes),
        };
        Ok(())
    }
}

/// Appends a header, and the body that `fill` writes, padded to eight bytes.
pub fn put_record(
    out: &mut Vec<u8>,
    kind: RecordType,
    misc: Misc,
    fill: impl FnOnce(&mut Put<'_>) -> Result<(), WriteError>,
) -> Result<(), WriteError> {
    let start = out.len();
    let mut record = Put::new(out);
    let size = fill(record.put(RecordHeader { kind, misc, size: 0 })).and_then(|()| {
        let size = record.align().len();
        u16::try_from(size).map_err(|_| WriteError::TooLarge { kind, size })
    });
    let size = size.inspect_err(|_| out.truncate(start))?;
    out[start..][RecordHeader::SIZE - u16::SIZE..RecordHeader::SIZE]
        .copy_from_slice(&size.to_le_bytes());
    Ok(())
}

pub fn put_auxtrace<'p, 'v>(
    body: &'p mut Put<'v>,
    piece: &Auxtrace<'_>,
    size: usize,
) -> &'p mut Put<'v> {
    body.all([size as u64, piece.offset, piece.reference])
        .put(piece.idx)
        .all([piece.tid, piece.cpu, 0])
}

fn padded_build_id(id: &[u8]) -> Result<[u8; BUILD_ID_SIZE], WriteError> {
    if id.len() > BUILD_ID_SIZE {
        return Err(WriteError::BadField("a build ID has more than 20 bytes"));
    }
    Ok(to_array(id))
}

fn put_mmap<'p, 'v>(body: &'p mut Put<'v>, mmap: &Mmap<'_>) -> Result<&'p mut Put<'v>, WriteError> {
    body.all([mmap.pid, mmap.tid]).all([mmap.start, mmap.len, mmap.pgoff]);
    if let Some(details) = mmap.details {
        match details.file {
            FileId::Inode(inode) => body.put(inode),
            FileId::BuildId(id) => body.put(id.len() as u32).put(padded_build_id(id)?),
        };
        body.all([details.prot, details.flags]);
    }
    Ok(body.text(mmap.path))
}

fn put_build_id<'p, 'v>(
    body: &'p mut Put<'v>,
    file: &BuildId<'_>,
) -> Result<&'p mut Put<'v>, WriteError> {
    Ok(body.put(file.pid).put(padded_build_id(file.id)?).put(file.id.len() as u32).text(file.path))
}

fn put_id_index<'p, 'v>(
    body: &'p mut Put<'v>,
    index: &IdIndex<'_>,
) -> Result<&'p mut Put<'v>, WriteError> {
    if !index.guests.is_empty() && index.guests.len() != index.entries.len() {
        return Err(WriteError::BadField("an ID index has guests for only some of its entries"));
    }
    Ok(body.counted(index.entries).all(index.guests.iter()))
}

fn put_info<'p, 'v>(body: &'p mut Put<'v>, info: &AuxtraceInfo<'_>) -> &'p mut Put<'v> {
    body.put(info.kind()).align();
    match info {
        AuxtraceInfo::IntelPt(info) => put_intel_pt_info(body, info),
        AuxtraceInfo::Other { words, .. } => body.all(words.iter()),
    }
}

fn put_intel_pt_info<'p, 'v>(body: &'p mut Put<'v>, info: &IntelPtInfo<'_>) -> &'p mut Put<'v> {
    let time = &info.time_conv;
    body.all::<u64>([
        info.pmu_type.into(),
        time.shift,
        time.mult,
        time.zero,
        time.cap_user_time_zero.into(),
        info.tsc_mask,
        info.noretcomp_mask,
        info.switch_source,
        info.snapshot.into(),
        info.per_cpu.into(),
        info.mtc_mask,
        info.mtc_period_mask,
        info.tsc_ctc_numerator.into(),
        info.tsc_ctc_denominator.into(),
        info.cyc_mask,
        info.max_non_turbo_ratio.into(),
        info.filter.len() as u64,
    ]);
    if !info.filter.is_empty() {
        body.text(info.filter);
    }
    body.put(u64::from(info.has_event_trace))
}

fn put_error<'p, 'v>(body: &'p mut Put<'v>, error: &AuxtraceError<'_>) -> &'p mut Put<'v> {
    let version = if error.guest.is_some() { 2_u32 } else { 1 };
    let message: [u8; ERROR_MESSAGE_SIZE - 1] = to_array(error.message);
    body.all([error.kind, error.code]).all([error.cpu, error.pid, error.tid]).put(version);
    body.all([error.ip, error.time]).put(message).zeros(1);
    body.all(error.guest.into_iter().flat_map(<[i32; 2]>::from))
}

fn put_time_conv<'p, 'v>(body: &'p mut Put<'v>, time: &TimeConv) -> &'p mut Put<'v> {
    body.all([time.shift, time.mult, time.zero, time.cycles, time.mask])
        .put([time.cap_user_time_zero, time.cap_user_time_short].map(u8::from))
}
