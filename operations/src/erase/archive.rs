//! Reading every file of an archive, and writing again the ranges that have a subject's records.

use std::collections::{BTreeSet, HashMap, HashSet};

use async_trait::async_trait;
use brackish_batch::MAX_TRIES;
use brackish_batch::tasks::{Runner, Task};
use brackish_error::{Code, Context, Result, bail};
use brackish_schemas::Stream;
use brackish_stores::Commit;
use brackish_stores::archive::{ArchiveFile, Contents, Staged};
use brackish_stores::catalog::erasures::Entry;
use serde::{Deserialize, Serialize};

use super::Work;
use super::request::all_streams;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    /// By this erasure, whichever process did it. Each event of a message counts.
    pub erased: u64,
    /// The subjects that were seen in their column, and how many of the erased records that accounts for.
    pub subjects: BTreeSet<usize>,
    pub named: u64,
    /// The records that stay, and have a subject's value somewhere.
    pub mentions: u64,
    pub files: u64,
    pub rewritten: u64,
}

impl<'a> std::iter::Sum<&'a Self> for Tally {
    fn sum<I: Iterator<Item = &'a Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        for one in tallies {
            sum.erased += one.erased;
            sum.subjects.extend(&one.subjects);
            sum.named += one.named;
            sum.mentions += one.mentions;
            sum.files += one.files;
            sum.rewritten += one.rewritten;
        }
        sum
    }
}

/// The files of each range that has records, and that `first` had come to.
fn ranges<'a>(contents: &'a Contents, first: &Contents) -> Vec<&'a [ArchiveFile]> {
    let all = contents.files.values().flat_map(|files| files.chunk_by(|a, b| a.range == b.range));
    all.filter(|files| files[0].decoded_bytes > 0 && files[0].range.start < first.position.get(files[0].partition))
        .collect()
}

/// Compaction may replace files meanwhile, so it goes on until it has read every file that the archive lists.
pub(super) async fn scrub(work: &Work<'_>, runner: &Runner, stream: &Stream) -> Result<Tally> {
    let archive = &work.node.stores.feed(stream)?.archive;
    let first = archive.contents().await?;
    // By the path of each file of a range.
    let mut read: HashMap<String, Tally> = HashMap::new();
    for _ in 0..MAX_TRIES {
        let base = archive.contents().await?;
        let (done, unread): (Vec<_>, Vec<_>) =
            ranges(&base, &first).into_iter().partition(|files| read.contains_key(&files[0].file.path));
        if unread.is_empty() {
            return Ok(done.iter().map(|files| &read[&files[0].file.path]).sum());
        }
        work.node.meter.begin(format!("Searching the archive of `{}`", stream.name), unread.len() as u64);
        let shares = runner.divide(unread, |files| files.iter().map(|file| file.decoded_bytes).sum());
        let task = |share: &Vec<&[ArchiveFile]>| Scrub {
            stream: stream.name.clone(),
            entry: work.entry.clone(),
            ranges: share.iter().map(|files| files.to_vec()).collect(),
        };
        let outputs = runner.run(shares.iter().map(task).collect()).await;
        let latest = archive.contents().await?;
        let listed = latest.paths();
        let is_listed = |files: &[ArchiveFile]| files.iter().all(|file| listed.contains(file.file.path.as_str()));
        let outputs = match outputs {
            Err(error) if error.is(Code::Damaged) && !shares.iter().flatten().all(|files| is_listed(files)) => continue,
            outputs => outputs?,
        };

        let mut staged = Vec::new();
        let mut replaced = Vec::new();
        let mut tallies = Vec::new();
        for (files, (tally, new)) in shares.into_iter().flatten().zip(outputs.into_iter().flatten()) {
            if new.is_empty() {
                read.extend(files.iter().map(|file| (file.file.path.clone(), tally.clone())));
            } else if is_listed(files) {
                tallies.extend(new.iter().map(|file| (file.path.clone(), tally.clone())));
                staged.extend(new);
                replaced.extend_from_slice(files);
            } else {
                archive.discard(new).await;
            }
        }
        if staged.is_empty() || archive.commit_erased(&base, &staged, &replaced).await? == Commit::Done {
            read.extend(tallies);
        } else {
            archive.discard(staged).await;
        }
    }
    bail!(Transient, "other processes kept changing the archive of `{}`", stream.name)
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Scrub {
    stream: String,
    entry: Entry,
    /// The files of each.
    ranges: Vec<Vec<ArchiveFile>>,
}

#[async_trait]
impl Task for Scrub {
    const KIND: &'static str = "erase";
    /// For each range, with the files that are to replace it if it has changed.
    type Output = Vec<(Tally, Vec<Staged>)>;

    async fn run(self, runner: &Runner) -> Result<Self::Output> {
        let stores = &runner.node.stores;
        let erasure = stores.catalog.erasures.load(&self.entry).await?;
        let stream = all_streams(stores).await?.into_iter().find(|(_, stream)| stream.name == self.stream);
        let feed = stores.feed(&stream.context("a stream has no definition")?.1)?;
        // One that named no subject is only searched.
        let definition = feed.definition_for(&erasure).await?.filter(|_| erasure.scopes.contains_key(&self.stream));
        let mut outputs = Vec::new();
        for files in &self.ranges {
            let records = feed.archive.read_range(files).await?;
            let earlier = records.erasures().into_iter().filter(|number| *number == self.entry.number).count() as u64;
            let rows = feed.covered(&erasure, &records).await?;
            let found = feed.erase((&self.entry, &erasure), definition.as_ref(), &records, rows).await?;
            let rewritten = found.records.as_ref().map_or(0, |_| files.len() as u64);
            let staged = match found.records.filter(|_| self.entry.number > 0) {
                Some(left) => feed.archive.stage(vec![left]).await?,
                None => Vec::new(),
            };
            let tally = Tally {
                erased: earlier + found.erased,
                named: found.named.values().sum(),
                subjects: found.named.into_keys().collect(),
                mentions: found.mentions,
                files: files.len() as u64,
                rewritten,
            };
            outputs.push((tally, staged));
            runner.node.meter.advance(1);
        }
        Ok(outputs)
    }
}

/// Deletes the files that the archive does not list, and that have a subject's records or cannot be read.
pub(super) async fn delete_unlisted(work: &Work<'_>, stream: &Stream) -> Result<()> {
    let feed = work.node.stores.feed(stream)?;
    let definition = feed.definition_for(&work.erasure).await?;
    for _ in 0..MAX_TRIES {
        let stored = feed.archive.list().await?;
        let contents = feed.archive.contents().await?;
        let listed: HashSet<&str> = contents.paths();
        let removals = feed.archive.removals().await?;
        let (replaced, strays): (Vec<_>, Vec<_>) = stored
            .into_iter()
            .filter(|file| !listed.contains(file.path.as_str()))
            .filter_map(|file| ArchiveFile::parse(file.path, file.bytes))
            .partition(|file| {
                removals.contains_key(&file.file.path) || file.has_expired_by(contents.floor.get(file.partition))
            });
        // The listed files have all been read just now, so those that they replaced are not needed.
        let mut doomed: Vec<String> = replaced.into_iter().map(|file| file.file.path).collect();
        let known = doomed.len();
        for file in strays {
            let has_subject = match feed.archive.read_range(std::slice::from_ref(&file)).await {
                Err(error) if error.is(Code::Damaged) => true,
                records => {
                    let records = records?;
                    let mut rows = feed.covered(&work.erasure, &records).await?;
                    // An interrupted backfill's lie past the ends.
                    rows.extend((0..records.len()).filter(|row| records.timestamps.value(*row) <= work.erasure.at.0));
                    rows.sort_unstable();
                    rows.dedup();
                    feed.erase((work.entry, &work.erasure), definition.as_ref(), &records, rows).await?.erased > 0
                }
            };
            doomed.extend(has_subject.then_some(file.file.path));
        }
        // A stray may belong to a writer in flight. Once a commit has fenced that writer, it never can be committed.
        if doomed.len() == known || feed.archive.fence(&contents).await? == Commit::Done {
            doomed.iter().for_each(|path| tracing::debug!("deleting {path}: it is from before an erasure"));
            return work.node.stores.storage.delete(&doomed).await;
        }
    }
    bail!(Transient, "other processes kept changing the archive of `{}`", stream.name)
}
