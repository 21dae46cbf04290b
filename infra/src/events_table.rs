//! The `events` Delta table, through which other engines read a stream's events.
//!
//! Brackish itself reads the list of files in a generation, and the table mirrors the latest one. So a recompute that
//! loses or dies leaves no trace in it, and bringing it up to date can be repeated at any time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use arrow::datatypes::{DataType, Field, Schema};
use brackish_schemas::Time;

use crate::Stores;
use crate::delta::{Change, Commit, DataFile, Shape, Table, TimeBounds, Unreadable};

/// When each file left the table, by its path in the storage.
pub async fn removed_events(stores: &Stores, stream: &str) -> Result<HashMap<String, Time>> {
    let mut table = Table::new(&stores.storage, format!("events/{stream}"))?;
    let removals = if table.refresh(&stores.storage).await? { table.removals().await? } else { HashMap::new() };
    Ok(removals.into_iter().map(|(path, time)| (format!("{}/{path}", table.folder), time)).collect())
}

pub async fn mirror_events(stores: &Stores, stream: &str) -> Result<()> {
    let mut table = Table::new(&stores.storage, format!("events/{stream}"))?;
    let mut is_rebuilt = false;
    loop {
        // In this order a commit never replaces a newer generation's files with an older one's.
        let exists = match table.refresh(&stores.storage).await {
            Err(error) if error.is::<Unreadable>() && !std::mem::replace(&mut is_rebuilt, true) => {
                tracing::warn!("{error}; it is written anew");
                let log = stores.storage.list(&format!("{}/_delta_log", table.folder)).await?;
                stores.storage.delete(&log.into_iter().map(|file| file.path).collect::<Vec<_>>()).await?;
                continue;
            }
            exists => exists?,
        };
        let Some(generation) = stores.latest_generation().await? else { return Ok(()) };
        let Some(plan) = generation.program.streams.get(stream) else { return Ok(()) };
        let period = Arc::new(Field::new(plan.definition.partition_by.column(), DataType::Utf8, true));
        let shape = Shape(Schema::new([&plan.schema.fields()[..], &[period]].concat()));
        if !exists {
            table.create(&stores.storage, &shape, &[]).await?;
            continue;
        }

        let mut stale: HashSet<String> = table.files()?.into_iter().map(|(path, _)| path).collect();
        let mut change = Change { reshape: (!table.has_shape(&shape)?).then_some(shape), ..Change::default() };
        for file in &generation.files(stream).await?.events {
            let path = &file.file.path[table.folder.len() + 1..];
            if !stale.remove(path) {
                let column = Arc::clone(&plan.schema.fields()[plan.time_column()]);
                let times = file.times.clone().map(|range| TimeBounds { column, range });
                change.add.push(DataFile { path: path.to_owned(), bytes: file.file.bytes, rows: file.rows, times });
            }
        }
        change.remove = stale.into_iter().collect();
        if change.add.is_empty() && change.remove.is_empty() && change.reshape.is_none() {
            return Ok(());
        } else if table.commit(change).await? == Commit::Done {
            return table.clean_log().await;
        }
    }
}
