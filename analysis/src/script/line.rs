//! One line's text, in perf's columns.
//!
//! A line is a head (who, where and when) and a body (what). The same head serves until the clock
//! steps, and the same body each time that its instruction runs.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt::Write;
use std::path::Path;

use auxtrace_decode::flow::Thread;
use auxtrace_decode::{Sideband, WallClock};
use auxtrace_images::{Symbol, View};
use auxtrace_isa::{Disassembler, Mode};
use auxtrace_perf_data::{BranchEntry, List};

use super::fields::Columns;
use super::flags::Flags;
use super::layout::Layout;
use super::listing::{Form, Level, Shape};
use super::place::Place;
use super::sampler::Counts;
use super::synth::{Fault, Synth, hex};
use super::{NANOSECONDS, Options, times};
use crate::text::escape;

/// Entries of a call chain from here up say whose the following ones are.
const FIRST_CONTEXT_MARKER: u64 = -4095_i64 as u64;

pub(super) const NOBODY: Thread = Thread { pid: -1, tid: -1 };

/// Whom a line is about, and when.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub thread: Thread,
    pub cpu: Option<u32>,
    pub time: u64,
    /// In a guest, its hypervisor's pid and the number of its virtual CPU, or -1 as in perf.
    pub vcpu: Option<(i32, i32)>,
    pub time_is_uncorrected: bool,
}

impl Origin {
    pub fn on_host(thread: Thread, cpu: Option<u32>, time: u64) -> Self {
        Self { thread, cpu, time, vcpu: None, time_is_uncorrected: false }
    }
}

/// What a line says.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Body<'a> {
    pub ip: u64,
    pub addr: u64,
    /// The code on the other side of a VM entry or exit, where `addr` then lies.
    pub beyond: Option<View>,
    pub period: u64,
    pub flags: Flags,
    /// The instruction at `ip`; looked up if it is needed and not given.
    pub code: Option<(Mode, &'a [u8])>,
    pub ipc: Option<Counts>,
    pub synth: Option<Synth>,
    /// A tracepoint's fields.
    pub fields: &'a str,
    pub callchain: List<'a, u64>,
    pub branch_stack: List<'a, BranchEntry>,
}

impl Body<'_> {
    /// With `beyond` for the code that it leads to, if it enters or leaves a guest.
    pub fn across(&self, beyond: View) -> Self {
        Self { beyond: self.flags.crosses_vm().then_some(beyond), ..*self }
    }
}

/// Writes the parts of lines.
#[derive(Clone, Copy)]
pub(super) struct Renderer<'a> {
    pub sideband: &'a Sideband,
    pub options: &'a Options,
    /// Only if a column needs it.
    pub wall_clock: Option<&'a WallClock>,
    /// The length of the longest event name.
    pub name_width: usize,
    pub is_arm: bool,
}

impl<'a> Renderer<'a> {
    pub fn comm(&self, thread: Thread, time: u64) -> Cow<'a, str> {
        comm_text(thread, self.sideband.comm(thread, time))
    }

    pub fn admits_comm(&self, comm: &str) -> bool {
        self.options.comms.is_empty() || self.options.comms.iter().any(|name| name == comm)
    }

    pub fn put_time(&self, out: &mut String, layout: &Layout, origin: Origin) {
        if let Some(clock) = self.wall_clock.filter(|_| layout.columns.has(Columns::TOD)) {
            times::put_time_of_day(out, clock, origin.time, self.options);
        }
        if layout.columns.has(Columns::TIME) {
            times::put_time(out, origin.time, self.options);
            if origin.time_is_uncorrected {
                out.push('?');
            }
            out.push_str(": ");
        }
    }

    pub fn put_head(&self, out: &mut String, layout: &Layout, comm: &str, origin: Origin) {
        put_owner(out, layout, comm, origin);
        self.put_time(out, layout, origin);
    }

    /// Gives `None`, having written nothing, if the line is not wanted.
    pub fn put_body(
        &self,
        out: &mut String,
        layout: &Layout,
        view: View,
        body: &Body<'_>,
    ) -> Option<Shape> {
        let (columns, place) = (layout.columns, self.place(view, body.ip));
        if columns.is_blank() || !self.admits(&place) {
            return None;
        }
        let mut name = None;
        let synth = body.synth.map(Synth::describe);
        if columns.has(Columns::PERIOD) {
            put!(out, "{:10} ", body.period);
        }
        if columns.has(Columns::EVENT) {
            let name = synth.as_ref().map_or(&*layout.name, |(name, _)| name);
            pad(out, self.name_width, name);
            out.push_str(": ");
        }
        if columns.has(Columns::FLAGS) {
            put!(out, "  {} ", self.flags(view, body));
        }
        if layout.is_branch {
            if columns.has(Columns::CALLINDENT) && layout.is_made {
                name = Some(self.put_callee(out, columns, (view, &place), body)..out.len());
            }
            self.put_ip(out, layout, view, &place, body);
            self.put_addr(out, layout, body.beyond.unwrap_or(view), body.addr);
            put_ipc(out, columns, body.ipc);
            if columns.has(Columns::IP) && columns.has(Columns::ADDR) && !layout.has_callchain {
                place.put_source_line(out, columns);
            }
            self.put_instruction(out, columns, &place, body);
        } else {
            out.push_str(body.fields);
            if let Some((_, text)) = synth.filter(|_| columns.has(Columns::SYNTH)) {
                out.push_str(&text);
            }
            self.put_addr(out, layout, body.beyond.unwrap_or(view), body.addr);
            self.put_ip(out, layout, view, &place, body);
            self.put_branch_stack(out, columns, view, body.branch_stack);
            self.put_instruction(out, columns, &place, body);
            put_ipc(out, columns, body.ipc);
        }
        out.push('\n');
        let form = name.map_or(Form::Whole, |name| Form::Indented {
            tail: (out.len() - name.start) as u32,
            name: name.len() as u32,
            level: Level::of(body),
        });
        Some(Shape { form, is_in_graph: layout.is_branch && self.opens_graph(view, body) })
    }

    pub fn place(&self, view: View, address: u64) -> Place {
        Place { address, mapping: self.sideband.address_spaces().find(view, address) }
    }

    /// Arm has one instruction for both kinds of return, so only the target tells them apart.
    fn flags(&self, view: View, body: &Body<'_>) -> Flags {
        let may_end_call = self.is_arm && body.flags.is_interrupt_return();
        if may_end_call && self.place(view, body.addr).follows_system_call() {
            body.flags.for_system_call()
        } else {
            body.flags
        }
    }

    fn put_instruction(&self, out: &mut String, columns: Columns, place: &Place, body: &Body<'_>) {
        if columns.has(Columns::of(&[Columns::INSNLEN, Columns::INSN, Columns::DISASM])) {
            let code = body.code.or_else(|| place.instruction(self.is_arm));
            put_code(out, columns, place.address, code);
        }
    }

    fn admits(&self, place: &Place) -> bool {
        let Options { symbols, dsos, .. } = self.options;
        let is_image = |name: &String| {
            let path = place.mapping.as_ref().map(|mapping| Path::new(mapping.image.name()));
            path.is_some_and(|path| {
                path == name || path.file_name().is_some_and(|end| **name == *end)
            })
        };
        let is_symbol = |name: &String| {
            let address = auxtrace_text::hex(name);
            let matches = |(symbol, offset): (Symbol<'_>, u64)| {
                symbol.name == name || address == Some(place.address.wrapping_sub(offset))
            };
            address == Some(place.address) || place.symbol().is_some_and(matches)
        };
        (dsos.is_empty() || dsos.iter().any(is_image))
            && (symbols.is_empty() || symbols.iter().any(is_symbol))
    }

    fn put_ip(
        &self,
        out: &mut String,
        layout: &Layout,
        view: View,
        place: &Place,
        body: &Body<'_>,
    ) {
        if !layout.columns.has(Columns::IP) {
            return;
        }
        if !layout.has_callchain {
            out.push(' ');
            put_address(out, place.address);
            place.put_names(out, layout.columns);
            if !(layout.is_branch && layout.columns.has(Columns::ADDR)) {
                place.put_source_line(out, layout.columns);
            }
            return;
        }
        out.push('\n');
        let frames = body.callchain.iter().filter(|&address| address < FIRST_CONTEXT_MARKER);
        for address in frames.take(self.options.max_stack) {
            let frame = self.place(view, address);
            // perf gives a frame in user space as an offset into its file.
            let in_user_space = frame.mapping.as_ref().filter(|_| address.cast_signed() >= 0);
            put!(out, "\t{:16x}", in_user_space.map_or(address, |code| code.offset_of(address)));
            frame.put_names(out, layout.columns);
            frame.put_source_line(out, layout.columns);
            out.push('\n');
        }
    }

    fn put_addr(&self, out: &mut String, layout: &Layout, view: View, address: u64) {
        if layout.columns.has(Columns::ADDR) {
            out.push_str(if layout.is_branch { " => " } else { "" });
            put_address(out, address);
            if layout.names_addr {
                self.place(view, address).put_names(out, layout.columns);
            }
        }
    }
}

pub(super) fn comm_text(thread: Thread, comm: Option<&[u8]>) -> Cow<'_, str> {
    comm.map_or_else(|| format!(":{}", thread.tid).into(), escape)
}

/// The part of a head that comes before the time.
pub(super) fn put_owner(out: &mut String, layout: &Layout, comm: &str, origin: Origin) {
    let (columns, Thread { pid, tid }) = (layout.columns, origin.thread);
    if let Some((machine, vcpu)) = origin.vcpu {
        if columns.has(Columns::MACHINE_PID) {
            put!(out, "VM:{machine:5} ");
        }
        if columns.has(Columns::VCPU) {
            put!(out, "VCPU:{vcpu:03} ");
        }
    }
    if columns.has(Columns::COMM) {
        pad(out, if layout.has_callchain && columns.has(Columns::IP) { 0 } else { 16 }, comm);
        out.push(' ');
    }
    match (columns.has(Columns::PID), columns.has(Columns::TID)) {
        (true, true) => put!(out, "{pid:5}/{tid:<5} "),
        (true, false) => put!(out, "{pid:5} "),
        (false, true) => put!(out, "{tid:5} "),
        (false, false) => {}
    }
    if columns.has(Columns::CPU) {
        put!(out, "[{:03}] ", origin.cpu.map_or(-1, u32::cast_signed));
    }
}

pub(super) fn put_fault(out: &mut String, origin: Origin, ip: u64, (code, message): Fault<'_>) {
    out.push_str(" instruction trace error type 1");
    put_whereabouts(out, origin, ip);
    put!(out, " code {code}: {message}\n");
}

/// perf has no such line. It is not worded as an error, which a gap between snapshots is not.
pub(super) fn put_gap(out: &mut String, origin: Origin, ip: u64, length: &str, reason: &str) {
    out.push_str(" instruction trace gap");
    put_whereabouts(out, origin, ip);
    put!(out, ": {length} {reason}\n");
}

fn put_whereabouts(out: &mut String, origin: Origin, ip: u64) {
    let Origin { thread: Thread { pid, tid }, cpu, time, .. } = origin;
    put!(out, " time {}", time / NANOSECONDS);
    if time != 0 {
        put!(out, ".{:09}", time % NANOSECONDS);
    }
    let cpu = cpu.map_or(-1, u32::cast_signed);
    put!(out, " cpu {cpu} pid {pid} tid {tid} ip {}", hex(ip));
}

/// Several times quicker than `write!`, which counts when the clock steps at nearly every line.
#[inline]
pub(super) fn put_decimal(out: &mut String, mut number: u64, width: usize, fill: u8) {
    let mut digits = [fill; 20];
    let mut start = digits.len();
    loop {
        start -= 1;
        digits[start] = b'0' + (number % 10) as u8;
        number /= 10;
        if number == 0 {
            break;
        }
    }
    out.extend(
        digits[start.min(digits.len() - width)..].iter().map(|&digit| char::from(digit & 0x7f)),
    );
}

/// Aligns to the right by bytes, as perf does, not by characters.
fn pad(out: &mut String, width: usize, text: &str) {
    put_spaces(out, width.saturating_sub(text.len()));
    out.push_str(text);
}

pub(super) fn put_spaces(out: &mut String, mut count: usize) {
    const SPACES: &str = "                                ";
    while count > 0 {
        let some = count.min(SPACES.len());
        out.push_str(&SPACES[..some]);
        count -= some;
    }
}

/// As `{address:16x}`, which pads one character at a time.
fn put_address(out: &mut String, address: u64) {
    put_spaces(out, (address | 1).leading_zeros() as usize / 4);
    put!(out, "{address:x}");
}

fn put_ipc(out: &mut String, columns: Columns, counts: Option<Counts>) {
    if let Some(Counts { instructions, cycles }) = counts
        && columns.has(Columns::IPC)
        && instructions != 0
    {
        let percent = instructions.saturating_mul(100) / cycles;
        put!(out, " \t IPC: {}.{:02} ({instructions}/{cycles}) ", percent / 100, percent % 100);
    }
}

fn put_code(out: &mut String, columns: Columns, address: u64, code: Option<(Mode, &[u8])>) {
    thread_local!(static DISASSEMBLER: RefCell<Disassembler> = RefCell::default());
    if columns.has(Columns::INSNLEN) {
        put!(out, " ilen: {}", code.map_or(0, |(_, bytes)| bytes.len()));
    }
    let Some((mode, bytes)) = code else { return };
    if columns.has(Columns::INSN) {
        out.push_str(" insn:");
        for byte in bytes {
            put!(out, " {byte:02x}");
        }
    }
    if columns.has(Columns::DISASM) {
        out.push_str("\t\t");
        if DISASSEMBLER.with_borrow_mut(|it| it.append(mode, bytes, address, out)).is_err() {
            out.push_str("(bad)");
        }
    }
}
