//! The tables that DataFusion sees.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use brackish_dialect::{carry, physical_expr};
use brackish_error::Code;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Column, Constraint, Constraints, DFSchema, Dependency, Result, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, Projection, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::StreamExt;

use super::{BatchSource, Found, Periods, Reading, Source};
use crate::KeyFilter;
use crate::pipeline::{Expression, batch};

/// How a query's [`Reading`] travels in its session. Without one, tables are empty: that is for checking plans.
pub struct Pinned(pub Option<Arc<dyn Reading>>);

/// A table whose rows come from the query's [`Reading`].
pub struct Leaf {
    pub source: Source,
    schema: SchemaRef,
    /// From these a sink learns the key of a view.
    constraints: Constraints,
}

impl Leaf {
    pub fn new(source: Source) -> Arc<Self> {
        let schema = match &source {
            Source::Events(stream) => Arc::clone(&stream.schema),
            Source::Groups(fold) => Arc::clone(fold.result()),
            Source::Stage(stage) => Arc::clone(&stage.schema),
            Source::SetAside => crate::set_aside_schema(),
            Source::Revisions => crate::revisions_schema(),
            Source::Alerts => crate::alerts_schema(),
            Source::ModelWeights(_) => crate::model::weights_schema(),
        };
        let key = if let Source::Stage(stage) = &source { unique_columns(&stage.plan) } else { None };
        let constraints = key.filter(|key| !key.is_empty()).map(|key| Constraint::Unique(key.to_vec()));
        Arc::new(Self { source, schema, constraints: Constraints::new_unverified(constraints.into_iter().collect()) })
    }

    pub fn plan(name: &str, source: Source) -> Result<LogicalPlan> {
        let name = datafusion::common::TableReference::bare(name);
        LogicalPlanBuilder::scan(name, provider_as_source(Self::new(source)), None)?.build()
    }

    fn conditions(&self, filters: &[Expr], session: &dyn Session) -> Result<Vec<Expression>> {
        let schema = DFSchema::try_from(Arc::clone(&self.schema))?;
        let ready = |filter: &Expr| physical_expr(&unnormalize_col(filter.clone()), &schema, session.execution_props());
        filters.iter().map(ready).collect()
    }

    fn found(
        &self,
        found: Found,
        columns: Option<&Vec<usize>>,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let batches = match found {
            Found::Held(batches) => batches,
            Found::Streamed(parts) => return streaming(self.schema(), parts, columns),
        };
        let size = session.config().batch_size();
        // DataFusion deals whole batches to its threads.
        let slices = batches.iter().flat_map(|rows| {
            (0..rows.num_rows()).step_by(size).map(|first| rows.slice(first, size.min(rows.num_rows() - first)))
        });
        self.in_memory(&slices.collect::<Vec<_>>(), columns)
    }

    fn in_memory(&self, batches: &[RecordBatch], columns: Option<&Vec<usize>>) -> Result<Arc<dyn ExecutionPlan>> {
        let conformed = batches.iter().map(|rows| batch(&self.schema, rows.columns().to_vec(), rows.num_rows()));
        Ok(MemorySourceConfig::try_new_exec(&[conformed.collect::<Result<_>>()?], self.schema(), columns.cloned())?)
    }
}

impl fmt::Debug for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Leaf")
    }
}

#[async_trait]
impl TableProvider for Leaf {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.constraints)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let is_usable = |column: &Column| match (&self.source, self.schema.index_of(&column.name)) {
            (Source::Events(stream), Ok(index)) => index == stream.time_column(),
            (Source::Groups(fold), Ok(index)) => index < fold.keys(),
            (Source::Stage(stage), Ok(index)) => stage.is_key(index),
            _ => false,
        };
        // A condition that can fail must wait for the ones before it, which may be there to guard it.
        let support = |filter: &&Expr| match filter.column_refs() {
            columns if !columns.is_empty() && columns.iter().all(|column| is_usable(column)) && cannot_fail(filter) => {
                TableProviderFilterPushDown::Inexact
            }
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        columns: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let pinned = session.config().get_extension::<Pinned>();
        let pinned = pinned.ok_or_else(|| internal_datafusion_err!("a plan ran without a position"))?;
        let Some(reading) = &pinned.0 else { return self.in_memory(&[], columns) };
        match &self.source {
            Source::Events(stream) => {
                let columns = columns.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
                let periods = Periods::new(stream, self.conditions(filters, session)?, &self.schema);
                let parts = reading.events(stream, &columns, &periods).await.map_err(carry)?;
                streaming(Arc::new(self.schema.project(&columns)?), parts, None)
            }
            Source::Groups(fold) => {
                let filter = KeyFilter::new(fold, self.conditions(filters, session)?);
                self.found(reading.groups(fold, filter).await.map_err(carry)?, columns, session)
            }
            Source::Stage(stage) => {
                let hashes = stage.hashes(&self.conditions(filters, session)?).map_err(carry)?;
                if let Some(found) = reading.output(stage, hashes).await.map_err(carry)? {
                    return self.found(found, columns, session);
                }
                let rows = named_as(LogicalPlan::clone(&stage.plan), &DFSchema::try_from(self.schema())?)?;
                let columns = columns.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
                session.create_physical_plan(&LogicalPlanBuilder::from(rows).select(columns)?.build()?).await
            }
            Source::SetAside => streaming(self.schema(), reading.set_aside().await.map_err(carry)?, columns),
            Source::Revisions => self.in_memory(&[reading.revisions().await.map_err(carry)?], columns),
            Source::Alerts => self.in_memory(&[reading.alerts().await.map_err(carry)?], columns),
            Source::ModelWeights(models) => {
                let mut weights = Vec::new();
                for model in models {
                    match reading.model(model).await {
                        // It has no weights, and fails nothing but itself.
                        Err(error) if error.is(Code::Failed) => {}
                        found => weights.push(found.and_then(|found| found.weights()).map_err(carry)?),
                    }
                }
                self.in_memory(&weights, columns)
            }
        }
    }
}

/// The plan's columns under other names.
pub fn named_as(plan: LogicalPlan, names: &DFSchema) -> Result<LogicalPlan> {
    let columns = plan.schema().iter().map(Expr::from).zip(names.iter());
    let columns =
        columns.map(|(column, (table, field))| column.alias_qualified(table.cloned(), field.name())).collect();
    Projection::try_new(columns, Arc::new(plan)).map(LogicalPlan::Projection)
}

/// The columns that tell a plan's rows apart, if the planner knows of such.
pub fn unique_columns(plan: &LogicalPlan) -> Option<&[usize]> {
    let unique = plan.schema().functional_dependencies().iter().find(|found| found.mode == Dependency::Single)?;
    Some(&unique.source_indices)
}

fn cannot_fail(filter: &Expr) -> bool {
    match filter {
        Expr::Column(_) | Expr::Literal(..) => true,
        Expr::Not(inner) | Expr::IsNull(inner) | Expr::IsNotNull(inner) => cannot_fail(inner),
        Expr::Cast(cast) => cast.field.data_type().is_temporal() && matches!(*cast.expr, Expr::Column(_)),
        Expr::InList(list) => cannot_fail(&list.expr) && list.list.iter().all(cannot_fail),
        Expr::Like(like) => cannot_fail(&like.expr) && matches!(*like.pattern, Expr::Literal(..)),
        Expr::BinaryExpr(binary) => {
            let compares = binary.op.negate().is_some() || binary.op.is_logic_operator();
            compares && cannot_fail(&binary.left) && cannot_fail(&binary.right)
        }
        _ => false,
    }
}

fn partitions(schema: &SchemaRef, mut parts: Vec<BatchSource>) -> Vec<Arc<dyn PartitionStream>> {
    if parts.is_empty() {
        parts.push(Arc::new(|| futures::stream::empty().boxed()));
    }
    parts.into_iter().map(|source| Arc::new(Part { schema: Arc::clone(schema), source }) as _).collect()
}

fn streaming(
    schema: SchemaRef,
    parts: Vec<BatchSource>,
    columns: Option<&Vec<usize>>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let parts = partitions(&schema, parts);
    Ok(Arc::new(StreamingTableExec::try_new(schema, parts, columns, [], false, None)?))
}

/// A table for any DataFusion session.
pub fn table_of(schema: SchemaRef, parts: Vec<BatchSource>) -> Result<Arc<dyn TableProvider>> {
    let parts = partitions(&schema, parts);
    Ok(Arc::new(StreamingTable::try_new(schema, parts)?))
}

struct Part {
    schema: SchemaRef,
    source: BatchSource,
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Part")
    }
}

impl PartitionStream for Part {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = (self.source)().map(|batch| batch.map_err(carry));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
