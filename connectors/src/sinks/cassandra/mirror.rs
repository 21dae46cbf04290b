//! Keeping a table equal to a view's rows.

use std::collections::HashMap;

use brackish_compute::Changed;
use brackish_error::{Context, Result, ensure};
use brackish_serving::Changes;
use futures::TryStreamExt;
use scylla::value::Row;
use xxhash_rust::xxh3::xxh3_64;

use super::cql::{self, quote};
use super::key_list::{Head, KeyList, Keys};
use super::{Table, Values};
use crate::sinks::json_rows;
use crate::sinks::owner::{Owner, refusal};

/// Each row's key and, if it is known, the hash of its values, by the key's identity.
type Held = HashMap<Vec<u8>, (Values, Option<u64>)>;

/// What the last round left.
pub struct Mirrored {
    held: Held,
    head: Head,
}

impl Mirrored {
    /// Whether its list of keys is due to be written afresh.
    pub fn is_wasteful(&self) -> bool {
        self.head.is_wasteful(self.held.len())
    }
}

/// Why a sink may use a table.
enum Title {
    /// The list of keys is this sink's.
    Listed(Head),
    /// There is no list of its keys yet, and all its rows are this sink's.
    Inherited,
    /// It has no rows, or is not there.
    Vacant,
}

fn held_key(key: Values) -> (Vec<u8>, (Values, Option<u64>)) {
    let mut identity = Vec::new();
    cql::identity(&key, &mut identity);
    (identity, (key, None))
}

impl Table {
    /// Fails if the table has rows of another's. It changes nothing.
    pub(super) async fn check_title(&self, owner: &Owner) -> Result<()> {
        let head = KeyList(self).head().await?;
        self.title(owner, head.as_ref().map(|(head, _)| head)).await.map(drop)
    }

    async fn title(&self, owner: &Owner, head: Option<&Head>) -> Result<Title> {
        let Some(table_id) = self.id_of(&self.name).await? else { return Ok(Title::Vacant) };
        match head.filter(|head| head.table_id == table_id) {
            Some(head) if head.owner == owner.id => return Ok(Title::Listed(head.clone())),
            None if owner.inherits => return Ok(Title::Inherited),
            _ => {}
        }
        let select = self.reading(format!("SELECT * FROM {} LIMIT 1", self.full_name()));
        let found = self.cassandra()?.session.query_unpaged(select, ()).await.with_context(|| self.unreadable())?;
        ensure!(found.into_rows_result()?.rows_num() == 0, refusal("table", &self.name));
        Ok(Title::Vacant)
    }

    fn unreadable(&self) -> String {
        format!("cannot scan the table `{}`; if it has too many tombstones, TRUNCATE it or choose another", self.name)
    }

    async fn scan_keys(&self) -> Result<Held> {
        let names = self.key.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ");
        let select = self.reading(format!("SELECT {names} FROM {}", self.full_name()));
        let keys = self.cassandra()?.session.query_iter(select, ()).await?.rows_stream::<Row>()?;
        Ok(keys.map_ok(|Row { columns }| held_key(columns)).try_collect().await?)
    }

    /// The keys that a run before this one may have left in the table.
    async fn left_keys(&self, title: &Title) -> Result<Held> {
        let mut held = Held::new();
        match title {
            Title::Listed(head) => {
                for part in KeyList(self).read(head).await? {
                    let key = |row| part.columns().iter().map(|column| cql::value(column, row)).collect();
                    held.extend((0..part.num_rows()).map(key).map(held_key));
                }
            }
            Title::Inherited => held = self.scan_keys().await.with_context(|| self.unreadable())?,
            Title::Vacant => {}
        }
        Ok(held)
    }

    /// Returns how many rows it wrote or deleted.
    pub(super) async fn hold_only(&mut self, changes: Changes, owner: &Owner) -> Result<u64> {
        let Changed { removed, added: rows } = changes.rows;
        let mirrored = self.mirrored.take();
        let mut head = mirrored.as_ref().map(|mirrored| mirrored.head.clone());
        if head.is_none()
            && let Some((found, written)) = KeyList(self).head().await?
        {
            self.times()?.stay_after(written);
            head = Some(found);
        }
        // Before `convert`, which adds columns to the table.
        let title = match &mirrored {
            Some(mirrored) => Title::Listed(mirrored.head.clone()),
            None => self.title(owner, head.as_ref()).await?,
        };
        let (converted, key) = self.convert(&rows).await?;
        let mut current = match mirrored {
            Some(mirrored) => mirrored.held,
            None => {
                KeyList(self).create_table().await?;
                self.left_keys(&title).await?
            }
        };

        let mut held = if changes.is_whole { std::mem::take(&mut current) } else { Held::new() };
        held.extend(self.convert(&removed).await?.0.iter().filter_map(|(_, identity)| current.remove_entry(identity)));
        let mut changed = Vec::new();
        let mut all_keys = Vec::new();
        let mut new_keys = Vec::new();
        for (row, ((values, identity), json)) in (0..).zip(converted.into_iter().zip(json_rows(&rows)?)) {
            let hash = Some(xxh3_64(&json));
            let was = held.remove(&identity).map(|(_, hash)| hash);
            all_keys.push((row, identity.len()));
            new_keys.extend(was.is_none().then_some((row, identity.len())));
            let key_values = key.iter().map(|column| values[*column].clone()).collect();
            let is_unique = current.insert(identity, (key_values, hash)).is_none();
            ensure!(
                is_unique,
                Failed,
                "two rows have the same `primary_key`, such as {}",
                String::from_utf8_lossy(&json)
            );
            changed.extend((was != Some(hash)).then_some(values));
        }
        let count = changed.len() + held.len();
        let columns = rows.project(&key)?;

        // A key is listed before its row is written, and until after its row is deleted.
        let new_keys = Keys { columns: columns.clone(), rows: new_keys };
        let listed = match title {
            Title::Listed(head) if new_keys.rows.is_empty() => Some(head),
            Title::Listed(head) => {
                let time = self.times()?.next().await?;
                Some(KeyList(self).add(&head, new_keys, time).await?)
            }
            Title::Vacant => {
                let time = self.times()?.next().await?;
                Some(KeyList(self).replace(head.as_ref(), &owner.id, new_keys, time).await?)
            }
            Title::Inherited => None,
        };
        if count > 0 {
            // Cassandra may take two keys for one that we tell apart, such as 1.5 and 1.50. The row must then win.
            let delete_time = self.times()?.next().await?;
            self.upsert(&rows, changed, &key).await?;
            self.delete(held.into_values().map(|(key, _)| key).collect(), delete_time).await?;
        }
        let head = match listed {
            Some(listed) if !changes.is_whole || !listed.is_wasteful(current.len()) => listed,
            listed => {
                let time = self.times()?.next().await?;
                let keys = Keys { columns, rows: all_keys };
                KeyList(self).replace(listed.or(head).as_ref(), &owner.id, keys, time).await?
            }
        };
        self.mirrored = Some(Mirrored { held: current, head });
        Ok(count as u64)
    }

    async fn delete(&self, keys: Vec<Values>, time: i64) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let condition = self.key.iter().map(|name| format!("{} = ?", quote(name))).collect::<Vec<_>>().join(" AND ");
        let delete = self.cassandra()?.session.prepare(format!("DELETE FROM {} WHERE {condition}", self.full_name()));
        self.write(&delete.await?, keys, &Vec::from_iter(0..self.partition_key), 0, time).await
    }
}
