//! A stream's packets as lines.

use std::io::{self, Write};

use auxtrace_decode::packets::{self, Entry, Item};
use auxtrace_decode::{Selection, Stream};

use crate::problems::{Problems, explain_gap};
use crate::text::{counted, hex_bytes};

/// How many of the bytes that are no packet are shown.
const SHOWN_BYTES: usize = 16;

pub(super) fn write(
    out: &mut impl Write,
    index: usize,
    stream: &Stream,
    selection: &Selection,
    problems: &mut Problems,
) -> io::Result<()> {
    let mut padding = Padding::default();
    let (mut in_guest, mut vmcs) = (false, None);
    packets::walk(stream, |entry| {
        if let Item::Packet(packet) = entry.item {
            (in_guest, vmcs) = (packet.in_guest().unwrap_or(in_guest), packet.vmcs().or(vmcs));
            if !selection.has_machine(in_guest, vmcs) {
                return Ok(());
            }
        }
        if matches!(entry.item, Item::Packet(packet) if packet.is_padding()) {
            return padding.add(out, entry.offset);
        }
        padding.flush(out)?;
        problems.record_entry(&entry, index);
        write_entry(out, &entry)
    })?;
    padding.flush(out)
}

fn write_entry(out: &mut impl Write, entry: &Entry<'_>) -> io::Result<()> {
    write!(out, "{:016x}  ", entry.offset)?;
    let what = match entry.item {
        Item::Packet(packet) => return writeln!(out, "{packet}"),
        Item::Gap(cause) => return writeln!(out, "[gap: {}]", explain_gap(cause).0),
        Item::Unsynchronised => "not synchronised",
        Item::Cut => "cut packet",
        _ => "bad packet",
    };
    let shown = hex_bytes(&entry.bytes[..entry.bytes.len().min(SHOWN_BYTES)], " ");
    let more = if entry.bytes.len() > SHOWN_BYTES { " ..." } else { "" };
    let size = counted(entry.bytes.len() as u64, "byte");
    writeln!(out, "[{what}: {size} skipped: {shown}{more}]")
}

/// Neighbouring bytes of padding, which share a line.
#[derive(Default)]
struct Padding {
    offset: u64,
    len: u64,
}

impl Padding {
    fn add(&mut self, out: &mut impl Write, offset: u64) -> io::Result<()> {
        if offset != self.offset.wrapping_add(self.len) {
            self.flush(out)?;
        }
        if self.len == 0 {
            self.offset = offset;
        }
        self.len += 1;
        Ok(())
    }

    fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        match std::mem::take(&mut self.len) {
            0 => Ok(()),
            1 => writeln!(out, "{:016x}  pad", self.offset),
            len => writeln!(out, "{:016x}  pad        x{len}", self.offset),
        }
    }
}
