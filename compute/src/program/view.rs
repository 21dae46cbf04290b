//! A name whose rows can be asked for: a view, or a stream with a primary key.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use brackish_dialect::can_fail;
use brackish_schemas::Opaque;
use datafusion::common::{Dependency, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use super::steps::{Step, steps_of};
use crate::pipeline::Pipeline;
use crate::reading::Source;
use crate::{Fold, Needs};

pub struct ViewPlan {
    pub materialized: bool,
    /// Changes with the view and with anything that it builds on.
    pub fingerprint: String,
    pub needs: Needs,
    /// Whether a query of it may fail although its folds have not.
    pub can_fail: bool,
    /// None unless it is materialized.
    pub steps: Vec<Step>,
    /// The columns that tell its rows apart, if the planner knows of such.
    pub key: Option<Vec<String>>,
    pub(super) plan: Opaque<LogicalPlan>,
    /// The finish, if it treats each group of one fold on its own. Keyed lookups then need no planning.
    pub(super) direct: Option<(Arc<Pipeline>, Arc<Fold>)>,
}

impl ViewPlan {
    /// One that stores nothing.
    pub(super) fn of_query(plan: LogicalPlan, fingerprint: String) -> Result<Self> {
        let needs = Needs::of(&plan)?;
        Ok(Self {
            materialized: false,
            fingerprint,
            can_fail: can_fail(&plan) || needs.folds.iter().flat_map(|fold| &fold.grouping).any(|one| one.can_fail),
            needs,
            steps: Vec::new(),
            key: key_of(&plan),
            plan: plan.into(),
            direct: None,
        })
    }

    pub(super) async fn of_finish(finish: LogicalPlan, fingerprint: String, session: &SessionState) -> Result<Self> {
        let optimised = session.optimize(&finish)?;
        let mut direct = None;
        if let Ok((pipeline, Source::Groups(fold))) = Pipeline::compile(&optimised, session) {
            pipeline.load(session).await?;
            direct = Some((Arc::new(pipeline), fold));
        }
        Ok(Self { materialized: true, steps: steps_of(&optimised), direct, ..Self::of_query(finish, fingerprint)? })
    }

    pub fn is_direct(&self) -> bool {
        self.direct.is_some()
    }

    pub fn schema(&self) -> SchemaRef {
        brackish_dialect::nullable(self.plan.schema())
    }
}

pub(super) fn key_of(plan: &LogicalPlan) -> Option<Vec<String>> {
    let unique = plan.schema().functional_dependencies().iter().find(|found| found.mode == Dependency::Single)?;
    Some(unique.source_indices.iter().map(|index| plan.schema().field(*index).name().clone()).collect())
}
