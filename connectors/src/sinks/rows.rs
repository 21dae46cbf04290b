//! Keeping a destination equal to a query over views or model weights.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use brackish_compute::Query;
use brackish_infra::tracker::Followed;
use brackish_infra::{Snapshot, now};

use super::Sink;
use super::owner::Owner;
use super::progress::Progress;
use crate::supervisor::Task;

/// Each round reads the whole result, so a large one is looked at less often: for at most this share of the time.
const BUSY_SHARE: f64 = 0.25;
const LONGEST_REST: Duration = Duration::from_secs(10);

pub async fn run(task: &Task, mut sink: Sink) -> Result<()> {
    let stores = &task.stores;
    let (mut journal, mut progress) = Progress::load(stores, &sink, task.revision).await?;
    sink.destination.open(stores, &progress.writer(&task.name)).await?;
    sink.destination.resume(&mut progress).await?;
    let mut owner = Owner::of(stores, &task.program, &task.name, &progress).await?;
    let (mut followed, mut mirrored) = (None::<Followed>, None);
    while !task.stop.is_cancelled() {
        let (started, generation) =
            (Instant::now(), stores.latest_generation().await?.context("there is no generation yet")?);
        let plan = generation.program.sinks.get(&task.name).filter(|plan| plan.fingerprint == sink.plan.fingerprint);
        if let Some(query) = plan.map(|plan| Query::of_sink(plan)).transpose()? {
            let known = followed.take().filter(|known| known.generation.manifest.id == generation.manifest.id);
            let followed = followed.insert(known.map_or_else(|| Followed::new(stores, &generation), Ok)?);
            let mut snapshot = Snapshot::at_cut(stores, &generation);
            for stream in query.needs.streams.iter().filter(|_| !query.needs.batch_only) {
                followed.to_end(stream, &mut snapshot).await?;
            }
            let (at, mut written) = (Some((generation.manifest.id.clone(), snapshot.position.clone())), 0);
            if mirrored != at {
                let rows =
                    generation.program.whole(Ok(query), Arc::new(snapshot)).await?.map_err(|cause| anyhow!(cause))?;
                (written, mirrored) = (sink.destination.mirror(rows, &owner).await?, at);
                if !progress.marks_its_rows {
                    progress.marks_its_rows = true;
                    journal.save(&progress).await?;
                    owner.inherits = false;
                }
            }
            task.report(None, |health| {
                (health.records, health.revision) = (health.records + written, Some(generation.manifest.revision));
                health.last_records = (written > 0).then(now).or(health.last_records);
            });
        }
        let took = started.elapsed();
        task.sleep(sink.every.max(took.div_f64(BUSY_SHARE)).saturating_sub(took).min(sink.every.max(LONGEST_REST)))
            .await;
    }
    Ok(())
}
