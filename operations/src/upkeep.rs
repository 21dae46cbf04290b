//! Recomputing, verifying, replaying, repairing and cleaning up.

use std::sync::Arc;
use std::time::Instant;

use brackish_batch::expiry::{Expired, Pace, expire};
use brackish_batch::recompute::{Mode, recompute};
use brackish_batch::vacuum::{Grace, vacuum};
use brackish_batch::{archiver, replay};
use brackish_error::Result;
use brackish_node::Node;
use brackish_runtime::now;
use brackish_stores::archive::Repaired;
use brackish_stores::generations::Generation;
use brackish_stores::{Portion, Stores};
use bytesize::ByteSize;

use crate::status::failures_at_cut;
use crate::text::counted;
use crate::verify;

#[derive(Clone, Copy)]
pub enum Upkeep {
    Recompute { full: bool },
    Verify,
    Replay,
    Repair,
    Vacuum { dry_run: bool },
}

#[derive(Default)]
pub struct Outcome {
    pub text: String,
    pub warnings: Vec<String>,
    /// It came to its end, and found this wrong.
    pub failure: Option<String>,
}

impl Upkeep {
    pub async fn run(self, node: &Arc<Node>, grace: Grace) -> Result<Outcome> {
        let started = Instant::now();
        match self {
            Self::Recompute { full } => {
                let generation = recompute(node, if full { Mode::Full } else { Mode::Incremental }).await?;
                for (name, stream) in &generation.program.streams {
                    if generation.stream(name)?.stall.is_none() {
                        archiver::compact(&*node.stores.feed(&stream.definition)?, &Portion::default()).await?;
                    }
                }
                published(&node.stores, &generation, started, Vec::new()).await
            }
            Self::Verify => {
                let report = verify::verify(node).await?;
                let failure = (!report.is_clean()).then(|| "the verification failed".into());
                Ok(Outcome { text: verify::text::describe(&report)?, warnings: Vec::new(), failure })
            }
            Self::Replay => {
                let (generation, notes) = replay::replay(node).await?;
                published(&node.stores, &generation, started, notes).await
            }
            Self::Repair => repair(node).await,
            Self::Vacuum { dry_run } => clean_up(node, grace, dry_run).await,
        }
    }
}

/// Files are freed even if records cannot expire.
async fn clean_up(node: &Arc<Node>, grace: Grace, dry_run: bool) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    let mut lines = Vec::new();
    let expired = expire(node, if dry_run { Pace::DryRun } else { Pace::Now }, now()).await;
    let expired = expired.map_err(|error| outcome.failure = Some(format!("{error:#}"))).unwrap_or_default();
    for Expired { stream, records, hindrance } in expired {
        let verb = if dry_run { "Would expire" } else { "Expired" };
        lines.push(format!("{verb} {} of `{stream}`.", counted(records, "record")));
        outcome
            .warnings
            .extend(hindrance.map(|cause| format!("old records of `{stream}` stay for now, since {cause}")));
    }
    let freed = vacuum(node, grace, dry_run).await?;
    let files = counted(freed.files as u64, "file");
    let generations = counted(freed.generations as u64, "old generation");
    let verb = if dry_run { "Would free" } else { "Freed" };
    lines.push(format!("{verb} {}: {files}, {generations}.", ByteSize(freed.bytes)));
    Ok(Outcome { text: lines.join("\n"), ..outcome })
}

async fn repair(node: &Node) -> Result<Outcome> {
    let mut lines = Vec::new();
    let mut failures = Vec::new();
    for (name, stream) in &node.programs.current().await?.streams {
        node.meter.begin(format!("Reading the archive of `{name}`"), 0);
        let entry = node.stores.generations.latest().await?.and_then(|mut latest| latest.streams.remove(name));
        let cut = entry.map(|entry| (entry.cut, entry.counts.records()));
        match node.stores.feed(&stream.definition)?.repair_archive(cut).await {
            Ok(None) => lines.push(format!("The archive of `{name}` is whole.")),
            Ok(Some(repaired)) => lines.extend(describe_repair(name, repaired)),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    let failure = (!failures.is_empty()).then(|| failures.join("\n"));
    Ok(Outcome { text: lines.join("\n"), warnings: Vec::new(), failure })
}

fn describe_repair(stream: &str, repaired: Repaired) -> Vec<String> {
    let added = counted(repaired.added as u64, "intact file");
    let removed = counted(repaired.removed as u64, "file");
    let mut lines =
        vec![format!("Repaired the archive of `{stream}`: listed {added}, and took {removed} off the list.")];
    lines.extend(repaired.old_log.map(|folder| format!("Its old Delta log is in {folder}.")));
    if repaired.may_forget_backfills {
        lines.push("It may have forgotten which files were backfilled, and would then load them a second time.".into());
    }
    let left_out = |path| format!("{path} is of a backfill that is not known to have gone in, and stays unlisted.");
    lines.extend(repaired.left_out.into_iter().map(left_out));
    lines
}

/// It has failed if a stream did, or waits for its user, since the generation then lacks its latest records.
async fn published(
    stores: &Stores,
    generation: &Generation,
    started: Instant,
    mut lines: Vec<String>,
) -> Result<Outcome> {
    let number = generation.manifest.number;
    let failed = |lines: Vec<String>, cause: String| {
        let failure = Some(format!("generation {number} was published without the rest of a stream: {cause}"));
        Ok(Outcome { text: lines.join("\n"), warnings: Vec::new(), failure })
    };
    let stalls: Vec<String> = generation.manifest.stalls().map(|(_, stall)| stall).collect();
    if !stalls.is_empty() {
        return failed(lines, stalls.join("\n"));
    }
    for stream in generation.program.streams.values() {
        let feed = stores.feed(&stream.definition)?;
        if feed.state().await?.paused.is_none()
            && let Err(error) = feed.check_loss().await
        {
            return failed(lines, format!("{error:#}"));
        }
    }
    let events = counted(generation.manifest.events(), "event");
    let seconds = started.elapsed().as_secs_f64();
    lines.push(format!("Published generation {number}, of {events}, in {seconds:.1} s."));
    Ok(Outcome { text: lines.join("\n"), warnings: failures_at_cut(generation).into_iter().collect(), failure: None })
}
