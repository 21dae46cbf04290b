//! `brackish replay`

use std::io::{Write, stdout};
use std::ops::Range;
use std::path::{Path, PathBuf};

use brackish_batch::recompute::{Mode, recompute};
use brackish_batch::replay::{copy_in, drain};
use brackish_error::{Context, Result, ensure};
use brackish_node::Node;
use brackish_operations::upkeep::Upkeep;
use brackish_schemas::Time;
use brackish_stores::storage::Storage;

use super::{counted, maintain, showing};
use crate::client::{Client, Target};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    /// First copy `archive` and `catalog` from this folder, such as a backup, or `data` when moving to S3
    #[arg(long, value_name = "DIR")]
    copy_from: Option<PathBuf>,
    /// Rebuild nothing, and deliver the archived events to this sink again
    #[arg(long, value_name = "NAME", conflicts_with = "copy_from")]
    sink: Option<String>,
    /// Only the events of this time and later
    #[arg(long, value_name = "TIME", requires = "sink")]
    from: Option<Time>,
    /// Only the events before this time
    #[arg(long, value_name = "TIME", requires = "sink", alias = "to")]
    until: Option<Time>,
}

pub async fn run(folder: &Path, client: Option<Client>, arguments: Arguments) -> Result<()> {
    if let Some(server) = client.map(Target::Server) {
        arguments
            .sink
            .map(|_| server.project("--sink"))
            .or(arguments.copy_from.map(|_| server.project("--copy-from")))
            .transpose()?;
        return maintain::run(&server, Upkeep::Replay).await;
    }
    if let Some(sink) = &arguments.sink {
        let range = arguments.from.unwrap_or(Time(i64::MIN))..arguments.until.unwrap_or(Time(i64::MAX));
        return deliver(&Project::open(folder).await?, &sink.to_ascii_lowercase(), range).await;
    }
    let project = match &arguments.copy_from {
        None => Project::open(folder).await?,
        Some(source) => {
            let storage = Storage::local(source).with_context(|| format!("cannot open {}", source.display()))?;
            let project = Project::open_empty(folder).await?;
            let copied = showing(&project.node.meter, copy_in(&project.node, &storage)).await?;
            eprintln!("Copied {}.", counted(copied as u64, "file"));
            project
        }
    };
    drain_embedded_log(&project).await?;
    eprintln!("Replaying the archive. The present answers stay in use until it is done.");
    maintain::run(&project.into(), Upkeep::Replay).await
}

/// For a project that is moving to Kafka.
pub async fn drain_embedded_log(project: &Project) -> Result<()> {
    let mut config = project.settings.node(&project.folder);
    if config.stores.kafka.is_none() || !config.stores.embedded_log().exists() {
        return Ok(());
    }
    config.stores.kafka = None;
    let embedded = Node::open(config).await?;
    showing(&embedded.meter, drain(&embedded)).await.context("cannot archive the rest of the embedded log")
}

async fn deliver(project: &Project, sink: &str, range: Range<Time>) -> Result<()> {
    ensure!(!range.is_empty(), Invalid, "--from must be before --until");
    let node = &project.node;
    let replay = brackish_connectors::Replay::prepare(node, &project.connections, sink).await?;
    let generation = showing(&node.meter, recompute(node, Mode::Incremental)).await?;
    let rows = showing(&node.meter, replay.run(node, &generation, range)).await?;
    Ok(writeln!(stdout(), "Delivered {} to `{sink}` again.", counted(rows, "row"))?)
}
