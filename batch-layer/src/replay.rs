//! Rebuilding everything from the archive and the catalog, on whatever stores the settings name now.
//!
//! Each step is whole or absent and can be repeated, so a replay that was interrupted is finished by running it again.

use std::sync::Arc;

use anyhow::{Result, ensure};
use brackish_infra::generations::Generation;
use brackish_infra::storage::Storage;
use brackish_infra::{Stopped, Stores, cores, document};
use futures::{StreamExt, TryStreamExt};

use crate::archiver;
use crate::recompute::{Mode, check_reach, recompute};

/// Also says what became of each log that was not the one that its stream knew.
pub async fn replay(stores: &Arc<Stores>) -> Result<(Arc<Generation>, Vec<String>)> {
    let mut notes = Vec::new();
    for (name, plan) in &stores.current_program().await?.streams {
        let feed = stores.feed(&plan.definition)?;
        let latest = stores.latest_generation().await?;
        check_reach(name, &*feed.archive.contents().await?, latest.as_ref().and_then(|latest| latest.cut(name).ok()))?;
        feed.prepare(&plan.definition).await?;
        if let Err(error) = feed.ask_registry_again().await {
            notes.push(format!("Records of `{name}` with unknown schema ids stay set aside: {error:#}"));
        }
        match feed.accept_new_log(&plan.definition).await {
            Err(error) if error.is::<Stopped>() => notes.push(error.to_string()),
            accepted => notes.extend(accepted?.map(|epoch| {
                format!("`{name}` has a new log, and goes on in epoch {epoch} after the records in its archive.")
            })),
        }
    }
    Ok((recompute(stores, Mode::Replay).await?, notes))
}

/// Archives what is left in a log that the project is moving away from.
pub async fn drain(stores: &Arc<Stores>) -> Result<()> {
    for plan in stores.current_program().await?.streams.values() {
        let feed = stores.feed(&plan.definition)?;
        match feed.check_log(&*feed.archive.contents().await?).await {
            // The stream has left this log already.
            Err(error) if error.is::<Stopped>() => continue,
            checked => checked?,
        }
        feed.resume().await?;
        archiver::archive(&feed).await?;
    }
    Ok(())
}

/// Copies an archive and a catalog that nothing is writing to. Returns how many files were new.
pub async fn copy_in(stores: &Stores, from: &Storage) -> Result<usize> {
    let (mut archive, catalog) = (from.list("archive").await?, from.list("catalog").await?);
    ensure!(!catalog.is_empty(), "there is no catalog to copy; name the folder that holds `archive` and `catalog`");
    // This one is a hint that changes.
    archive.retain(|file| file.name() != "_last_checkpoint");
    let (commits, data): (Vec<_>, Vec<_>) = archive.into_iter().partition(|file| file.path.contains("/_delta_log/"));
    // Whatever a file refers to is there before it, and another project's catalog is noticed before anything is copied.
    for file in &catalog {
        let (ours, theirs) =
            (read_upgraded(&stores.storage, &file.path).await?, read_upgraded(from, &file.path).await?);
        ensure!(ours.is_none() || ours == theirs, "the project already has another {}", file.path);
    }
    let phases = [data, commits, catalog];
    stores.meter.begin("Copying".into(), phases.iter().flatten().map(|file| file.bytes).sum());
    let mut copied = 0;
    for files in phases {
        let copy = |(path, bytes): (String, u64)| async move {
            let Some(content) = read_upgraded(from, &path).await? else {
                anyhow::bail!("{path} vanished; stop `up` first")
            };
            let ours = read_upgraded(&stores.storage, &path).await?;
            let is_new = ours.is_none() && stores.storage.create(&path, content.clone()).await?;
            ensure!(is_new || ours == Some(content), "the project already has another {path}");
            stores.meter.advance(bytes);
            Ok(usize::from(is_new))
        };
        let files: Vec<_> = files.into_iter().filter(|file| !file.is_unfinished()).map(|f| (f.path, f.bytes)).collect();
        let copies = futures::stream::iter(files).map(copy).buffer_unordered(4 * cores());
        copied += copies.try_collect::<Vec<_>>().await?.into_iter().sum::<usize>();
    }
    Ok(copied)
}

/// A file as this release keeps it, so that a copy is known again after its format was upgraded.
async fn read_upgraded(storage: &Storage, path: &str) -> Result<Option<Vec<u8>>> {
    Ok(storage.get(path).await?.map(|content| document::upgraded(&content).unwrap_or_else(|| content.into())))
}
