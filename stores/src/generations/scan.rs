//! Reading a generation's files of events or of set-aside records.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use brackish_compute::BatchSource;
use brackish_error::{Error, Result};
use brackish_runtime::{BATCH_BYTES, BATCH_ROWS, blocking, cores};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::PeriodFile;
use crate::parquet_file;
use crate::storage::Storage;

/// Small files are read this many at a time, and make one batch.
const FILES_AT_ONCE: usize = 64;

/// Reads files, in as many parts as there are cores.
pub fn in_parts(storage: &Storage, files: Vec<PeriodFile>, columns: Option<&[usize]>) -> Vec<BatchSource> {
    let part = |files: &[PeriodFile]| -> BatchSource {
        let storage = storage.clone();
        let files = files.to_vec();
        let columns = columns.map(<[usize]>::to_vec);
        Arc::new(move || read_files(storage.clone(), &files, columns.clone(), 1))
    };
    files.chunks(files.len().div_ceil(cores()).max(1)).map(part).collect()
}

/// Reads files in their order, on all cores.
pub fn in_order(storage: &Storage, files: &[PeriodFile], columns: &[usize]) -> BoxStream<'static, Result<RecordBatch>> {
    read_files(storage.clone(), files, Some(columns.to_vec()), cores() + 1)
}

/// The same on one core.
pub fn one_by_one(
    storage: &Storage,
    files: &[PeriodFile],
    columns: &[usize],
) -> BoxStream<'static, Result<RecordBatch>> {
    read_files(storage.clone(), files, Some(columns.to_vec()), 1)
}

fn read_files(
    storage: Storage,
    files: &[PeriodFile],
    columns: Option<Vec<usize>>,
    at_once: usize,
) -> BoxStream<'static, Result<RecordBatch>> {
    let mut groups: Vec<Vec<PeriodFile>> = Vec::new();
    for file in files {
        let has_room = |group: &Vec<PeriodFile>| {
            group.len() < FILES_AT_ONCE
                && group.iter().chain([file]).map(|file| file.rows).sum::<u64>() <= BATCH_ROWS as u64
                && group.iter().chain([file]).map(|file| file.decoded_bytes).sum::<u64>() <= BATCH_BYTES as u64
        };
        match groups.last_mut() {
            Some(group) if has_room(group) => group.push(file.clone()),
            _ => groups.push(vec![file.clone()]),
        }
    }
    let read = move |group: Vec<PeriodFile>| {
        let storage = storage.clone();
        let columns = columns.clone();
        async move {
            let contents = storage.read_all(group.into_iter().map(|file| file.file).collect()).await?;
            let rows = blocking(move || {
                let parts = contents.into_iter().map(|content| parquet_file::decode(content, columns.as_deref()));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                Ok(concat_batches(parts[0].schema_ref(), &parts)?)
            });
            let rows = rows.await?;
            let starts = (0..rows.num_rows()).step_by(BATCH_ROWS);
            Ok::<_, Error>(stream::iter(
                starts.map(move |first| Ok(rows.slice(first, BATCH_ROWS.min(rows.num_rows() - first)))),
            ))
        }
    };
    stream::iter(groups).map(read).buffered(at_once).try_flatten().boxed()
}
