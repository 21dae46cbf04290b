//! `brackish recompute` and `vacuum`

use std::io::{Write, stdout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use brackish_batch::recompute::Mode;
use brackish_batch::{archiver, recompute, vacuum};
use brackish_infra::{Portion, now};
use brackish_serving::status::failures_at_cut;
use bytesize::ByteSize;

use super::{counted, spinner};
use crate::project::Project;

pub async fn recompute(project: &Project, full: bool) -> Result<()> {
    let (stores, started) = (&project.stores, Instant::now());
    let generation = {
        let _spinner = spinner("Recomputing");
        // A write that was just acknowledged can be read only once its transaction's end has reached every partition.
        for stream in stores.current_program().await?.streams.values() {
            stores.feed(&stream.definition)?.settled(now(), Duration::from_secs(2)).await.ok();
        }
        let generation = recompute::recompute(stores, if full { Mode::Full } else { Mode::Incremental }).await?;
        for stream in generation.program.streams.values() {
            let feed = stores.feed(&stream.definition)?;
            archiver::compact(&feed, &Portion::default()).await?;
            if feed.state().await?.paused.is_none() {
                let number = generation.manifest.number;
                feed.check_loss()
                    .await
                    .with_context(|| format!("generation {number} was published without the rest of a stream"))?;
            }
        }
        generation
    };
    failures_at_cut(&generation).iter().for_each(|failure| eprintln!("warning: {failure}"));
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
