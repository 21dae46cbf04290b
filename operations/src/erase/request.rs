//! From the values that a user gave to an erasure, which has none of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use brackish_batch::recompute::{Mode, recompute};
use brackish_compute::{Found, KeyFilter, Reading};
use brackish_error::{Code, Context, Result, ensure};
use brackish_node::Node;
use brackish_runtime::{blocking, now};
use brackish_schemas::erasure::Subjects;
use brackish_schemas::{Stream, stable_identities};
use brackish_serving::Snapshot;
use brackish_speed::tracker::Followed;
use brackish_stores::Stores;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::catalog::erasures::{Erasure, Scope};
use futures::{StreamExt, TryStreamExt};

/// How long it waits for a transaction that hides records which it must cover.
const TRANSACTION_WAIT: Duration = Duration::from_secs(30);

/// Every stream that there is or has been, with the last revision that has it. A rollback can bring a dropped one back.
pub(super) async fn all_streams(stores: &Stores) -> Result<Vec<(RevisionNumber, Stream)>> {
    let mut wanted: BTreeSet<String> = stores.storage.names("catalog/streams").await?.into_iter().collect();
    let mut streams = Vec::new();
    for number in (1..=stores.catalog.applied().await?.0).rev().map(RevisionNumber) {
        let defined = stores.catalog.revision(number).await?.parse().0.streams;
        streams
            .extend(defined.into_values().filter(|stream| wanted.remove(&stream.name)).map(|stream| (number, stream)));
        if wanted.is_empty() {
            break;
        }
    }
    Ok(streams)
}

/// Changes nothing.
pub async fn request(node: &Arc<Node>, values: &[String], author: String) -> Result<Erasure> {
    let values = values.to_vec();
    let mut subjects = blocking(move || Subjects::new(&values)).await?;
    let applied = node.stores.catalog.applied().await?;
    let at = now();
    let mut scopes = BTreeMap::new();
    for (revision, stream) in
        all_streams(&node.stores).await?.into_iter().filter(|(_, stream)| stream.subject.is_some())
    {
        let name = &stream.name;
        let feed = node.stores.feed(&stream)?;
        let state = feed.state().await?;
        let mut ends = feed.archive.contents().await?.position.clone();
        if revision == applied {
            ensure!(
                state.paused.is_none(),
                Conflict,
                "`{name}` is paused, so its log cannot be emptied; run `brackish resume {name}` first"
            );
            match feed.ends_covering(at, TRANSACTION_WAIT).await {
                // Whatever log it goes on with is another one.
                Err(error) if error.is(Code::Stopped) => {}
                logged => ends.advance_all(&logged?.offsets),
            }
            if stream.primary_key.is_some() {
                let keys = row_keys(node, &stream, applied, &subjects).await?;
                subjects.add_row_keys(name, &keys);
            }
        }
        scopes.insert(name.clone(), Scope { revision, epoch: state.epoch, topic_id: state.topic_id.clone(), ends });
    }
    ensure!(
        !scopes.is_empty(),
        Invalid,
        "no stream says whom its records are about; give one the option subject = 'COLUMN', and run `brackish apply`"
    );
    Ok(Erasure { at, author, subjects: Arc::new(subjects), scopes })
}

/// The keys whose newest version is a subject's. Were only that erased, an earlier version would come back as the row.
async fn row_keys(
    node: &Arc<Node>,
    stream: &Stream,
    applied: RevisionNumber,
    subjects: &Subjects,
) -> Result<Vec<u128>> {
    let generation = match node.latest_generation().await?.filter(|latest| latest.manifest.revision >= applied) {
        Some(latest) => latest,
        None => recompute(node, Mode::Incremental).await?,
    };
    let fold = generation.program.folds(&stream.name).iter().find(|fold| fold.is_keyed_stream());
    let subject = stream.subject.map(|subject| &stream.columns[subject].name);
    let column = fold.and_then(|fold| fold.labels.iter().position(|label| Some(label) == subject));
    let (fold, column) = fold.zip(column).context("other definitions were applied meanwhile; try again")?;

    let mut snapshot = Snapshot::at_cut(&node.stores, &generation);
    match snapshot.advance_to_end(&Followed::new(&node.stores, &generation)?, &stream.name).await {
        Err(error) if error.is(Code::Stopped) => {}
        advanced => drop(advanced?),
    }
    let mut rows = match snapshot.groups(fold, KeyFilter::default()).await? {
        Found::Held(batches) => futures::stream::iter(batches).map(Ok).boxed(),
        Found::Streamed(parts) => futures::stream::select_all(parts.iter().map(|part| part())).boxed(),
    };
    let mut keys = Vec::new();
    while let Some(rows) = rows.try_next().await? {
        let theirs: RecordBatch =
            filter_record_batch(&rows, &BooleanArray::from(subjects.among(rows.column(column))?))?;
        keys.extend(stable_identities(&theirs.columns()[..fold.keys()])?);
    }
    Ok(keys)
}
