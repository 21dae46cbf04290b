//! Any operator that has a key: DataFusion runs it again on all the rows of the keys that have changes.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use brackish_dialect::aggregates::Algorithm;
use brackish_error::{Kind, Result, ensure};
use brackish_schemas::Opaque;
use datafusion::common::not_impl_err;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, LogicalPlanBuilder, Projection, Window, ident};
use futures::TryStreamExt;

use super::failures::Failures;
use super::input::Input;
use super::{Compiled, Indexes, Operator, Slot};
use crate::engine::{self, has_own_order};
use crate::pipeline::batch;
use crate::rows::changes::{signed, signed_schema};
use crate::rows::{numbered, types_of};
use crate::{Hashed, of_running};

/// The column in which each row's hash goes through the operator.
const HASH: &str = "__stage_hash";
/// Each takes several runs to find.
const MAX_FAILING_KEYS: usize = 100;

/// A window or an aggregate.
pub struct ByKey(Opaque<LogicalPlan>);

/// Whether a window or an aggregate takes its rows in the order in which its input gives them. An index has none.
pub fn counts_on_order(plan: &LogicalPlan) -> datafusion::common::Result<bool> {
    let lists_rows = |call: &Expr| match call.clone().unalias_nested().data {
        Expr::AggregateFunction(call) => {
            matches!(Algorithm::of(&call.func), Some(Algorithm::Collect { shows_order: true } | Algorithm::Foreign(_)))
        }
        Expr::WindowFunction(call) => call.params.order_by.is_empty(),
        _ => false,
    };
    Ok(plan.expressions().iter().any(lists_rows) && has_own_order(plan.inputs()[0])?)
}

/// What all the calls of a window are partitioned by.
pub fn partition_keys(window: &Window) -> Vec<Expr> {
    let of_call = |call: &Expr| match call.clone().unalias_nested().data {
        Expr::WindowFunction(call) => call.params.partition_by,
        _ => Vec::new(),
    };
    let mut keys = window.window_expr.first().map(of_call).unwrap_or_default();
    keys.retain(|key| key.any_column_refs() && window.window_expr.iter().all(|call| of_call(call).contains(key)));
    keys
}

impl ByKey {
    pub fn compile(plan: &LogicalPlan, session: &SessionState) -> datafusion::common::Result<Compiled> {
        let keys = match plan {
            LogicalPlan::Window(window) => partition_keys(window),
            LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.clone(),
            _ => Vec::new(),
        };
        if keys.is_empty() || counts_on_order(plan)? {
            return not_impl_err!("it has no key, or counts on the order of its input");
        }
        let below = plan.inputs()[0];
        let (input, _) = Input::whole(below, &keys, &[], session)?;
        let key = match plan {
            LogicalPlan::Aggregate(_) => Some((0..keys.len()).collect()),
            _ => {
                Some(input.keys.clone()).filter(|key| key.iter().all(|column| *column < below.schema().fields().len()))
            }
        };
        let operator = Operator::ByKey(Self(plan.clone().into()));
        Ok(Compiled { operator, inputs: vec![input], keys: key.into_iter().collect() })
    }

    pub async fn step(&self, session: &SessionState, changes: Hashed, indexes: &mut dyn Indexes) -> Result<()> {
        let hashes = changes.distinct();
        let mut waiting = vec![indexes.read(Slot::First, &hashes).await?.and(&changes)?.cancelled()?];
        let mut session = session.clone();
        // Other cores have other ranges of hashes to work on.
        session.config_mut().options_mut().execution.target_partitions = 1;
        let mut results = Vec::new();
        let mut failures = Failures::default();
        while let Some(rows) = waiting.pop().filter(|rows| !rows.is_empty()) {
            match self.run(&session, &rows).await.map_err(|error| of_running(&error)) {
                Ok(output) => results.extend(output),
                Err(error) if error.kind() != Kind::Invalid => return Err(error),
                Err(error) => match &rows.distinct()[..] {
                    [hash] => {
                        let cause = error.to_string();
                        ensure!(
                            failures.len() < MAX_FAILING_KEYS,
                            DataLimit,
                            "more than {MAX_FAILING_KEYS} keys fail at once, as with: {cause}"
                        );
                        failures.of_key(*hash, cause)?;
                    }
                    several => {
                        let (first, second) = several.split_at(several.len() / 2);
                        waiting.extend([rows.select(first)?, rows.select(second)?]);
                    }
                },
            }
        }
        let schema = numbered(types_of(self.0.schema()));
        let hashed = |mut rows: RecordBatch| {
            let hashes = rows.remove_column(0).as_primitive::<UInt64Type>().values().to_vec();
            Hashed::with_hashes(signed(&batch(&schema, rows.columns().to_vec(), rows.num_rows())?, true)?, hashes)
        };
        let results = results.into_iter().map(hashed).collect::<Result<Vec<_>>>()?;
        let output = Hashed::merge(&signed_schema(&schema), &results)?;
        indexes.add(Slot::First, changes).await?;
        let old_output = indexes.rows(Slot::Output, &hashes).await?;
        indexes.replace(&hashes, &old_output, &output, failures).await
    }

    /// Each row's hash, and then the operator's columns.
    async fn run(&self, session: &SessionState, rows: &Hashed) -> datafusion::common::Result<Vec<RecordBatch>> {
        let wanted = self.0.inputs()[0].schema();
        let given = numbered(types_of(wanted));
        let hashes: ArrayRef = Arc::new(UInt64Array::from(rows.hashes().to_vec()));
        let hash_field = Arc::new(Field::new(HASH, DataType::UInt64, false));
        let schema = Arc::new(Schema::new([&given.fields()[..], &[hash_field]].concat()));
        let columns = [&rows.values()[..given.fields().len()], &[hashes]].concat();
        let table = MemTable::try_new(Arc::clone(&schema), vec![vec![batch(&schema, columns, rows.len())?]])?;
        let scan = LogicalPlanBuilder::scan("changed keys", provider_as_source(Arc::new(table)), None)?.build()?;

        let named = given.fields().iter().zip(wanted.iter());
        let named = named.map(|(own, (table, field))| ident(own.name()).alias_qualified(table.cloned(), field.name()));
        let input = Projection::try_new(named.chain([ident(HASH)]).collect(), Arc::new(scan))?;
        let input = Arc::new(LogicalPlan::Projection(input));
        let operator = match &*self.0 {
            LogicalPlan::Aggregate(Aggregate { group_expr, aggr_expr, .. }) => {
                let keys = [group_expr.clone(), vec![ident(HASH)]].concat();
                LogicalPlan::Aggregate(Aggregate::try_new(input, keys, aggr_expr.clone())?)
            }
            window => LogicalPlan::Window(Window::try_new(window.expressions(), input)?),
        };
        let own = operator.schema().iter().filter(|(_, field)| field.name() != HASH).map(Expr::from);
        let columns = [ident(HASH)].into_iter().chain(own).collect();
        let plan = LogicalPlan::Projection(Projection::try_new(columns, Arc::new(operator))?);
        engine::run(session, &plan).await?.try_collect().await
    }
}
