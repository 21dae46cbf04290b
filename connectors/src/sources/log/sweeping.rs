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
    /// For [`State::swept_under`].
    blind_under: Option<String>,
}

impl Sweep {
    pub async fn start(work: &Work<'_>, kept: Option<Offsets>) -> Result<Self> {
        let serving = Serving::new(&work.connector.node);
        let stream = &work.stream.name;
        let text = format!("SELECT 1 FROM system.set_aside WHERE stream = '{stream}' LIMIT 1");
        let set_aside = serving.answer(Ask::Sql { text, parameters: Vec::new() }, &Level::Strong).await?.rows;
        let is_blind = set_aside.try_any(async |rows| rows.num_rows() > 0).await?;
        let answer =
            serving.answer(Ask::Keys { stream: stream.clone(), unwritten_since: kept }, &Level::Strong).await?;
        let fingerprint = &answer.generation.program.stream(stream)?.fingerprint;
        Ok(Self { blind_under: is_blind.then(|| fingerprint.clone()), keys: answer.rows.map_err(Error::from).boxed() })
    }

    pub(super) async fn step(&mut self, state: &mut State) -> Result<Step> {
        state.swept_under = state.swept_under.take().or(self.blind_under.take());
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
