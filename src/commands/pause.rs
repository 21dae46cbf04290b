//! `brackish pause` and `resume`

use std::io::{Write, stdout};

use brackish_batch::recompute::{Mode, recompute};
use brackish_connectors::{objection_to_running, state};
use brackish_error::{Result, bail, ensure};
use brackish_operations::pause;
use serde_json::Value;

use super::replay::drain_embedded_log;
use crate::client::Target;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Resume {
    name: String,
    /// Go on without the records that a log, or a source's topic or database, dropped before they were read
    #[arg(long)]
    accept_loss: bool,
    /// Take the log that is there now as a new epoch. Records of the old one that were not archived are given up
    #[arg(long)]
    accept_new_log: bool,
}

/// Returns what kind of thing it is, and whether it changed.
async fn set_paused(target: &Target, name: &str, paused: bool) -> Result<(String, bool)> {
    match target {
        Target::Local(project) => {
            let kind = pause::kind_of(&project.node.programs, name).await?;
            if !paused && let Some(why) = objection_to_running(&project.node, &project.connections, name).await? {
                bail!(Forbidden, "{why}");
            }
            Ok((kind.to_owned(), pause::set_paused(&project.node, name, paused).await?))
        }
        Target::Server(client) => {
            let definition: Value = client.get(&["definitions", name]).await?;
            let kind = definition["kind"].as_str().unwrap_or_default();
            ensure!(pause::can_pause(kind), Invalid, "`{name}` is a {kind}, and not a stream, source, sink or alert");
            let path = [&*format!("{kind}s"), name, if paused { "pause" } else { "resume" }];
            Ok((kind.to_owned(), client.post::<Value>(&path, &()).await?["changed"] == true))
        }
    }
}

pub async fn pause(target: &Target, name: &str) -> Result<()> {
    let name = &name.to_ascii_lowercase();
    let (kind, is_changed) = set_paused(target, name, true).await?;
    let outcome = match is_changed {
        false => "was paused already.",
        true if kind == "stream" => {
            "is paused. Nothing is archived meanwhile, so resume it before its log drops records."
        }
        true => "is paused.",
    };
    Ok(writeln!(stdout(), "`{name}` {outcome}")?)
}

pub async fn resume(target: &Target, Resume { name, accept_loss, accept_new_log }: Resume) -> Result<()> {
    let name = &name.to_ascii_lowercase();
    let mut done = Vec::new();
    if accept_loss || accept_new_log {
        done = accept(target.project("accepting a loss or a new log")?, name, accept_loss, accept_new_log).await?;
    }
    let (kind, is_changed) = set_paused(target, name, false).await?;
    if let Target::Local(project) = target
        && kind == "stream"
        && !done.is_empty()
    {
        // Links may hold records that were never archived, and are now given up.
        recompute(&project.node, Mode::Incremental).await?;
        project.node.stores.let_others_notice().await;
    }
    let going = if kind == "stream" { "is read again" } else { "runs again" };
    done.extend(is_changed.then(|| format!("`{name}` {going}.")));
    done.extend(done.is_empty().then(|| format!("`{name}` was not stopped.")));
    Ok(writeln!(stdout(), "{}", done.join("\n"))?)
}

/// Says what was accepted.
async fn accept(project: &Project, name: &str, accept_loss: bool, accept_new_log: bool) -> Result<Vec<String>> {
    let node = &project.node;
    let mut done = Vec::new();
    let kind = pause::kind_of(&node.programs, name).await?;
    if let Some(stream) = node.programs.current().await?.streams.get(name) {
        let feed = node.stores.feed(&stream.definition)?;
        if accept_new_log {
            drain_embedded_log(project).await?;
            let epoch = feed.accept_new_log(&stream.definition).await?;
            done.extend(
                epoch.map(|epoch| format!("`{name}` goes on in epoch {epoch}, after the records in its archive.")),
            );
        }
        if accept_loss {
            done.extend(feed.accept_loss().await?.iter().map(|lost| {
                format!("`{name}` goes on without {}, offsets {} to {}.", lost.partition, lost.start, lost.end.0 - 1)
            }));
        }
    } else {
        ensure!(!accept_new_log && kind == "source", Invalid, "a {kind} has nothing of that kind to accept");
        state::accept_loss(&node.stores.storage, name).await?;
        let program = node.programs.current().await?;
        let follows_log =
            program.definitions.sources.get(name).is_some_and(|source| source.options.get("follow").is_some());
        done.push(format!(
            "`{name}` {}.",
            if follows_log { "copies its table again" } else { "goes on with what its topic has" }
        ));
    }
    Ok(done)
}
