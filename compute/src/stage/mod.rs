//! Stages: the operators above the folds. Each turns changes of its inputs into changes of its output.
//!
//! An operator's output for a key depends only on its input rows with that key. So a stage keeps what it needs by the
//! hash of its key, in *indexes*, and a step works on the hashes that have changes. Keys that share a hash are simply
//! taken together. Serving and recomputes call the same [`Stage::step`].
//!
//! Every operator but the join takes back what its own output index holds, and not what it would compute again. So a
//! float that rounds another way the second time, or a tie that falls another way, leaves nothing behind.
//!
//! | Part | Job |
//! | --- | --- |
//! | `input` | From the changes of a fold or a stage to those of an input |
//! | `join` | Joins with an equality, of every kind |
//! | `aggregate` | Aggregates whose states merge |
//! | `top` | The first rows of each key |
//! | `by_key` | Any other operator with a key, by running DataFusion's own |
//! | `failures` | Finding the rows on which an expression fails |
//! | `following` | The changes of a query over folds and stages, for sinks and subscribers |

mod aggregate;
mod by_key;
mod failures;
mod following;
mod input;
mod join;
mod top;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use brackish_error::{Result, err};
use brackish_schemas::Opaque;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use serde::{Deserialize, Serialize};

pub use failures::Failures;
pub use following::{Changed, Following};
pub use input::{Branch, Origin};
pub(crate) use top::Ranking;

use crate::fold::labels;
use crate::merge::key_filter::one_key;
use crate::pipeline::Expression;
use crate::rows::changes::signed_schema;
use crate::rows::hashed::{ALL_HASHES, hashes_of};
use crate::rows::{numbered, types_of};
use crate::{Fold, Hashed, Hashes, Needs, Program};
use aggregate::Aggregate;
use by_key::ByKey;
use input::Input;
use join::Join;
use top::Top;

/// One of a stage's indexes. All of them hold [changes](crate::rows::changes).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Slot {
    /// The rows of the first input, or of the only one.
    First,
    Second,
    /// An aggregate's groups. For the stage of a fold these are the fold's own, which have no sign.
    State,
    Output,
    /// A message for each row on which an expression fails. It is removed with its row.
    RowFailures,
    /// The same for each key on which the operator fails.
    KeyFailures,
}

impl Slot {
    pub const INPUTS: [Self; 2] = [Self::First, Self::Second];
    pub const FAILURES: [Self; 2] = [Self::RowFailures, Self::KeyFailures];
}

/// A stage's indexes during one step.
#[async_trait]
pub trait Indexes: Send {
    /// All that an index had of some rising hashes before the step.
    async fn read(&self, slot: Slot, hashes: &[u64]) -> Result<Hashed>;

    async fn add(&mut self, slot: Slot, changes: Hashed) -> Result<()>;
}

impl dyn Indexes + '_ {
    async fn rows(&self, slot: Slot, hashes: &[u64]) -> Result<Hashed> {
        self.read(slot, hashes).await?.cancelled()
    }

    /// Makes these all the rows and all the failures that some hashes have. `old` is their output until now.
    async fn replace(&mut self, hashes: &[u64], old: &Hashed, new: &Hashed, failures: Failures) -> Result<()> {
        self.add(Slot::Output, old.negated()?.and(new)?.cancelled()?).await?;
        let old_failures = self.rows(Slot::KeyFailures, hashes).await?;
        self.add(Slot::KeyFailures, old_failures.negated()?.and(&failures.into_changes()?)?.cancelled()?).await
    }
}

enum Operator {
    /// Turns the groups of a fold that have new events into changes of its result.
    Fold(Arc<Fold>),
    Join(Join),
    Aggregate(Aggregate),
    Top(Top),
    ByKey(ByKey),
}

/// What a stage is made of, apart from its name.
pub(crate) struct Compiled {
    operator: Operator,
    inputs: Vec<Input>,
    /// Lists of output columns. The hash of a row is that of any one list.
    keys: Vec<Vec<usize>>,
}

pub struct Stage {
    /// Changes with anything that its indexes depend on.
    pub id: String,
    /// The view that it is a part of.
    pub view: String,
    /// Its rows, as a query over the folds and stages below it. That is run if the stage has been given up.
    pub(crate) plan: Opaque<LogicalPlan>,
    /// Of its rows. In its output index, other columns may follow.
    pub schema: SchemaRef,
    pub(crate) labels: Vec<String>,
    pub needs: Needs,
    operator: Operator,
    inputs: Vec<Input>,
    keys: Vec<Vec<usize>>,
}

impl Compiled {
    /// `top` says which of a window's or a sort's rows are wanted. Fails with "not implemented" if there can be no stage.
    pub fn of(plan: &LogicalPlan, top: Option<Ranking>, session: &SessionState) -> datafusion::common::Result<Self> {
        match (plan, top) {
            (_, Some(ranking)) => Top::compile(plan, ranking, session),
            (LogicalPlan::Join(join), _) => Join::compile(join, session),
            (LogicalPlan::Aggregate(aggregate), _) => {
                Aggregate::compile(aggregate, session).or_else(|_| ByKey::compile(plan, session))
            }
            _ => ByKey::compile(plan, session),
        }
    }

    pub fn of_fold(fold: &Arc<Fold>) -> Self {
        Self { operator: Operator::Fold(Arc::clone(fold)), inputs: Vec::new(), keys: Vec::new() }
    }
}

impl Stage {
    pub(crate) fn new(id: String, view: &str, plan: LogicalPlan, parts: Compiled) -> datafusion::common::Result<Self> {
        let Compiled { operator, inputs, keys } = parts;
        Ok(Self {
            id,
            view: view.to_owned(),
            schema: numbered(types_of(plan.schema())),
            labels: labels::of_plan(&plan),
            needs: Needs::of(&plan)?,
            plan: plan.into(),
            operator,
            inputs,
            keys,
        })
    }

    /// Runs what its inputs read of the reference data, once.
    pub(crate) async fn load(&self, session: &SessionState) -> datafusion::common::Result<()> {
        for branch in self.inputs.iter().flat_map(|input| &input.branches) {
            branch.load(session).await?;
        }
        Ok(())
    }

    /// The fold whose groups it reads, if that is its job. It then has no other input.
    pub fn fold(&self) -> Option<&Arc<Fold>> {
        if let Operator::Fold(fold) = &self.operator { Some(fold) } else { None }
    }

    /// For each of its inputs.
    pub fn branches(&self) -> impl Iterator<Item = &[Branch]> {
        self.inputs.iter().map(|input| &input.branches[..])
    }

    /// Those that it builds on.
    pub fn streams(&self) -> impl Iterator<Item = &String> {
        self.needs.streams.iter()
    }

    pub fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.branches().flatten().map(|branch| &branch.origin)
    }

    /// These stages and all that they read, each after its inputs.
    pub fn with_inputs<'a>(stages: impl IntoIterator<Item = &'a Arc<Self>>) -> Vec<Arc<Self>> {
        fn visit(stage: &Arc<Stage>, found: &mut Vec<Arc<Stage>>) {
            if !found.contains(stage) {
                stage.origins().filter_map(Origin::stage).for_each(|input| visit(input, found));
                found.push(Arc::clone(stage));
            }
        }
        let mut found = Vec::new();
        stages.into_iter().for_each(|stage| visit(stage, &mut found));
        found
    }

    /// A join does not read its own output, which is therefore stored only if a query does.
    pub(crate) fn reads_its_output(&self) -> bool {
        !matches!(self.operator, Operator::Join(_))
    }

    /// Whether no row is ever removed from its output.
    fn only_adds(&self) -> bool {
        matches!(&self.operator, Operator::Join(join) if join.is_monotone()) && self.inputs.iter().all(Input::only_adds)
    }

    /// Whether it has an output even for no input.
    pub fn is_one_group(&self) -> bool {
        matches!(&self.operator, Operator::Aggregate(aggregate) if aggregate.has_no_keys())
    }

    pub(crate) fn top(&self) -> Option<&Ranking> {
        if let Operator::Top(top) = &self.operator { Some(&top.ranking) } else { None }
    }

    /// Whether its output has few rows, however many its input has.
    pub(crate) fn is_small(&self) -> bool {
        self.is_one_group() || self.top().is_some_and(Ranking::is_overall)
    }

    pub(crate) fn is_key(&self, column: usize) -> bool {
        self.keys.iter().any(|key| key.contains(&column))
    }

    /// Those that output rows can have if they meet these conditions.
    pub(crate) fn hashes(&self, conditions: &[Expression]) -> Result<Hashes> {
        let keys = self.keys.iter().filter(|key| !key.is_empty());
        match keys.filter_map(|key| one_key(&self.schema, key.iter().copied(), conditions)).next() {
            Some(values) => hashes_of(&values, 1).map(|hash| hash[0]..=hash[0]),
            None => Ok(ALL_HASHES),
        }
    }

    pub fn schema_of(&self, slot: Slot) -> SchemaRef {
        match (slot, &self.operator) {
            (Slot::RowFailures | Slot::KeyFailures, _) => Failures::schema(),
            (Slot::State, Operator::Fold(fold)) => Arc::clone(fold.state()),
            (Slot::State, Operator::Aggregate(aggregate)) => aggregate.state_schema(),
            (Slot::Output, Operator::Top(top)) => Arc::clone(&top.output),
            (Slot::Output | Slot::State, _) => signed_schema(&self.schema),
            (Slot::First, _) => signed_schema(&self.inputs[0].schema),
            (Slot::Second, _) => signed_schema(&self.inputs[1].schema),
        }
    }

    /// Those of what [`Self::step`] takes.
    pub fn step_schemas(&self) -> Vec<SchemaRef> {
        match &self.operator {
            Operator::Fold(_) => vec![numbered([])],
            Operator::Aggregate(aggregate) if aggregate.takes_states() => vec![aggregate.state_schema()],
            _ => self.inputs.iter().map(|input| signed_schema(&input.schema)).collect(),
        }
    }

    /// Puts changes of one input in the order of its key, and adds up what can be added up before the step.
    pub fn prepare(&self, input: usize, changes: &[RecordBatch]) -> Result<Hashed> {
        let own = &self.inputs[input];
        match &self.operator {
            Operator::Aggregate(aggregate) if aggregate.takes_states() => aggregate.states_of(changes),
            Operator::Join(join) => join.hashed(input, own.together(changes)?),
            Operator::Top(top) => top.hashed(&own.together(changes)?),
            _ => Hashed::new(&own.together(changes)?, &own.keys),
        }
    }

    /// Adds to the indexes what follows from the changes, which are all that some range of hashes has.
    pub async fn step(&self, program: &Program, changes: Vec<Hashed>, indexes: &mut dyn Indexes) -> Result<()> {
        let mut changes = changes.into_iter();
        let mut next = || changes.next().ok_or_else(|| err!("a step lacks an input"));
        match &self.operator {
            Operator::Fold(fold) => aggregate::step_fold(fold, &next()?.distinct(), indexes).await,
            Operator::Join(join) => join.step([next()?.cancelled()?, next()?.cancelled()?], indexes).await,
            Operator::Aggregate(aggregate) => aggregate.step(next()?, indexes).await,
            Operator::Top(top) => top.step(next()?.cancelled()?, indexes).await,
            Operator::ByKey(by_key) => by_key.step(program.session(), next()?.cancelled()?, indexes).await,
        }
    }
}

impl PartialEq for Stage {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}
