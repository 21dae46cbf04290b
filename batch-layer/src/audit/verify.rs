//! Checking the stores' files, and each view and ledger as it is served against the raw records.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use brackish_compute::{Chain, Counts, Diff};
use brackish_infra::catalog::RevisionNumber;
use brackish_infra::generations::Generation;
use brackish_infra::links::ChainKey;
use brackish_infra::storage::{Damaged, FileRef};
use brackish_infra::tracker::Followed;
use brackish_infra::{Feed, Snapshot, Stores, blocking, cores};
use futures::StreamExt;

use super::plain::Plain;
use crate::MAX_TRIES;

pub struct Report {
    pub snapshot: Arc<Snapshot>,
    pub streams: Vec<Ledger>,
    /// Each materialized view that could be compared: from the archive's rows, as the old ones, to the served ones.
    pub views: Vec<(String, Diff)>,
    /// What is wrong, besides any rows that differ.
    pub problems: Vec<String>,
    pub notes: Vec<String>,
}

pub struct Ledger {
    pub stream: String,
    pub archive_files: usize,
    /// `None` if its records cannot be read.
    pub counts: Option<Counts>,
}

/// Everything that is served is read first, at one position, so that clean-up meanwhile takes nothing that is needed.
pub async fn verify(stores: &Arc<Stores>) -> Result<Report> {
    let (mut report, mut served) = read_served(stores).await?;
    let snapshot = Arc::clone(&report.snapshot);
    let Snapshot { generation, position, chains, .. } = &*snapshot;
    let (program, mut plain) = (generation.program.plain().await?, Plain::new(stores)?);
    for (name, plan) in &program.streams {
        let feed = stores.feed(&plan.definition)?;
        let archive_files = check_archive(stores, &feed, generation, &mut report.problems).await?;
        let counts = match plain.load(plan, generation.cut(name)?, position.of(name)).await {
            Ok(counts) => Some(counts),
            Err(error) => {
                report.note_problem(format!("{error:#}"));
                report
                    .notes
                    .push(format!("`{name}` and its views were not compared, since its records cannot be read"));
                served.retain(|view, _| !program.views[view].needs.streams.contains(name));
                None
            }
        };
        let in_links: Counts = chains.get(name).into_iter().flatten().map(Chain::counts).sum();
        let told = generation.stream(name)?.counts + in_links;
        if let Some(counts) = counts.filter(|counts| *counts != told) {
            report.problems.push(format!("`{name}` is served as {told}, and its records are {counts}"));
        }
        report.streams.push(Ledger { stream: name.clone(), archive_files, counts });
    }

    // A rollback needs these.
    let mut tables = BTreeMap::new();
    for number in (1..=stores.catalog.applied().await?.0).map(RevisionNumber) {
        match stores.catalog.revision(number).await {
            Ok(revision) => tables.extend(revision.tables.into_values().map(|file| (file.path.clone(), file))),
            Err(error) => report.problems.push(format!("{error:#}; restore it from a backup")),
        }
    }
    report.problems.extend(check_files(stores, tables.into_values().collect()).await?.iter().map(Damaged::to_string));

    let plain = Arc::new(plain);
    for (name, served) in served {
        stores.meter.begin(format!("Recomputing `{name}`"), 0);
        match (program.whole(program.lookup(&name, &[]), Arc::clone(&plain) as _).await?, served) {
            (Ok(expected), Ok(served)) => {
                let key = program.views[&name].key();
                report.views.push((name, blocking(move || Diff::new(&expected, &served, key.as_deref())).await?));
            }
            (Err(_), Err(cause)) => report.notes.push(format!("`{name}` has no rows, served or recomputed: {cause}")),
            (Err(cause), _) => report.problems.push(format!("`{name}` is served, and its plain query fails: {cause}")),
            (_, Err(cause)) => {
                report.problems.push(format!("`{name}` is not served, and its plain query works: {cause}"))
            }
        }
    }
    Ok(report)
}

impl Report {
    fn note_problem(&mut self, problem: String) {
        if !self.problems.iter().any(|known| problem.contains(known.as_str())) {
            self.problems.push(problem);
        }
    }

    pub fn is_clean(&self) -> bool {
        self.problems.is_empty() && self.views.iter().all(|(_, diff)| diff.rows.num_rows() == 0)
    }
}

type Served = BTreeMap<String, Result<arrow::array::RecordBatch, String>>;

async fn read_served(stores: &Arc<Stores>) -> Result<(Report, Served)> {
    for _ in 0..MAX_TRIES {
        let generation = stores.latest_generation().await?;
        let generation = generation.context("there is no generation to verify; `brackish replay` makes one")?;
        let (report, served) = read_generation(stores, &generation).await?;
        // What is missing from a generation that has been dropped is no damage.
        if report.problems.is_empty() || stores.generations.numbers().await?.contains(&generation.manifest.number) {
            return Ok((report, served));
        }
    }
    anyhow::bail!("each generation was dropped while it was being read; raise `batch.grace`")
}

async fn read_generation(stores: &Arc<Stores>, generation: &Arc<Generation>) -> Result<(Report, Served)> {
    let (program, followed) = (&generation.program, Followed::new(stores, generation)?);
    let mut files: Vec<FileRef> = generation.manifest.files().cloned().collect();
    let (mut snapshot, mut problems, mut notes) = (Snapshot::at_cut(stores, generation), Vec::new(), Vec::new());
    stores.meter.begin("Reading the links".into(), 0);
    for name in program.streams.keys() {
        if let Ok(listed) = generation.files(name).await {
            files.extend(listed.events.iter().chain(&listed.set_aside).map(|file| file.file.clone()));
        }
        problems.extend(followed.to_end(name, &mut snapshot).await.err().map(|error| format!("{error:#}")));
        for (partition, _) in snapshot.position.of(name).iter() {
            match stores.links.damaged(&ChainKey::new(generation, name, partition)).await {
                Ok(ranges) => problems.extend(ranges.iter().map(|range| {
                    let place = format!("{partition}, offsets {} to {}", range.start, range.end.0 - 1);
                    format!("the link of `{name}` for {place} is damaged; `brackish recompute` replaces it")
                })),
                Err(error) => {
                    notes.push(format!("the links of `{name}` were not checked: {error:#}"));
                    break;
                }
            }
        }
    }
    stores.meter.begin(format!("Checking the files of generation {}", generation.manifest.number), files.len() as u64);
    let damaged = check_files(stores, files).await?.iter().map(Damaged::to_string).collect();
    let snapshot = Arc::new(snapshot);
    let mut report = Report { snapshot, streams: Vec::new(), views: Vec::new(), problems: damaged, notes };
    problems.into_iter().for_each(|problem| report.note_problem(problem));

    let mut served = Served::new();
    for (name, _) in program.views.iter().filter(|(_, view)| view.materialized) {
        stores.meter.begin(format!("Reading `{name}`"), 0);
        match program.whole(program.lookup(name, &[]), Arc::clone(&report.snapshot) as _).await {
            Ok(rows) => drop(served.insert(name.clone(), rows)),
            Err(error) => {
                report.notes.push(format!("`{name}` was not compared, since it cannot be served"));
                report.note_problem(brackish_compute::explain(&error));
            }
        }
    }
    Ok((report, served))
}

async fn check_files(stores: &Stores, files: Vec<FileRef>) -> Result<Vec<Damaged>> {
    let read = |file: FileRef| async move { stores.storage.read(&file).await.map(drop) };
    let (mut reads, mut damaged) = (futures::stream::iter(files).map(read).buffered(2 * cores()), Vec::new());
    while let Some(read) = reads.next().await {
        stores.meter.advance(1);
        damaged.extend(read.err().map(anyhow::Error::downcast::<Damaged>).transpose()?);
    }
    Ok(damaged)
}

/// Returns how many files it has.
async fn check_archive(
    stores: &Stores,
    feed: &Feed,
    generation: &Generation,
    problems: &mut Vec<String>,
) -> Result<usize> {
    let listed = async || {
        let contents = feed.archive.contents().await?;
        let files: Vec<FileRef> = contents.files.values().flatten().map(|file| file.file.clone()).collect();
        anyhow::Ok((contents, files))
    };
    let (name, (contents, files)) = (&feed.stream, listed().await?);
    if !contents.position.covers(generation.cut(name)?) {
        problems.push(format!("the archive of `{name}` ends before the generation's cut; restore it from a backup"));
    }
    let count = files.len();
    stores.meter.begin(format!("Checking the archive of `{name}`"), count as u64);
    let damaged = check_files(stores, files).await?;
    // Compaction may have replaced a file meanwhile.
    let (_, files) = listed().await?;
    let is_listed = |damaged: &&Damaged| files.iter().any(|file| file.path == damaged.path);
    problems.extend(damaged.iter().filter(is_listed).map(Damaged::to_string));
    Ok(count)
}
