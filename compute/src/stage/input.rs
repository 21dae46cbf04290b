//! An input of a stage. Filters, projections and joins with reference data treat each change by itself, and a union
//! only gathers several origins.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, not};
use arrow::datatypes::SchemaRef;
use brackish_dialect::nullable;
use brackish_error::Context;
use brackish_schemas::Opaque;
use datafusion::common::{Result, not_impl_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::failures::{Failures, try_rows};
use super::{Compiled, Stage};
use crate::Fold;
use crate::pipeline::{Pipeline, batch, expressions, filtered, reference_rows};
use crate::reading::{Leaf, Source, source_of, sources};
use crate::rows::changes::{signed, signed_schema, signs};
use crate::rows::numbered;

/// How many rows go through a branch at once.
const BATCH_ROWS: usize = 32_768;

/// Where changes come from.
pub enum Origin {
    /// A fold of rows, which are only ever added, and have no sign.
    Rows(Arc<Fold>),
    Stage(Arc<Stage>),
    /// Rows of reference data, which are added once.
    Constant(Opaque<LogicalPlan>, OnceLock<RecordBatch>),
}

impl Origin {
    pub fn stage(&self) -> Option<&Arc<Stage>> {
        if let Self::Stage(stage) = self { Some(stage) } else { None }
    }

    /// Of what it gives a [`Branch`].
    pub fn schema(&self) -> SchemaRef {
        match self {
            Self::Rows(fold) => Arc::clone(fold.state()),
            Self::Stage(stage) => stage.schema_of(super::Slot::Output),
            Self::Constant(plan, _) => nullable(plan.schema()),
        }
    }
}

pub struct Branch {
    pub origin: Origin,
    pipeline: Pipeline,
}

impl Branch {
    pub(super) async fn load(&self, session: &SessionState) -> Result<()> {
        if let Origin::Constant(plan, rows) = &self.origin {
            let loaded = reference_rows(plan, session).await?;
            rows.get_or_init(|| loaded);
        }
        self.pipeline.load(session).await
    }

    /// Its origin's rows, if they are constant.
    pub fn constant(&self) -> brackish_error::Result<&RecordBatch> {
        let Origin::Constant(_, rows) = &self.origin else { brackish_error::bail!("a branch is not constant") };
        rows.get().context("a stage ran before it was loaded")
    }

    /// The changes of the input that follow from some of the origin's.
    pub fn map(&self, given: &RecordBatch, failures: &mut Failures) -> brackish_error::Result<Vec<RecordBatch>> {
        match &self.origin {
            Origin::Stage(_) => self.map_changes(given, failures),
            _ => self.map_changes(&signed(given, true)?, failures),
        }
    }

    /// The same for rows that have a sign, whatever the origin.
    pub(super) fn map_changes(
        &self,
        given: &RecordBatch,
        failures: &mut Failures,
    ) -> brackish_error::Result<Vec<RecordBatch>> {
        let schema = self.origin.stage().map_or_else(|| self.origin.schema(), |stage| Arc::clone(&stage.schema));
        let rows = batch(&schema, given.columns().to_vec(), given.num_rows())?;
        let by_sign = [(filtered(rows.clone(), signs(given))?, true), (filtered(rows, &not(signs(given))?)?, false)];
        let mut changes = Vec::new();
        for (rows, is_added) in by_sign {
            for first in (0..rows.num_rows()).step_by(BATCH_ROWS) {
                let rows = rows.slice(first, BATCH_ROWS.min(rows.num_rows() - first));
                for mapped in
                    try_rows(&rows, |rows| self.pipeline.run(rows), |_, cause| failures.of_row(cause, is_added))?
                {
                    changes.push(signed(&mapped, is_added)?);
                }
            }
        }
        Ok(changes)
    }
}

pub(super) struct Input {
    pub branches: Vec<Branch>,
    /// Without the sign.
    pub schema: SchemaRef,
    pub keys: Vec<usize>,
}

impl Input {
    /// Some expressions over the plan's rows, of which the first `keys` are the key.
    pub fn computed(plan: &LogicalPlan, columns: &[Expr], keys: usize, session: &SessionState) -> Result<Self> {
        let schema = numbered(columns.iter().map(|column| column.get_type(plan.schema())).collect::<Result<Vec<_>>>()?);
        let columns = expressions(columns, plan.schema(), session)?;
        let project = |Branch { origin, pipeline }| Branch {
            origin,
            pipeline: Pipeline::Project(Box::new(pipeline), columns.clone(), Arc::clone(&schema)),
        };
        let branches = branches(plan, session)?.into_iter().map(project).collect();
        Ok(Self { branches, schema, keys: (0..keys).collect() })
    }

    /// All the plan's columns, and then those of `keys` and `others` that are not among them. Also returns where the
    /// `others` are. An expression that fails thus does so before its row is in any index.
    pub fn whole(
        plan: &LogicalPlan,
        keys: &[Expr],
        others: &[Expr],
        session: &SessionState,
    ) -> Result<(Self, Vec<usize>)> {
        let mut columns: Vec<Expr> = plan.schema().iter().map(Expr::from).collect();
        let mut position = |wanted: &Expr| {
            let known = wanted.try_as_col().and_then(|column| plan.schema().maybe_index_of_column(column));
            known.unwrap_or_else(|| {
                columns.push(wanted.clone());
                columns.len() - 1
            })
        };
        let keys = keys.iter().map(&mut position).collect();
        let others = others.iter().map(position).collect();
        Ok((Self { keys, ..Self::computed(plan, &columns, 0, session)? }, others))
    }

    /// Whether no row is ever removed from it.
    pub fn only_adds(&self) -> bool {
        self.branches.iter().filter_map(|branch| branch.origin.stage()).all(|stage| stage.only_adds())
    }

    pub fn together(&self, changes: &[RecordBatch]) -> Result<RecordBatch> {
        Ok(concat_batches(&signed_schema(&self.schema), changes)?)
    }
}

fn branches(plan: &LogicalPlan, session: &SessionState) -> Result<Vec<Branch>> {
    let mut moving = Vec::new();
    for input in plan.inputs() {
        moving.extend((!sources(input)?.is_empty()).then_some(input));
    }
    match (plan, source_of(plan), &moving[..]) {
        (LogicalPlan::TableScan(scan), Some(source), _) => {
            Ok(vec![Branch { origin: origin(source)?, pipeline: Pipeline::Scan(scan.projection.clone()) }])
        }
        (.., []) => {
            let origin = Origin::Constant(plan.clone().into(), OnceLock::new());
            Ok(vec![Branch { origin, pipeline: Pipeline::Scan(None) }])
        }
        (LogicalPlan::Union(union), ..) => {
            let all = union.inputs.iter().map(|input| branches(input, session)).collect::<Result<Vec<_>>>()?;
            Ok(all.into_iter().flatten().collect())
        }
        // An operator that counts on this order is not made a stage.
        (LogicalPlan::Sort(sort), ..) if sort.fetch.is_none() => branches(&sort.input, session),
        (.., [input]) => {
            let extend = |Branch { origin, pipeline }| {
                Ok(Branch { origin, pipeline: Pipeline::operator(plan, session, |_| Ok(pipeline))? })
            };
            branches(input, session)?.into_iter().map(extend).collect()
        }
        _ => not_impl_err!("an operator below it runs in each query"),
    }
}

fn origin(source: Source) -> Result<Origin> {
    match source {
        Source::Stage(stage) => Ok(Origin::Stage(stage)),
        Source::Groups(fold) if fold.has_rows() => Ok(Origin::Rows(fold)),
        Source::Groups(fold) => {
            let plan = Leaf::plan(&fold.view, Source::Groups(Arc::clone(&fold)))?;
            let stage = Stage::new(format!("{}-changes", fold.id), &fold.view, plan, Compiled::of_fold(&fold))?;
            Ok(Origin::Stage(Arc::new(stage)))
        }
        _ => not_impl_err!("it reads something that is not folded"),
    }
}
