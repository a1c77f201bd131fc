//! The values of a print format's expressions in one sample.
//!
//! As in perf, numbers have 64 bits and no sign. `None` means that the sample has no such value.

use std::borrow::Cow;

use auxtrace_images::{AddressSpaces, View};

use super::Catalogue;
use super::format::{Format, little_endian, truncate};
use super::parse::{Expr, Helper};
use crate::text::hex_bytes;

pub(super) struct Scope<'a> {
    pub catalogue: &'a Catalogue,
    pub format: &'a Format,
    pub raw: &'a [u8],
    pub code: (&'a AddressSpaces, View),
}

pub(super) enum Value<'a> {
    Number(u64),
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Scope<'a> {
    pub fn number(&self, expr: &'a Expr) -> Option<u64> {
        match self.value(expr)? {
            Value::Number(number) => Some(number),
            Value::Bytes(_) => None,
        }
    }

    pub fn bytes(&self, expr: &'a Expr) -> Option<Cow<'a, [u8]>> {
        match self.value(expr)? {
            Value::Bytes(bytes) => Some(bytes),
            Value::Number(_) => None,
        }
    }

    pub fn value(&self, expr: &'a Expr) -> Option<Value<'a>> {
        let fields = &self.format.fields;
        Some(Value::Number(match expr {
            Expr::Unknown | Expr::Braces(_) => return None,
            Expr::Number(number) => *number,
            Expr::Text(text) => return Some(Value::Bytes(text.into())),
            Expr::Field(field) if fields[*field].is_scalar() => fields[*field].number(self.raw)?,
            Expr::Field(field) => {
                return Some(Value::Bytes(fields[*field].bytes(self.raw)?.into()));
            }
            Expr::Element(field, index) => fields[*field].element(self.raw, self.number(index)?)?,
            Expr::Cast(size, inner) => truncate(self.number(inner)?, *size),
            Expr::Unary("-", inner) => self.number(inner)?.wrapping_neg(),
            Expr::Unary("!", inner) => (self.number(inner)? == 0).into(),
            Expr::Unary("~", inner) => !self.number(inner)?,
            Expr::Unary(_, inner) => self.number(inner)?,
            Expr::Chain(first, rest) => {
                rest.iter().try_fold(self.number(first)?, |left, (sign, right)| {
                    apply(left, sign, self.number(right)?)
                })?
            }
            Expr::Choice(parts) => {
                return self.value(&parts[if self.number(&parts[0])? == 0 { 2 } else { 1 }]);
            }
            Expr::Call(helper, arguments) => return self.call(*helper, arguments),
        }))
    }

    fn call(&self, helper: Helper, arguments: &'a [Expr]) -> Option<Value<'a>> {
        let text = match (helper, arguments) {
            (Helper::Same, [first, ..]) => return self.value(first),
            (Helper::Length, [array]) => {
                return Some(Value::Number(self.bytes(array)?.len() as u64));
            }
            (Helper::Bitmask, [mask]) => {
                let mask = self.bytes(mask)?;
                let words = mask.chunks(4).rev().filter_map(little_endian);
                words.map(|word| format!("{word:08x}")).collect::<Vec<_>>().join(",").into_bytes()
            }
            (Helper::Symbolic, [value, table @ ..]) => {
                let value = self.number(value)?;
                let name = self.entries(table).find(|entry| entry.0 == value);
                name.map_or_else(|| format!("{value:#x}").into_bytes(), |entry| entry.1.to_vec())
            }
            (Helper::Flags, [value, separator, table @ ..]) => {
                let (mut left, mut names) = (self.number(value)?, Vec::new());
                for (bits, name) in self.entries(table) {
                    if bits != 0 && left & bits == bits {
                        names.push(name.to_vec());
                        left &= !bits;
                    }
                }
                names.extend((left != 0).then(|| format!("{left:#x}").into_bytes()));
                names.join(&*self.bytes(separator)?)
            }
            (Helper::Hex(separator), [array, length]) => {
                let (array, length) = (self.bytes(array)?, self.number(length)? as usize);
                hex_bytes(array.get(..length)?, separator).to_string().into_bytes()
            }
            (Helper::Array, [array, count, size]) => {
                let size = self.number(size).filter(|size| (1..=8).contains(size))? as usize;
                let array = self.bytes(array)?;
                let items = array.chunks_exact(size).take(self.number(count)? as usize);
                let items = items.filter_map(little_endian).map(|item| format!("{item:#x}"));
                format!("{{{}}}", items.collect::<Vec<_>>().join(",")).into_bytes()
            }
            _ => return None,
        };
        Some(Value::Bytes(text.into()))
    }

    /// Those whose values are known.
    fn entries(&self, table: &'a [Expr]) -> impl Iterator<Item = (u64, &'a [u8])> {
        table.iter().filter_map(|entry| {
            let Expr::Braces(pair) = entry else { return None };
            let [value, Expr::Text(name)] = &pair[..] else { return None };
            Some((self.number(value)?, &name[..]))
        })
    }
}

fn apply(left: u64, sign: &str, right: u64) -> Option<u64> {
    let shift = u32::try_from(right).unwrap_or(u32::MAX);
    Some(match sign {
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "<" => (left < right).into(),
        ">" => (left > right).into(),
        "<=" => (left <= right).into(),
        ">=" => (left >= right).into(),
        "<<" => left.unbounded_shl(shift),
        ">>" => left.unbounded_shr(shift),
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        _ => left.checked_rem(right)?,
    })
}
