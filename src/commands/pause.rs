//! `brackish pause` and `resume`

use std::io::{Write, stdout};

use anyhow::{Error, Result, ensure};
use brackish_batch::recompute::{Mode, recompute};

use super::replay::drain_embedded_log;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Resume {
    name: String,
    /// Go on without the records that a log, or a source's topic, dropped before they were read
    #[arg(long)]
    accept_loss: bool,
    /// Take the log that is there now as a new epoch. Records of the old one that were not archived are given up
    #[arg(long)]
    accept_new_log: bool,
}

pub async fn pause(project: &Project, name: &str) -> Result<()> {
    let name = &name.to_ascii_lowercase();
    let kind = project.stores.pausable(name).await?.map_err(Error::msg)?;
    let outcome = match project.stores.set_paused(name, true).await? {
        false => "was paused already.",
        true if kind == "stream" => {
            "is paused. Nothing is archived meanwhile, so resume it before its log drops records."
        }
        true => "is paused.",
    };
    Ok(writeln!(stdout(), "`{name}` {outcome}")?)
}

pub async fn resume(project: &Project, Resume { name, accept_loss, accept_new_log }: Resume) -> Result<()> {
    let (stores, name, mut done) = (&project.stores, &name.to_ascii_lowercase(), Vec::new());
    let kind = stores.pausable(name).await?.map_err(Error::msg)?;
    if let Some(stream) = stores.current_program().await?.streams.get(name) {
        let feed = stores.feed(&stream.definition)?;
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
        ensure!(!accept_new_log && (kind == "source" || !accept_loss), "a {kind} has nothing of that kind to accept");
        if accept_loss {
            stores.accept_source_loss(name).await?;
            done.push(format!("`{name}` goes on with what its topic has."));
        }
    }
    let has_accepted = kind == "stream" && !done.is_empty();
    let going = if kind == "stream" { "is read again" } else { "runs again" };
    done.extend(stores.set_paused(name, false).await?.then(|| format!("`{name}` {going}.")));
    if has_accepted {
        // Links may hold records that were never archived, and are now given up.
        recompute(stores, Mode::Incremental).await?;
        stores.let_others_notice().await;
    }
    done.extend(done.is_empty().then(|| format!("`{name}` was not stopped.")));
    Ok(writeln!(stdout(), "{}", done.join("\n"))?)
}
