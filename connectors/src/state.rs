//! What the stores keep for sources and sinks: their positions, what the user has decided, and how they are doing.

use std::collections::BTreeMap;
use std::time::Duration;

use brackish_error::{Kind, Result};
use brackish_schemas::{Offsets, Time};
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::storage::Storage;
use brackish_stores::{Notice, Register};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A running connectors role reports at least this often.
pub const HEARTBEAT: Duration = Duration::from_secs(5);

/// What the user has decided about one source or sink.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Control {
    pub is_paused: bool,
    /// It was paused because its owner may not run it.
    #[serde(default)]
    pub is_barred: bool,
    /// How often the user has told a source to go on without what its topic or its database dropped.
    pub accepted_losses: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Controls {
    connectors: BTreeMap<String, Control>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// When its process last said so.
    #[serde(default)]
    pub at: Time,
    pub is_running: bool,
    pub failure: Option<String>,
    /// Why a source that works is leaving rows for later, or may miss some.
    pub warning: Option<String>,
    /// Written by a source, or delivered by a sink.
    pub records: u64,
    pub last_records: Option<Time>,
    pub revision: Option<RevisionNumber>,
    pub offsets: Offsets,
    /// For a source that follows a log: how much of that its connection's database keeps for us.
    pub kept_log_bytes: Option<u64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HealthReport {
    pub connectors: BTreeMap<String, Health>,
}

impl HealthReport {
    pub fn is_running(&self, name: &str) -> bool {
        let is_recent = |health: &Health| brackish_runtime::clock::age(health.at) < 4 * HEARTBEAT;
        self.connectors.get(name).is_some_and(|health| health.is_running && is_recent(health))
    }
}

const CONTROLS: &str = "catalog/controls";
const REPORTS: &str = "reports";

/// Where the position of one of the `sources` or `sinks` is kept.
pub(crate) fn position<T: Clone + Serialize + DeserializeOwned>(
    storage: &Storage,
    kind: &str,
    name: &str,
) -> Register<T> {
    Register::witnessed(storage, &format!("catalog/{kind}/{name}"), Notice::LostAll)
}

pub async fn controls(storage: &Storage) -> Result<BTreeMap<String, Control>> {
    Ok(Register::<Controls>::new(storage, CONTROLS).read().await?.unwrap_or_default().connectors)
}

/// Returns what it was before. Nothing here waits for the source or sink to notice.
async fn change_control(storage: &Storage, name: &str, change: impl Fn(Control) -> Control) -> Result<Control> {
    let edit = |Controls { connectors }: &mut Controls| {
        let before = connectors.get(name).copied().unwrap_or_default();
        let after = change(before);
        if after != before {
            connectors.insert(name.to_owned(), after);
        }
        Ok(before)
    };
    Register::new(storage, CONTROLS).change(edit).await
}

/// Returns false if it was so already.
pub async fn set_paused(storage: &Storage, name: &str, is_paused: bool) -> Result<bool> {
    let before = change_control(storage, name, |control| Control { is_paused, is_barred: false, ..control }).await?;
    Ok(before.is_paused != is_paused)
}

/// Pauses one whose owner may not run it.
pub async fn bar(storage: &Storage, name: &str) -> Result<()> {
    change_control(storage, name, |control| Control { is_paused: true, is_barred: true, ..control }).await.map(drop)
}

/// Lets a source go on without what its topic or its database dropped.
pub async fn accept_loss(storage: &Storage, name: &str) -> Result<()> {
    let accept = |control: Control| Control { accepted_losses: control.accepted_losses + 1, ..control };
    change_control(storage, name, accept).await.map(drop)
}

/// Reports are derived, so one that cannot be read is as good as none.
pub async fn report(storage: &Storage) -> HealthReport {
    Register::new(storage, REPORTS).read().await.ok().flatten().unwrap_or_default()
}

/// Each process changes only what it says of its own sources and sinks.
pub(crate) async fn change_report(storage: &Storage, change: impl Fn(&mut HealthReport)) -> Result<()> {
    let register = Register::new(storage, REPORTS);
    let edit = |report: &mut HealthReport| {
        change(report);
        Result::<_>::Ok(())
    };
    match register.change(edit).await {
        Err(error) if error.kind() != Kind::Transient => {
            let mut report = HealthReport::default();
            change(&mut report);
            register.overwrite(&report).await
        }
        changed => changed,
    }
}
