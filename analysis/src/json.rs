//! What all JSON output has in common.

use std::borrow::Cow;
use std::io::{self, Write};

use auxtrace_decode::TimeBase;
use serde::{Serialize, Serializer};
use serde_json::Value;

/// It rises only when a key changes its meaning or goes.
pub const VERSION: u32 = 1;

pub fn time_unit(base: TimeBase) -> &'static str {
    if base == TimeBase::Nanoseconds { "ns" } else { "ticks" }
}

pub fn write(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

/// Adds the key `emulated` if it is so.
pub fn mark_emulated(object: &mut Value, is_emulated: bool) {
    if is_emulated {
        object["emulated"] = true.into();
    }
}

/// An object of which there may be many. Unlike a [`Value`], it hashes and copies no key.
pub struct Object(Vec<(Cow<'static, str>, Value)>);

impl Object {
    pub fn new() -> Self {
        Self(Vec::with_capacity(16))
    }

    pub fn set(&mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Value>) {
        self.0.push((key.into(), value.into()));
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        object.0.into_iter().collect()
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// A list whose items are made as they are written: there may be millions.
pub struct Streamed<F>(pub F);

impl<F: Fn() -> Items, Items: Iterator<Item: Serialize>> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}
