//! `brackish apply` and `rollback`

use std::io::{Write, stdout};

use anyhow::{Context, Result, anyhow, ensure};
use brackish_batch::apply::Proposal;
use brackish_batch::audit::preview::{Preview, ViewChange, preview};
use brackish_infra::catalog::RevisionNumber;
use brackish_serving::status::failures_at_cut;
use indicatif::HumanCount;

use super::print::{Format, examples, print_rows};
use super::{counted, showing};
use crate::project::Project;

#[derive(clap::Args, Default)]
pub struct Preflight {
    /// Show the plan and how each view's rows would change, without changing anything
    #[arg(long)]
    dry_run: bool,
    /// Print every row of this view that would change, and change nothing
    #[arg(long, value_name = "VIEW")]
    diff: Option<String>,
    /// The format of --diff [default: csv]
    #[arg(long, value_enum, requires = "diff")]
    format: Option<Format>,
}

#[derive(clap::Args, Default)]
pub struct Apply {
    #[command(flatten)]
    preflight: Preflight,
    /// Go on although a stream is dropped, or events would be set aside as bad
    #[arg(long)]
    accept_loss: bool,
}

#[derive(clap::Args)]
pub struct Rollback {
    /// One of those in system.revisions [default: the one before the current one]
    revision: Option<u64>,
    #[command(flatten)]
    preflight: Preflight,
}

pub async fn apply(project: &Project, Apply { preflight, accept_loss }: Apply) -> Result<()> {
    let proposal = Proposal::new(&project.stores, project.sql_files()?, &project.folder).await?;
    carry_out(project, proposal, preflight, accept_loss).await
}

/// Applies the files to an empty catalog, and returns what was done.
pub async fn start(project: &Project) -> Result<String> {
    let proposal = Proposal::new(&project.stores, project.sql_files()?, &project.folder).await?;
    brackish_connectors::check(&proposal.program, &project.connections)?;
    Ok([plan(&proposal), vec![make_live(project, proposal).await?]].concat().join("\n"))
}

/// The user names a state that has been live, so what it gives up needs no flag.
pub async fn rollback(project: &Project, Rollback { revision, preflight }: Rollback) -> Result<()> {
    let proposal = Proposal::restoring(&project.stores, revision.map(RevisionNumber)).await?;
    let is_real = !preflight.dry_run && preflight.diff.is_none() && !proposal.changes.is_empty();
    carry_out(project, proposal, preflight, true).await?;
    if is_real {
        eprintln!("The *.sql files were left as they are. The text of every revision is in system.revisions.");
    }
    Ok(())
}

async fn carry_out(project: &Project, proposal: Proposal, preflight: Preflight, accept_loss: bool) -> Result<()> {
    let (stores, Proposal { old, program, .. }) = (&project.stores, &proposal);
    brackish_connectors::check(program, &project.connections)?;
    if let Some(view) = preflight.diff.map(|view| view.to_ascii_lowercase()) {
        let Preview { mut views, .. } = showing(stores, preview(stores, old, program, Some(&view))).await?;
        let diff = views.pop().with_context(|| format!("there is no view `{view}`, now or after the change"))?.diff;
        let rows = diff.map_err(|cause| anyhow!("`{view}` cannot be compared: {cause}"))?.rows;
        return print_rows(rows, preflight.format.unwrap_or(Format::Csv)).await;
    }
    let (mut lines, losses) = (plan(&proposal), showing(stores, proposal.losses(stores)).await?);
    if preflight.dry_run {
        let Preview { streams, views } = showing(stores, preview(stores, old, program, None)).await?;
        lines.extend(streams.iter().map(|(name, old, new)| format!("\nStream {name}: from {old} to {new}")));
        for view in &views {
            lines.push(describe(view)?);
        }
        let flag = if accept_loss { "" } else { ", and needs --accept-loss" };
        lines.extend(losses.iter().map(|loss| format!("\nThis would lose data{flag}: {loss}")));
        let is_unchanged = proposal.changes.is_empty();
        lines.push(if is_unchanged { "No changes." } else { "\nNothing was changed, since this is a dry run." }.into());
    } else {
        ensure!(
            accept_loss || losses.is_empty(),
            "this change would lose data, so nothing was changed:\n- {}\nThe archive keeps every record, and `brackish \
             rollback` brings them back. To go on, run `brackish apply --accept-loss`.",
            losses.join("\n- ")
        );
        losses.iter().for_each(|loss| eprintln!("warning: {loss}"));
        lines.push(make_live(project, proposal).await?);
    }
    Ok(writeln!(stdout(), "{}", lines.join("\n"))?)
}

/// Warnings go to standard error.
fn plan(proposal: &Proposal) -> Vec<String> {
    proposal.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let batch_only = proposal.program.views.values().filter_map(|view| view.batch_only.as_ref()).map(|view| {
        format!(
            "`{}` is batch-only, since {}: at the read level `live` it is as fresh as the last recompute",
            view.name, view.reason
        )
    });
    proposal.changes.iter().chain(&proposal.rebuilds()).map(ToString::to_string).chain(batch_only).collect()
}

async fn make_live(project: &Project, proposal: Proposal) -> Result<String> {
    let unchanged = if proposal.changes.is_empty() { "No changes. " } else { "" };
    let generation = showing(&project.stores, proposal.apply(&project.stores, author())).await?;
    failures_at_cut(&generation).iter().for_each(|failure| eprintln!("warning: {failure}"));
    let (revision, number) = (generation.manifest.revision, generation.manifest.number);
    Ok(format!("{unchanged}Revision {revision} is live, in generation {number}."))
}

fn author() -> String {
    std::env::var("BRACKISH_AUTHOR").ok().or_else(|| whoami::username().ok()).unwrap_or_else(|| "unknown".into())
}

fn describe(ViewChange { name, old_failure, added_columns, removed_columns, diff }: &ViewChange) -> Result<String> {
    let diff = match diff {
        Ok(diff) => diff,
        Err(cause) => return Ok(format!("\nView {name} cannot be computed: {cause}")),
    };
    let [removed, changed, unchanged] = [diff.removed, diff.changed, diff.unchanged].map(HumanCount);
    let added = counted(diff.added, "row");
    let mut lines =
        vec![format!("\nView {name}: {added} added, {removed} removed, {changed} changed, {unchanged} the same")];
    lines.extend(old_failure.iter().map(|cause| format!("  it has no rows now: {cause}")));
    for (verb, columns) in [("added", added_columns), ("removed", removed_columns)] {
        lines.extend((!columns.is_empty()).then(|| format!("  columns {verb}: {}", columns.join(", "))));
    }
    if diff.rows.num_rows() > 0 {
        lines.push(examples(&diff.rows)?);
    }
    Ok(lines.join("\n"))
}
