//! Failures as rows. A row that divides by zero adds a message, and removing the row takes the message back.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, SchemaRef};
use brackish_error::{Result, ensure};
use datafusion::error::DataFusionError;
use xxhash_rust::xxh3::xxh3_64;

use crate::pipeline::catching_panics;
use crate::rows::{numbered, of_columns};
use crate::{Hashed, explain};

/// Each is found by itself, which takes far longer than a row that works.
const MAX_FAILURES: usize = 100_000;

#[derive(Default)]
pub struct Failures {
    hashes: Vec<u64>,
    causes: Vec<String>,
    signs: Vec<bool>,
}

impl Failures {
    pub(super) fn schema() -> SchemaRef {
        numbered([DataType::Utf8, DataType::Boolean])
    }

    /// A cause, from some of the changes to an index of failures, unless all have been taken back.
    pub fn standing(changes: Hashed) -> Result<Option<String>> {
        let standing = changes.cancelled()?;
        Ok(standing.rows.column(0).as_string::<i32>().iter().flatten().next().map(str::to_owned))
    }

    pub(super) fn len(&self) -> usize {
        self.hashes.len()
    }

    pub(super) fn of_key(&mut self, hash: u64, cause: String) -> Result<()> {
        self.push(hash, cause, true)
    }

    pub(super) fn of_row(&mut self, cause: String, is_added: bool) -> Result<()> {
        self.push(xxh3_64(cause.as_bytes()), cause, is_added)
    }

    fn push(&mut self, hash: u64, cause: String, is_added: bool) -> Result<()> {
        ensure!(self.len() < MAX_FAILURES, DataLimit, "more than {MAX_FAILURES} rows fail at once, as with: {cause}");
        self.hashes.push(hash);
        self.causes.push(cause);
        self.signs.push(is_added);
        Ok(())
    }

    pub fn into_changes(self) -> Result<Hashed> {
        let columns: Vec<ArrayRef> =
            vec![Arc::new(StringArray::from(self.causes)), Arc::new(BooleanArray::from(self.signs))];
        Hashed::with_hashes(of_columns(columns, self.hashes.len())?, self.hashes)
    }
}

/// What `run` makes of the rows on which it works, in their order. `failed` gets the number of each other row and the
/// cause. A batch that fails is halved, so neither depends on how rows are batched.
pub fn try_rows(
    rows: &RecordBatch,
    run: impl Fn(&RecordBatch) -> Result<RecordBatch, DataFusionError>,
    mut failed: impl FnMut(usize, String) -> Result<()>,
) -> Result<Vec<RecordBatch>> {
    let mut done = Vec::new();
    let mut waiting = Vec::from_iter((rows.num_rows() > 0).then_some(0..rows.num_rows()));
    while let Some(part) = waiting.pop() {
        match catching_panics(|| run(&rows.slice(part.start, part.len()))) {
            Ok(result) => done.push(result),
            Err(error) if part.len() == 1 => failed(part.start, explain(&error))?,
            Err(_) => {
                let middle = part.start + part.len() / 2;
                waiting.extend([middle..part.end, part.start..middle]);
            }
        }
    }
    Ok(done)
}
