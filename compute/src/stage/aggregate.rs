//! An aggregate whose states merge. Changes go straight into each group's state.
//!
//! `count`, `sum` and `avg` take a removed row back. For any other call the input is kept too, and a group is computed
//! again from it when it loses a row: for `min` and `max`, only when that row had the result.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use brackish_error::{Context, Result};
use datafusion::common::not_impl_err;
use datafusion::execution::SessionState;
use datafusion::logical_expr as logical;
use hashbrown::HashSet;

use super::by_key::counts_on_order;
use super::failures::{Failures, try_rows};
use super::input::Input;
use super::{Compiled, Indexes, Operator, Slot};
use crate::fold::groups::{Grouping, Groups};
use crate::rows::changes::{signed, signed_schema};
use crate::rows::hashed::hashes_of;
use crate::rows::{numbered, types_of};
use crate::{Fold, Hashed};

pub struct Aggregate(Arc<Grouping>);

impl Aggregate {
    pub fn compile(plan: &logical::Aggregate, session: &SessionState) -> datafusion::common::Result<Compiled> {
        if counts_on_order(&logical::LogicalPlan::Aggregate(plan.clone()))? {
            return not_impl_err!("it counts on the order of its input");
        }
        let only_adds = Input::computed(&plan.input, &[], 0, session)?.only_adds();
        let compile = if only_adds { Grouping::compile } else { Grouping::signed };
        let result = numbered(types_of(&plan.schema));
        let (grouping, columns) = compile(&plan.group_expr, &plan.aggr_expr, plan.input.schema(), result)?;
        let input = Input::computed(&plan.input, &columns, grouping.keys, session)?;
        let keys = vec![input.keys.clone()];
        Ok(Compiled { operator: Operator::Aggregate(Self(Arc::new(grouping))), inputs: vec![input], keys })
    }

    pub fn has_no_keys(&self) -> bool {
        self.0.keys == 0
    }

    pub fn state_schema(&self) -> SchemaRef {
        signed_schema(&self.0.state)
    }

    /// Whether a step needs only what the changes add up to.
    pub fn takes_states(&self) -> bool {
        self.0.takes_all_changes()
    }

    pub fn states_of(&self, changes: &[RecordBatch]) -> Result<Hashed> {
        let mut groups = Groups::new(&self.0)?;
        changes.iter().try_for_each(|changes| groups.update(changes))?;
        hashed(&self.0, &groups.into_state()?)
    }

    pub async fn step(&self, changes: Hashed, indexes: &mut dyn Indexes) -> Result<()> {
        let changes = changes.cancelled()?;
        let hashes = if self.has_no_keys() { vec![0] } else { changes.distinct() };
        let old_states = indexes.rows(Slot::State, &hashes).await?;
        let old_output = indexes.rows(Slot::Output, &hashes).await?;
        let mut groups = Groups::new(&self.0)?;
        if self.takes_states() {
            groups.merge(&old_states.rows)?;
            groups.merge(&changes.rows)?;
        } else {
            let stale = self.stale(&changes.removed()?, &old_output)?;
            let rows = indexes.read(Slot::First, &stale).await?.and(&changes.select(&stale)?)?.cancelled()?;
            groups.merge(&old_states.without(&stale)?.rows)?;
            groups.update(&changes.without(&stale)?.rows)?;
            groups.update(&rows.rows)?;
            indexes.add(Slot::First, changes).await?;
        }
        let states = hashed(&self.0, &self.0.with_rows(groups.into_state()?)?)?;
        let (output, failures) = finish(&self.0, &states)?;
        indexes.add(Slot::State, old_states.negated()?.and(&states)?).await?;
        indexes.replace(&hashes, &old_output, &output, failures).await
    }

    /// The hashes whose states cannot take these removals.
    fn stale(&self, removed: &Hashed, results: &Hashed) -> Result<Vec<u64>> {
        let Some(extremes) = self.0.extremes() else { return Ok(removed.distinct()) };
        // A group that has failed has no result to go by.
        let mut stale = removed.without(&results.distinct())?.distinct();
        let values = |rows: &Hashed, column: usize| {
            let values = hashes_of(&rows.rows.columns()[column..=column], rows.len())?;
            let known = (0..rows.len()).filter(|row| rows.rows.column(column).is_valid(*row));
            Ok::<Vec<_>, brackish_error::Error>(known.map(|row| (rows.hashes()[row], values[row])).collect())
        };
        for (argument, result) in extremes {
            let results: HashSet<_> = values(results, result)?.into_iter().collect();
            stale
                .extend(values(removed, argument)?.iter().filter(|value| results.contains(*value)).map(|(key, _)| key));
        }
        stale.sort_unstable();
        stale.dedup();
        Ok(stale)
    }
}

/// Gives a fold's groups of these hashes their present results.
pub async fn step_fold(fold: &Fold, hashes: &[u64], indexes: &mut dyn Indexes) -> Result<()> {
    let parts = indexes.read(Slot::State, hashes).await?;
    let (output, failures) = match &fold.grouping {
        Some(grouping) if parts.groups().count() == parts.len() => finish(grouping, &parts)?,
        _ => results_of(fold, &parts)?,
    };
    let old_output = indexes.rows(Slot::Output, hashes).await?;
    indexes.replace(hashes, &old_output, &output, failures).await
}

/// Takes all the parts that a fold's state has of some groups. The same parts of a group give the very same floats.
pub fn results_of(fold: &Fold, parts: &Hashed) -> Result<(Hashed, Failures)> {
    let grouping = fold.grouping.as_ref().context("a fold of rows has no groups")?;
    let mut groups = Groups::new(grouping)?;
    groups.merge(&parts.rows)?;
    finish(grouping, &fold.hashed(&groups.into_state()?)?)
}

fn hashed(grouping: &Grouping, states: &RecordBatch) -> Result<Hashed> {
    Hashed::new(&signed(states, true)?, &Vec::from_iter(0..grouping.keys))
}

/// The results of the groups that have one, as additions.
fn finish(grouping: &Grouping, states: &Hashed) -> Result<(Hashed, Failures)> {
    let mut failures = Failures::default();
    let mut works = vec![true; states.len()];
    let failed = |row: usize, cause| {
        works[row] = false;
        failures.of_key(states.hashes()[row], cause)
    };
    let results = concat_batches(&grouping.result, &try_rows(&states.rows, |states| grouping.finish(states), failed)?)?;
    let results = states
        .with_columns(Vec::new())?
        .filter(&BooleanArray::from(works))?
        .with_columns(results.columns().to_vec())?;
    Ok((results.signed(true)?, failures))
}
