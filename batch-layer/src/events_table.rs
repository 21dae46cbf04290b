//! The `events` Delta table, through which other engines read a stream's events.
//!
//! Brackish itself reads the list of files in a generation, and the table mirrors the latest one. So a recompute that
//! loses or dies leaves no trace in it, and bringing it up to date can be repeated at any time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use brackish_error::{Code, Result};
use brackish_node::Node;
use brackish_schemas::Time;
use brackish_stores::delta::{Change, Commit, DataFile, Shape, Table, TimeBounds, forgetting_after};
use brackish_stores::storage::Storage;

/// When each file left the table, by its path in the storage.
pub async fn removed_events(storage: &Storage, stream: &str) -> Result<HashMap<String, Time>> {
    let mut table = Table::new(storage, format!("events/{stream}"))?;
    let removals = if table.refresh(storage).await? { table.removals().await? } else { HashMap::new() };
    Ok(removals.into_iter().map(|(path, time)| (format!("{}/{path}", table.folder), time)).collect())
}

pub async fn mirror_events(node: &Node, stream: &str) -> Result<()> {
    let mut table = Table::new(&node.stores.storage, format!("events/{stream}"))?;
    let mut is_rebuilt = false;
    loop {
        // Were the generation read before the table, another process could mirror a newer one in between, and this
        // commit would put the older files back. Now it loses to that commit instead.
        let exists = match table.refresh(&node.stores.storage).await {
            Err(error) if error.is(Code::Damaged) && !std::mem::replace(&mut is_rebuilt, true) => {
                tracing::warn!("{error}; it is written anew");
                let log = node.stores.storage.list(&format!("{}/_delta_log", table.folder)).await?;
                node.stores.storage.delete(&log.into_iter().map(|file| file.path).collect::<Vec<_>>()).await?;
                continue;
            }
            exists => exists?,
        };
        let Some(generation) = node.latest_generation().await? else { return Ok(()) };
        let Some(plan) = generation.program.streams.get(stream) else { return Ok(()) };
        let period = Arc::new(Field::new(plan.definition.partition_by.column(), DataType::Utf8, true));
        let shape = Shape(Schema::new([&plan.schema.fields()[..], &[period]].concat()));
        if !exists {
            table.create(&node.stores.storage, &shape, &[]).await?;
            continue;
        }

        let mut stale: HashSet<String> = table.files()?.into_iter().map(|(path, _)| path).collect();
        let retention = plan.definition.retention;
        let properties = table.lacking(forgetting_after(retention))?;
        let mut change =
            Change { reshape: (!table.has_shape(&shape)?).then_some(shape), properties, ..Change::default() };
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
            return table.clean_log(retention).await;
        }
    }
}
