//! Totals as text, and as JSON.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};

use auxtrace_decode::{TimeBase, WallClock};
use serde_json::{Map, Value, json};

use super::facts::{LOSSES, StreamRow};
use super::sums::Total;
use super::{Counts, Stats, images};
use crate::count::sum_of;
use crate::json;
use crate::text::{counted, elapsed, grouped, seconds};

impl Stats {
    /// Writes the totals for people to read.
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let total @ Total { facts, found, .. } = &self.total;
        total.write_origin(out)?;
        total.write_flow(out)?;
        write_counts(out, "Decode errors", &found.errors)?;
        write_counts(out, "Gaps", &found.gaps)?;
        let losses = total.losses().filter(|&(_, count)| count > 0);
        write_section(out, "Lost while recording", losses)?;
        write_section(out, "Records", total.records())?;
        if let Some(packets) = &found.packets {
            write_section(out, "Packets", packets.by_name.clone())?;
            let rest = [("bad packets", packets.bad), ("skipped bytes", packets.skipped_bytes)];
            write_section(out, "Not packets", rest.into_iter().filter(|&(_, count)| count > 0))?;
        }
        images::write_text(&found.images, out)?;
        total.write_streams(out)?;
        for (index, (id, protocol, bytes)) in facts.skipped.iter().enumerate() {
            let heading = if index == 0 { "\nSkipped sources\n" } else { "" };
            let protocol = protocol.as_deref().unwrap_or("no such source");
            writeln!(out, "{heading}  trace ID {id:#x} ({protocol}): {}", counted(*bytes, "byte"))?;
        }
        Ok(())
    }

    /// Writes the totals as one JSON object.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let total @ Total { facts, found, .. } = &self.total;
        let counts = total.counts();
        let mut stats = json!({
            "version": json::VERSION,
            "format": facts.format,
            "event": facts.event,
            "cpu_model": facts.cpu_model,
            "bytes": total.bytes(),
            "time_unit": total.duration.and(facts.time_base).map(json::time_unit),
            "duration": total.duration,
            "start_ns": total.span_ns().map(|(first, _)| first),
            "threads": total.threads,
            "instructions": counts.instructions,
            "taken_branches": counts.taken_branches,
            "errors": sum_of(found.errors.values().copied()),
            "errors_by_cause": found.errors,
            "gaps": sum_of(found.gaps.values().copied()),
            "gaps_by_cause": found.gaps,
            "records": object(total.records()),
            "lost": object(total.losses()),
            "streams": total.streams().map(stream_json).collect::<Value>(),
            "images": images::json(&found.images),
        });
        if total.streams.len() > 1 {
            stats["recordings"] = total.streams.len().into();
        }
        json::mark_emulated(&mut stats, facts.is_emulated);
        if facts.is_coresight || !facts.skipped.is_empty() {
            let skipped = facts.skipped.iter().map(|(id, protocol, bytes)| {
                json!({ "trace_id": id, "protocol": protocol, "bytes": bytes })
            });
            stats["without_path"] = pathless_json(&counts);
            stats["skipped_sources"] = skipped.collect();
        }
        if let Some(start) = total.start_realtime {
            stats["start_realtime_ns"] = json!(start);
        }
        if let Some(digest) = total.digest {
            stats["digest"] = json!(format!("{digest:016x}"));
        }
        if let Some(packets) = &found.packets {
            stats["packets"] = json!(packets.by_name);
            stats["bad_packets"] = json!(packets.bad);
            stats["skipped_bytes"] = json!(packets.skipped_bytes);
        }
        json::write(out, &stats)
    }
}

impl Total {
    /// Recordings have no clock in common.
    fn span_ns(&self) -> Option<(u64, u64)> {
        let is_ns = self.facts.time_base == Some(TimeBase::Nanoseconds);
        self.counts().span.filter(|_| is_ns && self.streams.len() == 1)
    }

    fn bytes(&self) -> u64 {
        sum_of(self.streams().map(|stream| stream.bytes))
    }

    fn records(&self) -> impl Iterator<Item = (&String, u64)> {
        self.facts.records.iter().map(|(_, name, count)| (name, *count))
    }

    fn losses(&self) -> impl Iterator<Item = (&'static str, u64)> {
        LOSSES.into_iter().zip(self.facts.losses)
    }

    fn write_origin(&self, out: &mut impl Write) -> io::Result<()> {
        let facts = &self.facts;
        if self.streams.len() > 1 {
            write_line(out, "Recordings", grouped(self.streams.len() as u64))?;
        }
        write_line(out, "Format", &facts.format)?;
        if let Some(event) = &facts.event {
            write_line(out, "Event", event)?;
        }
        if facts.is_emulated {
            write_line(out, "Processor", "emulated, so time is a model")?;
        } else if !facts.is_coresight {
            write_line(out, "Processor", facts.cpu_model.as_deref().unwrap_or("unknown"))?;
        }
        let streams = counted(self.streams().count() as u64, "stream");
        write_line(out, "Trace", format!("{} in {streams}", counted(self.bytes(), "byte")))
    }

    fn write_flow(&self, out: &mut impl Write) -> io::Result<()> {
        let counts = self.counts();
        if let Some((duration, base)) = self.duration.zip(self.facts.time_base) {
            let mut duration = elapsed(duration, base);
            if let Some((first, last)) = self.span_ns() {
                duration = format!("{duration}, from {} to {}", seconds(first), seconds(last));
            }
            write_line(out, "Duration", duration)?;
        }
        if let Some(start) = self.start_realtime {
            write_line(out, "Started", WallClock::realtime_text(start))?;
        }
        if self.threads > 0 {
            write_line(out, "Threads", grouped(self.threads))?;
        }
        write_line(out, "Instructions", grouped(counts.instructions))?;
        if counts.pathless_elements > 0 {
            let more = counted(counts.pathless_instructions, "more instruction");
            let elements = counted(counts.pathless_elements, "Q element");
            write_line(out, "Without a path", format!("{more} in {elements}"))?;
        }
        write_line(out, "Taken branches", grouped(counts.taken_branches))?;
        self.digest.map_or(Ok(()), |digest| write_line(out, "Digest", format!("{digest:016x}")))
    }

    fn write_streams(&self, out: &mut impl Write) -> io::Result<()> {
        for (index, StreamRow { name, bytes, counts, .. }) in self.streams().enumerate() {
            let heading = if index == 0 { "\nStreams\n" } else { "" };
            let instructions = counted(counts.instructions, "instruction");
            writeln!(out, "{heading}  {name}: {}, {instructions}", counted(*bytes, "byte"))?;
        }
        Ok(())
    }
}

fn write_line(out: &mut impl Write, label: &str, value: impl Display) -> io::Result<()> {
    writeln!(out, "{label:<16}{value}")
}

/// The total, then its parts in brackets.
fn write_counts(
    out: &mut impl Write,
    label: &str,
    counts: &BTreeMap<String, u64>,
) -> io::Result<()> {
    let parts: Vec<_> = counts.iter().map(|(name, &n)| format!("{name} {}", grouped(n))).collect();
    if parts.is_empty() {
        return write_line(out, label, 0);
    }
    write_line(
        out,
        label,
        format!("{} ({})", grouped(sum_of(counts.values().copied())), parts.join(", ")),
    )
}

/// A heading over counts; nothing if there are none.
fn write_section(
    out: &mut impl Write,
    heading: &str,
    counts: impl IntoIterator<Item = (impl Display, u64)>,
) -> io::Result<()> {
    for (index, (name, count)) in counts.into_iter().enumerate() {
        if index == 0 {
            writeln!(out, "\n{heading}")?;
        }
        writeln!(out, "  {name:<18}{:>14}", grouped(count))?;
    }
    Ok(())
}

fn object(counts: impl IntoIterator<Item = (impl Display, u64)>) -> Map<String, Value> {
    counts.into_iter().map(|(name, count)| (name.to_string(), count.into())).collect()
}

fn stream_json(stream: &StreamRow) -> Value {
    let mut entry = json!({ "bytes": stream.bytes, "instructions": stream.counts.instructions });
    if let Some(cpu) = stream.cpu {
        entry["cpu"] = cpu.into();
    }
    if let Some(tid) = stream.tid {
        entry["tid"] = tid.into();
    }
    if let Some(buffer) = &stream.buffer {
        entry["buffer"] = buffer.as_str().into();
    }
    if let Some(id) = stream.trace_id {
        entry["trace_id"] = id.into();
        entry["without_path"] = pathless_json(&stream.counts);
    }
    entry
}

fn pathless_json(counts: &Counts) -> Value {
    json!({ "elements": counts.pathless_elements, "instructions": counts.pathless_instructions })
}
