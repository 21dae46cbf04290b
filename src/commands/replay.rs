//! `brackish replay`

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use brackish_batch::replay::{copy_in, drain, replay};
use brackish_infra::storage::Storage;
use brackish_infra::{Stores, StoresConfig};

use super::maintain::report;
use super::{counted, showing};
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    /// First copy `archive` and `catalog` from this folder, such as a backup, or `data` when moving to S3
    #[arg(long, value_name = "DIR")]
    copy_from: Option<PathBuf>,
}

pub async fn run(folder: &Path, arguments: Arguments) -> Result<()> {
    let started = Instant::now();
    let project = match &arguments.copy_from {
        None => Project::open(folder).await?,
        Some(source) => {
            let storage = Storage::local(source).with_context(|| format!("cannot open {}", source.display()))?;
            let project = Project::open_empty(folder).await?;
            let copied = showing(&project.stores, copy_in(&project.stores, &storage)).await?;
            eprintln!("Copied {}.", counted(copied as u64, "file"));
            project
        }
    };
    let (stores, config) = (&project.stores, project.settings.stores(folder));
    if config.kafka.is_some() && config.embedded_log().exists() {
        let embedded = Stores::open(&StoresConfig { kafka: None, ..config }).await?;
        showing(&embedded, drain(&embedded)).await.context("cannot archive the rest of the embedded log")?;
    }
    eprintln!("Replaying the archive. The present answers stay in use until it is done.");
    let (generation, notes) = showing(stores, replay(stores)).await?;
    notes.iter().try_for_each(|note| writeln!(stdout(), "{note}"))?;
    report(stores, &generation, started).await
}
