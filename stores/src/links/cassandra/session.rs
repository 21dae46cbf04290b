//! A session on a cluster, for the links and for sinks alike.

use std::sync::Arc;
use std::time::Duration;

use brackish_error::{Result, ensure};
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::policies::speculative_execution::SimpleSpeculativeExecutionPolicy;
use scylla::statement::Statement;

use super::{CassandraSettings, names};

const TIMEOUT: Duration = Duration::from_secs(3);
/// A frozen node answers nothing, so after this long another is asked too.
const ASK_ANOTHER: Duration = Duration::from_millis(500);
const SCHEMA_TIME: Duration = Duration::from_secs(30);

pub struct Cassandra {
    pub session: Session,
    create_keyspace: String,
}

impl Cassandra {
    pub async fn connect(settings: &CassandraSettings) -> Result<Self> {
        let speculation =
            Arc::new(SimpleSpeculativeExecutionPolicy { max_retry_count: 1, retry_interval: ASK_ANOTHER });
        let profile =
            ExecutionProfile::builder().request_timeout(Some(TIMEOUT)).speculative_execution_policy(Some(speculation));
        let tls = settings.tls.as_ref().map(|tls| names::client(tls, &settings.contact_points));
        let mut builder = SessionBuilder::new()
            .known_nodes(&settings.contact_points)
            .default_execution_profile_handle(profile.build().into_handle())
            .connection_timeout(TIMEOUT)
            .keepalive_interval(Duration::from_secs(2))
            .keepalive_timeout(TIMEOUT)
            .keyspaces_to_fetch([&settings.keyspace])
            .fetch_schema_metadata(false)
            .schema_agreement_timeout(SCHEMA_TIME)
            .tls_context(tls.transpose()?.map(Arc::new));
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
        ensure!(
            local > 0,
            Transient,
            "no node is in the `local_datacenter`; the nodes are in {:?}",
            nodes.iter().flatten().collect::<Vec<_>>()
        );

        let keyspace = &settings.keyspace;
        let replication = settings.replication(local);
        let create_keyspace = format!(r#"CREATE KEYSPACE IF NOT EXISTS "{keyspace}" WITH replication = {replication}"#);
        Ok(Self { session, create_keyspace })
    }

    pub async fn change_schema(&self, text: &str) -> Result<()> {
        let mut statement = Statement::new(text);
        statement.set_request_timeout(Some(SCHEMA_TIME));
        self.session.query_unpaged(statement, ()).await?;
        Ok(())
    }

    pub async fn create_keyspace(&self) -> Result<()> {
        match self.change_schema(&self.create_keyspace).await {
            // An account may be allowed to create tables in its keyspace, and no keyspace.
            Err(error) if error.to_string().contains("permission") => Ok(()),
            created => created,
        }
    }
}
