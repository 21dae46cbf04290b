//! How each source, sink and alert is doing, as the connectors role last reported it.

use brackish_compute::Program;
use brackish_connectors::state as stored;
use brackish_error::Result;
use brackish_schemas::Position;
use brackish_schemas::sql::Options;
use brackish_stores::Stores;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::catalog::alerts::AlertState;
use brackish_stores::generations::Generation;
use brackish_stores::storage::Storage;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Status;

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

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AlertStatus {
    /// Its `records` are the notices that it has delivered, and its `lag` those that wait.
    #[serde(flatten)]
    pub connector: ConnectorStatus,
    /// How many of its rows have fired and not resolved.
    pub firing: u64,
    /// How many have not stayed long enough yet.
    pub pending: u64,
    /// Why its query could not be judged the last time.
    pub error: Option<String>,
}

impl AlertStatus {
    fn new(connector: ConnectorStatus, state: &AlertState) -> Self {
        let firing = state.rows.values().filter(|row| row.is_firing).count() as u64;
        Self {
            connector: ConnectorStatus {
                records: state.delivered,
                lag: Some(state.made - state.delivered),
                ..connector
            },
            firing,
            pending: state.rows.len() as u64 - firing,
            error: state.trouble.as_ref().map(|trouble| trouble.row.clone()),
        }
    }
}

pub async fn add(status: &mut Status, stores: &Stores, generation: &Generation, ends: &Position) {
    let [sources, sinks, alerts] = match connectors(&stores.storage, &generation.program, ends).await {
        Ok(all) => all,
        Err(error) => return status.fail("connectors", error),
    };
    for ConnectorStatus { name, failure, warning, .. } in sources.iter().chain(&sinks).chain(&alerts) {
        warning.iter().for_each(|warning| status.warn(name, warning.clone()));
        failure.iter().for_each(|failure| status.fail(name, failure));
    }
    let definitions = &generation.program.definitions;
    for (name, source) in definitions.sources.iter().filter(|(_, source)| source.options.get("follow").is_some()) {
        let stream = &source.stream;
        let bad = status.streams.iter().find(|one| one.name == *stream).map_or(0, |one| one.set_aside.bad);
        if bad > 0 {
            let message = format!(
                "{bad} of its changes did not fit `{stream}`, so rows may be old or missing; see system.set_aside"
            );
            status.warn(name, message);
        }
    }
    status.sources = sources;
    status.sinks = sinks;
    for connector in alerts {
        let state = AlertState::register(&stores.storage, &connector.name).get().await;
        let state = state.inspect_err(|error| status.fail(&connector.name, error)).unwrap_or_default();
        let alert = AlertStatus::new(connector, &state);
        if let Some(cause) = alert.error.as_ref().filter(|_| alert.connector.state != "paused") {
            status.fail(&alert.connector.name, format!("it cannot be judged: {cause}"));
        }
        status.alerts.push(alert);
    }
}

/// The sources, the sinks and the alerts.
async fn connectors(storage: &Storage, program: &Program, ends: &Position) -> Result<[Vec<ConnectorStatus>; 3]> {
    let definitions = &program.definitions;
    if definitions.sources.is_empty() && definitions.sinks.is_empty() && definitions.alerts.is_empty() {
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
    let alerts = definitions.alerts.iter().map(|(name, alert)| status(name, &alert.origin.options, None));
    Ok([sources.collect(), sinks.collect(), alerts.collect()])
}
