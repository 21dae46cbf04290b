//! Fold and merge: from events to partial state, and from partial states to one.

mod erasing;
pub(crate) mod groups;
pub(crate) mod labels;
pub(crate) mod newest;
mod sealing;
pub(crate) mod signature;
mod terms;

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use arrow::datatypes::SchemaRef;
use brackish_error::{Context, Result, err};
use brackish_schemas::{Place, bytes_in_memory};
use datafusion::common::not_impl_err;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::events::places;
use crate::fold::groups::{Grouping, Groups};
use crate::fold::signature::Signature;
use crate::pipeline::{Pipeline, batch, catching_panics};
use crate::reading::Source;
use crate::rows::{numbered, types_of};
use crate::{Hashed, explain, ipc};

/// What both layers keep of one stream's events: an aggregate's groups, the rows that a view needs, or each key's newest.
pub struct Fold {
    /// Changes with anything that the state depends on, so state is reused only under the same id.
    pub id: String,
    /// What messages call its definition: a view, a model, a sink or a stream.
    pub noun: &'static str,
    pub view: String,
    pub stream: String,
    /// Whether there may be an event on which it fails.
    pub can_fail: bool,
    pub(crate) pipeline: Pipeline,
    /// What the pipeline's rows must be.
    pub(crate) input: SchemaRef,
    /// Without one, its state is its rows.
    pub(crate) grouping: Option<Arc<Grouping>>,
    /// For the columns of its result, if a view reads that.
    pub labels: Vec<String>,
    /// The pipeline before it was optimised. `None` if the fold forgets an event once that expires.
    pub(crate) written: Option<LogicalPlan>,
    pub(crate) signature: OnceLock<Option<Signature>>,
}

impl Fold {
    /// A fold of `columns` over `input`. Fails with "not implemented", and the reason, if there can be none.
    pub(crate) fn compile(
        (noun, name): (&'static str, &str),
        id: String,
        input: &Arc<LogicalPlan>,
        columns: Vec<Expr>,
        grouping: Option<Grouping>,
        session: &SessionState,
    ) -> datafusion::common::Result<Self> {
        let columns = columns.into_iter().enumerate().map(|(index, column)| column.alias(format!("__fold_{index}")));
        let rows = LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::clone(input))?);
        let own_rows = numbered(types_of(rows.schema()));
        let written = grouping.is_some().then(|| rows.clone());
        let rows = session.optimizer().optimize(rows, session, |_, _| {})?;
        let (pipeline, Source::Events(stream)) = Pipeline::compile(&rows, session)? else {
            return not_impl_err!("a part of it reads no stream");
        };
        Ok(Self {
            id,
            noun,
            view: name.to_owned(),
            stream: stream.definition.name.clone(),
            can_fail: brackish_dialect::can_fail(&rows),
            pipeline,
            input: grouping.as_ref().map_or(own_rows, Grouping::input),
            grouping: grouping.map(Arc::new),
            labels: Vec::new(),
            written,
            signature: OnceLock::new(),
        })
    }

    /// `None` if its state cannot be sealed, or is not meant to be.
    pub fn signature(&self) -> Option<&Signature> {
        self.signature.get_or_init(|| Signature::of(self.written.as_ref()?, self.grouping.as_ref()?)).as_ref()
    }

    /// The result of some states of a fold with groups.
    pub fn result_of(&self, states: &[RecordBatch]) -> Result<RecordBatch> {
        self.finish(self.grouping.as_ref().context("a fold of rows has no groups")?, states)
    }

    pub(crate) fn result(&self) -> &SchemaRef {
        self.grouping.as_ref().map_or(&self.input, |grouping| &grouping.result)
    }

    /// The aggregate's result over some states, for the view's finish to read. That of one state lines up with it.
    pub(crate) fn finish(&self, grouping: &Arc<Grouping>, states: &[RecordBatch]) -> Result<RecordBatch> {
        let states: Vec<_> = states.iter().filter(|state| state.num_rows() > 0).collect();
        let result = match states[..] {
            [only] => grouping.finish(only),
            _ => {
                let mut groups = Groups::new(grouping)?;
                states.iter().try_for_each(|state| groups.merge(state))?;
                groups.finish()
            }
        };
        result.map_err(|error| err!(Failed, "in the view `{}`: {}", self.view, explain(&error)))
    }

    pub fn state(&self) -> &SchemaRef {
        self.grouping.as_ref().map_or(&self.input, |grouping| &grouping.state)
    }

    pub fn hashed(&self, state: &RecordBatch) -> Result<Hashed> {
        Hashed::new(state, &Vec::from_iter(0..self.keys()))
    }

    /// Whether its state is its rows. They are then in the order of their events.
    pub fn has_rows(&self) -> bool {
        self.grouping.is_none()
    }

    /// Whether a group's state has distinct values.
    pub fn has_sets(&self) -> bool {
        self.grouping.as_ref().is_some_and(|grouping| grouping.has_sets())
    }

    /// The most bytes that one group of a state has of those.
    pub fn largest_sets(&self, state: &RecordBatch) -> u64 {
        self.grouping.as_ref().filter(|_| self.has_sets()).map_or(0, |grouping| grouping.largest_sets(state))
    }

    /// Whether it keeps the newest row of each key of a stream.
    pub fn is_keyed_stream(&self) -> bool {
        self.grouping.as_ref().is_some_and(|grouping| grouping.is_newest())
    }

    /// How many leading columns the state and the result have in common.
    pub fn keys(&self) -> usize {
        self.grouping.as_ref().map_or(self.input.fields().len(), |grouping| grouping.keys)
    }
}

impl fmt::Debug for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fold({})", self.view)
    }
}

impl PartialEq for Fold {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// The first event, by place, on which an expression of a view failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub place: Place,
    pub cause: String,
}

impl Failure {
    pub fn message(&self, fold: &Fold) -> String {
        let noun = fold.noun;
        format!(
            "the {noun} `{}` failed on the event of `{}` at {}: {}. Correct the {noun}, or exclude the event in its \
             stream's definition, then run `brackish apply`",
            fold.view, fold.stream, self.place, self.cause
        )
    }

    pub fn first<'a, T: 'a>(partials: impl IntoIterator<Item = &'a Result<T, Self>>) -> Option<&'a Self> {
        partials.into_iter().filter_map(|partial| partial.as_ref().err()).min_by_key(|failure| failure.place)
    }
}

/// What some events add up to under one fold: a row of state for each group, or a failure.
pub type Partial = Result<RecordBatch, Failure>;

/// A partial as it is stored.
pub(crate) type SavedPartial = Result<ByteBuf, Failure>;

pub(crate) fn save(partial: &Partial) -> Result<SavedPartial> {
    Ok(match partial {
        Ok(state) => Ok(ipc::encode(state)?.into()),
        Err(failure) => Err(failure.clone()),
    })
}

enum State {
    Groups(Groups),
    Rows(Vec<RecordBatch>),
}

/// A partial in the making.
pub struct Folding {
    fold: Arc<Fold>,
    state: State,
    failure: Option<Failure>,
}

impl Folding {
    pub fn new(fold: &Arc<Fold>) -> Result<Self> {
        let state = match &fold.grouping {
            Some(grouping) => State::Groups(Groups::new(grouping)?),
            None => State::Rows(Vec::new()),
        };
        Ok(Self { fold: Arc::clone(fold), state, failure: None })
    }

    /// The first of the events on which a fold fails. Nothing is added up.
    pub fn try_on(fold: &Arc<Fold>, events: &RecordBatch) -> Result<Option<Failure>> {
        let mut folding = Self { fold: Arc::clone(fold), state: State::Rows(Vec::new()), failure: None };
        folding.add_events(events).map(|()| folding.failure)
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        match &self.state {
            State::Groups(groups) => groups.bytes(),
            State::Rows(kept) => kept.iter().map(bytes_in_memory).sum(),
        }
    }

    /// Folds in events. A batch that fails is halved until the single event at fault is found, so whether a view
    /// fails, and on which event, does not depend on the batching.
    pub fn add_events(&mut self, events: &RecordBatch) -> Result<()> {
        let events = match &self.failure {
            None => events.clone(),
            Some(failure) => {
                let earlier: BooleanArray = places(events).map(|place| Some(place < failure.place)).collect();
                filter_record_batch(events, &earlier)?
            }
        };
        let count = events.num_rows();
        if count == 0 {
            return Ok(());
        }
        let fold = &self.fold;
        let rows = catching_panics(|| {
            let rows = fold.pipeline.run(&events)?;
            batch(&fold.input, rows.columns().to_vec(), rows.num_rows())
        });
        match (rows, &mut self.state) {
            (Ok(rows), _) if rows.num_rows() == 0 => {}
            (Ok(rows), State::Groups(groups)) => groups.update(&rows)?,
            (Ok(rows), State::Rows(kept)) => kept.push(rows),
            (Err(error), _) if count == 1 => {
                let place = places(&events).next().context("an event has no place")?;
                self.failure = Some(Failure { place, cause: explain(&error) });
            }
            (Err(_), _) => {
                self.add_events(&events.slice(0, count / 2))?;
                self.add_events(&events.slice(count / 2, count - count / 2))?;
            }
        }
        Ok(())
    }

    pub fn add_partial(&mut self, partial: &Partial) -> Result<()> {
        match (partial, &mut self.state) {
            (Ok(state), _) if state.num_rows() == 0 => {}
            (Ok(state), State::Groups(groups)) => groups.merge(state)?,
            (Ok(state), State::Rows(kept)) => kept.push(state.clone()),
            (Err(failure), _) if self.failure.as_ref().is_some_and(|own| own.place <= failure.place) => {}
            (Err(failure), _) => self.failure = Some(failure.clone()),
        }
        Ok(())
    }

    /// For each group of the partial that was added last, its row in the state.
    pub(crate) fn latest_groups(&self) -> &[usize] {
        match &self.state {
            State::Groups(groups) => groups.latest_groups(),
            State::Rows(_) => &[],
        }
    }

    pub fn into_partial(self) -> Result<Partial> {
        Ok(match (self.failure, self.state) {
            (Some(failure), _) => Err(failure),
            (None, State::Groups(groups)) => Ok(groups.into_state()?),
            (None, State::Rows(kept)) => Ok(concat_batches(&self.fold.input, &kept)?),
        })
    }
}
