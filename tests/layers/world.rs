//! A project in a temporary folder.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use brackish_batch::recompute::{Mode, recompute};
use brackish_batch::vacuum::{Freed, Grace, vacuum};
use brackish_compute::of_running;
use brackish_error::Result;
use brackish_ingest::Spool;
use brackish_ingest::input::Input;
use brackish_node::{Capacity, Node, NodeConfig};
use brackish_operations::apply::Proposal;
use brackish_runtime::blocking;
use brackish_schemas::{Position, SourceFile};
use brackish_serving::output::{in_utc, readable};
use brackish_serving::{Ask, Level, Serving};
use brackish_speed::Worker;
use brackish_stores::generations::Generation;
use brackish_stores::{Feed, StoresConfig};
use futures::{FutureExt, TryStreamExt};
use tempfile::TempDir;

pub type Rows = Vec<Vec<String>>;

/// Its threads have stacks like the binary's.
pub fn runtime() -> tokio::runtime::Builder {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.enable_all().thread_stack_size(64 << 20);
    builder
}

pub fn run<T: Send + 'static>(test: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = runtime().build().unwrap();
    runtime.block_on(runtime.spawn(test)).unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

#[derive(Clone)]
pub struct World {
    pub folder: Arc<TempDir>,
    pub node: Arc<Node>,
    pub serving: Arc<Serving>,
}

impl World {
    pub fn new() -> Self {
        Self::open(Arc::new(tempfile::tempdir().unwrap()), Capacity::default())
    }

    /// Has so little memory that a state of a few groups is stored in shards of one or two.
    pub fn cramped() -> Self {
        Self::open(Arc::new(tempfile::tempdir().unwrap()), Capacity { view_memory: 100, cluster: None })
    }

    fn open(folder: Arc<TempDir>, capacity: Capacity) -> Self {
        let stores = StoresConfig { data: folder.path().join("data"), ..Default::default() };
        // Opening embedded stores waits for nothing.
        let node = Node::open(NodeConfig { stores, query_memory: 1 << 30, capacity }).now_or_never().unwrap().unwrap();
        Self { serving: Serving::new(&node), node, folder }
    }

    /// The same project as another process has it, sharing nothing but the files.
    pub fn other_process(&self) -> Self {
        Self::open(Arc::clone(&self.folder), self.node.capacity.clone())
    }

    pub async fn apply(&self, sql: &str) -> Result<()> {
        let files = vec![SourceFile { path: "test.sql".into(), text: sql.into() }];
        Proposal::new(&self.node, files, self.folder.path())
            .await?
            .apply(&self.node, "test".into(), false)
            .await
            .map(drop)
    }

    pub async fn generation(&self) -> Arc<Generation> {
        self.node.latest_generation().await.unwrap().unwrap()
    }

    /// Its view would still be right, so no comparison of rows could tell.
    pub async fn assert_no_stage_is_given_up(&self) {
        let generation = self.generation().await;
        assert_eq!(generation.manifest.stages.values().find_map(|stage| stage.clone().err()), None);
    }

    pub async fn feed(&self, stream: &str) -> Arc<Feed> {
        self.node.stores.feed(&self.generation().await.program.streams[stream].definition).unwrap()
    }

    /// Bad rows are kept.
    pub async fn write(&self, stream: &str, text: &str) {
        let plan = Arc::clone(&self.generation().await.program.streams[stream]);
        let spool = Spool::new(&plan, self.feed(stream).await, &self.node.stores.scratch, true).await.unwrap();
        let input = Input::new("test", Cursor::new(text.to_owned()), &self.node.stores.scratch);
        blocking(move || spool.read(input)).await.unwrap().commit().await.unwrap();
    }

    pub async fn recompute(&self, mode: Mode) -> Arc<Generation> {
        recompute(&self.node, mode).await.unwrap()
    }

    /// Keeps nothing that it need not.
    pub async fn vacuum(&self) -> Freed {
        vacuum(
            &self.node,
            Grace {
                generations: 1,
                for_queries: Duration::ZERO,
                for_tables: Duration::ZERO,
                stray_age: Duration::ZERO,
            },
            false,
        )
        .await
        .unwrap()
    }

    /// Writes links to the end of every partition.
    pub async fn link(&self) {
        let generation = self.generation().await;
        for stream in generation.program.streams.keys() {
            for (partition, end) in self.feed(stream).await.ends().await.unwrap().offsets.iter() {
                Worker::new(&self.node.stores, &generation, stream, partition).advance(end).await.unwrap();
            }
        }
    }

    pub async fn answer(&self, ask: Ask, level: &Level) -> Result<(Rows, Position)> {
        let answer = self.serving.answer(ask, level).await?;
        let batches: Vec<_> = answer.rows.try_collect().await.map_err(|error| of_running(&error))?;
        Ok((cells(&batches), answer.position))
    }

    pub async fn rows(&self, sql: &str, level: Level) -> Rows {
        self.answer(query(sql), &level).await.unwrap_or_else(|refusal| panic!("{sql}: {refusal}")).0
    }

    pub async fn value(&self, sql: &str, level: Level) -> String {
        self.rows(sql, level).await.concat().join(" ")
    }
}

pub fn query(sql: &str) -> Ask {
    Ask::Sql { text: sql.to_owned(), parameters: Vec::new() }
}

pub fn cells(batches: &[RecordBatch]) -> Rows {
    let options = FormatOptions::default().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches.iter().map(|batch| readable(&in_utc(batch).unwrap()).unwrap()) {
        let columns: Vec<_> =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
        rows.extend(
            (0..batch.num_rows()).map(|row| columns.iter().map(|column| column.value(row).to_string()).collect()),
        );
    }
    rows
}
