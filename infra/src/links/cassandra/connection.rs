//! A session with its tables in place and its statements prepared.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::policies::speculative_execution::SimpleSpeculativeExecutionPolicy;
use scylla::statement::Statement;
use scylla::statement::prepared::PreparedStatement;
use xxhash_rust::xxh3::xxh3_128;

use super::settings::{CassandraSettings, Level};

const TIMEOUT: Duration = Duration::from_secs(3);
/// A frozen node answers nothing, so after this long another is asked too.
const ASK_ANOTHER: Duration = Duration::from_millis(500);
const SCHEMA_TIME: Duration = Duration::from_secs(30);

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
    pub async fn open(settings: &CassandraSettings, tls: Option<Arc<rustls::ClientConfig>>) -> Result<Self> {
        let speculation =
            Arc::new(SimpleSpeculativeExecutionPolicy { max_retry_count: 1, retry_interval: ASK_ANOTHER });
        let profile =
            ExecutionProfile::builder().request_timeout(Some(TIMEOUT)).speculative_execution_policy(Some(speculation));
        let mut builder = SessionBuilder::new()
            .known_nodes(&settings.contact_points)
            .default_execution_profile_handle(profile.build().into_handle())
            .connection_timeout(TIMEOUT)
            .keepalive_interval(Duration::from_secs(2))
            .keepalive_timeout(TIMEOUT)
            .keyspaces_to_fetch([&settings.keyspace])
            .fetch_schema_metadata(false)
            .schema_agreement_timeout(SCHEMA_TIME)
            .tls_context(tls);
        if let Some(datacenter) = &settings.local_datacenter {
            builder = builder.prefer_datacenter(datacenter.clone());
        }
        if let Some((username, password)) = settings.username.as_ref().zip(settings.password.as_ref()) {
            builder = builder.user(username, password);
        }
        let session = builder.build().await?;
        let nodes =
            session.get_cluster_state().get_nodes_info().iter().map(|node| node.datacenter.clone()).collect::<Vec<_>>();
        let local = nodes
            .iter()
            .filter(|datacenter| settings.local_datacenter.is_none() || **datacenter == settings.local_datacenter)
            .count();
        anyhow::ensure!(
            local > 0,
            "no node is in the `local_datacenter`; the nodes are in {:?}",
            nodes.iter().flatten().collect::<Vec<_>>()
        );

        let (links, chunks) =
            (format!(r#""{}".links_1"#, settings.keyspace), format!(r#""{}".chunks_1"#, settings.keyspace));
        // Asking first lets an account that may not create anything use tables that are there.
        if session.prepare(format!("SELECT hash FROM {chunks} WHERE {CHAIN}")).await.is_err() {
            create_tables(&session, settings, local, &links, &chunks).await?;
        }
        let (read, write) = (settings.read_consistency, settings.write_consistency);
        let prepare = async |text: String, level: Level| {
            let mut statement = session.prepare(text).await?;
            statement.set_consistency(level.into());
            statement.set_is_idempotent(true);
            anyhow::Ok(statement)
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

async fn create_tables(
    session: &Session,
    settings: &CassandraSettings,
    nodes: usize,
    links: &str,
    chunks: &str,
) -> Result<()> {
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
    for text in [
        format!(
            r#"CREATE KEYSPACE IF NOT EXISTS "{}" WITH replication = {}"#,
            settings.keyspace,
            settings.replication(nodes)
        ),
        table(links, "next bigint, first bigint, size bigint, hash bigint", "next, first"),
        table(chunks, "hash bigint, part int", "hash, part"),
    ] {
        let mut statement = Statement::new(text.as_str());
        statement.set_request_timeout(Some(SCHEMA_TIME));
        let created = session.query_unpaged(statement, ()).await;
        // An account may be allowed to create tables in its keyspace, and no keyspace.
        let is_refused = |error: &dyn std::fmt::Display| {
            text.starts_with("CREATE KEYSPACE") && error.to_string().contains("permission")
        };
        if let Err(error) = created
            && !is_refused(&error)
        {
            return Err(error.into());
        }
    }
    Ok(())
}
