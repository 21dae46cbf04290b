//! Freeing what nothing refers to. Files are always listed first, so one that a writer makes meanwhile is never a
//! candidate. Each deletion is logged: those of derived files, which are many, at the level `debug`.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use brackish_infra::archive::ArchiveFile;
use brackish_infra::clock::age;
use brackish_infra::generations::{FILES, GenerationNumber, Manifest};
use brackish_infra::storage::{Damaged, Listed};
use brackish_infra::supervisor::REPORTS;
use brackish_infra::{Commit, Feed, SCRATCH, Stores, blocking, mirror_events, now, removed_events};
use brackish_schemas::Offsets;

use crate::recompute::check_reach;

/// By this age a temporary file's writer is surely dead.
const ABANDONED: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Copy)]
pub struct Retention {
    /// How many of the latest generations are kept, however old.
    pub generations: usize,
    /// How long anything is kept after it was replaced, for the queries that still read it.
    pub grace: Duration,
    /// The same for a file that has left a Delta table, which another engine may be reading.
    pub table_grace: Duration,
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
    // What fails in one part holds up no other.
    let mut outcome = vacuum.generations().await;
    let latest = stores.generations.latest().await?;
    for (name, stream) in &stores.current_program().await?.streams {
        let cut = latest.as_ref().and_then(|latest| Some(&latest.streams.get(name)?.cut));
        outcome = outcome.and(vacuum.archive(&*stores.feed(&stream.definition)?, cut).await);
    }
    let mut temporary = stores.storage.list(REPORTS).await?;
    if !stores.storage.is_local() {
        temporary.extend(stores.storage.list(SCRATCH).await?);
    }
    temporary.retain(|file| now().since(file.modified) > ABANDONED);
    vacuum.delete(temporary, "its writer has gone").await?;
    if !dry_run {
        let scratch = stores.scratch.clone();
        blocking(move || clear_scratch(&scratch)).await?;
    }
    outcome.map(|()| vacuum.freed)
}

fn is_abandoned(file: &Listed) -> bool {
    file.is_unfinished() && now().since(file.modified) > ABANDONED
}

impl Vacuum<'_> {
    async fn delete(&mut self, files: Vec<Listed>, reason: &str) -> Result<()> {
        let (paths, sizes): (Vec<_>, Vec<_>) = files.into_iter().map(|file| (file.path, file.bytes)).unzip();
        self.freed.files += paths.len();
        self.freed.bytes += sizes.iter().sum::<u64>();
        if self.dry_run {
            return Ok(());
        }
        for path in &paths {
            if path.starts_with("archive/") {
                tracing::info!("deleting {path}: {reason}");
            } else {
                tracing::debug!("deleting {path}: {reason}");
            }
        }
        self.stores.storage.delete(&paths).await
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
            let was_just_replaced = retained.last().is_some_and(|newer| age(newer.published) < self.retention.grace);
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
        for stream in latest.streams.keys() {
            // A dry run has not mended a table that cannot be read.
            let removed = removed_events(stores, stream)
                .await
                .or_else(|error| self.dry_run.then(Default::default).ok_or(error))?;
            let recent = removed.into_iter().filter(|(_, time)| now().since(*time) < self.retention.table_grace);
            referenced.extend(recent.map(|(path, _)| path));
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
        self.delete(manifests, "its generation is no longer kept").await?;
        self.delete(files.into_iter().filter(is_stray).collect(), "no generation has it").await?;
        for key in chains?.iter().filter(|key| retained.iter().all(|manifest| manifest.id != key.generation)) {
            self.freed.bytes += stores.links.chain_bytes(key).await?;
            if !self.dry_run {
                stores.links.store.drop_chain(key).await?;
            }
        }
        Ok(())
    }

    /// An intact data file goes only if each of its records is in another that is intact, or in the embedded log. `cut` is
    /// the latest generation's, which was read before the archive.
    async fn archive(&mut self, feed: &Feed, cut: Option<&Offsets>) -> Result<()> {
        let files = feed.archive.list().await?;
        let contents = feed.archive.contents().await?;
        // If the archive has lost its last commits, its stray files may be the only copy of some records.
        feed.check_loss().await?;
        check_reach(&feed.stream, &contents, cut)?;
        let present = contents.paths();
        let (removals, retention) = (feed.archive.removals().await?, self.retention);
        let (abandoned, mut unlisted): (Vec<_>, Vec<_>) = files.into_iter().partition(is_abandoned);
        unlisted.retain(|file| {
            let is_old = match removals.get(&file.path) {
                Some(replaced) => now().since(*replaced) >= retention.table_grace,
                None => now().since(file.modified) >= retention.stray_age,
            };
            is_old && !present.contains(file.path.as_str())
        });

        let parsed = unlisted.iter().filter_map(|file| ArchiveFile::parse(file.path.clone(), file.bytes));
        let (covered, mut beyond): (Vec<_>, Vec<_>) =
            parsed.partition(|file| file.range.end <= contents.position.get(file.partition));
        let covered = match feed.archive.redundant(&contents, covered).await {
            // Compaction and another clean-up may have taken a file of `contents` meanwhile.
            Err(error)
                if let Some(damaged) = error.downcast_ref::<Damaged>()
                    && !feed.archive.contents().await?.paths().contains(damaged.path.as_str()) =>
            {
                Vec::new()
            }
            covered => covered?,
        };
        let (epoch, ends) = (feed.state().await?.epoch, feed.ends().await?.offsets);
        beyond.retain(|ArchiveFile { partition, range, .. }| {
            feed.is_embedded() && partition.epoch == epoch && range.end <= ends.get(*partition)
        });
        let needless: HashSet<String> = covered.into_iter().chain(beyond).map(|file| file.file.path).collect();
        unlisted.retain(|file| needless.contains(&file.path));

        let (replaced, strays): (Vec<_>, Vec<_>) =
            unlisted.into_iter().partition(|file| removals.contains_key(&file.path));
        // A stray may belong to a writer in flight. Once a commit has fenced that writer, it never can be committed.
        if !strays.is_empty() && (self.dry_run || feed.archive.fence(&contents).await? == Commit::Done) {
            self.delete(strays, "it was never committed, and nothing needs its records").await?;
        }
        self.delete(replaced, "the file that replaced it is intact").await?;
        self.delete(abandoned, "it was never finished").await?;
        if self.dry_run {
            return Ok(());
        }
        feed.archive.clean_log().await?;
        if feed.is_embedded() { Ok(()) } else { feed.trim(&contents).await }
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
