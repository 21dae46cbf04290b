//! Trying a source's or a sink's connection, before it is defined. Nothing is written to a stream, or delivered.

use std::sync::Arc;
use std::time::Duration;

use brackish_compute::Program;
use brackish_error::{Result, bail, err};
use brackish_node::Node;

use crate::connections::Connections;
use crate::connector::Connector;
use crate::{alerts, sinks, sources};

const TRIAL_TIME: Duration = Duration::from_secs(20);
const SAMPLE_RECORDS: usize = 5;
const SAMPLE_BYTES: usize = 4 << 10;

pub struct Trial {
    pub message: String,
    /// The start of each of a source's first records.
    pub sample: Vec<String>,
}

pub async fn try_out(node: &Arc<Node>, connections: &Connections, program: Program, name: &str) -> Result<Trial> {
    let connector = Connector::new(node, connections, &Arc::new(program), name);
    let trial = async {
        if let Some(why) = connector.program.refused.get(name) {
            bail!(Invalid, "{why}");
        }
        if connector.program.alerts.contains_key(name) {
            let message = alerts::configure(&connector.program, name, connections)?.probe().await?;
            return Ok(Trial { message, sample: Vec::new() });
        }
        let Some(source) = connector.program.definitions.sources.get(name) else {
            let message =
                sinks::configure(&connector.program, name, connections)?.probe(node, &connector.program).await?;
            return Ok(Trial { message, sample: Vec::new() });
        };
        let records =
            sources::configure(source, &connector.program.definitions, connections)?.sample(&connector).await?;
        let start = |record: &sources::Message| String::from_utf8_lossy(record.start(SAMPLE_BYTES)).into_owned();
        let message = format!("It answers. Records in the first poll: {}.", records.len());
        Ok(Trial { message, sample: records.iter().take(SAMPLE_RECORDS).map(start).collect() })
    };
    tokio::time::timeout(TRIAL_TIME, trial)
        .await
        .map_err(|_| err!(Transient, "it did not answer within {TRIAL_TIME:?}"))?
}
