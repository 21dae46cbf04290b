//! A query whose changes follow from those of the folds and stages that it reads: it only filters, projects, unites, and
//! joins with reference data. Sinks and subscribers take those changes, and do not run it again.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use brackish_error::{Result, bail};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::aggregate::results_of;
use super::input::Input;
use super::{Branch, Failures, Origin};
use crate::pipeline::batch;
use crate::rows::changes::{signed, signed_schema};
use crate::{Fold, Hashed};

pub struct Following {
    input: Input,
    schema: SchemaRef,
}

/// How the rows of a query have changed. An update is in both.
pub struct Changed {
    pub removed: RecordBatch,
    pub added: RecordBatch,
}

impl Following {
    /// Takes an optimised plan, and the names for its columns. Fails with "not implemented" for any other query.
    pub(crate) async fn compile(
        plan: &LogicalPlan,
        schema: SchemaRef,
        session: &SessionState,
    ) -> datafusion::common::Result<Self> {
        let input = Input::computed(plan, &plan.schema().iter().map(Expr::from).collect::<Vec<_>>(), 0, session)?;
        for branch in &input.branches {
            branch.load(session).await?;
        }
        Ok(Self { input, schema })
    }

    pub fn branches(&self) -> &[Branch] {
        &self.input.branches
    }

    /// The query's changes for one range of a branch's origin, from the parts that it had of that and those that it has.
    /// Parts that it still has may be left out of both, except for a fold that has groups.
    pub fn between(&self, branch: usize, old: &Hashed, new: &Hashed) -> Result<Vec<RecordBatch>> {
        let branch = &self.branches()[branch];
        let [old, new] = match &branch.origin {
            Origin::Stage(stage) if let Some(fold) = stage.fold() => [results(fold, old)?, results(fold, new)?],
            Origin::Stage(_) => [old.clone(), new.clone()],
            _ => [old.signed(true)?, new.signed(true)?],
        };
        checked(branch, &old.negated()?.and(&new)?.cancelled()?.rows)
    }

    /// The rows of its constant branches.
    pub fn constants(&self) -> Result<Vec<RecordBatch>> {
        let constant = self.branches().iter().filter(|branch| matches!(branch.origin, Origin::Constant(..)));
        let rows = constant.map(|branch| checked(branch, &signed(branch.constant()?, true)?));
        Ok(rows.collect::<Result<Vec<_>>>()?.concat())
    }

    /// What is left of all those together. A change to a column that the query does not show is none.
    pub fn total(&self, changes: &[RecordBatch]) -> Result<Changed> {
        let all = concat_batches(&signed_schema(&self.input.schema), changes)?;
        let all = Hashed::new(&all, &Vec::from_iter(0..self.schema.fields().len()))?.cancelled()?;
        let named = |rows: Hashed| batch(&self.schema, rows.values().to_vec(), rows.len());
        Ok(Changed { removed: named(all.removed()?)?, added: named(all.added()?)? })
    }
}

fn fail_on(failures: Failures) -> Result<()> {
    match Failures::standing(failures.into_changes()?)? {
        Some(cause) => bail!(Failed, "{cause}"),
        None => Ok(()),
    }
}

fn results(fold: &Arc<Fold>, parts: &Hashed) -> Result<Hashed> {
    // An aggregate with no keys would make its one group of no parts.
    if parts.is_empty() {
        return Hashed::merge(&signed_schema(fold.result()), []);
    }
    let (results, failures) = results_of(fold, parts)?;
    fail_on(failures).map(|()| results)
}

fn checked(branch: &Branch, changes: &RecordBatch) -> Result<Vec<RecordBatch>> {
    let mut failures = Failures::default();
    let mapped = branch.map_changes(changes, &mut failures)?;
    fail_on(failures).map(|()| mapped)
}
