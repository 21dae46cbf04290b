//! Links in Cassandra. Every write is a plain, repeatable insert: no counters, reads before writes or transactions.

mod connection;
mod names;
mod session;
mod settings;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use brackish_error::{Code, Context, OrCode, Result, err};
use brackish_schemas::{Offset, Partition};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64;

pub use session::Cassandra;
pub use settings::{CassandraSettings, ConsistencyLevel, Replication};

use super::{ChainKey, LinkStore, StoredLink};
use crate::generations::GenerationId;
use connection::Connection;

/// A link up to this size is in its own row. Listing a chain reads those rows, so they are kept small.
const INLINE_BYTES: usize = 32 << 10;
const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AT_ONCE: usize = 4;
const RECONNECT_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone)]
enum Connectivity {
    Starting,
    Up(Arc<Connection>),
    Down { cause: String, since: Instant },
}

/// After any failure every call fails at once, until a new connection has been made in the background. So an outage
/// costs readers one time-out, and a keyspace that was dropped is created again.
pub struct CassandraLinks {
    settings: Arc<CassandraSettings>,
    state: watch::Sender<Connectivity>,
    connecting: Mutex<Option<tokio::task::JoinHandle<()>>>,
}

impl CassandraLinks {
    /// Connects when it is first used.
    pub fn new(settings: &CassandraSettings) -> Result<Self> {
        settings
            .check()
            .and_then(|()| settings.tls.as_ref().map(brackish_runtime::tls::Tls::client).transpose())
            .context("links.cassandra")
            .or_code(Code::Invalid)?;
        Ok(Self {
            settings: Arc::new(settings.clone()),
            state: watch::Sender::new(Connectivity::Starting),
            connecting: Mutex::default(),
        })
    }

    fn connect(&self) {
        let mut connecting = self.connecting.lock();
        if connecting.as_ref().is_none_or(tokio::task::JoinHandle::is_finished) {
            let settings = Arc::clone(&self.settings);
            let state = self.state.clone();
            *connecting = Some(tokio::spawn(async move {
                state.send_replace(match Connection::open(&settings).await {
                    Ok(connection) => Connectivity::Up(Arc::new(connection)),
                    Err(error) => Connectivity::Down { cause: error.to_string(), since: Instant::now() },
                });
            }));
        }
    }

    async fn with<T, F: Future<Output = Result<T>>>(&self, work: impl FnOnce(Arc<Connection>) -> F) -> Result<T> {
        let explain =
            |cause: &str| err!(Transient, "Cassandra at {}: {cause}", self.settings.contact_points.join(", "));
        let mut states = self.state.subscribe();
        loop {
            let state = states.borrow_and_update().clone();
            match state {
                Connectivity::Starting => self.connect(),
                Connectivity::Down { cause, since } => {
                    if since.elapsed() >= RECONNECT_AFTER {
                        self.connect();
                    }
                    return Err(explain(&cause));
                }
                Connectivity::Up(connection) => {
                    return work(Arc::clone(&connection)).await.map_err(|error| {
                        self.state.send_modify(|state| {
                            if matches!(state, Connectivity::Up(current) if Arc::ptr_eq(current, &connection)) {
                                *state = Connectivity::Down { cause: error.to_string(), since: Instant::now() };
                            }
                        });
                        explain(&error.to_string())
                    });
                }
            }
            states.changed().await?;
        }
    }
}

#[async_trait]
impl LinkStore for CassandraLinks {
    fn bytes(&self) -> Option<u64> {
        None
    }

    /// The chunks go first, so a writer that dies among them leaves no link.
    async fn put(&self, key: &ChainKey, range: Range<Offset>, content: Vec<u8>) -> Result<()> {
        let ChainKey { generation: GenerationId(id), stream, partition: Partition { epoch, index } } = key;
        let hash = xxh3_64(&content) as i64;
        let content = &content;
        self.with(|connection| async move {
            let Connection { session, put_chunk, put_link, .. } = &*connection;
            let is_inline = content.len() <= INLINE_BYTES;
            let parts = futures::stream::iter(0..if is_inline { 0 } else { content.len().div_ceil(CHUNK_BYTES) });
            let writes = parts.map(|part| {
                let chunk = &content[part * CHUNK_BYTES..content.len().min((part + 1) * CHUNK_BYTES)];
                session.execute_unpaged(put_chunk, (id, stream, epoch, index, hash, part as i32, chunk))
            });
            writes.buffer_unordered(CHUNKS_AT_ONCE).map_ok(drop).try_collect::<()>().await?;
            // Empty and not null, which would be a tombstone.
            let inline: &[u8] = if is_inline { content } else { &[] };
            session
                .execute_unpaged(
                    put_link,
                    (id, stream, epoch, index, range.end.0, range.start.0, content.len() as i64, hash, inline),
                )
                .await?;
            Ok(())
        })
        .await
    }

    async fn get(&self, key: &ChainKey, range: Range<Offset>) -> Result<Option<Vec<u8>>> {
        let ChainKey { generation: GenerationId(id), stream, partition: Partition { epoch, index } } = key;
        self.with(|connection| async move {
            let Connection { session, get_chunk, get_link, .. } = &*connection;
            let found = session
                .execute_unpaged(get_link, (id, stream, epoch, index, range.end.0, range.start.0))
                .await?
                .into_rows_result()?;
            let Ok(Some((size, hash, mut content))) = found.maybe_first_row::<(i64, i64, Vec<u8>)>() else {
                return Ok(None);
            };
            let parts = if content.is_empty() { (size.max(0) as usize).div_ceil(CHUNK_BYTES) } else { 0 };
            let reads = futures::stream::iter(0..parts as i32)
                .map(|part| session.execute_unpaged(get_chunk, (id, stream, epoch, index, hash, part)));
            let mut reads = reads.buffered(CHUNKS_AT_ONCE);
            while let Some(read) = reads.try_next().await? {
                let Ok(Some((chunk,))) = read.into_rows_result()?.maybe_first_row::<(Vec<u8>,)>() else {
                    return Ok(None);
                };
                content.extend(chunk);
            }
            Ok((xxh3_64(&content) as i64 == hash).then_some(content))
        })
        .await
    }

    async fn list(&self, key: &ChainKey, after: Offset, until: Offset) -> Result<Vec<StoredLink>> {
        let ChainKey { generation: GenerationId(id), stream, partition: Partition { epoch, index } } = key;
        self.with(|connection| async move {
            let pages = connection
                .session
                .execute_iter(connection.list.clone(), (id, stream, epoch, index, after.0, until.0))
                .await?;
            let stored = |(first, next, size): (i64, i64, Option<i64>)| StoredLink {
                range: Offset(first)..Offset(next),
                bytes: size.unwrap_or(0) as u64,
            };
            Ok(pages.rows_stream()?.map_ok(stored).try_collect().await?)
        })
        .await
    }

    async fn chains(&self) -> Result<Vec<ChainKey>> {
        self.with(|connection| async move {
            let mut keys: HashSet<(String, String, i32, i32)> = HashSet::new();
            for statement in &connection.chains {
                let pages = connection.session.execute_iter(statement.clone(), ()).await?;
                keys.extend(pages.rows_stream::<(String, String, i32, i32)>()?.try_collect::<Vec<_>>().await?);
            }
            let key = |(id, stream, epoch, index)| ChainKey {
                generation: GenerationId(id),
                stream,
                partition: Partition { epoch, index },
            };
            Ok(keys.into_iter().map(key).collect())
        })
        .await
    }

    /// Cassandra frees deleted rows when it compacts.
    async fn purge(&self) -> Result<()> {
        Ok(())
    }

    async fn drop_chain(&self, key: &ChainKey) -> Result<()> {
        let ChainKey { generation: GenerationId(id), stream, partition: Partition { epoch, index } } = key;
        self.with(|connection| async move {
            for statement in &connection.drop_chain {
                connection.session.execute_unpaged(statement, (id, stream, epoch, index)).await?;
            }
            Ok(())
        })
        .await
    }
}
