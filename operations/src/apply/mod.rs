//! Making a proposal live, or saying what that would do.

mod history;
pub mod preview;
mod proposal;
mod topics;
mod trial;
mod warnings;

use std::sync::Arc;

use brackish_connectors::Connections;
use brackish_error::{Error, Result, ensure, err};
use brackish_node::Node;
use indicatif::HumanCount;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use proposal::{API_FOLDER, Base, Proposal, read_schema};

use crate::status::failures_at_cut;
use crate::text::{counted, examples};
use preview::{Preview, ViewChange, preview};

#[derive(Clone, Copy, Default)]
pub struct ApplyOptions {
    pub dry_run: bool,
    pub accept_loss: bool,
}

/// The details of the error for a change that would lose data: what would no longer be in any answer.
pub struct Losses(pub Vec<String>);

/// Takes the losses of records, and those of sealed history.
fn would_lose(of_records: Vec<String>, of_history: Vec<String>) -> Error {
    let remedy = match of_history.is_empty() {
        true => {
            "The archive keeps every record, and `brackish rollback` brings them back. To go on, run `brackish apply --accept-loss`."
        }
        false => "`brackish rollback` brings history back only until more records expire. To go on, add --accept-loss.",
    };
    let losses = [of_records, of_history].concat();
    let error =
        err!(Conflict, "this change would lose data, so nothing was changed:\n- {}\n{remedy}", losses.join("\n- "));
    error.with_details(Losses(losses))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub revision: u64,
    /// The one that answers under the new definitions. A dry run has none.
    pub generation: Option<u64>,
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
    /// What is no longer in any answer.
    pub losses: Vec<String>,
    /// What `brackish apply` prints.
    pub report: String,
}

pub async fn carry_out(
    node: &Arc<Node>,
    connections: &Connections,
    proposal: Proposal,
    ApplyOptions { dry_run, accept_loss }: ApplyOptions,
    author: String,
) -> Result<Applied> {
    let Proposal { old, program, .. } = &proposal;
    brackish_connectors::check(program, connections)?;
    let is_rollback = proposal.revision.restores.is_some();
    brackish_connectors::check_changes(&node.stores, connections, proposal.base, program, is_rollback).await?;
    // A rollback names a state that has been live, and may be the way out of a worse one.
    if !is_rollback {
        let failures = proposal.failures(node).await?;
        ensure!(
            failures.is_empty(),
            Failed,
            "this change would fail on the present data, so nothing was changed:\n- {}",
            failures.join("\n- ")
        );
    }
    let of_records = proposal.losses(node).await?;
    let of_history = history::losses(&node.stores, old, program).await?;
    // The archive keeps what a rollback gives up of the records, so only history needs the flag there.
    let is_accepted = accept_loss || (of_history.is_empty() && (is_rollback || of_records.is_empty()));
    let losses = [&of_records[..], &of_history].concat();
    let mut warnings = proposal.warnings.clone();
    let changes: Vec<_> = proposal.changes.iter().chain(&proposal.rebuilds()).map(ToString::to_string).collect();
    let mut lines = changes.clone();
    let is_unchanged = proposal.changes.is_empty();
    let (revision, generation) = if dry_run {
        let Preview { streams, views } = preview(node, old, program, None).await?;
        lines.extend(streams.iter().map(|(name, old, new)| format!("\nStream {name}: from {old} to {new}")));
        for view in &views {
            lines.push(describe(view)?);
        }
        let flag = if is_accepted { "" } else { ", and needs --accept-loss" };
        lines.extend(losses.iter().map(|loss| format!("\nThis would lose data{flag}: {loss}")));
        lines.push(if is_unchanged { "No changes." } else { "\nNothing was changed, since this is a dry run." }.into());
        (proposal.base.0, None)
    } else {
        ensure!(is_accepted, would_lose(of_records, of_history));
        let generation = proposal.apply(node, author, accept_loss).await?;
        warnings.extend(losses.iter().cloned().chain(failures_at_cut(&generation)));
        warnings.extend(generation.manifest.stalls().map(|(_, stall)| stall));
        let revision = generation.manifest.revision;
        let number = generation.manifest.number;
        let unchanged = if is_unchanged { "No changes. " } else { "" };
        lines.push(format!("{unchanged}Revision {revision} is live, in generation {number}."));
        (revision.0, Some(number.0))
    };
    Ok(Applied { revision, generation, changes, warnings, losses, report: lines.join("\n") })
}

fn describe(change: &ViewChange) -> Result<String> {
    let ViewChange { name, is_stream, old_failure, added_columns, removed_columns, diff } = change;
    let name = if *is_stream { format!("The rows of {name}") } else { format!("View {name}") };
    let diff = match diff {
        Ok(diff) => diff,
        Err(cause) => return Ok(format!("\n{name} cannot be computed: {cause}")),
    };
    let [removed, changed, unchanged] = [diff.removed, diff.changed, diff.unchanged].map(HumanCount);
    let added = counted(diff.added, "row");
    let mut lines =
        vec![format!("\n{name}: {added} added, {removed} removed, {changed} changed, {unchanged} the same")];
    lines.extend(old_failure.iter().map(|cause| format!("  it has no rows now: {cause}")));
    for (verb, columns) in [("added", added_columns), ("removed", removed_columns)] {
        lines.extend((!columns.is_empty()).then(|| format!("  columns {verb}: {}", columns.join(", "))));
    }
    if diff.rows.num_rows() > 0 {
        lines.push(examples(&diff.rows)?);
    }
    Ok(lines.join("\n"))
}
