//! Keeping a table equal to a view's rows. Each round is one transaction, so a reader sees one version of the view.

use std::collections::HashMap;
use std::sync::Arc;

use brackish_compute::Changed;
use brackish_error::{Result, ensure};
use brackish_serving::Changes;
use xxhash_rust::xxh3::xxh3_64;

use super::{Table, in_time, statements};
use crate::json::json_rows;
use crate::sinks::indices;
use crate::sinks::owner::{Owner, refusal};

/// The note of a sink whose table has none but its own rows.
const OWNS_THE_ROWS: &str = "view";

/// The hash of each row, by its key.
pub type Held = HashMap<Vec<u8>, u64>;

impl Table {
    /// Fails if the table has rows of another's. It changes nothing.
    pub(super) async fn check_title(&mut self, owner: &Owner) -> Result<()> {
        let table = self.quoted();
        let is_own = self.note(&owner.id).await?.is_some_and(|note| note == OWNS_THE_ROWS);
        if !is_own && !in_time(self.session()?.columns(&table)).await?.is_empty() {
            let rows = in_time(self.session()?.texts(&format!("SELECT 'row' FROM {table} LIMIT 1"), &[])).await?;
            ensure!(rows.is_empty(), refusal("table", &self.name));
        }
        Ok(())
    }

    /// Returns how many rows it wrote or deleted.
    pub(super) async fn hold_only(&mut self, changes: Changes, owner: &Owner) -> Result<u64> {
        let Changed { removed, added } = changes.rows;
        let is_first = self.held.is_none();
        let mut current = self.held.take().unwrap_or_default();
        let mut gone = if changes.is_whole { std::mem::take(&mut current) } else { Held::new() };
        gone.extend(self.keys(&removed)?.iter().filter_map(|key| current.remove_entry(key)));
        let mut changed = Vec::new();
        for (key, row) in self.keys(&added)?.into_iter().zip(json_rows(&added)?) {
            let hash = xxh3_64(&row);
            let was = gone.remove(&key);
            let is_unique = current.insert(key, hash).is_none();
            ensure!(
                is_unique,
                Failed,
                "two rows have the same `primary_key`, such as {}",
                String::from_utf8_lossy(&row)
            );
            changed.extend((was != Some(hash)).then_some(row));
        }

        let count = changed.len() + gone.len();
        if is_first {
            self.check_title(owner).await?;
            self.prepare(added.schema_ref()).await?;
            self.take_over(&owner.id).await?;
        }
        if is_first || count > 0 {
            let table = self.quoted();
            self.begin(OWNS_THE_ROWS).await?;
            if is_first {
                let others = format!("DELETE FROM {} WHERE table_name = $1 AND sink <> $2", self.positions());
                self.execute(&others, &[&self.name.clone(), &owner.id]).await?;
            }
            if is_first || self.key.is_empty() {
                self.execute(&format!("DELETE FROM {table}"), &[]).await?;
            } else {
                let key = Arc::new(added.schema_ref().project(&indices(&added, &self.key)?)?);
                for keys in statements(&Vec::from_iter(gone.into_keys()), key.fields().len()) {
                    in_time(self.session()?.delete(&table, &key, keys)).await?;
                }
            }
            self.insert(added.schema_ref(), &changed).await?;
            self.execute("COMMIT", &[]).await?;
        }
        self.held = Some(current);
        Ok(count as u64)
    }
}
