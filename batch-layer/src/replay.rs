//! Rebuilding everything from the archive and the catalog, on whatever stores the settings name now.
//!
//! Each step is whole or absent and can be repeated, so a replay that was interrupted is finished by running it again.

use std::sync::Arc;

use brackish_error::{Code, Result, bail, ensure};
use brackish_node::Node;
use brackish_runtime::cores;
use brackish_stores::document;
use brackish_stores::generations::Generation;
use brackish_stores::storage::Storage;
use futures::{StreamExt, TryStreamExt};

use crate::archiver::{self, check_archive_covers};
use crate::recompute::{Mode, recompute};

/// Also says what became of each log that was not the one that its stream knew.
pub async fn replay(node: &Arc<Node>) -> Result<(Arc<Generation>, Vec<String>)> {
    let mut notes = Vec::new();
    for (name, plan) in &node.programs.current().await?.streams {
        let feed = node.stores.feed(&plan.definition)?;
        let latest = node.latest_generation().await?;
        check_archive_covers(
            name,
            &*feed.archive.contents().await?,
            latest.as_ref().and_then(|latest| latest.cut(name).ok()),
        )?;
        feed.prepare(&plan.definition).await?;
        if let Err(error) = feed.ask_registry_again().await {
            notes.push(format!("Records of `{name}` with unknown schema ids stay set aside: {error:#}"));
        }
        match feed.accept_new_log(&plan.definition).await {
            Err(error) if error.is(Code::Stopped) => notes.push(error.to_string()),
            accepted => notes.extend(accepted?.map(|epoch| {
                format!("`{name}` has a new log, and goes on in epoch {epoch} after the records in its archive.")
            })),
        }
    }
    Ok((recompute(node, Mode::Replay).await?, notes))
}

/// Archives what is left in a log that the project is moving away from.
pub async fn drain(node: &Arc<Node>) -> Result<()> {
    for plan in node.programs.current().await?.streams.values() {
        let feed = node.stores.feed(&plan.definition)?;
        match feed.check_log(&*feed.archive.contents().await?).await {
            // The stream has left this log already.
            Err(error) if error.is(Code::Stopped) => continue,
            checked => checked?,
        }
        feed.resume().await?;
        archiver::archive(&feed).await?;
    }
    Ok(())
}

/// Copies an archive and a catalog that nothing is writing to. Returns how many files were new.
pub async fn copy_in(node: &Node, from: &Storage) -> Result<usize> {
    let mut archive = from.list("archive").await?;
    let catalog = from.list("catalog").await?;
    ensure!(
        !catalog.is_empty(),
        NotFound,
        "there is no catalog to copy; name the folder that holds `archive` and `catalog`"
    );
    // This one is a hint that changes.
    archive.retain(|file| file.name() != "_last_checkpoint");
    let (commits, data): (Vec<_>, Vec<_>) = archive.into_iter().partition(|file| file.path.contains("/_delta_log/"));
    // Whatever a file refers to is there before it, and another project's catalog is noticed before anything is copied.
    for file in &catalog {
        let ours = read_upgraded(&node.stores.storage, &file.path).await?;
        let theirs = read_upgraded(from, &file.path).await?;
        ensure!(ours.is_none() || ours == theirs, Conflict, "the project already has another {}", file.path);
    }
    let phases = [data, commits, catalog];
    node.meter.begin("Copying".into(), phases.iter().flatten().map(|file| file.bytes).sum());
    let mut copied = 0;
    for files in phases {
        let copy = |(path, bytes): (String, u64)| async move {
            let Some(content) = read_upgraded(from, &path).await? else {
                bail!(Transient, "{path} vanished; stop `up` first")
            };
            let ours = read_upgraded(&node.stores.storage, &path).await?;
            let is_new = ours.is_none() && node.stores.storage.create(&path, content.clone()).await?;
            ensure!(is_new || ours == Some(content), Conflict, "the project already has another {path}");
            node.meter.advance(bytes);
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
