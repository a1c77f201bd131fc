//! Text that is safe to print, and numbers that are easy to read.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

use auxtrace_decode::{Stream, TimeBase};

/// What every view says of an emulated trace.
#[doc(hidden)]
pub const EMULATED: &str =
    "the trace is emulated: its control flow is exact, and its time is a model";

/// Makes a symbol, path or thread name from a trace safe to print on one line.
///
/// Control characters, characters that reorder or break a line, and bytes that are not UTF-8 are
/// written as `\xNN` or `\u{NNNN}`. Everything else is kept, so ordinary names are not copied.
///
/// ```
/// use auxtrace_analysis::escape;
///
/// assert_eq!(escape(b"caf\xc3\xa9"), "café");
/// assert_eq!(escape(b"\x1b[2J\xff"), r"\x1b[2J\xff");
/// ```
pub fn escape(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(is_unsafe)
    {
        return Cow::Borrowed(text);
    }
    Cow::Owned(fmt::from_fn(|f| write_escaped(f, bytes)).to_string())
}

fn write_escaped(f: &mut fmt::Formatter<'_>, bytes: &[u8]) -> fmt::Result {
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                _ if !is_unsafe(character) => f.write_char(character)?,
                _ if character.is_ascii() => write!(f, "\\x{:02x}", u32::from(character))?,
                _ => write!(f, "{}", character.escape_unicode())?,
            }
        }
        chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))?;
    }
    Ok(())
}

fn is_unsafe(character: char) -> bool {
    // Line and paragraph separators, and Unicode's bidirectional controls.
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// A number with commas between its thousands.
pub(crate) fn grouped(number: u64) -> String {
    let mut text = number.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// A count and its noun, which takes an `s` unless there is one.
pub(crate) fn counted(count: u64, noun: &str) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
    })
}

/// Nanoseconds as seconds, with every digit.
pub(crate) fn seconds(ns: u64) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{}.{:09}", ns / 1_000_000_000, ns % 1_000_000_000))
}

/// Two hex digits for each byte.
pub(crate) fn hex_bytes(bytes: &[u8], separator: &str) -> impl Display {
    fmt::from_fn(move |f| {
        bytes.iter().enumerate().try_for_each(|(index, byte)| {
            write!(f, "{}{byte:02x}", if index == 0 { "" } else { separator })
        })
    })
}

/// A stream's number, with its CPU or thread, its buffer and its trace ID.
pub(crate) fn stream_name(index: usize, stream: &Stream) -> String {
    let thread = || known_tid(stream).map(|tid| format!("thread {tid}"));
    let facts = [
        stream.cpu().map(|cpu| format!("CPU {cpu}")).or_else(thread),
        stream.buffer().map(|name| escape(name.as_bytes()).into_owned()),
        stream.trace_id().map(|id| format!("trace ID {id:#x}")),
    ];
    match facts.into_iter().flatten().collect::<Vec<_>>().join(", ") {
        facts if facts.is_empty() => format!("stream {index}"),
        facts => format!("stream {index} ({facts})"),
    }
}

/// The stream's thread. That of an Arm snapshot only stands for its core's memory.
pub(crate) fn known_tid(stream: &Stream) -> Option<i32> {
    stream.thread().map(|thread| thread.tid).filter(|&tid| tid != -1)
}

/// A length of time with its unit.
pub(crate) fn elapsed(time: u64, base: TimeBase) -> String {
    if base == TimeBase::Nanoseconds { duration(time) } else { counted(time, "tick").to_string() }
}

/// Nanoseconds in the largest unit that leaves a whole part.
fn duration(ns: u64) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1_000, "us")];
    match units.into_iter().find(|(size, _)| ns >= *size) {
        Some((size, unit)) => format!("{}.{:03} {unit}", ns / size, ns % size / (size / 1000)),
        None => format!("{ns} ns"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_are_borrowed() {
        let name = r"<Vec<T> as Drop>::drop 日本語 a\b";
        assert!(matches!(escape(name.as_bytes()), Cow::Borrowed(text) if text == name));
    }

    #[test]
    fn nothing_can_steer_a_terminal_or_forge_a_line() {
        assert_eq!(escape(b"a\nb\r\t\0\x7f"), r"a\x0ab\x0d\x09\x00\x7f");
        assert_eq!(escape("\u{9b}2J\u{202e}\u{2028}".as_bytes()), r"\u{9b}2J\u{202e}\u{2028}");
    }

    #[test]
    fn invalid_bytes_stay_distinct() {
        assert_eq!(escape(b"\x9b\xc3(\xe2\x82"), r"\x9b\xc3(\xe2\x82");
    }

    #[test]
    fn thousands_are_grouped() {
        let numbers = [0, 999, 1000, 123_456, 1_234_567];
        assert_eq!(numbers.map(grouped), ["0", "999", "1,000", "123,456", "1,234,567"]);
    }

    #[test]
    fn durations_take_the_largest_unit() {
        let times = [999, 1000, 12_045_678, 61_000_000_001];
        assert_eq!(times.map(duration), ["999 ns", "1.000 us", "12.045 ms", "61.000 s"]);
    }
}
