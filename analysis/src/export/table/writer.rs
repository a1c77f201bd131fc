//! Writes rows of numbers as Parquet, one row group at a time.

use std::io::{self, Write};
use std::sync::Arc;

use auxtrace_decode::{Decoder, Shard};
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use rustc_hash::FxHashMap;

use crate::stacks::{FunctionId, Functions};
use crate::{escape, json};

/// Raised when a column goes or changes its meaning.
const VERSION: &str = "1";
const GROUP_ROWS: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Number,
    Address,
    Flag,
    /// Its cells come from [`Table::text`].
    Text,
}

/// A column's cells in the row group in hand.
#[derive(Default)]
struct Cells {
    /// For each row, 0 if it is null.
    levels: Vec<i16>,
    values: Vec<i64>,
}

pub(super) struct Table<W: Write + Send, const N: usize> {
    file: SerializedFileWriter<W>,
    columns: [(Kind, Cells); N],
    texts: Vec<ByteArray>,
    text_numbers: FxHashMap<Box<[u8]>, u64>,
    /// The cells for each function's name and image.
    functions: FxHashMap<FunctionId, [Option<u64>; 2]>,
}

impl<W: Write + Send, const N: usize> Table<W, N> {
    pub fn new(
        decoder: &Decoder<'_>,
        shard: Option<Shard>,
        name: &str,
        columns: [(&str, Kind); N],
        out: W,
    ) -> io::Result<Self> {
        let trace = decoder.trace();
        let fields = columns.map(|(name, kind)| match kind {
            Kind::Number => format!("optional int64 {name};"),
            Kind::Address => format!("optional int64 {name} (integer(64, false));"),
            Kind::Flag => format!("optional boolean {name};"),
            Kind::Text => format!("optional binary {name} (string);"),
        });
        let schema = parse_message_type(&format!("message {name} {{ {} }}", fields.concat()));
        let unit = json::time_unit(trace.time_base());
        let emulated = trace.is_emulated().then_some(("auxtrace.emulated", "true"));
        let facts = [("auxtrace.version", VERSION), ("auxtrace.time_unit", unit)]
            .into_iter()
            .chain(emulated)
            .map(|(key, value)| (key, value.to_owned()))
            .chain(shard.into_iter().flat_map(|shard| place_in_set(decoder, shard)))
            .map(|(key, value)| KeyValue::new(key.into(), value));
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(Some(facts.collect()));
        // Comparing every name is slow, and their range in a row group rules nothing out.
        for (name, _) in columns.iter().filter(|(_, kind)| *kind == Kind::Text) {
            properties =
                properties.set_column_statistics_enabled((*name).into(), EnabledStatistics::None);
        }
        let file = schema.and_then(|schema| {
            SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))
        });
        Ok(Self {
            file: file.map_err(cause)?,
            columns: columns.map(|(_, kind)| (kind, Cells::default())),
            texts: Vec::new(),
            text_numbers: FxHashMap::default(),
            functions: FxHashMap::default(),
        })
    }

    /// The cell for some text, which is null if that is empty.
    pub fn text(&mut self, text: impl AsRef<[u8]>) -> Option<u64> {
        let text = Some(text.as_ref()).filter(|text| !text.is_empty())?;
        self.text_numbers.get(text).copied().or_else(|| {
            let number = self.texts.len() as u64;
            self.texts.push(escape(text).as_ref().into());
            self.text_numbers.insert(text.into(), number);
            Some(number)
        })
    }

    /// The cells for a function's name and its image's.
    pub fn function(&mut self, functions: &Functions, id: FunctionId) -> [Option<u64>; 2] {
        self.functions.get(&id).copied().unwrap_or_else(|| {
            let function = functions.get(id);
            let cells = [self.text(&*function.name()), self.text(function.image_name())];
            self.functions.insert(id, cells);
            cells
        })
    }

    pub fn push(&mut self, row: [Option<u64>; N]) -> io::Result<()> {
        for ((_, cells), cell) in self.columns.iter_mut().zip(row) {
            cells.levels.push(cell.is_some().into());
            cells.values.extend(cell.map(|value| value as i64));
        }
        if self.columns[0].1.levels.len() == GROUP_ROWS {
            self.write_group().map_err(cause)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        if !self.columns[0].1.levels.is_empty() {
            self.write_group().map_err(cause)?;
        }
        self.file.close().map(drop).map_err(cause)
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let mut group = self.file.next_row_group()?;
        for (kind, cells) in &mut self.columns {
            let Some(column) = group.next_column()? else { break };
            match kind {
                Kind::Number | Kind::Address => cells.write::<Int64Type>(column, |value| value),
                Kind::Flag => cells.write::<BoolType>(column, |value| value != 0),
                Kind::Text => {
                    cells.write::<ByteArrayType>(column, |text| self.texts[text as usize].clone())
                }
            }?;
        }
        group.close().map(drop)
    }
}

impl Cells {
    fn write<T: DataType>(
        &mut self,
        mut column: SerializedColumnWriter<'_>,
        convert: impl Fn(i64) -> T::T,
    ) -> Result<(), ParquetError> {
        let values: Vec<_> = self.values.drain(..).map(convert).collect();
        column.typed::<T>().write_batch(&values, Some(&self.levels), None)?;
        self.levels.clear();
        column.close()
    }
}

/// The metadata by which a reader can tell that a data set has each shard once.
fn place_in_set(decoder: &Decoder<'_>, shard: Shard) -> [(&'static str, String); 3] {
    [
        ("auxtrace.shard", shard.to_string()),
        ("auxtrace.recording", format!("{:032x}", decoder.trace().fingerprint())),
        ("auxtrace.selection", format!("{:032x}", decoder.fingerprint())),
    ]
}

/// The failure to write that lies behind `error`, if that is what it is.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(error) => error.downcast().map_or_else(io::Error::other, |it| *it),
        error => io::Error::other(error),
    }
}

/// The cell for a process or thread id.
pub(super) fn id(id: Option<i32>) -> Option<u64> {
    id?.try_into().ok()
}

/// The cell for a time or an address, which is 0 when it is unknown.
pub(super) fn known(value: u64) -> Option<u64> {
    (value != 0).then_some(value)
}
