//! A look at the end of a stream, which costs the same however long the stream is. Duplicates are still in it.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::TimestampMicrosecondType;
use async_trait::async_trait;
use brackish_compute::model::{Model, Predictor};
use brackish_compute::{BatchSource, Fold, Found, Hashes, KeyFilter, Periods, Reading, Stage, StreamPlan};
use brackish_error::Result;
use brackish_runtime::BATCH_ROWS;
use brackish_schemas::{Offset, bytes_in_memory};
use futures::StreamExt;

use crate::Snapshot;

/// Of each partition. All together they make at most one batch, which keeps its order in a query.
const RECORDS: usize = 2_000;
const BYTES: usize = 64 << 20;

pub struct Latest {
    pub snapshot: Snapshot,
    pub stream: String,
}

impl Latest {
    async fn read(&self, stream: &Arc<StreamPlan>) -> Result<RecordBatch> {
        let feed = self.snapshot.stores.feed(&stream.definition)?;
        let ends = self.snapshot.position.of(&self.stream);
        let floor = &self.snapshot.generation.stream(&self.stream)?.floor;
        let partitions = ends.iter().count().max(1);
        let mut parts = Vec::new();
        let records = RECORDS.min(BATCH_ROWS / partitions) as i64;
        for (partition, end) in ends.iter() {
            let mut reader = feed.reader(partition, Offset(end.0 - records).max(floor.get(partition))).events(stream);
            let mut kept = VecDeque::new();
            while let Some(sifted) = reader.next(end).await? {
                kept.push_back(sifted.events);
                while kept.len() > 1 && kept.iter().map(bytes_in_memory).sum::<usize>() > BYTES / partitions {
                    kept.pop_front();
                }
            }
            parts.extend(kept);
        }
        let events = concat_batches(&stream.schema, &parts)?;
        let arrivals = events[TIMESTAMP].as_primitive::<TimestampMicrosecondType>();
        let mut rows: Vec<u32> = (0..events.num_rows() as u32).collect();
        rows.sort_unstable_by_key(|row| Reverse((arrivals.value(*row as usize), *row)));
        rows.truncate(BATCH_ROWS);
        Ok(take_record_batch(&events, &UInt32Array::from(rows))?)
    }
}

const TIMESTAMP: &str = "_timestamp";

#[async_trait]
impl Reading for Latest {
    async fn events(&self, stream: &Arc<StreamPlan>, columns: &[usize], periods: &Periods) -> Result<Vec<BatchSource>> {
        if stream.definition.name != self.stream {
            return self.snapshot.events(stream, columns, periods).await;
        }
        let events = self.read(stream).await?.project(columns)?;
        Ok(vec![Arc::new(move || futures::stream::iter([Ok(events.clone())]).boxed())])
    }

    async fn groups(&self, fold: &Arc<Fold>, filter: KeyFilter) -> Result<Found> {
        self.snapshot.groups(fold, filter).await
    }

    async fn output(&self, stage: &Arc<Stage>, hashes: Hashes) -> Result<Option<Found>> {
        self.snapshot.output(stage, hashes).await
    }

    async fn set_aside(&self) -> Result<Vec<BatchSource>> {
        self.snapshot.set_aside().await
    }

    async fn revisions(&self) -> Result<RecordBatch> {
        self.snapshot.revisions().await
    }

    async fn alerts(&self) -> Result<RecordBatch> {
        self.snapshot.alerts().await
    }

    async fn model(&self, model: &Arc<Model>) -> Result<Arc<Predictor>> {
        self.snapshot.model(model).await
    }
}
