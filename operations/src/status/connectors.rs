//! How each source and sink is doing, as the connectors role last reported it.

use brackish_compute::Program;
use brackish_connectors::state as stored;
use brackish_error::Result;
use brackish_schemas::Position;
use brackish_schemas::sql::Options;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::storage::Storage;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const BARRED: &str = "it was paused because its owner was removed, or may not use its connection; see `editors` in \
                      brackish.toml, and resume it";

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ConnectorStatus {
    pub name: String,
    pub connection: String,
    /// The one that it feeds, or whose events it delivers.
    pub stream: Option<String>,
    /// `running`, `paused`, `failing`, or `stopped` while no process has the connectors role.
    pub state: String,
    /// Written by a source, or delivered by a sink.
    pub records: u64,
    pub last_records: Option<String>,
    /// For a sink of events: the records that it has not come to.
    pub lag: Option<u64>,
    /// For a sink: the revision whose query is in use.
    #[schema(value_type = Option<u64>)]
    pub revision: Option<RevisionNumber>,
    /// For a source that follows a log: how much of that its connection's database keeps for us.
    pub kept_log_bytes: Option<u64>,
    pub failure: Option<String>,
    /// Why a source that works is leaving rows for later, or may miss some; or why Brackish has paused it.
    pub warning: Option<String>,
}

/// The sources, and the sinks.
pub async fn connectors(storage: &Storage, program: &Program, ends: &Position) -> Result<[Vec<ConnectorStatus>; 2]> {
    let definitions = &program.definitions;
    if definitions.sources.is_empty() && definitions.sinks.is_empty() {
        return Ok(Default::default());
    }
    let report = stored::report(storage).await;
    let controls = stored::controls(storage).await?;
    let status = |name: &String, options: &Options, stream: Option<&String>| {
        let health = report.connectors.get(name).cloned().unwrap_or_default();
        let state = match health.failure {
            _ if program.refused.contains_key(name) => "failing",
            _ if controls.get(name).is_some_and(|control| control.is_paused) => "paused",
            _ if !report.is_running(name) => "stopped",
            Some(_) => "failing",
            None => "running",
        };
        let behind = stream.filter(|_| definitions.sinks.contains_key(name));
        ConnectorStatus {
            name: name.clone(),
            connection: options.get("connection").map(|(name, _)| name.to_owned()).unwrap_or_default(),
            stream: stream.cloned(),
            state: state.into(),
            records: health.records,
            last_records: health.last_records.map(|time| time.to_string()),
            lag: behind.map(|stream| ends.of(stream).ahead_of(&health.offsets)),
            revision: health.revision,
            kept_log_bytes: health.kept_log_bytes,
            warning: match controls.get(name) {
                Some(control) if control.is_barred => Some(BARRED.into()),
                _ => health.warning.filter(|_| state == "running"),
            },
            failure: program.refused.get(name).cloned().or(health.failure).filter(|_| state == "failing"),
        }
    };
    let sources = definitions.sources.iter().map(|(name, source)| status(name, &source.options, Some(&source.stream)));
    let stream = |name: &String| program.sinks.get(name)?.select().map(|select| &select.fold.stream);
    let sinks = definitions.sinks.iter().map(|(name, sink)| status(name, &sink.options, stream(name)));
    Ok([sources.collect(), sinks.collect()])
}
