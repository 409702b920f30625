//! Rows as a Parquet file, one row group in memory at a time, encoded on a thread of its own.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::{mem, thread};

use parquet::basic::{Compression, Encoding};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::view::{Column, Datum, Rows, Schema};

/// The size of DuckDB's own row groups.
const GROUP_ROWS: usize = 122_880;

/// One column of a row group. Only the list for its type is used.
#[derive(Clone, Default)]
struct Chunk {
    /// For each row, 1 if it has a value.
    present: Vec<i16>,
    /// The values of an integer column, or the lengths in a text column.
    ints: Vec<i64>,
    reals: Vec<f64>,
    bools: Vec<bool>,
    text: Vec<u8>,
}

/// A file being written.
pub struct Writer {
    group: Vec<Chunk>,
    groups: mpsc::SyncSender<Vec<Chunk>>,
    encoder: thread::JoinHandle<Result<()>>,
}

impl Writer {
    /// Starts a table in `out`.
    pub fn new(schema: &'static Schema, out: impl Write + Send + 'static) -> Self {
        let (groups, to_encode) = mpsc::sync_channel(0);
        let encoder = thread::spawn(move || encode(schema, to_encode, out));
        Self { group: vec![Chunk::default(); schema.columns.len()], groups, encoder }
    }

    /// Ends the file, or tells why it could not be written.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush();
        drop(self.groups);
        Ok(self.encoder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    }

    #[cold]
    fn flush(&mut self) {
        if !self.group[0].present.is_empty() {
            // If the encoder has gone, `finish` tells why.
            _ = self.groups.send(self.group.iter_mut().map(mem::take).collect());
        }
    }
}

impl Rows for Writer {
    #[inline]
    fn push(&mut self, row: &[Datum]) {
        assert_eq!(row.len(), self.group.len());
        for (chunk, datum) in self.group.iter_mut().zip(row) {
            chunk.present.push(i16::from(!matches!(datum, Datum::Null)));
            match *datum {
                Datum::Int(number) => chunk.ints.push(number),
                Datum::Real(number) => chunk.reals.push(number),
                Datum::Bool(flag) => chunk.bools.push(flag),
                Datum::Text(text) => {
                    chunk.ints.push(text.len() as i64);
                    chunk.text.extend_from_slice(text.as_bytes());
                }
                Datum::Null => {}
            }
        }
        if self.group[0].present.len() == GROUP_ROWS {
            self.flush();
        }
    }

    fn has_failed(&self) -> bool {
        self.encoder.is_finished()
    }
}

fn encode(
    schema: &Schema,
    groups: mpsc::Receiver<Vec<Chunk>>,
    out: impl Write + Send,
) -> Result<()> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk);
    let mut fields = String::new();
    for &(name, column) in schema.columns {
        let (physical, logical) = match column {
            Column::Int => ("int64", ""),
            Column::Real => ("double", ""),
            Column::Bool => ("boolean", ""),
            Column::Text => ("binary", "(STRING)"),
        };
        fields += &format!("optional {physical} {name} {logical};");
        if column == Column::Int {
            properties = properties
                .set_column_dictionary_enabled(name.into(), false)
                .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    let message = parse_message_type(&format!("message {} {{ {fields} }}", schema.name))?;
    let mut file = SerializedFileWriter::new(out, Arc::new(message), Arc::new(properties.build()))?;
    for chunks in groups {
        let mut group = file.next_row_group()?;
        for (chunk, (_, kind)) in chunks.into_iter().zip(schema.columns) {
            let mut column = group.next_column()?.expect("the schema has it");
            let present = Some(&chunk.present[..]);
            match kind {
                Column::Int => column.typed::<Int64Type>().write_batch(&chunk.ints, present, None),
                Column::Real => {
                    column.typed::<DoubleType>().write_batch(&chunk.reals, present, None)
                }
                Column::Bool => column.typed::<BoolType>().write_batch(&chunk.bools, present, None),
                Column::Text => {
                    let (all, mut end) = (ByteArray::from(chunk.text), 0);
                    let texts = chunk.ints.iter().map(|&len| {
                        end += len as usize;
                        all.slice(end - len as usize, len as usize)
                    });
                    column.typed::<ByteArrayType>().write_batch(
                        &texts.collect::<Vec<_>>(),
                        present,
                        None,
                    )
                }
            }?;
            column.close()?;
        }
        group.close()?;
    }
    file.close().map(drop)
}
