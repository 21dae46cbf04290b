//! Where a plan's rows come from.
//!
//! Plans are made once for a program and hold no data. Their leaves ask the query's [`Reading`], which pins one
//! generation and one position.

mod periods;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use brackish_error::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use futures::stream::BoxStream;

pub use periods::Periods;
pub use table::table_of;
pub(crate) use table::{Leaf, Pinned, named_as, unique_columns};

use crate::model::{Model, Predictor, called_models};
use crate::{Fold, Hashes, KeyFilter, Stage, StreamPlan};

/// One part of a table, which can be read on its own and more than once.
pub type BatchSource = Arc<dyn Fn() -> BoxStream<'static, Result<RecordBatch>> + Send + Sync>;

/// The result of a fold, or the output of a stage.
pub enum Found {
    Held(Vec<RecordBatch>),
    /// It is too large for memory, and is merged as it is read.
    Streamed(Vec<BatchSource>),
}

/// The columns of `system.revisions`.
pub fn revisions_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![
        Field::new("revision", DataType::Int64, false),
        Field::new("applied_at", brackish_schemas::timestamp_type(), false),
        Field::new("author", DataType::Utf8, false),
        Field::new("changes", DataType::Utf8, false),
        Field::new("restores", DataType::Int64, true),
        Field::new("is_live", DataType::Boolean, false),
        Field::new("sql", DataType::Utf8, false),
    ]))
}

/// The columns of `system.alerts`.
pub fn alerts_schema() -> SchemaRef {
    let text = |name| Field::new(name, DataType::Utf8, true);
    let time = |name| Field::new(name, brackish_schemas::timestamp_type(), true);
    let [alert, id, status, row, error] = ["alert", "id", "status", "row", "error"].map(text);
    let is_delivered = Field::new("delivered", DataType::Boolean, true);
    Arc::new(Schema::new(vec![alert, id, status, time("since"), time("at"), row, error, is_delivered]))
}

/// The data of a project at one position.
#[async_trait]
pub trait Reading: Send + Sync {
    /// The given columns of a stream's events. Those outside `periods` may be left out.
    async fn events(&self, stream: &Arc<StreamPlan>, columns: &[usize], periods: &Periods) -> Result<Vec<BatchSource>>;

    /// Groups that fail `filter` may be left out.
    async fn groups(&self, fold: &Arc<Fold>, filter: KeyFilter) -> Result<Found>;

    /// Rows with other hashes may be left out. `None` if the stage has been given up, or its output is not stored.
    async fn output(&self, stage: &Arc<Stage>, hashes: Hashes) -> Result<Option<Found>>;

    async fn set_aside(&self) -> Result<Vec<BatchSource>>;

    async fn revisions(&self) -> Result<RecordBatch>;

    async fn alerts(&self) -> Result<RecordBatch>;

    /// Fails with the code `Failed` if the model has no weights.
    async fn model(&self, model: &Arc<Model>) -> Result<Arc<Predictor>>;
}

#[derive(Clone)]
pub(crate) enum Source {
    Events(Arc<StreamPlan>),
    Groups(Arc<Fold>),
    Stage(Arc<Stage>),
    SetAside,
    Revisions,
    Alerts,
    ModelWeights(Vec<Arc<Model>>),
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Events(a), Self::Events(b)) => Arc::ptr_eq(a, b),
            (Self::Groups(a), Self::Groups(b)) => a == b,
            (Self::Stage(a), Self::Stage(b)) => a == b,
            (Self::SetAside, Self::SetAside) | (Self::ModelWeights(_), Self::ModelWeights(_)) => true,
            (Self::Revisions, Self::Revisions) | (Self::Alerts, Self::Alerts) => true,
            _ => false,
        }
    }
}

/// What `plan` scans, if it is itself a scan of something that changes with the position.
pub(crate) fn source_of(plan: &LogicalPlan) -> Option<Source> {
    let LogicalPlan::TableScan(scan) = plan else { return None };
    Some(source_as_provider(&scan.source).ok()?.downcast_ref::<Leaf>()?.source.clone())
}

pub(crate) fn sources(plan: &LogicalPlan) -> datafusion::common::Result<Vec<Source>> {
    let mut found = Vec::new();
    plan.apply_with_subqueries(|plan| {
        found.extend(source_of(plan));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// What a plan depends on, which decides how far each stream must be read before it runs.
#[derive(Clone, Default)]
pub struct Needs {
    pub streams: BTreeSet<String>,
    /// Those below its stages too.
    pub folds: Vec<Arc<Fold>>,
    /// Those whose output it reads itself.
    pub stages: Vec<Arc<Stage>>,
    pub models: Vec<Arc<Model>>,
    pub set_aside: bool,
}

impl Needs {
    pub(crate) fn of(plan: &LogicalPlan) -> datafusion::common::Result<Self> {
        let mut needs = Self { models: called_models(plan)?, ..Self::default() };
        for source in sources(plan)? {
            match source {
                Source::Events(stream) => {
                    needs.streams.insert(stream.definition.name.clone());
                }
                Source::Groups(fold) => needs.add_fold(&fold),
                Source::Stage(stage) => {
                    stage.needs.folds.iter().for_each(|fold| needs.add_fold(fold));
                    needs.stages.push(stage);
                }
                Source::SetAside => needs.set_aside = true,
                Source::Revisions | Source::Alerts => {}
                Source::ModelWeights(models) => needs.models.extend(models),
            }
        }
        needs.streams.extend(needs.models.iter().flat_map(|model| model.streams.clone()));
        Ok(needs)
    }

    fn add_fold(&mut self, fold: &Arc<Fold>) {
        if !self.folds.contains(fold) {
            self.streams.insert(fold.stream.clone());
            self.folds.push(Arc::clone(fold));
        }
    }

    /// Whether it reads what a stream's links hold, and not only its events.
    pub fn links_of(&self, stream: &str) -> bool {
        self.folds.iter().any(|fold| fold.stream == stream)
            || self.models.iter().any(|model| model.streams.contains(stream))
    }
}
