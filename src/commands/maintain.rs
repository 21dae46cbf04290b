//! `brackish recompute`, `verify`, `repair`, `vacuum` and a plain `replay`

use std::io::{Write, stdout};
use std::time::Duration;

use brackish_error::{Result, bail};
use brackish_operations::jobs::{Job, Kind, State};
use brackish_operations::upkeep::{Outcome, Upkeep};
use serde_json::{Value, json};

use super::{showing, warn};
use crate::client::{Client, Target};

const POLL: Duration = Duration::from_millis(200);
/// After this many polls, a job that has not started is worth a word.
const PATIENCE: u32 = 25;

pub async fn run(target: &Target, upkeep: Upkeep) -> Result<()> {
    if let Upkeep::Vacuum { dry_run: true } = upkeep {
        target.project("--dry-run")?;
    }
    let Outcome { text, warnings, failure } = match target {
        Target::Local(project) => {
            showing(&project.node.meter, upkeep.run(&project.node, project.settings.schedule().grace)).await?
        }
        Target::Server(client) => as_job(client, &request(upkeep)).await?,
    };
    warn(&warnings);
    let written = if text.is_empty() { Ok(()) } else { writeln!(stdout(), "{text}") };
    // Before a closed pipe, which is no failure, can hide this one.
    failure.map_or_else(|| Ok(written?), |failure| bail!(Failed, "{failure}"))
}

fn request(upkeep: Upkeep) -> Value {
    match upkeep {
        Upkeep::Recompute { full } => json!({"kind": Kind::Recompute, "full": full}),
        Upkeep::Verify => json!({"kind": Kind::Verify}),
        Upkeep::Replay => json!({"kind": Kind::Replay}),
        Upkeep::Repair => json!({"kind": Kind::Repair}),
        Upkeep::Vacuum { .. } => json!({"kind": Kind::Vacuum}),
    }
}

pub async fn as_job(client: &Client, request: &Value) -> Result<Outcome> {
    let id = client.post::<Job>(&["jobs"], request).await?.id.to_string();
    let path = ["jobs", &id];
    tokio::select! {
        outcome = watch(client, &path) => outcome,
        _ = tokio::signal::ctrl_c() => client.delete(&path).await.and_then(|()| bail!(Cancelled, "job {id} was cancelled")),
    }
}

async fn watch(client: &Client, path: &[&str]) -> Result<Outcome> {
    let mut polls = 0;
    let mut shown = None;
    loop {
        let Job { id, state, progress, output, error, .. } = client.get(path).await?;
        polls += 1;
        match state {
            State::Queued if polls == PATIENCE => {
                eprintln!("Job {id} waits for a process with the batch role. Ctrl-C cancels it.")
            }
            State::Running if polls % PATIENCE == 0 && progress != shown => {
                progress.iter().for_each(|line| eprintln!("{line}"));
                shown = progress;
            }
            State::Queued | State::Running => {}
            State::Cancelled => bail!(Cancelled, "job {id} was cancelled"),
            State::Done | State::Failed => {
                return Ok(Outcome { text: output.unwrap_or_default(), warnings: Vec::new(), failure: error });
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
