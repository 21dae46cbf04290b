//! Freeing what nothing refers to. Files are always listed first, so one that a writer makes meanwhile is never a
//! candidate. Each deletion is logged: those of derived files, which are many, at the level `debug`.

mod rules;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use brackish_error::Result;
use brackish_node::Node;
use brackish_node::supervisor::REPORTS;
use brackish_runtime::clock::age;
use brackish_runtime::{blocking, now};
use brackish_schemas::{Offsets, Stream};
use brackish_stores::archive::ArchiveFile;
use brackish_stores::generations::{GenerationNumber, Manifest};
use brackish_stores::storage::{Damaged, Listed};
use brackish_stores::{Commit, Feed, SCRATCH};

pub use rules::Grace;

use crate::archiver::check_archive_covers;
use crate::events_table::{mirror_events, removed_events};
use rules::{ABANDONED, Needed, is_abandoned};

#[derive(Debug, Default)]
pub struct Freed {
    pub generations: usize,
    pub files: usize,
    pub bytes: u64,
}

struct Vacuum<'a> {
    node: &'a Arc<Node>,
    grace: Grace,
    dry_run: bool,
    /// No generation before this one is kept.
    oldest: GenerationNumber,
    freed: Freed,
}

/// After an erasure: deletes the generations before one, with their files and links, and the files that some streams'
/// seals have replaced. None of those gets any grace.
pub async fn purge(node: &Arc<Node>, grace: Grace, oldest: GenerationNumber, streams: &[Stream]) -> Result<()> {
    let grace = Grace { for_tables: Duration::ZERO, ..grace };
    let mut vacuum = Vacuum { node, grace, dry_run: false, oldest, freed: Freed::default() };
    let needed = vacuum.generations().await?;
    for stream in streams {
        vacuum.seals(&*node.stores.feed(stream)?, needed.as_ref()).await?;
    }
    Ok(())
}

pub async fn vacuum(node: &Arc<Node>, grace: Grace, dry_run: bool) -> Result<Freed> {
    let mut vacuum = Vacuum { node, grace, dry_run, oldest: GenerationNumber(0), freed: Freed::default() };
    // Damage to the generations, or to one archive, holds up no other part.
    let (needed, mut outcome) = match vacuum.generations().await {
        Ok(needed) => (needed, Ok(())),
        Err(error) => (None, Err(error)),
    };
    let latest = node.stores.generations.latest().await?;
    for (name, stream) in &node.programs.current().await?.streams {
        let cut = latest.as_ref().and_then(|latest| Some(&latest.streams.get(name)?.cut));
        let feed = node.stores.feed(&stream.definition)?;
        outcome = outcome.and(vacuum.archive(&feed, cut, stream.definition.retention).await);
        outcome = outcome.and(vacuum.seals(&feed, needed.as_ref()).await);
    }
    let mut temporary = node.stores.storage.list(REPORTS).await?;
    if !node.stores.storage.is_local() {
        temporary.extend(node.stores.storage.list(SCRATCH).await?);
    }
    temporary.retain(|file| now().since(file.modified) > ABANDONED);
    vacuum.delete(temporary, "its writer has gone").await?;
    if !dry_run {
        let scratch = node.stores.scratch.clone();
        blocking(move || clear_scratch(&scratch)).await?;
    }
    outcome.map(|()| vacuum.freed)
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
        self.node.stores.storage.delete(&paths).await
    }

    /// `needed` is `None` if what the generations need is not known.
    async fn seals(&mut self, feed: &Feed, needed: Option<&Needed>) -> Result<()> {
        let Some(needed) = needed else { return Ok(()) };
        let mut files = feed.seals.replaced().await?;
        // A generation that was published after the others were read may have a seal that none of those has.
        if self.node.stores.generations.highest().await?.map(GenerationNumber::next) == Some(needed.next) {
            files.retain(|file| !needed.paths.contains(&file.path));
            self.delete(files, "a later seal has its history").await?;
        }
        Ok(())
    }

    async fn generations(&mut self) -> Result<Option<Needed>> {
        let stores = &self.node.stores;
        // Were the files listed after the manifests, a recompute could publish and the next one start in between. Its
        // files would then belong to no generation that is known here.
        let mut files = stores.storage.list("generations").await?;
        files.extend(stores.storage.list("events").await?);
        // The files can be freed without the links' store, so its failure is reported last.
        let chains = stores.links.store.chains().await;
        let numbers = stores.generations.numbers().await?;
        let kept = self.kept_generations(&numbers).await?;
        // What the latest generation refers to is unknown until a recompute replaces it.
        let Some(latest) = kept.first() else { return Ok(None) };
        let needed = self.needed_by(latest, &kept).await?;

        let dropped = &numbers[..numbers.len() - kept.len()];
        let dropped: HashSet<String> = dropped.iter().map(|number| stores.generations.path(*number)).collect();
        let (manifests, mut files): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| dropped.contains(&file.path));
        self.freed.generations = manifests.len();
        self.delete(manifests, "its generation is no longer kept").await?;
        files.retain(|file| needed.is_stray(file, now()));
        self.delete(files, "no generation has it").await?;

        for key in chains?.iter().filter(|key| kept.iter().all(|manifest| manifest.id != key.generation)) {
            self.freed.bytes += stores.links.chain_bytes(key).await?;
            if !self.dry_run {
                tracing::debug!("deleting the links of {key:?}: their generation is no longer kept");
                stores.links.store.drop_chain(key).await?;
            }
        }
        Ok(Some(needed))
    }

    /// The newest first. They end before the first that is too old, or that this binary cannot read.
    async fn kept_generations(&self, numbers: &[GenerationNumber]) -> Result<Vec<Manifest>> {
        let mut kept: Vec<Manifest> = Vec::new();
        for number in numbers.iter().rev().take_while(|number| **number >= self.oldest) {
            let replaced = kept.last().map(|newer| age(newer.published));
            if !self.grace.keeps_generation(kept.len(), replaced, false) {
                break;
            }
            let Some(manifest) = self.node.stores.generations.manifest(*number).await? else { break };
            let has_expired = kept.first().is_some_and(|latest| latest.has_expired_since(&manifest));
            if !self.grace.keeps_generation(kept.len(), replaced, has_expired) {
                break;
            }
            kept.push(manifest);
        }
        Ok(kept)
    }

    /// Also brings the `events` tables up to date, since they must not list a file that goes.
    async fn needed_by(&self, latest: &Manifest, kept: &[Manifest]) -> Result<Needed> {
        let stores = &self.node.stores;
        let mut paths: HashSet<String> = HashSet::new();
        for stream in kept.iter().flat_map(|manifest| manifest.streams.values()) {
            if paths.insert(stream.files.path.clone()) {
                let list = stores.generations.list(stream).await?;
                paths.extend(list.seal.files().map(|file| file.path.clone()));
                paths.extend(list.events.into_iter().chain(list.set_aside).map(|file| file.file.path));
            }
        }
        for stored in kept.iter().flat_map(Manifest::states) {
            if paths.insert(stored.file.path.clone()) {
                paths.extend(stores.generations.shards(stored).await?.into_iter().map(|file| file.path));
            }
        }
        paths.extend(kept.iter().flat_map(Manifest::files).map(|file| file.path.clone()));

        let mut streams: BTreeSet<String> = kept.iter().flat_map(|manifest| manifest.streams.keys().cloned()).collect();
        let program = self.node.programs.current().await?;
        streams.extend(program.streams.keys().cloned());
        for stream in latest.streams.keys() {
            if !self.dry_run {
                mirror_events(self.node, stream).await?;
            }
            let removed = match removed_events(&stores.storage, stream).await {
                // A dry run has not mended a table that cannot be read.
                Err(_) if self.dry_run => continue,
                removed => removed?,
            };
            let grace = self.grace.within(program.streams.get(stream).and_then(|plan| plan.definition.retention));
            let recent = removed.into_iter().filter(|(_, time)| now().since(*time) < grace.for_tables);
            paths.extend(recent.map(|(path, _)| path));
        }
        Ok(Needed { paths, streams, next: latest.number.next() })
    }

    /// An intact data file goes only if each of its records has expired, is in another that is intact, or in the embedded log. `cut` is
    /// the latest generation's, which was read before the archive.
    async fn archive(&mut self, feed: &Feed, cut: Option<&Offsets>, retention: Option<Duration>) -> Result<()> {
        let files = feed.archive.list().await?;
        let contents = feed.archive.contents().await?;
        // If the archive has lost its last commits, its stray files may be the only copy of some records.
        feed.check_loss().await?;
        check_archive_covers(&feed.stream, &contents, cut)?;
        let present = contents.paths();
        let mut removals = feed.archive.removals().await?;
        // The table forgets a removal after the retention. No writer can commit a file that begins before the floor.
        for file in files.iter().filter(|file| !present.contains(file.path.as_str())) {
            let parsed = ArchiveFile::parse(file.path.clone(), file.bytes);
            if parsed.is_some_and(|own| own.has_expired_by(contents.floor.get(own.partition))) {
                removals.entry(file.path.clone()).or_insert(file.modified);
            }
        }
        let grace = self.grace.within(retention);
        let (abandoned, mut unlisted): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| is_abandoned(file, now()));
        unlisted.retain(|file| {
            !present.contains(file.path.as_str()) && grace.has_outlived(file, removals.get(&file.path).copied(), now())
        });

        let parsed = unlisted.iter().filter_map(|file| ArchiveFile::parse(file.path.clone(), file.bytes));
        let (covered, mut beyond): (Vec<_>, Vec<_>) =
            parsed.partition(|file| file.range.end <= contents.position.get(file.partition));
        let covered = match feed.archive.redundant(&contents, covered).await {
            // Compaction and another clean-up may have taken a file of `contents` meanwhile.
            Err(error)
                if let Some(damaged) = error.details::<Damaged>()
                    && !feed.archive.contents().await?.paths().contains(damaged.path.as_str()) =>
            {
                Vec::new()
            }
            covered => covered?,
        };
        let epoch = feed.state().await?.epoch;
        let ends = feed.ends().await?.offsets;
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
        self.delete(replaced, "its records have expired, or the file that replaced it is intact").await?;
        self.delete(abandoned, "it was never finished").await?;
        if self.dry_run {
            return Ok(());
        }
        feed.archive.clean_log(retention).await?;
        if feed.is_embedded() { Ok(()) } else { feed.trim(&contents).await }
    }
}

/// Removes the folders of killed recomputes and executors, which nothing has written to for a day. Spooled input has no name.
fn clear_scratch(scratch: &std::path::Path) -> Result<()> {
    for entry in std::fs::read_dir(scratch)?.flatten() {
        let age =
            entry.metadata().and_then(|folder| folder.modified()).ok().and_then(|modified| modified.elapsed().ok());
        if entry.path().is_dir() && age.is_some_and(|age| age > ABANDONED) {
            tracing::debug!("deleting {}: its writer has gone", entry.path().display());
            std::fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}
