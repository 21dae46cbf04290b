//! Gathering records into chunks, with the line that each came from.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::BinaryArray;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::SchemaRef;
use brackish_error::{Code, Error, Result, ensure};
use brackish_runtime::BATCH_ROWS;
use brackish_schemas::decode::Decoded;
use brackish_schemas::{Encoding, MAX_RECORD_BYTES};

const CHUNK_BYTES: usize = 4 << 20;
/// How many bad rows a refusal lists.
const LISTED: usize = 10;

pub struct Chunk {
    pub values: BinaryArray,
    pub encodings: Vec<Encoding>,
    /// Of a Parquet or Avro file.
    pub schema: Option<SchemaRef>,
    input: Arc<str>,
    unit: &'static str,
    lines: Vec<u64>,
    /// What the reader knows about broken rows, which is more than their records show.
    causes: HashMap<usize, String>,
}

impl Chunk {
    pub fn refuse_bad(&self, decoded: &Decoded) -> Result<()> {
        if decoded.bad.is_empty() {
            return Ok(());
        }
        let describe = |(row, cause): (&usize, &String)| {
            format!("{}, {} {}: {}", self.input, self.unit, self.lines[*row], self.causes.get(row).unwrap_or(cause))
        };
        let mut listed: Vec<String> = decoded.bad.iter().take(LISTED).map(describe).collect();
        listed.extend((decoded.bad.len() > LISTED).then(|| "and more".to_owned()));
        Err(Error::new(Code::BadRows, listed.join("\n")))
    }
}

pub struct Chunker<'a> {
    /// A reader appends a record's bytes here, and then calls [`Self::end_record`].
    pub bytes: Vec<u8>,
    /// What a record's number counts.
    pub unit: &'static str,
    pub schema: Option<SchemaRef>,
    input: Arc<str>,
    ends: Vec<i32>,
    encodings: Vec<Encoding>,
    lines: Vec<u64>,
    causes: HashMap<usize, String>,
    notes: Vec<String>,
    /// Returns false once it wants no more.
    take: &'a mut dyn FnMut(Chunk) -> bool,
}

impl<'a> Chunker<'a> {
    pub fn new(input: &str, take: &'a mut dyn FnMut(Chunk) -> bool) -> Self {
        Self {
            bytes: Default::default(),
            unit: "line",
            schema: None,
            input: input.into(),
            ends: vec![0],
            encodings: Default::default(),
            lines: Default::default(),
            causes: Default::default(),
            notes: Default::default(),
            take,
        }
    }

    pub fn note(&mut self, note: String) {
        self.notes.push(format!("{}: {note}", self.input));
    }

    /// The bytes of the record that has not ended yet.
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.ends[self.ends.len() - 1] as usize..]
    }

    pub fn discard_pending(&mut self) {
        self.bytes.truncate(self.bytes.len() - self.pending().len());
    }

    pub fn check_size(&self, size: usize, line: u64) -> Result<()> {
        ensure!(
            size <= MAX_RECORD_BYTES,
            Invalid,
            "the record at {} {line} is longer than the limit of {MAX_RECORD_BYTES} bytes; if it is a document that \
             holds records, name their path with --records",
            self.unit
        );
        Ok(())
    }

    pub fn end_record(&mut self, encoding: Encoding, line: u64) -> Result<()> {
        self.check_size(self.pending().len(), line)?;
        self.ends.push(self.bytes.len() as i32);
        self.encodings.push(encoding);
        self.lines.push(line);
        if self.lines.len() == BATCH_ROWS || self.bytes.len() >= CHUNK_BYTES { self.send() } else { Ok(()) }
    }

    pub fn broken_row(&mut self, raw: &[u8], line: u64, cause: String) -> Result<()> {
        self.discard_pending();
        self.causes.insert(self.lines.len(), cause);
        self.bytes.extend_from_slice(raw);
        self.end_record(Encoding::BrokenRow, line)
    }

    fn send(&mut self) -> Result<()> {
        let room = Vec::with_capacity(self.bytes.capacity().min(2 * CHUNK_BYTES));
        let bytes = std::mem::replace(&mut self.bytes, room);
        let ends = std::mem::replace(&mut self.ends, vec![0]);
        let chunk = Chunk {
            values: BinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None),
            encodings: std::mem::take(&mut self.encodings),
            schema: self.schema.clone(),
            input: Arc::clone(&self.input),
            unit: self.unit,
            lines: std::mem::take(&mut self.lines),
            causes: std::mem::take(&mut self.causes),
        };
        ensure!((self.take)(chunk), "nothing more is wanted");
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<String>> {
        if !self.lines.is_empty() {
            self.send()?;
        }
        Ok(self.notes)
    }
}
