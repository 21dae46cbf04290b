//! Recomputing, verifying, replaying and cleaning up.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use brackish_batch::audit::verify;
use brackish_batch::recompute::{Mode, recompute};
use brackish_batch::vacuum::{Retention, vacuum};
use brackish_batch::{archiver, replay};
use brackish_infra::generations::Generation;
use brackish_infra::{Portion, Stores};
use brackish_serving::status::failures_at_cut;
use bytesize::ByteSize;

use crate::text::counted;
use crate::verification;

#[derive(Clone, Copy)]
pub enum Upkeep {
    Recompute { full: bool },
    Verify,
    Replay,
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
    pub async fn run(self, stores: &Arc<Stores>, retention: Retention) -> Result<Outcome> {
        let started = Instant::now();
        match self {
            Self::Recompute { full } => {
                let generation = recompute(stores, if full { Mode::Full } else { Mode::Incremental }).await?;
                for stream in generation.program.streams.values() {
                    archiver::compact(&*stores.feed(&stream.definition)?, &Portion::default()).await?;
                }
                published(stores, &generation, started, Vec::new()).await
            }
            Self::Verify => {
                let report = verify::verify(stores).await?;
                let failure = (!report.is_clean()).then(|| "the verification failed".into());
                Ok(Outcome { text: verification::describe(&report)?, warnings: Vec::new(), failure })
            }
            Self::Replay => {
                let (generation, notes) = replay::replay(stores).await?;
                published(stores, &generation, started, notes).await
            }
            Self::Vacuum { dry_run } => {
                let freed = vacuum(stores, retention, dry_run).await?;
                let (files, generations) =
                    (counted(freed.files as u64, "file"), counted(freed.generations as u64, "old generation"));
                let verb = if dry_run { "Would free" } else { "Freed" };
                Ok(Outcome {
                    text: format!("{verb} {}: {files}, {generations}.", ByteSize(freed.bytes)),
                    ..Outcome::default()
                })
            }
        }
    }
}

/// It has failed if a stream waits for its user, since the generation then lacks its latest records.
async fn published(
    stores: &Stores,
    generation: &Generation,
    started: Instant,
    mut lines: Vec<String>,
) -> Result<Outcome> {
    let number = generation.manifest.number;
    for stream in generation.program.streams.values() {
        let feed = stores.feed(&stream.definition)?;
        let lacking = || format!("generation {number} was published without the rest of a stream");
        if feed.state().await?.paused.is_none()
            && let Err(error) = feed.check_loss().await.with_context(lacking)
        {
            return Ok(Outcome { text: lines.join("\n"), warnings: Vec::new(), failure: Some(format!("{error:#}")) });
        }
    }
    let (events, seconds) = (counted(generation.manifest.events(), "event"), started.elapsed().as_secs_f64());
    lines.push(format!("Published generation {number}, of {events}, in {seconds:.1} s."));
    Ok(Outcome { text: lines.join("\n"), warnings: failures_at_cut(generation).into_iter().collect(), failure: None })
}
