//! Samples, and the part of a sample that ends other records.

use crate::wire::{Cursor, Fixed, fixed_struct, newtype};
use crate::{Attr, AttrFlags, BranchSampleType, List, ReadFormat, SampleType};

/// Who, when and where. A field is `None` unless the event's [`SampleType`] has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleId {
    /// The process.
    pub pid: Option<i32>,
    /// The thread.
    pub tid: Option<i32>,
    /// Nanoseconds on perf's clock. Records that the recorder made up have 0.
    pub time: Option<u64>,
    /// One of the event's IDs.
    pub id: Option<u64>,
    /// The ID of the inherited event.
    pub stream_id: Option<u64>,
    /// The CPU.
    pub cpu: Option<u32>,
}

/// Reads the fields that a sample type has.
struct Fields<'a> {
    body: Cursor<'a>,
    present: SampleType,
}

impl<'a> Fields<'a> {
    /// Gives the default for an absent field, and `None` for one that does not fit.
    fn with<T: Default>(
        &mut self,
        field: SampleType,
        read: impl FnOnce(&mut Cursor<'a>) -> Option<T>,
    ) -> Option<T> {
        if self.present.0 & field.0 == 0 { Some(T::default()) } else { read(&mut self.body) }
    }

    #[expect(
        clippy::option_option,
        reason = "a field that does not fit differs from an absent one"
    )]
    fn get<T: Fixed>(&mut self, field: SampleType) -> Option<Option<T>> {
        self.with(field, |body| body.get().map(Some))
    }

    /// Reads the fields from TID to CPU, and gives the ADDR that samples have among them.
    fn sample_id(&mut self) -> Option<(SampleId, Option<u64>)> {
        let (pid, tid) = (self.get(SampleType::TID)?, self.get(SampleType::TID)?);
        let (time, addr) = (self.get(SampleType::TIME)?, self.get(SampleType::ADDR)?);
        let (id, stream_id) = (self.get(SampleType::ID)?, self.get(SampleType::STREAM_ID)?);
        let cpu = self.get::<u64>(SampleType::CPU)?.map(|padded| padded as u32);
        Some((SampleId { pid, tid, time, id, stream_id, cpu }, addr))
    }
}

impl SampleId {
    /// The fields that end an event's records, other than its samples.
    pub(crate) fn trailer_fields(attr: &Attr) -> SampleType {
        let all = SampleType::TID
            | SampleType::TIME
            | SampleType::ID
            | SampleType::STREAM_ID
            | SampleType::CPU
            | SampleType::IDENTIFIER;
        let enabled = attr.flags.contains(AttrFlags::SAMPLE_ID_ALL);
        SampleType(if enabled { attr.sample_type.0 & all.0 } else { 0 })
    }

    pub(crate) fn trailer_size(attr: &Attr) -> usize {
        attr.sample_type.size_of(Self::trailer_fields(attr))
    }

    pub(crate) fn read_trailer(body: &[u8], attr: &Attr) -> Option<Self> {
        let start = body.len().checked_sub(Self::trailer_size(attr))?;
        let mut fields =
            Fields { body: Cursor(&body[start..]), present: Self::trailer_fields(attr) };
        let (sample_id, _) = fields.sample_id()?;
        Some(Self { id: fields.get(SampleType::IDENTIFIER)?.or(sample_id.id), ..sample_id })
    }
}

/// A sample. A field is `None` or empty unless the event's [`SampleType`] has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// Who, when and where.
    pub sample_id: SampleId,
    /// The instruction's address.
    pub ip: Option<u64>,
    /// The data's address, or a branch's target.
    pub addr: Option<u64>,
    /// The events that the sample stands for.
    pub period: Option<u64>,
    /// Counter values, laid out by the event's [`ReadFormat`].
    pub read: List<'a, u64>,
    /// Return addresses, innermost first, among `PERF_CONTEXT_` markers.
    pub callchain: List<'a, u64>,
    /// A tracepoint's or PMU's own data, with its padding.
    pub raw: &'a [u8],
    /// The last branches.
    pub branch_stack: BranchStack<'a>,
    /// The registers in user space.
    pub regs_user: Regs<'a>,
    /// The top of the user stack.
    pub stack_user: UserStack<'a>,
    /// A cost; with `WEIGHT_STRUCT`, three of them in 32, 16 and 16 bits.
    pub weight: Option<u64>,
    /// Where in the memory hierarchy the data was.
    pub data_src: Option<u64>,
    /// Why a transaction aborted.
    pub transaction: Option<u64>,
    /// The registers at the interrupt.
    pub regs_intr: Regs<'a>,
    /// The physical address of `addr`.
    pub phys_addr: Option<u64>,
    /// The thread's cgroup.
    pub cgroup: Option<u64>,
    /// The size of the page at `addr`.
    pub data_page_size: Option<u64>,
    /// The size of the page at `ip`.
    pub code_page_size: Option<u64>,
    /// The trace that led up to the sample.
    pub aux: &'a [u8],
}

impl<'a> Sample<'a> {
    /// The attribute does not fix a branch stack's layout. The kernel leaves the index out where the
    /// PMU gave no stack, and adds counters if any event of the group asked for them. Only the
    /// record's size tells; if it fits the stated layout, that is taken.
    pub(crate) fn read(body: &'a [u8], attr: &Attr) -> Option<Self> {
        let stated = attr.branch_sample_type;
        let read = Self::read_as(body, attr, stated);
        let is_whole = |(_, unread): &(Self, usize)| *unread == 0;
        if !attr.sample_type.contains(SampleType::BRANCH_STACK)
            || read.as_ref().is_some_and(is_whole)
        {
            return read.map(|(sample, _)| sample);
        }
        let whole = |layout| Self::read_as(body, attr, layout).filter(is_whole);
        whole(BranchSampleType(stated.0 & !BranchSampleType::HW_INDEX.0))
            .filter(|(sample, _)| sample.branch_stack.entries.is_empty())
            .or_else(|| whole(stated | BranchSampleType::COUNTERS))
            .or(read)
            .map(|(sample, _)| sample)
    }

    /// Also gives how many bytes are left over.
    fn read_as(body: &'a [u8], attr: &Attr, branches: BranchSampleType) -> Option<(Self, usize)> {
        let mut fields = Fields { body: Cursor(body), present: attr.sample_type };
        let (sample_id, ip, addr) = Self::read_head(&mut fields)?;
        let sample = Self {
            sample_id,
            ip,
            addr,
            period: fields.get(SampleType::PERIOD)?,
            read: fields.with(SampleType::READ, |body| read_counters(body, attr.read_format))?,
            callchain: fields.with(SampleType::CALLCHAIN, Cursor::counted_list)?,
            raw: fields.with(SampleType::RAW, |body| {
                body.get::<u32>().and_then(|size| body.take(size.into()))
            })?,
            branch_stack: fields
                .with(SampleType::BRANCH_STACK, |body| BranchStack::read(body, branches))?,
            regs_user: fields
                .with(SampleType::REGS_USER, |body| Regs::read(body, attr.sample_regs_user))?,
            stack_user: fields.with(SampleType::STACK_USER, UserStack::read)?,
            weight: fields.get(SampleType::WEIGHT | SampleType::WEIGHT_STRUCT)?,
            data_src: fields.get(SampleType::DATA_SRC)?,
            transaction: fields.get(SampleType::TRANSACTION)?,
            regs_intr: fields
                .with(SampleType::REGS_INTR, |body| Regs::read(body, attr.sample_regs_intr))?,
            phys_addr: fields.get(SampleType::PHYS_ADDR)?,
            cgroup: fields.get(SampleType::CGROUP)?,
            data_page_size: fields.get(SampleType::DATA_PAGE_SIZE)?,
            code_page_size: fields.get(SampleType::CODE_PAGE_SIZE)?,
            // Last, as the kernel writes it, although its header file lists it earlier.
            aux: fields
                .with(SampleType::AUX, |body| body.get().and_then(|size| body.take(size)))?,
        };
        Some((sample, fields.body.0.len()))
    }

    pub(crate) fn read_id(body: &'a [u8], attr: &Attr) -> Option<SampleId> {
        let mut fields = Fields { body: Cursor(body), present: attr.sample_type };
        Self::read_head(&mut fields).map(|(sample_id, ..)| sample_id)
    }

    fn read_head(fields: &mut Fields<'a>) -> Option<(SampleId, Option<u64>, Option<u64>)> {
        let (identifier, ip) = (fields.get(SampleType::IDENTIFIER)?, fields.get(SampleType::IP)?);
        let (sample_id, addr) = fields.sample_id()?;
        Some((SampleId { id: identifier.or(sample_id.id), ..sample_id }, ip, addr))
    }
}

fn read_counters<'a>(body: &mut Cursor<'a>, format: ReadFormat) -> Option<List<'a, u64>> {
    body.list(format.words(Cursor(body.0).get()?)?)
}

/// The last branches before a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BranchStack<'a> {
    /// With [`BranchSampleType::HW_INDEX`], the hardware's slot for the newest; else 0.
    pub hw_index: u64,
    /// The branches, newest first.
    pub entries: List<'a, BranchEntry>,
    /// If an event of the group has [`BranchSampleType::COUNTERS`], the event counts at each.
    pub counters: List<'a, u64>,
}

impl<'a> BranchStack<'a> {
    fn read(body: &mut Cursor<'a>, layout: BranchSampleType) -> Option<Self> {
        let count = body.get()?;
        Some(Self {
            hw_index: body.get_if(layout.contains(BranchSampleType::HW_INDEX))?,
            entries: body.list(count)?,
            counters: body.list(if layout.contains(BranchSampleType::COUNTERS) {
                count
            } else {
                0
            })?,
        })
    }
}

fixed_struct! {
    /// A taken branch.
    pub struct BranchEntry {
        /// Its address.
        pub from: u64,
        /// Its target.
        pub to: u64,
        /// What else is known of it.
        pub flags: BranchFlags,
    }
}

newtype! {
    /// The bit fields of `perf_branch_entry`.
    BranchFlags(u64)
}

impl BranchFlags {
    /// Whether the branch is known to have been mispredicted.
    pub const fn mispredicted(self) -> bool {
        self.0 & 1 != 0
    }

    /// Whether it is known to have been predicted.
    pub const fn predicted(self) -> bool {
        self.0 & 2 != 0
    }

    /// Whether it was inside a transaction.
    pub const fn in_transaction(self) -> bool {
        self.0 & 4 != 0
    }

    /// Whether it is a transaction's abort.
    pub const fn aborted(self) -> bool {
        self.0 & 8 != 0
    }

    /// The cycles since the branch before, or 0 if they were not counted.
    pub const fn cycles(self) -> u16 {
        (self.0 >> 4) as u16
    }

    /// Its `PERF_BR_` type. With 15, [`extended_kind`](Self::extended_kind) says more.
    pub const fn kind(self) -> u8 {
        (self.0 >> 20) as u8 & 15
    }

    /// Its `PERF_BR_SPEC_` outcome.
    pub const fn speculation(self) -> u8 {
        (self.0 >> 24) as u8 & 3
    }

    /// Its `PERF_BR_NEW_` type.
    pub const fn extended_kind(self) -> u8 {
        (self.0 >> 26) as u8 & 15
    }

    /// Its `PERF_BR_PRIV_` level.
    pub const fn privilege(self) -> u8 {
        (self.0 >> 30) as u8 & 7
    }
}

/// Sampled registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Regs<'a> {
    /// 1 for 32-bit code, 2 for 64-bit; 0 if there are no values.
    pub abi: u64,
    /// One for each bit of the event's register mask, lowest first.
    pub values: List<'a, u64>,
}

impl<'a> Regs<'a> {
    fn read(body: &mut Cursor<'a>, mask: u64) -> Option<Self> {
        let abi = body.get()?;
        let count = if abi == 0 { 0 } else { mask.count_ones() };
        Some(Self { abi, values: body.list(count.into())? })
    }
}

/// A copy of the user stack, from the stack pointer up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UserStack<'a> {
    /// All the room that the sample has for it.
    pub data: &'a [u8],
    /// How much of `data` the kernel filled.
    pub dyn_size: u64,
}

impl<'a> UserStack<'a> {
    fn read(body: &mut Cursor<'a>) -> Option<Self> {
        let size = body.get()?;
        Some(Self { data: body.take(size)?, dyn_size: body.get_if(size != 0)? })
    }
}
