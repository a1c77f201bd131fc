//! A tracepoint's `format` file: where its fields are, and how to print them.

use std::io::Write;

use super::parse::{self, Print};
use crate::text::hex_bytes;

pub(super) struct Format {
    pub name: String,
    pub fields: Vec<Field>,
    /// Or what is wrong with the format, as the rest of a sentence about it.
    pub print: Result<Print, String>,
}

pub(super) struct Field {
    name: String,
    offset: usize,
    size: usize,
    is_signed: bool,
    is_text: bool,
    shape: Shape,
    /// The bytes in each element of an array.
    element: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Scalar,
    Array,
    /// It holds the length of its data, and the offset from the start of the sample.
    Located,
    /// The same, with the offset from its own end.
    Relative,
}

impl Format {
    /// With its ID, which is its events' `config`.
    pub fn parse(text: &[u8]) -> Option<(u64, Self)> {
        let text = String::from_utf8_lossy(text);
        let (head, print) = text.split_once("\nprint fmt:").unzip();
        let lines = head.unwrap_or(&text).lines().map(str::trim);
        let value = |key| lines.clone().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let declared = lines.clone().filter_map(|line| line.strip_prefix("field:"));
        let fields: Vec<_> = declared.clone().filter_map(Field::parse).collect();
        let print = match print {
            _ if fields.len() < declared.count() => Err("has a corrupt field".into()),
            Some(print) => parse::print_format(print, &fields),
            None => Err("is cut short".into()),
        };
        Some((value("ID:")?.parse().ok()?, Self { name: value("name:")?.into(), fields, print }))
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.is_named(name))
    }

    /// `name=value` for each field but those that all tracepoints have.
    pub fn list_fields(&self, raw: &[u8]) -> Vec<u8> {
        let own = self.fields.iter().filter(|field| !field.name.starts_with("common_"));
        own.map(|field| field.describe(raw)).collect::<Vec<_>>().join(&b' ')
    }
}

impl Field {
    /// Such as `char comm[16]; offset:8; size:16; signed:0;`.
    fn parse(line: &str) -> Option<Self> {
        let (declaration, rest) = line.split_once(';')?;
        let value = |key| {
            let text = rest.split(';').find_map(|part| part.trim().strip_prefix(key))?;
            text.parse::<u16>().ok().map(usize::from)
        };
        let bounds = declaration.strip_suffix(']').and_then(|it| it.rsplit_once('['));
        let (kind, name) = bounds.map_or(declaration, |it| it.0).rsplit_once([' ', '*'])?;
        let size = value("size:")?;
        let shape = match kind.split(' ').next() {
            Some("__data_loc") => Shape::Located,
            Some("__rel_loc") => Shape::Relative,
            _ if bounds.is_some() || !matches!(size, 1 | 2 | 4 | 8) => Shape::Array,
            _ => Shape::Scalar,
        };
        let length = bounds.and_then(|it| it.1.parse().ok());
        Some(Self {
            name: name.to_owned(),
            offset: value("offset:")?,
            size,
            is_signed: value("signed:") == Some(1),
            is_text: kind.contains("char") && !kind.contains("unsigned"),
            shape,
            element: (length.and_then(|length| size.checked_div(length)))
                .unwrap_or_else(|| size_of_type(kind).unwrap_or(8)),
        })
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name == name
    }

    pub fn is_scalar(&self) -> bool {
        self.shape == Shape::Scalar
    }

    pub fn bytes<'a>(&self, raw: &'a [u8]) -> Option<&'a [u8]> {
        let end = self.offset + self.size;
        let base = match self.shape {
            Shape::Array if self.size == 0 => return raw.get(self.offset..),
            Shape::Scalar | Shape::Array => return raw.get(self.offset..end),
            Shape::Located => 0,
            Shape::Relative => end,
        };
        let place = self.number(raw)? as u32 as usize;
        raw.get(base + (place & 0xffff)..)?.get(..place >> 16)
    }

    /// As in perf, the sign is not extended.
    pub fn number(&self, raw: &[u8]) -> Option<u64> {
        little_endian(raw.get(self.offset..self.offset + self.size)?)
    }

    pub fn element(&self, raw: &[u8], index: u64) -> Option<u64> {
        let start = usize::try_from(index).ok()?.checked_mul(self.element)?;
        little_endian(self.bytes(raw)?.get(start..)?.get(..self.element)?)
    }

    fn describe(&self, raw: &[u8]) -> Vec<u8> {
        let mut out = format!("{}=", self.name).into_bytes();
        let _ = match (self.bytes(raw), self.number(raw).filter(|_| self.is_scalar())) {
            (None, _) => write!(out, "[cut]"),
            (_, Some(it)) if self.is_signed => write!(out, "{}", extend_sign(it, self.size)),
            (_, Some(it)) if it > u32::MAX.into() => write!(out, "{it:#x}"),
            (_, Some(it)) => write!(out, "{it}"),
            (Some(bytes), _) if self.is_text => out.write_all(until_nul(bytes)),
            (Some(bytes), _) => write!(out, "[{}]", hex_bytes(bytes, " ")),
        };
        out
    }
}

/// The size of a C type, if it is less than eight bytes on every machine.
pub(super) fn size_of_type(kind: &str) -> Option<usize> {
    let size = |word: &str| match word.trim_start_matches('_') {
        "char" | "u8" | "s8" | "bool" => Some(1),
        "short" | "u16" | "s16" => Some(2),
        "int" | "u32" | "s32" => Some(4),
        _ => None,
    };
    kind.split([' ', '[']).find_map(size).filter(|_| !kind.contains('*') && !kind.contains("long"))
}

pub(super) fn little_endian(bytes: &[u8]) -> Option<u64> {
    (bytes.len() <= 8).then(|| bytes.iter().rfold(0, |all, &byte| all << 8 | u64::from(byte)))
}

/// Keeps the low `size` bytes, from 1 to 8.
pub(super) fn truncate(value: u64, size: usize) -> u64 {
    value & u64::MAX >> (64 - 8 * size)
}

pub(super) fn extend_sign(value: u64, size: usize) -> i64 {
    let spare = 64 - 8 * size;
    (value << spare).cast_signed() >> spare
}

pub(super) fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}
