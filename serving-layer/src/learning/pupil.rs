//! Feeding a learner the changes of its view.

use std::sync::Arc;

use arrow::array::RecordBatch;
use brackish_compute::model::{Learned, Model, ViewLearner};
use brackish_compute::{Changed, of_running};
use brackish_error::{Code, Error, Result};
use brackish_node::Node;
use brackish_runtime::{blocking, now};
use brackish_schemas::{Offset, Position};
use brackish_speed::tracker::Followed;
use brackish_stores::Stores;
use brackish_stores::generations::Generation;
use futures::TryStreamExt;

use crate::{Follower, Snapshot};

/// A learner, and how far it has followed the view.
pub struct Pupil {
    pub learner: ViewLearner,
    /// The end of the chain that it has learned.
    pub end: Offset,
    position: Position,
    rows: Rows,
}

enum Rows {
    Followed(Follower),
    /// The view has an operator that runs in each query, so its changes are all its old rows and all its new ones.
    Whole(RecordBatch),
}

async fn all_rows(snapshot: Snapshot, model: &Model) -> Result<RecordBatch> {
    let program = Arc::clone(&snapshot.generation.program);
    let rows = program.whole(program.rows_of_model(model)?, Arc::new(snapshot)).await?;
    rows.map_err(|cause| Error::new(Code::Failed, cause))
}

impl Pupil {
    pub async fn at_cut(
        stores: &Arc<Stores>,
        generation: &Arc<Generation>,
        model: &Arc<Model>,
        may_follow: bool,
    ) -> Result<Self> {
        let program = &generation.program;
        let at_cut = || Snapshot::at_cut(stores, generation);
        let trained = generation.trained(model).await?;
        let mut learner = ViewLearner::new(model, &trained);
        if trained.has_waiting_rows() {
            let mut batches = program.run(program.rows_of_model(model)?, Arc::new(at_cut())).await?;
            while let Some(rows) = batches.try_next().await.map_err(|error| of_running(&error))? {
                learner = blocking(move || learner.add_at_cut(&rows).map(|()| learner)).await?;
            }
        }
        let rows = match Follower::after(&program.rows_of_model(model)?, &at_cut()).await?.filter(|_| may_follow) {
            Some(follower) => Rows::Followed(follower),
            None => Rows::Whole(all_rows(at_cut(), model).await?),
        };
        Ok(Self { learner, end: Offset(0), position: Position::default(), rows })
    }

    /// `None` if it cannot go on from where it is: a stage has been given up, or its runs are gone.
    async fn changes(&mut self, snapshot: Snapshot, model: &Model) -> Result<Option<Changed>> {
        Ok(match &mut self.rows {
            Rows::Followed(follower) => {
                let changes = follower.next(&snapshot.generation.program.rows_of_model(model)?, &snapshot).await?;
                changes.filter(|changes| !changes.is_whole).map(|changes| changes.rows)
            }
            Rows::Whole(last) => {
                let added = all_rows(snapshot, model).await?;
                Some(Changed { removed: std::mem::replace(last, added.clone()), added })
            }
        })
    }
}

/// `None` if the pupil cannot go on.
pub async fn round(
    node: &Arc<Node>,
    followed: &Followed,
    model: &Arc<Model>,
    mut pupil: Pupil,
) -> Result<Option<(Pupil, Option<Learned>)>> {
    let generation = &followed.generation;
    let mut snapshot = Snapshot::at_cut(&node.stores, generation);
    let mut as_of = now();
    for stream in &model.streams {
        as_of = as_of.min(snapshot.advance_to_end(followed, stream).await?);
    }
    snapshot.step(node, followed, &generation.program.views[&model.name].needs.stages).await?;
    let last_write = model
        .streams
        .iter()
        .flat_map(|stream| snapshot.chains_of(stream))
        .filter_map(|chain| chain.newest().write)
        .max();
    let mut changes = None;
    if pupil.position != snapshot.position {
        pupil.position = snapshot.position.clone();
        let Some(changed) = pupil.changes(snapshot, model).await? else { return Ok(None) };
        changes = Some(changed);
    }
    blocking(move || {
        if let Some(Changed { removed, added }) = changes {
            pupil.learner.add(&added, last_write, as_of)?;
            pupil.learner.remove(&removed)?;
        }
        let learned = pupil.learner.learn(as_of)?;
        Ok(Some((pupil, learned)))
    })
    .await
}
