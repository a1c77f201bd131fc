//! The kernel's `printf`, as perf imitates it.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::slice;

use super::evaluate::{Scope, Value};
use super::format::{extend_sign, truncate, until_nul};
use super::parse::{Expr, Print};
use crate::text::hex_bytes;

/// No line or column is longer, whatever a corrupt format asks for.
const MAX_LINE: usize = 1 << 16;
const MAX_WIDTH: u64 = 1 << 10;

/// `None` if the format asks for something that the sample lacks, or that is not understood.
pub(super) fn print<'a>(print: &'a Print, scope: &Scope<'a>) -> Option<Vec<u8>> {
    let mut printer = Printer { scope, rest: &print.template, arguments: print.arguments.iter() };
    let mut out = Vec::new();
    while out.len() < MAX_LINE {
        out.extend(printer.take_while(|byte| byte != b'%'));
        if printer.rest.split_off_first().is_none() {
            return Some(out);
        }
        out.extend(printer.conversion()?);
    }
    None
}

struct Printer<'s, 'a> {
    scope: &'s Scope<'a>,
    rest: &'a [u8],
    arguments: slice::Iter<'a, Expr>,
}

impl<'a> Printer<'_, 'a> {
    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.rest.iter().take_while(|&&byte| is_wanted(byte)).count();
        self.rest.split_off(..length).unwrap_or_default()
    }

    fn skip(&mut self, text: &[u8]) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Option<u64> {
        self.scope.number(self.arguments.next()?)
    }

    /// A width or a precision.
    fn count(&mut self) -> Option<usize> {
        let count = if self.skip(b"*") {
            self.number()?
        } else {
            let digits = self.take_while(|byte| byte.is_ascii_digit());
            str::from_utf8(digits).ok()?.parse().unwrap_or(0)
        };
        Some(count.min(MAX_WIDTH) as usize)
    }

    /// What follows a `%`.
    fn conversion(&mut self) -> Option<Vec<u8>> {
        let flags = self.take_while(|byte| b"-+ #0".contains(&byte));
        let has = |flag| flags.contains(&flag);
        let width = self.count()?;
        let precision = if self.skip(b".") { Some(self.count()?) } else { None };
        let size = match self.take_while(|byte| b"hlLzZtj".contains(&byte)) {
            b"" => 4,
            b"h" => 2,
            b"hh" => 1,
            b"ll" | b"L" | b"j" => 8,
            _ => self.scope.catalogue.long_size,
        };
        let mut text = match *self.rest.split_off_first()? {
            b'%' => vec![b'%'],
            b'c' => vec![self.number()? as u8],
            b's' => self.string()?.into_iter().take(precision.unwrap_or(usize::MAX)).collect(),
            b'p' => self.pointer(width)?.into_bytes(),
            letter => {
                let (prefix, digits) = integer(letter, self.number()?, size, flags)?;
                let fills = has(b'0') && !has(b'-');
                let least = if fills { width.saturating_sub(prefix.len()) } else { 0 };
                format!("{prefix}{digits:0>0$}", precision.unwrap_or(least)).into_bytes()
            }
        };
        let at = if has(b'-') { text.len() } else { 0 };
        text.splice(at..at, vec![b' '; width.saturating_sub(text.len())]);
        Some(text)
    }

    fn string(&mut self) -> Option<Vec<u8>> {
        Some(match self.scope.value(self.arguments.next()?)? {
            Value::Bytes(bytes) => until_nul(&bytes).to_vec(),
            Value::Number(address) => (self.scope.catalogue.strings.get(&address).cloned())
                .unwrap_or_else(|| format!("{address:x}").into_bytes()),
        })
    }

    fn pointer(&mut self, width: usize) -> Option<String> {
        let kind = self.take_while(|byte| byte.is_ascii_alphanumeric());
        let bytes = match (self.scope.value(self.arguments.next()?)?, kind) {
            (Value::Number(address), b"s" | b"f") => return Some(self.symbol(address, false)),
            (Value::Number(address), b"S" | b"F") => return Some(self.symbol(address, true)),
            (Value::Number(0), b"" | b"x" | b"K") => return Some("(nil)".into()),
            (Value::Number(address), b"" | b"x" | b"K") => return Some(format!("{address:#x}")),
            (Value::Number(_), _) => return None,
            (Value::Bytes(bytes), _) => bytes,
        };
        Some(match kind {
            b"I4" => Ipv4Addr::from(*bytes.first_chunk::<4>()?).to_string(),
            b"I6c" => Ipv6Addr::from(*bytes.first_chunk::<16>()?).to_string(),
            b"I6" => joined(bytes.get(..16)?, &[2, 4, 6, 8, 10, 12, 14], ":"),
            b"ISpc" | b"ISc" => socket_address(&bytes, kind == b"ISpc")?,
            b"M" => hex_bytes(bytes.get(..6)?, ":").to_string(),
            b"U" | b"Ub" => joined(bytes.get(..16)?, &[4, 6, 8, 10], "-"),
            b"h" => hex_bytes(bytes.get(..width)?, " ").to_string(),
            _ => return None,
        })
    }

    fn symbol(&self, address: u64, shows_offset: bool) -> String {
        let (spaces, view) = self.scope.code;
        let in_kernel = address.cast_signed() < 0 || self.scope.catalogue.long_size == 4;
        let name = spaces.find(view, address).filter(|_| in_kernel).and_then(|code| {
            let at = code.offset_of(address);
            let symbol = code.image.symbol_at(at)?;
            let offset = format!("+{:#x}", at.wrapping_sub(symbol.start));
            Some(format!("{}{}", symbol.name, if shows_offset { &offset } else { "" }))
        });
        name.unwrap_or_else(|| format!("{address:#x}"))
    }
}

/// The sign or the mark of the base, and the digits.
fn integer(letter: u8, value: u64, size: usize, flags: &[u8]) -> Option<(&'static str, String)> {
    let (unsigned, signed) = (truncate(value, size), extend_sign(value, size));
    let base = |mark| if flags.contains(&b'#') && unsigned != 0 { mark } else { "" };
    Some(match letter {
        b'd' | b'i' if signed < 0 => ("-", signed.unsigned_abs().to_string()),
        b'd' | b'i' => (if flags.contains(&b'+') { "+" } else { "" }, signed.to_string()),
        b'u' => ("", unsigned.to_string()),
        b'x' => (base("0x"), format!("{unsigned:x}")),
        b'X' => (base("0X"), format!("{unsigned:X}")),
        b'o' => (base("0"), format!("{unsigned:o}")),
        _ => return None,
    })
}

/// Hexadecimal, with `separator` before each of the bytes at `breaks`.
fn joined(bytes: &[u8], breaks: &[usize], separator: &str) -> String {
    let mut text = hex_bytes(bytes, "").to_string();
    for at in breaks.iter().rev() {
        text.insert_str(2 * at, separator);
    }
    text
}

fn socket_address(bytes: &[u8], shows_port: bool) -> Option<String> {
    const INET: u8 = 2;
    const INET6: u8 = 10;
    let (&[family, _, high, low], rest) = bytes.split_first_chunk()?;
    let port = u16::from_be_bytes([high, low]);
    let address: std::net::IpAddr = match family {
        INET => (*rest.first_chunk::<4>()?).into(),
        INET6 => (*rest.get(4..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some(if shows_port {
        std::net::SocketAddr::new(address, port).to_string()
    } else {
        address.to_string()
    })
}
