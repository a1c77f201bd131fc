//! From a text file's bytes to its lines.

use std::borrow::Cow;

/// Decodes UTF-8, or the UTF-16 that Windows tools announce with a byte order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        Cow::Owned(String::from_utf16_lossy(&units))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest),
    }
}

/// The lines that are not blank, trimmed, each with its number. They may end in LF, CRLF or CR.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.trim_end().split('\r'));
    // Files that were joined have marks inside, and DOS ends a file with Ctrl-Z.
    let is_blank = |letter: char| letter.is_whitespace() || matches!(letter, '\u{feff}' | '\x1a');
    (1..).zip(lines.map(move |line| line.trim_matches(is_blank))).filter(|it| !it.1.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_choose_the_encoding() {
        for bytes in [
            &b"a\xc3\xa9"[..],
            b"\xef\xbb\xbfa\xc3\xa9",
            b"\xff\xfea\0\xe9\0",
            b"\xfe\xff\0a\0\xe9",
        ] {
            assert_eq!(decode(bytes), "aé");
        }
    }

    #[test]
    fn lines_keep_their_numbers_whatever_ends_them() {
        for text in ["a\n\nb c", " a\r\n\r\nb c \r\n\x1a", "a\r\rb c\r", "a\r\r\n\n\u{feff}b c"] {
            assert_eq!(lines(text).collect::<Vec<_>>(), [(1, "a"), (3, "b c")], "{text:?}");
        }
    }
}
