//! `brackish apply`

use std::io::{Write, stdout};

use anyhow::Result;
use brackish_batch::apply::Proposal;
use brackish_serving::status::failures_at_cut;

use super::spinner;
use crate::project::Project;

#[derive(clap::Args, Default)]
pub struct Arguments {
    /// Check the files and list the changes, without making them
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(project: &Project, arguments: Arguments) -> Result<()> {
    let report = apply(project, arguments).await?;
    Ok(writeln!(stdout(), "{report}")?)
}

/// Returns what was done. Warnings go to standard error.
pub async fn apply(project: &Project, Arguments { dry_run }: Arguments) -> Result<String> {
    let proposal = Proposal::new(&project.stores, project.sql_files()?, &project.folder).await?;
    proposal.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let mut lines: Vec<String> = proposal.changes.iter().map(ToString::to_string).collect();
    let is_unchanged = lines.is_empty();
    for view in proposal.program.views.values().filter_map(|view| view.batch_only.as_ref()) {
        lines.push(format!(
            "`{}` is batch-only, since {}: at the read level `live` it is as fresh as the last recompute",
            view.name, view.reason
        ));
    }
    if dry_run {
        lines.push(if is_unchanged { "No changes." } else { "Nothing was changed, since this is a dry run." }.into());
        return Ok(lines.join("\n"));
    }
    let generation = {
        let _spinner = spinner("Computing the views");
        proposal.apply(&project.stores).await?
    };
    failures_at_cut(&generation).iter().for_each(|failure| eprintln!("warning: {failure}"));
    let (revision, number) = (generation.manifest.revision, generation.manifest.number);
    lines.push(format!(
        "{}Revision {revision} is live, in generation {number}.",
        if is_unchanged { "No changes. " } else { "" }
    ));
    Ok(lines.join("\n"))
}
