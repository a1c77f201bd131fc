//! Sizes and lengths of time.

use std::time::Duration;

use crate::numbers::{after_0x, number};

/// Bytes: `4096`, `0x1000`, `512B`, `4m`, `4 MB`, `4MiB`, `1.5G`. Units are powers of 1024, and a
/// number that has none counts `bare` bytes each.
pub fn size(text: &str, bare: u64) -> Option<u64> {
    if after_0x(text).is_some() {
        return number(text)?.checked_mul(bare);
    }
    let (count, unit) = split_unit(text);
    let shift = match &*unit.to_ascii_lowercase() {
        "" => return number(count)?.checked_mul(bare),
        "b" => return number(count),
        "k" | "kb" | "ki" | "kib" => 10,
        "m" | "mb" | "mi" | "mib" => 20,
        "g" | "gb" | "gi" | "gib" => 30,
        "t" | "tb" | "ti" | "tib" => 40,
        _ => return None,
    };
    scaled(count, 1 << shift)
}

/// A time with its unit: `500ms`, `2.5 s`, `1h 30m`. In either case, `m` is a minute. It fits 64
/// bits of nanoseconds.
pub fn duration(text: &str) -> Option<Duration> {
    // The Greek letter, for the micro sign.
    let text = text.trim().to_lowercase().replace('\u{3bc}', "u");
    humantime::parse_duration(&text).ok().filter(|time| u64::try_from(time.as_nanos()).is_ok())
}

/// A [`duration`], or a number of `bare`.
pub fn duration_in(text: &str, bare: Duration) -> Option<Duration> {
    match split_unit(text) {
        (count, "") => scaled(count, bare.as_nanos()).map(Duration::from_nanos),
        _ => duration(text),
    }
}

fn split_unit(text: &str) -> (&str, &str) {
    let text = text.trim();
    let unit = text.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    (&text[..text.len() - unit.len()], unit.trim_start())
}

/// A decimal fraction times `unit`, rounded down. A float would not be exact.
fn scaled(count: &str, unit: u128) -> Option<u64> {
    let (whole, fraction) = count.split_once('.').unwrap_or((count, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul(unit)? / divisor).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_in_powers_of_1024() {
        for text in ["4M", "4m", "4MB", "4mb", "4MiB", "4Mi", " 4 MiB ", "4096k", "1024", "0X400"] {
            assert_eq!(size(text, 4096), Some(4 << 20), "{text}");
        }
        assert_eq!(["1.5G", ".5T", "9B"].map(|it| size(it, 1)), [3 << 29, 1 << 39, 9].map(Some));
        for text in ["", "M", "-1", "1.5", "1.5B", "1,5M", "1.2.3M", "4X", "4MM", "99999999T"] {
            assert_eq!(size(text, 1), None, "{text}");
        }
    }

    #[test]
    fn times_have_a_unit_or_are_given_one() {
        let in_seconds = |text| duration_in(text, Duration::from_secs(1));
        for text in ["90", " 90.0 ", "90s", "90 S", "1.5m", "1M 30s", "90000MS"] {
            assert_eq!(in_seconds(text), Some(Duration::from_secs(90)), "{text}");
        }
        assert_eq!(
            ["5us", "5\u{b5}s", "5\u{3bc}s"].map(duration),
            [Some(Duration::from_micros(5)); 3]
        );
        assert_eq!(["", ".", "-1", "inf", "1x", "999years"].map(in_seconds), [None; 6]);
        assert_eq!(duration("90"), None);
    }
}
