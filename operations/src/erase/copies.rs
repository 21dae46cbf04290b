//! Deleting all that was made before an erasure's generation, with none of the usual grace.

use brackish_batch::vacuum::{Grace, purge};
use brackish_error::{Code, Result};
use brackish_stores::SCRATCH;
use brackish_stores::generations::Generation;
use brackish_stores::storage::{Listed, Storage};

use super::{Work, archive};

pub(super) async fn delete(work: &Work<'_>, grace: Grace, generation: &Generation) -> Result<()> {
    let node = work.node;
    let stores = &node.stores;
    node.meter.begin("Deleting the old copies".into(), 0);
    let streams: Vec<_> = work.covered().cloned().collect();
    purge(node, grace, generation.manifest.number, &streams).await?;
    stores.links.store.purge().await?;
    for stream in &streams {
        archive::delete_unlisted(work, stream).await?;
        let feed = stores.feed(stream)?;
        // The ends are of no use if the stream has gone on to another log, so it drops all that is archived.
        let archived = feed.archive.contents().await?;
        let scope = &work.erasure.scopes[&stream.name];
        let before = if feed.is_embedded() || feed.state().await?.epoch != scope.epoch {
            &archived.position
        } else {
            &scope.ends
        };
        match feed.purge_log(before).await {
            // The receipt names a log that is no longer the stream's.
            Err(error) if error.is(Code::Stopped) => {}
            purged => purged?,
        }
    }

    // Work that began earlier and is still under way fails for this. What it has in its files is from before the erasure.
    let is_older = |file: &Listed| file.modified < generation.manifest.published;
    for folder in ["archive", "events", "generations", "catalog", "jobs", "reports"] {
        let unfinished =
            stores.storage.list(folder).await?.into_iter().filter(|file| file.is_unfinished() && is_older(file));
        stores.storage.delete(&unfinished.map(|file| file.path).collect::<Vec<_>>()).await?;
    }
    let disk = Storage::local(stores.scratch.parent().unwrap_or(&stores.scratch))?;
    for storage in [&stores.storage, &disk] {
        // A lock has no content, and a draft of an erasure has only hashes.
        let has_rows = |file: &Listed| file.bytes > 0 && !file.path.ends_with(".json");
        let temporary = storage.list(SCRATCH).await?.into_iter().filter(|file| is_older(file) && has_rows(file));
        storage.delete(&temporary.map(|file| file.path).collect::<Vec<_>>()).await?;
    }
    Ok(())
}
