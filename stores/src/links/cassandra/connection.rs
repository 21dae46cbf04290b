//! A session with its tables in place and its statements prepared.

use brackish_error::{Error, Result};
use scylla::client::session::Session;
use scylla::statement::prepared::PreparedStatement;
use xxhash_rust::xxh3::xxh3_128;

use super::{Cassandra, CassandraSettings, ConsistencyLevel};

const KEY: &str = "generation, stream, epoch, number";
const CHAIN: &str = "generation = ? AND stream = ? AND epoch = ? AND number = ?";

/// Both tables have one Cassandra partition for each chain, which is only ever deleted whole.
pub struct Connection {
    pub session: Session,
    pub put_link: PreparedStatement,
    pub put_chunk: PreparedStatement,
    pub get_link: PreparedStatement,
    pub get_chunk: PreparedStatement,
    pub list: PreparedStatement,
    pub chains: [PreparedStatement; 2],
    pub drop_chain: [PreparedStatement; 2],
}

impl Connection {
    pub async fn open(settings: &CassandraSettings) -> Result<Self> {
        let cassandra = Cassandra::connect(settings).await?;
        let links = format!(r#""{}".links_1"#, settings.keyspace);
        let chunks = format!(r#""{}".chunks_1"#, settings.keyspace);
        // Asking first lets an account that may not create anything use tables that are there.
        if cassandra.session.prepare(format!("SELECT hash FROM {chunks} WHERE {CHAIN}")).await.is_err() {
            create_tables(&cassandra, &links, &chunks).await?;
        }
        let session = cassandra.session;
        let read = settings.read_consistency;
        let write = settings.write_consistency;
        let prepare = async |text: String, level: ConsistencyLevel| {
            let mut statement = session.prepare(text).await?;
            statement.set_consistency(level.into());
            statement.set_is_idempotent(true);
            Ok::<_, Error>(statement)
        };
        Ok(Self {
            put_link: prepare(
                format!(
                    "INSERT INTO {links} ({KEY}, next, first, size, hash, content) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
                ),
                write,
            )
            .await?,
            put_chunk: prepare(
                format!("INSERT INTO {chunks} ({KEY}, hash, part, content) VALUES (?, ?, ?, ?, ?, ?, ?)"),
                write,
            )
            .await?,
            get_link: prepare(
                format!("SELECT size, hash, content FROM {links} WHERE {CHAIN} AND next = ? AND first = ?"),
                read,
            )
            .await?,
            get_chunk: prepare(format!("SELECT content FROM {chunks} WHERE {CHAIN} AND hash = ? AND part = ?"), read)
                .await?,
            list: prepare(
                format!("SELECT first, next, size FROM {links} WHERE {CHAIN} AND next > ? AND next <= ?"),
                read,
            )
            .await?,
            chains: [
                prepare(format!("SELECT DISTINCT {KEY} FROM {links}"), read).await?,
                prepare(format!("SELECT DISTINCT {KEY} FROM {chunks}"), read).await?,
            ],
            drop_chain: [
                prepare(format!("DELETE FROM {links} WHERE {CHAIN}"), write).await?,
                prepare(format!("DELETE FROM {chunks} WHERE {CHAIN}"), write).await?,
            ],
            session,
        })
    }
}

async fn create_tables(cassandra: &Cassandra, links: &str, chunks: &str) -> Result<()> {
    // With a fixed id, processes that create a table at the same moment make the same one. A deleted link that came
    // back would do no harm, so tombstones need not be kept.
    let table = |name: &str, columns: &str, clustering: &str| {
        format!(
            "CREATE TABLE IF NOT EXISTS {name} (generation text, stream text, epoch int, number int, {columns}, content blob,
             PRIMARY KEY (({KEY}), {clustering})) WITH id = '{}' AND gc_grace_seconds = 0 AND compaction =
             {{'class': 'SizeTieredCompactionStrategy', 'unchecked_tombstone_compaction': 'true', 'tombstone_compaction_interval': '600'}}",
            uuid::Uuid::from_u128(xxh3_128(name.as_bytes()))
        )
    };
    cassandra.create_keyspace().await?;
    cassandra
        .change_schema(&table(links, "next bigint, first bigint, size bigint, hash bigint", "next, first"))
        .await?;
    cassandra.change_schema(&table(chunks, "hash bigint, part int", "hash, part")).await
}
