//! From a file or a request's body to records. Each row becomes a JSON object of all its fields.

mod chunk;
mod columnar;
mod csv;
mod header;
mod json;
mod location;
mod source;

use std::sync::mpsc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;
use brackish_error::{Error, Result, bail, ensure, err};
use brackish_schemas::decode::{Decoded, Decoder};

pub use chunk::Chunk;
pub use location::Location;
pub use source::{Format, Input, Layout, encoding, is_compressed, peek};

use chunk::Chunker;
use source::Opened;

/// The largest reference table, in memory. Every process holds each one whole.
const MAX_TABLE_BYTES: usize = 256 << 20;

/// Hands `input` to `take` in chunks. Returns notes on what was passed over.
pub fn read(input: Input, decoder: &Decoder, mut take: impl FnMut(Chunk) -> Result<()>) -> Result<Vec<String>> {
    let name = input.name.clone();
    let read = if input.is_short {
        let mut refusal = None;
        let read = split(input, decoder, &mut |chunk| take(chunk).map_err(|error| refusal = Some(error)).is_ok());
        refusal.map_or(Ok(read), Err)?
    } else {
        let (sender, chunks) = mpsc::sync_channel(2);
        let declared = Decoder::new(decoder.columns(), brackish_schemas::Tz::UTC);
        // Not scoped: after a bad row, nobody should wait for a pipe that has gone quiet.
        let reader = std::thread::spawn(move || split(input, &declared, &mut |chunk| sender.send(chunk).is_ok()));
        chunks.into_iter().try_for_each(&mut take)?;
        reader.join().unwrap_or_else(|_| Err(err!(Invalid, "the file is damaged")))
    };
    read.map_err(|error| err!(Invalid, "{name}: {error:#}"))
}

fn split(input: Input, declared: &Decoder, take: &mut dyn FnMut(Chunk) -> bool) -> Result<Vec<String>> {
    let mut chunker = Chunker::new(&input.name, take);
    let Layout { header, records } = input.layout.clone();
    let read = input.open().and_then(|opened| match opened {
        Opened::Json(..) if header == Some(false) => {
            bail!(Invalid, "this is JSON, and only CSV can be read without a header")
        }
        Opened::Json(text, lines) => json::read(text, lines, records.as_deref(), &mut chunker),
        _ if records.is_some() => bail!(Invalid, "only a JSON document has a path to its records"),
        Opened::Table(text, separator) => csv::read(text, separator, header.unwrap_or(true), declared, &mut chunker),
        Opened::Parquet(file) => columnar::read_parquet(file, declared, &mut chunker),
        Opened::Avro(bytes) => columnar::read_avro(bytes, declared, &mut chunker),
    });
    // A bad row before the place where reading failed is likely the cause, so it goes first.
    let notes = chunker.finish()?;
    read.map(|()| notes)
}

/// Reads a whole reference table. Also returns warnings.
pub fn read_table(input: Input, decoder: &Decoder) -> Result<(RecordBatch, Vec<String>)> {
    let schema =
        std::sync::Arc::new(Schema::new(decoder.columns().iter().map(|column| column.arrow()).collect::<Vec<_>>()));
    let mut absences = Absences::new(&input, decoder.columns());
    let mut parts = Vec::new();
    let mut bytes = 0;
    let mut warnings = read(input, decoder, |chunk| {
        let decoded = decoder.decode(&chunk.values, &chunk.encodings);
        absences.note(&decoded);
        chunk.refuse_bad(&decoded)?;
        let part = RecordBatch::try_new(schema.clone(), decoded.columns)?;
        bytes += part.get_array_memory_size();
        ensure!(
            bytes <= MAX_TABLE_BYTES,
            Invalid,
            "the table is larger than the limit of {MAX_TABLE_BYTES} bytes in memory"
        );
        parts.push(part);
        Ok(())
    })?;
    warnings.extend(absences.warning()?);
    Ok((concat_batches(&schema, &parts)?, warnings))
}

/// The declared columns that no record of an input has had so far.
pub(crate) struct Absences {
    input: String,
    columns: Vec<Option<String>>,
    records: usize,
    bad: usize,
}

impl Absences {
    pub fn new(input: &Input, columns: &[brackish_schemas::Column]) -> Self {
        let columns = columns.iter().map(|column| Some(column.name.clone())).collect();
        Self { input: input.name.clone(), columns, records: 0, bad: 0 }
    }

    pub fn note(&mut self, decoded: &Decoded) {
        self.records += decoded.columns.first().map_or(0, |column| column.len());
        self.bad += decoded.bad.len();
        self.columns
            .iter_mut()
            .zip(&decoded.present)
            .filter(|(_, present)| **present)
            .for_each(|(name, _)| *name = None);
    }

    /// A table whose rows have none of the declared fields is refused. A stream's are bad one by one.
    pub fn warning(self) -> Result<Option<String>> {
        let input = self.input;
        let declared = self.columns.len();
        let absent: Vec<String> = self.columns.into_iter().flatten().collect();
        let names = absent.join("`, `");
        if self.records == 0 {
            Ok(Some(format!("{input} has no rows")))
        } else if absent.len() == declared && self.bad < self.records {
            let message = format!(
                "{input} has no field for any declared column (`{names}`); each record must be an object with those fields"
            );
            Err(Error::invalid(message))
        } else {
            Ok((!absent.is_empty() && self.bad < self.records)
                .then(|| format!("{input} has no field for `{names}`, which will be null")))
        }
    }
}
