//! What `status` reports.

use brackish_schemas::Offset;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::generations::GenerationNumber;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AlertStatus, ConnectorStatus, ModelStatus};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Status {
    #[schema(value_type = u64)]
    pub revision: RevisionNumber,
    pub generation: GenerationStatus,
    /// The end of the log.
    pub position: String,
    pub streams: Vec<StreamStatus>,
    pub views: Vec<ViewStatus>,
    pub models: Vec<ModelStatus>,
    pub sources: Vec<ConnectorStatus>,
    pub sinks: Vec<ConnectorStatus>,
    pub alerts: Vec<AlertStatus>,
    pub erasures: ErasureCounts,
    pub bytes: Sizes,
    /// Of all processes.
    pub failing_tasks: Vec<FailingTask>,
    pub failures: Vec<Trouble>,
    pub warnings: Vec<Trouble>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct GenerationStatus {
    #[schema(value_type = u64)]
    pub number: GenerationNumber,
    #[schema(value_type = u64)]
    pub revision: RevisionNumber,
    pub published: String,
    pub age_seconds: f64,
    pub took_seconds: f64,
    pub cut: String,
    #[schema(value_type = Vec<u64>)]
    pub retained: Vec<GenerationNumber>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StreamStatus {
    pub name: String,
    pub paused: bool,
    pub records: u64,
    pub events: u64,
    pub set_aside: SetAside,
    pub erased: u64,
    pub expired: u64,
    pub uncounted: u64,
    pub retention_seconds: Option<f64>,
    /// If records have expired: none has that the log took at this time or later.
    pub complete_since: Option<String>,
    /// Records that neither the generation nor a stored link covers.
    pub lag: u64,
    pub unarchived: u64,
    /// How old a `live` answer of this server is.
    pub freshness_seconds: Option<f64>,
    /// The highest event time, in seconds since 1970.
    pub latest_event_seconds: Option<f64>,
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SetAside {
    pub bad: u64,
    pub duplicate: u64,
    pub excluded: u64,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PartitionStatus {
    pub epoch: i32,
    pub partition: i32,
    /// The records before it have expired.
    #[schema(value_type = i64)]
    pub floor: Offset,
    #[schema(value_type = i64)]
    pub cut: Offset,
    #[schema(value_type = i64)]
    pub archived: Offset,
    #[schema(value_type = i64)]
    pub linked: Offset,
    #[schema(value_type = i64)]
    pub end: Offset,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ViewStatus {
    pub name: String,
    /// `live`, `virtual` for a view that stores nothing, or `refused` for one that cannot be planned.
    pub kind: String,
    /// How a live view is kept. Each step's inputs follow it, one level deeper.
    pub steps: Vec<StepStatus>,
    /// That of the streams which it reads, together.
    pub lag: u64,
    /// How many groups or rows the generation holds for its folds and stages, apart from those of the views and keyed streams that it reads.
    pub stored_rows: u64,
    /// Their size, decoded.
    pub stored_bytes: u64,
    /// If it lacks events that have expired: it has all that the log took from this time on.
    pub complete_since: Option<String>,
    pub failure: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct StepStatus {
    pub depth: usize,
    /// Such as `aggregate`, `newest rows`, `rows`, `left join` or `window`.
    pub operator: String,
    pub keys: Vec<String>,
    pub fold: Option<FoldStatus>,
    /// A step that is no fold and no stage runs in each query.
    pub stage: Option<StageStatus>,
}

/// A step that both layers keep as events arrive.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct FoldStatus {
    pub stream: String,
    /// The view or the keyed stream that stores it.
    pub owner: String,
    /// False if its rows only pass on to a stage.
    pub is_stored: bool,
    pub stored_rows: u64,
    pub stored_bytes: u64,
}

/// A step that works on the changes of its inputs.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct StageStatus {
    /// The view that stores it.
    pub owner: String,
    /// In all its indexes. A row that was replaced counts, and so does its removal, until their runs are merged.
    pub stored_rows: u64,
    pub stored_bytes: u64,
    /// The limit or the failure because of which it runs in each query after all, until a full recompute.
    pub given_up: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct ErasureCounts {
    pub finished: u64,
    pub pending: u64,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Sizes {
    pub log: u64,
    /// With the sealed history.
    pub archive: u64,
    pub catalog: u64,
    pub events: u64,
    pub generations: u64,
    pub links: u64,
}

impl Sizes {
    pub fn each(&self) -> [(&'static str, u64); 6] {
        let Self { log, archive, catalog, events, generations, links } = *self;
        [
            ("log", log),
            ("archive", archive),
            ("catalog", catalog),
            ("events", events),
            ("generations", generations),
            ("links", links),
        ]
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Trouble {
    pub name: String,
    /// The cause, and the next step.
    pub message: String,
}

/// Background work whose last try failed. It is tried again.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct FailingTask {
    pub task: String,
    pub stream: Option<String>,
    pub cause: String,
    /// How many tries in a row have failed, and when the first did.
    pub tries: u64,
    pub since: String,
}
