//! perf's records as lines of `name=value` fields.

use std::fmt::{self, Display, Formatter};

use auxtrace_perf_data::{
    Aux, AuxFlags, Auxtrace, AuxtraceError, AuxtraceInfo, Event, EventUpdate, FileId, IntelPtInfo,
    Mmap, RawRecord, Record, Sample, SampleId, Switch, Task, TaskChange, TimeConv,
};

use crate::text::{escape, hex_bytes, seconds};

/// An event's attributes.
pub(super) fn event(event: &Event) -> impl Display {
    fmt::from_fn(move |f| {
        let attr = &event.attr;
        Fields(f)
            .plain("type", attr.pmu_type)?
            .hex("config", attr.config)?
            .plain("period", attr.sample_period)?
            .hex("sample_type", attr.sample_type.0)?
            .hex("flags", attr.flags.0)?
            .list("ids", &event.ids)?
            .text("name", event.name.as_bytes())?;
        Ok(())
    })
}

/// A record's offset, size, type and fields, then after `@` who made it, when and where.
pub(super) fn record(raw: RawRecord<'_>) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{:016x}  {:>5}  {}", raw.offset(), raw.bytes().len(), raw.kind())?;
        let fields = &mut Fields(f);
        match raw.parse() {
            Ok(record) => fields.record(&record)?,
            Err(error) => fields.plain("bad", format_args!("[{error}]"))?,
        };
        if raw.kind().is_kernel() {
            fields.hex("misc", raw.misc().0.into())?.sample_id(raw.sample_id())?;
        }
        fields.flag("cut", raw.payload_is_cut())?;
        Ok(())
    })
}

struct Fields<'a, 'f>(&'a mut Formatter<'f>);

type Chain<'s, T> = Result<&'s mut T, fmt::Error>;

impl Fields<'_, '_> {
    fn plain(&mut self, name: &str, value: impl Display) -> Chain<'_, Self> {
        write!(self.0, " {name}={value}")?;
        Ok(self)
    }

    fn optional(&mut self, name: &str, value: Option<impl Display>) -> Chain<'_, Self> {
        match value {
            Some(value) => self.plain(name, value),
            None => Ok(self),
        }
    }

    fn hex(&mut self, name: &str, value: u64) -> Chain<'_, Self> {
        self.plain(name, hex(value))
    }

    fn text(&mut self, name: &str, text: &[u8]) -> Chain<'_, Self> {
        self.plain(name, format_args!("\"{}\"", escape(text).replace('"', "\\\"")))
    }

    fn flag(&mut self, name: &str, is_set: bool) -> Chain<'_, Self> {
        if is_set {
            write!(self.0, " {name}")?;
        }
        Ok(self)
    }

    /// An empty list is left out.
    fn list(&mut self, name: &str, items: impl IntoIterator<Item: Display>) -> Chain<'_, Self> {
        for (index, item) in items.into_iter().enumerate() {
            if index == 0 {
                self.plain(name, item)?;
            } else {
                write!(self.0, ",{item}")?;
            }
        }
        Ok(self)
    }

    fn size(&mut self, name: &str, bytes: &[u8]) -> Chain<'_, Self> {
        self.optional(name, (!bytes.is_empty()).then_some(bytes.len()))
    }

    fn task(&mut self, pid: i32, tid: i32) -> Chain<'_, Self> {
        self.plain("pid", pid)?.plain("tid", tid)
    }

    fn sample_id(&mut self, id: SampleId) -> Chain<'_, Self> {
        self.flag("@", id != SampleId::default())?
            .optional("time", id.time.map(seconds))?
            .optional("cpu", id.cpu)?
            .optional("pid", id.pid)?
            .optional("tid", id.tid)?
            .optional("id", id.id)?
            .optional("stream_id", id.stream_id)
    }

    fn record(&mut self, record: &Record<'_>) -> Chain<'_, Self> {
        match record {
            Record::Mmap(mmap) => self.mmap(mmap),
            Record::Comm(comm) => {
                self.task(comm.pid, comm.tid)?.flag("exec", comm.is_exec)?.text("name", comm.name)
            }
            Record::Fork(change) | Record::Exit(change) => self.task_change(change),
            Record::Sample(sample) => self.sample(sample),
            Record::Lost(lost) => self.plain("id", lost.id)?.plain("count", lost.count),
            Record::LostSamples(count) => self.plain("count", count),
            Record::Aux(aux) => self.aux(aux),
            Record::ItraceStart(task) => self.task(task.pid, task.tid),
            Record::Switch(switch) => self.switch(switch),
            Record::Ksymbol(symbol) => self
                .hex("addr", symbol.addr)?
                .plain("len", symbol.len)?
                .plain("type", symbol.kind)?
                .hex("flags", symbol.flags.into())?
                .text("name", symbol.name),
            Record::BpfEvent(event) => self
                .plain("type", event.kind)?
                .plain("id", event.id)?
                .plain("tag", hex_bytes(&event.tag, "")),
            Record::TextPoke(poke) => self
                .hex("addr", poke.addr)?
                .plain("old", hex_bytes(poke.old, ""))?
                .plain("new", hex_bytes(poke.new, "")),
            Record::AuxOutputHwId(id) => self.hex("hw_id", *id),
            Record::BuildId(build) => self
                .plain("pid", build.pid)?
                .plain("build_id", hex_bytes(build.id, ""))?
                .text("path", build.path),
            Record::IdIndex(index) => self.list(
                "id/idx/cpu/tid",
                index.entries.iter().map(|e| format!("{}/{}/{}/{}", e.id, e.idx, e.cpu, e.tid)),
            ),
            Record::AuxtraceInfo(info) => self.auxtrace_info(info),
            Record::Auxtrace(piece) => self.auxtrace(piece),
            Record::AuxtraceError(error) => self.auxtrace_error(error),
            Record::ThreadMap(threads) => self.list("tids", threads.iter().map(|entry| entry.tid)),
            Record::CpuMap(cpus) => self.list("cpus", cpus),
            Record::EventUpdate(EventUpdate { kind, id, data }) => {
                self.plain("type", kind)?.plain("id", id)?.size("bytes", data)
            }
            Record::Shed(shed) => self
                .plain("other_records", shed.other_records)?
                .plain("cut_stacks", shed.cut_stacks)?
                .plain("aux_bytes", shed.aux_bytes),
            Record::Trigger(mark) => {
                self.text("trigger", mark.name)?.plain("tid", mark.tid)?.plain("at", mark.time)
            }
            Record::Progress(mark) => self.plain("complete_before", mark.time),
            Record::SavedCode(code) => self.size("jitdump_bytes", code.jitdump),
            Record::KeptFile(file) => self
                .text("kept", file.key.path)?
                .plain("size", file.size)?
                .plain("offset", file.offset)?
                .size("bytes", file.bytes),
            Record::TimeConv(conversion) => self.time_conv(conversion),
            Record::Other { body, .. } => self.size("bytes", body),
            _ => Ok(self),
        }
    }

    fn mmap(&mut self, mmap: &Mmap<'_>) -> Chain<'_, Self> {
        self.task(mmap.pid, mmap.tid)?
            .hex("start", mmap.start)?
            .hex("len", mmap.len)?
            .hex("pgoff", mmap.pgoff)?;
        if let Some(details) = mmap.details {
            let rights = [(1, 'r'), (2, 'w'), (4, 'x')];
            let letters = rights.map(|(bit, c)| if details.prot & bit == 0 { '-' } else { c });
            self.plain("prot", String::from_iter(letters))?.hex("flags", details.flags.into())?;
            match details.file {
                FileId::Inode(inode) => self
                    .plain("dev", format_args!("{:02x}:{:02x}", inode.major, inode.minor))?
                    .plain("inode", inode.number)?,
                FileId::BuildId(id) => self.plain("build_id", hex_bytes(id, ""))?,
            };
        }
        self.flag("data", mmap.is_data)?.text("path", mmap.path)
    }

    fn task_change(&mut self, change: &TaskChange) -> Chain<'_, Self> {
        self.task(change.pid, change.tid)?
            .plain("ppid", change.ppid)?
            .plain("ptid", change.ptid)?
            .plain("time", seconds(change.time))
    }

    fn sample(&mut self, sample: &Sample<'_>) -> Chain<'_, Self> {
        let branches = sample.branch_stack.entries.iter();
        self.optional("ip", sample.ip.map(hex))?
            .optional("addr", sample.addr.map(hex))?
            .optional("period", sample.period)?
            .list("read", sample.read.iter())?
            .list("callchain", sample.callchain.iter().map(hex))?
            .size("raw_bytes", sample.raw)?
            .list(
                "branches",
                branches.map(|b| format!("{:#x}/{:#x}/{}", b.from, b.to, b.flags.cycles())),
            )?
            .list("user_regs", sample.regs_user.values.iter().map(hex))?
            .size("stack_bytes", sample.stack_user.data)?
            .optional("weight", sample.weight)?
            .optional("data_src", sample.data_src.map(hex))?
            .optional("transaction", sample.transaction.map(hex))?
            .list("intr_regs", sample.regs_intr.values.iter().map(hex))?
            .optional("phys_addr", sample.phys_addr.map(hex))?
            .optional("cgroup", sample.cgroup)?
            .optional("data_page_size", sample.data_page_size)?
            .optional("code_page_size", sample.code_page_size)?
            .size("aux_bytes", sample.aux)
    }

    fn aux(&mut self, aux: &Aux) -> Chain<'_, Self> {
        self.hex("offset", aux.offset)?
            .hex("size", aux.size)?
            .hex("flags", aux.flags.0)?
            .flag("truncated", aux.flags.contains(AuxFlags::TRUNCATED))?
            .flag("overwrite", aux.flags.contains(AuxFlags::OVERWRITE))?
            .flag("partial", aux.flags.contains(AuxFlags::PARTIAL))?
            .flag("collision", aux.flags.contains(AuxFlags::COLLISION))
    }

    fn switch(&mut self, switch: &Switch) -> Chain<'_, Self> {
        let (direction, other) = if switch.is_out { ("out", "next") } else { ("in", "previous") };
        let task = switch.other.map(|Task { pid, tid }| format!("{pid}/{tid}"));
        self.flag(direction, true)?.flag("preempted", switch.is_preempted)?.optional(other, task)
    }

    fn auxtrace(&mut self, piece: &Auxtrace<'_>) -> Chain<'_, Self> {
        self.hex("size", piece.data.len() as u64)?
            .hex("offset", piece.offset)?
            .hex("reference", piece.reference)?
            .plain("idx", piece.idx)?
            .plain("tid", piece.tid)?
            .plain("cpu", piece.cpu)
    }

    fn auxtrace_info(&mut self, info: &AuxtraceInfo<'_>) -> Chain<'_, Self> {
        self.plain("type", info.kind())?;
        match info {
            AuxtraceInfo::IntelPt(info) => self.intel_pt_info(info),
            AuxtraceInfo::Other { words, .. } => self.list("words", words.iter().map(hex)),
        }
    }

    fn intel_pt_info(&mut self, info: &IntelPtInfo<'_>) -> Chain<'_, Self> {
        let ratio = format!("{}/{}", info.tsc_ctc_numerator, info.tsc_ctc_denominator);
        self.plain("pmu_type", info.pmu_type)?
            .time_conv(&info.time_conv)?
            .hex("tsc_mask", info.tsc_mask)?
            .hex("noretcomp_mask", info.noretcomp_mask)?
            .hex("mtc_mask", info.mtc_mask)?
            .hex("mtc_period_mask", info.mtc_period_mask)?
            .hex("cyc_mask", info.cyc_mask)?
            .plain("switch_source", info.switch_source)?
            .plain("tsc/ctc", ratio)?
            .plain("max_non_turbo_ratio", info.max_non_turbo_ratio)?
            .flag("snapshot", info.snapshot)?
            .flag("per_cpu", info.per_cpu)?
            .flag("event_trace", info.has_event_trace)?
            .text("filter", info.filter)
    }

    fn auxtrace_error(&mut self, error: &AuxtraceError<'_>) -> Chain<'_, Self> {
        self.plain("type", error.kind)?
            .plain("code", error.code)?
            .plain("cpu", error.cpu)?
            .task(error.pid, error.tid)?
            .hex("ip", error.ip)?
            .plain("time", seconds(error.time))?
            .text("message", error.message)
    }

    fn time_conv(&mut self, conversion: &TimeConv) -> Chain<'_, Self> {
        let if_short = |value| conversion.cap_user_time_short.then_some(hex(value));
        self.plain("shift", conversion.shift)?
            .plain("mult", conversion.mult)?
            .plain("zero", conversion.zero)?
            .flag("cap_user_time_zero", conversion.cap_user_time_zero)?
            .optional("cycles", if_short(conversion.cycles))?
            .optional("mask", if_short(conversion.mask))
    }
}

fn hex(value: u64) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{value:#x}"))
}
