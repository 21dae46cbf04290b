//! A record by which a reader can tell that a partition still has what was read from it.

use brackish_error::Result;
use brackish_schemas::{Encoding, Offset, Records, Time};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Cursor;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Landmark {
    pub offset: Offset,
    /// In microseconds.
    timestamp: i64,
    /// 0 for a record that has been erased, which the log may still have whole.
    value_hash: u64,
}

impl Landmark {
    pub fn all_of(records: &Records) -> impl DoubleEndedIterator<Item = Self> {
        (0..records.len()).map(|row| Self {
            offset: Offset(records.offsets.value(row)),
            timestamp: records.timestamps.value(row),
            value_hash: match records.encodings[row] {
                Encoding::Erased | Encoding::Items => 0,
                _ => xxh3_64(records.values.value(row)),
            },
        })
    }

    pub fn last_of(records: &Records) -> Option<Self> {
        Self::all_of(records).next_back()
    }

    /// As it would be after an erasure.
    pub fn erased(self) -> Self {
        Self { value_hash: 0, ..self }
    }

    pub fn time(&self) -> Time {
        Time(self.timestamp)
    }

    /// Whether it is still the last record before `end`, as far as the log can tell. Leaves the cursor at `end`.
    pub async fn is_in(
        self,
        cursor: &mut dyn Cursor,
        end: Offset,
        is_compacted: impl Future<Output = Result<bool>>,
    ) -> Result<bool> {
        let mut next = self.offset;
        let mut found = None;
        while next < end {
            let Some(records) = cursor.read(next..end).await? else { return Ok(true) };
            found = Self::last_of(&records).or(found);
            next = records.end;
        }
        match found {
            Some(found) => Ok(found == self || found.erased() == self),
            None => is_compacted.await,
        }
    }
}
