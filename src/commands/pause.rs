//! `brackish pause` and `resume`

use std::io::{Write, stdout};

use anyhow::Result;
use brackish_batch::recompute::{Mode, recompute};

use crate::project::Project;

#[derive(clap::Args)]
pub struct Resume {
    #[arg(value_name = "NAME")]
    stream: String,
    /// Go on without the records that the log dropped before they were archived
    #[arg(long)]
    accept_loss: bool,
    /// Take the log that is there now as a new epoch. Records of the old one that were not archived are given up
    #[arg(long)]
    accept_new_log: bool,
}

pub async fn pause(project: &Project, stream: &str) -> Result<()> {
    let stores = &project.stores;
    if !stores.feed(&stores.current_program().await?.stream(stream)?.definition)?.pause().await? {
        return Ok(writeln!(stdout(), "`{stream}` was paused already.")?);
    }
    stores.let_others_notice().await;
    Ok(writeln!(
        stdout(),
        "`{stream}` is paused. Nothing is archived meanwhile, so resume it before its log drops records."
    )?)
}

pub async fn resume(project: &Project, Resume { stream, accept_loss, accept_new_log }: Resume) -> Result<()> {
    let (stores, program) = (&project.stores, project.stores.current_program().await?);
    let definition = &program.stream(&stream)?.definition;
    let (feed, mut done) = (stores.feed(definition)?, Vec::new());
    if accept_new_log && let Some(epoch) = feed.accept_new_log(definition).await? {
        done.push(format!("`{stream}` goes on in epoch {epoch}, after the records in its archive."));
    }
    if accept_loss {
        let lost = feed.accept_loss().await?;
        done.extend(lost.iter().map(|lost| {
            format!("`{stream}` goes on without {}, offsets {} to {}.", lost.partition, lost.start, lost.end.0 - 1)
        }));
    }
    let has_accepted = !done.is_empty();
    done.extend(feed.resume().await?.then(|| format!("`{stream}` is read again.")));
    if done.is_empty() {
        return Ok(writeln!(stdout(), "`{stream}` was not stopped.")?);
    } else if has_accepted {
        // Links may hold records that were never archived, and are now given up.
        recompute(stores, Mode::Incremental).await?;
    }
    stores.let_others_notice().await;
    Ok(writeln!(stdout(), "{}", done.join("\n"))?)
}
