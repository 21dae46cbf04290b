//! A Cassandra table. Every write is an upsert or a delete by primary key, so repeating one does no harm.

mod cql;
mod key_list;
mod mirror;
mod write_times;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use brackish_compute::SinkPlan;
use brackish_error::{Context, Error, Result, ensure, err};
use brackish_runtime::blocking;
use brackish_schemas::bytes_in_memory;
use brackish_serving::Changes;
use brackish_stores::Stores;
use brackish_stores::links::cassandra::{Cassandra, CassandraSettings};
use futures::{StreamExt, TryStreamExt};
use scylla::statement::Statement;
use scylla::statement::batch::{Batch, BatchType};
use scylla::statement::prepared::PreparedStatement;
use scylla::value::CqlValue;

use super::owner::Owner;
use super::progress::SinkPosition;
use super::{Delivery, Destination, Unfit, columns, indices};
use crate::given::Given;
use cql::quote;
use mirror::Mirrored;
use write_times::{LEASE_TIME, WriteTimes};

const WRITE_TIME: Duration = Duration::from_secs(15);
const WRITES_AT_ONCE: usize = 32;
/// The rows of one Cassandra partition go together, which makes them one mutation.
const BATCH_ROWS: usize = 256;
const BATCH_BYTES: usize = 128 << 10;
const MAX_KEY_BYTES: usize = 65_535;

type Values = Vec<Option<CqlValue>>;

struct Table {
    settings: CassandraSettings,
    name: String,
    key: Vec<String>,
    /// How many of the key's columns choose the partition.
    partition_key: usize,
    cassandra: Option<Cassandra>,
    times: Option<WriteTimes>,
    /// For the columns of the query's latest version.
    insert: Option<(SchemaRef, PreparedStatement)>,
    /// For a view.
    mirrored: Option<Mirrored>,
}

pub fn configure(settings: &CassandraSettings, plan: &SinkPlan, given: &mut Given) -> Option<Box<dyn Destination>> {
    let name = given.text("table").unwrap_or_else(|| plan.name.replace('-', "_"));
    if !(1..=48).contains(&name.len()) || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        given.refuse("a `table` has a name of 1 to 48 letters, digits and `_`");
    }
    let (key, partition_key) = given.required("primary_key", |text| {
        let Some((first, rest)) = text.trim().strip_prefix('(').and_then(|text| text.split_once(')')) else {
            return Ok((columns(plan, text)?, 1));
        };
        Ok((columns(plan, &format!("{first}{rest}"))?, first.split(',').count()))
    })?;
    Some(Box::new(Table {
        settings: settings.clone(),
        name,
        key,
        partition_key,
        cassandra: None,
        times: None,
        insert: None,
        mirrored: None,
    }))
}

impl Table {
    fn cassandra(&self) -> Result<&Cassandra> {
        self.cassandra.as_ref().context("the table is not open")
    }

    fn times(&mut self) -> Result<&mut WriteTimes> {
        self.times.as_mut().context("the table is not open")
    }

    fn full_name(&self) -> String {
        format!("{}.{}", quote(&self.settings.keyspace), quote(&self.name))
    }

    fn explain(&self, error: Error) -> Error {
        if error.details::<Unfit>().is_some() {
            return error;
        }
        err!(Transient, "Cassandra at {}: {error:#}", self.settings.contact_points.join(", "))
    }

    fn reading(&self, text: String) -> Statement {
        let mut statement = Statement::new(text);
        statement.set_consistency(self.settings.read_consistency.into());
        statement.set_request_timeout(Some(WRITE_TIME));
        statement
    }

    /// Of a table in the keyspace, if it is there.
    async fn id_of(&self, table: &str) -> Result<Option<String>> {
        let query = "SELECT id FROM system_schema.tables WHERE keyspace_name = ? AND table_name = ?";
        let rows = self.cassandra()?.session.query_unpaged(query, (&self.settings.keyspace, table)).await?;
        let found = rows.into_rows_result()?.maybe_first_row::<(CqlValue,)>()?;
        Ok(found.and_then(|(id,)| id.as_uuid()).map(|id| id.to_string()))
    }

    /// Each column's kind, place in the key and type. None if there is no such table.
    async fn describe(&self) -> Result<BTreeMap<String, (String, i32, String)>> {
        let query = "SELECT column_name, kind, position, type FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?";
        let rows = self.cassandra()?.session.query_unpaged(query, (&self.settings.keyspace, &self.name)).await?;
        let rows = rows.into_rows_result()?;
        let described = rows.rows::<(String, String, i32, String)>()?.map(|row| row.map(|(a, b, c, d)| (a, (b, c, d))));
        Ok(described.collect::<Result<_, _>>()?)
    }

    /// Creates the table, or adds the columns that it lacks.
    async fn prepare_insert(&self, schema: &SchemaRef) -> Result<PreparedStatement> {
        let cassandra = self.cassandra()?;
        let table = self.full_name();
        let typed = |field: &arrow::datatypes::FieldRef| {
            format!("{} {}", quote(field.name()), cql::type_name(field.data_type()))
        };
        let key: Vec<String> = self.key.iter().map(|name| quote(name)).collect();
        let (partition, clustering) = key.split_at(self.partition_key);
        let key = [&[format!("({})", partition.join(", "))], clustering].concat().join(", ");
        if self.describe().await?.is_empty() {
            let fields = schema.fields().iter().map(typed).collect::<Vec<_>>().join(", ");
            cassandra.create_keyspace().await?;
            cassandra
                .change_schema(&format!("CREATE TABLE IF NOT EXISTS {table} ({fields}, PRIMARY KEY ({key}))"))
                .await?;
        }
        let present = self.describe().await?;
        let is_in_place = |(index, name): (usize, &String)| {
            let wanted =
                index.checked_sub(self.partition_key).map_or(("partition_key", index), |index| ("clustering", index));
            present.get(name).is_some_and(|(kind, position, _)| (kind.as_str(), *position as usize) == wanted)
        };
        let key_columns = present.values().filter(|(_, position, _)| *position >= 0).count();
        let has_key = key_columns == self.key.len() && self.key.iter().enumerate().all(is_in_place);
        ensure!(
            has_key,
            Conflict,
            "the table {table} exists with another primary key than ({key}); give the sink another `table`"
        );
        for field in schema.fields() {
            let wanted = cql::type_name(field.data_type());
            let thawed = |kind: &str| kind.replace("frozen<", "").replace('>', "");
            match present.get(field.name()) {
                None => cassandra.change_schema(&format!("ALTER TABLE {table} ADD {}", typed(field))).await?,
                Some((.., kind)) if thawed(kind) == thawed(&wanted) => {}
                Some((.., kind)) => {
                    let cause = format!("`{}` is {wanted} in the query, and {kind} in the table {table}", field.name());
                    return Err(Unfit { row: 0, cause }.into());
                }
            }
        }
        let names = schema.fields().iter().map(|field| quote(field.name())).collect::<Vec<_>>().join(", ");
        let marks = vec!["?"; schema.fields().len()].join(", ");
        Ok(cassandra.session.prepare(format!("INSERT INTO {table} ({names}) VALUES ({marks})")).await?)
    }

    /// Each row's values and the identity of its key, and where the key's columns are.
    async fn convert(&mut self, rows: &RecordBatch) -> Result<(Vec<(Values, Vec<u8>)>, Vec<usize>)> {
        let key = indices(rows, &self.key)?;
        if self.insert.as_ref().is_none_or(|(schema, _)| schema != rows.schema_ref()) {
            let prepared = self.prepare_insert(rows.schema_ref()).await?;
            self.insert = Some((rows.schema(), prepared));
        }
        let rows = rows.clone();
        let is_simple = self.partition_key == 1;
        blocking(move || {
            let convert = |row: usize| {
                let values: Values = rows.columns().iter().map(|column| cql::value(column, row)).collect();
                let unfit = |column: usize, problem: &str| {
                    let name = rows.schema_ref().field(column).name();
                    Err(Unfit {
                        row,
                        cause: format!("`{name}` is {problem}, which Cassandra refuses in a primary key"),
                    })
                };
                let mut identity = Vec::new();
                cql::identity(key.iter().map(|column| &values[*column]), &mut identity);
                match key.iter().find(|column| values[**column].is_none()) {
                    Some(column) => unfit(*column, "null"),
                    None if is_simple && values[key[0]] == Some(CqlValue::Text(String::new())) => {
                        unfit(key[0], "empty")
                    }
                    None if identity.len() > MAX_KEY_BYTES => unfit(key[0], "in a key of more than 65,535 bytes"),
                    None => Ok((values, identity)),
                }
            };
            Ok(((0..rows.num_rows()).map(convert).collect::<Result<_, _>>()?, key))
        })
        .await
    }

    /// `partition` says where the partition key is in the values.
    async fn write(
        &self,
        statement: &PreparedStatement,
        rows: Vec<Values>,
        partition: &[usize],
        row_bytes: usize,
        time: i64,
    ) -> Result<()> {
        let session = &self.cassandra()?.session;
        let mut partitions = HashMap::<_, Vec<Values>>::new();
        for values in rows {
            let mut identity = Vec::new();
            cql::identity(partition.iter().map(|column| &values[*column]), &mut identity);
            partitions.entry(identity).or_default().push(values);
        }
        let at_once = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS);
        let mut writes = Vec::new();
        for rows in partitions.values().flat_map(|rows| rows.chunks(at_once)) {
            writes.push(async move {
                let mut batch =
                    Batch::new_with_statements(BatchType::Unlogged, vec![statement.clone().into(); rows.len()]);
                batch.set_consistency(self.settings.write_consistency.into());
                batch.set_timestamp(Some(time));
                batch.set_request_timeout(Some(WRITE_TIME));
                session.batch(&batch, rows).await.map(drop).map_err(Error::from)
            });
        }
        futures::stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).try_collect().await
    }

    async fn upsert(&mut self, like: &RecordBatch, rows: Vec<Values>, key: &[usize]) -> Result<()> {
        let time = self.times()?.next().await?;
        let (_, insert) = self.insert.as_ref().context("the table is not prepared")?;
        self.write(insert, rows, &key[..self.partition_key], bytes_in_memory(like) / like.num_rows().max(1), time).await
    }
}

#[async_trait]
impl Destination for Table {
    async fn open(&mut self, stores: &Stores, _: &str) -> Result<()> {
        self.cassandra = Some(Cassandra::connect(&self.settings).await.map_err(|error| self.explain(error))?);
        self.times = Some(WriteTimes::new(&stores.storage, &self.settings.keyspace, &self.name));
        Ok(())
    }

    async fn resume(&mut self, progress: &mut SinkPosition) -> Result<()> {
        self.times()?.take_over(&progress.id).await
    }

    async fn probe(&mut self, stores: &Stores, owner: Option<&Owner>) -> Result<String> {
        self.open(stores, "").await?;
        if let Some(owner) = owner {
            self.check_title(owner).await?;
        }
        let state = if self.describe().await?.is_empty() { "will be created" } else { "is there" };
        Ok(format!("It answers, and the table {} {state}.", self.full_name()))
    }

    async fn deliver(&mut self, Delivery { rows, .. }: Delivery, _: &mut SinkPosition) -> Result<()> {
        let (converted, key) = self.convert(&rows).await.map_err(|error| self.explain(error))?;
        // Writes of one time have no order, so only the last row under each key is sent.
        let last: HashMap<_, _> = converted.into_iter().map(|(values, identity)| (identity, values)).collect();
        self.upsert(&rows, last.into_values().collect(), &key).await.map_err(|error| self.explain(error))
    }

    fn wants_all_rows(&self) -> bool {
        self.mirrored.as_ref().is_some_and(mirror::Mirrored::is_wasteful)
    }

    async fn mirror(&mut self, changes: Changes, owner: &Owner) -> Result<u64> {
        self.hold_only(changes, owner).await.map_err(|error| self.explain(error))
    }

    /// The sink learns of the replay's times when its own lease ends.
    async fn end_replay(&mut self) {
        tokio::time::sleep(LEASE_TIME).await;
    }
}
