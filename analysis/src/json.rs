//! What all JSON output has in common.

use std::borrow::Cow;
use std::io::{self, Write};

use auxtrace_decode::TimeBase;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::ser::{Formatter, PrettyFormatter};

use crate::crew::{Crew, ROWS_PER_JOB};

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

/// Writes one object, as [`write`] would. Its lists may have millions of items, which are made as
/// they are written.
pub(crate) struct Document<'a, W> {
    out: &'a mut W,
    formatter: PrettyFormatter<'static>,
    is_empty: bool,
    crew: Crew,
}

impl<'a, W: Write> Document<'a, W> {
    /// Begins with the entries of `head`.
    pub fn new(out: &'a mut W, head: &Value, threads: usize) -> io::Result<Self> {
        let mut formatter = PrettyFormatter::new();
        formatter.begin_object(out)?;
        let mut document = Self { out, formatter, is_empty: true, crew: Crew::new(threads) };
        document.entries(head)?;
        Ok(document)
    }

    pub fn entries(&mut self, object: &Value) -> io::Result<()> {
        object.as_object().into_iter().flatten().try_for_each(|(key, it)| self.entry(key, it))
    }

    pub fn entry(&mut self, key: &str, value: &impl Serialize) -> io::Result<()> {
        self.key(key)?;
        nested(self.out, &self.formatter, value)?;
        self.formatter.end_object_value(self.out)
    }

    /// An entry with what `describe` makes of each item.
    pub fn list<T: Send>(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = T>,
        describe: impl Fn(T) -> Object + Sync,
    ) -> io::Result<()> {
        self.key(key)?;
        self.formatter.begin_array(self.out)?;
        let (mut items, formatter) = (items.into_iter().enumerate(), self.formatter.clone());
        let jobs = std::iter::repeat_with(|| items.by_ref().take(ROWS_PER_JOB).collect::<Vec<_>>());
        let texts = self.crew.stream(jobs.take_while(|items| !items.is_empty()), |items| {
            let (mut text, mut formatter) = (Vec::new(), formatter.clone());
            for (nth, item) in items {
                formatter.begin_array_value(&mut text, nth == 0)?;
                nested(&mut text, &formatter, &describe(item))?;
            }
            io::Result::Ok(text)
        });
        for text in texts {
            self.out.write_all(&text?)?;
            self.formatter.end_array_value(self.out)?;
        }
        self.formatter.end_array(self.out)?;
        self.formatter.end_object_value(self.out)
    }

    pub fn end(mut self) -> io::Result<()> {
        self.formatter.end_object(self.out)?;
        writeln!(self.out)
    }

    fn key(&mut self, key: &str) -> io::Result<()> {
        self.formatter.begin_object_key(self.out, std::mem::take(&mut self.is_empty))?;
        nested(self.out, &self.formatter, &key)?;
        self.formatter.begin_object_value(self.out)
    }
}

/// Writes `value` at the depth that `formatter` has reached.
fn nested(
    out: &mut impl Write,
    formatter: &PrettyFormatter<'_>,
    value: &impl Serialize,
) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, formatter.clone()))?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_is_what_serde_json_would_write() {
        let describe = |number: usize| {
            let mut object = Object::new();
            object.set("n", json!([number, {}]));
            object
        };
        for (count, threads) in [(0, 2), (1, 2), (ROWS_PER_JOB + 1, 1), (30 * ROWS_PER_JOB, 3)] {
            let (mut found, mut expected) = (Vec::new(), Vec::new());
            let mut document = Document::new(&mut found, &json!({"a\n": [1]}), threads).unwrap();
            document.list("rows", 0..count, describe).unwrap();
            document.entry("z", &json!({"y": null})).unwrap();
            document.end().unwrap();
            let rows: Value = (0..count).map(|number| json!({"n": [number, {}]})).collect();
            write(&mut expected, &json!({"a\n": [1], "rows": rows, "z": {"y": null}})).unwrap();
            assert!(found == expected, "{count}");
        }
    }
}
