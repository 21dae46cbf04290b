//! Freeing what nothing refers to. Files are always listed first, so one that a writer makes meanwhile is never a
//! candidate.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brackish_infra::archive::ArchiveFile;
use brackish_infra::generations::{FILES, GenerationNumber, Manifest};
use brackish_infra::storage::Listed;
use brackish_infra::{Commit, Feed, SCRATCH, Stores, blocking, mirror_events, now};

/// By this age a temporary file's writer is surely dead.
const ABANDONED: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Copy)]
pub struct Retention {
    /// How many of the latest generations are kept, however old.
    pub generations: usize,
    /// How long anything is kept after it was replaced, for the queries that still read it.
    pub grace: Duration,
    /// How old a file that never became a part of the archive must be.
    pub stray_age: Duration,
}

#[derive(Debug, Default)]
pub struct Freed {
    pub generations: usize,
    pub files: usize,
    pub bytes: u64,
}

struct Vacuum<'a> {
    stores: &'a Arc<Stores>,
    retention: Retention,
    dry_run: bool,
    freed: Freed,
}

pub async fn vacuum(stores: &Arc<Stores>, retention: Retention, dry_run: bool) -> Result<Freed> {
    let mut vacuum = Vacuum { stores, retention, dry_run, freed: Freed::default() };
    vacuum.generations().await?;
    for stream in stores.current_program().await?.streams.values() {
        vacuum.archive(&*stores.feed(&stream.definition)?).await?;
    }
    if !stores.storage.is_local() {
        let temporary = stores.storage.list(SCRATCH).await?;
        vacuum.delete(temporary.into_iter().filter(|file| now().since(file.modified) > ABANDONED)).await?;
    }
    if !dry_run {
        let scratch = stores.scratch.clone();
        blocking(move || clear_scratch(&scratch)).await?;
    }
    Ok(vacuum.freed)
}

fn is_abandoned(file: &Listed) -> bool {
    file.is_unfinished() && now().since(file.modified) > ABANDONED
}

impl Vacuum<'_> {
    async fn delete(&mut self, files: impl IntoIterator<Item = Listed>) -> Result<()> {
        let (paths, sizes): (Vec<_>, Vec<_>) = files.into_iter().map(|file| (file.path, file.bytes)).unzip();
        self.freed.files += paths.len();
        self.freed.bytes += sizes.iter().sum::<u64>();
        if self.dry_run { Ok(()) } else { self.stores.storage.delete(&paths).await }
    }

    async fn generations(&mut self) -> Result<()> {
        let stores = self.stores;
        let mut files = stores.storage.list("generations").await?;
        files.extend(stores.storage.list("events").await?);
        // The files can be freed without the links' store, so its failure is reported last.
        let chains = stores.links.store.chains().await;

        let numbers = stores.generations.numbers().await?;
        let (mut retained, mut dropped): (Vec<Manifest>, _) = (Vec::new(), HashSet::new());
        for number in numbers.iter().rev() {
            let was_just_replaced =
                retained.last().is_some_and(|newer| now().since(newer.published) < self.retention.grace);
            let is_kept =
                dropped.is_empty() && (retained.len() < self.retention.generations.max(1) || was_just_replaced);
            match if is_kept { stores.generations.manifest(*number).await? } else { None } {
                Some(manifest) => retained.push(manifest),
                // What the latest generation refers to is unknown until a recompute replaces it.
                None if retained.is_empty() => return Ok(()),
                None => drop(dropped.insert(stores.generations.path(*number))),
            }
        }
        let Some(latest) = retained.first() else { return Ok(()) };

        let mut referenced: HashSet<String> = HashSet::new();
        for stream in retained.iter().flat_map(|manifest| manifest.streams.values()) {
            if referenced.insert(stream.files.path.clone()) {
                let list = stores.generations.list(stream).await?;
                referenced.extend(list.events.into_iter().chain(list.set_aside).map(|file| file.file.path));
            }
        }
        for stored in retained.iter().flat_map(|manifest| manifest.folds.values().flatten()) {
            if referenced.insert(stored.file.path.clone()) {
                referenced.extend(stores.generations.shards(stored).await?.into_iter().map(|shard| shard.file.path));
            }
        }
        referenced.extend(retained.iter().flat_map(Manifest::files).map(|file| file.path.clone()));
        let mut streams: BTreeSet<String> =
            retained.iter().flat_map(|manifest| manifest.streams.keys().cloned()).collect();
        streams.extend(stores.current_program().await?.streams.keys().cloned());
        if !self.dry_run {
            for stream in latest.streams.keys() {
                mirror_events(stores, stream).await?;
            }
        }

        // Only a recompute that is making the next generation can still win, so all others' files are strays.
        let is_stray = |file: &Listed| match (GenerationNumber::of_path(&file.path), file.path.strip_prefix("events/"))
        {
            (Some(number), _) => number != latest.number.next() && !referenced.contains(&file.path),
            (None, Some(path)) if path.contains("/_delta_log/") => {
                is_abandoned(file) || path.split('/').next().is_some_and(|stream| !streams.contains(stream))
            }
            (None, Some(path)) => path.ends_with(".parquet"),
            (None, None) => file.path.starts_with(FILES) || is_abandoned(file),
        };
        let (manifests, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| dropped.contains(&file.path));
        self.freed.generations = manifests.len();
        self.delete(manifests).await?;
        self.delete(files.into_iter().filter(is_stray)).await?;
        for key in chains?.iter().filter(|key| retained.iter().all(|manifest| manifest.id != key.generation)) {
            self.freed.bytes += stores.links.chain_bytes(key).await?;
            if !self.dry_run {
                stores.links.store.drop_chain(key).await?;
            }
        }
        Ok(())
    }

    async fn archive(&mut self, feed: &Feed) -> Result<()> {
        let files = feed.archive.list().await?;
        let contents = feed.archive.contents().await?;
        // If the archive has lost commits, its stray files may be the only copy of some records.
        feed.check_loss().await?;
        let present: HashSet<&str> = contents.files.values().flatten().map(|file| file.file.path.as_str()).collect();
        let removals = feed.archive.removals().await?;
        let is_data = |file: &Listed| file.path.ends_with(".parquet") && !file.path.contains("/_delta_log/");
        let (abandoned, files): (Vec<_>, Vec<_>) = files.into_iter().partition(is_abandoned);
        let unused = files.into_iter().filter(|file| is_data(file) && !present.contains(file.path.as_str()));
        let (replaced, mut strays): (Vec<_>, Vec<_>) = unused.partition(|file| removals.contains_key(&file.path));
        // Past the archive's end in a log that is gone, a file may be the only copy of its records.
        let epoch = feed.state().await?.epoch;
        let is_only_copy = |file: ArchiveFile| {
            (1..epoch).contains(&file.partition.epoch) && file.range.end > contents.position.get(file.partition)
        };
        strays.retain(|file| !ArchiveFile::parse(file.path.clone(), file.bytes).is_some_and(is_only_copy));
        strays.retain(|file| now().since(file.modified) >= self.retention.stray_age);

        // A stray may belong to a writer in flight. Once a commit has fenced that writer, it never can be committed.
        if !strays.is_empty() && (self.dry_run || feed.archive.fence(&contents).await? == Commit::Done) {
            self.delete(strays).await?;
        }
        let grace = self.retention.grace;
        self.delete(replaced.into_iter().filter(|file| now().since(removals[&file.path]) >= grace).chain(abandoned))
            .await?;
        if self.dry_run { Ok(()) } else { feed.archive.clean_log().await }
    }
}

/// Spooled input has no name, so only the spills of killed recomputes are left here.
fn clear_scratch(scratch: &std::path::Path) -> Result<()> {
    for entry in std::fs::read_dir(scratch)?.flatten() {
        let age =
            entry.metadata().and_then(|folder| folder.modified()).ok().and_then(|modified| modified.elapsed().ok());
        if entry.path().is_dir() && age.is_some_and(|age| age > ABANDONED) {
            std::fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}
