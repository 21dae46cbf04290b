//! The keys that a view's sink may have in its table, kept in a table beside it.
//!
//! A sink that starts must delete the rows that vanished meanwhile. It cannot find them by scanning its table, since
//! Cassandra ends a read at 100,000 tombstones. So it lists each key before it writes the row, and reads the list. That
//! is in Cassandra so that it stays true when the project is restored from a backup.
//!
//! The list is a series of parts and a head that counts them. Each is a partition of its own, and is read by its name.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use brackish_error::{Context, Result, ensure};
use brackish_runtime::blocking;
use brackish_stores::parquet_file;
use scylla::statement::Statement;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::cql::quote;
use super::{Table, WRITE_TIME};

const TABLE: &str = "brackish_sink_keys";
const HEAD: &str = "head";
/// A part ends with the key that takes it past this.
const PART_BYTES: usize = 256 << 10;
/// The list is written afresh after this many additions, or once it has this many keys more than twice the view's.
const MAX_ADDITIONS: usize = 256;
const SPARE_KEYS: usize = 1_000;

/// Two nodes that create a table at once may give it two ids, so the sinks of a process take turns.
static CREATING: Mutex<()> = Mutex::const_new(());

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// Differs when a table is made again under its old name.
    pub table_id: String,
    /// The sink's id.
    pub owner: String,
    /// 0 or 1. A fresh list goes to the other side, so the present one is whole until the head changes.
    side: u8,
    parts: usize,
    keys: usize,
    additions: usize,
}

impl Head {
    fn part(&self, number: usize) -> String {
        format!("{}-{}-{number}", self.owner, self.side)
    }

    pub fn is_wasteful(&self, live_keys: usize) -> bool {
        self.additions > MAX_ADDITIONS || self.keys > 2 * live_keys + SPARE_KEYS
    }
}

/// Some rows of a batch of key columns.
pub struct Keys {
    pub columns: RecordBatch,
    /// Each one's index, and the size of its key.
    pub rows: Vec<(u32, usize)>,
}

impl Keys {
    fn into_parts(self) -> Result<Vec<Vec<u8>>> {
        let mut parts = Vec::new();
        let mut rest = &self.rows[..];
        while !rest.is_empty() {
            let mut bytes = 0;
            let last = rest.iter().position(|(_, size)| {
                bytes += size;
                bytes >= PART_BYTES
            });
            let (part, later) = rest.split_at(last.map_or(rest.len(), |last| last + 1));
            rest = later;
            let indices = UInt32Array::from_iter_values(part.iter().map(|(row, _)| *row));
            parts.push(parquet_file::encode(&take_record_batch(&self.columns, &indices)?)?);
        }
        Ok(parts)
    }
}

pub struct KeyList<'a>(pub &'a Table);

impl KeyList<'_> {
    fn full_name(&self) -> String {
        format!("{}.{TABLE}", quote(&self.0.settings.keyspace))
    }

    pub async fn create_table(&self) -> Result<()> {
        let _turn = CREATING.lock().await;
        if self.0.id_of(TABLE).await?.is_some() {
            return Ok(());
        }
        let name = self.full_name();
        let columns = "table_name text, part text, content blob, PRIMARY KEY ((table_name, part))";
        let create = format!("CREATE TABLE IF NOT EXISTS {name} ({columns})");
        let created = self.0.cassandra()?.change_schema(&create).await;
        created.with_context(|| format!("a sink that follows a view needs `{create}`, and SELECT and MODIFY on it"))
    }

    /// The head, and when it was written.
    pub async fn head(&self) -> Result<Option<(Head, i64)>> {
        if self.0.id_of(TABLE).await?.is_none() {
            return Ok(None);
        }
        let Some((content, time)) = self.get(HEAD).await? else { return Ok(None) };
        Ok(Some((serde_json::from_slice(&content).with_context(|| self.damaged())?, time)))
    }

    /// Each part's key columns. A key may be there twice.
    pub async fn read(&self, head: &Head) -> Result<Vec<RecordBatch>> {
        let mut parts = Vec::new();
        for number in 0..head.parts {
            let (content, _) = self.get(&head.part(number)).await?.with_context(|| self.damaged())?;
            parts.push(parquet_file::decode(content.into(), None).with_context(|| self.damaged())?);
        }
        Ok(parts)
    }

    pub async fn add(&self, head: &Head, keys: Keys, time: i64) -> Result<Head> {
        self.extend(Some(head), Head { additions: head.additions + 1, ..head.clone() }, keys, time).await
    }

    /// Makes these the only keys. `before` may be that of another sink, or of an earlier table.
    pub async fn replace(&self, before: Option<&Head>, owner: &str, keys: Keys, time: i64) -> Result<Head> {
        let table_id = self.0.id_of(&self.0.name).await?.context("the table is gone")?;
        let side = before.map_or(0, |before| before.side ^ 1);
        let empty = Head { table_id, owner: owner.to_owned(), side, parts: 0, keys: 0, additions: 0 };
        let head = self.extend(before, empty, keys, time).await?;
        let delete = self.writing(format!("DELETE FROM {} WHERE table_name = ? AND part = ?", self.full_name()), time);
        if let Some(before) = before {
            for number in 0..before.parts {
                self.0.cassandra()?.session.query_unpaged(delete.clone(), (&self.0.name, before.part(number))).await?;
            }
        }
        Ok(head)
    }

    /// The parts go first, so a writer that dies among them leaves the list as it was.
    async fn extend(&self, before: Option<&Head>, mut head: Head, keys: Keys, time: i64) -> Result<Head> {
        let stored = self.head().await?.map(|(head, _)| head);
        ensure!(stored.as_ref() == before, Conflict, "another sink or process has taken the table over");
        head.keys += keys.rows.len();
        for part in blocking(|| keys.into_parts()).await? {
            self.put(&head.part(head.parts), part, time).await?;
            head.parts += 1;
        }
        self.put(HEAD, serde_json::to_vec(&head)?, time).await?;
        Ok(head)
    }

    fn damaged(&self) -> String {
        let list = self.full_name();
        let table = &self.0.name;
        format!(
            "the keys of `{table}` in {list} are damaged; drop `{table}`, and delete its row with the part '{HEAD}'"
        )
    }

    async fn get(&self, part: &str) -> Result<Option<(Vec<u8>, i64)>> {
        let name = self.full_name();
        let select = format!("SELECT content, WRITETIME(content) FROM {name} WHERE table_name = ? AND part = ?");
        let found = self.0.cassandra()?.session.query_unpaged(self.0.reading(select), (&self.0.name, part)).await?;
        Ok(found.into_rows_result()?.maybe_first_row()?)
    }

    async fn put(&self, part: &str, content: Vec<u8>, time: i64) -> Result<()> {
        let insert = format!("INSERT INTO {} (table_name, part, content) VALUES (?, ?, ?)", self.full_name());
        self.0.cassandra()?.session.query_unpaged(self.writing(insert, time), (&self.0.name, part, content)).await?;
        Ok(())
    }

    fn writing(&self, text: String, time: i64) -> Statement {
        let mut statement = Statement::new(text);
        statement.set_consistency(self.0.settings.write_consistency.into());
        statement.set_timestamp(Some(time));
        statement.set_request_timeout(Some(WRITE_TIME));
        statement
    }
}
