//! Deleting the rows that a stream has and its table has not: all after a `TRUNCATE`, and after a copy those that it
//! did not write. A sweep that starts again finds only what is left.

use arrow::array::RecordBatch;
use brackish_error::{Error, Result};
use brackish_schemas::Offsets;
use brackish_serving::{Ask, Level, Serving};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::{Next, Phase, State, Step, Work, tombstone};
use crate::json::json_rows;

const STEP_ROWS: usize = 20_000;

pub struct Sweep {
    keys: BoxStream<'static, Result<RecordBatch>>,
}

impl Sweep {
    pub async fn start(work: &Work<'_>, kept: Option<Offsets>) -> Result<Self> {
        let ask = Ask::Keys { stream: work.stream.name.clone(), unwritten_since: kept };
        let answer = Serving::new(&work.connector.node).answer(ask, &Level::Strong).await?;
        Ok(Self { keys: answer.rows.map_err(Error::from).boxed() })
    }

    pub(super) async fn step(&mut self, state: &mut State) -> Result<Step> {
        let mut records = Vec::new();
        while records.len() < STEP_ROWS {
            let Some(keys) = self.keys.try_next().await? else {
                state.phase = Phase::Following;
                return Ok(Step { records, next: Next::Reopen });
            };
            records.extend(json_rows(&keys)?.into_iter().map(tombstone));
        }
        Ok(Step { records, next: Next::Stay })
    }
}
