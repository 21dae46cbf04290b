//! Trying a source's or a sink's connection, before it is defined. Nothing is written to a stream, or delivered.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use brackish_compute::Program;
use brackish_infra::Stores;

use crate::supervisor::Task;
use crate::{Connections, sinks, sources};

const TRIAL_TIME: Duration = Duration::from_secs(20);
const SAMPLE_RECORDS: usize = 5;
const SAMPLE_BYTES: usize = 4 << 10;

pub struct Trial {
    pub message: String,
    /// The start of each of a source's first records.
    pub sample: Vec<String>,
}

pub async fn try_out(stores: &Arc<Stores>, connections: &Connections, program: Program, name: &str) -> Result<Trial> {
    let task = Task::new(stores, connections, &Arc::new(program), name);
    let trial = async {
        if let Some(why) = task.program.refused.get(name) {
            anyhow::bail!("{why}");
        }
        let Some(source) = task.program.definitions.sources.get(name) else {
            let message = sinks::configure(&task.program, name, connections)?.probe(stores, &task.program).await?;
            return Ok(Trial { message, sample: Vec::new() });
        };
        let records = sources::configure(source, connections)?.poll(&task, None).await?.records;
        let start = |record: &sources::Message| String::from_utf8_lossy(record.start(SAMPLE_BYTES)).into_owned();
        let message = format!("It answers. Records in the first poll: {}.", records.len());
        Ok(Trial { message, sample: records.iter().take(SAMPLE_RECORDS).map(start).collect() })
    };
    tokio::time::timeout(TRIAL_TIME, trial).await.map_err(|_| anyhow!("it did not answer within {TRIAL_TIME:?}"))?
}
