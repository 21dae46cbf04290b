//! Keeping a destination equal to a query over views or model weights.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use brackish_compute::{Changed, Query};
use brackish_error::{Code, Context, OrCode, Result, err};
use brackish_runtime::now;
use brackish_serving::{Changes, Follower, Snapshot};
use brackish_speed::tracker::Followed;

use super::Sink;
use super::owner::Owner;
use super::progress::SinkPosition;
use crate::connector::Connector;

/// A round that takes long, as when it runs the whole query, comes less often: for at most this share of the time.
const BUSY_SHARE: f64 = 0.25;
const LONGEST_REST: Duration = Duration::from_secs(10);

pub async fn run(connector: &Connector, mut sink: Sink) -> Result<()> {
    let node = &connector.node;
    let (mut register, mut progress) = SinkPosition::load(node, &sink, connector.revision).await?;
    sink.destination.open(&node.stores, &progress.writer(&connector.name)).await?;
    sink.destination.resume(&mut progress).await?;
    let mut owner = Owner::of(node, &connector.program, &connector.name, &progress).await?;
    let mut followed = None::<Followed>;
    let mut follower = Follower::default();
    let mut mirrored = None;
    while !connector.stop.is_cancelled() {
        let started = Instant::now();
        let generation =
            node.latest_generation().await?.context("there is no generation yet").or_code(Code::Transient)?;
        let plan =
            generation.program.sinks.get(&connector.name).filter(|plan| plan.fingerprint == sink.plan.fingerprint);
        if let Some(query) = plan.map(|plan| Query::of_sink(plan)).transpose()? {
            let known = followed.take().filter(|known| known.generation.manifest.id == generation.manifest.id);
            let followed = followed.insert(known.map_or_else(|| Followed::new(&node.stores, &generation), Ok)?);
            let mut snapshot = Snapshot::at_cut(&node.stores, &generation);
            for stream in &query.needs.streams {
                snapshot.advance_to_end(followed, stream).await?;
            }
            snapshot.step(node, followed, &query.needs.stages).await?;
            let at = Some((generation.manifest.id.clone(), snapshot.position.clone()));
            let mut written = 0;
            if sink.destination.wants_all_rows() {
                follower.start_again();
                mirrored = None;
            }
            // A model over a view also learns as time passes.
            if mirrored != at || query.needs.models.iter().any(|model| model.select.is_none()) {
                if sink.destination.takes_no_changes() {
                    follower.start_again();
                }
                written = sink.destination.mirror(changes(&mut follower, query, snapshot).await?, &owner).await?;
                mirrored = at;
                if !progress.marks_its_rows {
                    progress.marks_its_rows = true;
                    register.save(&progress).await?;
                    owner.inherits = false;
                }
            }
            connector.report(None, |health| {
                health.records += written;
                health.revision = Some(generation.manifest.revision);
                health.last_records = (written > 0).then(now).or(health.last_records);
            });
        }
        let took = started.elapsed();
        connector
            .sleep(sink.every.max(took.div_f64(BUSY_SHARE)).saturating_sub(took).min(sink.every.max(LONGEST_REST)))
            .await;
    }
    Ok(())
}

async fn changes(follower: &mut Follower, query: Query, snapshot: Snapshot) -> Result<Changes> {
    if let Some(changes) = follower.next(&query, &snapshot).await? {
        return Ok(changes);
    }
    let program = Arc::clone(&snapshot.generation.program);
    let added = program.whole(query, Arc::new(snapshot)).await?.map_err(|cause| err!(Failed, "{cause}"))?;
    Ok(Changes { rows: Changed { removed: RecordBatch::new_empty(added.schema()), added }, is_whole: true })
}
