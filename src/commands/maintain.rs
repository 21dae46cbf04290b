//! `brackish recompute` and `vacuum`

use std::io::{Write, stdout};
use std::time::Instant;

use anyhow::{Context, Result};
use brackish_batch::recompute::Mode;
use brackish_batch::{archiver, recompute, vacuum};
use brackish_infra::generations::Generation;
use brackish_infra::{Portion, Stores};
use brackish_serving::status::failures_at_cut;
use bytesize::ByteSize;

use super::{counted, showing};
use crate::project::Project;

pub async fn recompute(project: &Project, full: bool) -> Result<()> {
    let (stores, started, mode) = (&project.stores, Instant::now(), if full { Mode::Full } else { Mode::Incremental });
    let generation = showing(stores, recompute::recompute(stores, mode)).await?;
    for stream in generation.program.streams.values() {
        archiver::compact(&*stores.feed(&stream.definition)?, &Portion::default()).await?;
    }
    report(stores, &generation, started).await
}

/// Fails if a stream waits for its user, since the generation then lacks its latest records.
pub async fn report(stores: &Stores, generation: &Generation, started: Instant) -> Result<()> {
    for stream in generation.program.streams.values() {
        let (feed, number) = (stores.feed(&stream.definition)?, generation.manifest.number);
        if feed.state().await?.paused.is_none() {
            let lacking = || format!("generation {number} was published without the rest of a stream");
            feed.check_loss().await.with_context(lacking)?;
        }
    }
    failures_at_cut(generation).iter().for_each(|failure| eprintln!("warning: {failure}"));
    let events = counted(generation.manifest.streams.values().map(|stream| stream.counts.events).sum(), "event");
    let (number, seconds) = (generation.manifest.number, started.elapsed().as_secs_f64());
    Ok(writeln!(stdout(), "Published generation {number}, of {events}, in {seconds:.1} s.")?)
}

pub async fn vacuum(project: &Project, dry_run: bool) -> Result<()> {
    let freed = vacuum::vacuum(&project.stores, project.settings.schedule().retention, dry_run).await?;
    let (files, generations) =
        (counted(freed.files as u64, "file"), counted(freed.generations as u64, "old generation"));
    let verb = if dry_run { "Would free" } else { "Freed" };
    Ok(writeln!(stdout(), "{verb} {}: {files}, {generations}.", ByteSize(freed.bytes))?)
}
