//! Whole numbers, addresses and ranges of them.

use std::num::ParseIntError;
use std::ops::RangeInclusive;

/// A number in decimal, or in hex after `0x`.
pub fn number(text: &str) -> Option<u64> {
    try_number(text).ok()
}

/// A [`number`], or what is wrong with it.
pub fn try_number(text: &str) -> Result<u64, ParseIntError> {
    after_0x(text).map_or_else(|| text.trim().parse(), |digits| u64::from_str_radix(digits, 16))
}

/// A number in hex, with or without `0x`.
pub fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(after_0x(text).unwrap_or(text.trim()), 16).ok()
}

/// A [`number`], or hex without `0x` where decimal cannot be meant: `7f00a000`, `00401000`.
///
/// `401000` is refused, since it is valid decimal but only starts a page in hex.
pub fn address(text: &str) -> Option<u64> {
    const PAGE: u64 = 0x1000;
    let text = text.trim();
    if is_bare_hex(text) {
        return hex(text);
    }
    let may_be_hex = after_0x(text).is_none() && text.ends_with("000");
    number(text).filter(|value| !may_be_hex || value.is_multiple_of(PAGE))
}

/// Rising [`address`]es, as `FIRST-LAST`. If either is hex without `0x`, both are hex.
pub fn address_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-')?;
    let end = if is_bare_hex(first.trim()) || is_bare_hex(last.trim()) { hex } else { address };
    Some(end(first)?..=end(last)?).filter(|range| !range.is_empty())
}

/// One [`number`], or a rising `FIRST-LAST`: an item of a list of CPUs.
pub fn range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let end = |text| u32::try_from(number(text)?).ok();
    Some(end(first)?..=end(last)?).filter(|range| !range.is_empty())
}

pub(crate) fn after_0x(text: &str) -> Option<&str> {
    let text = text.trim();
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// Without any digit, it is more likely a word.
fn is_bare_hex(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    text.bytes().all(|letter| letter.is_ascii_hexdigit())
        && digits > 0
        && (digits < text.len() || text.starts_with('0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hex_has_either_case() {
        for text in ["31", " 31\t", "0x1f", "0X1F", " 0x001F "] {
            assert_eq!(number(text), Some(31), "{text}");
        }
        assert_eq!(["1f", "0X1f", " 1F "].map(hex), [Some(31); 3]);
        assert_eq!(["", "0x", "1f", "-1", "1 2", "18446744073709551616"].map(number), [None; 6]);
    }

    #[test]
    fn an_address_needs_0x_only_where_it_could_be_decimal() {
        for text in ["0x40a000", "40a000", "40A000", "000000000040a000", "4235264"] {
            assert_eq!(address(text), Some(0x40_a000), "{text}");
        }
        assert_eq!(["00401000", "0x401000"].map(address), [Some(0x40_1000); 2]);
        assert_eq!(["0", "4096000"].map(address), [Some(0), Some(4_096_000)]);
        assert_eq!(["401000", "face", "40g000", ""].map(address), [None; 4]);
    }

    #[test]
    fn ranges_rise() {
        for text in ["401000-401fff", "0x401000 - 0X401FFF", "4198400-4202495"] {
            assert_eq!(address_range(text), Some(0x40_1000..=0x40_1fff), "{text}");
        }
        assert_eq!(["2-1", "2", "401000-402000"].map(address_range), [None, None, None]);
        assert_eq!([" 3", "2 - 5", "5-2", "-1"].map(range), [Some(3..=3), Some(2..=5), None, None]);
    }
}
