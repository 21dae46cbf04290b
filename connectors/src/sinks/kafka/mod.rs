//! A Kafka topic. Each delivery is one transaction, which also holds the sink's position, so a `read_committed`
//! consumer sees each row once.
//!
//! The position is there twice, since the brokers expire each by a rule of its own: as a group's offset, which takes one
//! request to find, and in a header of the last record.

mod read_back;

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use async_trait::async_trait;
use brackish_compute::{Changed, SinkPlan};
use brackish_error::{Context, Result, ensure};
use brackish_ingest::AvroEncoder;
use brackish_schemas::{Format, Place};
use brackish_serving::Changes;
use brackish_stores::Stores;
use brackish_stores::log::Log;
use brackish_stores::log::kafka::{KafkaLog, KafkaSettings, Outgoing, Transactions};
use brackish_stores::registry::{Registry, RegistrySettings};
use xxhash_rust::xxh3::xxh3_64;

use super::owner::Owner;
use super::progress::{Checkpoint, SinkPosition};
use super::{Delivery, Destination, Unfit, columns, indices, json_rows};
use crate::given::{self, Given};
use read_back::{Held, OWNER_HEADER, POSITION_HEADER};

const PLACE_HEADER: &str = "brackish.place";

struct Topic {
    settings: KafkaSettings,
    registry: Option<RegistrySettings>,
    name: String,
    partitions: u32,
    format: Format,
    key: Vec<String>,
    follows_view: bool,
    writer: String,
    open: Option<(KafkaLog, Arc<Transactions>)>,
    /// For the columns of the query's latest version.
    avro: Option<(SchemaRef, AvroEncoder)>,
    /// For a view.
    held: Option<Held>,
}

pub fn configure(
    settings: &KafkaSettings,
    registry: Option<&RegistrySettings>,
    plan: &SinkPlan,
    given: &mut Given,
) -> Option<Box<dyn Destination>> {
    let follows_view = plan.select().is_none();
    let key = match plan.key().filter(|_| follows_view) {
        None if follows_view => {
            given.required("key", |list| if list.is_empty() { Ok(Vec::new()) } else { columns(plan, list) })
        }
        known => given.optional("key", |list| columns(plan, list)).or(known),
    };
    let format = given.optional("format", |name| match name.parse() {
        Ok(format @ (Format::Json | Format::AvroConfluent)) => Ok(format),
        _ => Err("the choices are 'json' and 'avro-confluent'".to_owned()),
    });
    let format = format.unwrap_or_default();
    if format == Format::AvroConfluent
        && let Some(column) = plan.columns.iter().find(|column| !AvroEncoder::is_name(&column.name))
    {
        given.refuse(&format!("`{}` is no name for an Avro field; give the column another with AS", column.name));
    }
    Some(Box::new(Topic {
        settings: settings.clone(),
        registry: registry.cloned(),
        name: given.optional("topic", given::topic).unwrap_or_else(|| plan.name.clone()),
        partitions: given.optional("partitions", brackish_schemas::sql::partitions).unwrap_or(4),
        key: key.unwrap_or_default(),
        format,
        follows_view,
        writer: String::new(),
        open: None,
        avro: None,
        held: None,
    }))
}

impl Topic {
    fn opened(&self) -> Result<&(KafkaLog, Arc<Transactions>)> {
        self.open.as_ref().context("the topic is not open")
    }

    /// One column is its text, and several are a JSON object.
    fn keys(&self, rows: &RecordBatch) -> Result<Vec<Option<Vec<u8>>>> {
        let key = rows.project(&indices(rows, &self.key)?)?;
        Ok(match key.columns() {
            [] => vec![None; rows.num_rows()],
            [column] => {
                let text = ArrayFormatter::try_new(column, &FormatOptions::new())?;
                (0..column.len()).map(|row| column.is_valid(row).then(|| text.value(row).to_string().into())).collect()
            }
            _ => json_rows(&key)?.into_iter().map(Some).collect(),
        })
    }

    async fn values(&mut self, rows: &RecordBatch) -> Result<Vec<Vec<u8>>> {
        if self.format == Format::Json {
            return json_rows(rows);
        }
        let encoder = match self.avro.take().filter(|(schema, _)| schema == rows.schema_ref()) {
            Some((_, encoder)) => encoder,
            None => {
                let registry = self.registry.as_ref().context("Avro needs a `schema_registry` in brackish.toml")?;
                let fields = rows.schema_ref().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
                AvroEncoder::register(&self.name, fields.collect(), &Registry::new(registry)?).await?
            }
        };
        self.avro.insert((rows.schema(), encoder)).1.rows(rows.columns())
    }
}

#[async_trait]
impl Destination for Topic {
    async fn open(&mut self, stores: &Stores, writer: &str) -> Result<()> {
        self.registry = self.registry.take().or_else(|| stores.registry().map(|own| own.settings.clone()));
        let log = KafkaLog::new(&self.settings)?;
        log.create(&self.name, self.partitions, self.follows_view).await?;
        let transactions = log.transactions(writer).await?;
        self.writer = writer.to_owned();
        self.open = Some((log, transactions));
        Ok(())
    }

    async fn resume(&mut self, progress: &mut SinkPosition) -> Result<()> {
        if self.follows_view {
            return Ok(());
        }
        let (log, transactions) = self.opened()?;
        let is_noted = transactions.note(&self.name).await?.is_some_and(|note| progress.catch_up(&note));
        let mut topic = read_back::describe(log, &self.name).await?;
        let checkpoint = progress.checkpoint.take().filter(|checkpoint| checkpoint.topic_id == topic.id);
        if let Some(Checkpoint { from, .. }) = checkpoint.filter(|_| !is_noted) {
            topic = read_back::once_readable(log, topic).await?;
            read_back::notes(log, &topic, &from, &self.writer, |note| _ = progress.catch_up(note)).await?;
        }
        progress.checkpoint = Some(Checkpoint { topic_id: topic.id, from: read_back::offsets((0..).zip(topic.ends)) });
        Ok(())
    }

    async fn probe(&mut self, _: &Stores, owner: Option<&Owner>) -> Result<String> {
        let log = KafkaLog::new(&self.settings)?;
        let Some(topic) = log.describe(&self.name).await? else {
            return Ok(format!("It answers, and the topic `{}` will be created.", self.name));
        };
        if let Some(owner) = owner {
            read_back::rows(&log, topic, owner).await?;
        }
        Ok(format!("It answers, and the topic `{}` is there.", self.name))
    }

    async fn deliver(&mut self, delivery: Delivery, reached: &mut SinkPosition) -> Result<()> {
        let records = self.keys(&delivery.rows)?.into_iter().zip(self.values(&delivery.rows).await?);
        let places = delivery.places.iter().zip(delivery.ordinals());
        let mut records: Vec<_> = records
            .zip(places)
            .map(|((key, value), (Place { partition, offset, .. }, ordinal))| Outgoing {
                key,
                value: Some(value),
                headers: vec![(PLACE_HEADER, format!("{}-{}-{offset}-{ordinal}", partition.epoch, partition.index))],
            })
            .collect();
        let note = reached.note();
        if let Some(last) = records.last_mut() {
            last.headers.push((POSITION_HEADER, format!("{} {note}", self.writer)));
        }
        let transactions = &self.opened()?.1;
        if let Some(row) = records.iter().position(|record| !transactions.takes(record)) {
            return Err(
                Unfit { row, cause: "its row is larger than the connection's `message.max.bytes`".into() }.into()
            );
        }
        let ends = transactions.send(&self.name, records, Some(note)).await?;
        if let Some(checkpoint) = &mut reached.checkpoint {
            checkpoint.from.advance_all(&read_back::offsets(ends));
        }
        Ok(())
    }

    async fn mirror(&mut self, changes: Changes, owner: &Owner) -> Result<u64> {
        let Changed { removed, added: rows } = changes.rows;
        let mut current = match self.held.take() {
            Some(held) => held,
            None => {
                let log = &self.opened()?.0;
                read_back::rows(log, read_back::describe(log, &self.name).await?, owner).await?
            }
        };
        let marked = |key, value| Outgoing { key: Some(key), value, headers: vec![(OWNER_HEADER, owner.id.clone())] };
        // A compacted topic takes no record without a key.
        let or_null = |key: Option<Vec<u8>>| key.unwrap_or_else(|| "null".into());
        let mut held = if changes.is_whole { std::mem::take(&mut current) } else { Held::new() };
        held.extend(self.keys(&removed)?.into_iter().filter_map(|key| current.remove_entry(&or_null(key))));
        let mut records = Vec::new();
        for (key, value) in self.keys(&rows)?.into_iter().zip(self.values(&rows).await?) {
            let key = or_null(key);
            let hash = Some(xxh3_64(&value));
            let is_unique = current.insert(key.clone(), hash).is_none();
            ensure!(
                is_unique,
                Failed,
                "two rows have the key {:?}; add to the option `key`",
                String::from_utf8_lossy(&key)
            );
            if held.remove(&key) != Some(hash) {
                records.push(marked(key, Some(value)));
            }
        }
        records.extend(held.into_keys().map(|key| marked(key, None)));
        let count = records.len() as u64;
        while !records.is_empty() {
            let part = records.split_off(records.len().saturating_sub(self.batch_policy().records as usize));
            self.opened()?.1.send(&self.name, part, None).await?;
        }
        self.held = Some(current);
        Ok(count)
    }
}
