//! Running an alert's query once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::json::writer::LineDelimited;
use brackish_compute::{Program, Query, of_running};
use brackish_error::{Result, bail, ensure, err};
use brackish_runtime::now;
use brackish_serving::output::{in_utc, json_writer, readable};
use brackish_serving::{Ask, Level, Serving};
use futures::TryStreamExt;

use super::rules::Outcome;
use crate::connector::Connector;
use crate::state;

const MAX_ROWS: usize = 1_000;
/// Of all the rows together, as JSON.
const MAX_BYTES: usize = 1 << 20;

pub struct Look {
    serving: Arc<Serving>,
    key: Vec<usize>,
    stale_after: Duration,
    /// The streams and sources that stand still, and since when that has been seen.
    halted: BTreeMap<String, Instant>,
}

impl Look {
    pub fn new(connector: &Connector, key: Vec<usize>, stale_after: Duration) -> Self {
        Self { serving: Serving::new(&connector.node), key, stale_after, halted: BTreeMap::new() }
    }

    /// `None` if there is nothing to judge by yet: the generation that answers has another definition of the alert, or
    /// a stream has just been paused.
    pub async fn run(&mut self, connector: &Connector) -> Option<Outcome> {
        let limit = self.stale_after;
        let late = |_| Err(err!(Transient, "its query had no answer within its stale_after, {limit:?}"));
        let rows = tokio::time::timeout(limit, self.rows(connector)).await.unwrap_or_else(late);
        rows.map_err(|error| format!("{error:#}")).transpose()
    }

    async fn rows(&mut self, connector: &Connector) -> Result<Option<BTreeMap<String, String>>> {
        let name = &connector.name;
        let is_this = |program: &Program| {
            program.alerts.get(name).is_some_and(|own| own.fingerprint == connector.program.alerts[name].fingerprint)
        };
        if !is_this(&*self.serving.program(&Level::Strong).await?) || !self.is_readable(connector).await? {
            return Ok(None);
        }
        let read = async {
            let mut answer =
                self.serving.answer(Ask::Alert { name: name.clone(), limit: MAX_ROWS + 1 }, &Level::Strong).await?;
            let mut rows = Vec::new();
            while let Some(batch) = answer.rows.try_next().await.map_err(|error| of_running(&error))? {
                rows.push(readable(&in_utc(&batch)?)?);
            }
            Result::<_>::Ok((rows, answer.as_of, answer.generation))
        };
        let (batches, as_of, generation) = match brackish_budget::metered(read).await? {
            Err(_) if !self.is_readable(connector).await? => return Ok(None),
            outcome => outcome?,
        };
        if !is_this(&generation.program) {
            return Ok(None);
        }
        ensure!(
            now().since(as_of) <= self.stale_after,
            Transient,
            "its data is too stale to judge: it is older than its stale_after"
        );

        let mut pairs = Vec::new();
        for rows in &batches {
            pairs.extend(objects(&rows.project(&self.key)?)?.into_iter().zip(objects(rows)?));
        }
        let bytes: usize = pairs.iter().map(|(_, row)| row.len()).sum();
        ensure!(
            pairs.len() <= MAX_ROWS && bytes <= MAX_BYTES,
            DataLimit,
            "its rows are past the limit of {MAX_ROWS}, or of {MAX_BYTES} bytes; group them, or add a LIMIT"
        );
        // Of the rows that share a key, the same one stands for it each time.
        pairs.sort_unstable();
        Ok(Some(pairs.into_iter().collect()))
    }

    /// A paused stream cannot be read at `strong`. Fails once a stream or its source has stood still for `stale_after`:
    /// a stream that gets no events because of us looks just like one that has none, which many alerts are for.
    async fn is_readable(&mut self, connector: &Connector) -> Result<bool> {
        let streams = &Query::of_alert(&connector.program.alerts[&connector.name], 0)?.needs.streams;
        let stores = &connector.node.stores;
        let definitions = &connector.program.definitions;
        let mut halted = BTreeMap::new();
        for name in streams {
            if stores.feed(&connector.program.stream(name)?.definition)?.state().await?.paused.is_some() {
                halted.insert(name.clone(), "is paused");
            }
        }
        let is_readable = halted.is_empty();
        let sources: Vec<_> =
            definitions.sources.iter().filter(|(_, source)| streams.contains(&source.stream)).collect();
        if !sources.is_empty() {
            let report = state::report(&stores.storage).await;
            for (name, _) in sources {
                if !report.is_running(name) {
                    halted.insert(name.clone(), "is not running");
                } else if report.connectors.get(name).is_some_and(|health| health.failure.is_some()) {
                    halted.insert(name.clone(), "is failing");
                }
            }
        }
        self.halted.retain(|name, _| halted.contains_key(name));
        for (name, how) in halted {
            if self.halted.entry(name.clone()).or_insert_with(Instant::now).elapsed() >= self.stale_after {
                bail!(Transient, "its data is too stale to judge: `{name}` {how}");
            }
        }
        Ok(is_readable)
    }
}

fn objects(rows: &RecordBatch) -> Result<Vec<String>> {
    if rows.num_columns() == 0 {
        return Ok(vec!["{}".to_owned(); rows.num_rows()]);
    }
    let mut writer = json_writer::<_, LineDelimited>(Vec::new());
    writer.write(rows)?;
    let text = String::from_utf8_lossy(&writer.into_inner()).into_owned();
    Ok(text.lines().map(str::to_owned).collect())
}
