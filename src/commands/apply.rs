//! `brackish apply` and `rollback`

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Write, stdout};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use brackish_connectors::Keeper;
use brackish_error::{Context, Result, err};
use brackish_operations::apply::preview::{Preview, preview};
use brackish_operations::apply::{API_FOLDER, Applied, ApplyOptions, Proposal, carry_out, read_schema};
use brackish_schemas::sql::parse;
use brackish_stores::catalog::RevisionNumber;
use serde_json::{Value, json};

use super::print::{Format, print_rows};
use super::{showing, warn};
use crate::client::Target;
use crate::definitions::{refuse_moved, sql_files};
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
    /// Go on although a stream is dropped, events would be set aside as bad, or a view would lose its history
    #[arg(long)]
    accept_loss: bool,
}

#[derive(clap::Args)]
pub struct Rollback {
    /// One of those in system.revisions [default: the one before the current one]
    revision: Option<u64>,
    #[command(flatten)]
    preflight: Preflight,
    /// Go on although a view would lose its history of expired records
    #[arg(long)]
    accept_loss: bool,
}

pub async fn apply(target: &Target, folder: &Path, Apply { preflight, accept_loss }: Apply) -> Result<()> {
    let files = sql_files(folder)?;
    let options = ApplyOptions { dry_run: preflight.dry_run, accept_loss };
    if let Some(view) = &preflight.diff {
        let project = target.project("--diff")?;
        return diff(project, Proposal::new(&project.node, files, folder).await?, view, preflight.format).await;
    }
    report(&match target {
        Target::Local(project) => {
            if project.node.stores.catalog.current().await?.is_some() {
                let applied = project.node.programs.current().await?;
                let of_files =
                    applied.definitions.origins().filter(|(.., origin)| !origin.file.path.starts_with(API_FOLDER));
                refuse_moved(folder, &files, of_files.map(|(name, ..)| name))?;
            }
            make_live(project, Proposal::new(&project.node, files, folder).await?, options).await?
        }
        Target::Server(client) => {
            let applied: Value = client.get(&["definitions"]).await?;
            let of_files =
                applied["definitions"].as_array().into_iter().flatten().filter(|one| one["file"].is_string());
            refuse_moved(folder, &files, of_files.filter_map(|one| one["name"].as_str()))?;
            let (mut definitions, mut mistakes) = parse(&files);
            let open = |path: &str| read_schema(&|path| Ok(Box::new(File::open(folder.join(path))?)), path);
            let schemas = definitions.load_schemas(&open, &mut mistakes);
            let mut tables: BTreeMap<_, _> =
                schemas.into_iter().map(|(path, text)| (path, BASE64_STANDARD.encode(text))).collect();
            for file in definitions.tables.into_values().map(|table| table.file) {
                let content = std::fs::read(folder.join(&file)).with_context(|| format!("cannot open {file}"))?;
                tables.insert(file, BASE64_STANDARD.encode(content));
            }
            let body =
                json!({"files": files, "tables": tables, "dry_run": options.dry_run, "accept_loss": accept_loss});
            client.post(&["apply"], &body).await?
        }
    })
}

/// Applies the files to an empty catalog.
pub async fn start(project: &Project) -> Result<Applied> {
    let proposal = Proposal::new(&project.node, sql_files(&project.folder)?, &project.folder).await?;
    let applied = carry_out(&project.node, &project.connections, proposal, ApplyOptions::default(), author()).await?;
    applied.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(applied)
}

pub async fn rollback(target: &Target, Rollback { revision, preflight, accept_loss }: Rollback) -> Result<()> {
    let options = ApplyOptions { dry_run: preflight.dry_run, accept_loss };
    let restoring = async |project: &Project| Proposal::restoring(&project.node, revision.map(RevisionNumber)).await;
    if let Some(view) = &preflight.diff {
        let project = target.project("--diff")?;
        return diff(project, restoring(project).await?, view, preflight.format).await;
    }
    let applied = match target {
        Target::Local(project) => make_live(project, restoring(project).await?, options).await?,
        Target::Server(client) => {
            client
                .post(
                    &["rollback"],
                    &json!({"revision": revision, "dry_run": options.dry_run, "accept_loss": accept_loss}),
                )
                .await?
        }
    };
    report(&applied)?;
    if !options.dry_run && !applied.changes.is_empty() {
        eprintln!("The *.sql files were left as they are. The text of every revision is in system.revisions.");
    }
    Ok(())
}

async fn make_live(project: &Project, proposal: Proposal, options: ApplyOptions) -> Result<Applied> {
    let node = &project.node;
    let applying = carry_out(node, &project.connections, proposal, options, author());
    let mut applied = showing(&node.meter, applying).await?;
    // No `up` may be running, and a slot that nobody reads fills its database's disk.
    if !options.dry_run
        && let Err(error) = Keeper::new(node).release(&project.connections).await
    {
        applied.warnings.push(format!("{error:#}. `apply` and `up` will try again"));
    }
    Ok(applied)
}

fn report(applied: &Applied) -> Result<()> {
    warn(&applied.warnings);
    Ok(writeln!(stdout(), "{}", applied.report)?)
}

async fn diff(project: &Project, proposal: Proposal, view: &str, format: Option<Format>) -> Result<()> {
    let node = &project.node;
    let Proposal { old, program, .. } = &proposal;
    let view = view.to_ascii_lowercase();
    brackish_connectors::check(program, &project.connections)?;
    let Preview { mut views, .. } = showing(&node.meter, preview(node, old, program, Some(&view))).await?;
    let diff = views.pop().with_context(|| format!("there is no view `{view}`, now or after the change"))?.diff;
    let rows = diff.map_err(|cause| err!(Failed, "`{view}` cannot be compared: {cause}"))?.rows;
    print_rows(rows, format.unwrap_or(Format::Csv)).await
}

pub fn author() -> String {
    std::env::var("BRACKISH_AUTHOR").ok().or_else(|| whoami::username().ok()).unwrap_or_else(|| "unknown".into())
}
