//! A name whose rows can be asked for: a view, or a stream with a primary key.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use brackish_dialect::can_fail;
use brackish_schemas::Opaque;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{
    DFSchema, Dependency, FunctionalDependence, FunctionalDependencies, JoinType, Result, not_impl_err,
};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use super::sink::reads_events;
use super::staging::stage;
use super::steps::{Step, steps_of};
use crate::pipeline::Pipeline;
use crate::reading::{Source, source_of, unique_columns};
use crate::{Fold, Needs, Stage};

pub struct ViewPlan {
    pub materialized: bool,
    /// Changes with the view and with anything that it builds on.
    pub fingerprint: String,
    pub needs: Needs,
    /// Whether a query of it may fail although its folds have not.
    pub can_fail: bool,
    /// None unless it is materialized.
    pub steps: Vec<Step>,
    /// Its own, and those that they read, each after its inputs.
    pub stages: Vec<Arc<Stage>>,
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
        let stages = Stage::with_inputs(&needs.stages);
        let operators_can_fail = stages.iter().map(|stage| &*stage.plan).chain([&plan]).any(can_fail);
        Ok(Self {
            materialized: false,
            fingerprint,
            can_fail: operators_can_fail || needs.folds.iter().flat_map(|fold| &fold.grouping).any(|one| one.can_fail),
            needs,
            steps: Vec::new(),
            stages: Vec::new(),
            key: key_of(&plan),
            plan: plan.into(),
            direct: None,
        })
    }

    /// The ids of its stages begin with `layout`.
    pub(super) async fn of_finish(
        name: &str,
        layout: &str,
        finish: LogicalPlan,
        fingerprint: String,
        session: &SessionState,
    ) -> Result<Self> {
        let optimised = session.optimize(&finish)?;
        let mut direct = None;
        if let Ok((pipeline, Source::Groups(fold))) = Pipeline::compile(&optimised, session) {
            pipeline.load(session).await?;
            direct = Some((Arc::new(pipeline), fold));
        }
        let (staged, stages) = stage(name, layout, optimised, session)?;
        for stage in &stages {
            stage.load(session).await?;
        }
        let steps = steps_of(name, &staged);
        let key = key_over_folds(&finish);
        let planned = Self::of_query(if stages.is_empty() { finish } else { staged }, fingerprint)?;
        Ok(Self { materialized: true, steps, stages: Stage::with_inputs(&stages), key, direct, ..planned })
    }

    /// Whether each query of it adds up a stream's events, and so counts fewer as those expire.
    pub fn totals_events(&self) -> bool {
        let totals = |plan: &LogicalPlan| Ok(matches!(plan, LogicalPlan::Aggregate(_)) && reads_events(plan)?);
        self.plan.exists(totals).unwrap_or(false)
    }

    pub fn is_direct(&self) -> bool {
        self.direct.is_some()
    }

    pub fn schema(&self) -> SchemaRef {
        brackish_dialect::nullable(self.plan.schema())
    }
}

pub(super) fn key_of(plan: &LogicalPlan) -> Option<Vec<String>> {
    Some(unique_columns(plan)?.iter().map(|index| plan.schema().field(*index).name().clone()).collect())
}

/// The same, where a fold's groups are known to be unique too. The optimiser is not told so, since it trusts keys that do
/// not hold, as above an `unnest`.
pub(super) fn key_over_folds(plan: &LogicalPlan) -> Option<Vec<String>> {
    let with_keys = |node: LogicalPlan| match (source_of(&node), node) {
        (Some(Source::Groups(fold)), LogicalPlan::TableScan(mut scan))
            if !fold.has_rows() && scan.projection.is_none() =>
        {
            let columns = Vec::from_iter(0..scan.projected_schema.fields().len());
            let key = FunctionalDependence::new(columns[..fold.keys()].to_vec(), columns, false)
                .with_mode(Dependency::Single);
            let schema = DFSchema::clone(&scan.projected_schema)
                .with_functional_dependencies(FunctionalDependencies::new(vec![key]))?;
            scan.projected_schema = Arc::new(schema);
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        }
        (_, LogicalPlan::Unnest(_)) => not_impl_err!("it repeats rows"),
        (_, other) => other.recompute_schema().map(Transformed::yes),
    };
    is_one_row(plan)
        .then(Vec::new)
        .or_else(|| key_of(plan))
        .or_else(|| key_of(&plan.clone().transform_up(with_keys).ok()?.data))
}

/// Whether it has at most one.
fn is_one_row(plan: &LogicalPlan) -> bool {
    match (plan, source_of(plan)) {
        (_, Some(Source::Groups(fold))) => !fold.has_rows() && fold.keys() == 0,
        (_, Some(Source::Stage(stage))) => stage.is_one_group(),
        (LogicalPlan::Aggregate(aggregate), _) if aggregate.group_expr.is_empty() => true,
        (LogicalPlan::Join(join), _) if join.join_type == JoinType::Full => false,
        (LogicalPlan::TableScan(_) | LogicalPlan::Values(_) | LogicalPlan::Unnest(_), _) => false,
        (LogicalPlan::Union(_) | LogicalPlan::RecursiveQuery(_), _) => false,
        _ => plan.inputs().into_iter().all(is_one_row),
    }
}
