//! `brackish recompute`, `vacuum` and `resume`

use std::io::{Write, stdout};
use std::time::Instant;

use anyhow::Result;
use brackish_batch::recompute::Mode;
use brackish_batch::{archiver, recompute, vacuum};
use brackish_serving::status::failures_at_cut;
use bytesize::ByteSize;

use super::{counted, spinner};
use crate::project::Project;

pub async fn recompute(project: &Project, full: bool) -> Result<()> {
    let (stores, started) = (&project.stores, Instant::now());
    let generation = {
        let _spinner = spinner("Recomputing");
        let generation = recompute::recompute(stores, if full { Mode::Full } else { Mode::Incremental }).await?;
        for stream in generation.program.streams.values() {
            archiver::compact(&*stores.feed(&stream.definition)?).await?;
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

pub async fn resume(project: &Project, stream: &str, accept_new_log: bool) -> Result<()> {
    let program = project.stores.current_program().await?;
    let definition = &program.stream(stream)?.definition;
    let feed = project.stores.feed(definition)?;
    let epoch = if accept_new_log {
        feed.accept_new_log(definition.partitions).await?
    } else {
        feed.ends().await.map(|_| None)?
    };
    match epoch {
        Some(epoch) => {
            // Links may hold records that were never archived, and are now given up.
            recompute::recompute(&project.stores, Mode::Incremental).await?;
            writeln!(stdout(), "`{stream}` goes on in epoch {epoch}, after the records in its archive.")?;
        }
        None => writeln!(stdout(), "`{stream}` was not stopped.")?,
    }
    Ok(())
}
