//! Writing one poll's records. One that is too large for the log is set aside, so that it does not stop those after it.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::BinaryArray;
use brackish_infra::input::BadInput;
use brackish_infra::log::Claim;
use brackish_infra::{BATCH_ROWS, Spool, Stores, blocking};
use brackish_schemas::{Encoding, MAX_RECORD_BYTES, Position};

/// How much of a record that is too large is kept, to know it by.
const KEPT_BYTES: usize = 4 << 10;
/// A log that refuses a record of this size is set up wrongly, and the record is not to blame.
const ALWAYS_FITS: usize = 64 << 10;

pub struct Write<'a> {
    stores: &'a Stores,
    stream: &'a str,
    records: Arc<Vec<Vec<u8>>>,
    encoding: Encoding,
    /// Longer records are set aside.
    limit: usize,
}

impl<'a> Write<'a> {
    pub fn new(stores: &'a Stores, stream: &'a str, records: Vec<Vec<u8>>, encoding: Encoding) -> Self {
        Self { stores, stream, records: Arc::new(records), encoding, limit: MAX_RECORD_BYTES }
    }

    /// `claimed` has the source's claim, and the cursor that follows the records. Returns `None` if the log refused a
    /// record as too large and wrote nothing. The next try then sets one more aside.
    pub async fn attempt(&mut self, claimed: Option<(&dyn Claim, &[u8])>) -> Result<Option<Position>> {
        let (stream, limit) = (self.stream, self.limit);
        let spool = spool(self.stores, stream, Arc::clone(&self.records), self.encoding, limit).await?;
        let written = match claimed {
            Some((claim, cursor)) => spool.commit_claimed(claim, cursor.to_vec()).await,
            None => spool.commit().await,
        };
        let sizes = self.records.iter().map(Vec::len);
        match written {
            // The log does not say which record it means. The largest is the likeliest.
            Err(error) if error.is::<BadInput>() => {
                self.limit = sizes.filter(|size| (ALWAYS_FITS + 1..=limit).contains(size)).max().ok_or(error)? - 1;
                Ok(None)
            }
            Err(error) => Err(error),
            Ok(receipt) => {
                for size in sizes.filter(|size| *size > limit) {
                    tracing::warn!("a record of {size} bytes or more is too large for `{stream}`, and is set aside");
                }
                Ok(Some(receipt.position))
            }
        }
    }
}

/// It ends between characters, so that text stays text.
fn start_of(record: &[u8]) -> &[u8] {
    let start = &record[..KEPT_BYTES];
    match std::str::from_utf8(start) {
        Err(error) if error.error_len().is_none() => &start[..error.valid_up_to()],
        _ => start,
    }
}

async fn spool(
    stores: &Stores,
    stream: &str,
    records: Arc<Vec<Vec<u8>>>,
    encoding: Encoding,
    limit: usize,
) -> Result<Spool> {
    let program = stores.current_program().await?;
    let stream = program.stream(stream)?;
    let mut spool = Spool::new(stream, stores.feed(&stream.definition)?, &stores.scratch, true).await?;
    let add = move || {
        for records in records.chunks(BATCH_ROWS) {
            let values = records.iter().map(|record| if record.len() > limit { start_of(record) } else { record });
            let encodings =
                records.iter().map(|record| if record.len() > limit { Encoding::TooLarge } else { encoding });
            spool.add(BinaryArray::from_iter_values(values), encodings.collect())?;
        }
        Ok(spool)
    };
    blocking(add).await
}
