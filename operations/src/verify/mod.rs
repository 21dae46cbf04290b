//! Checking the stores' files, and each view and ledger as it is served against the raw records.

pub(crate) mod compare;
pub(crate) mod text;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use brackish_batch::MAX_TRIES;
use brackish_batch::expiry::check_history;
use brackish_batch::tasks::{Runner, Task};
use brackish_compute::{Chain, Counts, Diff, MAX_WHOLE_BYTES, Reading};
use brackish_error::{Code, Context, OrCode, Result, bail, ensure};
use brackish_node::Node;
use brackish_serving::Snapshot;
use brackish_speed::tracker::Followed;
use brackish_stores::Feed;
use brackish_stores::catalog::RevisionNumber;
use brackish_stores::generations::{Generation, Manifest};
use brackish_stores::links::ChainKey;
use brackish_stores::storage::{Damaged, FileRef};
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use crate::plain::Decoded;
use compare::{Compare, Compared, Spilled};

/// A view whose rows are this many times all stored states, and more than could be held whole, may have no end.
const MAX_GROWTH: u64 = 10;

pub struct Report {
    pub snapshot: Arc<Snapshot>,
    pub streams: Vec<Ledger>,
    /// Each keyed stream and materialized view that could be compared: from the archive's rows, as the old ones, to the served ones.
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
pub async fn verify(node: &Arc<Node>) -> Result<Report> {
    for _ in 0..MAX_TRIES {
        let generation = node.latest_generation().await?;
        let generation = generation
            .context("there is no generation to verify; `brackish replay` makes one")
            .or_code(Code::NotFound)?;
        let Manifest { revision, number, .. } = generation.manifest;
        let runner = Runner::new(node, &generation.program, revision, number)?;
        let check = async {
            let (report, served) = read_served(&runner, &generation).await?;
            // What is missing from a generation that has been dropped is no damage.
            let holds = report.problems.is_empty() || node.stores.generations.numbers().await?.contains(&number);
            if holds { check(&runner, report, served).await.map(Some) } else { Ok(None) }
        };
        let report = check.await;
        runner.clear().await;
        // Records may have been erased, or have expired, between the reading of what is served and that of the archive.
        let is_overtaken = async || {
            let pending = !node.stores.catalog.erasures.listing.get().await?.pending().is_empty();
            ensure!(
                !pending,
                Transient,
                "an erasure is not finished; wait for it, or run `brackish erase` to finish it"
            );
            let latest = node.stores.generations.latest().await?;
            let has_lost = |latest: Manifest| {
                latest.has_erased_since(&generation.manifest) || latest.has_expired_since(&generation.manifest)
            };
            Result::<_>::Ok(latest.is_some_and(has_lost))
        };
        if let Some(report) = report?
            && (report.is_clean() || !is_overtaken().await?)
        {
            return Ok(report);
        }
    }
    bail!(Transient, "each generation was dropped while it was being read; raise `batch.grace`")
}

async fn check(runner: &Runner, mut report: Report, mut served: Served) -> Result<Report> {
    let snapshot = Arc::clone(&report.snapshot);
    let Snapshot { generation, position, .. } = &*snapshot;
    let node = &runner.node;
    let program = runner.program.plain(Vec::new()).await?;
    let mut decoded = HashMap::new();
    for (name, plan) in &program.streams {
        let feed = node.stores.feed(&plan.definition)?;
        // The archive's floor follows the seal's, so it is read first.
        let floor = feed.archive.contents().await?.floor.clone();
        let seal = feed.seals.latest().await?.1;
        report.problems.extend(check_history(name, &seal, &floor).err().map(|error| error.to_string()));
        report
            .problems
            .extend(check_files(runner, seal.files().cloned().collect()).await?.iter().map(Damaged::to_string));
        let seal = generation.files(name).await.map_or(seal, |files| files.seal.clone());
        report.notes.extend(seal.complete_since.map(|time| {
            format!("`{name}` has no records from before {time}, so what its views keep of those was checked by checksums alone")
        }));
        let archive_files = check_archive(runner, &feed, generation, &mut report.problems).await?;
        let counts = match Decoded::new(runner, name, &seal, generation.cut(name)?, position.of(name)).await {
            Ok(events) => Some(decoded.entry(name).or_insert(events).counts),
            Err(error) => {
                report.note_problem(format!("{error:#}"));
                report
                    .notes
                    .push(format!("`{name}` and its views were not compared, since its records cannot be read"));
                served.retain(|view, _| program.rows_of(view).is_some_and(|view| !view.needs.streams.contains(name)));
                None
            }
        };
        let in_links: Counts = snapshot.chains_of(name).map(Chain::counts).sum();
        let told = generation.stream(name)?.counts + in_links;
        if let Some(counts) = counts.filter(|counts| *counts != told) {
            report.problems.push(format!("`{name}` is served as {told}, and its records are {counts}"));
        }
        report.streams.push(Ledger { stream: name.clone(), archive_files, counts });
    }

    // A rollback needs these.
    let mut tables = BTreeMap::new();
    for number in (1..=node.stores.catalog.applied().await?.0).map(RevisionNumber) {
        match node.stores.catalog.revision(number).await {
            Ok(revision) => tables.extend(revision.tables.into_values().map(|file| (file.path.clone(), file))),
            Err(error) if error.details::<Damaged>().is_some() => report.problems.push(error.to_string()),
            Err(error) => report.problems.push(format!("{error:#}; restore it from a backup")),
        }
    }
    report.problems.extend(check_files(runner, tables.into_values().collect()).await?.iter().map(Damaged::to_string));

    node.meter.begin("Recomputing the views".into(), 0);
    let names = served.keys().cloned().collect::<Vec<_>>();
    let mut tasks = Vec::new();
    for (view, served) in served {
        let planned = program.rows_of(&view).with_context(|| format!("`{view}` has no plain query"))?;
        let streams = planned.needs.streams.iter();
        let streams = streams.map(|name| (program.streams[name].fingerprint.clone(), decoded[name].clone())).collect();
        tasks.push(Compare { key: planned.key.clone(), view, served, streams });
    }
    let mut outputs = Vec::new();
    // In one process, each has all the memory for queries.
    while !tasks.is_empty() {
        let round = tasks.drain(..if runner.is_cluster() { tasks.len() } else { 1 }).collect();
        outputs.extend(runner.run(round).await?);
    }
    for (name, compared) in names.into_iter().zip(outputs) {
        let Report { views, problems, .. } = &mut report;
        match compared {
            Compared::Rows(diff) => views.push((name, diff)),
            Compared::BothFail(cause) => problems.push(format!("`{name}` fails, served and recomputed: {cause}")),
            Compared::PlainFails(cause) => {
                problems.push(format!("`{name}` is served, and its plain query fails: {cause}"))
            }
            Compared::ServedFails(cause) => {
                problems.push(format!("`{name}` is not served, and its plain query works: {cause}"))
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

type Served = BTreeMap<String, Result<Spilled, String>>;

async fn read_served(runner: &Runner, generation: &Arc<Generation>) -> Result<(Report, Served)> {
    let Runner { node, program, .. } = runner;
    let followed = Followed::new(&node.stores, generation)?;
    let mut files: Vec<FileRef> = generation.manifest.files().cloned().collect();
    let mut snapshot = Snapshot::at_cut(&node.stores, generation);
    let mut problems = Vec::new();
    let mut notes = Vec::new();
    node.meter.begin("Reading the links".into(), 0);
    for name in program.streams.keys() {
        if let Ok(listed) = generation.files(name).await {
            files.extend(listed.events.iter().chain(&listed.set_aside).map(|file| file.file.clone()));
        }
        problems.extend(snapshot.advance_to_end(&followed, name).await.err().map(|error| format!("{error:#}")));
        for (partition, _) in snapshot.position.of(name).iter() {
            match node.stores.links.damaged(&ChainKey::new(generation, name, partition)).await {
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
    node.meter.begin("Stepping the stages".into(), 0);
    let stages: Vec<_> = program.views.values().flat_map(|view| &view.needs.stages).cloned().collect();
    problems.extend(snapshot.step(node, &followed, &stages).await.err().map(|error| format!("{error:#}")));
    for stored in generation.manifest.states() {
        files.extend(node.stores.generations.shards(stored).await.into_iter().flatten());
    }
    node.meter.begin(format!("Checking the files of generation {}", generation.manifest.number), files.len() as u64);
    let damaged = check_files(runner, files).await?.iter().map(Damaged::to_string).collect();
    let snapshot = Arc::new(snapshot);
    let mut report = Report { snapshot, streams: Vec::new(), views: Vec::new(), problems: damaged, notes };
    problems.into_iter().for_each(|problem| report.note_problem(problem));

    let mut served = Served::new();
    let plain = program.plain(Vec::new()).await?;
    let states: u64 = generation.manifest.states().map(|stored| stored.decoded_bytes).sum();
    let max_bytes = MAX_WHOLE_BYTES as u64 + MAX_GROWTH * states;
    for (name, _) in program.keyed.iter().chain(&program.views).filter(|(_, view)| view.materialized) {
        node.meter.begin(format!("Reading `{name}`"), 0);
        let key = plain.rows_of(name).and_then(|view| view.key.as_deref());
        let snapshot = Arc::clone(&report.snapshot);
        match Spilled::new(runner, (program, name), key, snapshot, max_bytes).await {
            Ok(rows) => {
                served.insert(name.clone(), rows);
            }
            Err(error) => {
                report.notes.push(format!("`{name}` was not compared, since it cannot be served"));
                report.note_problem(format!("{error:#}"));
            }
        }
    }
    for (name, _) in program.views.iter().filter(|(_, view)| !view.materialized && view.can_fail) {
        node.meter.begin(format!("Trying `{name}`"), 0);
        // A store's error has been noted above.
        if let Ok(Some(cause)) = program.failure_of(name, Arc::clone(&report.snapshot) as _).await {
            report.note_problem(format!("the view `{name}` failed: {cause}"));
        }
    }
    for model in program.models() {
        report.problems.extend(
            report
                .snapshot
                .model(model)
                .await
                .err()
                .filter(|error| error.is(Code::Failed))
                .map(|error| error.to_string()),
        );
    }
    report.problems.extend(program.refused.values().cloned());
    Ok((report, served))
}

async fn check_files(runner: &Runner, files: Vec<FileRef>) -> Result<Vec<Damaged>> {
    Ok(runner.run(runner.divide(files, |file| file.bytes).into_iter().map(CheckFiles).collect()).await?.concat())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CheckFiles(Vec<FileRef>);

#[async_trait]
impl Task for CheckFiles {
    const KIND: &'static str = "check";
    type Output = Vec<Damaged>;

    async fn run(self, runner: &Runner) -> Result<Vec<Damaged>> {
        let read = |file: FileRef| async move { runner.node.stores.storage.read(&file).await.map(drop) };
        let mut reads = futures::stream::iter(self.0).map(read).buffered(2);
        let mut damaged = Vec::new();
        while let Some(read) = reads.next().await {
            runner.node.meter.advance(1);
            if let Err(error) = read {
                damaged.push(error.details::<Damaged>().cloned().ok_or(error)?);
            }
        }
        Ok(damaged)
    }
}

/// Returns how many files it has.
async fn check_archive(
    runner: &Runner,
    feed: &Feed,
    generation: &Generation,
    problems: &mut Vec<String>,
) -> Result<usize> {
    let name = &feed.stream;
    let contents = feed.archive.contents().await?;
    let files: Vec<FileRef> = contents.files.values().flatten().map(|file| file.file.clone()).collect();
    if !contents.position.covers(generation.cut(name)?) {
        problems.push(format!("the archive of `{name}` ends before the generation's cut; restore it from a backup"));
    }
    let count = files.len();
    runner.node.meter.begin(format!("Checking the archive of `{name}`"), count as u64);
    let damaged = check_files(runner, files).await?;
    // Compaction may have replaced a file meanwhile.
    let contents = feed.archive.contents().await?;
    let listed = contents.paths();
    let is_listed = |damaged: &&Damaged| listed.contains(damaged.path.as_str());
    problems.extend(damaged.iter().filter(is_listed).map(Damaged::to_string));
    Ok(count)
}
